"""Tables as people keep them: the header may be below a title, and column names ignore case and punctuation."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from mirrorbot.data.text import brief, did_you_mean, first_few
from mirrorbot.lib.errors import UnreadableFile

MAX_ROWS, MAX_CELLS = 100_000, 2_000_000
ROWS_SEARCHED = 20  # for the header
MOST_LISTED = 20
_NUMBER = r"[-+(]?[^\w\s]?\s?\d[\d\s.,:/'-]*[^\w\s]{0,2}"  # amounts, dates and times, as in (1,200.50) or 15%


class Flaw(NamedTuple):
    """A cell that has no value as text, such as `#N/A`. It matters only if its column is used."""

    what: str
    as_shown: str = ""


Cell = str | Flaw


class Line(NamedTuple):
    number: int
    """Its line number in an editor or a spreadsheet."""
    cells: list[Cell]

    @property
    def names(self) -> list[str]:
        return [key_of(cell) if isinstance(cell, str) else "" for cell in self.cells]

    @property
    def filled(self) -> list[int]:
        """The places of the cells that are not empty."""
        return [at for at, cell in enumerate(self.cells) if isinstance(cell, Flaw) or cell.strip()]

    @property
    def has_numbers(self) -> bool:
        return any(is_number(self.text_at(at)) for at in self.filled)

    def text_at(self, place: int) -> str:
        cell = self.cells[place] if place < len(self.cells) else ""
        return cell.as_shown if isinstance(cell, Flaw) else cell


def is_number(text: str) -> bool:
    return bool(re.fullmatch(_NUMBER, text.strip()))


def holds_numbers(rows: Sequence[Line], place: int) -> bool:
    """Whether a column has numbers, and nothing else."""
    texts = [text for row in rows if (text := row.text_at(place).strip())]
    return bool(texts) and all(map(is_number, texts))


def key_of(name: str) -> str:
    """Normalise a column's name, so that `Part number`, `PART-NUMBER` and `part_number` are equal."""
    letters = unicodedata.normalize("NFKC", name).casefold()
    spaced = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in letters)
    return re.sub(" +", "_", spaced.strip())


def filled(lines: Iterable[Line]) -> list[Line]:
    """Return the lines that are not empty. Raises UnreadableFile as soon as there are too many."""
    kept, cells = [], 0
    for line in lines:
        cells += len(line.cells)
        if line.filled:
            kept.append(line)
        if len(kept) > MAX_ROWS + 1 or cells > MAX_CELLS:
            raise UnreadableFile(f"over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells")
    return kept


def hits(line: Line, wanted: Collection[str]) -> int:
    """Return how many of the wanted names a line has."""
    return len(set(map(key_of, wanted)) & set(line.names))


def _header_among(lines: list[Line], wanted: Collection[str]) -> Line:
    """Pick the header: of the lines with the most wanted names, the one with the most filled cells.

    A line above that one wins if it looks like a header with unnamed columns.
    """
    most = max(hits(line, wanted) for line in lines)
    candidates = [line for line in lines if hits(line, wanted) == most]
    fullest = max(candidates, key=lambda line: len(line.filled))
    above = candidates[: candidates.index(fullest)]
    return next((line for line in above if _is_header_of(line, fullest, lines)), fullest)


def _is_header_of(line: Line, fullest: Line, lines: list[Line]) -> bool:
    """Whether `line` is the header and `fullest` a row of data, rather than `line` a title and `fullest` the header."""
    at = lines.index(fullest)
    below = lines[at + 1 :]
    as_short = [row for row in below if row.filled == line.filled]
    if len(line.filled) > 1 and 2 * len(as_short) > len(below):  # `fullest` is a row with a note beside it
        return True
    follows_a_gap = fullest.number > lines[at - 1].number + 1
    if not fullest.has_numbers and (follows_a_gap or reads_as_a_title(line) or _reads_as_a_header(fullest, below)):
        return False
    lacks_only_its_first = line.filled[0] > 0 and line.filled == fullest.filled[line.filled[0] :]  # as from pandas
    return lacks_only_its_first or 2 * len(line.filled) > len(fullest.filled)


def reads_as_a_title(line: Line) -> bool:
    return line.has_numbers or any(len(line.text_at(place).split()) > 2 for place in line.filled)


def _reads_as_a_header(line: Line, below: list[Line]) -> bool:
    """Whether a line has words above a column of numbers, or is in lower case above rows that are not."""

    def is_small(row: Line) -> bool:
        return "".join(map(row.text_at, row.filled)).islower()

    is_over_numbers = any(holds_numbers(below, place) for place in line.filled)
    return is_over_numbers or (bool(below) and is_small(line) and not any(map(is_small, below)))


def _column_names(header: Line, rows: list[Line]) -> list[str]:
    """Name the columns.

    An unnamed one is called `column 3`, so that its cells are not lost, unless it is empty or only numbers the rows.
    """
    names = []
    for place in range(max(len(line.cells) for line in (header, *rows))):
        name = header.text_at(place).strip()
        if not key_of(name):
            texts = [row.text_at(place).strip() for row in rows]
            is_index = any(texts == list(map(str, range(first, first + len(rows)))) for first in (0, 1))
            name = f"column {place + 1}" if any(texts) and not is_index else ""
        names.append(name)
    return names


class Source(NamedTuple):
    """The separated text that a table was read from, for whoever writes it back."""

    separator: str
    has_spaces: bool
    """Whether spaces after a separator are part of it, as in `part, count`."""
    text: str = ""
    """The original text, with its own line ends and byte order mark."""


class Table(NamedTuple):
    header: Line
    rows: list[Line]
    names: list[str]
    """Each column's name, or "" if it has none and needs none."""
    title: tuple[Line, ...] = ()
    """The lines above the header."""
    source: Source | None = None
    unit: str = "line"
    repeats: frozenset[tuple[int, int]] = frozenset()
    """The line number and the column of each cell that only repeats a merged cell above it."""
    notes: tuple[str, ...] = ()
    """Warnings that are specific to its file format."""

    @classmethod
    def of(cls, lines: list[Line], wanted: Collection[str]) -> "Table":
        if not lines:
            raise UnreadableFile("it is empty")
        return cls.with_header_at(lines.index(_header_among(lines[:ROWS_SEARCHED], wanted)), lines)

    @classmethod
    def with_header_at(cls, at: int, lines: list[Line]) -> "Table":
        header, rows = lines[at], lines[at + 1 :]
        return cls(header, rows, _column_names(header, rows), tuple(lines[:at]))

    @property
    def columns(self) -> list[str]:
        return list(filter(None, self.names))

    def has(self, name: str) -> bool:
        return key_of(name) in map(key_of, self.columns)

    @property
    def listed(self) -> str:
        """Its columns, for a message."""
        return ", ".join(first_few(list(map(brief, self.columns)), MOST_LISTED))

    def lacks(self, name: str) -> str:
        """Return the message for a column that the table does not have."""
        return f"it has no column {brief(name)}{did_you_mean(name, map(key_of, self.columns))}; it has {self.listed}"

    def values(self, names: Collection[str]) -> list[dict[str, str]]:
        """Return each row's cells in these columns, unchanged. Raises UnreadableFile if a column or cell is bad."""
        places = {name: self.place_of(name) for name in names}
        found = []
        for row in self.rows:
            texts = {}
            for name, at in places.items():
                cell = row.cells[at] if at < len(row.cells) else ""
                if isinstance(cell, Flaw):
                    raise UnreadableFile(f"{self.unit} {row.number}, column {brief(name)}, holds {cell.what}")
                texts[name] = cell
            if row.cells == self.header.cells:
                raise UnreadableFile(f"the header appears twice, on lines {self.header.number} and {row.number}")
            found.append(texts)
        return found

    def place_of(self, name: str) -> int:
        places = [at for at, each in enumerate(self.names) if each and key_of(each) == key_of(name)]
        if not places:
            raise UnreadableFile(self.lacks(name))
        if len(places) > 1:
            both = " and ".join(f"{at + 1} ({brief(self.names[at])})" for at in places[:2])
            raise UnreadableFile(f"the header is ambiguous: columns {both} are both {brief(name)}; rename one")
        return places[0]
