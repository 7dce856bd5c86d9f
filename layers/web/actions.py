"""What the page's buttons do. As in `drive`, a decision or a message leads to one call of the model.

Each action gets the Bot of the agent that the tab shows; a decision, that of the agent which holds its item.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from . import alerts, api, entries, remedies
from .alerts import Alerts
from .api import Action
from .speaking import Speaking
from mirrorbot import BadInput, Driver, Failed, GateClosed, Json, MirrorError
from mirrorbot.lib import strictjson
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import Offer
from mirrorbot.plugin.verbs import BRAKE

if TYPE_CHECKING:
    from mirrorbot import Bot

_STALE = "things changed just before that, so nothing was done; look again"
ROUTES = (
    *(route for route in api.GATE if route[0] != "propose"),
    ("ask", Action()),
    ("cancel", Action()),
    ("hush", Action()),
    ("offer", Action(("command",), ("id",))),
    ("press", Action(("key",), ("text", "values"))),
    ("reset", Action()),
    ("halt", Action()),
    ("dismiss", Action(("id",))),
)


class Actions:
    def __init__(self, driver: Driver, shown: Alerts) -> None:
        self._driver, self._alerts = driver, shown
        self._halts = 0
        self.progress: dict[str, str] = {}
        """By ID: how far a running item has got."""
        self.speaking = defaultdict[str, Speaking](Speaking)
        """By agent."""
        self._made_by_a_control: dict[str, str] = {}
        """By agent, the ID of an item that a button has made. The model is not asked after it."""

    def run(self, bot: "Bot", name: str, body: Any) -> Json:
        api.require_keys(body, dict(ROUTES)[name])
        action: Callable[..., Json | None] = getattr(self, name)
        return action(bot.holder_of(body["id"]) if name in dict(api.GATE) else bot, **body) or {}

    def approve(self, bot: "Bot", id: str, skip: list[int] | None = None) -> None:
        halts = self._halts
        try:
            bot.approve(id, skip, progress=lambda text: self.progress.update({id: text}))
        except Failed:
            if bot.log(id)[-1]["outcome"] not in ("failed", "stopped"):
                raise
            if not Driver.is_an_ordinary_failure(bot, id):  # the card shows it
                return
        finally:
            self.progress.pop(id, None)
        if halts == self._halts:
            self._go_on_after(bot, id)

    def deny(self, bot: "Bot", id: str, reason: str | None = None) -> None:
        bot.deny(id, reason)
        self._go_on_after(bot, id)

    def resolve(self, bot: "Bot", id: str, outcome: str, at: Any = None) -> None:
        api.resolve(bot, id, outcome, at)
        self._go_on_after(bot, id)

    def ask(self, bot: "Bot") -> None:
        if not Driver.turn_of(bot).can_ask:
            raise GateClosed(_STALE)
        self._driver.of(bot).start()

    def cancel(self, bot: "Bot") -> None:
        self._driver.of(bot).cancel()

    def hush(self, bot: "Bot") -> None:
        self.speaking[bot.agent].cancel()

    def offer(self, bot: "Bot", command: str | Json, id: str | None = None) -> None:
        """A person's own command, perhaps in the place of the pending item."""
        try:
            parsed = strictjson.parse(command) if isinstance(command, str) else command
        except strictjson.JsonError as error:
            raise BadInput(f"that is not valid JSON: {error}") from None
        bot.offer(parsed, replaces=id)
        self.cancel(bot)  # its reply would be dropped anyway

    def press(self, bot: "Bot", key: str, text: str = "", values: Json | None = None) -> None:
        """Run a layer's verb with its own control's arguments. Only text that it asks for comes from the browser."""
        offer = next((each for each in Driver.turn_of(bot).offers if each.key == key and each.control.label), None)
        if offer is None:
            raise GateClosed(_STALE)
        control, was_pending = offer.control, _pending_id(bot)
        typed = {field.argument: (values or {}).get(field.argument, "") for field in control.fields}
        verb = partial(
            bot.call, offer.verb, **{**control.arguments, **typed, **({control.typed: text} if control.typed else {})}
        )
        if control.streams:
            return self.speaking[bot.agent].start(verb)
        report = verb()
        self._driver.wake(bot, report.get("wakes") or () if offer.row else ())
        if control.asks_model:
            self._driver.go_on(bot)
        elif not offer.row:  # its panel shows what came of it
            self._tell_of(bot, offer, report, was_pending)
        return None

    def reset(self, bot: "Bot") -> None:
        self.cancel(bot)
        bot.reset()
        self._driver.of(bot).error = None
        self._driver.wake(bot, ())

    def halt(self, bot: "Bot") -> Json:
        self._halts += 1
        self._driver.cancel()
        try:
            text, kind = str(bot.call(BRAKE)["result"] or "halted"), alerts.HALTED
        except MirrorError as error:
            text, kind = f"Halt failed: {bot.settings.without_keys(remedies.worded(error))}", alerts.NOT_HALTED
        return {"alert": self._alerts.add(text, kind)}

    def dismiss(self, bot: "Bot", id: str) -> None:
        self._alerts.dismiss(id)

    def _tell_of(self, bot: "Bot", offer: Offer, report: Json, was_pending: str | None) -> None:
        control = offer.control
        if (pending := report.get("pending")) and pending["id"] != was_pending:
            holder = bot.holder_of(pending["id"])
            self._made_by_a_control[holder.agent] = pending["id"]
            self.cancel(holder)
        elif control.card or report["result"]:
            card = entries.of_card(control.about, control.card) if control.card else None
            bot.read(partial(_add_note, control.label, str(report["result"]), card))

    def _go_on_after(self, bot: "Bot", id: str) -> None:
        if id != self._made_by_a_control.get(bot.agent):
            self._driver.after_decision(bot, id)


def _add_note(label: str, text: str, card: Json | None, s: Context) -> None:
    with s.store.transaction() as tx:
        tx.add_note(s.agent.name, "verb", label, text, card=card)


def _pending_id(bot: "Bot") -> str | None:
    return bot.read(lambda s: s.pending.id if s.pending else None)
