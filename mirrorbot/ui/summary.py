"""The status as text for a person."""

from mirrorbot import Json
from mirrorbot.data.text import clip, escape, show
from mirrorbot.gate import wording
from mirrorbot.gate.running import RESOLVE_ADVICE
from mirrorbot.hints import Any
from mirrorbot.plugin import released
from mirrorbot.plugin.commands import describe
from mirrorbot.ui import cards
from mirrorbot.world.robot import Pose

_CORE_KEYS = ("position", "heading", "layers", "pending", "running", "unknown", "robot")
LONGEST_LIST = 12


def with_text(info: Json) -> Json:
    place = [f"at {Pose.of(info)}"] if info.get("robot", True) else []
    lines = [*place, _gate_line(info), f"layers: {', '.join(info['layers']) or 'none'}"]
    hidden = (*_CORE_KEYS, *(() if place else released.ROBOT_IN_STATUS))
    for key, value in info.items():
        shown = value.get("summary", value) if isinstance(value, dict) else value
        if key == "notice" and isinstance(shown, str):
            lines += [f"notice: {escape(line)}" for line in shown.split("\n")]
        elif key == "last" and isinstance(value, dict) and value.keys() == {"id", "outcome", "calls"}:
            lines.append(f"last: {value['id']}, {_outcome_of(value['calls'])}")
        elif key not in hidden and shown not in (None, [], {}):
            lines.append(f"{key.replace('_', ' ')}: {_plain(shown)}")
    return {**info, "result": "\n".join(lines)}


def _outcome_of(calls: list[Json]) -> str:
    if len(calls) == 1:
        return f"{calls[0]['outcome']}: {clip(calls[0]['title'], 100)}"
    return wording.tally([call["outcome"] for call in calls])


def _gate_line(info: Json) -> str:
    if item := info["unknown"]:
        which = f"call {item['call']}, " if cards.count_of(item) > 1 else ""
        doubt = f"in doubt: {which}{clip(describe(item['unit']), 200)}; {RESOLVE_ADVICE}"
        return f"unknown outcome of {item['id']}: {item['text']}\n{doubt}"
    if item := info["running"]:
        how_far = f", at call {item['call']}" if cards.count_of(item) > 1 else ""
        return f"running {item['id']}{how_far}: {item['text']}"
    return f"pending {item['id']}: {item['text']}" if (item := info["pending"]) else "nothing pending"


def _plain(value: Any) -> str:
    if isinstance(value, list):
        rest = f" and {len(value) - LONGEST_LIST} more" if len(value) > LONGEST_LIST else ""
        return " ".join(map(show, value[:LONGEST_LIST])) + rest
    if isinstance(value, bool):
        return "yes" if value else "no"
    return escape(value) if isinstance(value, str) else show(value)
