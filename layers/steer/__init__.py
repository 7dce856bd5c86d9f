"""Layer 6: the person talks back, with messages, edits and a task."""

from . import backlog
from mirrorbot import Json
from mirrorbot.data.text import clip, escape
from mirrorbot.plugin.commands import Table, behaviour_in, describe
from mirrorbot.plugin.context import Context, Proposing
from mirrorbot.plugin.verbs import Verb

ECHOED_CHARACTERS = 200
begin_tasks = backlog.begin
__getattr__ = behaviour_in(f"{__name__}.talk")


def fresh(s: Context) -> None:
    s.keep("task", None)
    if s.state["task"] is not None:
        s.keep("task", {"text": "", "outcome": None})
    s.keep("steer", {"messages": [], **backlog.blank_notes()})


def commands(table: Table, s: Context) -> Table:
    from . import talk

    return {**table, **talk.commands(s.task)}


def goal(task_text: str, s: Context, compact: bool) -> str:
    return s.task or task_text


def view(seen: Json, s: Proposing) -> Json:
    notes = s.state["steer"]
    if s.task and notes["plan"]:
        seen["plan"] = s.echo(notes["plan"])
    if s.task and notes["history"]:  # of a task that was begun under 0.9.1, which kept no transcript
        seen["recent"] = [f"{_command_in(s, entry)}: {entry['outcome']}" for entry in notes["history"]]
    s.scratch["carried"] = [message["id"] for message in notes["messages"]]
    if notes["messages"]:
        seen["from_person"] = [_as_sent(s, message) for message in notes["messages"]]
    return seen


def usage(s: Proposing, used: Json, tag: str) -> None:
    """A message that has been delivered moves from the queue to the transcript, if there is one."""
    if tag != "propose" or used.get("failed"):
        return
    notes, carried = s.state["steer"], s.scratch.pop("carried", [])
    for message in notes["messages"]:
        if message["id"] in carried and message["text"]:
            about = f"denied {clip(_command_in(s, message), 40)}, saying" if "command" in message else "says"
            s.pin(f"The person {about}: {message['text']}")
    notes["messages"] = [message for message in notes["messages"] if message["id"] not in carried]


def after_approve(s: Context) -> None:
    if (waiting := s.state.get(backlog.NEXT)) and s.state["task"] and not s.task:
        backlog.begin(s, waiting)
        s.tell(f"next task, of {len(waiting)} left: {escape(clip(waiting[0], ECHOED_CHARACTERS))}")


def after_deny(s: Context, command: Json, reason: str | None) -> None:
    if reason and len(reason) > backlog.MAX_TEXT:
        s.warn(f"the model gets the first {backlog.MAX_TEXT} characters of the reason; the log has all of it")
    record = {"command": clip(describe(command), ECHOED_CHARACTERS), "own_words": s.item.get("by") != "person"}
    backlog.queue(s, {**record, "text": reason and reason[: backlog.MAX_TEXT]})


def status(info: Json, s: Context) -> Json:
    task, notes = s.state["task"], s.state["steer"]
    to_follow = f"; {len(s.state[backlog.NEXT])} more to follow" if s.state.get(backlog.NEXT) else ""
    shown = task and {**task, "summary": f"{task['text']} ({task['outcome'] or 'open'}{to_follow})"}
    unsent = [message["text"] for message in notes["messages"] if message["text"]]
    plan = notes["plan"] if s.task else None
    return {**info, "task": shown, "plan": plan, "question": notes["question"], "unsent": unsent}


def cli() -> list[Verb]:
    from .person import verbs

    return verbs()


def _command_in(s: Proposing, record: Json) -> str:
    """`own_words`: the model wrote it, not the person."""
    return s.echo(record["command"]) if record["own_words"] else str(record["command"])


def _as_sent(s: Proposing, message: Json) -> Json:
    if "command" not in message:
        return {"says": message["text"]}
    return {"denied": _command_in(s, message), **({"reason": message["text"]} if message["text"] else {})}
