"""Keep the history under MIRROR_HISTORY_MB. A pruned item keeps only its headline and its decision."""

import shutil
from collections.abc import Callable
from contextlib import suppress

from mirrorbot.data.text import clip
from mirrorbot.lib.errors import BadInput, Broken, GateClosed
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.user_files import MIB
from mirrorbot.store.queries import History
from mirrorbot.store.records import KEEP, PINNED, Item, Kind
from mirrorbot.store.store import Store
from mirrorbot.store.transaction import Transaction

DEFAULT_MB = 1024
UNDOS_KEPT = 3  # the latest items that changed files are never pruned
_LARGE = 0.01  # of the limit
_SLACK = 0.1  # of the limit: pruning frees this much more than it must, so that it is seldom needed


def limit_in(settings: Settings) -> float:
    megabytes = settings.number("MIRROR_HISTORY_MB", 0, 10_000_000)
    return (DEFAULT_MB if megabytes is None else megabytes) * MIB


def keep_within_the_limit(store: Store, settings: Settings, size: int, warn: Callable[[str], None]) -> None:
    """Prune a history that has grown to `size` bytes, if that is too much."""
    with suppress(BadInput, Broken, GateClosed):  # `propose` reports a bad limit; the next commit tries again
        limit = limit_in(settings)
        if size > limit and choose(store.history, limit):
            with store.transaction() as tx:
                chosen = choose(tx, limit)
                lost = [item.id for item in chosen if can_be_undone(tx, item)]
                _prune(tx, chosen)
            if lost:
                warn(f"{named(lost)} can no longer be undone: the history passed MIRROR_HISTORY_MB")


def choose(history: History, limit: float, new_copies: int = 0) -> list[Item]:
    """Return the items to prune: the large ones first, and within each group the oldest first.

    With `new_copies`, choose as if one more item had already kept that many bytes for its undo.
    """
    excess = history.meta("size", 0) + new_copies - limit
    if excess <= 0:
        return []
    protected, chosen = _protected(history, UNDOS_KEPT - 1 if new_copies else UNDOS_KEPT), []
    large = history.sizes(over=limit * _LARGE)
    for id, size in large.items():
        if id not in protected and excess > -limit * _SLACK:
            chosen.append(id)
            excess -= size
    # Do not prune many small items just because a few large ones are protected.
    excess -= sum(large.get(id, 0) for id in protected) + (new_copies if new_copies > limit * _LARGE else 0)
    for id, size in history.sizes(over=0).items() if excess > 0 else ():
        if id not in protected and id not in large and excess > -limit * _SLACK:
            chosen.append(id)
            excess -= size
    return list(history.summaries(chosen).values())


def can_be_undone(history: History, item: Item) -> bool:
    return any(event.has_bulk for event in history.events(Kind.CHANGES, item=item.id))


def named(ids: list[str]) -> str:
    return ids[0] if len(ids) == 1 else f"{len(ids)} earlier items ({clip(', '.join(ids), 60)})"


def _prune(tx: Transaction, items: list[Item]) -> None:
    """Delete the items' files, then their bulk. If the commit then fails, undo reports that its copies are gone."""
    for item in items:
        shutil.rmtree(tx.folder_of(item), ignore_errors=True)
        tx.drop_bulk(item.id)


def _protected(history: History, undos: int) -> set[str]:
    protected = {agent.last_ran for agent in history.agents(with_queues=True).values() if agent.last_ran}
    for item in history.open_items():
        protected |= {item.id, *history.complete(item).record.get(KEEP, ())}
    return protected.union(history.latest_with_changes(undos), history.meta(PINNED, []))
