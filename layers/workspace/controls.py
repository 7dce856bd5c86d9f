"""How the workspace's verbs show on the page."""

from collections.abc import Iterator

from .change_log import ChangeLog, key_of
from .mirroring import active_draft, mirror_of, started_programs
from mirrorbot import Control, Field, Json, Remark, Row
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import BY_A_PROGRAM, PENDING, STAYS, Event, Item, Kind

LATEST_WITH_A_BUTTON = 30  # items, besides all those of the task that is shown
MOST_LINKS = 3


def of_undo(s: Context) -> Iterator[Control | Remark]:
    with s.history.frozen() as history:
        latest = [event.id for kind in (Kind.CHANGES, Kind.UNDONE) for event in history.events(kind, last=1)]
        moment, agents = (latest, history.meta("size", 0) if latest else 0), history.agents()
        waiting = {item.agent: item for item in history.open_items() if not item.owner}
    # The page asks often, and the answer changes only when the history has.
    known_at, by_task = s.memo.get("undo buttons", (None, {}))
    if known_at != moment:
        s.memo["undo buttons"] = moment, (by_task := {})
    if s.shown_task not in by_task:
        by_task[s.shown_task] = _buttons_and_remarks(s)
    buttons, remarks = by_task[s.shown_task]
    yield from remarks
    for agent, button in buttons:
        item = waiting.get(agent if agent in agents else s.agent.name)
        if not (item or (agent == s.agent.name and active_draft(s))):
            yield button
        elif item and item.status == PENDING:
            yield button._replace(arguments={**button.arguments, "replaces": item.id}, confirm=_loss_of(s, item))


def _buttons_and_remarks(s: Context) -> tuple[list[tuple[str, Control]], list[Remark]]:
    """Return the undo buttons, each with the agent that would run it, and the links between items and their undos."""
    if not (items := s.history.latest_with_changes(LATEST_WITH_A_BUTTON)):
        return [], []
    family = s.history.family(s.shown_task) if s.shown_task else []
    firsts = [
        s.history.events(Kind.CHANGES, item=items[-1]),
        *(s.history.events(Kind.CHANGES, task=id) for id in family),
    ]
    log = ChangeLog(s, after=min(events[0].id for events in firsts if events) - 1)
    ours = {call.item or "": call for call in log.in_effect if call.has_bulk and s.agent.name in (MAIN, call.agent)}
    buttons = [
        (call.agent, Control("Redo" if "undoes" in call.data else "Undo", {"id": id, "with_later": True}, about=id))
        for id, call in ours.items()
    ]
    if family and any(call.has_bulk for call in log.work_of_task(s, s.shown_task)):
        arguments = {**_naming_the_task(s), "task": True, "with_later": True}
        buttons.append((s.agent.name, Control("Undo the whole task", arguments, about=s.shown_task)))
    return buttons, list(_links(log))


def _naming_the_task(s: Context) -> Json:
    """Return the arguments that name the shown task.

    The current task needs none, and cannot be named if it has no text.
    """
    return {} if s.shown_task == s.task_id else {"id": s.shown_task}


def _links(log: ChangeLog) -> Iterator[Remark]:
    """Yield links from each undone item to its undo, and back."""
    by_item: dict[str, list[Event]] = {}
    for call in log.calls:
        by_item.setdefault(call.item or "", []).append(call)
    for id, calls in by_item.items():
        undos = [log.undone_by.get(key_of(call)) for call in calls]
        for undo in list(dict.fromkeys(filter(None, undos)))[:MOST_LINKS]:
            yield Remark(id, "Undone by", undo, "Undone" if all(undos) else "Undone in part")
        undone = dict.fromkeys(call.data["undoes"][0] for call in calls if "undoes" in call.data)
        yield from (Remark(id, "Undoes", item) for item in list(undone)[:MOST_LINKS])


def _loss_of(s: Context, waiting: Item) -> str:
    question = f"This takes the place of \u201c{waiting.headline}\u201d, which is waiting and will not run."
    if waiting.origin.by != BY_A_PROGRAM:
        return question
    stays = STAYS in (s.pending if s.pending and s.pending.id == waiting.id else s.history.complete(waiting)).record
    return f"{question} {'The draft keeps its changes.' if stays else 'The changes in it are discarded.'}"


def of_diff(s: Context) -> list[Control]:
    task = s.shown_task
    has_changes = task and (s.history.events(Kind.CHANGES, task=task, last=1) or mirror_of(s, task).copy.has_files)
    is_offered = has_changes and not (task == s.task_id and active_draft(s))
    return [Control("Show all changes", _naming_the_task(s), about=task, only_shows=True)] if is_offered else []


def of_apply(s: Context) -> list[Control]:
    field = Field("path", "A folder such as node_modules, or nothing for all that is not yet reviewed")
    is_offered = not (s.pending or s.in_flight or active_draft(s)) and mirror_of(s).copy.has_files
    return [Control("Review what programs have left", fields=(field,))] if is_offered else []


def of_programs(s: Context) -> Iterator[Row]:
    for program in started_programs(s):
        if program["exit_code"] is None:
            stop = Control("Stop", {"stop": program["name"]})
            yield Row("Running programs", program["summary"], buttons=(stop,), is_in_sight=True)
