// The conversation. Entries are added and patched in place, and the reader's place is kept.

import { goToTheCurrentTask } from "./acting.js";
import { block } from "./block.js";
import { sendAgain } from "./box.js";
import { modelText } from "./calls.js";
import { Card } from "./card.js";
import { button, byId, element } from "./dom.js";
import { get } from "./server.js";

const FETCHED_AT_ONCE = 30;
const NEAR_THE_END = 80; // pixels
const START_OF_A_BODY = 70; // pixels
const MOST_KEPT = 300;

const [scroller, list] = [byId("scroller"), byId("thread")];
const entries = new Map(); // by name: its `node`, `stamp` and, unless it is a note, its `card`
let shownConversation = null;
let waitsElsewhere = false;

const cards = () => [...entries.values()].flatMap(({ card }) => card ?? []);

// Returns the first waiting card in the conversation.
export function waitingCard() {
  const first = list.querySelector(".waits");
  return cards().find(({ node }) => node === first);
}

export const pendingId = () => cards().find((card) => card.pendingId)?.pendingId;
export const skippedMoves = () => cards().flatMap((card) => card.skippedMoves);
export const entryCount = () => entries.size;

// Resolves to the contents of the entries that are new or have changed, or to null if a request fails.
export async function fetchChanged(thread) {
  const names = thread.filter(({ name, stamp, content }) => !content && entries.get(name)?.stamp !== stamp).map(({ name }) => name);
  const contents = {};
  for (let at = 0; at < names.length; at += FETCHED_AT_ONCE) {
    const answer = await get("entries", names.slice(at, at + FETCHED_AT_ONCE).map((name) => ["name", name]));
    if (answer.error) return null;
    Object.assign(contents, answer.entries);
  }
  return contents;
}

export function show(view, contents) {
  const { thread, conversation } = view;
  dropUnlisted(thread, conversation.name === shownConversation);
  [shownConversation, waitsElsewhere] = [conversation.name, !conversation.is_current && view.waiting_here > 0];
  let next = null;
  for (const { name, stamp, content = contents[name] } of thread.toReversed()) {
    if (content && entries.get(name)?.stamp !== stamp) entries.set(name, { ...updated(name, content, stamp), stamp });
    const node = entries.get(name)?.node;
    if (node && (!node.isConnected || node.nextSibling !== next)) list.insertBefore(node, next);
    next = node ?? next;
  }
  for (const card of cards()) card.showSurroundings(view);
}

function updated(name, content, stamp) {
  const entry = entries.get(name);
  entry?.card?.update(content);
  if (entry?.card) return entry;
  entry?.node.remove();
  if (content.state) return fromCard(new Card(name, content));
  if (content.card) return fromCard(new Card(name, { ...content.card, state: "noted", heading: `You chose: ${content.label}`, at: content.at, told: content.text }));
  const retry = stamp === "unanswered" && element("div", "row unanswered", element("p", "", "No reply came."), button("Retry", "quiet", () => sendAgain(content.verbatim)));
  return { node: element("li", `entry note ${content.kind}`, element("p", "label", content.label), content.text && textOf(content), retry) };
}

function textOf({ kind, text }) {
  if (kind === "verb") return block(text, "text", 20);
  return kind === "reply" ? modelText(text) : Object.assign(element("p", "", text), { dir: "auto" });
}

const fromCard = (card) => ({ card, node: card.node });

// The server lists only the latest entries. Older ones stay if they lead up to those, since someone may be reading
// them.
function dropUnlisted(thread, isTheSameConversation) {
  const listed = new Set(thread.map(({ name }) => name));
  const names = new Map([...entries].map(([name, { node }]) => [node, name]));
  const shown = [...list.children].map((node) => names.get(node));
  const firstListed = isTheSameConversation ? shown.findIndex((name) => listed.has(name)) : 0;
  const oldestKept = isAtTheEnd() ? shown.length - MOST_KEPT : 0;
  shown.forEach((name, at) => {
    if (listed.has(name) || (at < firstListed && at >= oldestKept && !entries.get(name).card?.isWaiting)) return;
    entries.get(name).node.remove();
    entries.delete(name);
  });
}

const isAtTheEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END;

// Runs `change`. Someone at the end follows what is new; anyone else, and anyone selecting text, stays where they are.
export function keepingScrollPosition(change) {
  const follows = isAtTheEnd() && getSelection().isCollapsed;
  const middle = scroller.getBoundingClientRect().top + scroller.clientHeight / 2;
  const anchor = [...list.children].find((node) => node.getBoundingClientRect().bottom > middle) ?? list.lastElementChild;
  const [top, waited] = [anchor?.getBoundingClientRect().top, waitingCard()];
  change();
  if (follows && waitingCard() && waitingCard() !== waited) goToWhatIsNext();
  else if (follows && !waitingCard()) scroller.scrollTop = scroller.scrollHeight;
  else if (anchor?.isConnected) scroller.scrollTop += anchor.getBoundingClientRect().top - top;
  updateFloatingButtons();
}

// Scrolls to the top of the waiting card, or to the end if there is none.
function goToWhatIsNext() {
  const card = waitingCard();
  scroller.scrollTop = card ? card.node.offsetTop - 10 : scroller.scrollHeight;
  const focused = document.activeElement;
  const isInUse = focused.matches("input, textarea") || focused.closest("dialog, header, aside, #world, #screen") || card?.node.contains(focused);
  if (card && !isInUse) card.node.focus({ preventScroll: true });
}

function updateFloatingButtons() {
  const view = scroller.getBoundingClientRect();
  const waiting = [...list.querySelectorAll(".waits")];
  // Buttons stick to the bottom only once there is room above them for the first call. Otherwise they would seem to
  // belong to the card before.
  for (const card of waiting) {
    const title = card.querySelector(".call > .top") ?? card.querySelector(".headline");
    const [afterTitle, afterCall] = [title, title.closest(".call") ?? title].map((node) => node.getBoundingClientRect().bottom);
    card.classList.toggle("is-unread", Math.min(afterTitle + START_OF_A_BODY, afterCall) + card.querySelector(".foot").offsetHeight > view.bottom);
  }
  const boxes = waiting.map((node) => node.getBoundingClientRect());
  byId("jump").hidden = boxes.length ? boxes.some(({ top, bottom }) => top < view.bottom - 20 && bottom > view.top) : !waitsElsewhere;
}

let lastGestureAt = 0;

// Scrolls on after the person's own action, unless they have started reading something else in the meantime.
export function scrollAfterAction(pressedAt) {
  if (lastGestureAt < pressedAt) goToWhatIsNext();
}

for (const gesture of ["wheel", "touchmove", "pointerdown", "keydown", "selectstart"]) {
  scroller.addEventListener(gesture, () => (lastGestureAt = performance.now()), { passive: true });
}
const sizes = new ResizeObserver(updateFloatingButtons);
for (const node of [list, scroller]) sizes.observe(node);
scroller.addEventListener("scroll", updateFloatingButtons, { passive: true });
byId("jump").addEventListener("click", () => (waitingCard() ? goToWhatIsNext() : goToTheCurrentTask()));
