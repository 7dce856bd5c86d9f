"""Read the pending candidate and what the searches have cost. slot.py changes them."""

import os

from mirrorbot import Json
from mirrorbot.lib.settings import MAIN, Settings
from mirrorbot.model import budget
from mirrorbot.store.queries import History
from mirrorbot.store.records import COST_QUEUE, PENDING, PRIVATE, Item
from mirrorbot.store.store import Store

_CORE_KEYS = ("command", "steps", "via", "layers", "by")


def base_path(settings: Settings) -> str:
    """Return the path that the names of the optimizer's own files start with."""
    named = settings.get("MIRROR_COST")
    return settings.locate(named) if named else os.path.join(settings.team_home, "cost_state.json")


def named_home(settings: Settings) -> str | None:
    """Return the home that MIRROR_COST names, or None if the optimizer's items are in the current home."""
    return f"{base_path(settings)}.d" if settings.get("MIRROR_COST") else None


def history_of(settings: Settings) -> History:
    return Store(named_home(settings) or settings.team_home, settings.keys).history


def pending_in(history: History) -> Item | None:
    waiting = (item for item in history.open_items() if (item.agent, item.status) == (COST_QUEUE, PENDING))
    return next(map(history.complete, waiting), None)


def status(settings: Settings) -> Json:
    with history_of(settings).frozen() as history:
        item = pending_in(history) if settings.agent == MAIN else None
        spent = history.state_of(COST_QUEUE).get("spent")
    record = item.record if item else {}
    shown = {key: value for key, value in record.items() if key not in _CORE_KEYS and not key.startswith(PRIVATE)}
    return {"pending": shown or None, "spent": spent or budget.no_usage()}


def targets(item: Json) -> list[str]:
    """Return the files that approving the item writes."""
    return [item["output"], *item.get("set_apart", {}).values()]


def which() -> dict[str, Json]:
    """Return the optional ID argument of the verbs that decide a candidate."""
    return {"id": {"nargs": "?", "metavar": "ID", "help": "only if this is the pending candidate"}}
