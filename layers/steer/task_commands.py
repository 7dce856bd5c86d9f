"""The commands with which the model speaks about its task."""

from .messages import typed
from mirrorbot import Json
from mirrorbot.lib.errors import GIVE_A_TASK, Refused, Remedy
from mirrorbot.plugin.commands import LAST, NOTE, READS, SUCCESS, Command, Preview, Result, Table, always
from mirrorbot.plugin.context import Context

# Each command's name, its kind, the longest text that it takes, and its description in the prompt.
TALK = (
    ("plan", NOTE, 1000, "note your plan"),
    ("ask", LAST, 1000, "ask the person a question"),
    ("done", SUCCESS, 200_000, "the task is complete"),
    ("give_up", LAST, 1000, "the task cannot be done"),
)
LONGEST_TITLE = 200


def table(task: str | None) -> Table:
    """Return the commands. Without a task they are not offered to the model, but their names stay reserved."""
    return {
        name: Command(
            signature=f'{{"cmd":"{name}","text":"..."}} {meaning}',
            description=meaning,
            arguments={"text": {"type": "string", "minLength": 1, "maxLength": longest}},
            offered=bool(task),
            item={"task": task},
            kind=kind,
            preview=_preview,
            recheck=_recheck,
            run=_run,
            confined=always,
        )
        for name, kind, longest, meaning in TALK
    }


def _preview(s: Context, command: Json) -> Preview:
    name, text = command["cmd"], command["text"]
    if not s.task:
        raise Refused(f"{name} needs a task", GIVE_A_TASK)
    return _preview_of(name, text)


def _preview_of(name: str, text: str) -> Preview:
    if "\n" in text or len(text) > LONGEST_TITLE:
        return Preview(f"{name}:", text, effect=READS)
    return Preview(f"{name}: {text}", effect=READS)


def _recheck(s: Context, command: Json) -> str | None:
    return "the task has changed" if s.item["task"] != s.task else None


def _run(s: Context, command: Json) -> Result:
    name, text = command["cmd"], command["text"]
    if name == "plan":
        s.state["steer"]["plan"] = text
    elif name == "ask":
        s.state["steer"].update(question=text, asked_in=s.item["id"], is_passed_over=False)
        if not s.lasting:  # `drive` and the page ask for the reply themselves
            s.tell("the model waits for you", Remedy("reply with `answer TEXT`", "answer"))
    elif any(message.get("task") == s.task_id for message in typed(s)):
        s.tell("the task stays open, since the model has yet to hear your message")
    else:
        s.end_task(name, text)
        s.state["steer"]["question"] = None
    is_in_title = s.in_batch and not _preview_of(name, text).body
    return Result(output="" if is_in_title else text, for_model=False)
