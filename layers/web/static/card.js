// The card of an item, from pending to its results, or of something that a layer's verb wants decided.

import { controlButton, press, sendOnce, updateButtons, withCooldown } from "./acting.js";
import { withQuotedParts } from "./block.js";
import { offerInTheBox } from "./box.js";
import { Calls, MANY_CALLS } from "./calls.js";
import { Choices } from "./choices.js";
import { button, byId, clock, counted, element, link, redraw, setText } from "./dom.js";
import { openEditor } from "./editor.js";
import { markdown } from "./markdown.js";
import { linkToAgent } from "./panels.js";
import { Review } from "./review.js";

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
const IN_A_DRAFT = { running: "Running in the draft", done: "Done in the draft", failed: "Failed in the draft", stopped: "Stopped in the draft" };
const RESOLVED = { ran: "Resolved: it ran", "not-ran": "Resolved: it did not run" };
const WAITING = ["pending", "spent", "unknown"];
const NOT_SENT = "These comments were not sent, since their card was closed some other way. Send them, or delete them.";

export class Card {
  #name;
  #item;
  #state;
  #choices;
  #calls;
  #isQuestion = false;
  #isOutdated = false;
  #verbHeading; // replaces the usual heading, as in "Undone"
  #answer; // the control that answers another agent's question, which this tab's box cannot
  #wasDecidedHere = false;
  #parts = {
    heading: element("h2"),
    time: element("time"),
    id: element("span", "id"),
    source: element("p", "source"),
    target: element("p", "muted target"),
    headline: element("p", "headline"),
    tally: element("p", "tally"),
    remarks: element("div", "remarks"),
    failure: element("p", "failure"),
    progress: element("pre", "progress"),
    told: element("p", "muted told"),
    links: element("div", "links"),
    extras: element("div", "extras"),
    notice: element("p", "notice"),
    error: Object.assign(element("p", "error"), { role: "alert" }),
    own: element("div", "buttons"),
    controls: element("div", "buttons"),
  };

  constructor(name, item) {
    const { heading, time, id, source, target, progress, headline, tally, remarks, failure, notice, told, links, extras, error, own, controls } = this.#parts;
    [this.#name, this.#choices] = [name, new Choices(item.id)];
    this.#choices.addEventListener("change", () => this.#showChoices());
    const [head, foot] = [element("div", "head", heading, time, id), element("div", "foot", notice, error, own, controls)];
    this.node = element("li", "entry card", head, source, target, headline, tally, remarks, failure, foot, extras, progress, told, links);
    Object.assign(this.node, { tabIndex: -1, id: `item-${name}` });
    this.update(item);
  }

  get isWaiting() {
    return WAITING.includes(this.#state);
  }

  get pendingId() {
    return this.#item.is_open && !this.#item.from ? this.#item.id : undefined;
  }

  get isFromElsewhere() {
    return Boolean(this.#item.from);
  }

  // The calls that the map leaves out of the path.
  get skippedMoves() {
    return this.pendingId && this.#item.moves ? this.#choices.skipped : [];
  }

  get summary() {
    return `${this.#parts.heading.textContent}: ${this.#item.headline || this.#item.calls[0].title}`;
  }

  update(item) {
    const parts = this.#parts;
    const hadFocus = this.node.contains(document.activeElement);
    [this.#item, this.#state] = [item, item.obstacle ? "spent" : item.state];
    Object.assign(this.#choices, { calls: item.calls, isOpen: this.#state === "pending" && Boolean(item.is_open) });
    this.node.dataset.state = item.resolved === "not-ran" ? "stopped" : this.#state;
    const kinds = { waits: this.isWaiting, long: item.calls.length > MANY_CALLS, talk: item.is_talk, alone: item.ran_alone };
    for (const [name, isOn] of Object.entries(kinds)) this.node.classList.toggle(name, Boolean(isOn));
    this.#showHeading();
    setText(parts.time, [item.by === "person" && "your own", item.at && clock(item.at)].filter(Boolean).join(" · "));
    setText(parts.id, item.id);
    redraw(parts.source, [item.from, item.is_unawaited], () => whoAsks(item));
    setText(parts.target, item.to && `To ${item.to}`);
    setText(parts.headline, item.headline);
    setText(parts.tally, item.tally);
    setText(parts.failure, item.error);
    redraw(parts.remarks, item.remarks ?? "", (text) => (text ? withQuotedParts(text, (part) => element("blockquote", "", markdown(part))) : []));
    setText(parts.told, [whyNotRun(item), item.told].filter(Boolean).join("\n"));
    this.#showCalls();
    this.#showExtras();
    if (!item.is_open && item.state !== "unknown") this.#forgetChoices();
    if (hadFocus) this.#keepFocus();
  }

  // If the item was edited, replaced or decided elsewhere, its comments were never sent, so they move to the box.
  #forgetChoices() {
    const unsent = !this.#wasDecidedHere && this.#choices.commentsAsText;
    this.#choices.forget();
    if (unsent) offerInTheBox(unsent, NOT_SENT);
  }

  // Shows what the view adds to the card: the verbs' controls and remarks, the progress, and whether it is outdated.
  showSurroundings({ conversation, controls, remarks, progress, outdated }) {
    const [item, parts, choices] = [this.#item, this.#parts, this.#choices];
    this.#answer = controls.find((control) => control.is_typed && control.about === item.id);
    this.#isQuestion = Boolean(this.#answer) || controls.some((control) => control.place === "box" && control.about === item.id);
    this.#isOutdated = outdated === item.id;
    const takesComments = conversation.is_current && (!item.from || Boolean(item.for)) && controls.some((control) => control.place === "box");
    if (choices.takesComments !== takesComments) Object.assign(choices, { takesComments }).dispatchEvent(new Event("surroundings"));
    const links = remarks.filter(({ about }) => about === item.id);
    this.#verbHeading = links.find(({ heading }) => heading)?.heading;
    redraw(parts.links, links, () => links.map(({ text, link: id }) => element("p", "", text, id && " ", id && link(`#item-${id}`, "", id))));
    this.#showExtras();
    this.#showHeading();
    this.node.classList.toggle("is-running", item.id in progress);
    setText(parts.progress, progress[item.id]?.replace(/^\n/, ""));
    const hadFocus = parts.own.contains(document.activeElement);
    redraw(parts.own, [this.#state, this.#isQuestion, Boolean(this.#answer)], () => this.#buttons().map(withCooldown));
    if (hadFocus) this.#keepFocus();
    const ours = controls.filter((control) => control.place === item.id && !control.is_typed).sort((a, b) => a.is_main - b.is_main);
    redraw(parts.controls, ours, () => ours.map((control) => controlButton(control, parts.error)));
    this.#showButtons();
  }

  // The list is rebuilt when a waiting card becomes a result, but not if it was decided elsewhere: the person may still
  // be reading it.
  #showCalls() {
    const isReview = this.#item.is_review && this.#choices.isOpen;
    const was = this.#calls;
    const hasEnded = was?.isWaiting && !this.isWaiting && (this.#wasDecidedHere || was instanceof Review);
    if (!was || hasEnded || (this.isWaiting && !was.isWaiting) || isReview !== was instanceof Review) {
      this.#calls = isReview ? new Review(this.#name, this.#choices) : new Calls(this.#name, this.#choices, this.isWaiting);
      was ? was.node.replaceWith(this.#calls.node) : this.#parts.extras.after(this.#calls.node);
    }
    this.#calls.draw();
  }

  #showExtras() {
    redraw(this.#parts.extras, [this.#state, Boolean(this.#answer)], () => this.#extras());
    this.#parts.extras.hidden = !this.#parts.extras.children.length;
  }

  // Redrawing may have removed the button that had the focus.
  #keepFocus() {
    if (!this.node.contains(document.activeElement)) this.node.focus({ preventScroll: true });
  }

  #showHeading() {
    const item = this.#item;
    const special = this.#verbHeading || (item.is_talk && item.calls[0].title) || (item.ran_alone && IN_A_DRAFT[this.#state]);
    const usual = item.heading ?? RESOLVED[item.resolved] ?? HEADINGS[this.#state];
    this.node.classList.toggle("superseded", Boolean(this.#verbHeading));
    setText(this.#parts.heading, this.#isQuestion && ["pending", "done"].includes(this.#state) ? "Waiting for your answer" : special || usual);
  }

  #buttons() {
    if (this.#state === "unknown") return [this.#resolving("It ran", "ran"), this.#resolving("It did not run", "not-ran")];
    const answer = this.#answer && button("Answer", "primary answer", () => press(this.#answer, this.#parts.error, { text: this.#typed() }));
    if (!this.#item.is_open) return answer ? [answer] : [];
    const reason = () => [this.#typed(), this.#choices.commentsAsText].filter(Boolean).join("\n");
    const deny = button("Deny", "deny", () => this.#decide("deny", { reason: reason() }));
    if (this.#state === "spent") return [deny];
    // To a question, Approve would look like a yes.
    if (answer) return [deny, answer];
    if (this.#isQuestion) return [deny, button("Write your answer", "primary", () => byId("words").focus())];
    const approve = () => this.#decide("approve", { skip: this.#choices.skipped, comments: this.#choices.commentsAsText });
    return [deny, button("Approve", "primary approve", approve)];
  }

  #extras() {
    const item = this.#item;
    if (item.doubt?.is_move) return [element("label", "", "Where the robot really is, if not as shown", field("x,y,heading, as in -1,2,N"))];
    if (!item.is_open && !this.#answer) return [];
    const [hint, ariaLabel] = this.#answer ? ["Your answer", "Your answer"] : ["Why, if you deny", "Your reason, if you deny"];
    const reason = Object.assign(field(hint), { ariaLabel, dir: "auto", value: this.#choices.reason });
    const form = element("form", "", reason);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (reason.value.trim()) this.node.querySelector(this.#answer ? ".answer" : ".deny").click();
    });
    reason.addEventListener("input", () => (this.#choices.reason = reason.value));
    const edit = () => openEditor({ replaces: item.id, isAnEdit: true, skipped: this.#choices.skipped });
    return [
      form,
      item.is_editable && !item.from && button("Edit", "quiet edit", edit), // a proxy or another agent waits for this exact call
      item.calls.length > MANY_CALLS && button("Tick all or none", "quiet", () => this.#choices.tickAllOrNone()),
    ].filter(Boolean);
  }

  #showChoices() {
    setText(this.#parts.error, "");
    this.#calls.draw();
    this.#showButtons();
    updateButtons();
    this.node.dispatchEvent(new Event("choice", { bubbles: true }));
  }

  #showButtons() {
    const [item, { comments, isOpen }] = [this.#item, this.#choices];
    const outdated = this.#isOutdated && "The model proposed this before your latest words. Deny it to have it asked again.";
    const onComments = isOpen && comments.length && `Either button sends your ${counted(comments.length, "comment")}.`;
    const onDenying = isOpen && item.is_review && (item.is_kept_if_denied ? "Deny keeps the draft, to go on with." : "Deny discards these changes.");
    const usual = [onComments || outdated, onDenying].filter(Boolean).join(" ");
    setText(this.#parts.notice, item.obstacle ? `Deny this, since ${item.obstacle}.` : item.doubt ? describeUnknownOutcome(item) : usual);
    const approve = this.node.querySelector(".approve");
    if (!approve) return;
    const total = item.calls.length;
    const left = total - this.#choices.skipped.length;
    const all = counted(total, item.is_review ? "change" : "call");
    const label = total === 1 ? "Approve" : left === total ? `Approve ${all}` : `Approve ${left.toLocaleString("en")} of ${all}`;
    setText(approve, this.node.matches(".is-running") ? "Running…" : label);
    approve.toggleAttribute("data-disabled", !left);
  }

  #resolving(label, outcome) {
    return button(label, "", () => this.#decide("resolve", { outcome, at: parsePose(this.#typed()) }));
  }

  #typed() {
    return this.#parts.extras.querySelector("input")?.value.trim() ?? "";
  }

  async #decide(route, body) {
    const comments = this.#choices.commentsAsText;
    this.#wasDecidedHere = true;
    const { error } = await sendOnce(route, { id: this.#item.id, ...body }, this.#parts.error);
    if (error) this.#wasDecidedHere = false;
    const wereDropped = comments && !this.#choices.comments.length && (error || route === "resolve");
    if (wereDropped) offerInTheBox(comments, NOT_SENT);
  }
}

function whyNotRun({ state, reason }) {
  if (state === "withdrawn") return reason ? `Nothing ran, since ${reason}.` : "Nothing ran.";
  return reason && `Your reason: ${reason}`;
}

// An agent's item has `for`, the possibly empty list of agents that it works for. A proxy's item does not.
function whoAsks({ from, for: parents, is_unawaited: isUnawaited }) {
  if (!from) return [];
  if (parents) return ["From ", linkToAgent(from), ...parents.map((parent) => `, for ${parent}`)];
  return [`From ${from}${isUnawaited ? ". It no longer waits for the answer, but the call would run all the same." : ""}`];
}

const field = (placeholder) => Object.assign(element("input"), { placeholder, autocomplete: "off" });

function describeUnknownOutcome({ doubt, calls }) {
  const what = calls.length > 1 ? `Call ${doubt.call} (${doubt.what})` : `“${doubt.what}”`;
  const look = doubt.is_move ? "Look at the robot" : "Check what it was to act on";
  return `${what} was started, but no result came back. It will not run again. ${look}, then say which.`;
}

// Parses a pose. Malformed text is sent anyway, since the server's error explains the format.
function parsePose(text) {
  if (!text) return null;
  const parts = text.replace(/[()]|facing/gi, " ").replaceAll("−", "-").trim().split(/[\s,;]+/);
  return parts.map((part) => (/^-?\d+$/.test(part) ? Number(part) : part.toUpperCase()));
}
