// Halt, and the notices at the top. Neither ever waits for another button's request.

import { button, byId, clock, element, redraw } from "./dom.js";
import { post } from "./server.js";

const NO_ANSWER = "Halt got no answer, so nothing may have stopped. Stop it by other means.";

let fromServer = [];
let own = null; // the alert for this tab's latest Halt, until the server's list has it too
const dismissed = new Set();

export function showAlerts(alerts = fromServer) {
  fromServer = alerts;
  if (alerts.some(({ id, kind, at }) => id === own?.id || (own?.isAnswered && kind !== "warning" && at > own.at))) own = null;
  const all = own ? [own, ...alerts.filter(({ kind }) => kind === "warning")] : alerts;
  redraw(byId("alerts"), all.filter(({ id }) => !dismissed.has(id)), (shown) => shown.map(row));
}

function row({ id, kind, text, at }) {
  const dismiss = button("Dismiss", "quiet", () => {
    dismissed.add(id);
    if (own?.id === id) own = null;
    showAlerts();
    post("dismiss", { id });
    byId("open-menu").focus();
  });
  return element("div", `alert ${kind}`, element("p", "", text, " ", element("time", "", clock(at))), dismiss);
}

export async function halt() {
  const halting = (own = { id: `${performance.now()}`, kind: "halting", text: "Halting…", at: Date.now() / 1000 });
  showAlerts();
  const { alert } = await post("halt");
  if (own !== halting) return;
  own = alert ? { ...alert, isAnswered: true } : { ...halting, kind: "not-halted", text: NO_ANSWER };
  showAlerts();
}
