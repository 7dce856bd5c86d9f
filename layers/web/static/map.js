// The robot's world. On the map one cell is one unit, and y is negated because north is up.

import { byId, setText } from "./dom.js";
import { get } from "./server.js";

const DEGREES = { N: 0, E: 90, S: 180, W: 270 };
const ARROW = "M0 -.3 L.24 .24 L0 .11 L-.24 .24 Z";

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

const cell = (className) => ([x, y]) =>
  shape("rect", { class: className, x: x - 0.46, y: -y - 0.46, width: 0.92, height: 0.92, rx: 0.12 });

const arrow = (className, { position: [x, y], heading }) =>
  shape("path", { class: className, d: ARROW, transform: `translate(${x} ${-y}) rotate(${DEGREES[heading]})` });

function letters({ letter, cells }) {
  return cells.map(([x, y]) => Object.assign(shape("text", { class: "place", x, y: -y }), { textContent: letter }));
}

const pose = ({ position: [x, y], heading }) => `(${x}, ${y}) facing ${heading}`;
let latest = "";

// `skipped` are the calls that are struck out. The path is drawn without them, or not at all.
export async function showWorld({ scene, goal_reached: isAtGoal, conversation }, skipped) {
  byId("world").hidden = !scene || !conversation.is_current;
  byId("goal").hidden = !isAtGoal;
  const wanted = JSON.stringify([scene, skipped]);
  if (!scene || wanted === latest) return;
  latest = wanted;
  if (!skipped.length) return draw(scene);
  const answer = await get("scene", { skip: skipped.join(",") });
  if (latest !== wanted) return;
  draw(answer.scene ?? { ...scene, path: [], end: null });
  if (!answer.scene) latest = "";
}

function draw(scene) {
  setText(byId("pose"), pose(scene));
  setText(byId("destination"), scene.end && `would end at ${pose(scene.end)}`);
  setText(byId("places"), scene.places.map(({ letter, name }) => `${letter} ${name}`).join(", "));
  drawMap(byId("map"), scene);
}

function drawMap(svg, scene) {
  const cells = [scene.position, ...scene.open, ...scene.path];
  const [xs, ys] = [cells.map(([x]) => x), cells.map(([, y]) => -y)];
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  const points = [scene.position, ...scene.path].map(([x, y]) => `${x},${-y}`).join(" ");
  svg.setAttribute("viewBox", `${left - 0.5} ${top - 0.5} ${Math.max(...xs) - left + 1} ${Math.max(...ys) - top + 1}`);
  svg.setAttribute("aria-label", `Map: the robot is at ${scene.position}, facing ${scene.heading}`);
  svg.replaceChildren(
    ...scene.open.map(cell("open")),
    ...scene.visited.map(cell("visited")),
    ...scene.places.flatMap(letters),
    shape("polyline", { class: "path", points }),
    arrow("robot", scene),
    ...(scene.end ? [arrow("ghost", scene.end)] : []),
  );
}
