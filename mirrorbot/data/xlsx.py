"""The sheets of an .xlsx workbook, with each cell as text. Errors are ValueError."""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, iterparse

from mirrorbot.data import tables, xlsx_numbers
from mirrorbot.data.tables import Cell, Flaw, Line

MAX_UNPACKED_MIB = 50
_LAST_COLUMN = 16_384


def sheets(data: bytes) -> dict[str, list[Line]]:
    """By name, less the hidden ones."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # zipfile reads no further than these sizes, so they cannot understate it.
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_MIB * 2**20:
                raise ValueError(f"unpacked, it is over the limit of {MAX_UNPACKED_MIB} MiB")
            if "xl/workbook.xml" not in archive.namelist():
                raise ValueError("it is a zip file but no .xlsx workbook; save it as .xlsx or CSV")
            return _Workbook(archive).sheets()
    except (zipfile.BadZipFile, zlib.error, ParseError, LookupError, EOFError, RuntimeError) as error:
        raise ValueError(f"the workbook is damaged ({error}); open it and save it again") from None


class _Workbook:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        links = [dict(link.attrib) for link in self._elements("xl/_rels/workbook.xml.rels", "Relationship")]
        self._paths = {link["Id"]: posixpath.normpath(posixpath.join("/xl", link["Target"]))[1:] for link in links}
        by_kind = {link["Type"].rpartition("/")[2]: self._paths[link["Id"]] for link in links}
        self._texts = [_text_of(each) for each in self._elements(by_kind.get("sharedStrings"), "si")]
        self._formats = self._formats_by_style(by_kind.get("styles"))
        properties = self._elements("xl/workbook.xml", "workbookPr")
        self._counts_from_1904 = any(each.get("date1904") in ("1", "true") for each in properties)

    def sheets(self) -> dict[str, list[Line]]:
        found = {}
        for sheet in self._elements("xl/workbook.xml", "sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), "")
            if sheet.get("state", "visible") == "visible":
                found[sheet.attrib["name"]] = tables.filled(self._lines(self._paths[link]))
        return found

    def _elements(self, path: str | None, name: str) -> Iterator[Element]:
        """Each is emptied once it has been used, so that memory stays small."""
        if path:
            with self._archive.open(path) as part:
                for _, element in iterparse(part):
                    if element.tag.rpartition("}")[2] == name:
                        yield element
                        element.clear()

    def _formats_by_style(self, path: str | None) -> list[str]:
        own = {each.get("numFmtId"): each.get("formatCode", "") for each in self._elements(path, "numFmt")}
        numbers = [style.get("numFmtId", "0") for styles in self._elements(path, "cellXfs") for style in styles]
        return [own.get(number) or xlsx_numbers.built_in_format(int(number)) for number in numbers]

    def _lines(self, path: str) -> Iterator[Line]:
        number = 0
        for row in self._elements(path, "row"):
            number, column, cells = int(row.get("r", number + 1)), 0, list[Cell]()
            for cell in row.iterfind("{*}c"):
                column = _column_of(cell.get("r", "")) or column + 1
                if value := self._value(cell):
                    cells += [""] * (column - 1 - len(cells)) + [value]
            yield Line(number, cells)

    def _value(self, cell: Element) -> Cell:
        kind, value = cell.get("t", "n"), cell.findtext("{*}v") or ""
        if kind == "inlineStr":
            return "".join(map(_text_of, cell.iterfind("{*}is")))
        if not value:
            is_uncomputed = cell.find("{*}f") is not None and kind != "str"
            return Flaw("a formula with no result; open the file and save it again") if is_uncomputed else ""
        match kind:
            case "s":
                return self._texts[int(value)]
            case "b":
                return "TRUE" if value == "1" else "FALSE"
            case "e":
                return Flaw(f"the error {value}", value)
            case "d":
                return value.removesuffix("Z").replace("T", " ").removesuffix(" 00:00:00")
            case "n":
                style = int(cell.get("s", 0))
                code = self._formats[style] if style < len(self._formats) else ""
                return xlsx_numbers.as_text(value, code, self._counts_from_1904)
        return _unescaped(value)


def _column_of(reference: str) -> int:
    """`AB7` is 28."""
    number = 0
    for letter in reference.rstrip("0123456789"):
        number = number * 26 + ord(letter.upper()) - ord("A") + 1
    if not 0 <= number <= _LAST_COLUMN:
        raise LookupError(f"a cell is at {reference[:20]}")
    return number


def _text_of(holder: Element) -> str:
    """Its plain text or its styled runs, but not the reading aids of Japanese."""
    return _unescaped("".join(part.text or "" for path in ("{*}t", "{*}r/{*}t") for part in holder.iterfind(path)))


def _unescaped(text: str) -> str:
    return re.sub(r"_x([0-9A-Fa-f]{4})_", lambda found: chr(int(found[1], 16)), text).replace("\r\n", "\n")
