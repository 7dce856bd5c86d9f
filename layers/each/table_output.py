"""`--into`: a table with the answers in one column and otherwise as it was, or a new one with a row for each item."""

import csv
import io
import os
import re
from contextlib import suppress

from . import filters
from .asking import Answer
from .options import Options
from .planning import Work
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.tables import Flaw, Line, Source, Table, key_of

_MARK = "\ufeff"


def require_writable(table: Table) -> None:
    for line in (*table.title, table.header, *table.rows):
        if flaw := next((cell for cell in line.cells if isinstance(cell, Flaw) and not cell.as_shown), None):
            raise BadInput(f"--into copies every cell, and {table.unit} {line.number} holds {flaw.what}")


def filled(table: Table, options: Options, answers: list[Answer], path: str) -> str:
    """Return the table as text for `path`, with the answers in the column `--into`."""
    assert options.into and options.each
    cells = {table.rows[answer.work.item.number - 1].number: _as_a_cell(answer.text.strip()) for answer in answers}
    if table.has(options.into):
        place = table.place_of(options.into)
    else:
        place = len(table.names)
        cells = {table.header.number: options.into, **{row.number: "" for row in table.rows}, **cells}
    separator = _separator_for(path)
    if not table.source:
        return _written_afresh(table, place, cells, separator)
    text = _spliced(table, table.source, place, cells)
    suits_the_ending = (table.source.separator == "\t") == (separator == "\t")
    if suits_the_ending or _ending(options.each) == _ending(path):
        return text
    return _with_another_separator(text, table.source, separator)


def made(works: list[Work], column: str, answers: list[Answer], path: str) -> str:
    """Return a new table, with a row for each item, even one with no answer.

    If every answer is a JSON object, their keys are the columns.
    """
    objects = [found for answer in answers if (found := _as_an_object(answer.text)) is not None]
    cells = objects if len(objects) == len(answers) and any(objects) else [{column: answer.text} for answer in answers]
    by_number = {answer.work.item.number: own for answer, own in zip(answers, cells, strict=True)}
    columns = list(dict.fromkeys(name for own in cells for name in own))
    first = "file" if all(work.item.file for work in works) else "item"
    rows = [[first, *(f"{column} {name}" if key_of(name) == first else name for name in columns)]]
    for item in (work.item for work in works if work.item.file != path):
        rows.append([item.text, *(by_number.get(item.number, {}).get(name, "") for name in columns)])
    text = _separated([[_as_a_cell(cell.strip()) for cell in row] for row in rows], _separator_for(path), "\n")
    return _marked_for_excel(text)


def _as_an_object(answer: str) -> dict[str, str] | None:
    """Return the members of a JSON object as text, or None for any other answer. Numbers keep their spelling."""
    with suppress(ValueError):
        if isinstance(whole := strictjson.parse(text := filters.markdown(answer), numbers_as_text=True), dict):
            plain = strictjson.parse(text)
            cells = {}
            for name, value in whole.items():
                if value is None:
                    cells[name] = ""
                else:
                    cells[name] = value if isinstance(value, str) else strictjson.compact(plain[name])
            return cells
    return None


def _separator_for(path: str) -> str:
    return "\t" if _ending(path) == ".tsv" else ","


def _marked_for_excel(text: str) -> str:
    """Add a byte order mark if needed. Without it, Excel reads UTF-8 as another encoding."""
    return text if text.isascii() else _MARK + text


def _spliced(table: Table, source: Source, place: int, cells: dict[int, str]) -> str:
    """Return the file's own text with only those cells changed. The keys of `cells` are line numbers."""
    lines = io.StringIO(source.text.removeprefix(_MARK), newline="").readlines()
    for row in (table.header, *table.rows):
        if row.number in cells:
            start = row.number - 1
            count = 1 + sum(str(cell).count("\n") for cell in row.cells)
            record = _with_cell("".join(lines[start : start + count]), source, place, cells[row.number])
            lines[start : start + count] = [record, *[""] * (count - 1)]
    return _mark_of(source.text) + "".join(lines)


def _with_cell(record: str, source: Source, place: int, text: str) -> str:
    body, separator = record.rstrip("\r\n"), re.escape(source.separator)
    spaces = " *" if source.has_spaces else ""
    fields = re.findall(rf'({spaces}"(?:[^"]|"")*"|[^{separator}]*){separator}', body + source.separator)
    fields += [""] * (place + 1 - len(fields))
    fields[place] = '"' + text.replace('"', '""') + '"' if re.search(rf'["\r\n{separator}]', text) else text
    return source.separator.join(fields) + record[len(body) :]


def _with_another_separator(text: str, source: Source, separator: str) -> str:
    body = re.sub(r'(?i)^"?sep=.*\n', "", text.removeprefix(_MARK))
    rows = csv.reader(io.StringIO(body, newline=""), delimiter=source.separator, skipinitialspace=source.has_spaces)
    return _mark_of(text) + _separated(list(rows), separator, "\r\n" if body.endswith("\r\n") else "\n")


def _written_afresh(table: Table, place: int, cells: dict[int, str], separator: str) -> str:
    """Write out a table that came from a workbook or JSON. Empty rows stay, so that the column can be pasted back."""
    rows = {line.number: _texts(line, len(line.cells)) for line in table.title}
    for line in (table.header, *table.rows):
        row = rows[line.number] = _texts(line, max(len(table.names), place + 1))
        row[:] = ["" if (line.number, at) in table.repeats else text for at, text in enumerate(row)]
        row[place] = cells.get(line.number, row[place])
    numbers = range(min(1, table.header.number), max(rows) + 1)  # the keys of JSON objects count as line 0
    return _marked_for_excel(_separated([rows.get(number, []) for number in numbers], separator, "\n"))


def _separated(rows: list[list[str]], separator: str, line_end: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows(rows)
    return text.getvalue()


def _texts(line: Line, width: int) -> list[str]:
    return [line.text_at(place) for place in range(width)]


def _mark_of(text: str) -> str:
    return _MARK if text.startswith(_MARK) else ""


def _ending(path: str) -> str:
    return os.path.splitext(path.strip())[1].lower()


def _as_a_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if re.match(r"[=+@-]", text) and not re.fullmatch(r"[-+][0-9., ]*%?", text) else text
