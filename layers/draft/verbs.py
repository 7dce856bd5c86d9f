"""The verb `draft`, and its buttons on the page."""

from collections.abc import Iterator, Sequence

from . import ending, notes, start
from .working import STOPPED
from mirrorbot import BadInput, Bot, Control, GateClosed, Json, Refused, Remark, Remedy, Report, Verb
from mirrorbot.lib.hosts import Host
from mirrorbot.plugin.context import Context, Proposing
from mirrorbot.plugin.controls import NEW_TASK, Attachment, leaving_warning
from mirrorbot.store.records import WITHDRAWN
from mirrorbot.ui import key_loop

_WHICH = Remedy("`tasks` shows which have one", "look")


def draft(
    bot: Bot,
    text: str | None = None,
    calls: int | None = None,
    hosts: str | None = None,
    review: bool = False,
    discard: str | None = None,
    files: Sequence[Attachment] = (),
) -> Report:
    if "do" not in bot.verbs():
        raise BadInput("draft needs the steer and workspace layers; add them to MIRROR_LAYERS")
    has_other_arguments = (text, calls, hosts) != (None, None, None)
    discards = discard is not None
    if (review and discards) or ((review or discards) and has_other_arguments):
        raise BadInput("--review and --discard take no other arguments")
    if review:
        return _review(bot)
    if discard is not None:
        return _discard(bot, discard)
    own, pending = bot.read(lambda s: (notes.of(s), s.pending)) if text is None else (None, None)
    if own and (own["start"] or pending):
        if (calls, hosts, bot.settings.task_budget) != (None, None, None):
            remedy = "end it with `draft --review` first" if own["start"] else "decide what waits first"
            raise GateClosed("this draft has its limits already", remedy)
        return _do(bot, goes_on=True)
    earlier = own or {"calls": start.USUAL_CALLS, "hosts": []}
    first = {
        "cmd": start.NAME,
        "calls": earlier["calls"] if calls is None else _checked(calls),
        "hosts": earlier["hosts"] if hosts is None else _listed(hosts),
    }
    return _do(bot, text=text, goes_on=text is None, first=first, files=files)


def _do(bot: Bot, **arguments: object) -> Report:
    report = bot.call("do", **arguments)
    return Report(report["result"], {"next_step": report["next_step"]} if "next_step" in report else {})


def _checked(calls: int) -> int:
    if not 1 <= calls <= start.MOST_CALLS:
        raise BadInput(f"--calls must be from 1 to {start.MOST_CALLS:,}, not {calls}")
    return calls


def _listed(hosts: str) -> list[str]:
    """Parse --hosts. The start checks them too, but by then the current task would already have been replaced."""
    typed = [] if hosts.strip().lower() == "none" else hosts.replace(",", " ").split()
    try:
        return list(dict.fromkeys(str(Host.of(host)) for host in typed))
    except Refused as error:
        raise BadInput(f"--hosts: {error}") from None


def _review(bot: Bot) -> Report:
    if not bot.read(notes.of):
        raise BadInput("the current task has no draft", _WHICH)
    was_active = bool(bot.read(notes.active))
    _halt_and_wait(bot)
    if (pending := bot.status()["pending"]) and "overview" in pending:  # the draft's process has made the review
        return key_loop.decided_at_once(bot, {**bot.status(), "result": f"pending {pending['id']}: {pending['text']}"})
    is_open = bot.read(lambda s: s.task and not (notes.of(s) or {}).get("question"))
    return key_loop.decided_at_once(bot, ending.end(bot, STOPPED if was_active or is_open else ""))


def _discard(bot: Bot, id: str) -> Report:
    task = bot.read(lambda s: s.history.find_task(id) if id else s.current_task)
    if not (task and bot.settings.workspace):
        raise BadInput("there is no draft here")
    bot = bot.as_agent(task.agent)
    if bot.read(lambda s: s.task_id) == task.id:
        _halt_and_wait(bot)

    def change(s: Proposing) -> list[str]:
        if not (s.state.get(notes.KEY, {}).pop(task.id, None) or notes.mirror_of(s, task.id).size is not None):
            raise BadInput(f"the task {task.id} has no draft", _WHICH)
        if (item := s.pending) and item.goes_with(task.id):
            s.on_commit(lambda tx: tx.discard(item, WITHDRAWN, "its draft was discarded"))
        if s.task_id == task.id:
            s.pin("The person has discarded your draft, so none of the changes that you made in it exists.")
        s.log("draft", by="person", discarded=task.id)
        return ending.go_on_with_the_queue(bot, s) if s.task_id == task.id else []

    told = bot.update(change)
    bot.read(lambda s: notes.mirror_of(s, task.id).remove())
    return Report("\n".join(["the draft is discarded; your folder is as it was", *told]), {"next_step": ""})


def _halt_and_wait(bot: Bot) -> None:
    """Halt the draft. If a process is running it, wait until that process has ended it."""
    store = bot.read(lambda s: s.store)
    if bot.read(notes.active) and store.halt(bot.agent):
        with store.lock(f"{bot.agent}.draft"):
            pass


def _controls(s: Context) -> Iterator[Control | Remark]:
    if not s.settings.workspace or s.agent.is_worker:
        return
    loss = leaving_warning(s)
    hint = "it works alone in a copy of the folder, and you review the result."
    begin = Control("Start as a draft", typed="text", hint=hint, confirm=loss, asks_model=True, files="files")
    yield from (begin, begin._replace(about=NEW_TASK))
    task, own = s.shown_task or s.task_id, notes.of(s)
    has_a_mirror = task in s.state.get(notes.KEY, {}) and notes.mirror_of(s, task).has_files
    if own and own["start"]:
        is_going = s.store.has_running_draft(s.agent.name) and not notes.waits_for_the_screen(s)
        state = "is running" if is_going else "is paused"
        yield Remark(s.task_id, f"The draft {state}, with {notes.what_is_left(s, own)}.")
        yield Control("Stop, and review", {"review": True}, about=s.task_id)
    elif own and not s.pending:
        yield Control("Go on with the draft", about=s.task_id, asks_model=True, is_awaited=True)
    is_inactive = not (own and own["start"] and task == s.task_id)
    if has_a_mirror and is_inactive and task == s.task_id and not s.pending:
        yield Control("Review the draft", {"review": True}, about=task)
    if has_a_mirror and is_inactive:
        yield Control(
            "Discard the draft", {"discard": task}, about=task, confirm="All that it has changed will be lost."
        )


def declared() -> Verb:
    arguments: dict[str, Json] = {
        "text": {"metavar": "TEXT", "nargs": "?", "help": "the task; without it, the latest one goes on as a draft"},
        "--calls": {"type": int, "metavar": "N", "help": f"how often the model may be asked ({start.USUAL_CALLS})"},
        "--hosts": {"metavar": "LIST", "help": "those that its programs may reach, as in a.example,b.example:8080"},
        "--review": {"action": "store_true", "help": "stop it, and review what there is"},
        "--discard": {"nargs": "?", "const": "", "metavar": "ID", "help": "remove it, or that of another task"},
    }
    return Verb("draft", "let the model work alone in a copy, then review it", arguments, draft, controls=_controls)
