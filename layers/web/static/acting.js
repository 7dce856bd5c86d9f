// Turns a press into a request. One runs at a time, and its error shows beside what caused it.

import { byId, setText } from "./dom.js";
import { fillIn } from "./form.js";
import { post } from "./server.js";

// After what waits has changed, buttons rest, so that a tap meant for the old item cannot land on the new one.
const REST_MS = 600;

let isBusy = false;
let restUntil = 0;

export const events = new EventTarget();

export function updateButtons() {
  const isResting = isBusy || performance.now() < restUntil;
  for (const node of document.querySelectorAll("[data-rests]")) {
    node.setAttribute("aria-disabled", isResting || node.dataset.rests === "always");
  }
}

export function rest() {
  restUntil = performance.now() + REST_MS;
  updateButtons();
  setTimeout(updateButtons, REST_MS + 20);
}

export function resting(node) {
  node.dataset.rests = "";
  return node;
}

// `errorLine` is where a failure shows. Resolves to the answer, once the page has caught up with it.
export async function send(route, body, errorLine) {
  for (const line of document.querySelectorAll(".error")) setText(line, "");
  const pressedAt = performance.now();
  const answer = await post(route, body);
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

export async function sendAlone(route, body, errorLine) {
  if (isBusy) {
    setText(errorLine, "Your last action is still under way; wait for it to end.");
    return { error: errorLine.textContent };
  }
  isBusy = true;
  updateButtons();
  const answer = await send(route, body, errorLine);
  isBusy = false;
  rest();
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

// A control of a layer's verb. Resolves to null if the person went back.
export async function press(control, errorLine, typed = {}) {
  if (control.confirm && !(await confirmed(control.confirm, control.label))) return null;
  const route = control.agent ? `press?${new URLSearchParams({ agent: control.agent })}` : "press";
  if (control.fields) return fillIn(control, (values, line) => send(route, { key: control.key, values }, line));
  return (["box", "panel"].includes(control.place) ? send : sendAlone)(route, { key: control.key, ...typed }, errorLine);
}
