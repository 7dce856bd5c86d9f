"""A file's bytes as text, an edit to them, and the diff between two texts."""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from . import unseen_bytes
from .aligning import Stretch, changed_stretches
from .folder import shown
from .unseen_bytes import BAD_BYTE, UNKNOWN, lines_of
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.user_files import MIB

LARGEST_TEXT = 8 * MIB
CONTEXT_LINES = 3
_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"", "utf-8"),
)
_NOT_TEXT = r"\A(%PDF-|\udcff\udcd8\udcff)|[\x01-\x07\x0e-\x19\x1c-\x1f]"


class Text(NamedTuple):
    """A file's text with its own line ends, and all that is needed to write it back byte for byte."""

    content: str
    bom: bytes = b""
    encoding: str = "utf-8"

    @classmethod
    def of(cls, data: bytes, path: str) -> "Text":
        require_small(len(data), path)
        bom, encoding = next(pair for pair in _BOMS if data.startswith(pair[0]))
        with suppress(UnicodeDecodeError):
            text = cls(data[len(bom) :].decode(encoding, _errors(encoding)), bom, encoding)
            if "\0" not in text.content and not (text.has_bad_bytes and re.search(_NOT_TEXT, text.content)):
                return text
        raise _not_text(path)

    @staticmethod
    def require_a_start(head: bytes, path: str) -> None:
        """Raise Refused if a file's first bytes show that it is not text."""
        if b"\0" in head and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise _not_text(path)

    @classmethod
    def written_as(cls, content: str) -> "Text":
        return cls(content[1:], codecs.BOM_UTF8) if content.startswith("\ufeff") else cls(content)

    @property
    def has_bad_bytes(self) -> bool:
        return not self.content.isascii() and bool(re.search(BAD_BYTE, self.content))

    @property
    def plain(self) -> str:
        """The text as the model sees it: with LF line ends, and U+FFFD for each byte that is not UTF-8."""
        return _plain(self.content)

    def with_notice(self, excerpt: str) -> str:
        notice = f"[the file is not UTF-8: {UNKNOWN} stands for each byte that is not, and an edit keeps those bytes]"
        return f"{notice}\n{excerpt}" if self.has_bad_bytes else excerpt

    def as_bytes(self, path: str) -> bytes:
        data = self.bom + self.content.encode(self.encoding, _errors(self.encoding))
        require_small(len(data), path)
        return data

    def places_of(self, old: str, every: bool = False) -> list[tuple[int, int]]:
        """Return the spans of `old` in the plain text, however its accents are stored.

        At most two are looked for, which may overlap. With `every`, all are, and they do not.
        """
        plain, wanted = self.plain, _plain(old)
        wanted = wanted if wanted in plain else unicodedata.normalize("NFD", wanted)
        if every:
            return [found.span() for found in re.finditer(re.escape(wanted), plain)]
        first = plain.find(wanted)
        return [(start, start + len(wanted)) for start in (first, plain.find(wanted, first + 1)) if start >= 0]

    def replaced(self, places: list[tuple[int, int]], new: str, path: str) -> "Text":
        require_small(len(places) * len(new), path)
        whole, pieces, reached = self.content.replace("\r\n", "\n"), list[str](), 0
        in_place_of = {old: self._with_bad_bytes(old, new, path) for old in {whole[start:end] for start, end in places}}
        for start, end in places:
            pieces += whole[reached:start], in_place_of[whole[start:end]]
            reached = end
        return self._checked(unseen_bytes.with_line_ends(self.content, "".join(pieces) + whole[reached:]), path)

    def overwritten_with(self, new: "Text", path: str) -> "Text":
        """Return `new` with this file's encoding and line ends.

        If `new` has CRLF line ends of its own, it keeps them.
        """
        content = new.content
        if self.has_bad_bytes or "\r\n" not in content:
            content = self._with_bad_bytes(self.content.replace("\r\n", "\n"), content, path)
            content = unseen_bytes.with_line_ends(self.content, content)
        return self._checked(content, path)._replace(bom=self.bom or new.bom)

    def _with_bad_bytes(self, old: str, new: str, path: str) -> str:
        new = new.replace("\r\n", "\n")
        try:
            return unseen_bytes.with_bad_bytes(old, new) if self.has_bad_bytes else new
        except ValueError:
            raise Refused(
                f"it is not clear which bytes of {shown(path)} each {UNKNOWN} stands for; "
                "change only the text between them"
            ) from None

    def _checked(self, content: str, path: str) -> "Text":
        revised = self._replace(content=content)
        if revised.has_bad_bytes and (added := [char for char in set(revised.plain) - set(self.plain) if char > "~"]):
            raise Refused(
                f"{shown(path)} is in an unknown encoding, so {min(added)} cannot be added to it; "
                f"use ASCII, or replace every {UNKNOWN} too, which makes it UTF-8"
            )
        return revised


def _not_text(path: str) -> Refused:
    return Refused(f"{shown(path)} is not text; it can be moved or deleted, but not read as text or rewritten")


def _errors(encoding: str) -> str:
    return "surrogateescape" if encoding == "utf-8" else "strict"


def _plain(content: str) -> str:
    return unseen_bytes.as_seen(content.replace("\r\n", "\n"))


def require_small(size: int, path: str) -> None:
    if size > LARGEST_TEXT:
        raise Refused(f"{shown(path)} is over {LARGEST_TEXT // MIB} MiB, the limit for reading or writing text")


def diff(old: str | None, new: str | None, path: str) -> str:
    """A unified diff. None stands for no file. Carriage returns show only where the two texts differ in them."""
    if all(text is None or text.count("\r\n") == text.count("\n") for text in (old, new)):
        old, new = (text and text.replace("\r\n", "\n") for text in (old, new))
    before, after = (lines_of(re.sub(BAD_BYTE, _as_an_escape, text or "")) for text in (old, new))
    hunks = [line for group in _in_groups(changed_stretches(before, after)) for line in _hunk(before, after, group)]
    names = [f"--- {'/dev/null' if old is None else shown(path)}", f"+++ {'/dev/null' if new is None else shown(path)}"]
    return "\n".join([*names, *map(_as_line, hunks)]) if hunks else ""


def _as_an_escape(bad_byte: re.Match[str]) -> str:
    return f"\\x{ord(bad_byte[0]) - 0xDC00:02x}"


def _in_groups(stretches: Iterable[Stretch]) -> list[list[Stretch]]:
    """Group the changes whose lines of context would meet."""
    groups: list[list[Stretch]] = []
    for olds, news in stretches:
        if not groups or olds.start - groups[-1][-1][0].stop > 2 * CONTEXT_LINES:
            groups.append([])
        groups[-1].append((olds, news))
    return groups


def _hunk(before: list[str], after: list[str], group: list[Stretch]) -> Iterator[str]:
    (first_old, first_new), (last_old, last_new) = group[0], group[-1]
    lead, trail = min(first_old.start, CONTEXT_LINES), min(len(before) - last_old.stop, CONTEXT_LINES)
    at = first_old.start - lead
    yield f"@@ -{_span(at, last_old.stop + trail)} +{_span(first_new.start - lead, last_new.stop + trail)} @@\n"
    for olds, news in group:
        for mark, lines in ((" ", before[at : olds.start]), ("-", before[olds]), ("+", after[news])):
            yield from (mark + line for line in lines)
        at = olds.stop
    yield from (f" {line}" for line in before[at : at + trail])


def _span(start: int, stop: int) -> str:
    count = stop - start
    return str(stop) if count == 1 else f"{start + 1 if count else start},{count}"


def _as_line(line: str) -> str:
    return line[:-1] if line.endswith("\n") else f"{line}\n\\ No newline at end of file"
