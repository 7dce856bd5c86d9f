// An item through its whole life, from waiting to its results; or something that a layer's verb wants decided.

import { press, resting, sendAlone, updateButtons } from "./acting.js";
import { Calls, MANY_CALLS } from "./calls.js";
import { button, byId, clock, counted, element, redraw, setText } from "./dom.js";
import { openEditor } from "./editor.js";
import { showPathWithout } from "./map.js";
import { linkTo } from "./panels.js";
import { get } from "./server.js";

const HEADINGS = {
  pending: "Waiting for you",
  spent: "Can no longer be approved",
  running: "Running",
  unknown: "Outcome unknown",
  done: "Approved, done",
  failed: "Approved, but it failed",
  stopped: "Approved, then stopped",
  lost: "Approved; its results are not kept",
  denied: "Denied",
  replaced: "Replaced by your own",
  dropped: "Dropped by a new run",
  withdrawn: "Withdrawn",
};
const RESOLVED = { ran: "Resolved: it ran", "not-ran": "Resolved: it did not run" };
const WAITING = ["pending", "spent", "unknown"];

export class Card {
  #item;
  #state;
  #calls;
  #isQuestion = false;
  #answer; // the control that answers another agent's question, which this tab's box cannot
  #isMine = false; // decided in this tab
  #parts = {
    heading: element("h2"),
    time: element("time"),
    id: element("span", "id"),
    source: element("p", "source"),
    target: element("p", "muted target"),
    progress: element("p", "muted progress"),
    headline: element("p", "headline"),
    tally: element("p", "tally"),
    remarks: element("p", "remarks"),
    failure: element("p", "failure"),
    notice: element("p", "notice"),
    told: element("p", "muted"),
    extras: element("div", "extras"),
    error: Object.assign(element("p", "error"), { role: "alert" }),
    own: element("div", "buttons"),
    controls: element("div", "buttons"),
  };

  constructor(name, item) {
    const { heading, time, id, source, target, progress, headline, tally, remarks, failure, notice, told, extras, error, own, controls } = this.#parts;
    this.#calls = new Calls(WAITING.includes(item.state), (call) => get("output", { name, call }), () => this.#ticked());
    const [head, foot] = [element("div", "head", heading, time, id), element("div", "foot", notice, error, own, controls)];
    this.node = element("li", "entry card", head, source, target, headline, tally, progress, remarks, failure, foot, this.#calls.list, this.#calls.more, told, extras);
    this.node.tabIndex = -1;
    this.node.classList.toggle("long", item.calls.length > MANY_CALLS);
    this.update(item);
    if (item.verbatim) this.#restoreDraft();
  }

  get isWaiting() {
    return WAITING.includes(this.#state);
  }

  get pendingId() {
    return this.#item.verbatim && !this.#item.from ? this.#item.id : undefined;
  }

  get isAnothers() {
    return Boolean(this.#item.from);
  }

  get summary() {
    return `${this.#parts.heading.textContent}: ${this.#item.headline || this.#item.calls[0].title}`;
  }

  update(item) {
    const parts = this.#parts;
    const hadFocus = this.node.contains(document.activeElement);
    [this.#item, this.#state] = [item, item.obstacle ? "spent" : item.state];
    this.node.dataset.state = item.resolved === "not-ran" ? "stopped" : this.#state;
    this.node.classList.toggle("waits", this.isWaiting);
    this.#showHeading();
    setText(parts.time, [item.by === "person" && "your own", item.at && clock(item.at)].filter(Boolean).join(" · "));
    setText(parts.id, item.id);
    redraw(parts.source, [item.from, item.is_unawaited], () => whoAsks(item));
    setText(parts.target, item.to && `To ${item.to}`);
    setText(parts.headline, item.headline);
    setText(parts.tally, item.tally);
    setText(parts.failure, item.error);
    setText(parts.remarks, item.remarks);
    setText(parts.told, [item.reason && `Your reason: ${item.reason}`, item.told].filter(Boolean).join("\n"));
    this.#calls.update(item.calls, this.#state === "pending" && Boolean(item.verbatim));
    if (this.#isMine && !this.isWaiting && this.#calls.isWaiting) this.#calls.fold();
    this.#showExtras();
    if (!item.verbatim) sessionStorage.removeItem(item.id);
    if (hadFocus) this.#keepFocus();
  }

  // What the view says of it: the buttons that layers' verbs put on it, and whether the person has spoken since.
  showSurroundings({ controls, outdated: outdatedId, progress }) {
    const item = this.#item;
    this.#answer = controls.find((control) => control.is_typed && control.about === item.id);
    this.#isQuestion = Boolean(this.#answer) || controls.some((control) => control.place === "box" && control.about === item.id);
    this.#showExtras();
    this.#showHeading();
    setText(this.#parts.progress, progress[item.id]);
    const outdated = outdatedId === item.id && "The model proposed this before your latest words. Deny it to have it asked again.";
    setText(this.#parts.notice, item.obstacle ? `Deny this, since ${item.obstacle}.` : item.doubt ? doubtInWords(item) : outdated || "");
    const hadFocus = this.#parts.own.contains(document.activeElement);
    redraw(this.#parts.own, [this.#state, this.#isQuestion, Boolean(this.#answer)], () => this.#buttons().map(resting));
    if (hadFocus) this.#keepFocus();
    const ours = controls.filter((control) => control.place === this.#item.id && !control.is_typed).sort((a, b) => a.is_main - b.is_main);
    const buttonOf = (control) => button(control.label, control.is_main ? "primary" : "", () => press(control, this.#parts.error));
    redraw(this.#parts.controls, ours, () => ours.map(buttonOf).map(resting));
  }

  #showExtras() {
    redraw(this.#parts.extras, [this.#state, Boolean(this.#answer)], () => this.#extras());
    this.#parts.extras.hidden = !this.#parts.extras.children.length;
  }

  // Redrawing may have removed the button that had it.
  #keepFocus() {
    if (!this.node.contains(document.activeElement)) this.node.focus({ preventScroll: true });
  }

  #showHeading() {
    const usual = this.#item.heading ?? RESOLVED[this.#item.resolved] ?? HEADINGS[this.#state];
    setText(this.#parts.heading, this.#isQuestion && ["pending", "done"].includes(this.#state) ? "Waiting for your answer" : usual);
  }

  #buttons() {
    if (this.#state === "unknown") return [this.#resolving("It ran", "ran"), this.#resolving("It did not run", "not-ran")];
    const answer = this.#answer && button("Answer", "primary answer", () => press(this.#answer, this.#parts.error, { text: this.#typed() }));
    if (!this.#item.verbatim) return answer ? [answer] : [];
    const deny = button("Deny", "deny", () => this.#decide("deny", { reason: this.#typed() }));
    if (this.#state === "spent") return [deny];
    // To a question, Approve would look like a yes.
    if (answer) return [deny, answer];
    if (this.#isQuestion) return [deny, button("Write your answer", "primary", () => byId("words").focus())];
    return [deny, button(this.#approval(), "primary approve", (pressed) => this.#approve(pressed))];
  }

  #extras() {
    if (this.#item.doubt?.is_move) {
      return [element("label", "", "Where the robot really is, if not as shown", field("x,y,heading, as in -1,2,N"))];
    }
    if (!this.#item.verbatim && !this.#answer) return [];
    const [hint, ariaLabel] = this.#answer ? ["Your answer", "Your answer"] : ["Why, if you deny", "Your reason, if you deny"];
    const reason = Object.assign(field(hint), { ariaLabel, dir: "auto" });
    const form = element("form", "", reason);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (reason.value.trim()) this.node.querySelector(this.#answer ? ".answer" : ".deny").click();
    });
    reason.addEventListener("input", () => this.#saveDraft());
    if (this.#item.from) return [form]; // its caller asked for this very call
    const edit = button("Edit", "quiet edit", () => openEditor(() => this.#item.id, without(this.#calls.skipped, this.#item)));
    return [form, edit, ...(this.#item.calls.length > MANY_CALLS ? [button("Tick all or none", "quiet", () => this.#tickAll())] : [])];
  }

  #tickAll() {
    this.#calls.struck = this.#calls.struck.length ? [] : this.#item.calls.flatMap((call, at) => (call.claims_success ? [] : at + 1));
    this.#ticked();
  }

  // A phone reloads a tab that was in the background, and that must not bring back a call that was struck out.
  #saveDraft() {
    sessionStorage.setItem(this.#item.id, JSON.stringify({ struck: this.#calls.struck, reason: this.#typed() }));
  }

  #restoreDraft() {
    const { struck = [], reason = "" } = JSON.parse(sessionStorage.getItem(this.#item.id)) ?? {};
    this.#calls.struck = struck;
    this.#parts.extras.querySelector("input").value = reason;
    if (struck.length && this.#item.moves) setTimeout(() => showPathWithout(this.#calls.skipped));
  }

  #approval() {
    const total = this.#item.calls.length;
    const left = total - this.#calls.skipped.length;
    if (total === 1) return "Approve";
    return left === total ? `Approve ${counted(total, "call")}` : `Approve ${left.toLocaleString("en")} of ${counted(total, "call")}`;
  }

  #ticked() {
    const approve = this.node.querySelector(".approve");
    this.#saveDraft();
    setText(this.#parts.error, "");
    setText(approve, this.#approval());
    approve.dataset.rests = this.#calls.skipped.length === this.#item.calls.length ? "always" : "";
    updateButtons();
    if (this.#item.moves && !this.#item.from) showPathWithout(this.#calls.skipped);
  }

  async #approve(pressed) {
    setText(pressed, "Running…");
    await this.#decide("approve", { skip: this.#calls.skipped });
    setText(pressed, this.#approval());
  }

  #resolving(label, outcome) {
    return button(label, "", () => this.#decide("resolve", { outcome, at: poseIn(this.#typed()) }));
  }

  #typed() {
    return this.#parts.extras.querySelector("input")?.value.trim() ?? "";
  }

  async #decide(route, body) {
    this.#isMine = true;
    await sendAlone(route, { id: this.#item.id, ...body }, this.#parts.error);
    this.#isMine = false;
  }
}

// An agent's item also says `for` whom it works, perhaps for nobody.
function whoAsks({ from, for: parents, is_unawaited: isUnawaited }) {
  if (!from) return [];
  if (parents) return ["From ", linkTo(from), ...parents.map((parent) => `, for ${parent}`)];
  return [`From ${from}${isUnawaited ? ". It no longer waits for the answer, but the call would run all the same." : ""}`];
}

const field = (placeholder) => Object.assign(element("input"), { placeholder, autocomplete: "off" });

// The item's command for editing, less the calls that are struck out. The server gives each call a line.
function without(skipped, { verbatim, calls }) {
  const lines = verbatim.calls?.slice(2, -2).split(",\n");
  if (!skipped.length || lines?.length !== calls.length) return verbatim;
  return { ...verbatim, calls: `[\n${lines.filter((line, at) => !skipped.includes(at + 1)).join(",\n")}\n]` };
}

function doubtInWords({ doubt, calls }) {
  const what = calls.length > 1 ? `Call ${doubt.call} (${doubt.what})` : `“${doubt.what}”`;
  const look = doubt.is_move ? "Look at the robot" : "Check what it was to act on";
  return `${what} was started, but no result came back. It will not run again. ${look}, then say which.`;
}

// Anything that is no pose is sent as it is, and the server says what one looks like.
function poseIn(text) {
  if (!text) return null;
  const parts = text.replace(/[()]|facing/gi, " ").replaceAll("−", "-").trim().split(/[\s,;]+/);
  return parts.map((part) => (/^-?\d+$/.test(part) ? Number(part) : part.toUpperCase()));
}
