"""Find where two lists of lines differ, in bounded time."""

import bisect
import difflib
import os
from collections import Counter
from collections.abc import Iterator

MOST_COMPARED = 4_000_000  # pairs of lines; past that, difflib could take minutes
Stretch = tuple[slice, slice]  # some of the old lines, and the new lines in their place


def shared_start(one: list[str] | str, other: list[str] | str) -> int:
    return len(os.path.commonprefix([list(one), list(other)]))


def changed_stretches(old: list[str], new: list[str]) -> Iterator[Stretch]:
    """Yield the stretches that differ, in order. One that is too long to compare counts as replaced whole."""
    pieces = [_trimmed(old, new, slice(0, len(old)), slice(0, len(new)))]
    if _pairs_in(*pieces[0]) > MOST_COMPARED:
        between = _between_unique_lines(old, new)
        pieces = [_trimmed(old, new, olds, news) for olds, news in between if old[olds] != new[news]]
    for olds, news in pieces:
        if _pairs_in(olds, news) * len(pieces) > MOST_COMPARED:
            yield olds, news
            continue
        for tag, *ends in difflib.SequenceMatcher(None, old[olds], new[news]).get_opcodes():
            if tag != "equal":
                yield slice(*(olds.start + at for at in ends[:2])), slice(*(news.start + at for at in ends[2:]))


def _pairs_in(olds: slice, news: slice) -> int:
    return int((olds.stop - olds.start) * (news.stop - news.start))


def _trimmed(old: list[str], new: list[str], olds: slice, news: slice) -> Stretch:
    """Return the stretch without the equal lines at its start and its end."""
    head = shared_start(old[olds], new[news])
    tail = shared_start(old[olds][head:][::-1], new[news][head:][::-1])
    return slice(olds.start + head, olds.stop - tail), slice(news.start + head, news.stop - tail)


def _between_unique_lines(old: list[str], new: list[str]) -> list[Stretch]:
    """Split both lists at lines that occur once in each, at as many of them as are in the same order."""
    in_old, in_new, places = Counter(old), Counter(new), {line: at for at, line in enumerate(new)}
    # A longest increasing subsequence: ends[n] is the place in `new` where the best chain of n lines ends.
    ends, before, in_the_old = [-1], dict[int, int](), {-1: -1, len(new): len(old)}
    for at, line in enumerate(old):
        if in_old[line] == in_new[line] == 1:
            length = bisect.bisect(ends, place := places[line])
            ends[length : length + 1], before[place], in_the_old[place] = [place], ends[length - 1], at
    before[len(new)], stop, pieces = ends[-1], len(new), []
    while stop >= 0:
        pieces.append((slice(in_the_old[before[stop]] + 1, in_the_old[stop]), slice(before[stop] + 1, stop)))
        stop = before[stop]
    return pieces[::-1]
