"""The text of a Word document, as a reader sees it.

Anything that text cannot show is replaced by a note in brackets.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple
from xml.etree.ElementTree import Element

from mirrorbot.lib import office
from mirrorbot.lib.docx_styles import Numbering, Styles
from mirrorbot.lib.office import attribute, is_on, name_of

TICKED, UNTICKED = "\u2612", "\u2610"
MAX_COLUMNS = 64  # Word's own limit
MIN_LIFT = 6  # in half points; text that is raised or lowered by less is only being aligned
# Elements to skip: text that a tracked change has removed, and the copy of each text box for older programs.
_UNSEEN = ("del", "moveFrom", "Fallback")
_CHARACTERS = (("tab", "\t"), ("ptab", "\t"), ("br", "\n"), ("cr", "\n"), ("noBreakHyphen", "-"))
_WRAPPED = (("num", "({})/"), ("den", "({})"), ("sup", "^({})"), ("sub", "_({})"), ("rt", "({})"))
_PLAIN_MATHS = frozenset(("oMath", "r", "t", "e", "f", "num", "den", "sSup", "sSub", "sSubSup", "sup", "sub"))
# In these fonts, a letter's code draws a symbol. Each entry has a font, its codes and the symbols that they draw.
_SYMBOLS = (
    ("Wingdings", "\xfe\xfdx\xa8oq\xfc\xfb", f"\u2611{TICKED * 2}{UNTICKED * 3}\u2713\u2717"),
    ("Wingdings 2", "RST\xa3*PO", f"\u2611{TICKED * 2}{UNTICKED * 2}\u2713\u2717"),
    (
        "Symbol",
        "abgdezhqiklmnxoprstufcywDSW\xa3\xb3\xb0\xb1\xb4\xb9\xbb\xae\xb7-+=<>",
        "αβγδεζηθικλμνξοπρστυφχψωΔΣΩ≤≥°±×≠≈→•-+=<>",
    ),
)


def text_of(data: bytes) -> str:
    """Return the body, followed by the headers, footers, notes and comments. Raises UnreadableFile."""
    with office.opened(data, ["document"], "save it as .docx or as text, or a table as CSV") as package:
        styles = Styles(_trees(package, "styles"))
        numbering = Numbering(_trees(package, "numbering"), styles)

        def reader_of(part: str) -> _Reader:
            return _Reader(styles, numbering, package.links(part))

        body = package.tree(package.main)
        blocks = [reader_of(package.main).text(body)]
        switched_off = _switched_off(package, body)
        for kind in ("header", "footer"):
            parts = [part for part in package.linked(package.main, kind) if part not in switched_off]
            texts = [reader_of(part).text(package.tree(part)) for part in parts]
            blocks += [f"[page {kind}] {text}" for text in dict.fromkeys(texts) if text]
        for kind in ("footnote", "endnote", "comment"):
            for part in package.linked(package.main, f"{kind}s"):
                blocks += reader_of(part).notes(package.tree(part))
        return "\n".join(filter(None, blocks))


def _trees(package: office.Package, kind: str) -> list[Element]:
    return [package.tree(part) for part in package.linked(package.main, kind)]


def _switched_off(package: office.Package, body: Element) -> set[str]:
    """Return the unused headers and footers. Word keeps those of first and even pages after they are switched off."""
    is_used = {
        "first": any(map(is_on, body.iterfind(".//{*}sectPr/{*}titlePg"))),
        "even": any(is_on(tree.find("{*}evenAndOddHeaders")) for tree in _trees(package, "settings")),
    }
    unused = {
        attribute(each, "id")
        for each in body.iterfind(".//{*}sectPr/*")
        if is_used.get(attribute(each, "type")) is False
    }
    return {link.target for id, link in package.links(package.main).items() if id in unused}


class _Look(NamedTuple):
    """The formatting that changes what a text means."""

    is_hidden: bool = False
    is_struck: bool = False
    position: str = ""


_Piece = tuple[str, _Look]
_PLAIN = _Look()


class _Reader:
    def __init__(self, styles: Styles, numbering: Numbering, links: dict[str, office.Link]) -> None:
        self._styles, self._numbering, self._links = styles, numbering, links

    def text(self, element: Element, paragraph: Element | None = None) -> str:
        """Return an element's text.

        Word splits text into runs at random, so runs that look alike are joined before they are marked.
        """
        parts = []
        for look, pieces in groupby(self._children(element, paragraph), key=lambda piece: piece[1]):
            text = "".join(text for text, _ in pieces)
            if not look.is_hidden:
                parts.append(office.marked(text, look.is_struck, look.position))
            elif text.strip():
                parts.append("[hidden text left out]")
        return "".join(parts).strip("\n")

    def notes(self, root: Element) -> Iterator[str]:
        for note in root:
            if text := self.text(note).strip():
                author = f", by {name}" if (name := attribute(note, "author")) else ""
                yield f"[{name_of(note)} {attribute(note, 'id')}{author}] {text}"

    def _children(self, element: Element, paragraph: Element | None) -> Iterator[_Piece]:
        for child in element:
            name = name_of(child)
            if name == "r":
                yield from self._run(child, paragraph)
            elif name in _UNSEEN or name.endswith("Pr"):
                continue
            elif (text := self._own_text(child, paragraph)) is not None:
                yield text, _PLAIN
            else:
                yield from self._children(child, paragraph)

    def _run(self, run: Element, paragraph: Element | None) -> Iterator[_Piece]:
        def setting(name: str) -> Element | None:
            return self._styles.of_run(run, paragraph, name)

        is_struck = is_on(setting("strike")) or is_on(setting("dstrike"))
        position = attribute(setting("vertAlign"), "val")
        lift = attribute(setting("position"), "val")
        if lift.lstrip("-").isdigit() and abs(int(lift)) >= MIN_LIFT:
            position = "superscript" if int(lift) > 0 else "subscript"
        look = _Look(is_on(setting("vanish")), is_struck, position)
        if any(name_of(child).endswith("Reference") for child in run):  # a note's number is not an exponent
            look = look._replace(position="")
        font = attribute(setting("rFonts"), "ascii")
        for text, _ in self._children(run, paragraph):
            if text:
                yield _in_font(text, font), look

    def _own_text(self, element: Element, paragraph: Element | None) -> str | None:
        """Return the text of an element that needs special handling, or None for a plain container."""
        match name := name_of(element):
            case "t":
                return element.text or ""
            case "p" if any(is_on(element.find("{*}pPr/{*}rPr/{*}" + gone)) for gone in (*_UNSEEN, "vanish")):
                return self.text(element, element)  # with its end mark removed, it has no number and joins the next
            case "p":
                return f"{self._numbering.label_of(element)}{self.text(element, element)}\n"
            case "tbl":
                return "".join(" | ".join(cells) + "\n" for cells in self._rows(element))
            case "sym":
                return _in_font(chr(int(attribute(element, "char") or "20", 16)), attribute(element, "font"))
            case "instrText":
                address = re.match(r'\s*HYPERLINK\s+"([^"]+)"', element.text or "")
                return f"<{address[1]}> " if address else ""
            case "ffData":
                return _form_field(element)
            case "sdt":
                return _content_control(element)
            case "hyperlink" if link := self._links.get(attribute(element, "id")):
                text = self.text(element, paragraph)
                return text if text in link.target else f"{text} <{link.target}>"
            case "footnoteReference" | "endnoteReference" | "commentReference":
                return f"[{name.removesuffix('Reference')} {attribute(element, 'id')}]"
            case "drawing" | "pict" | "object" | "altChunk":
                return self._embedded(element)
            case "oMath" if not _is_plain_maths(element):
                return "[equation left out]"
        if wrapping := dict(_WRAPPED).get(name):
            return wrapping.format(self.text(element, paragraph))
        return dict(_CHARACTERS).get(name)

    def _embedded(self, element: Element) -> str:
        if boxes := element.findall(".//{*}txbxContent"):
            return " ".join(f"[text box: {self.text(box)}]" for box in boxes)
        description = attribute(element.find(".//{*}docPr"), "descr")
        return f"[picture or object left out{f': {description}' if description else ''}]"

    def _rows(self, table: Element) -> Iterator[list[str]]:
        """Yield each row's cells.

        A merged cell's text goes in its first column, and is repeated in each of its rows.
        """
        above: list[str] = []
        for row in _parts(table, "tr"):
            if row.find("{*}trPr/{*}del") is not None:
                continue
            cells = [""] * _count(row.find("{*}trPr/{*}gridBefore"), 0)
            for cell in _parts(row, "tc"):
                merge = cell.find("{*}tcPr/{*}vMerge")
                continues = merge is not None and attribute(merge, "val") != "restart" and len(cells) < len(above)
                text = above[len(cells)] if continues else " ".join(self.text(cell).split()).replace("|", "\\|")
                cells += [text] + [""] * (_count(cell.find("{*}tcPr/{*}gridSpan"), 1) - 1)
            yield cells
            above = cells


def _parts(parent: Element, name: str) -> Iterator[Element]:
    """Yield a table's rows or a row's cells, including those that are wrapped in content controls."""
    for child in parent:
        if name_of(child) == name:
            yield child
        elif name_of(child) not in _UNSEEN:
            yield from _parts(child, name)


def _count(setting: Element | None, usual: int) -> int:
    return min(int(attribute(setting, "val") or usual), MAX_COLUMNS)


def _form_field(field: Element) -> str:
    """Return the value of a legacy check box or drop-down list, which is not stored as text."""
    if (box := field.find("{*}checkBox")) is not None:
        state = box.find("{*}checked")
        return TICKED if is_on(box.find("{*}default") if state is None else state) else UNTICKED
    entries = field.findall("{*}ddList/{*}listEntry")
    chosen = attribute(field.find("{*}ddList/{*}result"), "val") or attribute(field.find("{*}ddList/{*}default"), "val")
    return attribute(entries[int(chosen or 0)], "val") if entries else ""


def _content_control(control: Element) -> str | None:
    end = "" if control.find("{*}sdtContent/{*}p") is None else "\n"
    if (box := control.find("{*}sdtPr/{*}checkbox")) is not None:
        return (TICKED if is_on(box.find("{*}checked")) else UNTICKED) + end
    return f"[not filled in]{end}" if is_on(control.find("{*}sdtPr/{*}showingPlcHdr")) else None


def _is_plain_maths(element: Element) -> bool:
    """Whether it has only fractions, powers and indices, which one line can show."""
    name = name_of(element)
    return name.endswith("Pr") or (name in _PLAIN_MATHS and all(map(_is_plain_maths, element)))


def _in_font(text: str, font: str) -> str:
    """Translate text in a symbol font to Unicode. Word stores a symbol as the font's own code plus 0xF000."""
    symbols = {
        code: char for name, codes, chars in _SYMBOLS if name == font for code, char in zip(codes, chars, strict=True)
    }
    shown = []
    for char in text:
        if 0xF000 <= ord(char) <= 0xF0FF:
            shown.append(symbols.get(chr(ord(char) - 0xF000), "[symbol left out]"))
        else:
            shown.append(symbols.get(char, char))
    return "".join(shown)
