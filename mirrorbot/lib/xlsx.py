"""Read an .xlsx workbook as text, or one of its sheets as a table. Errors are raised as UnreadableFile."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from mirrorbot.data.text import brief, row_numbers, show
from mirrorbot.lib import office, tables, xlsx_numbers
from mirrorbot.lib.errors import UnreadableFile
from mirrorbot.lib.office import attribute, is_on
from mirrorbot.lib.tables import Cell, Flaw, Line, Table

_LAST_COLUMN = 16_384
_ADVICE = "save it as plain .xlsx or CSV"
_TRUE = ("1", "true")
_NOT_CALCULATED = Flaw("a formula that is not calculated; open the file in a spreadsheet, recalculate and save it")


def table(data: bytes, wanted: Collection[str], chosen: str | None) -> Table:
    """Return the `chosen` sheet as a table, or else the sheet with the wanted columns. Hidden sheets are ignored."""
    with office.opened(data, ["workbook"], _ADVICE) as package:
        book = _Workbook(package)
        parts = {name: part for name, part in book.sheets.items() if (chosen or name).casefold() == name.casefold()}
        if chosen is not None and not parts:
            raise UnreadableFile(f"it has no sheet {brief(chosen)}; it has {', '.join(map(brief, book.sheets))}")
        sheets = {name: _Sheet(book, part) for name, part in parts.items()}
    found = {name: sheet.table(wanted) for name, sheet in sheets.items() if sheet.lines}
    if not found:
        raise UnreadableFile("it is empty")
    hits = {name: tables.hits(each.header, wanted) for name, each in found.items()}
    best = [name for name in found if hits[name] == max(hits.values())]
    if len(best) > 1 and hits[best[0]] == len(set(map(tables.key_of, wanted))):
        raise UnreadableFile(f"the sheets {' and '.join(map(brief, best[:2]))} both fit; pick one with --sheet")
    return found[best[0]]


def lines_of(data: bytes) -> Iterator[str]:
    """Yield each visible sheet's heading, and a line for each of its rows that is not empty."""
    with office.opened(data, ["workbook"], _ADVICE) as package:
        book = _Workbook(package)
        for name, part in book.sheets.items():
            yield f"[sheet {show(name)}: each row's number, then its cells from column A on]"
            yield from _Sheet(book, part).as_text()
        if book.hidden:
            yield f"[hidden sheets are left out: {', '.join(map(show, book.hidden))}]"


class _Style(NamedTuple):
    number_format: str = ""
    is_struck: bool = False


class _Area(NamedTuple):
    rows: range
    columns: range

    @classmethod
    def of(cls, reference: str) -> "_Area":
        """Parse a reference such as `B2:C5`, `C5:B2` or `B2`."""
        corners = reference.replace("$", "").split(":")
        rows, columns = [int(re.sub(r"\D", "", each) or 0) for each in corners], list(map(_column_of, corners))
        return cls(range(min(rows), max(rows) + 1), range(min(columns), max(columns) + 1))


class _Workbook:
    def __init__(self, package: office.Package) -> None:
        self.package = package
        main, links = package.tree(package.main), package.links(package.main)
        sheets = main.findall(".//{*}sheet")
        self.sheets = {
            sheet.attrib["name"]: links[attribute(sheet, "id")].target
            for sheet in sheets
            if sheet.get("state", "visible") == "visible"
        }
        self.hidden = [sheet.attrib["name"] for sheet in sheets if sheet.attrib["name"] not in self.sheets]
        self.counts_from_1904 = attribute(main.find("{*}workbookPr"), "date1904") in _TRUE
        self.wants_calculating = attribute(main.find("{*}calcPr"), "fullCalcOnLoad") in _TRUE
        """Set by programs that write formulas but cannot calculate them."""
        shared = package.linked(package.main, "sharedStrings")
        self.texts = [_text_of(each) for part in shared for each in package.elements(part, "si")]
        styles = [style for part in package.linked(package.main, "styles") for style in _styles(package.tree(part))]
        self.styles = dict(enumerate(styles))


def _styles(root: Element) -> Iterator[_Style]:
    own = {each.get("numFmtId"): each.get("formatCode", "") for each in root.iterfind("{*}numFmts/*")}
    struck = [str(at) for at, font in enumerate(root.iterfind("{*}fonts/*")) if is_on(font.find("{*}strike"))]
    for style in root.iterfind("{*}cellXfs/*"):
        number = style.get("numFmtId") or "0"
        yield _Style(own.get(number) or xlsx_numbers.built_in_format(int(number)), style.get("fontId") in struck)


class _Sheet:
    def __init__(self, book: _Workbook, part: str) -> None:
        self._book = book
        self._hidden, self._struck, self._stale = set[int](), set[int](), set[int]()
        self._merged, self._array_formulas = list[_Area](), list[_Area]()
        self.lines = tables.filled(self._read(part))

    def table(self, wanted: Collection[str]) -> Table:
        table = Table.of(self.lines, wanted)
        repeats = self._fill_merged_cells(table.rows)
        notes = [
            f"{row_numbers(rows)}: {words}"
            for numbers, words in self._remarks()
            if (rows := [at for at, row in enumerate(table.rows, 1) if row.number in numbers])
        ]
        return table._replace(repeats=repeats, notes=tuple(notes))

    def as_text(self) -> Iterator[str]:
        self._fill_merged_cells(self.lines)
        for line in self.lines:
            yield f"{line.number}: {','.join(map(_as_csv, line.cells))}"
        yield from (f"[{row_numbers(sorted(numbers))}: {words}]" for numbers, words in self._remarks() if numbers)

    def _remarks(self) -> Iterator[tuple[set[int], str]]:
        yield self._hidden, "hidden in the workbook, and used like any other"
        yield self._struck, "has a struck-out cell, and is used like any other"
        yield self._stale, "a formula gives its saved result, which the workbook says is to be calculated again"

    def _fill_merged_cells(self, rows: list[Line]) -> frozenset[tuple[int, int]]:
        """Copy each merged cell into all its rows, since only the first stores it. Return the positions filled."""
        by_number = {row.number: row.cells for row in rows}
        numbers, filled = sorted(by_number), set()
        for area in self._merged:
            place, top = area.columns[0] - 1, by_number.get(area.rows[0], [])
            if not 0 <= place < len(top):
                continue
            # An area may span a million rows, of which only those that hold something are here.
            for number in numbers[bisect_right(numbers, area.rows[0]) : bisect_right(numbers, area.rows[-1])]:
                if cells := by_number[number]:
                    cells += [""] * (place + 1 - len(cells))
                    cells[place] = top[place]
                    filled.add((number, place))
        return frozenset(filled)

    def _read(self, part: str) -> Iterator[Line]:
        number = 0
        for element in self._book.package.elements(part, "row", "mergeCell"):
            if office.name_of(element) == "row":
                number = int(element.get("r") or number + 1)
                yield self._line(number, element)
            else:
                self._merged.append(_Area.of(element.attrib["ref"]))

    def _line(self, number: int, row: Element) -> Line:
        if row.get("hidden") in _TRUE:
            self._hidden.add(number)
        self._array_formulas = [area for area in self._array_formulas if number in area.rows]
        column, cells = 0, list[Cell]()
        for cell in row.iterfind("{*}c"):
            column = _column_of(cell.get("r", "")) or column + 1
            style = self._book.styles.get(int(cell.get("s") or 0), _Style())
            is_formula = self._is_formula(cell, column)
            value = _NOT_CALCULATED if is_formula and self._lacks_its_result(cell) else self._value(cell, style)
            if not value:
                continue
            cells += [""] * (column - 1 - len(cells)) + [value]
            if style.is_struck:
                self._struck.add(number)
            if is_formula and self._book.wants_calculating and value != _NOT_CALCULATED:
                self._stale.add(number)
        return Line(number, cells)

    def _is_formula(self, cell: Element, column: int) -> bool:
        """Whether a formula gives this cell's value. An array formula is stored only in the first cell of its area."""
        formula = cell.find("{*}f")
        if formula is not None and formula.get("t") == "array":
            self._array_formulas.append(_Area.of(formula.attrib["ref"]))
        return formula is not None or any(column in area.columns for area in self._array_formulas)

    def _lacks_its_result(self, cell: Element) -> bool:
        value = cell.findtext("{*}v") or ""
        if self._book.wants_calculating:
            return value in ("", "0")  # the placeholders that such programs write
        return not value and cell.get("t") not in ("str", "inlineStr")

    def _value(self, cell: Element, style: _Style) -> Cell:
        kind, value = cell.get("t") or "n", cell.findtext("{*}v") or ""
        if not value and kind != "inlineStr":
            return ""
        match kind:
            case "n":
                return xlsx_numbers.as_text(value, style.number_format, self._book.counts_from_1904)
            case "b":
                return "TRUE" if value in _TRUE else "FALSE"
            case "e":
                return Flaw(f"the error {value}", value)
            case "d":
                return value.removesuffix("Z").replace("T", " ").removesuffix(" 00:00:00")
            case "s":
                text = self._book.texts[int(value)]
            case "inlineStr":
                text = "".join(map(_text_of, cell.iterfind("{*}is")))
            case _:
                text = _unescaped(value)
        return xlsx_numbers.text_as_shown(text, style.number_format)


def _as_csv(cell: Cell) -> str:
    text = (cell.as_shown or f"[{cell.what.partition(';')[0]}]") if isinstance(cell, Flaw) else cell
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",\n]', text) else text


def _column_of(reference: str) -> int:
    """Return the column number of a reference: 28 for `AB7`."""
    number = 0
    for letter in reference.rstrip("0123456789"):
        number = number * 26 + ord(letter.upper()) - ord("A") + 1
    if not 0 <= number <= _LAST_COLUMN:
        raise LookupError(f"a cell is at {reference[:20]}")
    return number


def _text_of(holder: Element) -> str:
    """Return a string's plain text and styled runs, without Japanese reading aids."""
    parts = [holder.findtext("{*}t") or ""]
    for run in holder.iterfind("{*}r"):
        is_struck, position = is_on(run.find("{*}rPr/{*}strike")), attribute(run.find("{*}rPr/{*}vertAlign"), "val")
        parts.append(office.marked(run.findtext("{*}t") or "", is_struck, position))
    return _unescaped("".join(parts))


def _unescaped(text: str) -> str:
    """Each escape is one unit of UTF-16, so an emoji takes two."""

    def decoded(escapes: re.Match[str]) -> str:
        return bytes.fromhex(re.sub("[_x]", "", escapes[0])).decode("utf-16-be", "replace")

    return re.sub(r"(?:_x[0-9A-Fa-f]{4}_)+", decoded, text).replace("\r\n", "\n")
