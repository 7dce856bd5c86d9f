"""What the page's buttons do. As in `drive`, a decision or a message triggers one model call.

An action gets the Bot of the agent that the tab shows. A decision gets the Bot of the agent that holds the item.
"""

import base64
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import partial
from typing import Any

from . import alerts, api, conversation, entries, remedies
from .alerts import Alerts
from .api import BodyKeys
from .speaking import Speaking
from mirrorbot import BadInput, Bot, Driver, Failed, GateClosed, Json, MirrorError, OutcomeUnknown
from mirrorbot.data.text import brief
from mirrorbot.lib import strictjson
from mirrorbot.lib.settings import FROM_A_FLAG
from mirrorbot.model import parallel
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import CHAT, Attachment, Offer, Screen
from mirrorbot.plugin.verbs import BRAKE

_STALE = "things changed just before that, so nothing was done; look again"
# A browser opens only six connections to one server. So a long approval is answered early, or it could hold up Halt.
ANSWER_SECONDS = 2
ROUTES = (
    ("approve", BodyKeys(("id",), ("skip", "comments"))),
    *(route for route in api.GATE if route[0] in ("deny", "resolve")),
    ("ask", BodyKeys()),
    ("cancel", BodyKeys()),
    ("hush", BodyKeys()),
    ("offer", BodyKeys(("command",), ("id",))),
    ("press", BodyKeys(("key",), ("text", "values", "files", "task"))),
    ("use_model", BodyKeys(("name",))),
    ("take_screen", BodyKeys(("is_taken",))),
    ("use_screen", BodyKeys(("command",))),
    ("reset", BodyKeys()),
    ("halt", BodyKeys()),
    ("dismiss", BodyKeys(("id",))),
)


class Actions:
    def __init__(self, driver: Driver, shown: Alerts) -> None:
        self._driver, self._alerts = driver, shown
        self._halts = 0
        self.progress: dict[str, str] = {}
        """The progress text of each item that this server is running, by its ID."""
        self.speaking = defaultdict[str, Speaking](Speaking)
        """The streaming verb of each agent, by the agent's name."""
        self._made_by_a_control: dict[str, str] = {}
        """By agent, the ID of the latest item that a button has created. Deciding it triggers no model call."""

    def run(self, bot: Bot, name: str, body: Any) -> Json:
        api.require_keys(body, dict(ROUTES)[name])
        self._alerts.after_any_act()
        action: Callable[..., Json | None] = getattr(self, name)
        return action(bot.holder_of(body["id"]) if name in dict(api.GATE) else bot, **body) or {}

    def approve(self, bot: Bot, id: str, skip: list[int] | None = None, comments: str = "") -> None:
        """Run the item in a thread, and wait briefly for it. `comments` are sent to the model once it has run."""
        self._alerts.after_an_approval()
        outcome = parallel.start(partial(self._approve, bot, id, skip, comments))
        if futures.wait([outcome], ANSWER_SECONDS).done:
            outcome.result()  # raises the approval's error, if it had one
        else:
            outcome.add_done_callback(self._warn_of_a_late_error)

    def _approve(self, bot: Bot, id: str, skip: list[int] | None, comments: str) -> None:
        halts, goes_on = self._halts, True
        self.progress.setdefault(id, "")
        try:
            bot.approve(id, skip, progress=lambda text: self.progress.update({id: text}))
        except Failed:
            if bot.log(id)[-1]["outcome"] not in ("failed", "stopped"):
                raise
            goes_on = Driver.is_an_ordinary_failure(bot, id)  # the card shows the failure
        finally:
            self.progress.pop(id, None)
        if comments:
            self._send_comments(bot, comments)
        if goes_on and halts == self._halts:
            self._go_on_after(bot, id, has_spoken=bool(comments))

    def _send_comments(self, bot: Bot, comments: str) -> None:
        """Send the comments as if they were typed in the box. If that fails, show them so that they are not lost."""
        try:
            for offer in Driver.turn_of(bot).offers:
                control = offer.control
                if control.typed and control.is_main and (control.is_awaited or not control.about):
                    bot.call(offer.verb, **{**control.arguments, control.typed: comments})
                    return
            raise GateClosed("no task is there to take them")
        except MirrorError as error:
            bot.read(partial(_add_note, f"Your comments were not sent: {remedies.worded(error)}", comments, None))

    def _warn_of_a_late_error(self, outcome: "futures.Future[None]") -> None:
        if (error := outcome.exception()) and not isinstance(error, OutcomeUnknown):  # its card shows that one
            self._alerts.warn(remedies.worded(error))

    def deny(self, bot: Bot, id: str, reason: str | None = None) -> None:
        bot.deny(id, reason)
        self._go_on_after(bot, id)

    def resolve(self, bot: Bot, id: str, outcome: str, at: Any = None) -> None:
        api.resolve(bot, id, outcome, at)
        self._go_on_after(bot, id)

    def ask(self, bot: Bot) -> None:
        if not Driver.turn_of(bot).can_ask:
            raise GateClosed(_STALE)
        self._driver.of(bot).start()

    def cancel(self, bot: Bot) -> None:
        self._driver.of(bot).cancel()

    def hush(self, bot: Bot) -> None:
        self.speaking[bot.agent].cancel()

    def offer(self, bot: Bot, command: str | Json, id: str | None = None) -> Json:
        """Propose the person's own command. With `id`, it replaces that pending item."""
        try:
            parsed = strictjson.parse(command) if isinstance(command, str) else command
        except strictjson.JsonError as error:
            raise BadInput(f"that is not valid JSON: {error}") from None
        pending = bot.offer(parsed, replaces=id).get("pending") or {}
        self.cancel(bot)  # its reply would be dropped anyway
        return {"id": pending.get("id")}

    def press(
        self,
        bot: Bot,
        key: str,
        text: str = "",
        values: Json | None = None,
        files: Sequence[Json] = (),
        task: str = "",
    ) -> Json | None:
        """Run the verb of the control with this key. The browser supplies only the arguments that the control asks for.

        `task` is the conversation that the tab shows.
        """
        offer = _offer_with(bot, key, task)
        control, was_pending = offer.control, _pending_id(bot)
        given: Json = {field.argument: (values or {}).get(field.argument, "") for field in control.fields}
        if control.typed:
            given[control.typed] = text
        if files:
            if not control.files:
                raise BadInput(f"\u201c{control.label}\u201d takes no files")
            given[control.files] = [_attachment(file) for file in files]
        verb = partial(bot.call, offer.verb, **{**control.arguments, **given})
        if control.streams:
            before = bot.read(_latest_entry)
            self.speaking[bot.agent].start(verb, control.about == CHAT, lambda: bot.read(_latest_entry) != before)
            return None
        report = verb()
        if control.only_shows:
            return {"text": report["result"]}
        to_wake = report.get("wakes") if offer.row else None
        self._driver.wake(bot, to_wake or ())
        if control.asks_model:
            self._driver.go_on(bot)
        elif not offer.row:  # a row's own panel shows the result
            self._record_result(bot, offer, report, was_pending)
        return None

    def use_model(self, bot: Bot, name: str) -> None:
        """Switch the model as `--model` would, for as long as the server runs."""
        if len(name.split()) != 1 or not name.isprintable() or len(name) > 200:
            raise BadInput(f"a model's name is one word, not {brief(name)}")
        bot.settings.override(FROM_A_FLAG, MIRROR_MODEL=name.strip())

    def take_screen(self, bot: Bot, is_taken: bool) -> None:
        if is_taken:
            screen_of(bot).take()
        else:
            screen_of(bot).give_back(bot)

    def use_screen(self, bot: Bot, command: str | Json) -> None:
        screen_of(bot).use(command if isinstance(command, dict) else {})

    def reset(self, bot: Bot) -> None:
        self.cancel(bot)
        bot.reset()
        self._driver.of(bot).error = None
        self._driver.wake(bot, ())

    def halt(self, bot: Bot) -> Json:
        self._halts += 1
        halting = self._alerts.about_a_halt("Halting\u2026", alerts.HALTING)
        self._driver.cancel()
        try:
            text, kind = str(bot.call(BRAKE)["result"] or "halted"), alerts.HALTED
        except MirrorError as error:
            text, kind = f"Halt failed: {bot.settings.keys.scrub(remedies.worded(error))}", alerts.NOT_HALTED
        return {"alert": self._alerts.about_a_halt(text, kind, instead_of=halting)}

    def dismiss(self, bot: Bot, id: str) -> None:
        self._alerts.dismiss(id)

    def _record_result(self, bot: Bot, offer: Offer, report: Json, was_pending: str | None) -> None:
        """Remember an item that the verb has created, or else add the verb's result to the conversation."""
        control = offer.control
        if (pending := report.get("pending")) and pending["id"] != was_pending:
            holder = bot.holder_of(pending["id"])
            self._made_by_a_control[holder.agent] = pending["id"]
            self.cancel(holder)
        elif control.card or report["result"]:
            card = entries.of_card(control.about, control.card) if control.card else None
            bot.read(partial(_add_note, control.label, str(report["result"]), card))

    def _go_on_after(self, bot: Bot, id: str, has_spoken: bool = False) -> None:
        if id != self._made_by_a_control.get(bot.agent):
            self._driver.after_decision(bot, id)
        elif has_spoken:
            self._driver.go_on(bot)


def screen_of(bot: Bot) -> Screen:
    """Return the screen that a layer offers for watching and taking over."""
    screen: Screen | None = bot.read(lambda s: s.call("screen"))
    if not screen:
        raise GateClosed("the desktop has ended")
    return screen


def _offer_with(bot: Bot, key: str, task: str) -> Offer:
    verbs = bot.verbs()

    def offers(s: Context) -> list[Offer]:
        conversation.show(s, task)
        return Driver.turn_in(s, verbs).offers

    for offer in bot.read(offers):
        if offer.control.label and offer.key == key:
            return offer
    raise GateClosed(_STALE)


def _attachment(given: Json) -> Attachment:
    try:
        return Attachment(given["name"], base64.b64decode(given["base64"], validate=True))
    except ValueError:
        raise BadInput(f"{brief(given['name'])} is not in base64") from None


def _latest_entry(s: Context) -> list[int]:
    return [event.id for event in s.history.conversation(s.agent.name, 1)]


def _add_note(label: str, text: str, card: Json | None, s: Context) -> None:
    with s.store.transaction() as tx:
        tx.add_note(s.agent.name, "verb", label, text, card=card)


def _pending_id(bot: Bot) -> str | None:
    return bot.read(lambda s: s.pending.id if s.pending else None)
