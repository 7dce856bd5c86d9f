"""A file's bytes as text, an edit to them, and the diff between two texts."""

import codecs
import difflib
import os
import re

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


class Text(NamedTuple):
    """With its own line ends, and all that is needed to write it back byte for byte."""

    content: str
    bom: bytes = b""
    encoding: str = "utf-8"

    @classmethod
    def of(cls, data: bytes, path: str) -> "Text":
        require_small(len(data), path)
        bom, encoding = next(pair for pair in _BOMS if data.startswith(pair[0]))
        try:
            if "\0" not in (content := data[len(bom) :].decode(encoding)):
                return cls(content, bom, encoding)
        except UnicodeDecodeError:
            pass
        raise Refused(
            f"{shown(path)} is not UTF-8 or UTF-16 text; it can be moved or deleted, but not read or rewritten"
        )

    @classmethod
    def written_as(cls, content: str) -> "Text":
        return cls(content[1:], codecs.BOM_UTF8) if content.startswith("\ufeff") else cls(content)

    def as_bytes(self, path: str) -> bytes:
        try:
            data = self.bom + self.content.encode(self.encoding)
        except UnicodeEncodeError:
            raise Refused(f"the text for {shown(path)} holds half of a character, which cannot be saved") from None
        require_small(len(data), path)
        return data

    def places_of(self, old: str) -> list[tuple[int, int]]:
        """Where `old` stands, whichever line ends either has. At most two are looked for."""
        plain, wanted = self.content.replace("\r\n", "\n"), old.replace("\r\n", "\n")
        first = plain.find(wanted)
        starts = [start for start in (first, plain.find(wanted, first + 1)) if start >= 0]
        return [(self._with_returns(start), self._with_returns(start + len(wanted))) for start in starts]

    def replaced(self, start: int, end: int, new: str) -> "Text":
        """The new lines end as those around them do."""
        line_end = self.content.find("\n", start)
        line_end = self.content.rfind("\n") if line_end < 0 else line_end
        new = new.replace("\r\n", "\n")
        if line_end > 0 and self.content[line_end - 1] == "\r":
            new = new.replace("\n", "\r\n")
        return self._replace(content=self.content[:start] + new + self.content[end:])

    def _with_returns(self, position: int) -> int:
        """A position in the text without its carriage returns, as one in the text itself."""
        for found in re.finditer("\r\n", self.content):
            if found.start() >= position:
                break
            position += 1
        return position


def require_small(size: int, path: str) -> None:
    if size > LARGEST_TEXT:
        raise Refused(f"{shown(path)} is over {LARGEST_TEXT // MIB} MiB, the limit for reading or writing text")


def diff(old: str | None, new: str | None, path: str) -> str:
    """A unified diff. None stands for no file. Carriage returns show only where the two texts differ in them."""
    if all(text is None or text.count("\r\n") == text.count("\n") for text in (old, new)):
        old, new = (text and text.replace("\r\n", "\n") for text in (old, new))
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text or "") for text in (old, new))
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


def _shared(one: list[str], other: list[str]) -> int:
    return len(os.path.commonprefix([one, other]))


def _as_line(line: str, lines_skipped: int) -> str:
    if line.startswith("@@"):
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + lines_skipped), line).rstrip()
    return line[:-1] if line.endswith("\n") else f"{line}\n\\ No newline at end of file"
