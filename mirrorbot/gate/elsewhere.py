"""What the verbs do with an ID that is not the home's own: an owned item's, or that of a card of a layer's."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from mirrorbot.gate import audit, inbox, offers, owned, relaying, resolving, status, wording
from mirrorbot.gate.home import Home
from mirrorbot.gate.items import Item
from mirrorbot.gate.offers import Offer
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.lib.errors import BadInput, Failed, GateClosed, MirrorError
from mirrorbot.lib.types import Json
from mirrorbot.plugin.verbs import Verb
from mirrorbot.robot.pose import Pose
from mirrorbot.store import ids


class Elsewhere:
    """Each method that takes an ID returns None if nothing here has it."""

    def __init__(self, parts: Parts, verbs: Callable[[], Mapping[str, Verb]], call: Callable[..., Json]) -> None:
        self._parts, self._home, self._verbs, self._call = parts, Home(parts), verbs, call

    def listing(self) -> Json:
        found = sorted([*inbox.owned_items(self._parts), *inbox.agents_items(self._parts)], key=inbox.age)
        own = []
        with suppress(Failed):  # `owned_items` has named the damage
            pending = self._home.reading(Operation).state["pending"]
            own = [{**Item.of(pending).public(), "from": inbox.OWN, "awaited": True}] if pending else []
        cards = [_as_item(offer) for offer in {offer.control.about: offer for offer in self._on_cards()}.values()]
        return self._parts.settings.keys.scrub(
            {
                "inbox": [*own, *cards, *(each.as_json() for each in found if each.phase == inbox.WAITING)],
                "in_doubt": [each.as_json() for each in found if each.phase == inbox.UNKNOWN],
            }
        )

    def agent_holding(self, id: str) -> str | None:
        found = inbox.find(self._parts, id, among=inbox.agents_items)
        return found.parts.settings.agent if found else None

    def approve(self, id: str, skip: Iterable[int] | None, progress: Callable[[str], None] | None) -> Json | None:
        if found := inbox.find(self._parts, id):
            request = {"verb": "approve", "skip": sorted(Item.of(found.record).struck_out(skip or ()))}
            report = self._report(relaying.hand_over(found, request, self._signature(), progress))
            entry = audit.read(found.parts.store.history, found.name, {"pending": None, "started": None})
            return {**report, "last": entry and audit.as_last(entry)}
        return self._press(id, is_approval=True, skip=skip)

    def deny(self, id: str, reason: str | None) -> Json | None:
        if found := inbox.find(self._parts, id):
            return self._report(relaying.hand_over(found, {"verb": "deny", "reason": reason}, self._signature()))
        return self._press(id, is_approval=False)

    def resolve(self, id: str, outcome: str, at: Pose | None) -> Json | None:
        if not (found := inbox.find(self._parts, id)):
            return None
        if found.phase != inbox.UNKNOWN:
            raise GateClosed(f"the outcome of {found.id} is not in doubt")
        with Home(found.parts).writing(Operation) as s:
            is_the_homes = s.state["started"] and s.state["started"]["item"]["id"] == found.id
            return self._report(
                resolving.settle(s, outcome, at) if is_the_homes else owned.settle(s, found.id, outcome)
            )

    def log(self, id: str | None, count: int) -> list[Json]:
        """With no ID, the latest of the other homes."""
        found = inbox.find(self._parts, id) if id else None
        if found and found.phase in (inbox.WAITING, inbox.ORPHANED) and not audit.entries(found.parts.store, id, 1):
            return [audit.of_a_card(found.record, is_withdrawn=found.phase == inbox.ORPHANED)]
        others = []
        for home in inbox.homes(self._parts)[1:]:
            with suppress(MirrorError):  # the inbox warns of a damaged one
                others += audit.entries(home.store, id, count)
        for open_store in self._parts.declared("OWN_STORE"):
            with suppress(MirrorError):
                apart = audit.entries(open_store(self._parts.settings), id, count)
                others += [{**entry, "from": open_store.WHOSE} for entry in apart]
        return sorted((entry for entry in others if entry.get("from")), key=lambda entry: entry["time"])[-count:]

    def _press(self, id: str, is_approval: bool, skip: Iterable[int] | None = None) -> Json | None:
        """A card's main control approves it, and its other one denies it."""
        for entry in self.log(id, 1):  # decided in a home that the caller may not even know of
            if entry["decision"] != "pending":
                raise GateClosed(f"{entry['id']} no longer waits: it was {entry['decision']}")
        ours = [offer for offer in self._on_cards() if ids.names(id, offer.control.about)]
        fitting = [offer for offer in ours if offer.control.is_main == is_approval]
        if ours and len(fitting) != 1:
            raise GateClosed(f"{id} cannot be {'approved' if is_approval else 'denied'}; `show {id}` says what it is")
        if ours and skip:
            raise BadInput(f"{id} has no calls to skip")
        return self._call(fitting[0].verb, **fitting[0].control.arguments) if ours else None

    def _on_cards(self) -> list[Offer]:
        with suppress(MirrorError):  # a broken layer must not hide the rest
            offered, _ = offers.gather(self._home.reading(Operation), self._verbs())
            return [offer for offer in offered if offer.control.card]
        return []

    def _signature(self) -> Json:
        return Operation(self._parts, {}).journal.signature()

    def _report(self, result: str) -> Json:
        info: Json = {}
        with suppress(MirrorError):  # the work is done, whatever is wrong with this home
            saved, is_running = self._parts.store.glance()
            info = status.build(self._home.reading(Operation, saved), is_running)
        return {**info, "result": self._parts.settings.keys.scrub(result)}


def _as_item(offer: Offer) -> Json:
    text = "\n".join(map(wording.of_call, offer.control.card))
    return {
        "id": offer.control.about,
        "command": None,
        "steps": [],
        "text": text,
        "from": f"({offer.layer})",
        "awaited": True,
    }
