// What is not needed at every step: the layers' other controls, the model, a command of one's own, and a new run.

import { confirmed, press, sendOnce } from "./acting.js";
import { button, byId, redraw, setText } from "./dom.js";
import { openEditor } from "./editor.js";
import { get } from "./server.js";
import { pendingId } from "./thread.js";

const [menu, errorLine] = [byId("menu"), byId("menu-error")];
const NEW_RUN = "A new run drops the task and whatever is waiting, and counts its spending from zero. What has been done stays done, and can still be undone.";

let model = "";

// The task's own buttons are here too, since the end of the conversation may be far down.
export function showMenu(view) {
  const buttonOf = (control) => button(control.label, "", async () => closeAfter(await press(control, errorLine)));
  const ours = view.controls.filter(({ place }) => place === "menu" || place === view.conversation.task);
  redraw(byId("menu-controls"), ours, () => ours.map(buttonOf));
  model = view.model;
  for (const node of document.querySelectorAll(".choose-model")) setText(node, `Model: ${model}`);
  byId("own-command").hidden = byId("new-run").hidden = !view.conversation.is_current;
}

export async function newRun(line) {
  return (await confirmed(NEW_RUN, "New run")) && sendOnce("reset", {}, line);
}

function closeAfter(answer) {
  if (answer && !answer.error) menu.close();
}

async function chooseModel() {
  const [name, list] = [byId("model-name"), byId("model-list")];
  menu.close();
  [name.value, list.parentElement.hidden] = [model, true];
  setText(byId("model-error"), "");
  byId("model").showModal();
  const { models = [], error } = await get("models");
  setText(byId("model-error"), error);
  list.replaceChildren(...[...new Set([model, ...models])].map((each) => new Option(each)));
  list.parentElement.hidden = !models.length;
}

byId("open-menu").addEventListener("click", () => {
  setText(errorLine, "");
  menu.showModal();
});
byId("close-menu").addEventListener("click", () => menu.close());
byId("new-run").addEventListener("click", async () => closeAfter(await newRun(errorLine)));
byId("own-command").addEventListener("click", () => {
  menu.close();
  openEditor({ replaces: pendingId() });
});
for (const node of document.querySelectorAll(".choose-model")) node.addEventListener("click", chooseModel);
byId("model-list").addEventListener("change", ({ target }) => (byId("model-name").value = target.value));
byId("model-back").addEventListener("click", () => byId("model").close());
byId("model-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const { error } = await sendOnce("use_model", { name: byId("model-name").value }, byId("model-error"));
  if (!error) byId("model").close();
});
