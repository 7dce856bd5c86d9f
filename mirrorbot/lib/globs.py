"""The one syntax of globs: `*`, `?`, `[a-z]`, `**` for any folders, and `{md,txt}`."""

import re
import unicodedata
from fnmatch import fnmatchcase

MAX_CHOICES = 1000
WILDCARD = r"[*?\[]|\{[^{}]*,"


def has_wildcards(pattern: str) -> bool:
    return bool(re.search(WILDCARD, pattern))


def choices(pattern: str) -> list[str]:
    """The patterns without braces that it stands for. Raises ValueError if there are too many."""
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
    """One for each part of a path. `**.py` is short for `**/*.py`."""
    return [piece for piece in re.sub(r"(^|/)\*\*(?=[^/*])", r"\1**/*", pattern).split("/") if piece not in ("", ".")]


def fits(piece: str, name: str) -> bool:
    """Brackets may also be part of a name, as in `[id].tsx`; and an accent may be stored apart from its letter."""
    piece = re.sub(r"\\([\[\]])", r"\1", piece)
    piece, name = (unicodedata.normalize("NFC", text) for text in (piece, name))
    return fnmatchcase(name, piece) or ("[" in piece and fnmatchcase(name, piece.replace("[", "[[]")))


class Glob:
    """For choosing among paths. With no slash it is for a name at any depth, and a folder means all that it holds."""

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
        """Whether it has that name, written out."""
        return any(name in choice for choice in self._choices)


def _matches(wanted: list[str], parts: list[str]) -> bool:
    reached = {0}
    for piece in wanted:
        if piece == "**" and reached:
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fits(piece, parts[at])}
    return len(parts) in reached
