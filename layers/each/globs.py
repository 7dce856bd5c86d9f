"""The files that a pattern means."""

import glob
import os
import re
from collections.abc import Iterator

from mirrorbot.data.errors import BadInput
from mirrorbot.data.text import brief

_WILDCARD = r"[*?\[]|\{[^{}]*,"


def has_wildcards(pattern: str) -> bool:
    return bool(re.search(_WILDCARD, pattern))


def files(pattern: str, root: str) -> list[str]:
    """Sorted, as paths from `root`. A name that exists is taken as it is, brackets and all."""
    pattern = os.path.expanduser(pattern)
    if "\0" in pattern:
        return []
    if os.path.isfile(whole := os.path.join(root, pattern)):
        return [os.path.relpath(whole, root)]
    found = {os.path.join(root, path) for each in _choices(pattern) for path in _matches(each, root)}
    paths = sorted((os.path.relpath(path, root) for path in found if os.path.isfile(path)), key=_as_people_sort)
    require_within(paths, [root, folder_named_by(re.split(_WILDCARD, pattern)[0], root)], root)
    return paths


def folder_named_by(start: str, root: str) -> str:
    return os.path.join(root, os.path.dirname(os.path.expanduser(start)))


def require_within(paths: list[str], folders: list[str], root: str) -> None:
    """What is included goes to the model unseen, so a link or a cell may not lead to a place that was not named."""
    allowed = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
    for path in paths:
        if not os.path.realpath(os.path.join(root, path)).startswith(allowed):
            raise BadInput(f"{brief(path, 200)} leads outside the folder; to send it all the same, name it in full")


def _as_people_sort(path: str) -> tuple[str, str]:
    """2 comes before 10."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), path), path


def _choices(pattern: str) -> list[str]:
    """`*.{md,txt}`"""
    found = re.search(r"\{([^{}]*,[^{}]*)\}", pattern)
    if not found:
        return [pattern]
    rest = _choices(pattern[found.end() :])
    return [pattern[: found.start()] + choice + each for choice in found[1].split(",") for each in rest]


def _matches(pattern: str, root: str) -> Iterator[str]:
    """Python's own `**` follows links, even in a circle. This one also keeps out of hidden and fetched folders."""
    head, stars, tail = pattern.partition("**")
    if not stars:
        yield from glob.iglob(pattern, root_dir=root)
        return
    for top in glob.iglob(head or ".", root_dir=root):
        for folder, inner, _ in os.walk(os.path.join(root, top)):
            inner[:] = [name for name in inner if not name.startswith(".") and name != "node_modules"]
            rest = tail.lstrip("/") if tail.startswith("/") else f"*{tail}"
            yield from (os.path.join(folder, path) for path in _matches(rest, folder))
