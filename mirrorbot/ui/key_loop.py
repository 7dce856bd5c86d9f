"""The one loop in which a person decides on items with keys. `inbox --watch` is this, and `drive` builds on it."""

import re
import sys
from collections import Counter
from typing import Any, NamedTuple

from mirrorbot.data.text import first_line
from mirrorbot.lib.errors import BadInput, GateClosed, MirrorError
from mirrorbot.lib.types import Json
from mirrorbot.plugin.verbs import Report
from mirrorbot.store.records import PENDING
from mirrorbot.ui import cards, terminal, viewers
from mirrorbot.ui.cli import call_numbers
from mirrorbot.ui.keyboard import GONE, Keyboard, is_at_hand


class Card(NamedTuple):
    """An item as it stands on the screen."""

    item: Json
    bot: Any
    """The one that decides it."""
    above: str
    below: str = ""
    keys: str = ""
    """Those of a subclass, as in `[e]dit`."""
    last_keys: str = ""


class KeyLoop:
    """A subclass says what waits and what happens in between. A method that returns text ends the loop with it."""

    def __init__(self, bot: Any, keyboard: Keyboard) -> None:
        self.bot, self.keyboard = bot, keyboard
        self._put_off = Counter[str]()
        self._struck: dict[str, list[int]] = {}
        self._on_the_screen = ""
        """The latest card. While it stays the same, only its keys are shown again."""
        self._objections: dict[str, str] = {}
        """By ID: why an approval was turned down. It is shown below the item, which may fill the screen."""

    def run(self) -> str:
        while True:
            waiting = sorted(self.waiting(), key=lambda id: self._put_off[id])
            parting = self._decide(waiting[0], len(waiting) - 1) if waiting else self.idle()
            if parting is not None:
                return parting

    def waiting(self) -> list[str]:
        """The IDs of the items to decide on, oldest first."""
        raise NotImplementedError

    def card(self, id: str, struck: list[int]) -> Card | None:
        """None if it no longer waits."""
        raise NotImplementedError

    def idle(self) -> str | None:
        """Called while nothing waits."""
        raise NotImplementedError

    def on_key(self, key: str, card: Card, struck: list[int]) -> str | None:
        """For `q`, and for the keys of a subclass."""
        return "" if key == "q" else None

    def decided(self, card: Card, report: Json) -> None:
        show(report["result"])

    def failed(self, error: MirrorError, approved: Card | None = None) -> None:
        if error.report:
            show(error.report)
        terminal.error(error.line)

    def _decide(self, id: str, others: int) -> str | None:
        struck = self._struck.get(id, [])
        if not (card := self.card(id, struck)):
            return None
        key = self._choose(card, struck, others)
        try:
            if key == "a":
                with terminal.waiting("running") as say_how_far:
                    report = card.bot.approve(id, struck, progress=say_how_far)
                self.decided(card, report)
            elif key == "d":
                if (reason := self.keyboard.line("reason (Enter for none, Ctrl-D to go back): ")) is not None:
                    self.decided(card, card.bot.deny(id, reason))
            elif key == "x":
                self._struck = {id: self._strike_out(card, struck)}
            elif key == "v":
                viewers.page(cards.pending(card.item, struck), self.keyboard, self.bot.settings)
            elif key == "n":
                self._put_off[id] += 1
            elif key == GONE:
                terminal.write(sys.stdout, f"{id} no longer waits", terminal.DIM)
            else:
                return self.on_key(key, card, struck)
        except MirrorError as error:
            self.failed(error, card if key == "a" else None)
            if isinstance(error, GateClosed):
                self._objections = {id: f"\n{error.line}"}
        return None

    def _choose(self, card: Card, struck: list[int], others: int) -> str:
        id, whole = card.item["id"], cards.pending(card.item, struck)
        labels = ["[a]pprove", "[d]eny", card.keys, "[n]ext" if others else "", "[q]uit"]
        labels += ["[x] strike out" if cards.count_of(card.item) > 1 else "", "[v]iew" if "\n" in whole else ""]
        menu = "  ".join(filter(None, [*labels, card.last_keys]))
        below = f"{cards.footer(card.item, struck)}{self._objections.pop(id, '')}\n{card.below}{menu}"
        text = f"{card.above}{cards.folded(cards.above_its_footer(card.item, struck), '[v]iew shows all')}"
        if self._on_the_screen == whole and cards.is_long(card.item):
            text = first_line(whole)
        self._on_the_screen, keys = whole, "".join(re.findall(r"\[(\S)\]", menu))
        prompt = f"\n{f'({others} more waiting) ' if others else ''}{text}{below}"
        return self.keyboard.choose(prompt, keys, until=lambda: id not in self.waiting())

    def _strike_out(self, card: Card, struck: list[int]) -> list[int]:
        id, prompt = card.item["id"], "calls to strike out, as in 2,5-7 (`none` puts all back, Enter goes back): "
        while (typed := self.keyboard.line(prompt)) and (item := card.bot.read(lambda s: s.history.item(id))):
            try:
                return sorted(
                    item.struck_out([] if typed.strip().lower() == "none" else [*struck, *call_numbers(typed)])
                )
            except BadInput as error:
                terminal.error(error.line)
        return struck


class Watch(KeyLoop):
    """Each item of the inbox as it arrives. No model is asked."""

    def __init__(self, bot: Any, keyboard: Keyboard) -> None:
        super().__init__(bot, keyboard)
        self._items: dict[str, Json] = {}
        self._doubts_shown: set[str] = set()

    def waiting(self) -> list[str]:
        listing = self.bot.inbox()
        for item in listing["in_doubt"]:
            if item["id"] not in self._doubts_shown:
                self._doubts_shown.add(item["id"])
                terminal.write(sys.stdout, cards.doubt(item), terminal.YELLOW)
        self._items = {item["id"]: item for item in listing["inbox"]}
        return list(self._items)

    def card(self, id: str, struck: list[int]) -> Card:
        return Card(self._items[id], self.bot, f"{cards.source(self._items[id])}\n")

    def idle(self) -> str | None:
        key = self.keyboard.choose("nothing is waiting; [q]uit", "q", until=lambda: bool(self.waiting()))
        return "" if key == "q" else None


class _OneItem(KeyLoop):
    def __init__(self, bot: Any, keyboard: Keyboard, item: Json) -> None:
        super().__init__(bot, keyboard)
        self._item = item

    def waiting(self) -> list[str]:
        found = self.bot.read(lambda s: s.history.find(self._item["id"]))
        return [found.id] if found and found.status == PENDING else []

    def card(self, id: str, struck: list[int]) -> Card:
        return Card(self._item, self.bot, "")

    def idle(self) -> str:
        return ""

    def on_key(self, key: str, card: Card, struck: list[int]) -> str:
        return f"{card.item['id']} is still pending"

    def failed(self, error: MirrorError, approved: Card | None = None) -> None:
        if not self.waiting():
            raise error
        super().failed(error)


def is_interactive(bot: Any) -> bool:
    """Whether a person has typed this very command at a terminal."""
    return is_at_hand() and terminal.has_stdout() and not bot.read(lambda s: s.lasting)


def decided_at_once(bot: Any, offered: Json) -> Report:
    """For a verb that has made a person's own item pending: on a terminal, show it and take the key."""
    if not (is_interactive(bot) and offered.get("pending")):
        return Report(offered["result"], {}, offered)
    with Keyboard() as keyboard:
        parting = _OneItem(bot, keyboard, offered["pending"]).run()
    return Report(parting, {} if parting else {"next_step": ""})


def show(result: str) -> None:
    """An item that it has left pending is about to get a card of its own."""
    headline, _, rest = cards.results(cards.split_off_the_follow_up(result)[0]).partition("\n")
    terminal.write(sys.stdout, headline, terminal.BOLD, wraps=True)
    if rest:
        terminal.write(sys.stdout, rest, cards.styles(), wraps=True)
