"""The person's verbs: say, answer, edit, task, tasks and drive."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from . import attachments, controls
from .conversation import Conversation
from .drive import Drive
from .messages import MAX_TEXT, MAX_UNSENT, NEXT, begin, queue, sync_with_task, typed
from mirrorbot import BadInput, Bot, GateClosed, Json, Refused, Remedy, Report, Verb
from mirrorbot.data.text import brief, escape
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import GIVE_A_TASK, LOOK_FIRST, NothingToDecide
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import Attachment
from mirrorbot.store import ids
from mirrorbot.store.records import UNKNOWN
from mirrorbot.ui import task_list
from mirrorbot.ui.keyboard import Keyboard, require_a_terminal

MAX_TASKS = 200


def declared() -> list[Verb]:
    text, which = {"text": {"metavar": "TEXT"}}, {"--id": {"help": "only if this is the pending item"}}
    follow_up = {"action": "store_true", "help": "follow up on a finished task"}
    replacement = {"command": {"metavar": "JSON"}, **which}
    assignment: dict[str, Json] = {
        "text": {"metavar": "TEXT", "nargs": "?"},
        "--clear": {"action": "store_true", "help": "drop the task"},
    }
    of_tasks: dict[str, Json] = {
        "action": {"nargs": "?", "default": "list", "choices": ("list", "resume")},
        "id": {"nargs": "?", "metavar": "ID"},
    }
    return [
        Verb("tasks", "list every task, or take one up again", of_tasks, tasks),
        Verb("say", "tell the model something", {**text, "--reopen": follow_up}, say, controls=controls.of_say),
        Verb("answer", "approve the model's question and reply to it", {**text, **which}, answer),
        Verb("edit", "swap the pending item for your own command", replacement, edit),
        Verb("task", "give the model a task, or show it", assignment, task, controls=controls.of_task),
        Verb("drive", "the whole loop in this terminal, a key a decision", {}, drive),
    ]


def say(
    bot: Bot,
    text: str,
    reopen: bool = False,
    answers: str | None = None,
    task: str | None = None,
    files: Sequence[Attachment] = (),
) -> str:
    """Queue a message for the model.

    Only the page passes `answers` (a pending question's ID), `task` (an earlier task's ID) and `files`.
    """
    contents = bot.read(lambda s: attachments.read(s.settings, files))
    if answers:
        _approve_the_question(bot, text, answers)

    def change(s: Context) -> tuple[Json | None, list[str]]:
        if task:
            s.take_up(s.history.find_task(task))
            sync_with_task(s)
        _require_room(s)
        if reopen and not (s.current_task and s.current_task.text):
            raise BadInput("there is no task to reopen", GIVE_A_TASK)
        if reopen:
            s.reopen_task()
        s.keep_flags()
        queue(s, {"text": _checked(text), **({"task": s.task_id} if s.task else {})})
        s.state["steer"]["question"] = None
        s.add_to_conversation("You", text.strip())
        attachments.add(s, contents)
        s.log("say", by="person", text=text, **({"reopen": "yes"} if reopen else {}))
        return None if s.pending else s.call("next_command"), s.told_with_remedies()

    # A draft is nearly always running a call. The message waits for that call, and the lock makes the draft wait for
    # the message before it asks the model again.
    store, is_drafting = bot.read(lambda s: (s.store, bool(s.call("draft"))))
    with store.lock(f"{bot.agent}.saying", lambda: None) if is_drafting else nullcontext():
        next_command, told = bot.update(change, patient=is_drafting)
    usual = f"{'the task is open again; ' if reopen else ''}the model gets that with the next proposal"
    return str(bot.with_next_item({"result": "\n".join([usual, *told])}, next_command)["result"])


def answer(bot: Bot, text: str, id: str | None = None) -> str:
    _approve_the_question(bot := bot.holder_of(id), text, id)
    return f"answered; {say(bot, text)}"


def _approve_the_question(bot: Bot, text: str, id: str | None) -> None:
    """Approve the pending question.

    The reply is validated first, so that no question is approved and left unanswered.
    """
    _checked(text)
    bot.read(_require_room)
    bot.read(_require_known_outcome)
    info = bot.status()
    pending = info["pending"]
    is_a_drafts_question = pending and info["question"] and "overview" in pending  # only its review is pending
    if pending and not is_a_drafts_question:
        if not controls.is_lone_question(pending):
            raise GateClosed(f"{pending['id']} is not just a question; approve or deny it")
        if id is not None and not ids.names(id, pending["id"]):
            raise GateClosed(f"the question that waits is {pending['id']}, not {brief(id)}", LOOK_FIRST)
        bot.approve(pending["id"])
    elif id is not None or not info["question"]:
        raise GateClosed("no question is waiting; `say TEXT` sends a message")


def edit(bot: Bot, command: str | Json, id: str | None = None) -> str:
    bot = bot.holder_of(id)
    bot.read(_require_known_outcome)
    pending = bot.read(lambda s: s.pending)
    if pending is None:
        raise NothingToDecide(f"nothing pending in {bot.home}, so there is nothing to edit")
    try:
        parsed = strictjson.parse(command) if isinstance(command, str) else command
    except strictjson.JsonError as error:
        raise Refused(f"""that is not valid JSON ({error.cause}); quote it like '{{"cmd":"left"}}'""") from None
    return str(bot.offer(parsed, replaces=id or pending.id)["result"])


def task(
    bot: Bot,
    text: str | None = None,
    clear: bool = False,
    then: Sequence[str] | None = None,
    resume: str | None = None,
    files: Sequence[Attachment] = (),
) -> str:
    """Show, set or drop the task.

    `then` lists tasks to follow it. If the same list is already under way, it carries on from where it is. Only the
    page passes `resume` (the ID of an earlier task to go back to) and `files`.
    """
    if resume:
        task_list.resume(bot, resume)
        return ""
    if text is None and not clear:
        if bot.settings.task_budget:
            bot.update(lambda s: s.keep_flags())
        current = bot.status()["task"]
        return escape(current["summary"]) if current else "there is no task; give one with `task TEXT`"
    if text is not None and clear:
        raise BadInput("give a task or --clear, not both")
    tasks = [] if text is None else [_checked(each) for each in (text, *(then or ()))]
    if len(tasks) > MAX_TASKS:
        raise BadInput(f"at most {MAX_TASKS} tasks can wait their turn, not {len(tasks)}")
    contents = attachments.read(bot.settings, files)

    def change(s: Context) -> list[str]:
        left = [s.task, *s.state.get(NEXT, ())]
        if then is None or tasks[-len(left) :] != left:
            begin(s, tasks)
            attachments.add(s, contents)
        return s.told_with_remedies()

    told = bot.update(change)
    if text and bot.settings.get("MIRROR_GOAL"):
        told.append("MIRROR_GOAL is set, and the model sees that instead")
    return "\n".join(["the task is dropped" if text is None else f"task: {escape(text.strip())}", *told])


def tasks(bot: Bot, action: str = "list", id: str | None = None) -> Report:
    if (action == "list") != (id is None):
        raise BadInput("say `tasks` or `tasks resume ID`")
    return bot.read(lambda s: task_list.listing(s, {})) if id is None else task_list.resume(bot, id)


def drive(bot: Bot) -> str:
    return run_in_terminal(bot, converses=False)


def run_in_terminal(bot: Bot, converses: bool, **options: Any) -> str:
    require_a_terminal("drive", "in a script, use propose, approve and deny")
    bot.stay("drive")
    with Keyboard() as keyboard:
        return (Conversation(bot, keyboard, **options) if converses else Drive(bot, keyboard)).run()


def _require_known_outcome(s: Context) -> None:
    if s.in_flight and s.in_flight.status == UNKNOWN:
        raise s.in_flight.in_doubt()


def _require_room(s: Context) -> None:
    if len(typed(s)) >= MAX_UNSENT:
        raise BadInput(f"{MAX_UNSENT} messages are waiting already", Remedy("`propose` delivers them", "deliver"))


def _checked(text: str) -> str:
    if not 0 < len(text.strip()) <= MAX_TEXT:
        raise BadInput(f"the text must have 1 to {MAX_TEXT:,} characters, not {len(text.strip()):,}")
    return text.strip()
