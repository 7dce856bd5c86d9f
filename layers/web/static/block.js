// A call's preview or its output: text, or a diff in colour. A long one is folded, never cut.

import { bidiText, button, copyButton, counted, element, setText } from "./dom.js";

const CHARACTERS_PER_LINE = 100; // the budget for one line, so that a single very long line is folded too
const LINES_PER_STEP = 2000;
const LINES_AT_THE_END = 100;
const LONGEST_COMPARED = 2000;

// `fetchWhole`, if given, resolves to the full output when `text` is only its start. `showsEnd` is for a failure,
// since a program says at its end what went wrong. `onLine` is called for each line of a diff that is drawn.
export function block(text, format, foldedAt, { fetchWhole = null, showsEnd = false, onLine = null } = {}) {
  const [caption, head, tail] = [element("p", "caption"), element("div", "lines"), element("div", "lines")];
  let [lines, limit] = [splitLines(text), foldedAt];
  const numbers = format === "diff" ? lineNumbers(lines) : [];

  function drawn(part, from) {
    if (format !== "diff") return part.map((line) => lineOf(bidiText(line)));
    return diffLines(part).map((node, at) => {
      node.dataset.number = numbers[from + at] ?? "";
      onLine?.(node, from + at);
      return node;
    });
  }

  function draw() {
    const isUnexpanded = limit === foldedAt;
    const room = isUnexpanded && showsEnd ? foldedAt / 2 : limit;
    const first = isUnexpanded && !isShort(lines, foldedAt) ? firstLines(lines, room) : lines.slice(0, limit + 3);
    const atTheEnd = fetchWhole || (isUnexpanded && !showsEnd) ? 0 : Math.min(isUnexpanded ? room : LINES_AT_THE_END, lines.length - first.length);
    const last = lines.slice(lines.length - atTheEnd);
    const left = lines.length - first.length - last.length;
    const isWhole = !fetchWhole && !left && first.at(-1) === lines[first.length - 1];
    head.replaceChildren(...drawn(first, 0));
    tail.replaceChildren(...drawn(last, lines.length - last.length));
    [tail.hidden, more.hidden, fold.hidden] = [!last.length, isWhole, isUnexpanded];
    setText(caption, isWhole || format === "output" ? "" : `Folded: ${left ? `${counted(left, "more line")} below` : "there is more"}`);
    const all = fetchWhole || !left ? "Show all" : `Show all ${counted(lines.length, "line")}`;
    setText(more, !isUnexpanded || left > LINES_PER_STEP ? `Show more: ${counted(left, "line")} left` : all);
  }

  async function load() {
    const { output, error } = await fetchWhole();
    if (error) setText(more, `Try again: ${error}`);
    else [lines, fetchWhole] = [splitLines(output), null];
    if (copy && !error) copy.hidden = false;
    return !error;
  }

  const more = button("", "quiet more", async () => {
    if (fetchWhole && !(await load())) return;
    limit += LINES_PER_STEP;
    draw();
    if (more.hidden) fold.focus({ preventScroll: true });
  });
  const fold = button("Fold", "quiet more", () => {
    limit = foldedAt;
    draw();
    more.focus();
  });
  draw();
  if (fetchWhole && showsEnd) load().then((worked) => worked && draw());
  const copy = format === "output" && (lines.length > 1 || fetchWhole) && copyButton("the output", () => lines.join("\n"));
  if (copy && fetchWhole) copy.hidden = true;
  return element("div", `block ${format}`, caption, head, more, tail, element("div", "buttons", fold, copy));
}

// Splits text into our own lines and quoted parts, whose lines start with "| ". `drawQuoted` draws a quoted part.
export function withQuotedParts(text, drawQuoted) {
  return text.split(/((?:^ *\| .*\n?)+)/m).map((part, at) =>
    at % 2 ? drawQuoted(part.replace(/^ *\| /gm, "")) : element("div", "", ...splitLines(part).map(ownLine)));
}

const ownLine = (line) => element("p", line.includes("WARNING: ") ? "caution" : "", line);

export const splitLines = (text) => text.replace(/\n$/, "").split("\n");

// An empty line needs something in it, or a browser leaves it out of a copy.
const lineOf = (children, kind = "") => element("div", `line ${kind}`, ...(children.some(Boolean) ? children : [element("br")]));

// For each line of a diff, its number in the new file; or if it is removed, in the old one.
export function lineNumbers(lines) {
  let [before, after] = [0, 0];
  return lines.map((line, at) => {
    const hunk = line.match(/^@@ -(\d+)(?:,\d+)? \+(\d+)/);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    if (hunk || !(before + after) || line.startsWith("\\") || isFileHeader(lines, at)) return null;
    if (line.startsWith("-")) return before++;
    if (!line.startsWith("+")) before++;
    return after++;
  });
}

const opensAFile = (lines, at) => lines[at]?.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ") && lines[at + 2]?.startsWith("@@");
const isFileHeader = (lines, at) => opensAFile(lines, at) || opensAFile(lines, at - 1);

// Folding away only a few lines would save nothing.
const isShort = (lines, limit) => lines.length <= limit + 3 && lines.join("").length <= (limit + 3) * CHARACTERS_PER_LINE;

function firstLines(lines, limit) {
  const text = lines.slice(0, limit).join("\n");
  const room = limit * CHARACTERS_PER_LINE;
  return (text.length > room ? `${text.slice(0, room)}…` : text).split("\n");
}

function diffLines(lines) {
  const kinds = lines.map((line, at) =>
    isFileHeader(lines, at) || /^[@\\]/.test(line) ? "aside" : { "+": "added", "-": "removed" }[line[0]]);
  const partners = pairs(kinds);
  return lines.map((line, at) => lineOf(partners.has(at) ? withChangeMarked(line, lines[partners.get(at)]) : bidiText(line), kinds[at]));
}

// Where removed lines are followed by as many added ones, pairs each with its replacement.
function pairs(kinds) {
  const partners = new Map();
  const signs = kinds.map((kind) => ({ added: "+", removed: "-" })[kind] ?? " ").join("");
  for (const { 1: removed, 2: added, index } of signs.matchAll(/(-+)(\+*)/g)) {
    for (let at = index; removed.length === added.length && at < index + removed.length; at++) {
      partners.set(at, at + removed.length).set(at + removed.length, at);
    }
  }
  return partners;
}

// Returns the line's parts, with a mark from its first difference from `other` to its last.
function withChangeMarked(line, other) {
  if (line.length + other.length > LONGEST_COMPARED) return bidiText(line);
  const [ours, theirs] = [line, other].map((each) => each.slice(1).match(/[\p{L}\p{N}\p{M}\u200c]+|[^\x00-\x7f]+|[^]/gu) ?? []);
  const most = Math.min(ours.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < most && ours[head] === theirs[head]) head++;
  while (head + tail < most && ours.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const part = (from, to) => bidiText(ours.slice(from, to).join(""));
  if (!head && !tail) return bidiText(line);
  return [line[0], ...part(0, head), element("mark", "", ...part(head, ours.length - tail)), ...part(ours.length - tail)];
}
