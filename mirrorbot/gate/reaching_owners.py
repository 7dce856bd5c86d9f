"""Send a decision to an item's owner, and clean up after the owners that have ended."""

import glob
import json
import os
from collections.abc import Callable
from contextlib import suppress

from mirrorbot.gate.home import Home
from mirrorbot.gate.inbox import Found
from mirrorbot.lib import errors, handover
from mirrorbot.lib.errors import Failed, GateClosed, MirrorError, Remedy
from mirrorbot.lib.types import Json
from mirrorbot.store import files, locks
from mirrorbot.store.queries import OWNER_HAS_ENDED
from mirrorbot.store.records import PENDING, RUNNING, UNKNOWN, WITHDRAWN, Item


def send_decision(found: Found, request: Json, progress: Callable[[str], None] | None = None) -> str:
    """Have an item's owner approve or deny it. Returns the text for the person, or raises what the owner did."""

    def on_news(news: Json) -> None:
        if progress:
            progress(news["progress"])

    home, item = found
    if item.status in (RUNNING, UNKNOWN):
        raise item.still_running() if item.status == RUNNING else item.in_doubt()
    try:
        if item.status == PENDING and (address := address_of(home, item.owner or "")):
            return _from_answer(handover.ask(address, {**request, "id": item.id}, on_news))
    except handover.Unreachable:
        if address_of(home, item.owner or ""):
            raise Failed(f"the owner of {item.id} does not answer, and may be suspended; nothing was decided") from None
    except handover.CutOff:
        (now,) = home.store.history.summaries([item.id]).values()
        if now.status in (RUNNING, UNKNOWN):
            raise now.in_doubt() from None
        if now.status not in (PENDING, WITHDRAWN):
            remedy = Remedy(f"`log {item.id}` shows what came of it", "look")
            raise Failed(f"the owner of {item.id} ended just then", remedy) from None
    clean_up_ended_owners(home)
    raise GateClosed(f"{item.id} is withdrawn, since {OWNER_HAS_ENDED}")


def address_of(home: Home, owner: str) -> Json | None:
    """Return an owner's address, or None if it has ended. Whoever can read that file can approve, so it is private."""
    path = home.store.history.lock_path(owner)
    data = files.read_bytes(f"{path}.address") if locks.is_held(f"{path}.owner") else None
    return dict(json.loads(data)) if data else None


def clean_up_ended_owners(home: Home) -> None:
    """Save the withdrawal of the items whose owners have ended, and remove those owners' files.

    Such items already show as withdrawn before this runs.
    """
    history = home.store.history
    record_withdrawals(home, [item for item in history.open_items() if item.status == WITHDRAWN], OWNER_HAS_ENDED)
    for path in glob.glob(os.path.join(glob.escape(history.lock_path("")), "*.address")):
        if not locks.is_held(lock := f"{path.removesuffix('.address')}.owner"):
            files.remove(path)
            files.remove(lock)


def record_withdrawals(home: Home, items: list[Item], reason: str) -> None:
    """Save withdrawals for the audit. Errors are ignored, since the items can never run either way."""
    if items:
        with suppress(MirrorError), home.store.transaction() as tx:
            for item in items:
                tx.discard(item, WITHDRAWN, reason)


def as_answer(error: MirrorError) -> Json:
    kind = next(each.__name__ for each in type(error).__mro__ if each.__module__ == errors.__name__)
    return {"error": kind, **{key: getattr(error, key) for key in ("cause", "remedy", "report", "shown_above")}}


def _from_answer(answer: Json) -> str:
    if "error" not in answer:
        return str(answer["result"])
    error: MirrorError = getattr(errors, answer["error"])(answer["cause"], Remedy(*answer["remedy"]))
    error.report, error.shown_above = answer["report"], answer["shown_above"]
    raise error
