"""The core's own keys in state.json, and how two versions of the state are merged."""

from collections.abc import Callable
from typing import Any

from mirrorbot.lib.types import Json
from mirrorbot.robot.pose import HEADINGS, are_primitives, is_cell
from mirrorbot.store import ids

UNDER_WAY = "mirror.under_way"  # by ID, a mark for each owned call that has started and has no result yet
RESTING = "mirror.resting"  # set while the task waits for other agents, so that no decision buys it a call
KEPT = "mirror.kept"  # a dictionary, for what built-in layers keep from run to run
STOPPED = "stopped"  # the outcome of a task that the person has stopped
# What outlives `reset`. An approval must not be lost, and `propose` watches `last_id` for items that came and went.
_LASTING = ("format", "last_id", "unfinished", "mirror.keep", UNDER_WAY, KEPT)
GATE_KEYS = ("run", "position", "heading", "pending", "started")
_ABSENT = object()


def initial() -> Json:
    return {
        "position": [0, 0],
        "heading": "N",
        "run": 0,
        "last_id": None,
        "pending": None,
        "started": None,
        "unfinished": [],
    }


def next_run(state: Json) -> Json:
    return {**initial(), **{key: state[key] for key in _LASTING if key in state}, "run": state["run"] + 1}


def next_id(last: str | None) -> str:
    """An older name of `ids.new`."""
    return ids.new()


def with_items(state: Json, convert: Callable[[Json], Json]) -> Json:
    """The state with its pending and its started item converted."""
    pending, started = state.get("pending"), state.get("started")
    return {
        **state,
        "pending": pending and convert(pending),
        "started": started and {**started, "item": convert(started["item"])},
    }


def is_id(value: object) -> bool:
    return isinstance(value, str) and value != "" and not value.strip("0123456789abcdef")


def bad_key(state: Json) -> str | None:
    """The first core key whose value could not have come from us."""
    started, tail, marks = state["started"], state.get("log_tail"), state.get(UNDER_WAY, {})
    texts = dict.fromkeys(("name", "cmd", "title", "owner", "digest", "from"), str)
    sound = {
        "position": is_cell(state["position"]),
        "heading": state["heading"] in HEADINGS,
        "run": type(state["run"]) is int,
        "last_id": state["last_id"] is None or is_id(state["last_id"]),
        "pending": state["pending"] is None or _is_item(state["pending"]),
        "started": started is None
        or (_has(started, item=dict, unit=dict, before=dict, cells=list) and _is_item(started["item"])),
        "unfinished": isinstance(state["unfinished"], list) and all(map(_is_item, state["unfinished"])),
        UNDER_WAY: isinstance(marks, dict) and all(_has(mark, **texts) for mark in marks.values()),
        "log_tail": tail is None or _has(tail, at=int, text=str),
    }
    return next((key for key, is_sound in sound.items() if not is_sound), None)


def _is_item(item: Any) -> bool:
    return (
        _has(item, id=str, command=dict, text=str, layers=list, via=str)
        and _has(item["command"], cmd=str)
        and are_primitives(item.get("steps"))
        and all(isinstance(item.get(key, 0), int | float) for key in ("at", "expires"))
    )


def _has(value: Any, **types: type) -> bool:
    return isinstance(value, dict) and all(isinstance(value.get(key), kind) for key, kind in types.items())


def merge(base: Any, ours: Any, theirs: Any) -> Any:
    """Apply our changes to `base` on top of theirs. Where both set one value, theirs is later and stays."""
    if ours == base:
        return theirs
    if isinstance(ours, dict) and isinstance(theirs, dict):
        old = base if isinstance(base, dict) else {}
        merged = {
            key: merge(old.get(key, _ABSENT), ours.get(key, _ABSENT), theirs.get(key, _ABSENT))
            for key in {**theirs, **ours}
        }
        return {key: value for key, value in merged.items() if value is not _ABSENT}
    if isinstance(base, list) and all(isinstance(side, list) and side[: len(base)] == base for side in (ours, theirs)):
        return ours + theirs[len(base) :]
    return ours if theirs == base else theirs
