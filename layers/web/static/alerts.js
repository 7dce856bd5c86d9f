// Halt, and what stays in view until it is dismissed. Neither ever waits for another button's request.

import { button, byId, element, redraw } from "./dom.js";
import { post } from "./server.js";

let fromServer = [];
let ours = []; // what came of this tab's Halt, which must show even if the server has gone
const dismissed = new Set();

export function showAlerts(alerts = fromServer) {
  fromServer = alerts;
  const all = [...ours, ...alerts.filter(({ text }) => !ours.some((each) => each.text === text))];
  redraw(byId("alerts"), all.filter(({ id }) => !dismissed.has(id)), (shown) => shown.map(row));
}

function row({ id, kind, text }) {
  const dismiss = button("Dismiss", "quiet", () => {
    dismissed.add(id);
    ours = ours.filter((each) => each.id !== id);
    showAlerts();
    post("dismiss", { id });
    byId("open-menu").focus();
  });
  return element("div", `alert ${kind}`, element("p", "", text), dismiss);
}

export async function halt() {
  const unheard = { id: `${performance.now()}`, kind: "not-halted", text: "Halt got no answer, so nothing may have stopped. Stop it by other means." };
  const { alert = unheard } = await post("halt");
  ours = [alert, ...ours.filter(({ text }) => text !== alert.text)];
  showAlerts();
}
