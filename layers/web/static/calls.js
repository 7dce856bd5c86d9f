// A card's list of calls. A row is made once and then only patched, so that ticks, folds and selections last.

import { block } from "./block.js";
import { button, counted, element, setText, titleInOrder } from "./dom.js";

const CALLS_A_STEP = 250;
const CALLS_WHEN_FOLDED = 3;
const LINES = { toDecide: 40, amongMany: 8, past: 8, failed: 30, words: 40 };
export const MANY_CALLS = 10;
const OF_NOTE = ["failed", "unknown", "running"];

export class Calls {
  #rows = new Map();
  #calls = [];
  #struck = new Set();
  #limit;
  #isOpen = false;

  // `fetchOutput(number)` gets a long output in full; `onTick` is told when the person strikes a call out.
  constructor(isWaiting, fetchOutput, onTick) {
    Object.assign(this, { isWaiting, fetchOutput, onTick });
    this.#limit = isWaiting ? CALLS_A_STEP : CALLS_WHEN_FOLDED;
    this.list = element("ol", "calls");
    this.more = button("", "quiet more", () => {
      this.#limit += CALLS_A_STEP;
      const first = this.#calls.findIndex((call, at) => !this.#rows.has(at) || this.#rows.get(at).node.hidden);
      this.#draw();
      Object.assign(this.#rows.get(first).node, { tabIndex: -1 }).focus({ preventScroll: true });
    });
  }

  // The numbers of the calls that will not run. A closing claim of success goes with any other.
  get skipped() {
    const out = [...this.#struck, ...this.#calls.flatMap((call, at) => (call.is_blocked ? at + 1 : []))];
    const closing = out.length && this.#calls.at(-1).claims_success ? [this.#calls.length] : [];
    return [...new Set([...out, ...closing])];
  }

  get struck() {
    return [...this.#struck];
  }

  set struck(numbers) {
    this.#struck = new Set(numbers);
    this.#draw();
  }

  // `isOpen`: calls can still be struck out.
  update(calls, isOpen) {
    [this.#calls, this.#isOpen] = [calls, isOpen && calls.length > 1];
    this.#draw();
  }

  // Once the person has decided, the results matter more than what was proposed.
  fold() {
    [this.isWaiting, this.#limit] = [false, CALLS_WHEN_FOLDED];
    this.#rows.clear();
    this.list.replaceChildren();
    this.#draw();
  }

  #draw() {
    const skipped = new Set(this.#isOpen ? this.skipped : []);
    const limit = this.#calls.length <= this.#limit + 3 ? Infinity : this.#limit;
    const fewAreSkipped = this.#calls.filter(({ outcome }) => outcome === "skipped").length <= MANY_CALLS;
    let [previous, left] = [null, 0];
    this.#calls.forEach((call, at) => {
      const isOfNote = OF_NOTE.includes(call.outcome) || Boolean(call.picture) || (call.outcome === "skipped" && fewAreSkipped);
      const isShown = at < limit || isOfNote || (call.format === "words" && call.outcome === "done");
      left += !isShown;
      if (isShown && !this.#rows.has(at)) {
        this.#rows.set(at, this.#row(call, at + 1));
        previous ? previous.after(this.#rows.get(at).node) : this.list.prepend(this.#rows.get(at).node);
      }
      const row = this.#rows.get(at);
      if (!row) return;
      [previous, row.node.hidden] = [row.node, !isShown];
      this.#patch(row, call, at + 1, skipped);
    });
    this.more.hidden = !left;
    setText(this.more, left > CALLS_A_STEP ? `Show more: ${counted(left, "call")} left` : `Show all ${counted(this.#calls.length, "call")}`);
  }

  #row(call, number) {
    const tick = this.#isOpen && Object.assign(element("input"), { type: "checkbox", checked: true });
    if (tick) {
      tick.addEventListener("change", () => {
        tick.checked ? this.#struck.delete(number) : this.#struck.add(number);
        this.#draw();
        this.onTick();
      });
    }
    const outcome = element("span", "outcome");
    const place = this.#calls.length > 1 && "claims_success" in call && element("span", "number", `${number}`);
    const top = element(tick ? "label" : "div", "top", tick, place, element("span", "title", ...titleInOrder(call.title)), outcome);
    const room = !this.isWaiting ? LINES.past : this.#calls.length > MANY_CALLS ? LINES.amongMany : LINES.toDecide;
    const final = call.effect === "acts" && element("p", "final", "! Cannot be undone");
    const body = call.body && block(call.body, call.format, call.format === "words" ? LINES.words : room);
    const node = element("li", "call", top, final, body);
    node.classList.toggle("speech", call.format === "words");
    node.classList.toggle("alarming", call.title.includes("WARNING: "));
    return { node, tick, outcome, output: null };
  }

  #patch(row, call, number, skipped) {
    const goesWithOthers = skipped.has(number) && call.claims_success && skipped.size > 1;
    if (row.tick && this.#isOpen) Object.assign(row.tick, { checked: !skipped.has(number), disabled: goesWithOthers || call.is_blocked });
    else if (row.tick) row.tick.remove();
    row.node.classList.toggle("struck", !call.is_blocked && (skipped.has(number) || call.outcome === "skipped"));
    const outcome = this.#calls.length > 1 ? call.outcome?.replace("-", " ") : "";
    setText(row.outcome, goesWithOthers ? "left out too" : outcome);
    row.outcome.className = `outcome ${call.outcome ?? ""}`;
    if (call.output && !row.output) {
      const fetchWhole = call.is_cut ? () => this.fetchOutput(number) : null;
      const hasFailed = call.outcome === "failed";
      row.output = block(call.output, "output", hasFailed ? LINES.failed : LINES.past, { fetchWhole, showsEnd: hasFailed || call.keeps_end });
      row.node.append(row.output);
      if (call.picture) row.node.append(picture(call));
    }
  }
}

// A link, so that a phone can open it in full size.
function picture({ picture: file, title }) {
  const href = `/api/ui/picture?${new URLSearchParams({ file })}`;
  const image = Object.assign(element("img"), { src: href, alt: `Picture from: ${title}` });
  return Object.assign(element("a", "picture", image), { href, target: "_blank" });
}
