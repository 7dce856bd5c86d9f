// A review that waits: first the list of files with their ticks, and then the diffs.

import { Bodies, bodyWithComments, modelText, showMore, showTick } from "./calls.js";
import { bidiTitle, button, element, moveFocusTo, setText } from "./dom.js";

const FILES_AT_FIRST = 50;
const FILES_PER_STEP = 250;
const DIFFS_PER_STEP = 20;
const LINES_OF_A_DIFF = 80;

export class Review {
  isWaiting = true;
  #choices;
  #bodies;
  #rows = [];
  #sections = new Map(); // by the call's number
  #files = element("ol", "calls files");
  #diffs = element("div", "diffs");
  #moreFiles = button("", "quiet more", () => moveFocusTo(this.#listMore(FILES_PER_STEP)));
  #moreDiffs = button("", "quiet more", () => moveFocusTo(this.#showMoreDiffs()));

  constructor(name, choices) {
    [this.#choices, this.#bodies] = [choices, new Bodies(name)];
    this.node = element("div", "all-calls", this.#files, this.#moreFiles, this.#diffs, this.#moreDiffs);
    this.#listMore(FILES_AT_FIRST);
    this.#showMoreDiffs();
  }

  draw() {
    const { calls, skipped } = this.#choices;
    const out = new Set(skipped);
    this.#rows.forEach((row, at) => setText(row.outcome, showTick(row, calls[at], out.has(at + 1), out.size)));
    this.#sections.forEach((node, number) => showTick({ node }, calls[number - 1], out.has(number), out.size));
    showMore(this.#moreFiles, calls.length - this.#rows.length, FILES_PER_STEP, calls.length, "change");
    const left = calls.length - this.#sections.size;
    this.#moreDiffs.hidden = !left;
    setText(this.#moreDiffs, `Show the next diffs: ${left.toLocaleString("en")} left`);
  }

  // Each of these two returns the first node that it has added.
  #listMore(count) {
    const from = this.#rows.length;
    this.#choices.calls.slice(from, from + count).forEach((call, at) => this.#rows.push(this.#row(call, from + at + 1)));
    this.#files.append(...this.#rows.slice(from).map(({ node }) => node));
    this.draw();
    return this.#rows[from].node;
  }

  #showMoreDiffs() {
    const missing = this.#choices.calls.map((call, at) => at + 1).filter((number) => !this.#sections.has(number));
    const [first] = missing.slice(0, DIFFS_PER_STEP).map((number) => this.#section(number));
    this.draw();
    return first;
  }

  #row(call, number) {
    const tick = this.#choices.calls.length > 1 && this.#choices.tickBox(number);
    const outcome = element("span", "outcome");
    const goTo = button(call.counts || "Show", "quiet counts", () => {
      const section = this.#sections.get(number) ?? this.#section(number);
      this.draw();
      moveFocusTo(section);
      section.scrollIntoView();
    });
    goTo.ariaLabel = `${goTo.textContent}: go to change ${number}`;
    const top = element(tick ? "label" : "div", "top", tick, element("span", "title", ...bidiTitle(call.title)), outcome);
    return { node: element("li", "call", top, goTo), tick, outcome };
  }

  #section(number) {
    const call = this.#choices.calls[number - 1];
    const body = call.format === "words" ? modelText(call.body) : this.#bodies.drawn(call, number, (text) => bodyWithComments(this.#choices, number, text, LINES_OF_A_DIFF));
    const node = element("div", "call change", element("h3", "title", ...bidiTitle(call.title)), body);
    node.classList.toggle("of-one-file", Boolean(call.path && call.counts));
    const next = Math.min(...[...this.#sections.keys()].filter((each) => each > number));
    this.#diffs.insertBefore(node, this.#sections.get(next) ?? null);
    this.#sections.set(number, node);
    return node;
  }
}
