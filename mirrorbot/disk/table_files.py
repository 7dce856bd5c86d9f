"""The one reader of tables: CSV, TSV, JSON, JSON Lines and .xlsx."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from mirrorbot.data import tables, text_tables
from mirrorbot.data.errors import BadInput
from mirrorbot.data.tables import Form, Line, Table
from mirrorbot.data.text import brief, escape
from mirrorbot.disk import files

MAX_MIB = 10
ENDINGS = (".csv", ".tsv", ".xlsx", ".xls", ".json", ".jsonl", ".ndjson")
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read(path: str, wanted: Collection[str] = (), sheet: str | None = None) -> Table:
    """The `wanted` columns help to find the separator, the header and the sheet."""
    data, ending = files.read_input_bytes(path, MAX_MIB), os.path.splitext(path)[1].lower()
    with blamed_on(path):
        if data.startswith(_ZIP):
            from mirrorbot.data import xlsx

            return _of_a_sheet(xlsx.sheets(data), wanted, sheet)._replace(form=Form(is_a_sheet=True))
        if data.startswith(_OLD_OFFICE):
            raise ValueError("it is an old .xls workbook, or has a password; save it as plain .xlsx or CSV")
        if sheet is not None:
            raise ValueError("only a workbook has sheets")
        try:
            text = files.without_fence(files.decode(data))
        except ValueError as error:
            raise ValueError(f'{error}, which Excel calls "CSV UTF-8"') from None
        if ending in (".json", ".jsonl", ".ndjson") or (ending not in (".csv", ".tsv") and text.lstrip()[:1] in "[{"):
            return text_tables.of_json(text, wanted)
        table = text_tables.separated(text, wanted, ("\t" if ending == ".tsv" else "") + text_tables.SEPARATORS)
        line_end, has_a_mark = "\r\n" if b"\r" in data else "\n", data.startswith((b"\xef\xbb\xbf", b"\xff\xfe"))
        return table._replace(form=Form(table.form.separator, line_end, has_a_mark))


@contextmanager
def blamed_on(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise BadInput(escape(f"{path}: {error}")) from error


def _of_a_sheet(sheets: dict[str, list[Line]], wanted: Collection[str], chosen: str | None) -> Table:
    if chosen is not None:
        named = {name: lines for name, lines in sheets.items() if name.casefold() == chosen.casefold()}
        if not named:
            raise ValueError(f"it has no sheet {brief(chosen)}; it has {', '.join(map(brief, sheets))}")
        sheets = named
    found = {name: Table.of(lines, wanted) for name, lines in sheets.items() if lines}
    if not found:
        raise ValueError("it is empty")
    hits = {name: tables.fit(table.header, wanted)[0] for name, table in found.items()}
    best = [name for name in found if hits[name] == max(hits.values())]
    if len(best) > 1 and hits[best[0]] == len(wanted):
        raise ValueError(f"the sheets {' and '.join(map(brief, best[:2]))} both fit; pick one with --sheet")
    return found[best[0]]
