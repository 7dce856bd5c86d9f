"""Read a table from a file: CSV, TSV, JSON, JSON Lines or .xlsx."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from mirrorbot.data.text import escape
from mirrorbot.lib import office, text_tables, user_files, xlsx
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.tables import Table

MAX_MIB = 10
ENDINGS = (".csv", ".tsv", ".xlsx", ".xls", ".json", ".jsonl", ".ndjson")


def read(path: str, wanted: Collection[str] = (), sheet: str | None = None) -> Table:
    """Read a table, or raise BadInput. The `wanted` columns help to find the separator, the header and the sheet."""
    data, ending = user_files.read_input_bytes(path, MAX_MIB), os.path.splitext(path)[1].lower()
    with blamed_on(path):
        if data.startswith(office.SIGNATURES):
            return xlsx.table(data, wanted, sheet)
        if sheet is not None:
            raise ValueError("only a workbook has sheets")
        try:
            text = user_files.without_fence(user_files.decode(data))
        except ValueError as error:
            raise ValueError(f'{error}, which Excel calls "CSV UTF-8"') from None
        if ending in (".json", ".jsonl", ".ndjson") or (ending not in (".csv", ".tsv") and text.lstrip()[:1] in "[{"):
            return text_tables.of_json(text, wanted)
        table = text_tables.separated(text, wanted, ("\t" if ending == ".tsv" else "") + text_tables.SEPARATORS)
        assert table.source
        return table._replace(source=table.source._replace(text=user_files.decode_exactly(data)))


@contextmanager
def blamed_on(path: str) -> Iterator[None]:
    """Turn a ValueError in the block into a BadInput that names the file."""
    try:
        yield
    except ValueError as error:
        raise BadInput(escape(f"{path}: {error}")) from error
