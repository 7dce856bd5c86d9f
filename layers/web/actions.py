"""What the page's buttons do. As in `drive`, a decision or a message buys one call of the model."""

from collections.abc import Callable
from contextlib import suppress

from . import advice, alerts, api, entries, view
from .alerts import Alerts
from .api import Action
from .asking import Asking
from mirrorbot import Json
from mirrorbot.data import strictjson
from mirrorbot.data.errors import BadInput, Failed, GateClosed, MirrorError
from mirrorbot.gate import offers, status
from mirrorbot.gate.home import Home
from mirrorbot.hints import TYPE_CHECKING, Any
from mirrorbot.plugin.verbs import BRAKE

if TYPE_CHECKING:
    from mirrorbot import Bot

_STALE = "things changed just before that, so nothing was done; look again"
ROUTES = (
    *(route for route in api.GATE if route[0] != "propose"),
    ("ask", Action()),
    ("cancel", Action()),
    ("offer", Action(("command",), ("id",))),
    ("press", Action(("key",), ("text",))),
    ("reset", Action()),
    ("halt", Action()),
    ("dismiss", Action(("id",))),
)


class Actions:
    def __init__(self, bot: "Bot", asking: Asking, shown: Alerts) -> None:
        self._bot, self._asking, self._alerts = bot, asking, shown
        self._halts = 0
        self.progress: dict[str, str] = {}
        """By ID: how far a running item has got."""
        self._made_by_a_control: str | None = None
        """The ID of an item such as an undo. Someone who takes a step back does not want the next one at once."""

    def run(self, name: str, body: Any) -> Json:
        api.require_keys(body, dict(ROUTES)[name])
        action: Callable[..., Json | None] = getattr(self, name)
        return action(**body) or {}

    def approve(self, id: str, skip: list[int] | None = None) -> None:
        halts, item, buys_a_call = self._halts, self._bot.read(lambda s: s.state["pending"]), self._buys_a_call(id)
        try:
            self._bot.approve(id, skip, progress=lambda text: self.progress.update({id: text}))
        except Failed:
            entry = self._bot.log(id)[-1]
            if entry["outcome"] != "failed":
                raise
            # The card shows the failure, and the model is told of it. But what was stopped waits for its person.
            if (item and item["steps"]) or all(call["outcome"] != "failed" for call in entry["calls"]):
                return
        finally:
            self.progress.pop(id, None)
        if buys_a_call and halts == self._halts:
            self._go_on()

    def deny(self, id: str, reason: str | None = None) -> None:
        buys_a_call = self._buys_a_call(id)
        self._bot.deny(id, reason)
        if buys_a_call:
            self._go_on()

    def resolve(self, id: str, outcome: str, at: Any = None) -> None:
        buys_a_call = self._buys_a_call(id)
        api.resolve(self._bot, id, outcome, at)
        if buys_a_call:
            self._go_on()

    def ask(self) -> None:
        offered = self._offers()
        if not self._bot.read(lambda s: view.can_ask(s, offered)):
            raise GateClosed(_STALE)
        self._asking.start()

    def cancel(self) -> None:
        self._asking.cancel()

    def offer(self, command: str | Json, id: str | None = None) -> None:
        """A person's own command, perhaps in the place of the pending item."""
        try:
            parsed = strictjson.parse(command) if isinstance(command, str) else command
        except strictjson.JsonError as error:
            raise BadInput(f"that is not valid JSON: {error}") from None
        self._bot.offer(parsed, replaces=id)
        self._asking.cancel()  # its reply would be dropped anyway

    def press(self, key: str, text: str = "") -> None:
        """Run a layer's verb with the arguments that its own control gives. Only `text` comes from the browser."""
        offer = next((each for each in self._offers() if each.key == key), None)
        if offer is None:
            raise GateClosed(_STALE)
        control, was_pending = offer.control, self._pending_id()
        report = self._bot.call(offer.verb, **{**control.arguments, **({control.typed: text} if control.typed else {})})
        if control.asks_model:
            self._go_on()
        elif (pending := self._pending_id()) not in (None, was_pending):
            self._made_by_a_control = pending
            self._asking.cancel()
        elif control.card or report["result"]:
            card = entries.of_card(control.about, control.card) if control.card else None
            note = {"kind": "verb", "label": control.label, "text": str(report["result"]), "card": card}
            self._bot.read(lambda s: s.history.add_note(note))

    def reset(self) -> None:
        self._asking.cancel()
        self._bot.reset()
        self._asking.problem = ""

    def halt(self) -> Json:
        self._halts += 1
        self._asking.cancel()
        try:
            text, kind = str(self._bot.call(BRAKE)["result"] or "halted"), alerts.HALTED
        except MirrorError as error:
            text, kind = f"Halt failed: {self._bot.settings.without_keys(str(error))}", alerts.NOT_HALTED
        return {"alert": self._alerts.add(advice.for_the_page(text), kind)}

    def dismiss(self, id: str) -> None:
        self._alerts.dismiss(id)

    def _buys_a_call(self, id: str) -> bool:
        return id != self._made_by_a_control and self._bot.read(lambda s: Home(s.parts).goes_on_after(id))

    def _go_on(self) -> None:
        self._asking.problem = ""
        if self._is_models_turn():
            self._asking.start(again_if=self._is_models_turn)

    def _is_models_turn(self) -> bool:
        with suppress(MirrorError):  # what was done stays done, and the page shows why it cannot go on
            offered = self._offers()
            return self._bot.read(lambda s: view.can_ask(s, offered)) and not status.is_at_goal(self._bot.status())
        return False

    def _offers(self) -> list[offers.Offer]:
        verbs = self._bot.verbs()
        return self._bot.read(lambda s: offers.gather(s, verbs))[0]

    def _pending_id(self) -> str | None:
        return self._bot.read(lambda s: s.state["pending"] and str(s.state["pending"]["id"]))
