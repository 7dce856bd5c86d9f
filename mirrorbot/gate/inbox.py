"""An inbox is all that waits for the person in a union of homes: this one, its agents', and those that proxies share.

Looking never waits and saves nothing. A decision on an owned item is handed to its owner.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from mirrorbot import Json
from mirrorbot.data import errors
from mirrorbot.data.errors import BadInput, Failed, GateClosed, MirrorError
from mirrorbot.data.settings import MAIN
from mirrorbot.data.text import brief
from mirrorbot.disk import agents, history, ids
from mirrorbot.disk.state import UNDER_WAY
from mirrorbot.disk.waiting_room import WaitingRoom
from mirrorbot.gate import audit, owned
from mirrorbot.gate.home import Home
from mirrorbot.gate.items import CALLER, TARGET, Item, source_of
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.gate.running import in_doubt
from mirrorbot.hints import NamedTuple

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


# Deciding


def hand_over(found: Found, request: Json, signature: Json, progress: Callable[[str], None] | None = None) -> str:
    """Have the owner approve or deny it. Returns the text for the person, or raises what the owner did."""
    from mirrorbot.process import handover

    def on_news(news: Json) -> None:
        if progress:
            progress(news["progress"])

    if found.phase == UNKNOWN:
        raise in_doubt(found.record)
    if found.phase == RUNNING:
        raise GateClosed(f"{found.id} is running; wait for it to end")
    room, owner = found.parts.store.waiting_room, found.record[owned.OWNER]
    try:
        if address := room.address_of(owner):
            signed = {**request, "id": found.id, "signature": signature}
            return _from_answer(handover.ask(address, signed, on_news))
    except handover.Unreachable:
        if room.address_of(owner):
            raise Failed(
                f"the owner of {found.id} does not answer, and may be suspended; nothing was decided"
            ) from None
    except handover.CutOff:
        _require_that_nothing_began(found)
    clear_away_the_dead(found.parts)
    raise GateClosed(f"{found.id} is withdrawn, since the process that offered it has ended")


def _require_that_nothing_began(found: Found) -> None:
    store = found.parts.store
    if _is_marked(store.load(), found.id):
        raise in_doubt(found.record)
    if _is_decided(store.history.records(found.name)):
        raise Failed(f"the owner of {found.id} ended just then; `log {found.id}` shows what came of it")


def _is_marked(state: Json, id: str) -> bool:
    return id in state.get(UNDER_WAY, {}) or bool(state["started"] and state["started"]["item"]["id"] == id)


def _is_decided(records: list[Json]) -> bool:
    """An approval alone says nothing: it is written before the mark, without which nothing starts."""
    return any("call" in record or record.get("decision") in ("denied", "withdrawn") for record in records)


def as_answer(error: MirrorError) -> Json:
    kind = next(each.__name__ for each in type(error).__mro__ if each.__module__ == errors.__name__)
    return {"error": kind, "message": str(error), "report": error.report, "shown_above": error.shown_above}


def _from_answer(answer: Json) -> str:
    if "error" not in answer:
        return str(answer["result"])
    error: MirrorError = getattr(errors, answer["error"])(answer["message"])
    error.report, error.shown_above = answer["report"], answer["shown_above"]
    raise error


def clear_away_the_dead(parts: Parts) -> None:
    room = parts.store.waiting_room
    cards = room.cards()
    gone = {owner for owner in {*room.owners(), *dict(cards)} if not room.is_present(owner)}
    orphans = [(owner, id, room.card(owner, id)) for owner, id in cards if owner in gone]
    if orphans:
        record_withdrawals(parts, [card["item"] for _, _, card in orphans if card])
    for owner, id, _ in orphans:
        room.take_down(owner, id)
    for owner in gone:
        room.forget_owner(owner)


def record_withdrawals(parts: Parts, records: Iterable[Json]) -> None:
    """For the audit alone. They can never run, whether or not this is saved."""
    with suppress(MirrorError), Home(parts).writing(Operation) as s:
        for record in records:
            if not (_is_marked(s.state, record["id"]) or _is_decided(s.history.records(history.name_of(record)))):
                owned.discard(s, record, "withdrawn")
        s.commit()
