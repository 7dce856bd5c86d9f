// What is not needed at every step: the layers' other controls, a command of one's own, and a new run.

import { confirmed, press, sendAlone } from "./acting.js";
import { button, byId, redraw, setText } from "./dom.js";
import { openEditor } from "./editor.js";
import { pendingId } from "./thread.js";

const [menu, errorLine] = [byId("menu"), byId("menu-error")];
const NEW_RUN = "A new run drops the task and whatever is waiting, and counts its spending from zero. What has been done stays done, and can then be undone only item by item.";

export function showMenu({ controls }) {
  const buttonOf = (control) => button(control.label, "", async () => closeAfter(await press(control, errorLine)));
  redraw(byId("menu-controls"), controls.filter((control) => control.place === "menu"), (ours) => ours.map(buttonOf));
}

export async function newRun(line) {
  return (await confirmed(NEW_RUN, "New run")) && sendAlone("reset", {}, line);
}

function closeAfter(answer) {
  if (answer && !answer.error) menu.close();
}

byId("open-menu").addEventListener("click", () => {
  setText(errorLine, "");
  menu.showModal();
});
byId("close-menu").addEventListener("click", () => menu.close());
byId("new-run").addEventListener("click", async () => closeAfter(await newRun(errorLine)));
byId("own-command").addEventListener("click", () => {
  menu.close();
  openEditor(pendingId);
});
