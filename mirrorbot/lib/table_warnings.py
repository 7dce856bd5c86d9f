"""What a person should know about a table before each of its rows is used: which rows may not be data."""

import re
from collections.abc import Collection, Iterator

from mirrorbot.data.text import brief
from mirrorbot.lib import tables
from mirrorbot.lib.tables import Line, Table

LAST_ROWS = 3  # a sum may be followed by an average or a footnote
_TOTAL = (
    r"((grand|sub)_?)?(totals?|totaal|totale|sum|summe|zwischensumme|gesamt(summe)?|somme|suma|average"
    r"|итого|всего|合計|合计|总计|小計|합계)"
)


def of(table: Table, wanted: Collection[str]) -> list[str]:
    """Return the warnings for a table. Their row numbers count from 1, starting below the header."""
    warnings = list(_about_the_header(table, wanted))
    if _has_units(table.rows):
        warnings.append(f"{_row(table, 1)} looks like units, not data, and is used like any other")
    for number in _totals(table.rows):
        warnings.append(f"{_row(table, number)} looks like a total, and is used like any other")
    return [*warnings[: tables.MOST_LISTED], *table.notes]


def _about_the_header(table: Table, wanted: Collection[str]) -> Iterator[str]:
    header = table.header
    if header.number > 1:
        left_out = "; what is above it is left out" if table.title else ""
        yield f"the header is on {table.unit} {header.number}{left_out}"
    if not header.number or tables.hits(header, wanted):
        return
    first = table.rows[0] if table.rows else None
    if first and len(first.filled) > len(header.filled) and not first.has_numbers:
        yield f"{table.unit} {header.number} is taken for the header, though it has gaps; if it is a title, remove it"
    elif header.has_numbers:
        yield f"{table.unit} {header.number} is taken for the header, though it holds numbers; if it is data, add one"
    elif first and len(table.columns) == 1 and (first.number > header.number + 1 or tables.reads_as_a_title(header)):
        line = f"{table.unit} {header.number} ({brief(table.columns[0], 40)})"
        yield f"{line} is taken for the header; if it is a title, remove it, and if it is data, add a header"


def _row(table: Table, number: int) -> str:
    row = table.rows[number - 1]
    return f"row {number} ({brief(row.text_at(row.filled[0]), 40)})"


def _has_units(rows: list[Line]) -> bool:
    """Whether the first row looks like units: it is all in brackets, or has a word above a column of numbers."""
    if len(rows) < 2 or rows[0].has_numbers:
        return False
    first, rest = rows[0], rows[1 : tables.ROWS_SEARCHED]
    is_in_brackets = all(re.fullmatch(r"\s*[\[(].*[\])]\s*", first.text_at(place)) for place in first.filled)
    return is_in_brackets or any(tables.holds_numbers(rest, place) for place in first.filled)


def _totals(rows: list[Line]) -> Iterator[int]:
    for number, row in enumerate(rows[1:], 2):
        labels = [tables.key_of(row.text_at(place)) for place in row.filled[:2]]
        # "Total Energies" may be a customer, so more words after the label count only at the end of the table.
        pattern = f"{_TOTAL}(_.*)?" if number > len(rows) - LAST_ROWS else _TOTAL
        if any(re.fullmatch(pattern, label) for label in labels) or (number == len(rows) and _ends_in_a_sum(rows)):
            yield number


def _ends_in_a_sum(rows: list[Line]) -> bool:
    """Whether the last row has no label, and a number that is the sum of those above it."""
    *above, last = rows
    if last.filled[0] == 0 or len(above) < 2:
        return False
    for place in last.filled:
        try:
            if abs(sum(float(row.text_at(place) or 0) for row in above) - float(last.text_at(place))) < 0.005:
                return True
        except ValueError:
            continue
    return False
