"""What the database holds: agents, their tasks, the items of those tasks, and events."""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

from mirrorbot.data.text import brief, clip, clip_middle, first_line
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import BadInput, GateClosed, OutcomeUnknown, Remedy
from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json

# An item's status. The last is never stored: it is a running item whose process has let go of its lock.
PENDING, RUNNING, DONE, FAILED, DENIED, WITHDRAWN = "pending", "running", "done", "failed", "denied", "withdrawn"
UNKNOWN = "unknown"
DEFERRED = "deferred"  # the outcome of a closing call that has moved into the follow-up item

# A task's status is one of these, or DONE.
OPEN, GIVEN_UP, STOPPED, DROPPED = "open", "give_up", "stopped", "dropped"

NO_TASK = "none"  # used instead of a task's ID for the conversation outside any task

# What a call does to the world.
READS, CHANGES, ACTS = EFFECTS = ("reads", "changes", "acts")

# A command's kind. MOVE and FUNCTION are the robot's. NOTE, LAST and SUCCESS only talk. LAST and SUCCESS must be the
# last call of a batch. SUCCESS claims that the task is done, so striking out any other call strikes it out too.
TOOL, MOVE, FUNCTION, NOTE, LAST, SUCCESS = "tool", "move", "function", "note", "last", "success"
TALK, CLOSING = (NOTE, LAST, SUCCESS), (LAST, SUCCESS)

BY_A_PROGRAM = "program"  # the proposer of a follow-up item
AS_TALK, BY_A_DRAFT = "talk", "draft"  # who decided, for the two kinds of item that need no person's decision

# Keys with this prefix belong to built-in layers. They cannot collide with a user's, and the status leaves them out.
PRIVATE = "mirror."
KEPT = "mirror.kept"  # in the state: a dictionary that outlasts `reset`
PINNED = "pinned items"  # in the table `meta`
KEEP = "mirror.keep"  # in an item's record: the IDs of other items that must not be pruned while it is open
STAYS = "mirror.stays"  # in a review's record: the ID of the task whose draft keeps the changes if it is denied
UNTOLD = "mirror.untold"  # in an item's record: it is not a step of the conversation, so the transcript leaves it out
FOR_A_TERMINAL = "mirror.for_a_terminal"  # in an item's record: the lines of its text that the page leaves out
PICTURE = "mirror.picture"  # in a call's record: the path of a PNG that belongs to its preview
OBSTACLE = "mirror.obstacle"  # in a call's record: why it cannot be approved, so that it is always struck out

# In a result's facts: its images are soon out of date, so only the latest few are sent.
SCREENSHOT = "is_a_screenshot"

SHORT_OUTPUT = 2000  # characters of an output that are loaded unless the whole is asked for
LONGEST_LOGGED = 300  # characters of a command's arguments, or of an error, in driver.log


class Preview(NamedTuple):
    """What a person reads before deciding. The command makes it, never the model."""

    title: str
    body: str = ""
    format: str = "text"
    """text, or diff for a unified diff."""
    effect: str = ACTS
    """reads, changes (it can be undone) or acts (it cannot, or that is not known)."""


class Result(NamedTuple):
    """What came of one call."""

    outcome: str = DONE
    """done, failed, skipped, not-run, deferred or unknown."""
    output: str = ""
    for_model: bool = True
    excerpt_of: Json | None = None
    """If the output is part of an earlier one: its `id`, `call`, `label` and `length`, and the part's `start`."""
    reply: Json | None = None
    """For an MCP tool: the server's own `result` or `error`, which a proxy passes on. It is not stored."""
    was_made: bool = True
    """False for a failure that is known to have come before any effect."""
    picture: str = ""
    """A picture for the person: the path that `s.keep_picture` returned."""
    facts: Mapping[str, Any] = MappingProxyType({})
    """Details for code to read: the `url` and `title` left open, `by` what the target was found, if data was `sent`.

    `stopped` says that it failed only because the person ended it.
    """
    keeps_end: bool = False
    """Whether a cut must keep the end of the output too, since a program gives its verdict there."""
    images: Sequence[str] = ()
    """Pictures for the model, each a path that `s.keep_picture` returned. The output must say what they are."""

    @property
    def short_output(self) -> str:
        return clip_middle(self.output, SHORT_OUTPUT) if self.keeps_end else self.output[:SHORT_OUTPUT]


@dataclass(frozen=True, slots=True)
class Call:
    """One use of a command."""

    number: int
    command: Json
    preview: Preview
    layer: str
    """The layer whose command runs it, or "" to ask the `run` hooks."""
    kind: str
    record: Json
    """The keys that its command and the `hold` hooks gave it. A lone call shares its item's record."""

    @property
    def name(self) -> str:
        return str(self.command["cmd"])

    @property
    def steps(self) -> list[Json]:
        return list(self.record["steps"])

    @property
    def obstacle(self) -> str | None:
        return self.record.get(OBSTACLE)


@dataclass(frozen=True)
class Origin:
    """Where an item comes from. Unlike its calls, this is small, and is never pruned."""

    headline: str
    log_fields: Json
    """How the item's lines in driver.log begin."""
    by: str = "model"
    """model, person or caller; or BY_A_PROGRAM."""
    via: str = ""
    expires: float | None = None
    parents: list[str] = field(default_factory=list)
    """The agents that its task is for, the nearest first."""
    caller: str = ""
    """For an owned item: the proxy's client or the program that offered it."""
    target: str | None = None
    """For a proxied call: the server that it goes to."""
    is_aside: bool = False
    """Whether it runs without the agent's lock, side by side with other items."""
    stands_alone: bool = False
    """Whether it is a job of the person's own, after which the model is not asked."""
    newest_layer: str = ""
    """The newest built-in layer of the version that proposed it."""
    told: list[str] = field(default_factory=list)
    """What hooks told the person while it was proposed."""


def origin_of(record: Json, calls: Sequence[Call], is_batch: bool, **more: Any) -> Origin:
    """Return the origin of an item with this content. `more` are its other fields."""
    fields = {"cmd": record["command"]["cmd"]}
    arguments = {key: value for key, value in record["command"].items() if key != "cmd"}
    if is_batch:
        fields["calls"] = len(calls)
    elif calls[0].kind == MOVE:  # other commands' arguments could collide with the log's own keys
        fields.update(arguments)
    elif arguments:
        text = strictjson.compact(arguments)
        fields["args"] = arguments if len(text) <= LONGEST_LOGGED else clip(text, LONGEST_LOGGED)
    headline = clip(first_line(record["text"]) if is_batch else calls[0].preview.title, 100)
    return Origin(headline, fields, record.get("by", "model"), record["via"], record.get("expires"), **more)


@dataclass
class Item:
    """A list of calls that a person decides on as one."""

    id: str
    agent: str
    task: str | None
    at: float
    origin: Origin
    status: str = PENDING
    owner: str | None = None
    """The process that offered it, and alone can run it."""
    digest: str | None = None
    """For an owned item: a hash that is equal for identical calls."""
    is_awaited: bool = True
    mark: Json = field(default_factory=dict)
    """While it runs or is in doubt: the number of the `call` in flight, and how far that had got.

    With `through`, any of the calls up to that one may have run too.
    """
    folder: str = ""
    """The folder for its pictures and undo's copies, relative to the team's home."""
    acted_at: float | None = None
    version: int = 0
    """The ID of its latest event."""

    # The rest comes from its events, and only `History.complete` fills it in. A pruned item has no record or calls.
    record: Json = field(default_factory=dict)
    """The dictionary that hooks get."""
    calls: tuple[Call, ...] = ()
    is_batch: bool = False
    decision: Json = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    """One for each call, once it is approved."""
    ending: Json = field(default_factory=dict)
    resolution: Json = field(default_factory=dict)

    @property
    def command(self) -> Json:
        return dict(self.record["command"])

    @property
    def headline(self) -> str:
        return self.origin.headline

    @property
    def outcome(self) -> str | None:
        """done, failed, stopped or unknown; None unless it was approved."""
        outcomes = {result.outcome for result in self.results}
        if not outcomes:
            return None
        if UNKNOWN in outcomes:
            return UNKNOWN
        if self.ending.get("was_halted") and FAILED not in outcomes:
            return STOPPED
        return DONE if outcomes <= {DONE, "skipped", DEFERRED} and not self.ending.get("error") else FAILED

    @property
    def source(self) -> Json:
        """Who is asking for this item, as keys for its JSON. It is empty for the main agent."""
        if self.origin.caller:
            return {"from": self.origin.caller}
        return {} if self.agent == MAIN else {"from": self.agent, "for": self.origin.parents}

    def as_json(self) -> Json:
        """The item as the status shows it."""
        shown = {key: value for key, value in self.record.items() if not key.startswith(PRIVATE)}
        if "calls" not in shown:  # a user's `hold` hook may have put its own there
            shown["calls"] = [{"command": call.command, **call.preview._asdict()} for call in self.calls]
        return shown

    def struck_out(self, numbers: Iterable[int]) -> frozenset[int]:
        """Return the calls that `--skip` or an obstacle takes out. A closing claim of success goes with them."""
        struck, count = {call.number for call in self.calls if call.obstacle}, len(self.calls)
        if not isinstance(numbers, Iterable):
            raise BadInput(f"{brief(numbers)} cannot be skipped: give a list of call numbers")
        for number in numbers:
            if type(number) is not int or not 1 <= number <= count:
                raise BadInput(f"{brief(number)} cannot be skipped: the calls of {self.id} are numbered 1 to {count}")
            struck.add(number)
        if struck and self.calls[-1].kind == SUCCESS:
            struck.add(count)
        if len(struck) == count:
            cause = "that would skip every call of" if numbers else "no change can be approved in"
            raise BadInput(f"{cause} {self.id}", Remedy("`deny` it instead", "deny"))
        return frozenset(struck)

    @property
    def only_talks(self) -> bool:
        """Whether it is just the main agent's answer or question, for the person."""
        is_the_models = self.agent == MAIN and self.origin.by == "model" and len(self.calls) == 1
        return is_the_models and self.calls[0].kind in CLOSING and self.calls[0].preview.effect == READS

    @property
    def was_cut_short_in_a_draft(self) -> bool:
        """Whether a crash interrupted it in a draft. It needs no resolving: it can have touched only the mirror."""
        return self.status == UNKNOWN and self.decision.get("by") == BY_A_DRAFT

    def goes_with(self, task: str) -> bool:
        """Return whether the item is withdrawn when that task ends."""
        return self.task == task and not self.origin.stands_alone

    def already_pending(self) -> GateClosed:
        return GateClosed(f"{self.id} is already pending", "approve or deny it first")

    def still_running(self) -> GateClosed:
        return GateClosed(f"{self.id} is running", "wait for it to end")

    def in_doubt(self, because: str = "") -> OutcomeUnknown:
        """Return the error for an item whose outcome nobody knows."""
        unit = f", in {self.mark['where']}" if self.mark.get("where") else ""
        cause = f"the outcome of {self.id} is unknown{unit}"
        return OutcomeUnknown(because or cause, how_to_resolve(self.id if self.source else None))


def how_to_resolve(id: str | None = None) -> Remedy:
    """Return the advice for an unknown outcome. Without an ID, `resolve` means the main agent's own item."""
    words = "look at what happened, then say `resolve ran` or `resolve not-ran`"
    return Remedy(f"{words}, with `--id {id}`" if id else words, "resolve")


@dataclass(frozen=True)
class Task:
    """One conversation with the model."""

    id: str
    agent: str
    text: str | None
    """None if the person gave none: the conversation then serves MIRROR_GOAL, or is a chat."""
    at: float
    status: str = OPEN
    closing: str | None = None
    """The model's last words."""
    closed_by: str | None = None
    """The ID of the item with those words."""
    subject: int | None = None
    """A checksum of its text and MIRROR_GOAL. The transcript starts again when that changes."""
    usage: Json | None = None
    """The sums of its tokens and their cost."""
    budget: str | None = None
    """What `--budget` allows it and its workers together."""
    model_flags: Json = field(default_factory=dict)
    """The values of `--provider` and `--model` that it was begun with, by their settings' names."""
    parent: str | None = None
    """The ID of the task that delegated it. The remaining fields are for such a task."""
    parents: list[str] = field(default_factory=list)
    """The agents that it is for, the nearest first."""
    delegation: Json = field(default_factory=dict)
    """The `item` and the `call` that delegated it, and the `rights` that the parent had."""
    stopped_with_parent: bool = False

    @property
    def is_open(self) -> bool:
        return self.status == OPEN


@dataclass(frozen=True)
class Agent:
    """An actor with its own tasks, its own state, and at most one pending item."""

    name: str
    folder: str
    """The folder for its log and its other files, relative to the team's home."""
    about: str = ""
    in_team: bool = True
    """False for a queue that a layer keeps for itself, such as the cost optimizer's."""
    serial: str = ""
    """Distinguishes it from an earlier agent of the same name. Empty until it is saved."""
    run: int = 0
    task: str | None = None
    chat: str | None = None
    """The ID of the task that holds its chat."""
    last_proposed: str | None = None
    last_ran: str | None = None

    @property
    def is_worker(self) -> bool:
        return self.name.startswith(WORKER)

    @property
    def is_named(self) -> bool:
        """Whether a person made it."""
        return self.in_team and self.name != MAIN and not self.is_worker


def subject_of(goal: str | None, text: str | None) -> int:
    """Return the checksum that is stored as `Task.subject`."""
    return zlib.crc32(json.dumps([goal, text]).encode())


AGENTS_FOLDER = "mirror-agents"
COST_QUEUE = "the cost optimizer"  # no agent of a team can have this name
WORKER = "worker-"  # starts the name of each temporary agent


@dataclass(frozen=True, slots=True)
class Event:
    """One thing that happened. Its ID gives its place in time."""

    id: int
    at: float
    kind: str
    agent: str
    task: str | None
    item: str | None
    data: Json
    has_bulk: bool
    """Whether a large part goes with it, which `History.bulk` loads. Pruning removes that part."""


class Kind:
    """The kinds of event. docs/architecture.md says what each holds."""

    PROPOSED, APPROVED, DISCARDED = "proposed", "approved", "discarded"
    RESULT, ENDED, RESOLVED = "result", "ended", "resolved"
    REFUSED, SAID, REPORT, ABRIDGED = "refused", "said", "report", "abridged"
    SENT, RECEIVED = "sent", "received"
    NOTE, CHAT, CHANGES, UNDONE, UNHEARD = "note", "chat", "changes", "undone", "unheard"
