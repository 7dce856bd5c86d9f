"""An inbox is all that waits for the person in a union of homes: this one, its agents', and those that proxies share.

Looking never waits and saves nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from mirrorbot.data.text import brief
from mirrorbot.gate import audit
from mirrorbot.gate.items import CALLER, TARGET, Item, source_of
from mirrorbot.gate.parts import Parts
from mirrorbot.lib.errors import BadInput, MirrorError
from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json
from mirrorbot.store import agents, history, ids
from mirrorbot.store.state import UNDER_WAY
from mirrorbot.store.waiting_room import WaitingRoom

OWN = "(this home)"
WAITING, RUNNING, UNKNOWN, ORPHANED = "waiting", "running", "unknown", "orphaned"


class Found(NamedTuple):
    """An owned item, or an agent's."""

    parts: Parts
    """Those of its home."""
    record: Json
    phase: str
    is_awaited: bool = True

    @property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def name(self) -> str:
        """In its home's history."""
        return history.name_of(self.record)

    def as_json(self) -> Json:
        about = {
            "from": self.parts.settings.agent,
            **source_of(self.record),
            "to": self.record.get(TARGET),
            "awaited": self.is_awaited,
        }
        return {**Item.of(self.record).public(), **about}


def age(found: Found) -> float:
    """For sorting, oldest first."""
    return float(found.record.get("at", 0))


def homes(parts: Parts) -> list[Parts]:
    """A proxy that is given no home uses the shared one, so every inbox that was given none shows that too."""
    settings = parts.settings
    if settings.named_home or settings.agent != MAIN:
        return [parts, *beneath(parts)]
    linked = (place for home in settings.shared_homes for place in WaitingRoom(home, settings.keys).linked())
    places = [*({"home": home} for home in settings.shared_homes), *linked]
    others = [place for place in places if isinstance(place.get("home"), str) and place["home"] != settings.home]
    return [parts, *beneath(parts), *(parts.at(place["home"], place.get("workspace")) for place in others)]


def beneath(parts: Parts) -> list[Parts]:
    """Its agents' homes."""
    is_above = parts.settings.agent == MAIN and parts.has_the_team_layer
    return [parts.of_agent(name) for name in agents.names(parts.settings.home)] if is_above else []


def agents_items(parts: Parts) -> list[Found]:
    """Oldest first. No process owns these: whoever decides one runs it, in its agent's home."""
    found = []
    for home in beneath(parts):
        with suppress(MirrorError):  # `owned_items` warns of a damaged one
            saved, is_running = home.store.glance()
            if (started := saved["started"]) and CALLER not in started["item"]:
                found.append(Found(home, started["item"], RUNNING if is_running else UNKNOWN))
            found += [Found(home, saved["pending"], WAITING)] if saved["pending"] else []
    return sorted(found, key=age)


def owned_items(parts: Parts) -> list[Found]:
    """Oldest first. A damaged home hides only its own."""
    found: list[Found] = []
    for home in homes(parts):
        try:
            found += _owned_in(home)
        except MirrorError as error:
            if home is parts and not beneath(parts):
                raise
            parts.warn_once(str(error))
    return sorted(found, key=age)


def find(parts: Parts, id: str, among: Callable[[Parts], list[Found]] = owned_items) -> Found | None:
    matches = [each for each in among(parts) if ids.names(id, each.id)]
    if len(matches) > 1:
        raise BadInput(f"{brief(id)} names several items; give more of the ID")
    return matches[0] if matches else None


def _owned_in(parts: Parts) -> Iterator[Found]:
    # Cards are read first: an item that starts meanwhile is then seen twice, and not missed.
    room = parts.store.waiting_room
    cards = {id: (owner, card) for owner, id in room.cards() if (card := room.card(owner, id))}
    saved, is_running = parts.store.glance()
    if (started := saved["started"]) and CALLER in started["item"]:
        cards.pop(started["item"]["id"], None)
        yield Found(parts, started["item"], RUNNING if is_running else UNKNOWN)
    for id, mark in saved.get(UNDER_WAY, {}).items():
        cards.pop(id, None)
        yield Found(parts, _marked_item(parts, id, mark), UNKNOWN if room.has_lost(mark) else RUNNING)
    present = set(filter(room.is_present, {owner for owner, _ in cards.values()}))
    for owner, card in cards.values():
        yield Found(parts, card["item"], WAITING if owner in present else ORPHANED, card["is_awaited"])


def _marked_item(parts: Parts, id: str, mark: Json) -> Json:
    entry = audit.read(parts.store.history, mark["name"], {"pending": None, "started": None})
    stand_in = {"id": id, "command": {"cmd": mark["cmd"]}, "text": mark["title"], "steps": [], "via": "proxy"}
    return {**stand_in, **(entry.item.record if entry else {}), CALLER: mark["from"]}
