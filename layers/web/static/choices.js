// What the person has chosen on a waiting card before deciding: the struck-out calls, a reason and comments.

import { lineNumbers, splitLines } from "./block.js";
import { button, byId, element, setText, tabStorage } from "./dom.js";

const MOST_LINES_LISTED = 500;
const LONGEST_QUOTE = 120;
const GUTTER = 44; // pixels

const byItem = new Map();

// Keeps the struck-out calls across an edit, which creates a new item. Its card may or may not have arrived yet.
export function carryOver(id, struck) {
  tabStorage.set(id, { struck });
  byItem.get(id)?.strike(struck);
}

export class Choices extends EventTarget {
  calls = [];
  isOpen = false;
  takesComments = false;
  #key;
  #saved;

  constructor(id) {
    super();
    this.#key = id;
    this.#saved = { struck: [], reason: "", comments: [], ...tabStorage.get(id) };
    this.addEventListener("change", () => tabStorage.set(this.#key, this.#saved));
    byItem.set(id, this);
  }

  // The numbers of the calls that will not run. If any call is skipped, so is a final claim of success.
  get skipped() {
    const out = [...this.#saved.struck, ...this.calls.flatMap((call, at) => (call.is_blocked ? at + 1 : []))];
    const closing = out.length && this.calls.at(-1).claims_success ? [this.calls.length] : [];
    return [...new Set([...out, ...closing])];
  }

  get reason() {
    return this.#saved.reason;
  }

  set reason(reason) {
    tabStorage.set(this.#key, Object.assign(this.#saved, { reason }));
  }

  get comments() {
    return this.#saved.comments;
  }

  // The comments as the text that the model gets.
  get commentsAsText() {
    const sorted = this.comments.toSorted((a, b) => a.call - b.call || (a.line ?? -1) - (b.line ?? -1));
    return sorted.map(({ where, text }) => `On ${where}: ${text}`).join("\n");
  }

  forget() {
    this.#saved.comments = [];
    tabStorage.remove(this.#key);
    byItem.delete(this.#key);
  }

  strike(numbers) {
    this.#change({ struck: numbers });
  }

  tickAllOrNone() {
    this.strike(this.#saved.struck.length ? [] : this.calls.flatMap((call, at) => (call.claims_success ? [] : at + 1)));
  }

  tickBox(number) {
    const tick = Object.assign(element("input"), { type: "checkbox", checked: true });
    tick.addEventListener("change", () => {
      const others = this.#saved.struck.filter((each) => each !== number);
      this.strike(tick.checked ? others : [...others, number]);
    });
    return tick;
  }

  // Returns the comments on a call with a button for another, and the `onLine` for its diff.
  commentsOn(number, body) {
    const [list, lines] = [element("div"), new Map()];
    const open = (line) => this.isOpen && this.takesComments && this.#write(number, body, line);
    const add = Object.assign(button("Comment", "quiet comment", () => open(null)), { ariaLabel: `Comment on ${this.calls[number - 1].title}` });
    const node = element("div", "comments", list, add);
    const mark = (line, at) => line.classList.toggle("commented", this.comments.some((each) => each.call === number && each.line === at));
    const draw = () => {
      const own = this.comments.filter(({ call }) => call === number);
      node.hidden = !(this.isOpen && this.takesComments);
      list.replaceChildren(...own.map(({ line, label, text }) => button(`${label}: ${text}`, "own-comment", () => open(line))));
      lines.forEach(mark);
    };
    // With a mouse only the line's number counts, since a click on the text may be the start of selecting it.
    const onLine = (line, at) => {
      lines.set(at, line);
      mark(line, at);
      line.addEventListener("click", ({ clientX, pointerType }) => {
        const isMeant = pointerType === "touch" || clientX - line.getBoundingClientRect().left < GUTTER;
        if (isMeant && line.dataset.number && getSelection().isCollapsed) open(at);
      });
    };
    for (const name of ["comments", "surroundings"]) this.addEventListener(name, draw);
    draw();
    return { node, onLine };
  }

  #change(changes) {
    Object.assign(this.#saved, changes);
    if (changes.comments) this.dispatchEvent(new Event("comments"));
    this.dispatchEvent(new Event("change"));
  }

  // Opens the dialog for a comment. `line` is an index into the diff, or null for the whole file.
  #write(call, body, line) {
    const [dialog, place, text] = [byId("comment"), byId("comment-line"), byId("comment-text")];
    const { title, path } = this.calls[call - 1];
    const lines = splitLines(body ?? "");
    const numbers = lineNumbers(lines);
    const labelOf = (at) => (at === null ? "The whole file" : `${lines[at].startsWith("-") ? "Removed line" : "Line"} ${numbers[at]}`);
    const quoteOf = (at) => lines[at].slice(1).trim().slice(0, LONGEST_QUOTE);
    const changed = lines.flatMap((each, at) => (numbers[at] && /^[-+]/.test(each) ? at : [])).slice(0, MOST_LINES_LISTED);
    const listed = [...new Set([...changed, ...(line === null ? [] : [line])])].sort((a, b) => a - b);
    const chosen = () => (place.value === "" ? null : Number(place.value));
    const earlier = this.comments.find((each) => each.call === call && each.line === line);
    setText(byId("comment-title"), title);
    place.replaceChildren(new Option(labelOf(null), ""), ...listed.map((at) => new Option(`${labelOf(at)}: ${quoteOf(at)}`, at)));
    [place.value, text.value, byId("comment-remove").hidden] = [line ?? "", earlier?.text ?? "", !earlier];
    // However it is closed, what was typed is kept.
    dialog.onclose = () => {
      const [at, words] = [chosen(), dialog.returnValue === "remove" ? "" : text.value.trim()];
      const where = at === null ? (path ?? title) : `${path ?? title}, ${labelOf(at).toLowerCase()} (${JSON.stringify(quoteOf(at))})`;
      const others = this.comments.filter((each) => each !== earlier);
      this.#change({ comments: [...others, ...(words ? [{ call, line: at, label: labelOf(at), where, text: words }] : [])] });
    };
    dialog.returnValue = "";
    dialog.showModal();
    text.focus();
  }
}
