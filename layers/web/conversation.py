"""Which entries the conversation has, and in what order.

A poll lists only each entry's name and a stamp. A tab fetches an entry when its stamp is new to it. An item's name is
its ID, and its stamp is a plain number once it is over.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

from mirrorbot import Json
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin.context import Context
from mirrorbot.store.queries import History
from mirrorbot.store.records import PENDING, RUNNING, UNKNOWN, Event, Item, Kind

MOST_ENTRIES = 3000
OTHERS_SECONDS = 24 * 3600  # for how long the decided items of other agents and of proxies stay in the conversation
NOTE = "note-"  # starts the name of an entry that is no item; its event's ID follows


class _Entry(NamedTuple):
    at: float
    name: str
    stamp: str


def latest(s: Context, count: int) -> tuple[list[Json], bool]:
    """Return the entries, oldest first, and whether there are earlier ones. Open items are always listed."""
    recent, still_open = set[_Entry](), set[_Entry]()
    for history in (s.history, *s.other_histories):
        is_own_home = history.home == s.history.home
        with history.frozen() as frozen:
            own = frozen.conversation(s.agent.name, count + 1) if is_own_home else []
            others = _others(frozen, count + 1, is_own_home) if s.agent.name == MAIN else []
            recent.update(_entries(frozen, [*own, *others]))
            waiting = (item for item in frozen.open_items() if _is_shown(s, frozen, item, is_own_home))
            still_open.update(_of_item(frozen, item) for item in waiting)
    listed = sorted({*sorted(recent)[-count:], *still_open})
    return [{"name": each.name, "stamp": each.stamp} for each in listed], count < min(len(recent), MOST_ENTRIES)


def has_words_since(s: Context, seconds: float) -> bool:
    return any(
        event.at > seconds and event.data.get("kind") == "words" for event in s.history.conversation(s.agent.name, 20)
    )


def _others(history: History, count: int, is_own_home: bool) -> list[Event]:
    """The proposals of the team's other agents, or of another home's proxies."""
    since, queues = time.time() - OTHERS_SECONDS, _queues(history)
    events = [
        event for event in history.events(Kind.PROPOSED, last=count) if event.at > since and event.agent not in queues
    ]
    if is_own_home:
        return [event for event in events if event.agent != MAIN]
    items = history.summaries([event.item or "" for event in events])
    return [event for event in events if items[event.item or ""].owner]


def _is_shown(s: Context, history: History, item: Item, is_own_home: bool) -> bool:
    if not is_own_home:
        return bool(item.owner)
    return item.agent == s.agent.name or (s.agent.name == MAIN and item.agent not in _queues(history))


def _queues(history: History) -> list[str]:
    """A layer's own items, such as the cost optimizer's, show as its cards."""
    return [name for name, agent in history.agents(with_queues=True).items() if not agent.in_team]


def _entries(history: History, events: list[Event]) -> Iterator[_Entry]:
    yield from (_Entry(event.at, f"{NOTE}{event.id:012}", "0") for event in events if not event.item)
    yield from (
        _of_item(history, item) for item in history.summaries([each.item for each in events if each.item]).values()
    )


def _of_item(history: History, item: Item) -> _Entry:
    stamp = str(item.version)
    if item.status in (PENDING, RUNNING, UNKNOWN):
        is_spent = item.status == PENDING and history.why_spent(item)
        stamp += f" {'spent' if is_spent else item.status} {item.mark.get('call', '')}"
        stamp += "" if item.is_awaited else " unawaited"
    return _Entry(item.at, item.id, stamp)
