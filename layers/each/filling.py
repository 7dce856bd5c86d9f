"""`--into`: the table with the answers in one column, and otherwise as it was."""

import csv
import io
import re

from .asking import Answer
from mirrorbot.data.errors import BadInput
from mirrorbot.data.tables import Flaw, Line, Table, key_of


def require_writable(table: Table) -> None:
    for line in (*table.title, table.header, *table.rows):
        if flaw := next((cell for cell in line.cells if isinstance(cell, Flaw) and not cell.as_shown), None):
            raise BadInput(f"--into copies every cell, and {table.unit} {line.number} holds {flaw.what}")


def filled(table: Table, column: str, answers: list[Answer], path: str) -> str:
    lines = [table.header, *table.rows]
    rows = list(map(_texts, lines))
    place = table.header.names.index(key_of(column)) if table.has(column) else max(map(len, rows))
    rows = [row + [""] * (max(len(rows[0]), place + 1) - len(row)) for row in rows]
    rows[0][place] = rows[0][place] or column
    for answer in answers:
        rows[answer.work.item.number][place] = _as_a_cell(answer.text.strip())
    lines, rows = [*table.title, *lines], [*map(_texts, table.title), *rows]
    if table.form.is_a_sheet:  # its empty rows too, so that the column can be pasted back
        by_number = {line.number: row for line, row in zip(lines, rows, strict=True)}
        rows = [by_number.get(number, []) for number in range(1, lines[-1].number + 1)]
    return _spelt(rows, table, path)


def _spelt(rows: list[list[str]], table: Table, path: str) -> str:
    form, text = table.form, io.StringIO()
    separator = "\t" if path.lower().endswith(".tsv") else form.separator.replace("\t", ",")
    csv.writer(text, delimiter=separator, lineterminator=form.line_end).writerows(rows)
    # Without the mark, Excel reads UTF-8 as something else.
    needs_a_mark = form.has_a_mark or (form.is_a_sheet and not text.getvalue().isascii())
    return f"\ufeff{text.getvalue()}" if needs_a_mark else text.getvalue()


def _texts(line: Line) -> list[str]:
    return [cell.as_shown if isinstance(cell, Flaw) else cell for cell in line.cells]


def _as_a_cell(text: str) -> str:
    """A spreadsheet would run what starts like a formula."""
    return f"'{text}" if re.match(r"[=+@-]", text) and not re.fullmatch(r"[-+][0-9., ]*%?", text) else text
