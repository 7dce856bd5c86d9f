"""Layer 6: the person talks back, with messages, edits and a task."""

from . import person
from mirrorbot import Json
from mirrorbot.commands import Command, Table, describe
from mirrorbot.context import Context
from mirrorbot.text import clip, escape
from mirrorbot.verbs import Verb

MAX_HISTORY = 8
ECHOED_CHARACTERS = 200
TALK = (
    ("plan", "note your plan"),
    ("ask", "ask the person a question"),
    ("done", "the task is complete"),
    ("give_up", "the task cannot be done"),
)


def fresh(s: Context) -> None:
    s.keep("task", None)
    if s.state["task"] is not None:
        s.keep("task", {"text": "", "outcome": None})
    s.keep("steer", {"messages": [], **person.blank_notes()})


def commands(table: Table, s: Context) -> Table:
    """Without a task these are not offered, but their names stay taken."""
    text = {"text": {"type": "string", "minLength": 1, "maxLength": 1000}}
    for name, meaning in TALK:
        signature = f'{{"cmd":"{name}","text":"..."}} {meaning}'
        table[name] = Command(signature, text, offered=bool(s.task), item={"task": s.task})
    return table


def goal(g: str, s: Context, compact: bool) -> str:
    return s.task or g


def view(v: Json, s: Context) -> Json:
    notes = s.state["steer"]
    if s.task:
        if notes["plan"]:
            v["plan"] = s.echo(notes["plan"])
        if recent := [entry for entry in notes["history"] if s.robot or not entry["move"]]:
            v["recent"] = [f"{_command_in(s, entry)}: {entry['outcome']}" for entry in recent]
    s.scratch["carried"] = [message["id"] for message in notes["messages"]]
    if notes["messages"]:
        v["from_person"] = [_as_sent(s, message) for message in notes["messages"]]
    return v


def usage(s: Context, u: Json, tag: str) -> None:
    if tag == "propose" and not u.get("failed"):
        notes, carried = s.state["steer"], s.scratch.pop("carried", [])
        notes["messages"] = [message for message in notes["messages"] if message["id"] not in carried]


def check(s: Context, d: Json) -> str | None:
    if d["cmd"] in dict(TALK) and not s.task:
        return f"{d['cmd']} needs a task; give one with `task TEXT`"
    return None


def recheck(s: Context, item: Json) -> str | None:
    return "the task has changed" if "task" in item and item["task"] != s.task else None


def run(s: Context, d: Json) -> str | None:
    if "task" not in s.item:
        return None
    if d["cmd"] == "plan":
        s.state["steer"]["plan"] = d["text"]
    elif d["cmd"] == "ask":
        s.state["steer"]["question"] = d["text"]
        s.tell("answer with `say TEXT`")
    else:
        s.state["task"].update(outcome=d["cmd"], closing=d["text"])
        s.state["steer"].update(person.blank_notes())
    return escape(d["text"])


def after_approve(s: Context) -> None:
    if s.item["steps"] and s.outcome == "done":
        _remember(s, f"now at {s.pose}")
    else:
        _remember(s, s.outcome or "saved")


def after_deny(s: Context, d: Json, reason: str | None) -> None:
    _remember(s, "denied")
    if reason and len(reason) > person.MAX_TEXT:
        s.warn(f"the model gets the first {person.MAX_TEXT} characters of the reason; the log has all of it")
    person.queue(s, {**_record_of(s.item), "text": reason and reason[: person.MAX_TEXT]})


def status(info: Json, s: Context) -> Json:
    task, notes = s.state["task"], s.state["steer"]
    shown = task and {**task, "summary": f"{task['text']} ({task['outcome'] or 'open'})"}
    unsent = [message["text"] for message in notes["messages"] if message["text"]]
    return {**info, "task": shown, "plan": notes["plan"], "question": notes["question"], "unsent": unsent}


def cli() -> list[Verb]:
    return person.verbs()


def _record_of(item: Json) -> Json:
    """`own_words`: the model made up the name or the text, not a tool, a device or the person."""
    own_words = bool(item.get("function")) or ("task" in item and item.get("by") != "person")
    return {"command": clip(describe(item["command"]), ECHOED_CHARACTERS), "own_words": own_words}


def _command_in(s: Context, record: Json) -> str:
    return s.echo(record["command"]) if record["own_words"] else str(record["command"])


def _as_sent(s: Context, message: Json) -> Json:
    if "command" not in message:
        return {"says": message["text"]}
    return {"denied": _command_in(s, message), **({"reason": message["text"]} if message["text"] else {})}


def _remember(s: Context, outcome: str) -> None:
    if s.task:
        entry = {**_record_of(s.item), "outcome": outcome, "move": bool(s.item["steps"])}
        s.state["steer"]["history"] = [*s.state["steer"]["history"], entry][-MAX_HISTORY:]
