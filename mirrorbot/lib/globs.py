"""The glob syntax that all commands share: `*`, `?`, `[a-z]`, `**` for any folders, and `{md,txt}`."""

import re
import unicodedata
from fnmatch import fnmatchcase

MAX_CHOICES = 1000
WILDCARD = r"[*?\[]|\{[^{}]*,"


def has_wildcards(pattern: str) -> bool:
    return bool(re.search(WILDCARD, pattern))


def choices(pattern: str) -> list[str]:
    """Expand the braces of a pattern into a list of patterns. Raises ValueError if there are too many."""
    waiting, found = [pattern], list[str]()
    while waiting:
        if len(waiting) + len(found) > MAX_CHOICES:
            raise ValueError(f"the braces in the glob give over {MAX_CHOICES:,} choices")
        each = waiting.pop()
        if braces := re.search(r"\{([^{}]*,[^{}]*)\}", each):
            waiting += [each[: braces.start()] + word.strip() + each[braces.end() :] for word in braces[1].split(",")]
        else:
            found.append(each)
    return found


def pieces(pattern: str) -> list[str]:
    """Split a pattern into one piece for each part of a path. `**.py` is short for `**/*.py`."""
    return [piece for piece in re.sub(r"(^|/)\*\*(?=[^/*])", r"\1**/*", pattern).split("/") if piece not in ("", ".")]


def fits(piece: str, name: str) -> bool:
    """Whether a name matches one piece of a pattern.

    Brackets may also be part of a name, as in `[id].tsx`, and an accent may be stored apart from its letter.
    """
    piece = re.sub(r"\\([\[\]])", r"\1", piece)
    piece, name = (unicodedata.normalize("NFC", text) for text in (piece, name))
    return fnmatchcase(name, piece) or ("[" in piece and fnmatchcase(name, piece.replace("[", "[[]")))


class Glob:
    """A filter for paths.

    A pattern with no slash matches a name at any depth, and a folder matches all that is in it.
    """

    def __init__(self, pattern: str) -> None:
        self._choices = []
        for choice in choices(pattern):
            found = pieces(choice) if "/" in choice.rstrip("/") else ["**", *pieces(choice)]
            self._choices.append(found)
            if choice.endswith("/") or not re.search("[*?]", "".join(found[-1:])):
                self._choices.append([*found, "**"])

    def matches(self, path: str) -> bool:
        return any(_matches(choice, path.split("/")) for choice in self._choices)

    def names(self, name: str) -> bool:
        """Whether the pattern contains this name literally."""
        return any(name in choice for choice in self._choices)


def _matches(wanted: list[str], parts: list[str]) -> bool:
    reached = {0}
    for piece in wanted:
        if piece == "**" and reached:
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fits(piece, parts[at])}
    return len(parts) in reached
