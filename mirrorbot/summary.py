"""The status as text for a person."""

from typing import Any

from mirrorbot import Json
from mirrorbot.commands import describe
from mirrorbot.robot import Pose
from mirrorbot.running import RESOLVE_ADVICE
from mirrorbot.text import escape, show

_CORE_KEYS = ("position", "heading", "layers", "pending", "running", "unknown", "robot")
LONGEST_LIST = 12


def with_text(info: Json) -> Json:
    place = [f"at {Pose.of(info)}"] if info.get("robot", True) else []
    lines = [*place, _gate_line(info), f"layers: {', '.join(info['layers']) or 'none'}"]
    for key, value in info.items():
        shown = value.get("summary", value) if isinstance(value, dict) else value
        if key == "notice" and isinstance(shown, str):
            lines += [f"notice: {escape(line)}" for line in shown.split("\n")]
        elif key not in _CORE_KEYS and shown not in (None, [], {}):
            lines.append(f"{key.replace('_', ' ')}: {_plain(shown)}")
    return {**info, "result": "\n".join(lines)}


def _gate_line(info: Json) -> str:
    if item := info["unknown"]:
        doubt = f"in doubt: {describe(item['unit'])}; {RESOLVE_ADVICE}"
        return f"unknown outcome of {item['id']}: {item['text']}\n{doubt}"
    for key in ("running", "pending"):
        if item := info[key]:
            return f"{key} {item['id']}: {item['text']}"
    return "nothing pending"


def _plain(value: Any) -> str:
    if isinstance(value, list):
        rest = f" and {len(value) - LONGEST_LIST} more" if len(value) > LONGEST_LIST else ""
        return " ".join(map(show, value[:LONGEST_LIST])) + rest
    if isinstance(value, bool):
        return "yes" if value else "no"
    return escape(value) if isinstance(value, str) else show(value)
