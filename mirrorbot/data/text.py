"""Helpers for text: make untrusted text safe to show, shorten it, count things in words and wrap it for a terminal."""

import difflib
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence

# Python calls these printable, yet they draw nothing and so can hide text.
_INVISIBLE = frozenset(
    map(chr, (0x34F, 0x115F, 0x1160, 0x3164, 0xFFA0, *range(0xFE00, 0xFE0F), *range(0xE0100, 0xE01F0)))
)
_JOINERS = "\u200c\u200d"
_JOINING_SCRIPTS = (range(0x600, 0x10A0), range(0x1780, 0x18B0), range(0xFB50, 0xFE00), range(0xFE70, 0xFEFD))
_EMOJI = (range(0x2190, 0x2C00), range(0xFE0F, 0xFE10), range(0x1F000, 0x1FB00))


def escape(text: str) -> str:
    """Escape line ends and control, direction and invisible characters, as JSON does."""
    if text.isprintable() and _INVISIBLE.isdisjoint(text):
        return text
    return "".join(char if _is_visible(text, at) else _spell(char) for at, char in enumerate(text))


def _is_visible(text: str, at: int) -> bool:
    if text[at] in _JOINERS:
        return at > 0 and _takes_a_joiner(text[at - 1], text[at], text[at + 1 : at + 2])
    return text[at].isprintable() and text[at] not in _INVISIBLE


def _takes_a_joiner(before: str, joiner: str, after: str) -> bool:
    """Whether a joiner belongs here.

    Persian, Indic scripts and emoji need joiners. Anywhere else, one could only disguise a name.
    """
    if any(ord(before) in script for script in _JOINING_SCRIPTS):
        return before.isprintable()
    is_emoji = [any(ord(char) in block for block in _EMOJI) for char in before + after]
    return joiner == "\u200d" and is_emoji == [True, True]


def _spell(char: str) -> str:
    return json.dumps(char)[1:-1]


def escape_lines(text: str) -> str:
    """Like `escape`, but keep line breaks and tabs. A tab hides nothing, and source code is unreadable without them."""
    return "\n".join("\t".join(map(escape, line.split("\t"))) for line in text.split("\n"))


def sendable(text: str) -> str:
    """Escape the undecodable bytes that a file name may contain, because servers refuse them."""
    return text.encode(errors="backslashreplace").decode()


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def ends(text: str, limit: int) -> tuple[str, str]:
    """Return the start and the end of a text, with `limit` characters in all. The end gets two thirds of them."""
    limit = min(limit, len(text))
    return text[: limit // 3], text[len(text) - (limit - limit // 3) :]


def clip_middle(text: str, limit: int) -> str:
    gap = "\n[...]\n"
    return text if len(text) <= limit else gap.join(ends(text, limit - len(gap)))


def first_line(text: str) -> str:
    return text.partition("\n")[0]


def show(value: object) -> str:
    """Return a whole value as one escaped line of JSON."""
    return escape(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str))


def brief(value: object, limit: int = 60) -> str:
    """Like `show`, but short enough for an error message."""
    return clip(show(value), limit)


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    match = nearest(word, known, cutoff)
    return f" (did you mean {match}?)" if match else ""


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in `1 note` or `2,000 notes`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(words: Sequence[str], most: int = 50) -> list[str]:
    """Return at most that many words or lines, followed by one that counts the rest."""
    return [*words[:most], f"and {len(words) - most:,} more"] if len(words) > most else list(words)


def row_numbers(numbers: Iterable[int], noun: str = "row") -> str:
    """Return ascending numbers as ranges, as in `rows 1-3, 7`."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1][1:] = [number]
        else:
            runs.append([number])
    if len(runs) > 1 or len(runs[0]) > 1:
        noun += "s"
    return f"{noun} {clip(', '.join('-'.join(map(str, run)) for run in runs), 200)}"


def width_of(text: str) -> int:
    """Return how many columns escaped text takes on a terminal."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


def rows_of(line: str, columns: int, indent: int = 0) -> list[slice]:
    """Break a line at its spaces into rows that fit. Rows after the first leave room for an `indent`.

    A word that is too long stays whole, and so does a command in backticks, which may be copied.
    """
    rows, start, end, used = [], 0, 0, 0
    for word in re.finditer(r" *(?:`[^`]*`|[^ ])+", line):
        if end > max(start, indent) and used + width_of(word[0]) > columns:
            rows.append(slice(start, end))
            start = word.end() - len(word[0].lstrip(" "))
            used = indent + width_of(line[start : word.end()])
        else:
            used += width_of(word[0])
        end = word.end()
    return [*rows, slice(start, len(line))]
