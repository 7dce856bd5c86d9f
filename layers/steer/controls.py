"""What the page's one box does: it gives the task, a message, an answer or a follow-up."""

from collections.abc import Iterator

from .messages import awaits_an_answer
from mirrorbot import Json
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import NEW_TASK, Control, leaving_warning


def of_say(s: Context) -> Iterator[Control]:
    if _shows_an_earlier_task(s):
        follow_up = _main("Follow up", "Follow up on this task", {"reopen": True, "task": s.shown_task})
        yield follow_up._replace(about=s.shown_task, confirm=leaving_warning(s))
    has_goal = bool(s.settings.get("MIRROR_GOAL"))
    if _has_a_task(s) and not s.task:
        yield _main("Follow up", "Follow up on this task", {"reopen": True}, is_awaited=not has_goal)
    elif s.task or has_goal:
        yield _answer(s) or _main("Send", "Tell the model something", {})
    elif s.robot:
        yield Control("Send as a message", typed="text", asks_model=True)


def of_task(s: Context) -> Iterator[Control]:
    yield _main("Start", "What should be done?", {})._replace(about=NEW_TASK, confirm=leaving_warning(s))
    if _shows_an_earlier_task(s):
        yield Control("Go back to this task", {"resume": s.shown_task}, about=s.shown_task, confirm=leaving_warning(s))
    if not _has_a_task(s) and not s.settings.get("MIRROR_GOAL"):
        yield _main("Start", "What should be done?", {}, is_awaited=not s.robot)
        return
    yield Control("Start as a new task", typed="text", confirm=leaving_warning(s), asks_model=True, files="files")
    if _has_a_task(s) and s.robot and not _shows_an_earlier_task(s):
        yield Control("Drop the task", {"clear": True}, confirm=leaving_warning(s))


def _shows_an_earlier_task(s: Context) -> bool:
    task = s.history.task(s.shown_task) if s.shown_task != s.task_id else None
    return bool(task and task.agent == s.agent.name and not task.parent)


def _has_a_task(s: Context) -> bool:
    """Return whether there is a current task, open or closed."""
    return bool(s.current_task and s.current_task.text)


def is_lone_question(item: Json) -> bool:
    return bool(item["command"]["cmd"] == "ask" and "task" in item)


def _answer(s: Context) -> Control | None:
    """Return the control that answers the model's question.

    It names the item, so a stale tab cannot answer a later one.
    """
    pending = s.pending and s.pending.record
    if s.task and pending and is_lone_question(pending) and pending["task"] == s.task:
        return _main("Answer", "Your answer", {"answers": pending["id"]}, is_awaited=True)._replace(about=pending["id"])
    if s.task and not pending and awaits_an_answer(s):
        asked_in = s.state["steer"].get("asked_in") or s.agent.last_proposed or ""
        return _main("Answer", "Your answer", {}, is_awaited=True)._replace(about=asked_in)
    return None


def _main(label: str, hint: str, arguments: Json, is_awaited: bool = False) -> Control:
    return Control(
        label, arguments, typed="text", hint=hint, is_main=True, asks_model=True, is_awaited=is_awaited, files="files"
    )
