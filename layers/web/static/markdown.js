// The model's words. Elements are built from the text, which is never read as HTML, and no image is loaded.

import { copyButton, element, link } from "./dom.js";

const MAX_DEPTH = 8;
const FENCE = /^( {0,3})(`{3,}|~{3,})([^`]*)$/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)$/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,200} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})([-*+]|\d{1,9}[.)])( {1,4})/;
const TASK = /^\[([ xX])\] +/;
const DIVIDER = /^ *:?-+:? *$/;

// Each span has a limit, so that a long text with no closing marks is not slow to parse.
const SPAN = new RegExp([
  /\\(?<escaped>[!-/:-@[-`{-~])/,
  /\\u(?:00a0|2009|202f)(?<space>)/, // the server escapes these, and in prose they are only spaces
  /(?<ticks>`{1,3})(?!`)(?<code>.{1,1000}?)(?<!`)\k<ticks>(?!`)/,
  /(?<image>!?)\[(?<label>[^[\]\n]{0,300})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"\n]{0,300}")?\)/,
  /<(?<bracketed>https?:\/\/[^\s<>]{1,2000})>/,
  // An address ends in a bracket only if its last part opens that, as in `Mercury_(planet)`.
  /(?<address>https?:\/\/[^\s<>*`]{0,2000}(?:[^\s<>*`.,;:!?)\]"']|\)(?<=\([^\s()/]{1,200}\))))/,
  /\*\*\*(?=[^\s*])(?<both>.{1,500}?)(?<!\s)\*\*\*/,
  /\*\*(?=[^\s*])(?<strong>.{1,500}?)(?<!\s)\*\*(?!\*)/,
  // Double underscores count only around several words, since `__bold__` cannot be told from `__init__`.
  /(?<!\w)__(?!_)(?<phrase>(?:(?!__)\S){1,100} (?:(?!__).){1,400})(?<!\s)__(?!\w)/,
  /(?<![\w*])(?<mark>[*_])(?=[^\s*_])(?<em>.{1,500}?)(?<![\s*_])\k<mark>(?![\w*])/,
  /~~(?=\S)(?<del>.{1,500}?)(?<!\s)~~/,
].map(({ source }) => source).join("|"), "g");

export const markdown = (text) => appendAll(element("div", "markdown"), blocks(text.split("\n"), 0));

// Appends one by one, since a call can take only so many arguments.
function appendAll(node, children) {
  for (const child of children) node.append(child);
  return node;
}

const textElement = (tag, text) => Object.assign(appendAll(element(tag), spans(text, 0)), { dir: "auto" });

function blocks(lines, depth) {
  const made = [];
  for (let at = 0; at < lines.length; ) {
    const [node, count] = lines[at].trim() ? (blockParser(lines, at, depth) ?? paragraph)(lines, at, depth) : [null, 1];
    if (node) made.push(node);
    at += count;
  }
  return made;
}

// Returns the parser for the block that starts here, or null for a paragraph. A parser returns a node and the number of
// lines that it used.
function blockParser(lines, at, depth) {
  const line = lines[at];
  if (FENCE.test(line)) return code;
  if (HEADING.test(line)) return heading;
  if (RULE.test(line)) return () => [element("hr"), 1];
  if (depth < MAX_DEPTH && QUOTE.test(line)) return quote;
  if (depth < MAX_DEPTH && ITEM.test(line)) return list;
  const isATable = line.includes("|") && lines[at + 1]?.includes("|") && cellsOf(lines[at + 1]).every((cell) => DIVIDER.test(cell));
  return isATable ? table : null;
}

function linesWhile(lines, from, belongs) {
  let end = from;
  while (end < lines.length && belongs(lines[end], end)) end++;
  return lines.slice(from, end);
}

function paragraph(lines, at, depth) {
  const own = linesWhile(lines, at, (line, place) => place === at || (line.trim() && !blockParser(lines, place, depth)));
  return [textElement("p", own.join("\n")), own.length];
}

// Headings start at h3, since a card's own heading is h2.
function heading(lines, at) {
  const [, marks, text] = lines[at].match(HEADING);
  return [textElement(marks.length < 3 ? "h3" : "h4", text), 1];
}

// An unclosed fence runs to the end of the text, which happens while a reply streams.
function code(lines, at) {
  const [, indent, fence, language] = lines[at].match(FENCE);
  const closing = new RegExp(`^ {0,3}${fence[0]}{${fence.length},} *$`);
  const own = linesWhile(lines, at + 1, (line) => !closing.test(line));
  const text = own.map((line) => (line.startsWith(indent) ? line.slice(indent.length) : line)).join("\n");
  const top = element("div", "code-top", element("span", "muted", language.trim()), copyButton("the code", () => text));
  return [element("div", "code", top, element("pre", "", text)), own.length + 2];
}

function quote(lines, at, depth) {
  const own = linesWhile(lines, at, (line) => QUOTE.test(line));
  return [appendAll(element("blockquote"), blocks(own.map((line) => line.replace(QUOTE, "")), depth + 1)), own.length];
}

function list(lines, from, depth) {
  const isNumbered = (line) => /\d/.test(line.match(ITEM)[2]);
  const node = element(isNumbered(lines[from]) ? "ol" : "ul");
  let at = from;
  while (at < lines.length && ITEM.test(lines[at]) && !RULE.test(lines[at]) && isNumbered(lines[at]) === isNumbered(lines[from])) {
    const [start, indent, marker] = lines[at].match(ITEM);
    const [deeper, inset] = [" ".repeat(indent.length + 2), new RegExp(`^(?:\t| {0,${start.length}})`)];
    const rest = linesWhile(lines, at + 1, (line) => !line.trim() || line.startsWith(deeper) || line.startsWith("\t"));
    const item = listItem(lines[at].slice(start.length), rest.map((line) => line.replace(inset, "")), depth);
    if (node.tagName === "OL") item.value = parseInt(marker, 10); // as written, since other text may refer to it
    node.append(item);
    at += rest.length + 1;
  }
  return [node, at - from];
}

// A task's box is a character. A real checkbox would look like those that decide which calls run.
function listItem(first, rest, depth) {
  const text = first.replace(TASK, (_, mark) => (mark === " " ? "☐ " : "☑ "));
  return appendAll(element("li", TASK.test(first) ? "task" : ""), blocks([text, ...rest], depth + 1));
}

const cellsOf = (line) => line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.replaceAll("\\|", "|"));

function table(lines, at) {
  const sides = cellsOf(lines[at + 1]).map((cell) => (/-: *$/.test(cell) ? (/^ *:/.test(cell) ? "center" : "right") : ""));
  const row = (tag, line) => appendAll(element("tr"), cellsOf(line).map((cell, column) => Object.assign(textElement(tag, cell.trim().replace(/<br ?\/?>/g, "\n")), { className: sides[column] ?? "" })));
  const body = linesWhile(lines, at + 2, (line) => line.includes("|"));
  const node = element("table", "", element("thead", "", row("th", lines[at])), appendAll(element("tbody"), body.map((line) => row("td", line))));
  return [Object.assign(element("div", "table", node), { tabIndex: 0, role: "group", ariaLabel: "Table" }), body.length + 2];
}

function spans(text, depth) {
  const made = [];
  let end = 0;
  for (const match of depth < MAX_DEPTH ? text.matchAll(SPAN) : []) {
    made.push(text.slice(end, match.index), span(match.groups, (inner) => spans(inner, depth + 1)));
    end = match.index + match[0].length;
  }
  return [...made, text.slice(end)];
}

function span({ escaped, space, code: literal, image, label, target, bracketed, address, both, strong, phrase, em, del }, inner) {
  if (escaped) return escaped;
  if (space !== undefined) return "\u00a0";
  if (literal) return element("code", "", literal);
  if (target && label === target && !image) return linkTo(target);
  if (target) return element("span", "", image && "Image: ", ...inner(label), label && " (", linkTo(target), label && ")");
  if (bracketed || address) return linkTo(bracketed ?? address);
  if (both) return element("strong", "", element("em", "", ...inner(both)));
  if (strong || phrase) return element("strong", "", ...inner(strong ?? phrase));
  return element(em ? "em" : "del", "", ...inner(em ?? del));
}

// A link's text is always its address, so that it cannot pass for another.
function linkTo(address) {
  if (!/^https?:\/\/[^/\\@]+(\/|$)/i.test(address)) return element("code", "", address);
  return Object.assign(link(address, "", address), { target: "_blank", rel: "noreferrer" });
}
