// The one box. What its words are for, a task or a message or an answer, is up to the layers' controls.

import { press } from "./acting.js";
import { button, byId, redraw, setText } from "./dom.js";
import { ownQuery } from "./server.js";

const REST_MS = 2000;

const [words, others] = [byId("words"), byId("other-uses")];
let main = null;
let isSending = false;
let restUntil = 0;

let offered = [];
let isChatting = false; // the next words then go where the last did, until the person chooses otherwise

export function showBox(controls = offered) {
  const uses = (offered = controls).filter((control) => control.place === "box");
  const before = main;
  main = uses.find((control) => isChatting && control.streams) ?? uses.find((control) => control.is_main) ?? uses[0];
  if (before && main && before.key !== main.key && words.value.trim() && !isSending) pointOutTheChange();
  byId("box").hidden = !main;
  if (!main) return;
  setText(byId("send"), main.label);
  words.placeholder = main.hint;
  redraw(others, uses.filter((control) => control !== main), (controls) => controls.map((each) => button(each.label, "quiet", () => use(each))));
}

// Words that were meant as a message must not answer a question that has only just come.
function pointOutTheChange() {
  restUntil = performance.now() + REST_MS;
  setText(byId("box-remark"), `Things changed while you were writing. The button now says “${main.label}”.`);
}

// The words stay in the box until they have arrived, so that a failure loses nothing.
async function use(control) {
  const text = words.value;
  if (isSending || !text.trim() || (control === main && performance.now() < restUntil)) return words.focus();
  isSending = true;
  const answer = await press(control, byId("box-error"), { text });
  isSending = false;
  if (!answer || answer.error) return;
  if (words.value.startsWith(text)) words.value = words.value.slice(text.length);
  [isChatting, main] = [control.streams, null];
  showBox();
  keepDraft();
}

// A draft outlasts a reload and a lapsed sign-in.
function keepDraft() {
  others.hidden = !words.value.trim();
  if (others.hidden) setText(byId("box-remark"), "");
  sessionStorage.setItem(`draft${ownQuery}`, words.value);
}

words.value = sessionStorage.getItem(`draft${ownQuery}`) ?? "";
keepDraft();
words.addEventListener("input", keepDraft);
words.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  use(main);
});
byId("box").addEventListener("submit", (event) => {
  event.preventDefault();
  use(main);
});
