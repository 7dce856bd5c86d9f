"""The files that the model has read or written in its task. It may edit only those."""

from .caching import cached
from mirrorbot import Json
from mirrorbot.plugin.context import Context

_SEEN = "mirror.files_seen"
MAX_SEEN = 200
IN_PART = "in part: "  # before the mark of a file of which only some lines were read


def seen(s: Context) -> dict[str, str]:
    """The files that the model has read or written in this task, each with the `mark` that it had then."""
    saved = _keeper(s).get(_SEEN)
    return dict(saved["marks"]) if isinstance(saved, dict) and saved.get("task") == s.task_id else {}


def _keeper(s: Context) -> Json:
    """Return where the list is kept. A proxy's client has a list of its own, which lasts only as long as the proxy."""
    return s.memo if s.caller else s.state


def will_have_seen(s: Context) -> dict[str, str]:
    """Like `seen`, but previews update it from one call of a batch to the next."""
    return cached(s.scratch, "seen", lambda: seen(s))


def save_seen(s: Context, marks: dict[str, str]) -> None:
    _keeper(s)[_SEEN] = {"task": s.task_id, "marks": dict(list(marks.items())[-MAX_SEEN:])}


def note(marks: dict[str, str], path: str, mark: str) -> dict[str, str]:
    marks.pop(path, None)  # the latest come last, and are the ones kept
    marks[path] = mark
    return marks


def follow(marks: dict[str, str], path: str, to: str | None) -> dict[str, str]:
    """Update the marks after a move, or with no `to`, after a deletion."""
    for old in [each for each in marks if f"{each}/".startswith(f"{path}/")]:
        mark = marks.pop(old)
        if to is not None:
            marks[to + old[len(path) :]] = mark
    return marks
