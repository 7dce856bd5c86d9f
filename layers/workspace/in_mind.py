"""What the layer keeps in mind: the picture that an item's calls share, and the files that the model has seen."""

from .guard import Guard
from .tree import Tree
from mirrorbot import Json
from mirrorbot.plugin.context import Context
from mirrorbot.store.secret_files import Secrets

_SEEN = "mirror.files_seen"
MAX_SEEN = 200
IN_PART = "in part: "  # before the mark of a file of which only some lines were read


def picture(s: Context) -> Tree:
    """The folder as the calls before this one will leave it."""
    tree: Tree = s.scratch.get("tree") or s.scratch.setdefault("tree", Tree(s.settings.workspace or ""))
    return tree


def for_recheck(s: Context) -> Tree:
    """The picture while a whole batch is rehearsed; the folder as it really is when a call is about to run."""
    return picture(s) if s.is_rehearsal else Tree(s.settings.workspace or "")


def guard(s: Context) -> Guard:
    found: Guard = s.scratch.get("guard") or s.scratch.setdefault("guard", Guard(s.settings))
    return found


def secrets(s: Context) -> Secrets:
    return Secrets(s.settings.workspace or "", s.settings.team_home)


def seen(s: Context) -> dict[str, str]:
    """The files that the model has read or written in this task, each with the `mark` that it had then."""
    saved = _keeper(s).get(_SEEN)
    return dict(saved["marks"]) if isinstance(saved, dict) and saved.get("task") == s.task_id else {}


def _keeper(s: Context) -> Json:
    """What a proxy's client has read is not what the home's own model has, and lasts only as long as the proxy."""
    return s.memo if s.caller else s.state


def will_have_seen(s: Context) -> dict[str, str]:
    """The same, for previews to keep up to date from call to call."""
    marks: dict[str, str] = s.scratch.setdefault("seen", seen(s))
    return marks


def save_seen(s: Context, marks: dict[str, str]) -> None:
    _keeper(s)[_SEEN] = {"task": s.task_id, "marks": dict(list(marks.items())[-MAX_SEEN:])}


def note(marks: dict[str, str], path: str, mark: str) -> dict[str, str]:
    marks.pop(path, None)  # the latest come last, and are the ones kept
    marks[path] = mark
    return marks


def follow(marks: dict[str, str], path: str, to: str | None) -> dict[str, str]:
    """After a move; or after a deletion, with no `to`."""
    for old in [each for each in marks if f"{each}/".startswith(f"{path}/")]:
        mark = marks.pop(old)
        if to is not None:
            marks[to + old[len(path) :]] = mark
    return marks
