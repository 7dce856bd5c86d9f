// The text box. The layers' controls decide whether its text is a task, a message or an answer.

import { goToTheCurrentTask, press } from "./acting.js";
import { attach, attached, detach, encoded } from "./attachments.js";
import { button, byId, redraw, setText, tabStorage } from "./dom.js";
import { here } from "./server.js";

const COOLDOWN_MS = 2000;
const HAS_NO_SHIFT_KEY = matchMedia("(pointer: coarse)").matches;

const [words, others, errorLine] = [byId("words"), byId("other-uses"), byId("box-error")];
let main = null; // the control that Enter and the main button use
let conversation = {};
let isThreadEmpty = false;
let isSending = false;
let cooldownEnd = 0;
let offered = []; // text that was offered before the first view arrived

const hasAView = () => "name" in conversation;
const unsentKey = () => `unsent ${here.agent} ${conversation.is_new || conversation.is_talk ? conversation.name : conversation.task}`;

export function showBox(view) {
  const keyBefore = hasAView() && unsentKey();
  const uses = view.controls.filter((control) => control.place === "box");
  const before = main;
  [main, conversation, isThreadEmpty] = [uses.find((control) => control.is_main) ?? uses[0], view.conversation, !view.thread.length];
  if (before && main && before.key !== main.key && hasContent() && !isSending && conversation.is_current) pointOutTheChange();
  if (keyBefore !== unsentKey()) restoreUnsentText(keyBefore);
  byId("box").hidden = !main;
  if (!main) return;
  setText(byId("send"), main.label);
  words.placeholder = main.hint;
  byId("attach").hidden = !main.takes_files;
  redraw(others, uses.filter((control) => control !== main), (controls) => controls.map((each) => button(each.label, "", () => use(each))));
  showOtherUses();
  if (!before && conversation.is_new) words.focus();
}

// Unsent text is kept with its task. If the tab moves to the next task while the box has text, the text moves too.
function restoreUnsentText(keyBefore) {
  if (keyBefore) tabStorage.remove(keyBefore);
  setWords(words.value || (tabStorage.get(unsentKey()) ?? ""));
  for (const each of offered.splice(0)) offerInTheBox(...each);
}

export function offerInTheBox(text, remark) {
  if (!hasAView()) {
    offered.push([text, remark]);
    return;
  }
  setWords([words.value, text].filter(Boolean).join("\n"));
  setText(byId("box-remark"), remark);
}

function setWords(text) {
  if (words.value !== text) words.value = text;
  words.dispatchEvent(new Event("input"));
}

const hasContent = () => Boolean(words.value.trim() || attached().length);

// Words that were meant as a message must not answer a question that has only just come.
function pointOutTheChange() {
  cooldownEnd = performance.now() + COOLDOWN_MS;
  setText(byId("box-remark"), `Things changed while you were writing. The button now says “${main.label}”.`);
}

// The words stay in the box until they have arrived, so that a failure loses nothing.
async function use(control) {
  const [typed, files] = [words.value, attached()];
  if (isSending || !hasContent() || (control === main && performance.now() < cooldownEnd)) return words.focus();
  isSending = true;
  const text = typed.trim() ? typed : `See ${files.map(({ name }) => name).join(", ")}.`;
  const answer = await encoded(files).then(
    (sent) => press(control, errorLine, { text, files: sent }),
    (error) => setText(errorLine, error.message),
  );
  isSending = false;
  if (!answer || answer.error) return;
  if (words.value.startsWith(typed)) words.value = words.value.slice(typed.length);
  detach(files);
  if (here.task && !conversation.is_talk) goToTheCurrentTask();
}

// Resends a message that got no reply.
export const sendAgain = (text) => main && press(main, errorLine, { text });

function showOtherUses() {
  others.hidden = !(hasContent() || isThreadEmpty);
  if (!hasContent()) setText(byId("box-remark"), "");
}

words.addEventListener("input", () => {
  showOtherUses();
  tabStorage.set(unsentKey(), words.value);
});
words.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || HAS_NO_SHIFT_KEY) return;
  event.preventDefault();
  use(main);
});
words.addEventListener("paste", ({ clipboardData }) => main.takes_files && !clipboardData.getData("text") && attach([...clipboardData.files]));
byId("box").addEventListener("submit", (event) => {
  event.preventDefault();
  use(main);
});
