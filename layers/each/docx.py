"""The text of a Word document: its paragraphs, lists, tables and notes. Errors are ValueError."""

import io
import zipfile
import zlib
from xml.etree.ElementTree import Element, ParseError, fromstring

MAX_UNPACKED_MIB = 50
_PARTS = ("word/document.xml", "word/footnotes.xml", "word/endnotes.xml")
# What a tracked change has taken out, a paragraph's settings, and a second copy of each text box for older programs.
_UNSEEN = ("del", "moveFrom", "pPr", "Fallback")
_CHARACTERS = (("tab", "\t"), ("br", "\n"), ("cr", "\n"), ("noBreakHyphen", "-"))


def text_of(data: bytes) -> str:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = [name for name in _PARTS if name in archive.namelist()]
            if _PARTS[0] not in parts:
                raise ValueError("it is a zip file, but no Word document; save it as .docx, or as text")
            if sum(archive.getinfo(name).file_size for name in parts) > MAX_UNPACKED_MIB * 2**20:
                raise ValueError(f"unpacked, it is over the limit of {MAX_UNPACKED_MIB} MiB")
            return "\n".join(_text(fromstring(archive.read(name))).strip() for name in parts).strip()
    except (zipfile.BadZipFile, zlib.error, ParseError, LookupError, EOFError, RuntimeError) as error:
        raise ValueError(f"the document is damaged ({error}); open it and save it again") from None


def _text(element: Element) -> str:
    tag = element.tag.rpartition("}")[2]
    if tag == "t":
        return element.text or ""
    if tag in _UNSEEN:
        return ""
    if tag == "tr":
        return " | ".join(" ".join(_text(cell).split()) for cell in element if not cell.tag.endswith("Pr")) + "\n"
    inner = "".join(map(_text, element))
    if tag == "p":
        return f"{'' if element.find('{*}pPr/{*}numPr') is None else '- '}{inner}\n"
    return dict(_CHARACTERS).get(tag, inner)
