// The desktop, live. Once the person has taken over, their mouse and keys go to it, in order.

import { send } from "./acting.js";
import { byId, setText } from "./dom.js";
import { post, routeTo } from "./server.js";

const PAUSE_MS = 300;
const LEAST_DRAG = 8; // pixels of the desktop
const LONG_PRESS_MS = 600;
const NOTCH = 100; // of a wheel's `deltaY`
const [section, canvas, take, field, errorLine] = ["screen", "screen-picture", "take-over", "screen-text", "screen-error"].map(byId);

let [isTaken, isWatching, pressed, wheelDistance] = [false, false, null, 0];
let queue = Promise.resolve();

export function showScreen({ screen, conversation }) {
  section.hidden = !(screen && conversation.is_current);
  isTaken = Boolean(screen?.is_taken);
  section.classList.toggle("is-taken", isTaken);
  byId("screen-input").hidden = !isTaken;
  canvas.tabIndex = isTaken ? 0 : -1;
  setText(take, isTaken ? "Give it back" : "Take over");
  setText(byId("screen-state"), isTaken ? "Yours: the model can neither see nor use it." : "The desktop, live");
  watch();
}

async function watch() {
  if (isWatching) return;
  isWatching = true;
  for (let version = ""; !section.hidden; await new Promise((resolve) => setTimeout(resolve, PAUSE_MS))) {
    if (!document.hidden) version = await draw(version).catch(() => version); // the page says when it is offline
  }
  isWatching = false;
}

async function draw(since) {
  const response = await fetch(routeTo("screen", { since }));
  if (response.status !== 200) return since;
  const picture = await createImageBitmap(await response.blob());
  Object.assign(canvas, { width: picture.width, height: picture.height }).getContext("2d").drawImage(picture, 0, 0);
  return response.headers.get("ETag");
}

function sendInput(what, details) {
  if (isTaken) queue = queue.then(async () => setText(errorLine, (await post("use_screen", { command: { cmd: `desktop.${what}`, ...details } })).error));
}

function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const within = (share, size) => Math.max(0, Math.min(size - 1, Math.round(share * size)));
  return { x: within((clientX - left) / width, canvas.width), y: within((clientY - top) / height, canvas.height) };
}

take.addEventListener("click", () => (queue = queue.then(() => send("take_screen", { is_taken: !isTaken }, errorLine))));
canvas.addEventListener("pointerdown", (event) => (pressed = { ...pointOf(event), at: event.timeStamp }));
canvas.addEventListener("pointercancel", () => (pressed = null));
// A finger has no second button and no wheel: a long press is a right click, and a swipe scrolls.
canvas.addEventListener("pointerup", (event) => {
  if (!pressed) return;
  const [{ x, y, at }, to, isTouch] = [pressed, pointOf(event), event.pointerType === "touch"];
  const button = isTouch && event.timeStamp - at > LONG_PRESS_MS ? "right" : (["left", "middle", "right"][event.button] ?? "left");
  pressed = null;
  if (Math.hypot(to.x - x, to.y - y) < LEAST_DRAG * (isTouch ? 4 : 1)) sendInput("click", { x, y, button });
  else if (isTouch) sendInput("scroll", { x, y, direction: to.y < y ? "down" : "up" });
  else sendInput("drag", { x, y, to_x: to.x, to_y: to.y });
});
canvas.addEventListener("contextmenu", (event) => isTaken && event.preventDefault());
canvas.addEventListener("wheel", (event) => {
  if (!isTaken) return;
  event.preventDefault();
  if (Math.abs((wheelDistance += event.deltaY)) < NOTCH) return;
  sendInput("scroll", { ...pointOf(event), direction: wheelDistance > 0 ? "down" : "up", notches: 1 });
  wheelDistance = 0;
});
// Tab is not forwarded, or a keyboard could never leave the picture. A button sends it instead.
canvas.addEventListener("keydown", (event) => {
  const { key, ctrlKey, metaKey, altKey, shiftKey } = event;
  if (!isTaken || ["Tab", "Control", "Shift", "Alt", "AltGraph", "Meta", "CapsLock", "Dead"].includes(key)) return;
  event.preventDefault();
  const isText = [...key].length === 1 && (event.getModifierState("AltGraph") || !(ctrlKey || metaKey || altKey));
  if (isText) return sendInput("type", { text: key });
  sendInput("key", { key: [(ctrlKey || metaKey) && "Control", altKey && "Alt", shiftKey && "Shift", key].filter(Boolean).join("+") });
});
byId("screen-input").addEventListener("submit", (event) => {
  event.preventDefault();
  if (field.value) sendInput("type", { text: field.value });
  field.value = "";
});
for (const node of section.querySelectorAll("[data-key]")) node.addEventListener("click", () => sendInput("key", { key: node.dataset.key }));
