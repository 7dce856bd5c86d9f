"""A table as people keep one: its header may stand below a title, and its columns are named in any case."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from mirrorbot.data.text import brief, did_you_mean
from mirrorbot.hints import NamedTuple

MAX_ROWS, MAX_CELLS = 100_000, 2_000_000
ROWS_SEARCHED = 20  # for the header
MOST_LISTED = 20


class Flaw(NamedTuple):
    """A cell that has no value as text, such as `#N/A`. It matters only if its column is used."""

    what: str
    as_shown: str = ""


Cell = str | Flaw


class Line(NamedTuple):
    number: int
    """As an editor or a spreadsheet numbers it."""
    cells: list[Cell]

    @property
    def names(self) -> list[str]:
        return [key_of(cell) if isinstance(cell, str) else "" for cell in self.cells]


def key_of(name: str) -> str:
    """`Part number`, `PART-NUMBER` and `part_number` are one name."""
    letters = unicodedata.normalize("NFKC", name).casefold()
    spaced = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in letters)
    return re.sub(" +", "_", spaced.strip())


def filled(lines: Iterable[Line]) -> list[Line]:
    """Those that are not empty. Raises ValueError as soon as there are too many."""
    kept, cells = [], 0
    for line in lines:
        cells += len(line.cells)
        if any(isinstance(cell, Flaw) or cell.strip() for cell in line.cells):
            kept.append(line)
        if len(kept) > MAX_ROWS + 1 or cells > MAX_CELLS:
            raise ValueError(f"over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells")
    return kept


def fit(line: Line, wanted: Collection[str]) -> tuple[int, int]:
    """How much a line looks like the header: how many wanted names it has, and how many in all."""
    return len(set(map(key_of, wanted)) & set(line.names)), sum(map(bool, line.names))


class Form(NamedTuple):
    """How it was saved, for whoever writes it back."""

    separator: str = ","
    line_end: str = "\n"
    has_a_mark: bool = False
    """A byte order mark."""
    is_a_sheet: bool = False


class Table(NamedTuple):
    header: Line
    rows: list[Line]
    title: tuple[Line, ...] = ()
    """The lines above the header."""
    form: Form = Form()
    unit: str = "line"
    short_rows: tuple[int, ...] = ()
    """Those that end before the header does, counted from 1. Only separated text can have them."""

    @classmethod
    def of(cls, lines: list[Line], wanted: Collection[str]) -> "Table":
        if not lines:
            raise ValueError("it is empty")
        at = max(range(len(lines[:ROWS_SEARCHED])), key=lambda at: fit(lines[at], wanted))
        return cls(lines[at], lines[at + 1 :], tuple(lines[:at]))

    @property
    def columns(self) -> list[str]:
        return [cell.strip() for cell in self.header.cells if isinstance(cell, str) and cell.strip()]

    def has(self, name: str) -> bool:
        return key_of(name) in self.header.names

    @property
    def listed(self) -> str:
        """Its columns, for a message."""
        return ", ".join(map(brief, self.columns[:MOST_LISTED])) + ", ..." * (len(self.columns) > MOST_LISTED)

    def lacks(self, name: str) -> str:
        """In words."""
        return f"it has no column {brief(name)}{did_you_mean(name, map(key_of, self.columns))}; it has {self.listed}"

    def values(self, names: Collection[str]) -> list[dict[str, str]]:
        """Each row's cells in those columns, exactly as they stand. Raises ValueError, naming what is unclear."""
        places = {name: self._place_of(name) for name in names}
        found = []
        for row in self.rows:
            cells = {name: row.cells[at] if at < len(row.cells) else "" for name, at in places.items()}
            texts = {name: cell for name, cell in cells.items() if isinstance(cell, str)}
            for name, cell in cells.items():
                if isinstance(cell, Flaw):
                    raise ValueError(f"{self.unit} {row.number}, column {brief(name)}, holds {cell.what}")
            if row.cells == self.header.cells:
                raise ValueError(f"the header stands twice, on lines {self.header.number} and {row.number}")
            found.append(texts)
        return found

    def _place_of(self, name: str) -> int:
        places = [at for at, key in enumerate(self.header.names) if key == key_of(name)]
        if not places:
            raise ValueError(self.lacks(name))
        if len(places) > 1:
            both = " and ".join(f"{at + 1} ({brief(self.header.cells[at])})" for at in places[:2])
            raise ValueError(f"the header is ambiguous: columns {both} are both {brief(name)}; rename one")
        return places[0]
