"""An item is what a person decides on: a list of calls. Saved, and for hooks, it is a plain dictionary."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from mirrorbot.data.text import brief, clip, first_line
from mirrorbot.lib.errors import BadInput, GateClosed
from mirrorbot.lib.types import Json
from mirrorbot.plugin import commands, released
from mirrorbot.plugin.commands import Preview
from mirrorbot.robot.pose import are_primitives

PRIVATE = "mirror."  # keys that the status leaves out
TOLD = "mirror.told"  # what hooks told the person while the item was proposed
CALLER, TARGET = "mirror.caller", "mirror.target"  # in an owned item: who offered it, and which server it is for
AGENT = "mirror.agent"  # in an agent's item: its `name`, and whom it works `for`, the giver of its task first
POSE = "mirror.pose"  # in an item that moves a shared robot: from where it was shown
_DETAILS = "mirror.calls"
_PREVIEWS, _PREVIEWS_IF_TAKEN = "calls", "mirror.previews"  # a user's `hold` hook may have a "calls" of its own


class Call(NamedTuple):
    number: int
    command: Json
    preview: Preview
    owner: str
    """The layer whose command runs it, or "" to ask the `run` hooks."""
    kind: str
    held: Json
    """What its entry in the table and the `hold` hooks gave it, `steps` above all."""

    @property
    def name(self) -> str:
        return str(self.command["cmd"])

    @property
    def steps(self) -> list[Json]:
        return list(self.held["steps"])


class Item(NamedTuple):
    record: Json
    calls: tuple[Call, ...]
    is_batch: bool

    @classmethod
    def of(cls, record: Json) -> "Item":
        try:
            return _read(record)
        except (LookupError, TypeError, ValueError):  # saved by 0.9.1 or before, when an item was one call
            title, _, body = record["text"].partition("\n")
            preview = Preview(title, body, effect=commands.ACTS if not record["steps"] else commands.CHANGES)
            call = Call(1, record["command"], preview, released_owner(record), commands.TOOL, record)
            return cls(record, (call,), False)

    @property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def command(self) -> Json:
        return dict(self.record["command"])

    @property
    def is_from_before_transcripts(self) -> bool:
        return _DETAILS not in self.record

    @property
    def may_move(self) -> bool:
        moves = any(call.steps or call.kind in (commands.MOVE, commands.FUNCTION) for call in self.calls)
        return moves and not self.record.get("new")

    @property
    def headline(self) -> str:
        return clip(first_line(self.record["text"]) if self.is_batch else self.calls[0].preview.title, 100)

    def public(self) -> Json:
        """As the status shows it."""
        shown = {key: value for key, value in self.record.items() if not key.startswith(PRIVATE)}
        return shown if _PREVIEWS in shown else {**shown, _PREVIEWS: _previews(self.calls)}

    def struck_out(self, numbers: Iterable[int]) -> frozenset[int]:
        """The calls that `--skip` takes out. A closing claim of success goes with them."""
        struck, count = set(), len(self.calls)
        if not isinstance(numbers, Iterable):
            raise BadInput(f"{brief(numbers)} cannot be skipped: give a list of call numbers")
        for number in numbers:
            if type(number) is not int or not 1 <= number <= count:
                raise BadInput(f"{brief(number)} cannot be skipped: the calls of {self.id} are numbered 1 to {count}")
            struck.add(number)
        if struck and self.calls[-1].kind == commands.SUCCESS:
            struck.add(count)
        if len(struck) == count:
            raise BadInput(f"that would skip every call of {self.id}; `deny` it instead")
        return frozenset(struck)


def record_of(held: Json, calls: list[Call], is_batch: bool) -> Json:
    """The dictionary that `Item.of` reads. A lone call's keys are the item's own."""
    details = [{"owner": call.owner, "kind": call.kind, **({"held": call.held} if is_batch else {})} for call in calls]
    return {**held, _PREVIEWS_IF_TAKEN if _PREVIEWS in held else _PREVIEWS: _previews(calls), _DETAILS: details}


def with_remark(record: Json, remark: str) -> Json:
    """A lone item, with a remark after its title."""
    key, (title, newline, body) = (
        _PREVIEWS_IF_TAKEN if _PREVIEWS_IF_TAKEN in record else _PREVIEWS,
        record["text"].partition("\n"),
    )
    preview = record[key][0]
    title += f" ({'WARNING: ' * (preview['effect'] == commands.ACTS)}{remark})"
    return {**record, "text": title + newline + body, key: [{**preview, "title": title}]}


def source_of(record: Json) -> Json:
    """Who asks, unless that is the home's own model."""
    if CALLER in record:
        return {"from": record[CALLER]}
    return {"from": record[AGENT]["name"], "for": record[AGENT]["for"]} if AGENT in record else {}


def released_owner(keys: Json) -> str:
    return next((owner for key, owner in released.OWNER_BY_KEY if key in keys), "")


def already_pending(item: Json) -> GateClosed:
    return GateClosed(f"{item['id']} is already pending; approve or deny it first")


def _previews(calls: Iterable[Call]) -> list[Json]:
    return [{"command": call.command, **call.preview._asdict()} for call in calls]


def _read(record: Json) -> Item:
    pairs = list(zip(record.get(_PREVIEWS_IF_TAKEN) or record[_PREVIEWS], record[_DETAILS], strict=True))
    is_batch = "held" in pairs[0][1]
    calls = []
    for number, (shown, detail) in enumerate(pairs, 1):
        command, held = (shown["command"], detail["held"]) if is_batch else (record["command"], record)
        preview = Preview(*(_text(shown[key]) for key in Preview._fields))
        if not (_text(command["cmd"]) and are_primitives(held["steps"])):
            raise ValueError("not a call")
        calls.append(Call(number, command, preview, _text(detail["owner"]), _text(detail["kind"]), held))
    return Item(record, tuple(calls), is_batch)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("not text")
    return value
