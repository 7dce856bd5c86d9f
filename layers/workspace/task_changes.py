"""What a task has changed in all: each file as it was before the task, beside what it is now."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from . import applying, commits, text
from .caching import cached
from .change_log import ChangeLog, with_their_bulk
from .folder import FILE, FOLDER, Node, ancestors_of, same, shown
from .text import Text
from .tree import Change, Tree
from mirrorbot import Failed, Json, Refused
from mirrorbot.data.text import counted, escape
from mirrorbot.plugin import wording
from mirrorbot.plugin.context import Context

MOST_DIFFS = 500


class _Start(NamedTuple):
    """A file before the task."""

    path: str
    node: Node | None
    copy: str = ""
    """Where its bytes are kept, once they have been replaced."""


class _Changes:
    def __init__(self, s: Context, task: str) -> None:
        log = cached(s.scratch, "change log", lambda: ChangeLog(s))
        calls = log.work_of_task(s, task)
        self.is_undone = not calls and any(call.task == task for call in log.calls)
        self.starts: dict[str, _Start] = {}
        """Each file's state before the task, by the path that it has now or had last."""
        self.others = [call.data["title"] for call in calls if not call.has_bulk]
        """Commits, and calls whose details have been pruned."""
        for call, saved in with_their_bulk(s, [call for call in calls if call.has_bulk]):
            if commits.KEY in saved:
                self.others.append(call.data["title"])
            for change in map(Change.of, saved["changes"]):
                self._add(change)

    def _add(self, change: Change) -> None:
        path, start = change.path, self.starts.get(change.path) or _Start(self._origin_of(change.path), change.before)
        if not change.to:
            if any(node and node.kind != FOLDER for node in (change.before, change.after)):
                self.starts[path] = start._replace(copy=start.copy or change.old_copy)
            if not (start.node or change.after):
                self.starts.pop(path, None)
            return
        is_a_folder = change.before and change.before.kind == FOLDER
        for inner in [each for each in self.starts if each.startswith(f"{path}/")] if is_a_folder else ():
            self.starts[change.to + inner[len(path) :]] = self.starts.pop(inner)
        self.starts.pop(path, None)
        if deleted := self.starts.get(change.to):  # it has made room for this one
            self.others.append(f"delete {shown(deleted.path)}")
        self.starts[change.to] = start

    def _origin_of(self, path: str) -> str:
        """Return where a path was before the task moved any folder around it."""
        for folder in reversed([*ancestors_of(path)]):
            if (start := self.starts.get(folder)) and start.node and start.node.kind == FOLDER:
                return start.path + path[len(folder) :]
        return path


def facts(s: Context, task: str) -> Json:
    changes = _Changes(s, task)
    return {"files": len(changes.starts), **({"is_undone": True} if changes.is_undone else {})}


def as_text(s: Context, task: str) -> str:
    """Return the task's changes as diffs. The person's own later changes to those files show too."""
    changes, tree = _Changes(s, task), Tree(s.settings.workspace or "")
    paths = sorted(changes.starts)
    lines = [
        line for at, path in enumerate(paths) for line in _of(s, tree, path, changes.starts[path], at < MOST_DIFFS)
    ]
    if len(paths) > MOST_DIFFS:
        lines.append(f"[only the first {counted(MOST_DIFFS, 'file')} have their diffs]")
    return "\n".join([*lines, *(f"also: {escape(title)}" for title in changes.others)])


def _of(s: Context, tree: Tree, path: str, start: _Start, with_diff: bool) -> Iterator[str]:
    now = None
    with suppress(OSError):
        now = tree.node(path)
    path = path if now else start.path  # a deleted file is named as the person knew it
    if start.path == path and same(start.node, now):
        return
    verb = "deleted" if not now else "created" if not start.node else "edited" if start.path == path else "moved"
    yield f"moved {shown(start.path)} \u2192 {shown(path)}" if verb == "moved" else f"{verb} {shown(path)}"
    nodes = [node for node in (start.node, now) if node]
    is_text_sized = all(node.kind == FILE and node.size <= text.LARGEST_TEXT for node in nodes)
    if not (with_diff and is_text_sized and (start.copy or not start.node)):
        return
    with suppress(Refused, Failed, OSError):  # it is not text, or its copy is gone
        old = start.node and b"".join(applying.read_copy(s, Change(path, None, start.node, new_copy=start.copy)))
        new = now and tree.read(path, text.LARGEST_TEXT + 1)
        before, after = (None if data is None else Text.of(data, path).content for data in (old, new))
        yield from wording.marked(text.diff(before, after, path), 2)
