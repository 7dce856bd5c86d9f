"""A decision on an owned item goes to the process that owns it. If that has died, the item is withdrawn."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from mirrorbot.gate import owned
from mirrorbot.gate.home import Home
from mirrorbot.gate.inbox import RUNNING, UNKNOWN, Found
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.gate.running import in_doubt
from mirrorbot.lib import errors
from mirrorbot.lib.errors import Failed, GateClosed, MirrorError
from mirrorbot.lib.types import Json
from mirrorbot.store import history
from mirrorbot.store.state import UNDER_WAY


def hand_over(found: Found, request: Json, signature: Json, progress: Callable[[str], None] | None = None) -> str:
    """Have the owner approve or deny it. Returns the text for the person, or raises what the owner did."""
    from mirrorbot.lib import handover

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
