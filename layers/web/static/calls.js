// A card's list of calls. A row is made once and then only patched, so that ticks, folds and selections survive.

import { block } from "./block.js";
import { bidiTitle, button, copyButton, counted, element, link, moveFocusTo, redraw, setText } from "./dom.js";
import { markdown } from "./markdown.js";
import { get } from "./server.js";

const CALLS_PER_STEP = 250;
const BODIES_AT_ONCE = 50;
const CALLS_WHEN_FOLDED = 3;
const LINES = { toDecide: 40, amongMany: 8, past: 8, failed: 30 };
export const MANY_CALLS = 10;
const NOTABLE_OUTCOMES = ["failed", "unknown", "running"];

// An item comes with the bodies of its first calls only. This fetches the others, some at a time.
export class Bodies {
  #name;
  #pages = new Map();

  constructor(name) {
    this.#name = name;
  }

  // Returns a node at once, which `draw(body)` fills when the body is there.
  drawn(call, number, draw) {
    const node = element("div", "body");
    const fill = async () => {
      const { body, error } = await this.#fetch(number);
      node.replaceChildren(...(error ? [button(`Not shown. Try again: ${error}`, "quiet more", fill)] : draw(body)));
    };
    if (call.body === null) {
      node.append(element("p", "muted", "Loading…"));
      fill();
    } else {
      node.append(...draw(call.body));
    }
    return node;
  }

  async #fetch(number) {
    const first = number - ((number - 1) % BODIES_AT_ONCE);
    if (!this.#pages.has(first)) this.#pages.set(first, get("bodies", { name: this.#name, call: first }));
    const { bodies, error } = await this.#pages.get(first);
    if (error) this.#pages.delete(first);
    return { body: bodies?.[number - first], error };
  }
}

// A call's body, and the comments on it if it changes a file.
export function bodyWithComments(choices, number, body, foldedAt) {
  const call = choices.calls[number - 1];
  const comments = choices.isOpen && call.effect === "changes" && choices.commentsOn(number, call.format === "diff" ? body : "");
  return [body && block(body, call.format, foldedAt, { onLine: comments?.onLine }), comments?.node].filter(Boolean);
}

// Shows on a row whether its call will run. Returns a short explanation if the row needs one.
export function showTick({ node, tick }, call, isSkipped, skippedCount) {
  const goesWithOthers = isSkipped && call.claims_success && skippedCount > 1;
  if (tick) Object.assign(tick, { checked: !isSkipped, disabled: goesWithOthers || Boolean(call.is_blocked) });
  node.classList.toggle("struck", !call.is_blocked && (isSkipped || call.outcome === "skipped"));
  node.classList.toggle("alarming", call.title.includes("WARNING: "));
  return goesWithOthers ? "left out too" : "";
}

export function showMore(more, left, step, total, noun) {
  more.hidden = left <= 0;
  setText(more, left > step ? `Show more: ${counted(left, noun)} left` : `Show all ${counted(total, noun)}`);
}

export class Calls {
  #rows = new Map();
  #list = element("ol", "calls");
  #more;
  #name;
  #choices;
  #bodies;
  #limit;

  // With `isWaiting`, the list shows all that is proposed. Otherwise it is folded, since the results matter more.
  constructor(name, choices, isWaiting) {
    [this.#name, this.#choices, this.#bodies, this.isWaiting] = [name, choices, new Bodies(name), isWaiting];
    this.#limit = isWaiting ? CALLS_PER_STEP : CALLS_WHEN_FOLDED;
    this.#more = button("", "quiet more", () => {
      this.#limit += CALLS_PER_STEP;
      const first = choices.calls.findIndex((call, at) => !this.#rows.has(at) || this.#rows.get(at).node.hidden);
      this.draw();
      moveFocusTo(this.#rows.get(first).node);
    });
    this.node = element("div", "all-calls", this.#list, this.#more);
  }

  draw() {
    const { calls, isOpen } = this.#choices;
    const skipped = new Set(isOpen ? this.#choices.skipped : []);
    const limit = calls.length <= this.#limit + 3 ? Infinity : this.#limit;
    const fewAreSkipped = calls.filter(({ outcome }) => outcome === "skipped").length <= MANY_CALLS;
    const last = calls.findLastIndex(({ outcome, format }) => outcome === "done" && format !== "words");
    const lastResult = calls.findLastIndex(({ output }) => output);
    let [previous, left] = [null, 0];
    calls.forEach((call, at) => {
      const isNotable = NOTABLE_OUTCOMES.includes(call.outcome) || Boolean(call.picture) || (call.outcome === "skipped" && fewAreSkipped);
      const isShown = at < limit || isNotable || at === last || at === lastResult || (call.format === "words" && call.outcome === "done");
      if (!isShown) left++;
      if (isShown && !this.#rows.has(at)) {
        this.#rows.set(at, this.#row(call, at + 1));
        previous ? previous.after(this.#rows.get(at).node) : this.#list.prepend(this.#rows.get(at).node);
      }
      const row = this.#rows.get(at);
      if (!row) return;
      [previous, row.node.hidden] = [row.node, !isShown];
      this.#patch(row, call, at + 1, skipped);
    });
    showMore(this.#more, left, CALLS_PER_STEP, calls.length, "call");
  }

  #row(call, number) {
    const { calls, isOpen } = this.#choices;
    const tick = isOpen && calls.length > 1 && this.#choices.tickBox(number);
    const [title, outcome] = [element("span", "title"), element("span", "outcome")];
    const isOfAnItem = "claims_success" in call; // the parts of a verb's card lack this key, and are not numbered
    const place = calls.length > 1 && isOfAnItem && element("span", "number", `${number}`);
    const top = element(tick ? "label" : "div", "top", tick, place, title, outcome);
    const foldedAt = !this.isWaiting ? LINES.past : calls.length > MANY_CALLS ? LINES.amongMany : LINES.toDecide;
    const final = call.effect === "acts" && element("p", "final", "! Cannot be undone");
    const body = call.format === "words" ? modelText(call.body) : call.body !== "" && this.#bodies.drawn(call, number, (text) => bodyWithComments(this.#choices, number, text, foldedAt));
    const shown = isOpen && call.has_a_picture && picture({ name: this.#name, call: number }, call.title, "picture part");
    const node = element("li", "call", top, final, body, shown);
    node.classList.toggle("speech", call.format === "words");
    return { node, tick, title, outcome, shown, output: null };
  }

  #patch(row, call, number, skipped) {
    const { calls, isOpen } = this.#choices;
    if (!isOpen) for (const node of [row.tick, row.shown].filter(Boolean)) node.remove();
    redraw(row.title, call.title, bidiTitle); // it gains a warning if the same call runs while this one waits
    const outcome = calls.length > 1 ? call.outcome?.replace("-", " ") : "";
    setText(row.outcome, showTick(row, call, skipped.has(number), skipped.size) || outcome);
    row.outcome.className = `outcome ${call.outcome ?? ""}`;
    if (call.output && !row.output) {
      const fetchWhole = call.is_cut ? () => get("output", { name: this.#name, call: number }) : null;
      const hasFailed = call.outcome === "failed";
      row.output = block(call.output, "output", hasFailed ? LINES.failed : LINES.past, { fetchWhole, showsEnd: hasFailed || call.keeps_end });
      row.node.append(row.output);
      if (call.picture) row.node.append(picture({ file: call.picture }, call.title, "picture"));
    }
  }
}

export const modelText = (text) => element("div", "words", markdown(text), copyButton("the answer", () => text));

// The picture is wrapped in a link, so that a phone can open it in full size.
function picture(query, title, className) {
  const href = `api/ui/picture?${new URLSearchParams(query)}`;
  const image = Object.assign(element("img"), { src: href, alt: `Picture from: ${title}` });
  return Object.assign(link(href, className, image), { target: "_blank" });
}
