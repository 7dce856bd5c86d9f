"""The verbs `show` and `log`."""

from typing import Any

from mirrorbot.data.text import clip, escape, first_line
from mirrorbot.gate import wording
from mirrorbot.gate.home import NothingToDecide
from mirrorbot.lib.types import Json
from mirrorbot.store import ids
from mirrorbot.ui import cards


def show(bot: Any, id: str | None) -> Json:
    info = bot.status()
    in_hand = info["pending"] or info["running"] or info["unknown"]
    if id is None and not in_hand:
        raise NothingToDecide(f"nothing pending in {bot.home}; `show ID` shows an earlier item, and `log` lists them")
    if info["pending"] and (id is None or ids.names(id, in_hand["id"])):
        return {**info, "result": cards.pending(in_hand) + cards.path_of(in_hand, bot.scene)}
    if id and (item := next((each for each in bot.inbox()["inbox"] if ids.names(id, each["id"])), None)):
        return {**info, "result": f"{cards.source(item)}\n{cards.pending(item)}"}
    return log(bot, in_hand["id"] if id is None else id)


def log(bot: Any, id: str | None, last: int = 20) -> Json:
    entries = bot.log(id, last)
    text = _listing(entries) if id is None else _in_full(entries[-1])
    return {**bot.status(), "entries": entries, "result": text}


def _listing(entries: list[Json]) -> str:
    lines = []
    for entry in entries:
        headline = clip(first_line(entry["text"]), 100)
        lines.append(f"{entry['time']} {entry['id']} {_decision(entry)}: {headline}")
    return "\n".join(lines) or "nothing has been proposed here yet"


def _in_full(entry: Json) -> str:
    lines = [f"{entry['id']}: {entry['text']}", ""]
    if proposed := entry["proposed"]:
        who = escape(entry.get("from") or f"the {proposed['by']}")
        lines.append(f"{proposed['time']} proposed by {who}, through {_front_end(proposed)}")
    lines.append("still pending" if entry["decision"] == "pending" else f"{entry['time']} {_decision(entry)}")
    lines += [f"reason: {escape(entry['reason'])}"] if entry["reason"] else []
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
    return f"{entry['decision']}{_by(entry)}{outcome}"


def _by(decision: Json) -> str:
    return f" by {escape(decision['user'] or 'a person')} through {_front_end(decision)}" if decision["via"] else ""


def _front_end(record: Json) -> str:
    return {"cli": "the command line", "drive": "drive", "watch": "inbox --watch"}.get(
        record["via"]
    ) or f"the {escape(record['via'])}"
