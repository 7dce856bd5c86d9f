"""The model's Markdown for a terminal: lightly styled, wrapped at words, and finished line by line as it arrives."""

import itertools
import re
from collections.abc import Iterator

from mirrorbot.data.text import escape, rows_of, width_of
from mirrorbot.ui.terminal import BOLD, CYAN, DIM, ITALIC, Span

INDENT = "  "  # our own lines start at the edge, so none of the model's can pass for one
Line = list[Span]
# Stars count only around words, so that `**/*.py` and `2**8` stay as they are. Underscores never count.
_INLINE = re.compile(
    r"(?P<code>(?P<ticks>`{1,3})[^`].{0,500}?(?P=ticks))"
    r"|(?<![\w*/])\*\*(?P<bold>[^\s*/].{0,500}?)(?<![\s/])\*\*(?![\w*/])"
    r"|(?<![^\s(])\*(?P<italic>\w[^*]{0,500}?)(?<![\s/])\*(?![^\s.,;:!?)]|\.\w)"
    r"|(?<![\w\]])!?\[(?P<label>[^\[\]]{1,200})]\((?P<address>[^\s()]{1,2000})\)"
)
_FENCE = re.compile(r"\s*(`{3,}|~{3,})([^`]*)")
_OPENING = re.compile(r"( *)(?:(?P<heading>#{1,6} +)|(?P<bullet>[-*+] +)|(\d{1,9}[.)] +|(?:> ?)+))?")
_RULE_OF_A_TABLE = re.compile(r"[\s|:-]*-[\s|:-]*")


class Renderer:
    def __init__(self, columns: int, in_colour: bool) -> None:
        self._columns, self._in_colour = max(columns - len(INDENT) - 1, 20), in_colour
        self._unfinished, self._fence, self._table = "", "", list[str]()

    def add(self, piece: str) -> list[Line]:
        """Return the lines that this piece completes."""
        *whole, self._unfinished = (self._unfinished + piece).split("\n")
        return _indented([line for each in whole for line in self._lines_for(_as_text(each))])

    def finish(self) -> list[Line]:
        lines = self.add("\n") if self._unfinished else []
        return [*lines, *_indented(self._end_the_table())]

    @property
    def unfinished(self) -> list[str]:
        """What has arrived since the last complete line, with no styles."""
        text = _as_text(self._unfinished[-5000:])
        rows = [text[row] for row in rows_of(text, self._columns)] if text else []
        return [INDENT + row for row in (*self._table, *rows)]

    def _lines_for(self, text: str) -> list[Line]:
        fence = _FENCE.fullmatch(text)
        if self._fence:
            if fence and fence[1].startswith(self._fence) and not fence[2].strip():
                self._fence = ""
                return []
            return [[(INDENT + text, CYAN)]]  # never wrapped, so that it can be copied
        if text.lstrip().startswith("|"):
            self._table.append(text.strip())
            return []
        self._fence = fence[1] if fence else ""
        return [*self._end_the_table(), *([] if fence else self._paragraph(text))]

    def _paragraph(self, text: str) -> list[Line]:
        opening = _OPENING.match(text)
        assert opening
        if opening["heading"]:
            start = "" if self._in_colour else opening[0]
        else:
            start = f"{opening[1]}\u2022 " if opening["bullet"] else opening[0]
        style = BOLD if opening["heading"] else ""
        spans = [(start, DIM), *self._inline(text[opening.end() :].rstrip(), style)]
        hanging = min(len(start), self._columns // 2)
        rows = rows_of("".join(text for text, _ in spans), self._columns, hanging)
        return [[(" " * hanging if number else "", ""), *_part_of(spans, row)] for number, row in enumerate(rows)]

    def _inline(self, text: str, style: str = "") -> Iterator[Span]:
        reached = 0
        for found in _INLINE.finditer(text):
            yield text[reached : found.start()], style
            reached = found.end()
            if found["code"]:
                yield found["code"][len(found["ticks"]) : -len(found["ticks"])] if self._in_colour else found[0], CYAN
            elif found["label"]:
                yield from self._inline(found["label"], style)
                yield "" if found["label"] == found["address"] else f" ({found['address']})", DIM
            else:
                yield from self._inline(found["bold"] or found["italic"], BOLD if found["bold"] else ITALIC)
        yield text[reached:], style

    def _end_the_table(self) -> list[Line]:
        """Return the lines of the table that has been collected, with its columns lined up if they fit."""
        lines, self._table = self._table, []
        if len(lines) < 2 or not _RULE_OF_A_TABLE.fullmatch(lines[1]):
            return [row for line in lines for row in self._paragraph(line)]
        header, rule, *body = (
            [cell.strip() for cell in re.split(r"(?<!\\)\|", line.removesuffix("|"))[1:]] for line in lines
        )
        rows = [[list(self._inline(cell, BOLD if row is header else "")) for cell in row] for row in (header, *body)]
        widths = [max(map(_width, column)) for column in itertools.zip_longest(*rows, fillvalue=Line())]
        if sum(widths) + 2 * (len(widths) - 1) > self._columns:
            return [row for line in (lines[0], *lines[2:]) for row in self._paragraph(line)]
        to_the_right = {at for at, cell in enumerate(rule) if cell.endswith(":") and not cell.startswith(":")}
        table = [_lined_up(row, widths, to_the_right) for row in rows]
        return [table[0], [("  ".join("\u2500" * width for width in widths), DIM)], *table[1:]]


def _as_text(line: str) -> str:
    return escape(line.removesuffix("\r").expandtabs(4))


def _indented(lines: list[Line]) -> list[Line]:
    without_empty_spans = ([span for span in line if span[0]] for line in lines)
    return [[(INDENT, ""), *line] if line else [] for line in without_empty_spans]


def _width(spans: Line) -> int:
    return sum(width_of(text) for text, _ in spans)


def _part_of(spans: Line, row: slice) -> Iterator[Span]:
    start = 0
    for text, style in spans:
        yield text[max(row.start - start, 0) : max(row.stop - start, 0)], style
        start += len(text)


def _lined_up(cells: list[Line], widths: list[int], to_the_right: set[int]) -> Line:
    line, owed = Line(), 0
    for at, (cell, width) in enumerate(zip(cells, widths, strict=False)):
        before, after = (width - _width(cell), 0) if at in to_the_right else (0, width - _width(cell))
        line += [(" " * (owed + before), ""), *cell]
        owed = after + 2
    return line
