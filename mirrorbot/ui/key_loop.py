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
from mirrorbot.ui.keyboard import GONE, Keyboard, is_available


class Card(NamedTuple):
    """An item as it is shown on the screen."""

    item: Json
    bot: Any
    """The Bot through which the item is decided."""
    above: str
    below: str = ""
    keys: str = ""
    """The menu entries that a subclass adds, as in `[e]dit`. These come after `[d]eny`, and `last_keys` at the end."""
    last_keys: str = ""


class KeyLoop:
    """Shows each pending item and takes a key for it.

    A subclass says which items are pending, and what happens between them. A method that returns text ends the loop,
    and `run` returns that text.
    """

    def __init__(self, bot: Any, keyboard: Keyboard) -> None:
        self.bot, self.keyboard = bot, keyboard
        self._put_off = Counter[str]()
        self._struck: dict[str, list[int]] = {}
        self._on_the_screen = ""
        """The latest card. While it stays the same, only its keys are shown again."""
        self._objections: dict[str, str] = {}
        """Why an approval was refused, by item ID. It is shown below the item, since the item may fill the screen."""

    def run(self) -> str:
        while True:
            waiting = sorted(self.waiting(), key=lambda id: self._put_off[id])
            last_message = self._decide(waiting[0], len(waiting) - 1) if waiting else self.idle()
            if last_message is not None:
                return last_message

    def waiting(self) -> list[str]:
        """Return the IDs of the items to decide on, oldest first."""
        raise NotImplementedError

    def card(self, id: str, struck: list[int]) -> Card | None:
        """Return an item's card, or None if the item is no longer pending."""
        raise NotImplementedError

    def idle(self) -> str | None:
        """Called while nothing is pending."""
        raise NotImplementedError

    def on_key(self, key: str, card: Card, struck: list[int]) -> str | None:
        """Handle `q`, or a key that a subclass has added."""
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
                self._struck[id] = self._strike_out(card, struck)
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
        if cards.count_of(card.item) > 1:
            labels.append("[x] strike out")
        if "\n" in whole:
            labels.append("[v]iew")
        menu = "  ".join(filter(None, [*labels, card.last_keys]))
        below = f"{cards.footer(card.item, struck)}{self._objections.pop(id, '')}\n{card.below}{menu}"
        text = f"{card.above}{cards.folded(cards.above_its_footer(card.item, struck), '[v]iew shows all')}"
        if self._on_the_screen == whole and cards.is_long(card.item):
            text = first_line(whole)
        self._on_the_screen = whole
        keys = "".join(re.findall(r"\[(\S)\]", menu))
        more = f"({others} more waiting) " if others else ""
        return self.keyboard.choose(f"\n{more}{text}{below}", keys, until=lambda: id not in self.waiting())

    def _strike_out(self, card: Card, struck: list[int]) -> list[int]:
        id, prompt = card.item["id"], "calls to strike out, as in 2,5-7 (`none` puts all back, Enter goes back): "
        while (typed := self.keyboard.line(prompt)) and (item := card.bot.read(lambda s: s.history.item(id))):
            try:
                numbers = [] if typed.strip().lower() == "none" else [*struck, *call_numbers(typed)]
                return sorted(item.struck_out(numbers))
            except BadInput as error:
                terminal.error(error.line)
        return struck


class Watch(KeyLoop):
    """The loop of `inbox --watch`: it shows each item of the inbox as it arrives, and never asks a model."""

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
    return is_available() and terminal.has_stdout() and not bot.read(lambda s: s.lasting)


def decided_at_once(bot: Any, offered: Json) -> Report:
    """For a verb that has made a person's own item pending: on a terminal, show the item and let them decide now."""
    if not (is_interactive(bot) and offered.get("pending")):
        return Report(offered["result"], {}, offered)
    with Keyboard() as keyboard:
        last_message = _OneItem(bot, keyboard, offered["pending"]).run()
    return Report(last_message, {} if last_message else {"next_step": ""})


def show(result: str) -> None:
    """Print the result of a decision. A follow-up item is left out, since it is about to get a card of its own."""
    headline, _, rest = cards.results(cards.split_off_the_follow_up(result)[0]).partition("\n")
    terminal.write(sys.stdout, headline, terminal.BOLD, wraps=True)
    if rest:
        terminal.write(sys.stdout, rest, cards.styles(), wraps=True)
