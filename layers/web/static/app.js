// Keeps the page current: polls for the view, and hands each part of it to the module that draws it.

import { controlButton, events, send, sendOnce, startCooldown, updateButtons } from "./acting.js";
import { halt, showAlerts } from "./alerts.js";
import { showBox } from "./box.js";
import { byId, element, onPress, redraw, setText } from "./dom.js";
import { reopenTheEditor } from "./editor.js";
import { showWorld } from "./map.js";
import { markdown } from "./markdown.js";
import { newRun, showMenu } from "./menu.js";
import { showAgents, showPanels } from "./panels.js";
import { showScreen } from "./screen.js";
import { addressOf, get, here } from "./server.js";
import { showTasks } from "./tasks.js";
import * as thread from "./thread.js";

const POLL_MS = 400;
const ENTRIES_PER_STEP = 30;

let version = "";
let count = ENTRIES_PER_STEP;
let latest = null;
let lastWaiting = "";
let refreshing = Promise.resolve();

const isWide = () => matchMedia("(min-width: 900px)").matches;
const isTall = () => matchMedia("(min-height: 640px)").matches;

function showConnection(isLive) {
  setText(byId("connection"), isLive ? "Live" : "Offline");
  byId("connection").className = `pill ${isLive ? "good" : "bad"}`;
  byId("offline").hidden = isLive;
}

// Refreshes run one after another, so that an older answer never overwrites a newer one.
const refresh = () => (refreshing = refreshing.then(fetchAndShow, fetchAndShow));

async function fetchAndShow() {
  const answer = await get("view", { since: version, count });
  const { view } = answer;
  if (answer.error && !answer.isOffline && here.agent) return location.replace("./"); // its agent has been removed
  const contents = view?.thread ? await thread.fetchChanged(view.thread) : {};
  if (answer.error || !contents) return showConnection(false);
  showConnection(true);
  if (view) thread.keepingScrollPosition(() => (view.failure ? showFailure(view) : show(view, contents)));
  version = answer.version;
}

function show(view, contents) {
  latest = view;
  thread.show(view, contents);
  // On a phone the notices and the map share little room, and several notices need it all.
  if (view.alerts.length > Math.max(byId("alerts").children.length, 1) && !isWide()) byId("world").open = false;
  showAlerts(view.alerts);
  showBox(view);
  showMenu(view);
  showWorld(view, thread.skippedMoves());
  showFacts(view);
  showAgents(view);
  showTasks(view);
  showPanels(view);
  showScreen(view);
  showTheTask(view);
  showTheModel(view);
  byId("halt").hidden = !view.can_halt;
  byId("earlier").hidden = !view.has_earlier;
  showWelcome(view);
  showWhatIsWaiting(view);
}

// Halt is always offered here, since there is no status to say whether anything is moving.
function showFailure({ failure, alerts }) {
  showAlerts(alerts);
  setText(byId("notices"), failure);
  byId("halt").hidden = byId("current-task").hidden = false;
  if (here.task) Object.assign(byId("new-task"), { hidden: false, href: addressOf({ task: "" }), textContent: "Back" });
}

function showWelcome({ thread: entries, conversation, controls }) {
  const otherWays = controls.filter(({ place, hint, is_main: isMain }) => place === "box" && hint && !isMain);
  byId("welcome").hidden = entries.length > 0;
  setText(byId("welcome-text"), [conversation.welcome, ...otherWays.map(({ label, hint }) => `${label}: ${hint}`)].join("\n\n"));
}

function showFacts({ subject, facts }) {
  setText(byId("task"), subject || "no task");
  redraw(byId("fact-list"), facts.map(([label]) => label), (labels) => labels.flatMap((label) => [element("dt", "", label), element("dd")]));
  byId("fact-list").querySelectorAll("dd").forEach((node, at) => setText(node, facts[at][1]));
}

function showTheTask({ conversation, remarks, controls }) {
  const said = remarks.filter(({ about }) => about === conversation.task).map(({ text }) => text);
  setText(byId("task-remarks"), [conversation.is_earlier && "This is an earlier task.", ...said].filter(Boolean).join("\n"));
  const ours = controls.filter(({ place }) => place === conversation.task);
  redraw(byId("task-controls"), ours, () => ours.map((control) => controlButton(control, byId("next-error"))));
}

function showTheModel(view) {
  byId("current-task").hidden = !view.conversation.is_current;
  setText(byId("notices"), view.notices.join("\n"));
  setText(byId("problem"), view.is_free && !view.asking && !view.notices.includes(view.problem) ? view.problem : "");
  setText(byId("asking-text"), view.asking && (view.step ? "Working…" : `${view.asking} is ${view.words ? "writing" : "thinking"}…`));
  byId("asking").hidden = !view.asking;
  byId("cancel").hidden = view.works_alone; // a draft has a button of its own
  showMarkdown(byId("streamed"), view.words);
  setText(byId("step"), view.step);
  setText(byId("other-problems"), view.other_problems.join("\n"));
  const thinking = view.thinking.length && `Thinking: ${view.thinking.join(", ")}`;
  setText(byId("others"), thinking || (view.is_resting && view.is_free && !view.asking ? "It waits for its workers." : ""));
  showMarkdown(byId("spoken"), view.speaking);
  setText(byId("speaking-problem"), view.speaking_problem);
  byId("speaking").hidden = view.speaking === null;
  byId("ask").classList.toggle("primary", !view.is_resting);
  byId("ask").hidden = !view.can_ask || Boolean(view.asking);
  byId("start-again").hidden = !(view.needs_new_run && view.is_free);
}

function showMarkdown(node, text) {
  node.hidden = !text;
  redraw(node, text, () => (text ? [markdown(text)] : []));
}

// The cooldown starts when a waiting card appears, disappears or moves, but not when a running one is updated.
function showWhatIsWaiting(view) {
  const card = thread.waitingCard();
  const waiting = view.thread.filter(({ stamp, content }) => content || stamp.endsWith(" waits"));
  const now = JSON.stringify([waiting, view.works_alone || view.asking]);
  if (now !== lastWaiting) startCooldown();
  // On a phone, this home's robot would take the room that another agent's call needs.
  if (now !== lastWaiting && card?.isFromElsewhere && !isWide()) byId("world").open = false;
  lastWaiting = now;
  updateButtons();
  setText(byId("announcer"), card?.summary ?? byId("asking-text").textContent);
  const howMany = view.waiting > 1 ? `(${view.waiting}) ` : "";
  document.title = card || view.waiting ? `${howMany}Waiting for you · Mirror Bot` : view.asking ? "Thinking · Mirror Bot" : "Mirror Bot";
}

// Follows a link to an item, which may be in another conversation or not loaded yet.
async function goToTheItem(hash) {
  const [, id] = hash.match(/^#item-([0-9a-f]+)$/) ?? [];
  if (!id) return;
  if (!byId(`item-${id}`)) {
    const { agent, task, error } = await get("place", { name: id });
    if (error || !latest) return;
    if (task !== latest.conversation.name) return location.assign(addressOf({ agent, task }) + hash);
  }
  while (!byId(`item-${id}`) && latest.has_earlier && count < 5000) {
    count *= 4;
    await refresh();
  }
  byId(`item-${id}`)?.focus({ preventScroll: true });
  byId(`item-${id}`)?.scrollIntoView();
}

events.addEventListener("acted", ({ detail: onRefreshed }) => refresh().finally(onRefreshed));
events.addEventListener("moved-on", ({ detail: pressedAt }) => thread.scrollAfterAction(pressedAt));
byId("thread").addEventListener("choice", () => showWorld(latest, thread.skippedMoves()));
byId("thread").addEventListener("click", (event) => {
  const target = event.target.closest("a[href^='#item-']");
  if (!target) return;
  event.preventDefault();
  goToTheItem(target.hash);
});
onPress(byId("halt"), () => halt().then(refresh));
onPress(byId("ask"), () => sendOnce("ask", {}, byId("next-error")));
onPress(byId("cancel"), () => send("cancel", {}, byId("next-error")));
onPress(byId("hush"), () => send("hush", {}, byId("next-error")));
onPress(byId("start-again"), () => newRun(byId("next-error")));
onPress(byId("earlier"), () => {
  count = thread.entryCount() + ENTRIES_PER_STEP;
  refresh();
});

async function poll() {
  try {
    await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

const { hash } = location;
byId("facts").open = isWide();
byId("world").open = isTall();
history.replaceState(null, "", addressOf()); // takes the token out of the address bar
poll();
await refreshing;
reopenTheEditor();
goToTheItem(hash);
