"""The entries of `log` as text for a person."""

from mirrorbot.data.text import clip, escape, first_line
from mirrorbot.lib.types import Json
from mirrorbot.plugin import wording
from mirrorbot.store.records import AS_TALK


def listing(entries: list[Json]) -> str:
    lines = []
    for entry in entries:
        headline = clip(first_line(entry["text"]), 100)
        why = f" ({clip(escape(entry['reason']), 100)})" if entry["decision"] == "withdrawn" and entry["reason"] else ""
        lines.append(f"{entry['time']} {entry['id']} {_decision(entry)}{why}: {headline}")
    return "\n".join(lines) or "nothing has been proposed here yet"


def in_full(entry: Json) -> str:
    lines = [f"{entry['id']}: {entry['text']}", ""]
    if proposed := entry["proposed"]:
        who = escape(entry.get("from") or f"the {proposed['by']}")
        lines.append(f"{proposed['time']} proposed by {who}, through {_front_end(proposed)}")
    lines.append("still pending" if entry["decision"] == "pending" else f"{entry['time']} {_decision(entry)}")
    if entry["reason"]:
        lines.append(f"reason: {escape(entry['reason'])}")
    if resolved := entry["resolved"]:
        lines.append(f"{resolved['time']} resolved as {resolved['resolved']}{_by(resolved)}")
    width = len(str(len(entry["calls"])))
    for number, call in enumerate(entry["calls"], 1):
        if "outcome" in call:
            lines.append(f" {number:{width}} {call['outcome']:7} {call['title']}")
            lines += wording.marked(call["output"].removesuffix("\n"), width + 10)
    return "\n".join(lines)


def _decision(entry: Json) -> str:
    outcome = f", {entry['outcome']}" if entry["outcome"] else ""
    if outcome and len(entry["calls"]) > 1 and entry["outcome"] != "running":
        outcome = f", {wording.tally([call['outcome'] for call in entry['calls']])}"
    if entry["by"] == AS_TALK:
        return f"shown as talk through {_front_end(entry)}"
    if "start" in entry:
        return f"run by the draft {entry['start']}{outcome}"
    return f"{entry['decision']}{_by(entry)}{outcome}"


def _by(decision: Json) -> str:
    return f" by {escape(decision['user'] or 'a person')} through {_front_end(decision)}" if decision["via"] else ""


def _front_end(record: Json) -> str:
    names = {"cli": "the command line", "drive": "the terminal", "watch": "inbox --watch"}
    return names.get(record["via"]) or f"the {escape(record['via'])}"
