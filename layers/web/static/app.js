// Keeps the page current: polls for the view, and hands each part of it to the module that draws it.

import { events, rest, send, sendAlone, updateButtons } from "./acting.js";
import { halt, showAlerts } from "./alerts.js";
import { showBox } from "./box.js";
import { byId, element, onPress, redraw, setText } from "./dom.js";
import { showWorld } from "./map.js";
import { newRun, showMenu } from "./menu.js";
import { showAgents, showPanels } from "./panels.js";
import { get, ownQuery } from "./server.js";
import * as thread from "./thread.js";

const POLL_MS = 400;
const WIDE = "(min-width: 900px)";
const TALL = "(min-height: 640px)";
const ENTRIES_A_STEP = 30;

let version = "";
let count = ENTRIES_A_STEP;
let whatWaited = "";
let refreshing = Promise.resolve();

function setLink(text, className) {
  setText(byId("link"), text);
  byId("offline").hidden = className === "good";
  byId("link").className = `pill ${className}`;
}

// One after another, so that an older answer never overwrites a newer one.
const refresh = () => (refreshing = refreshing.then(catchUp, catchUp));

async function catchUp() {
  const answer = await get("view", { since: version, count });
  const { view } = answer;
  if (answer.error && !answer.isOffline && ownQuery) return location.replace("./"); // its agent has been removed
  const contents = view?.thread ? await thread.fetchChanged(view.thread) : {};
  if (answer.error || !contents) return setLink("Offline", "bad");
  setLink("Live", "good");
  if (view) thread.keepingThePlace(() => (view.failure ? showFailure(view) : show(view, contents)));
  version = answer.version;
}

function show(view, contents) {
  thread.show(view, contents);
  showAlerts(view.alerts);
  showBox(view.controls);
  showMenu(view);
  showWorld(view);
  showFacts(view);
  showAgents(view);
  showPanels(view);
  showWhatIsNext(view);
  byId("halt").hidden = !view.can_halt;
  byId("earlier").hidden = !view.has_earlier;
  byId("welcome").hidden = view.thread.length > 0;
  noticeWhatWaits(view);
}

// With no status to say whether anything is moving, Halt is offered.
function showFailure({ failure, alerts }) {
  showAlerts(alerts);
  setText(byId("notices"), failure);
  byId("halt").hidden = false;
}

function showFacts({ subject, facts }) {
  setText(byId("task"), subject || "Status");
  redraw(byId("fact-list"), facts.map(([label]) => label), (labels) => labels.flatMap((label) => [element("dt", "", label), element("dd")]));
  byId("fact-list").querySelectorAll("dd").forEach((node, at) => setText(node, facts[at][1]));
}

function showWhatIsNext(view) {
  setText(byId("notices"), view.notices.join("\n"));
  setText(byId("problem"), view.is_free && !view.asking && !view.notices.includes(view.problem) ? view.problem : "");
  setText(byId("asking-text"), view.asking && `${view.asking} is thinking…`);
  byId("asking").hidden = !view.asking;
  setText(byId("other-problems"), view.other_problems.join("\n"));
  const thinking = view.thinking.length && `Thinking: ${view.thinking.join(", ")}`;
  setText(byId("others"), thinking || (view.is_resting && view.is_free && !view.asking ? "It waits for its workers." : ""));
  setText(byId("spoken"), view.speaking);
  byId("speaking").hidden = view.speaking === null;
  byId("ask").classList.toggle("primary", !view.is_resting);
  byId("ask").hidden = !view.can_ask || Boolean(view.asking);
  byId("start-again").hidden = !(view.needs_new_run && view.is_free);
}

function noticeWhatWaits(view) {
  const card = thread.waitingCard();
  const now = JSON.stringify([view.thread.filter(({ stamp }) => !/^\d+$/.test(stamp)), view.asking]);
  if (now !== whatWaited) rest();
  // On a phone, this home's robot would take the room that another agent's call needs.
  if (now !== whatWaited && card?.isAnothers && !matchMedia(WIDE).matches) byId("world").open = false;
  whatWaited = now;
  updateButtons();
  setText(byId("announcer"), card?.summary ?? byId("asking-text").textContent);
  document.title = card ? "Waiting for you · Mirror Bot" : view.asking ? "Thinking · Mirror Bot" : "Mirror Bot";
}

events.addEventListener("acted", ({ detail: whenCaughtUp }) => refresh().finally(whenCaughtUp));
events.addEventListener("moved-on", ({ detail: pressedAt }) => thread.followUp(pressedAt));
onPress(byId("halt"), halt);
onPress(byId("ask"), () => sendAlone("ask", {}, byId("next-error")));
onPress(byId("cancel"), () => send("cancel", {}, byId("next-error")));
onPress(byId("hush"), () => send("hush", {}, byId("next-error")));
onPress(byId("start-again"), () => newRun(byId("next-error")));
onPress(byId("earlier"), () => {
  count = thread.length() + ENTRIES_A_STEP;
  refresh();
});

async function poll() {
  try {
    await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

byId("facts").open = byId("panels").open = matchMedia(WIDE).matches;
byId("world").open = matchMedia(TALL).matches;
history.replaceState(null, "", location.pathname + ownQuery); // takes the token out of the address bar
poll();
