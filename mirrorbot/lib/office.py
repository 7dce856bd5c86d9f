"""The zip file inside a .docx or .xlsx. Its parts are found through their links, since they may have any name."""

import io
import posixpath
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, iterparse, parse

from mirrorbot.lib.errors import UnreadableFile

MAX_UNPACKED_MIB = 50
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # a modern file with a password starts like this too
SIGNATURES = (b"PK\x03\x04", _OLD_OFFICE)
_HAS_A_PASSWORD = "it has a password; open it and save a copy without one"
_DAMAGE = (zipfile.BadZipFile, zlib.error, ParseError, LookupError, ValueError, OverflowError, EOFError, RuntimeError)


class Link(NamedTuple):
    kind: str
    """The last word of its type, such as `styles`."""
    target: str
    """A part's name, or an address outside the file."""


class Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._unpacked = archive, set[zipfile.ZipInfo]()
        self._parts = {_key_of(part.filename): part for part in archive.infolist()}
        usual = [name for name in ("word/document.xml", "xl/workbook.xml") if name in self._parts]
        self.main = next(iter(self.linked("", "officeDocument") or usual), "")
        """The name of the document or workbook itself, or ""."""

    def links(self, part: str) -> dict[str, Link]:
        """Return a part's links by their IDs."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        if _key_of(listing) not in self._parts:
            return {}
        links = {}
        for link in self.elements(listing, "Relationship"):
            target = link.get("Target", "")
            if link.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join("/", folder, target.replace("\\", "/"))).lstrip("/")
            links[link.attrib["Id"]] = Link(link.attrib["Type"].rpartition("/")[2], target)
        return links

    def linked(self, part: str, kind: str) -> list[str]:
        """Return the parts of one kind that `part` links to. Some programs link to missing parts, which are skipped."""
        targets = (link.target for link in self.links(part).values() if link.kind == kind)
        return [target for target in dict.fromkeys(targets) if _key_of(target) in self._parts]

    @property
    def kind(self) -> str:
        """`workbook`, `document`, `presentation`, or "" if it is not an Office file."""
        if not self.main.lower().endswith(".xml"):
            return ""
        with self._open(self.main) as file:
            outermost = name_of(next(iterparse(file, ["start"]))[1])
        by_its_place = "workbook" if self.main.lower().startswith("xl/") else "document"
        return outermost if outermost in ("workbook", "document", "presentation") else by_its_place

    def tree(self, part: str) -> Element:
        with self._open(part) as file:
            return parse(file).getroot()

    def elements(self, part: str, *names: str) -> Iterator[Element]:
        """Yield the elements with these names. Each is cleared after use, to save memory."""
        with self._open(part) as file:
            for _, element in iterparse(file):
                if name_of(element) in names:
                    yield element
                    element.clear()

    def _open(self, name: str) -> IO[bytes]:
        part = self._parts[_key_of(name)]
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # Office uses no others, and zipfile would unpack them with no limit.
            raise zipfile.BadZipFile("it is packed in a way that Office does not use")
        self._unpacked.add(part)
        # zipfile never reads past these declared sizes, so a file cannot get around the limit by understating them.
        if sum(each.file_size for each in self._unpacked) > MAX_UNPACKED_MIB * 2**20:
            raise UnreadableFile(f"unpacked, it is over the limit of {MAX_UNPACKED_MIB} MiB")
        return self._archive.open(part)


@contextmanager
def opened(data: bytes, kinds: Sequence[str], advice: str) -> Iterator[Package]:
    """Open an Office file of one of these `kinds`.

    Any problem with it is raised as UnreadableFile, and `advice` says what to do about a file of another kind.
    """
    if data.startswith(_OLD_OFFICE):
        has_a_password = "EncryptedPackage".encode("utf-16-le") in data
        raise UnreadableFile(_HAS_A_PASSWORD if has_a_password else f"it is in Office's old format; {advice}")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if any(part.flag_bits & 1 for part in archive.infolist()):
                raise UnreadableFile(_HAS_A_PASSWORD)
            package = Package(archive)
            if package.kind not in kinds:
                raise UnreadableFile(f"it is a zip file, but no Office {' or '.join(kinds)}; {advice}")
            yield package
    except UnreadableFile:
        raise
    except _DAMAGE as error:
        raise UnreadableFile(f"the {kinds[0]} is damaged ({error}); open it and save it again") from None


def is_a_workbook(data: bytes) -> bool:
    """Return True for a workbook and False for a Word document. Raises UnreadableFile for anything else."""
    with opened(data, ["document", "workbook"], "save it as .docx, .xlsx, PDF or text") as package:
        return package.kind == "workbook"


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str:
    """Return an attribute's value, or "".

    Its namespace is ignored, since that differs between editions of the format.
    """
    values = () if element is None else element.items()
    return next((value for key, value in values if key.rpartition("}")[2] == name), "")


def is_on(switch: Element | None) -> bool:
    """A switch such as `<strike/>` is on unless it says otherwise."""
    return switch is not None and attribute(switch, "val") not in ("0", "false", "off")


def marked(text: str, is_struck: bool, position: str) -> str:
    """Mark formatting that changes the meaning: `~~100~~80` is not `10080`, and `2^(10)` is not `210`."""
    if not text.strip():
        return text
    text = {"superscript": f"^({text})", "subscript": f"_({text})"}.get(position, text)
    return f"~~{text}~~" if is_struck else text


def _key_of(name: str) -> str:
    return unquote(name).replace("\\", "/").lstrip("/").lower()
