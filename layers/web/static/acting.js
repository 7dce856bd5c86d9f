// Turns a button press into a request. An error is shown beside the button, and only nearby buttons wait for the
// answer.

import { block, withQuotedParts } from "./block.js";
import { button, byId, setText } from "./dom.js";
import { fillIn } from "./form.js";
import { addressOf, here, post } from "./server.js";

// When the waiting item changes, buttons with `data-cooldown` ignore presses for a moment, so that a tap meant for the
// old item cannot land on the new one.
const COOLDOWN_MS = 600;
const LINES_SHOWN = 200;

let cooldownEnd = 0;

// app.js listens to these. "acted" asks for a refresh, and "moved-on" for scrolling to what comes next.
export const events = new EventTarget();

export function updateButtons() {
  const isCoolingDown = performance.now() < cooldownEnd;
  for (const node of document.querySelectorAll("[data-cooldown]")) {
    node.setAttribute("aria-disabled", isCoolingDown || Boolean(node.closest("[data-disabled], .is-busy, .is-running")));
  }
}

export function startCooldown() {
  cooldownEnd = performance.now() + COOLDOWN_MS;
  updateButtons();
  setTimeout(updateButtons, COOLDOWN_MS + 20);
}

export function withCooldown(node) {
  node.dataset.cooldown = "";
  return node;
}

// `errorLine` is where a failure shows. Resolves to the answer, once the page has been refreshed.
export async function send(route, body, errorLine, { agent, beforeRefresh } = {}) {
  for (const line of document.querySelectorAll(".error")) setText(line, "");
  const pressedAt = performance.now();
  const answer = await post(route, body, agent);
  if (!answer.error) beforeRefresh?.(answer);
  await new Promise((resolve) => events.dispatchEvent(new CustomEvent("acted", { detail: resolve })));
  if (answer.error) {
    const line = errorLine.isConnected && errorLine.parentElement.closest("[hidden]") === null ? errorLine : byId("next-error");
    setText(line, answer.error);
    line.scrollIntoView({ block: "nearest" });
  } else {
    events.dispatchEvent(new CustomEvent("moved-on", { detail: pressedAt }));
  }
  return answer;
}

// Like `send`, but the card or the form around `errorLine` ignores further presses until the answer comes.
export async function sendOnce(route, body, errorLine, options) {
  const holder = errorLine.closest(".card, dialog, #next");
  if (holder.matches(".is-busy")) return { error: "That is under way already." };
  holder.classList.add("is-busy");
  updateButtons();
  const answer = await send(route, body, errorLine, options);
  holder.classList.remove("is-busy");
  updateButtons();
  return answer;
}

export function confirmed(question, label) {
  const dialog = byId("confirm");
  setText(byId("question"), question);
  setText(byId("yes"), label);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

// Runs the control of a layer's verb. Resolves to the answer, or to null if the person went back.
export async function press(control, errorLine, typed = {}) {
  if (control.confirm && !(await confirmed(control.confirm, control.label))) return null;
  const [body, options] = [{ key: control.key, task: control.agent ? "" : here.task }, { agent: control.agent }];
  if (control.fields) return fillIn(control, (values, line) => sendOnce("press", { ...body, values }, line, options));
  const answer = await (["box", "panel"].includes(control.place) ? send : sendOnce)("press", { ...body, ...typed }, errorLine, options);
  if (answer.text !== undefined) showText(control.label, answer.text);
  return answer;
}

export const controlButton = (control, errorLine) => withCooldown(button(control.label, control.is_main ? "primary" : "", () => press(control, errorLine)));

function showText(title, text) {
  setText(byId("reader-title"), title);
  byId("reader-text").replaceChildren(...withQuotedParts(text, (part) => block(part, /^@@ /m.test(part) ? "diff" : "text", LINES_SHOWN)));
  byId("reader").showModal();
}

export const goToTheCurrentTask = () => location.assign(addressOf({ task: "" }));
