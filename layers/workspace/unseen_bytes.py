"""Put back into a changed text what the model cannot see: each line's end, and the bytes that are not UTF-8."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator

from .aligning import changed_stretches, shared_start

BAD_BYTE = "[\udc80-\udcff]"  # how Python holds a byte that is not UTF-8
UNKNOWN = "\ufffd"
MOST_PAIRS_OF_BYTES, CONTEXT = 250_000, 40


def lines_of(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def as_seen(text: str) -> str:
    return re.sub(BAD_BYTE, UNKNOWN, text)


def with_bad_bytes(old: str, new: str) -> str:
    """`new`, with the byte of `old` that each UNKNOWN stands for. Raises ValueError if that is not clear."""
    if UNKNOWN not in new:
        return new
    raw, lines = lines_of(old), lines_of(new)
    stretches = list(_aligned(lines_of(as_seen(old)), lines))
    changed = "".join("".join(raw[olds]) for is_equal, olds, _ in stretches if not is_equal)
    return "".join(
        "".join(raw[olds]) if is_equal else _by_their_neighbours(changed, "".join(lines[news]))
        for is_equal, olds, news in stretches
    )


def _by_their_neighbours(old: str, new: str) -> str:
    seen = as_seen(old)
    places = [found.start() for found in re.finditer(UNKNOWN, seen)]
    if len(places) * new.count(UNKNOWN) > MOST_PAIRS_OF_BYTES:
        raise ValueError

    def likeness(place: int, at: int) -> tuple[int, int]:
        """How far the text before them agrees, and the text after them."""
        before = shared_start(seen[max(place - CONTEXT, 0) : place][::-1], new[max(at - CONTEXT, 0) : at][::-1])
        return before, shared_start(seen[place : place + CONTEXT], new[at : at + CONTEXT])

    def byte_for(found: re.Match[str]) -> str:
        scores = {place: likeness(place, found.start()) for place in places}
        best = [max(side) for side in zip(*scores.values(), strict=True)]
        dominant = [place for place, score in scores.items() if list(score) == best]
        likely = dominant or [place for place, score in scores.items() if score[0] == best[0] or score[1] == best[1]]
        (byte,) = {old[place] for place in likely}
        return byte

    return re.sub(UNKNOWN, byte_for, new)


def with_line_ends(old: str, new: str) -> str:
    """Give `new`, which has only LF, the line ends of `old`.

    An unchanged line keeps its own end, and a changed one ends like the line that it replaces.
    """
    if "\r\n" not in old:
        return new
    raw, lines = lines_of(old), lines_of(new)
    return "".join(
        "".join(raw[olds] if is_equal else _in_place_of(raw, olds, lines[news]))
        for is_equal, olds, news in _aligned(lines_of(old.replace("\r\n", "\n")), lines)
    )


def _in_place_of(raw: list[str], olds: slice, new: list[str]) -> Iterator[str]:
    unchanged = defaultdict[str, deque[str]](deque)
    for line in raw[olds]:
        unchanged[line.replace("\r\n", "\n")].append(line)
    last_with_an_end = len(raw) - (1 if raw[-1].endswith("\n") else 2)
    for offset, line in enumerate(new):
        model = raw[max(min(olds.start + offset, olds.stop - 1, last_with_an_end), 0)]
        if unchanged[line]:
            yield unchanged[line].popleft()
        else:
            yield line.replace("\n", "\r\n") if model.endswith("\r\n") else line


def _aligned(old: list[str], new: list[str]) -> Iterator[tuple[bool, slice, slice]]:
    """Yield the corresponding slices of the two lists, each pair with whether they are equal."""
    old_at = new_at = 0
    for olds, news in changed_stretches(old, new):
        yield True, slice(old_at, olds.start), slice(new_at, news.start)
        yield False, olds, news
        old_at, new_at = olds.stop, news.stop
    yield True, slice(old_at, len(old)), slice(new_at, len(new))
