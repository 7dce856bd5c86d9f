// Text reaches the page only through these helpers, and only as text.

export const byId = (id) => document.getElementById(id);

// Control and direction characters are spelt out, so that text cannot disguise itself.
const visible = (text) =>
  String(text).replace(/[^\P{C}\n]|[\p{Zl}\p{Zp}]/gu, (char) => `\\u${char.codePointAt(0).toString(16).padStart(4, "0")}`);

export function setText(id, text) {
  const shown = visible(text ?? "");
  if (byId(id).textContent !== shown) byId(id).textContent = shown;
}

export function show(id, wanted) {
  byId(id).hidden = !wanted;
}

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: visible(text), className });
}
