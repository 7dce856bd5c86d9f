"""Parse tables from text: CSV with any usual separator, JSON and JSON Lines. Errors are raised as ValueError."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any

from mirrorbot.data.text import row_numbers, show
from mirrorbot.lib import strictjson, tables
from mirrorbot.lib.tables import Cell, Flaw, Line, Source, Table

SEPARATORS = ",;\t|"
ROWS_COMPARED = 50


def separated(text: str, wanted: Collection[str], separators: str = SEPARATORS) -> Table:
    """Parse CSV, choosing the separator that finds the wanted columns and gives rows of equal length."""
    if named := re.match(r'(?i)"?sep=(.)"?\1*\n', text):  # Excel's way of naming the separator
        separators, text = named[1], text[named.end() - 1 :]
    separator = max(separators, key=lambda each: _fit(text, each, wanted))
    table = Table.of(tables.filled(_lines(text, separator)), wanted)
    if _may_be_one_column(table, wanted) and (_has_mostly_single_cells(table) or _reads_as_prose(table)):
        table = Table.with_header_at(0, [*table.title, table.header, *table.rows])
    if has_spaces := table.header.text_at(1).startswith(" "):  # typed as `part, count`
        table = Table.of(tables.filled(_lines(text, separator, skipinitialspace=True)), wanted)
    width = len(table.header.cells)
    for row in table.rows:
        if row.filled[-1] >= width:
            raise ValueError(
                f"line {row.number} has {len(row.cells)} cells, and the header {width} (line {table.header.number}); "
                f"put quotes around a cell that holds {show(separator)}, or an empty line below a title"
            )
    short = [at for at, row in enumerate(table.rows, 1) if len(row.cells) <= table.header.filled[-1]]
    notes = (f"{row_numbers(short)}: fewer cells than the header, so the last ones are empty",) if short else ()
    return table._replace(source=Source(separator, has_spaces), notes=notes)


def _may_be_one_column(table: Table, wanted: Collection[str]) -> bool:
    """Whether what looks like a header below a title may be just a row of a single column, with a separator in it."""
    return bool(table.title) and len(table.title[0].cells) == 1 and not tables.hits(table.header, wanted)


def _has_mostly_single_cells(table: Table) -> bool:
    return not table.rows or 2 * sum(len(row.cells) == 1 for row in table.rows) > len(table.rows)


def _reads_as_prose(table: Table) -> bool:
    """Whether the header follows the line above at once, and has a space after its separator."""
    return table.header.number == table.title[-1].number + 1 and table.header.text_at(1).startswith(" ")


def _fit(text: str, separator: str, wanted: Collection[str]) -> tuple[int, bool, int]:
    """Return a score for a separator. A higher one is better."""
    try:
        lines = tables.filled(itertools.islice(_lines(text, separator, strict=False), ROWS_COMPARED))
        table = Table.of(lines, wanted)
    except ValueError:
        return -1, False, 0
    if _may_be_one_column(table, wanted) and _has_mostly_single_cells(table):
        table = Table.with_header_at(0, lines)  # so a separator that splits none of its rows fits better
    width = len(table.header.cells)
    return tables.hits(table.header, wanted), width > 1, sum(len(row.cells) == width for row in table.rows)


def _lines(text: str, separator: str, strict: bool = True, skipinitialspace: bool = False) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a cell may hold a whole document
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=strict, skipinitialspace=skipinitialspace)
    first = 1
    try:
        for cells in reader:
            yield Line(first, list(cells))
            first = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {first}: {error}; check its quotes") from None


def of_json(text: str, wanted: Collection[str]) -> Table:
    """Parse a JSON list of objects, lists or strings.

    The list may be the only one in an object, or its entries may be JSON Lines.
    """
    records = strictjson.parse_one_or_lines(text, numbers_as_text=True)
    if len(records) == 1 and isinstance(whole := records[0], list):
        records = whole
    elif len(records) == 1 and isinstance(whole, dict) and not set(map(tables.key_of, wanted)) & _keys(whole):
        inner = [each for each in whole.values() if isinstance(each, list)]
        records = inner[0] if len(inner) == 1 else records
    if all(isinstance(record, list) for record in records):
        lines = (Line(number, list(map(_cell, record))) for number, record in enumerate(records, 1))
        return Table.of(tables.filled(lines), wanted)._replace(unit="entry")
    if all(isinstance(record, str) for record in records):
        records = [{"value": record} for record in records]
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise ValueError(f'entry {number} is not an object such as {{"name": "value"}}')
    names = list(dict.fromkeys(name for record in records for name in record))
    rows = (Line(number, [_cell(record.get(name)) for name in names]) for number, record in enumerate(records, 1))
    return Table.with_header_at(0, [Line(0, list(names)), *tables.filled(rows)])._replace(unit="entry")


def _keys(record: dict[str, Any]) -> set[str]:
    return {tables.key_of(key) for key, value in record.items() if not isinstance(value, list)}


def _cell(value: Any) -> Cell:
    if isinstance(value, dict | list):
        return Flaw("a list or an object, not one value")
    if value is None:
        return ""
    return value if isinstance(value, str) else show(value)
