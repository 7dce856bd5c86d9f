"""The inbox: all that waits for the person, and how to find the item that an ID means.

It covers a home's own item, its agents', the owned items of this home and of the proxies' homes, and the cards that
layers' verbs offer. Reading it never waits, and saves nothing.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from mirrorbot.data.text import brief
from mirrorbot.gate import locking, status
from mirrorbot.gate.context import Context
from mirrorbot.gate.home import Home
from mirrorbot.lib.errors import LOOK_FIRST, BadInput, GateClosed, MirrorError, NothingToDecide, Remedy
from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json
from mirrorbot.plugin import controls, hooks, wording
from mirrorbot.plugin.controls import Offer
from mirrorbot.plugin.verbs import Verb
from mirrorbot.store import ids
from mirrorbot.store.records import PENDING, UNKNOWN, Item

OWN = "(this home)"


class Found(NamedTuple):
    home: Home
    """The view of the item's agent."""
    item: Item


@contextmanager
def taking(home: Home, id: str | None) -> Iterator[tuple[Context, Item]]:
    """Lock the agent's state, and yield its pending item. With no ID, it must have been pending at the start."""
    waiting = [item.id for item in home.store.history.open_items() if _is_own(home, item) and item.status == PENDING]
    if not waiting and not home.store.exists():
        Context(home)  # raises a more useful error if another program's state.json is there
        raise nothing_pending(home)
    with locking.deciding(home) as s:
        meant = "".join(waiting) if id is None else id
        # Loading the layers takes time, and an item proposed since the command started is one that nobody has seen.
        if id is None and home.via == "cli" and s.pending and home.settings.made_at < s.pending.at <= time.time():
            meant = ""
        yield s, pending_item(s, meant)


def pending_item(s: Context, id: str) -> Item:
    if s.pending and ids.names(id, s.pending.id):
        return s.pending
    if s.pending:
        meant = f"not {brief(id)}" if id else "which you have not named"
        raise GateClosed(f"the pending item is {s.pending.id}, {meant}", LOOK_FIRST)
    if (decided := s.history.find(id)) and decided.agent == s.agent.name:
        raise no_longer_waits(status.log_entry(s.history.complete(decided)))
    raise nothing_pending(s.home)


def item_in_doubt(s: Context, id: str | None) -> Item:
    """Return the item that `resolve` means: the one named, or else the one that holds up the agent."""
    named = s.history.find(id) if id else None
    if named and named.owner and named.agent == s.agent.name:
        if named.status != UNKNOWN:
            raise GateClosed(f"the outcome of {named.id} is not in doubt")
        return s.history.complete(named)
    if not s.in_flight:
        if other := next((found.item for found in _others(s.home) if found.item.status == UNKNOWN), None):
            raise GateClosed(
                f"the item in doubt is {other.id}, from {other.source.get('from')}", f"add `--id {other.id}`"
            )
        raise NothingToDecide(f"no outcome is unknown in {s.settings.home}, so there is nothing to resolve")
    if id is not None and not ids.names(id, s.in_flight.id):
        raise GateClosed(f"the item in doubt is {s.in_flight.id}, not {brief(id)}", LOOK_FIRST)
    return s.in_flight


def nothing_pending(home: Home) -> GateClosed:
    return NothingToDecide(f"nothing pending in {home.settings.home}", Remedy("`propose` asks for a command", "look"))


def no_longer_waits(entry: Json) -> GateClosed:
    reason = f", since {entry['reason']}" if entry["decision"] == "withdrawn" and entry["reason"] else ""
    return GateClosed(f"{entry['id']} no longer waits: it was {entry['decision']}{reason}")


def is_own(home: Home, id: str) -> bool:
    """Whether an ID is that of one of this agent's own items, open or not."""
    with suppress(BadInput):
        item = home.store.history.find(id)
        return bool(item and _is_own(home, item))
    return False


def find(home: Home, id: str) -> Found | None:
    """Return the open item with this ID, if it is another agent's or an owned one."""
    matches = [found for found in _others(home) if ids.names(id, found.item.id)]
    if len(matches) > 1:
        raise BadInput(f"{brief(id)} names several items", "give more of the ID")
    return matches[0] if matches else None


def listing(home: Home, verbs: Mapping[str, Verb]) -> Json:
    others = sorted(_others(home), key=lambda found: found.item.at)
    pending = Context(home).pending
    own = [{**pending.as_json(), "from": OWN, "awaited": True}] if pending else []
    cards = {offer.control.about: _card_as_item(offer) for offer in _on_cards(home, verbs)}
    waiting = [*own, *cards.values(), *(_as_json(found) for found in others if found.item.status == PENDING)]
    in_doubt = [_as_json(found) for found in others if found.item.status == UNKNOWN]
    return home.settings.keys.scrub({"inbox": waiting, "in_doubt": in_doubt})


def button_for(home: Home, verbs: Mapping[str, Verb], id: str, is_approval: bool) -> Offer | None:
    """Return the control that approves a layer's card (its main one) or denies it, or None if no card has this ID."""
    for entry in log(home, id, 1):  # it may have been decided in a home that the caller does not know of
        if entry["decision"] != PENDING:
            raise no_longer_waits(entry)
    ours = [offer for offer in _on_cards(home, verbs) if ids.names(id, offer.control.about)]
    fitting = [offer for offer in ours if offer.control.is_main == is_approval]
    if ours and len(fitting) != 1:
        remedy = Remedy(f"`show {id}` says what it is", "look")
        raise GateClosed(f"{id} cannot be {'approved' if is_approval else 'denied'}", remedy)
    return fitting[0] if ours else None


def log(home: Home, id: str | None, count: int) -> list[Json]:
    """Return the entry for an ID from any home in the inbox.

    Without an ID, return the agent's latest entries, or if it has none, those of the other agents and the proxies.
    """
    history = home.store.history
    if id is None and (own := history.latest_items(home.agent.name, count)):
        return [status.log_entry(history.complete(item)) for item in own]
    if id and (item := history.find(id)) and home.agent.name in (MAIN, item.agent):
        return [status.log_entry(history.complete(item, whole_outputs=True))]
    entries = []
    kept_apart = [home.at(folder, None) for folder in hooks.call(home.layers, "other_homes", None, home.settings)]
    for other in (home, *home.proxy_homes(), *kept_apart) if home.agent.name == MAIN else ():
        with suppress(MirrorError):  # the inbox warns of a damaged one
            history = other.store.history
            latest = (item for name in history.agents(with_queues=True) for item in history.latest_items(name, count))
            items = latest if id is None else filter(None, [history.find(id)])
            entries += [status.log_entry(history.complete(item, bool(id))) for item in items if item.source]
    return sorted(entries, key=lambda entry: entry["time"])[-count:]


def _is_own(home: Home, item: Item) -> bool:
    return item.agent == home.agent.name and not item.owner


def _others(home: Home) -> Iterator[Found]:
    """Yield the open items that are not this agent's own. A damaged proxy home is skipped with a warning."""
    history = home.store.history
    items = [item for item in history.open_items() if not _is_own(home, item)]
    sees_agents = home.agent.name == MAIN and any(item.agent != MAIN for item in items) and home.allows_agents
    agents = history.agents() if sees_agents else {}
    for item in items:
        if item.agent == home.agent.name:
            yield Found(home, item)
        elif item.agent in agents:
            yield Found(home.of_agent(agents[item.agent]), item)
    for other in home.proxy_homes():
        try:
            yield from (Found(other, item) for item in other.store.history.open_items() if item.owner)
        except MirrorError as error:
            home.warn_once(str(error))


def _as_json(found: Found) -> Json:
    item = found.home.store.history.complete(found.item)
    return {**item.as_json(), **item.source, "to": item.origin.target, "awaited": item.is_awaited}


def _on_cards(home: Home, verbs: Mapping[str, Verb]) -> list[Offer]:
    with suppress(MirrorError):  # a broken layer must not hide the rest
        return [offer for offer in controls.gather(Context(home), verbs)[0] if offer.control.card]
    return []


def _card_as_item(offer: Offer) -> Json:
    text = "\n".join(map(wording.of_call, offer.control.card))
    return {
        "id": offer.control.about,
        "command": None,
        "steps": [],
        "text": text,
        "from": f"({offer.layer})",
        "awaited": True,
    }
