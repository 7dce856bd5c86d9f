"""What a Word document's text inherits from its styles, and the numbers that Word draws in front of list items."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from mirrorbot.lib.office import attribute

LEVELS = 9
LARGEST_SPELLED = 4000  # a larger number is given in digits
_ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl")),
    *((10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)


def _value(element: Element | None, path: str) -> str:
    return attribute(None if element is None else element.find(path), "val")


class Styles:
    def __init__(self, trees: list[Element]) -> None:
        self.by_id = {attribute(style, "styleId"): style for tree in trees for style in tree.iterfind("{*}style")}

    def of_run(self, run: Element, paragraph: Element | None, name: str) -> Element | None:
        """Return a formatting setting of the run, falling back to its style and then to its paragraph's style."""
        styles = (*self._chain(_value(run, "{*}rPr/{*}rStyle")), *self.of_paragraph(paragraph))
        settings = (holder.find("{*}rPr/{*}" + name) for holder in (run, *styles))
        return next((setting for setting in settings if setting is not None), None)

    def of_paragraph(self, paragraph: Element | None) -> list[Element]:
        return self._chain(_value(paragraph, "{*}pPr/{*}pStyle"))

    def _chain(self, id: str) -> list[Element]:
        """Return a style, followed by the styles that it is based on."""
        chain: list[Element] = []
        while (style := self.by_id.get(id)) is not None and style not in chain:
            chain.append(style)
            id = _value(style, "{*}basedOn")
        return chain


class Numbering:
    """Counts list items as they are read, since the file holds only the rules."""

    def __init__(self, trees: list[Element], styles: Styles) -> None:
        self._styles = styles
        self._lists = {attribute(each, "numId"): each for tree in trees for each in tree.iterfind("{*}num")}
        self._rules = {
            attribute(each, "abstractNumId"): each for tree in trees for each in tree.iterfind("{*}abstractNum")
        }
        self._counts: dict[Element, dict[int, int]] = {}
        """The current number at each level. Lists with the same rules count together, unless one restarts the count."""
        self._begun: set[tuple[str, int]] = set()

    def label_of(self, paragraph: Element) -> str:
        """Return a list item's label, such as `2.1. `, indented by its level. Return "" for any other paragraph."""
        holders = [paragraph, *self._styles.of_paragraph(paragraph)]
        id, stated_level = (
            next(filter(None, (_value(holder, "{*}pPr/{*}numPr/{*}" + name) for holder in holders)), "")
            for name in ("numId", "ilvl")
        )
        rules = self._rules_of(id)
        if rules is None:
            return "- " if id != "0" and paragraph.find("{*}pPr/{*}numPr") is not None else ""
        levels = {int(attribute(each, "ilvl")): each for each in self._levels(id, rules)}
        style_ids = {attribute(style, "styleId") for style in holders[1:]}
        by_style = (at for at, each in levels.items() if _value(each, "{*}pStyle") in style_ids)
        level = min(int(stated_level or next(by_style, 0)), LEVELS - 1)
        counts = self._count(id, rules, levels, level)

        def number(found: re.Match[str]) -> str:
            at = int(found[1]) - 1
            return _spelled(counts.get(at, 0), _value(levels.get(at), "{*}numFmt"))

        is_bullet = level not in levels or _value(levels[level], "{*}numFmt") == "bullet"
        label = "-" if is_bullet else re.sub(r"%([1-9])", number, _value(levels[level], "{*}lvlText"))
        return f"{'  ' * level}{label} " if label else ""

    def _rules_of(self, id: str) -> Element | None:
        rules = self._rules.get(_value(self._lists.get(id), "{*}abstractNumId"))
        if style := _value(rules, "{*}numStyleLink"):  # the rules are stored with a list style
            id = _value(self._styles.by_id.get(style), "{*}pPr/{*}numPr/{*}numId")
            return self._rules.get(_value(self._lists.get(id), "{*}abstractNumId"))
        return rules

    def _levels(self, id: str, rules: Element) -> Iterator[Element]:
        yield from rules.iterfind("{*}lvl")
        yield from self._lists[id].iterfind("{*}lvlOverride/{*}lvl")

    def _count(self, id: str, rules: Element, levels: dict[int, Element], level: int) -> dict[int, int]:
        before = self._counts.get(rules, {})
        counts = {at: before.get(at, _start(levels.get(at))) for at in range(level + 1)}
        if level in before:
            counts[level] += 1
        if (id, level) not in self._begun:
            self._begun.add((id, level))
            for override in self._lists[id].iterfind("{*}lvlOverride"):
                if attribute(override, "ilvl") == str(level) and (start := _value(override, "{*}startOverride")):
                    counts[level] = int(start)
        self._counts[rules] = counts
        return counts


def _start(level: Element | None) -> int:
    return int(_value(level, "{*}start") or 1)


def _spelled(number: int, form: str) -> str:
    if form == "none":
        return ""
    if not (form.endswith(("Letter", "Roman")) and 0 < number < LARGEST_SPELLED):
        return f"{number:02}" if form == "decimalZero" else str(number)
    if form.endswith("Letter"):
        text = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    else:
        text = ""
        for size, letters in _ROMAN:
            count, number = divmod(number, size)
            text += letters * count
    return text.upper() if form.startswith("upper") else text
