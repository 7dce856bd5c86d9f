// Text reaches the page only through these helpers, and only as text. The server has escaped what is invisible.

export const byId = (id) => document.getElementById(id);

export function element(tag, className = "", ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

export function button(label, className, onClick) {
  const node = element("button", className, label);
  node.type = "button";
  onPress(node, onClick);
  return node;
}

export const link = (href, className, ...children) => Object.assign(element("a", className, ...children), { href });

export function copyButton(what, getText) {
  const node = button("Copy", "quiet copy", async () => {
    setText(node, (await copy(getText())) ? "Copied" : "Not copied");
    setTimeout(() => setText(node, "Copy"), 2000);
  });
  node.ariaLabel = `Copy ${what}`;
  return node;
}

// Over plain HTTP, as from a phone at home, a browser has no clipboard API, only `execCommand`.
function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text).then(() => true, () => false);
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const worked = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return worked;
}

// What the person has typed or ticked, kept over a reload. A phone reloads a tab that was in the background.
export const tabStorage = {
  get: (key) => JSON.parse(sessionStorage.getItem(key)),
  set: (key, value) => sessionStorage.setItem(key, JSON.stringify(value)),
  remove: (key) => sessionStorage.removeItem(key),
};

// A button that ignores presses has `aria-disabled`, since `disabled` would take the keyboard's focus away from it.
export function onPress(node, handle) {
  node.addEventListener("click", () => node.getAttribute("aria-disabled") !== "true" && handle());
}

// Moves the focus to a node that Tab does not reach, without scrolling.
export function moveFocusTo(node) {
  node.tabIndex = -1;
  node.focus({ preventScroll: true });
}

// Text that has not changed is left alone, so that a selection in it survives.
export function setText(node, text) {
  if (node.textContent !== (text ?? "")) node.textContent = text ?? "";
}

// Adds or removes rows until the list has `length` of them.
export function resizeList(list, length) {
  while (list.children.length > length) list.lastChild.remove();
  while (list.children.length < length) list.append(element("li"));
}

const drawnFrom = new WeakMap();

// Replaces the node's children, unless they were last drawn from the same data.
export function redraw(node, data, makeChildren) {
  const asText = JSON.stringify(data);
  if (drawnFrom.get(node) === asText) return;
  drawnFrom.set(node, asText);
  node.replaceChildren(...makeChildren(data));
}

const RIGHT_TO_LEFT = "[\\u0590-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufefc\\u200c]";
const PHRASE = new RegExp(`(${RIGHT_TO_LEFT}+(?: +${RIGHT_TO_LEFT}+)*)`);
const WORD = new RegExp(`(${RIGHT_TO_LEFT}+)`);

// Returns the text's parts, with each right-to-left phrase isolated in a <bdi>. Otherwise "move A → B" with two Persian
// names would read as B → A.
export function bidiText(text, unit = PHRASE) {
  return text.split(unit).map((part, at) => (at % 2 ? element("bdi", "", part) : part));
}

// In a call's title a space separates two arguments, unless it is inside quotes.
export function bidiTitle(title) {
  return title.split(/("[^"]*"|'[^']*')/).flatMap((part, at) => bidiText(part, at % 2 ? PHRASE : WORD));
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function clock(seconds) {
  const time = new Date(seconds * 1000);
  const isToday = time.toDateString() === new Date().toDateString();
  return time.toLocaleString([], { timeStyle: "short", ...(isToday ? {} : { dateStyle: "medium" }) });
}
