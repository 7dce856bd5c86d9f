// The list of conversations. It is fetched only while it can be seen, and only when it may have changed.

import { byId, clock, element, link, redraw, resizeList, setText } from "./dom.js";
import { addressOf, get } from "./server.js";

const TASKS_PER_STEP = 30;
const PAUSE_MS = 1500; // making the list takes the server a while
const [side, toggle] = [byId("side"), byId("open-side")];

let [count, fetchedFor, isFetching] = [TASKS_PER_STEP, "", false];
let [view, rows] = [null, []];

export function showTasks(latest) {
  view = latest;
  const { new_task: newTask } = view.links;
  Object.assign(byId("new-task"), { hidden: !newTask, href: addressOf({ task: newTask }) });
  draw();
  refresh();
}

async function refresh() {
  const wanted = `${view?.task_stamp} ${count}`;
  if (!view || isFetching || wanted === fetchedFor || !side.offsetParent) return;
  isFetching = true;
  const answer = await get("task_list", { count });
  setText(byId("task-error"), answer.isOffline ? "" : answer.error);
  if (!answer.error) [rows, fetchedFor, byId("earlier-tasks").hidden] = [answer.rows, wanted, !answer.has_earlier];
  draw();
  setTimeout(() => {
    isFetching = false;
    refresh();
  }, PAUSE_MS);
}

function draw() {
  const { conversation, links } = view;
  const all = [
    ...links.others.map(([text, id]) => ({ id, text })),
    ...(links.current_has_no_task && (rows.length || links.others.length) ? [{ id: links.current, text: "Now, with no task" }] : []),
    ...rows,
  ];
  const list = byId("task-list");
  resizeList(list, all.length);
  // Rows are redrawn one by one, so that a change in one task does not take the focus from another's link.
  all.forEach((row, at) => redraw(list.children[at], [row, conversation.name, links.current], () => [linkOf(row)]));
  byId("no-tasks").hidden = all.length > 0;
}

// The current task's link names no task, so that the tab follows the agent to its next one.
function linkOf({ id, text, at, facts }) {
  const details = facts && element("span", "muted", [clock(at), ...facts].join(" · "));
  const node = link(addressOf({ task: id === view.links.current ? "" : id }), "", Object.assign(element("span", "what", text), { dir: "auto" }), details);
  if (id === view.conversation.name) node.ariaCurrent = "page";
  return node;
}

// On a phone, the list takes the conversation's place until it is closed.
function showTheSide(isOpen) {
  toggle.ariaExpanded = String(isOpen);
  document.body.classList.toggle("shows-side", isOpen);
  refresh();
}

toggle.addEventListener("click", () => showTheSide(toggle.ariaExpanded !== "true"));
side.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape" || !toggle.offsetParent) return;
  showTheSide(false);
  toggle.focus();
});
addEventListener("resize", refresh);
byId("earlier-tasks").addEventListener("click", () => {
  count += TASKS_PER_STEP;
  refresh();
});
