// The links to each agent's conversation, and the panels that layers' verbs fill.

import { press } from "./acting.js";
import { button, byId, element, link, redraw, resizeList } from "./dom.js";
import { addressOf } from "./server.js";

export const linkToAgent = (agent, label = agent) => link(addressOf({ agent, task: "" }), "", label);

export function showAgents({ tabs: agents, agent: shown }) {
  const isFirstTime = byId("tabs").hidden;
  byId("tabs").hidden = !agents.length;
  redraw(byId("tabs"), agents, () => agents.map(({ name, waiting }, at) => {
    const tab = linkToAgent(name, at ? name : `Inbox and ${name}`);
    if (name === shown) tab.ariaCurrent = "page";
    if (waiting) tab.append(element("span", "count", String(waiting), element("span", "visually-hidden", " waiting")));
    return tab;
  }));
  if (isFirstTime) byId("tabs").querySelector("[aria-current]")?.scrollIntoView({ inline: "center", block: "nearest" });
}

export function showPanels(view) {
  fill(byId("panel-list"), view.panels, byId("panel-error"));
  fill(byId("inline-panels"), view.in_sight, byId("next-error"));
}

function fill(holder, panels, errorLine) {
  redraw(holder, panels.map(({ heading }) => heading), (headings) => headings.map((heading) => element("section", "", element("h2", "", heading), element("ul"))));
  holder.querySelectorAll("ul").forEach((list, at) => showRows(list, panels[at].rows, errorLine));
}

// Rows are redrawn one by one, so that a change in one task does not take the focus from another's button.
function showRows(list, rows, errorLine) {
  resizeList(list, rows.length);
  rows.forEach((row, at) => {
    list.children[at].dataset.depth = row.depth;
    redraw(list.children[at], row, ({ agent, detail, text, buttons }) => [
      element("p", "who", agent && linkToAgent(agent), detail && element("span", "muted", detail)),
      Object.assign(element("p", "", text), { dir: "auto" }),
      element("div", "buttons", ...buttons.map((control) => Object.assign(button(control.label, "quiet", () => press(control, errorLine)), { ariaDescription: text }))),
    ]);
  });
}
