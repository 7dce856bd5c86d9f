"""A file's bytes as text, an edit to them, and the diff between two texts."""

import codecs
import difflib
import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress

from .folder import shown
from mirrorbot.data.errors import Refused
from mirrorbot.disk.files import MIB
from mirrorbot.hints import NamedTuple

LARGEST_TEXT = 8 * MIB
CONTEXT_LINES = 3
MOST_COMPARED = 4_000_000  # pairs of lines; past that, difflib could take minutes
_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"", "utf-8"),
)
_BAD_BYTE = "[\udc80-\udcff]"  # how Python holds a byte that is not UTF-8
UNKNOWN = "\ufffd"
_NOT_TEXT = r"\A(%PDF-|\udcff\udcd8\udcff)|[\x01-\x07\x0e-\x19\x1c-\x1f]"


class Text(NamedTuple):
    """With its own line ends, and all that is needed to write it back byte for byte."""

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
        raise Refused(f"{shown(path)} is not text; it can be moved or deleted, but not read or rewritten")

    @classmethod
    def written_as(cls, content: str) -> "Text":
        return cls(content[1:], codecs.BOM_UTF8) if content.startswith("\ufeff") else cls(content)

    @property
    def has_bad_bytes(self) -> bool:
        return not self.content.isascii() and bool(re.search(_BAD_BYTE, self.content))

    @property
    def plain(self) -> str:
        """As the model sees it."""
        return _plain(self.content)

    def with_notice(self, excerpt: str) -> str:
        notice = f"[the file is not UTF-8: {UNKNOWN} stands for each byte that is not, and an edit keeps those bytes]"
        return f"{notice}\n{excerpt}" if self.has_bad_bytes else excerpt

    def as_bytes(self, path: str) -> bytes:
        data = self.bom + self.content.encode(self.encoding, _errors(self.encoding))
        require_small(len(data), path)
        return data

    def places_of(self, old: str) -> list[tuple[int, int]]:
        """Where `old` stands in the plain text. At most two are looked for."""
        plain, wanted = self.plain, _plain(old)
        first = plain.find(wanted)
        return [(start, start + len(wanted)) for start in (first, plain.find(wanted, first + 1)) if start >= 0]

    def replaced(self, start: int, end: int, new: str, path: str) -> "Text":
        plain = self.plain
        return self._revised(plain[:start] + _plain(new) + plain[end:], path)

    def overwritten_with(self, new: "Text", path: str) -> "Text":
        """A text that brings line ends of its own keeps them."""
        kept = new if "\r\n" in new.content and not self.has_bad_bytes else self._revised(_plain(new.content), path)
        return self._replace(content=kept.content, bom=self.bom or new.bom)

    def _revised(self, plain: str, path: str) -> "Text":
        """The text that reads as `plain`, with the bytes of this one wherever it is unchanged."""
        if "\r\n" not in self.content and not self.has_bad_bytes:
            return self._replace(content=plain)
        raw, old, new = _lines(self.content), _lines(self.plain), _lines(plain)
        lines: list[str] = []
        for is_equal, olds, news in _aligned(old, new):
            lines += raw[olds] if is_equal else _in_place_of(raw, olds, new[news], path)
        revised = self._replace(content="".join(lines))
        if revised.has_bad_bytes and (added := sorted(char for char in set(plain) - set(self.plain) if char > "~")):
            raise Refused(
                f"{shown(path)} is in an unknown encoding, so {added[0]} cannot be added to it; "
                f"use ASCII, or replace every {UNKNOWN} too, which makes it UTF-8"
            )
        return revised


def _errors(encoding: str) -> str:
    return "surrogateescape" if encoding == "utf-8" else "strict"


def _plain(content: str) -> str:
    return re.sub(_BAD_BYTE, UNKNOWN, content.replace("\r\n", "\n"))


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _aligned(old: list[str], new: list[str]) -> Iterator[tuple[bool, slice, slice]]:
    """Stretches of each, and whether they are equal."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    yield True, slice(head), slice(head)
    if len(before) * len(after) > MOST_COMPARED:
        yield False, slice(head, head + len(before)), slice(head, head + len(after))
    else:
        for tag, *ends in difflib.SequenceMatcher(None, before, after).get_opcodes():
            yield tag == "equal", slice(head + ends[0], head + ends[1]), slice(head + ends[2], head + ends[3])
    yield True, slice(len(old) - tail, len(old)), slice(len(new) - tail, len(new))


def _in_place_of(raw: list[str], olds: slice, new: list[str], path: str) -> Iterator[str]:
    """A changed line ends as the one that it replaces, and takes its bad bytes if it has as many."""
    unchanged = defaultdict[str, deque[str]](deque)
    for line in raw[olds]:
        unchanged[_plain(line)].append(line)
    wanted = set(new)
    changed = deque(line for line in raw[olds] if UNKNOWN in _plain(line) and _plain(line) not in wanted)
    last_with_an_end = len(raw) - (1 if raw[-1].endswith("\n") else 2)
    for offset, line in enumerate(new):
        if unchanged[line]:
            yield unchanged[line].popleft()
            continue
        if UNKNOWN in line and (same := next((each for each in raw if _plain(each) == line), None)):  # a moved line
            yield same
            continue
        if UNKNOWN in line:
            line = _with_bad_bytes(line, changed.popleft() if changed else "", path)
        model = raw[max(min(olds.start + offset, olds.stop - 1, last_with_an_end), 0)]
        yield line.replace("\n", "\r\n") if model.endswith("\r\n") else line


def _with_bad_bytes(line: str, old: str, path: str) -> str:
    unknown = re.findall(f"{_BAD_BYTE}|{UNKNOWN}", old)
    if len(unknown) == line.count(UNKNOWN):
        return re.sub(UNKNOWN, lambda _: unknown.pop(0), line)
    if re.search(_BAD_BYTE, old):
        raise Refused(
            f"it is not clear which bytes of {shown(path)} each {UNKNOWN} stands for; keep all of a line's, or none"
        )
    return line


def require_small(size: int, path: str) -> None:
    if size > LARGEST_TEXT:
        raise Refused(f"{shown(path)} is over {LARGEST_TEXT // MIB} MiB, the limit for reading or writing text")


def diff(old: str | None, new: str | None, path: str) -> str:
    """A unified diff. None stands for no file. Carriage returns show only where the two texts differ in them."""
    if all(text is None or text.count("\r\n") == text.count("\n") for text in (old, new)):
        old, new = (text and text.replace("\r\n", "\n") for text in (old, new))
    before, after = (_lines(re.sub(_BAD_BYTE, _as_an_escape, text or "")) for text in (old, new))
    # Only the part from the first difference to the last is compared, so a small edit to a large file is quick.
    head = max(_shared(before, after) - CONTEXT_LINES, 0)
    tail = max(_shared(before[head:][::-1], after[head:][::-1]) - 2 * CONTEXT_LINES, 0)
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    if len(before) * len(after) > MOST_COMPARED:
        hunks = [
            f"@@ -1,{len(before)} +1,{len(after)} @@\n",
            *(f"-{line}" for line in before),
            *(f"+{line}" for line in after),
        ]
    else:
        hunks = list(difflib.unified_diff(before, after, n=CONTEXT_LINES))[2:]
    names = [f"--- {'/dev/null' if old is None else shown(path)}", f"+++ {'/dev/null' if new is None else shown(path)}"]
    return "\n".join([*names, *(_as_line(line, head) for line in hunks)]) if hunks else ""


def _as_an_escape(bad_byte: re.Match[str]) -> str:
    return f"\\x{ord(bad_byte[0]) - 0xDC00:02x}"


def _shared(one: list[str], other: list[str]) -> int:
    return len(os.path.commonprefix([one, other]))


def _as_line(line: str, lines_skipped: int) -> str:
    if line.startswith("@@"):
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + lines_skipped), line).rstrip()
    return line[:-1] if line.endswith("\n") else f"{line}\n\\ No newline at end of file"
