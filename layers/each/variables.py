"""`${NAME}` in the prompt, `--include` and `--dst`. It is filled in one pass, so a value that holds one stays text."""

import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mirrorbot.data.text import brief, did_you_mean
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.tables import key_of

OF_A_FILE = ("SRC_NAME", "SRC_DIR", "SRC_EXT", "SRC_REL")
BUILT_IN = ("ITEM", "MODEL", "ROW", *OF_A_FILE)
_ABOUT_AN_ITEM = ("MODEL", "ROW", "SRC_NAME", "SRC_DIR", "SRC_EXT")
_VARIABLE = r"\$\$\{|(\.?)\$\{([^{}]*)\}"


class Item(NamedTuple):
    text: str
    number: int = 1
    file: str = ""
    """If the item is a file, its path relative to the folder."""
    cells: dict[str, str] | None = None
    """If the item is a table's row, its cells by column key."""
    headings: Sequence[str] = ()
    """The names of that table's columns, as they are written there."""
    picks_a_model: bool = False
    is_typed: bool = True
    """Whether it comes from the command line, rather than from a file, which anyone may have written."""

    @property
    def label(self) -> str:
        return brief(self.text, 100) if self.cells is None else f"row {self.number} ({brief(self.text, 40)})"


def names_in(template: str) -> list[str]:
    return [found[2] for found in re.finditer(_VARIABLE, template) if found[2] is not None]


def of_the_content(*templates: str) -> list[str]:
    """Return the variables that bring in the item or its cells, and not just its number or a part of its name."""
    return [name for each in templates for name in names_in(each) if name not in _ABOUT_AN_ITEM]


def before_the_first(template: str) -> str:
    """Return the text before the first variable."""
    return re.split(_VARIABLE, template, maxsplit=1)[0]


def filled(template: str, item: Item, model: str, spell: Callable[[str], str] = str) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found[2] is None:
            return "${"
        value = _value(found[2], item, model)
        return ("" if found[2] == "SRC_EXT" else found[1]) + spell(value)  # an ending brings its own dot

    return re.sub(_VARIABLE, value_of, template)


def _value(name: str, item: Item, model: str) -> str:
    stem, ending = os.path.splitext(os.path.basename(item.file))
    known = {"MODEL": model}
    if item.text or item.cells is not None:
        known.update(ITEM=item.text, ROW=str(item.number))
    if item.file:
        known.update(SRC_NAME=stem, SRC_DIR=os.path.dirname(item.file) or ".", SRC_EXT=ending, SRC_REL=item.file)
    if name in known:
        return known[name]
    if item.cells and key_of(name) in item.cells:
        return item.cells[key_of(name)]
    shown = f"${{{brief(name)[1:-1]}}}"
    if name in BUILT_IN:
        raise BadInput(f"{shown} needs a file, and {item.label} is none" if item.text else f"{shown} needs --each")
    guess, listed = did_you_mean(name, known), ", ".join(known)
    raise BadInput(f"{shown} is not a variable{guess}; there are {listed}. For that text, write ${shown}")
