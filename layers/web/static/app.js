// Keeps the page current, and turns clicks into calls. A decision always names the item on screen.

import { byId, setText, show } from "./dom.js";
import { render } from "./render.js";

const POLL_MS = 400;
// After the item changes, its buttons rest, so that a click meant for the old one cannot land on the new.
const REST_MS = 600;
const DECIDING = ["propose", "approve", "deny", "ran", "not-ran", "cost-approve", "cost-deny"];

const shown = { text: "", item: null, candidate: null, unknown: null, isFinished: false, failing: false };
let busy = false;
let restUntil = 0;
let lastAsked = 0;
let lastAnswered = 0;

function setLink(text, className) {
  setText("link", text);
  byId("link").className = `pill ${className}`;
}

function updateButtons() {
  for (const id of DECIDING) byId(id).disabled = busy || performance.now() < restUntil;
}

function rest() {
  restUntil = performance.now() + REST_MS;
  updateButtons();
  setTimeout(updateButtons, REST_MS + 20);
}

function accept(page) {
  const [item, candidate, unknown] = [page.status.pending, page.status.cost?.pending, page.status.unknown];
  if (item?.id !== shown.item?.id) {
    byId("edit-text").value = item ? JSON.stringify(item.command) : "";
    byId("edit-box").open = false;
    byId("reason").value = "";
  }
  if (unknown?.id !== shown.unknown?.id) byId("at").value = "";
  if (item?.id !== shown.item?.id || candidate?.id !== shown.candidate?.id || unknown?.id !== shown.unknown?.id) rest();
  Object.assign(shown, { item, candidate, unknown, isFinished: Boolean(page.status.task?.outcome) });
  document.title = item ? "Waiting for you · Mirror Bot" : "Mirror Bot";
  render(page);
}

async function refresh() {
  const number = ++lastAsked;
  try {
    const response = await fetch("api/page", { signal: AbortSignal.timeout(5000) });
    const text = await response.text();
    if (number < lastAnswered) return;
    lastAnswered = number;
    if (response.status === 401) return setLink("Signed out: reload", "bad");
    setLink(...(response.ok ? ["Live", "good"] : ["Error", "bad"]));
    if (text === shown.text) return;
    shown.text = text;
    if (!response.ok || shown.failing) report(response.ok ? { result: "" } : JSON.parse(text));
    shown.failing = !response.ok;
    if (response.ok) accept(JSON.parse(text));
    else show("halt", true); // with no status to say whether a device is moving
  } catch {
    setLink("Offline", "bad");
  }
}

function report({ result, error }) {
  // A new pending item is on screen already; only what follows it is news.
  const news = error ?? (result.startsWith("pending ") ? "" : result);
  setText("outcome", news);
  show("outcome", news);
  byId("outcome").className = error ? "bad" : "";
}

async function send(action, body = {}) {
  let answer;
  try {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    answer = await (await fetch(`api/${action}`, options)).json();
  } catch {
    answer = { error: "No answer from Mirror Bot. The page shows what happened once it is live again." };
  }
  await refresh();
  report(answer);
  return !answer.error;
}

async function decide(action, body, waiting = "") {
  if (busy) return false;
  busy = true;
  updateButtons();
  report({ result: waiting });
  const worked = await send(action, body);
  busy = false;
  rest();
  byId("gate").focus({ preventScroll: true });
  return worked;
}

function resolve(outcome) {
  const [x, y, heading = ""] = byId("at").value.split(",");
  const whole = (text = "") => (/^\s*-?\d+\s*$/.test(text) ? Number(text) : null);
  const at = byId("at").value.trim() ? [whole(x), whole(y), heading.trim().toUpperCase()] : null;
  return decide("resolve", { id: shown.unknown.id, outcome, at });
}

// The field is emptied at once, so that a double click sends once; a failure puts the text back.
async function talk(action) {
  const text = byId("say-text").value;
  byId("say-text").value = "";
  const followUp = action === "say" && shown.isFinished ? { reopen: true } : {};
  if (text && !(await send(action, { text, ...followUp }))) byId("say-text").value ||= text;
}

const handlers = {
  propose: () => decide("propose", {}, "Asking the model…"),
  approve: () => decide("approve", { id: shown.item.id }, "Running…"),
  deny: () => decide("deny", { id: shown.item.id, reason: byId("reason").value }),
  edit: () => decide("edit", { id: shown.item.id, command: byId("edit-text").value }),
  say: () => talk("say"),
  task: () => talk("task"),
  halt: () => send("halt"), // never waits for another button's call
  ran: () => resolve("ran"),
  "not-ran": () => resolve("not-ran"),
  "cost-approve": () => decide("cost-approve", { id: shown.candidate.id }),
  "cost-deny": () => decide("cost-deny", { id: shown.candidate.id }),
};

for (const [id, handle] of Object.entries(handlers)) {
  byId(id).addEventListener(byId(id).tagName === "FORM" ? "submit" : "click", (event) => {
    event.preventDefault();
    handle();
  });
}

async function poll() {
  await refresh();
  setTimeout(poll, POLL_MS);
}

history.replaceState(null, "", location.pathname); // takes the token out of the address bar
poll();
