"""Which entries a conversation has, and in what order. Each task has one, and so has an agent's chat.

A poll lists only each entry's name and a version stamp. A tab fetches an entry when its stamp changes. An item's name
is its ID, and its stamp is a plain number once the item has ended.
"""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mirrorbot import GateClosed, Json
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import CHAT, NEW_TASK
from mirrorbot.store.queries import History
from mirrorbot.store.records import NO_TASK, PENDING, RUNNING, UNKNOWN, Event, Item, Kind, Task

MOST_ENTRIES = 3000
OTHERS_SECONDS = 24 * 3600  # for how long the decided items of other agents and of proxies stay in the conversation
NOTE = "note-"  # an entry that is not an item is named with this prefix and its event's ID
UNANSWERED = "unanswered"


class Shown(NamedTuple):
    """The conversation that a tab shows."""

    name: str
    """A task's ID, NO_TASK, NEW_TASK or CHAT."""
    task: Task | None
    is_current: bool
    """Whether the agent is working in this conversation now. Everything that is pending is shown in that one."""


class _Entry(NamedTuple):
    place: tuple[float, float]
    """The sort key: when it was decided or said (infinity while it is pending), then when it was proposed."""
    name: str
    stamp: str


def show(s: Context, wanted: str) -> Shown:
    """Return the conversation named `wanted`, or the agent's current one if that is empty.

    This also sets `s.shown_task`, which the verbs' controls read.
    """
    current_task = s.current_task
    current = current_task.id if current_task and current_task.text else NO_TASK
    if wanted in ("", current):
        shown = Shown(current, current_task, is_current=True)
    elif wanted in (NO_TASK, NEW_TASK, CHAT):
        shown = Shown(wanted, None, is_current=False)
    elif (task := s.history.task(wanted)) and task.agent == s.agent.name and task.text:
        shown = Shown(wanted, task, is_current=False)
    else:
        raise GateClosed("there is no such task")
    s.shown_task = shown.task.id if shown.task else ""
    return shown


def latest(s: Context, shown: Shown, count: int, links: Iterable[tuple[str, str]]) -> tuple[list[Json], bool]:
    """Return the entries, oldest first, and whether there are earlier ones.

    `links` are pairs of item IDs. If the first is listed and the second is an item that the person started, such as
    its undo, the second is listed too, whichever task was current at the time.
    """
    recent, always = set[_Entry](), set[_Entry]()
    with s.history.frozen() as history:
        recent.update(_of_the_chat(s, history, count + 1) if shown.name == CHAT else _own(s, history, shown, count + 1))
    for home in () if shown.name in (NEW_TASK, CHAT) else (s.history, *s.other_histories):
        with home.frozen() as history:
            if shown.is_current or shown.name == NO_TASK:
                recent.update(_of_others(s, history, shown, count + 1))
            open_items = (item for item in history.open_items() if is_in_the_inbox(s, history, item))
            always.update(
                _of_item(history, item) for item in open_items if shown.is_current or item.origin.stands_alone
            )
    listed = {*sorted(recent)[-count:], *always}
    names = {each.name for each in listed}
    with s.history.frozen() as history:
        linked = history.summaries([other for item, other in links if item in names and other not in names])
        listed.update(_of_item(history, item) for item in linked.values() if item.origin.stands_alone)
    by_name = {each.name: each.stamp for each in sorted(listed)}
    return [{"name": name, "stamp": stamp} for name, stamp in by_name.items()], count < min(len(recent), MOST_ENTRIES)


def has_message_since(s: Context, seconds: float) -> bool:
    return any(
        event.at > seconds and event.data.get("kind") == "words" for event in s.history.conversation(s.agent.name, 20)
    )


def is_in_the_inbox(s: Context, history: History, item: Item) -> bool:
    """Return whether this agent's inbox shows the item.

    From another home it shows only the proxies' calls. A layer's own items, such as the cost optimizer's, are left out,
    because that layer shows them as its own cards.
    """
    if history.home != s.history.home:
        return bool(item.owner)
    if item.agent == s.agent.name:
        return True
    agent = history.agent(item.agent)
    return s.agent.name == MAIN and bool(agent and agent.in_team)


def _own(s: Context, history: History, shown: Shown, count: int) -> Iterator[_Entry]:
    """Yield the conversation's own entries, and the items of the tasks that it has delegated."""
    events = history.conversation(s.agent.name, count, shown.name)
    for id in history.family(shown.name)[1:][-count:] if s.agent.name == MAIN else ():
        if worker := history.task(id):
            events += [event for event in history.conversation(worker.agent, count, id) if event.item]
    yield from (_of_note(event) for event in events if not event.item)
    items = history.summaries([event.item for event in events if event.item])
    yield from (_of_item(history, item) for item in items.values())


def _of_others(s: Context, history: History, shown: Shown, count: int) -> Iterator[_Entry]:
    """Yield the recently decided items of other agents and of proxies, whatever their tasks."""
    since = max(time.time() - OTHERS_SECONDS, shown.task.at if shown.task and shown.task.text else 0)
    kinds = (Kind.PROPOSED, Kind.APPROVED, Kind.DISCARDED)
    ids = {event.item or "" for kind in kinds for event in history.events(kind, last=count) if event.at > since}
    for item in history.summaries(list(ids)).values():
        if (item.owner or item.agent != s.agent.name) and is_in_the_inbox(s, history, item):
            yield _of_item(history, item)


def _of_the_chat(s: Context, history: History, count: int) -> Iterator[_Entry]:
    events = history.conversation(s.agent.name, count, s.agent.chat) if s.agent.chat else []
    for event, after in itertools.zip_longest(events, events[1:]):
        has_a_reply = after.data["kind"] == "reply" if after else history.is_chatting(s.agent.name)
        is_unanswered = event.data["kind"] != "reply" and not has_a_reply
        yield _of_note(event, UNANSWERED if is_unanswered else "0")


def _of_note(event: Event, stamp: str = "0") -> _Entry:
    return _Entry((event.at, event.id), f"{NOTE}{event.id:012}", stamp)


def _of_item(history: History, item: Item) -> _Entry:
    decisions = history.events(Kind.APPROVED, Kind.DISCARDED, item=item.id, last=1)
    at = decisions[0].at if decisions else item.at
    stamp = str(item.version)
    if item.status in (PENDING, RUNNING, UNKNOWN):
        is_spent = item.status == PENDING and history.why_spent(item)
        stamp += f" {'spent' if is_spent else item.status} {item.mark.get('call', '')}"
        if not item.is_awaited:
            stamp += " unawaited"
        if history.waits_for_the_person(item):
            stamp += " waits"
    if item.status == PENDING:
        at = math.inf
    return _Entry((at, item.at), item.id, stamp)
