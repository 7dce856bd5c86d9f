"""Deciding on one item with keys, as `drive` and `inbox --watch` both do."""

import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from mirrorbot.gate.items import Item
from mirrorbot.lib.errors import BadInput, MirrorError
from mirrorbot.lib.types import Json
from mirrorbot.ui import cards, terminal
from mirrorbot.ui.cli import call_numbers
from mirrorbot.ui.keyboard import Keyboard


def choose(
    keyboard: Keyboard,
    item: Json,
    struck: Sequence[int],
    frame: tuple[str, str, str],
    until: Callable[[], bool] | None = None,
) -> str:
    """`frame` is what stands above the card, what stands below it, and the keys, as in `[a]pprove`."""
    above, below, labels = frame
    whole = cards.pending(item, struck)
    card, footer = cards.folded(whole, "[v]iew shows all"), cards.footer(item, struck)
    labels += "  [x] strike out" * (cards.count_of(item) > 1) + "  [v]iew all" * (card != whole)
    keys = "".join(re.findall(r"\[(\w)\]", labels))
    key = keyboard.choose(f"{above}{card}{footer}{below}{labels}", keys, until)
    while key == "v":
        key = keyboard.choose(f"{whole}{footer}{below}{labels}", keys, until)
    return key


def reason(keyboard: Keyboard) -> str | None:
    return keyboard.line("reason (Enter for none, Ctrl-D to go back): ")


def strike_out(keyboard: Keyboard, bot: Any, id: str, struck: list[int]) -> list[int]:
    prompt = "calls to strike out, as in 2,5-7 (`none` puts all back, Enter goes back): "
    while (typed := keyboard.line(prompt)) and (pending := bot.read(lambda s: s.state["pending"])):
        try:
            numbers = [] if typed.lower() == "none" else [*struck, *call_numbers(typed)]
            return sorted(Item.of(pending).struck_out(numbers)) if pending["id"] == id else []
        except BadInput as error:
            terminal.error(error.line)
    return struck


def show(result: str) -> None:
    headline, _, rest = cards.results(result).partition("\n")
    terminal.write(sys.stdout, headline, terminal.BOLD)
    if rest:
        terminal.write(sys.stdout, rest, cards.styles())


def show_error(error: MirrorError) -> None:
    if error.report:
        show(error.report)
    terminal.error(error.line)
