"""The status as text for a person."""

from collections.abc import Iterator
from typing import Any

from mirrorbot.data.text import clip, escape, show
from mirrorbot.lib.types import Json
from mirrorbot.plugin import wording
from mirrorbot.plugin.commands import describe
from mirrorbot.robot.layer import STATUS_KEYS
from mirrorbot.robot.pose import Pose
from mirrorbot.store.records import how_to_resolve
from mirrorbot.ui import cards

_CORE_KEYS = ("position", "heading", "layers", "pending", "running", "unknown", "robot")
LONGEST_LIST = 12


def added_to(info: Json) -> Json:
    place = [f"at {Pose.of(info)}"] if info.get("robot", True) else []
    lines = [*place, _gate_line(info), *(f"{label}: {text}" for label, text in facts(info))]
    return {**info, "result": "\n".join(lines)}


def facts(info: Json) -> Iterator[tuple[str, str]]:
    """Yield what the layers have added to the status, each as a label and one line."""
    yield "layers", ", ".join(info["layers"]) or "none"
    hidden = (*_CORE_KEYS, *(() if info.get("robot", True) else STATUS_KEYS))
    for key, value in info.items():
        shown = value.get("summary", value) if isinstance(value, dict) else value
        if key == "notice" and isinstance(shown, str):
            yield from ((key, escape(line)) for line in shown.split("\n"))
        elif key == "last" and isinstance(value, dict) and value.keys() == {"id", "outcome", "calls"}:
            yield key, f"{value['id']}, {_outcome_of(value['calls'])}"
        elif key not in hidden and shown not in (None, [], {}):
            yield key.replace("_", " "), _plain(shown)


def _outcome_of(calls: list[Json]) -> str:
    if len(calls) == 1:
        outcome = f"{calls[0]['outcome']}: "
        return outcome + clip(calls[0]["title"].removeprefix(outcome), 100)  # not "done: done: ..."
    return wording.tally([call["outcome"] for call in calls])


def _gate_line(info: Json) -> str:
    if item := info["unknown"]:
        which = f"call {item['call']}, " if cards.count_of(item) > 1 else ""
        unit = clip(describe(item["unit"]), 200)
        if item.get("units", 0) > 1:
            unit += f" (unit {item['units_made'] + 1} of {item['units']})"
        doubt = f"in doubt: {which}{unit}; {how_to_resolve().words}"
        return f"unknown outcome of {item['id']}: {item['text']}\n{doubt}"
    if item := info["running"]:
        how_far = f", at call {item['call']}" if cards.count_of(item) > 1 else ""
        return f"running {item['id']}{how_far}: {item['text']}"
    return cards.plain_pending(info["pending"]) if info["pending"] else "nothing pending"


def _plain(value: Any) -> str:
    if isinstance(value, list):
        rest = f" and {len(value) - LONGEST_LIST} more" if len(value) > LONGEST_LIST else ""
        if all(isinstance(each, dict) and isinstance(each.get("summary"), str) for each in value):
            return "; ".join(escape(each["summary"]) for each in value[:LONGEST_LIST]) + rest
        return " ".join(map(show, value[:LONGEST_LIST])) + rest
    if isinstance(value, bool):
        return "yes" if value else "no"
    return escape(value) if isinstance(value, str) else show(value)
