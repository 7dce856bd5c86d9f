// Shows the answer of /api/page. Each card appears only if an active layer gives it something.

import { byId, element, setText, show } from "./dom.js";
import { drawMap } from "./map.js";

const pose = ({ position: [x, y], heading }) => `(${x}, ${y}) facing ${heading}`;
const dollars = (amount) => `$${amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 6 })}`;

export function render({ status, scene, actions, decisions }) {
  for (const part of document.querySelectorAll("[data-action]")) part.hidden = !actions.includes(part.dataset.action);
  const hasDevice = status.device || (status.pending ?? status.running ?? status.unknown)?.device;
  show("halt", (actions.includes("halt") && hasDevice) || status.running?.command.calls);
  show("notice", status.notice);
  setText("notice", status.notice);
  renderWorld(status, scene);
  renderGate(status, scene);
  renderFacts(status);
  renderCost(status.cost?.pending);
  renderSpending(status);
  renderDecisions(decisions);
}

function renderWorld(status, scene) {
  show("world", scene);
  show("goal", status.goal_reached);
  setText("pose", pose(status));
  if (scene) drawMap(byId("map"), scene);
}

function renderGate({ pending, running, unknown }, scene) {
  const item = pending ?? running;
  show("unknown", unknown);
  setText("unknown-text", unknown && `${unknown.text}\nin doubt: ${JSON.stringify(unknown.unit)}`);
  show("idle", !item && !unknown);
  show("decide", pending);
  byId("gate").classList.toggle("waiting", Boolean(pending));
  byId("item-text").classList.toggle("long", item?.text.length > 80);
  setText("gate-title", pending ? "Waiting for your decision" : running ? "Running" : "Nothing pending");
  setText("item-id", item?.id);
  setText("item-text", item?.text);
  const notes = [
    pending?.calls?.length === 1 && pending.calls[0].effect === "acts" && "Cannot be undone.",
    scene?.end && `Would end at ${pose(scene.end)}.`,
    pending?.by === "person" ? "Written by a person." : pending?.tokens && `Tokens: ${pending.tokens.summary}.`,
  ];
  setText("item-note", pending && notes.filter(Boolean).join(" "));
}

function renderFacts(status) {
  const facts = [
    ["Task", status.task?.summary],
    ["Plan", status.plan],
    ["Question", status.question],
    ["Device", status.device?.address],
    ["It last saw", status.device?.see],
    ["Not sent yet", status.unsent?.join(" · ")],
  ].filter(([, text]) => text);
  show("facts", facts.length);
  byId("fact-list").replaceChildren(...facts.flatMap(([name, text]) => [element("dt", name), element("dd", text)]));
}

function renderCost(candidate) {
  show("cost", candidate);
  if (!candidate) return;
  setText("cost-id", candidate.id);
  setText("cost-text", candidate.text);
  const kind = (line, number) => {
    if (number < candidate.diff.length) return `prose ${{ "+": "added", "-": "removed" }[line[0]] ?? ""}`;
    return /^(per call|before|after) /.test(line) ? "" : "prose";
  };
  byId("cost-report").replaceChildren(...candidate.report.split("\n").map((line, at) => element("span", line, kind(line, at))));
}

function renderSpending({ tokens, budget }) {
  show("spending", tokens);
  if (!tokens) return;
  const sum = (key, spell) => (tokens[key] === null ? "unknown" : spell(tokens[key]) + (tokens.incomplete.includes(key) ? "+" : ""));
  setText("tokens", sum("total", (count) => count.toLocaleString("en")));
  setText("dollars", sum("usd", dollars));
  setText("billed", tokens.usd === null ? "cost" : "billed");
  setText("budget", budget ? `of ${budget.summary}` : "no budget");
  show("meter", budget);
  if (budget) Object.assign(byId("meter"), { max: budget.limit || 1, value: budget.limit ? tokens[budget.of] ?? 0 : 1 });
}

function renderDecisions(decisions) {
  show("history", decisions.length);
  const row = ({ time, event, cmd, n, reason, outcome }) => {
    const what = [[cmd === "-" ? "" : cmd, n].filter(Boolean).join(" "), reason, outcome].filter(Boolean).join(": ");
    const clock = new Date(time).toLocaleTimeString([], { timeStyle: "short" });
    const item = element("li");
    item.append(element("b", event, event), element("span", what), element("time", clock, "muted"));
    return item;
  };
  byId("decisions").replaceChildren(...decisions.map(row).reverse());
}
