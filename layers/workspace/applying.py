"""Make changes in the real folder, so that they can be undone whatever happens meanwhile.

An item's folder in the history holds a private copy of each file that it replaced or deleted, and a list of its
changes. Both are written before the changes are made. So the list may name a change that never happened; `undo` can
tell, because that path is then still as it was.
"""

import io
import json
import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress

from . import in_mind
from .access import Access
from .folder import FILE, FOLDER, Folder
from .tree import Change, Tree
from .writers import Writers
from mirrorbot import Json
from mirrorbot.data.text import first_line
from mirrorbot.lib import user_files
from mirrorbot.lib.errors import Failed, Refused
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store import files, history

MAX_PATHS, MAX_BYTES = 20_000, 512 * user_files.MIB  # what undo keeps for one call
ITEMS_KEPT = 3  # the copies of this many latest items are never pruned
_LIST, _COUNT, _PLANNED = "changes.jsonl", "mirror.items_with_changes", "mirror.changes"
_ACCESS = "access"
Content = Callable[[Change], io.BufferedIOBase]  # opens a file's new bytes


def too_much(paths: int, size: int) -> str | None:
    if paths > MAX_PATHS or size > MAX_BYTES:
        return f"more than undo keeps for one call ({MAX_PATHS} paths, {MAX_BYTES // user_files.MIB} MiB)"
    return None


def plan(s: Context, changes: list[Change]) -> None:
    """Keep a preview's changes in its call, so that exactly those are checked again and made."""
    s.item[_PLANNED] = [change.as_json() for change in changes]


def planned(s: Context) -> list[Change]:
    return [Change.of(saved) for saved in s.item[_PLANNED]]


def require_fit(s: Context, tree: Tree, changes: Iterable[Change]) -> None:
    """Try the changes on the picture."""
    writers = Writers(tree.folder)
    for change in changes:
        for path in filter(None, (change.path, change.to)):
            in_mind.guard(s).require_free(path, with_contents=bool(change.to))
        if reason := tree.misfit(change) or writers.objection(change):
            raise Refused(reason)
        tree.make(change)


def apply(
    s: Approving, changes: list[Change], content: Content, restored: dict[str, Access] | None = None, **about: object
) -> None:
    """All of the changes, or none. `restored` is for paths that are new or come back; `about` goes into the list."""
    root = s.settings.workspace or ""
    folder, tree, complete = Folder(root), Tree(root), []
    for change in changes:
        complete += [*tree.missing_folders(change), change]
        tree.make(change)
    require_fit(s, Tree(root), changes)
    if not s.went_outside:
        s.outside()
    moves, before = _moves_among(complete), _access_before(folder, complete)
    in_mind.secrets(s).note_moves(moves)
    complete = _write_down(s, folder, complete, {**about, _ACCESS: before})
    access = {**{to: before[path] for to, path in moves.items() if path in before}, **(restored or {}), **before}
    writers = Writers(folder)
    for done, change in enumerate(complete):
        try:
            # Once more, at the last moment: copying may have taken a while.
            if reason := Tree(root).misfit(change) or writers.objection(change):
                raise Failed(reason)
            _make(folder, change, content, access)
        except (OSError, Failed):
            for made in reversed(complete[:done]):
                if not Tree(root).misfit(back := made.reversed()):
                    _make(folder, back, lambda each: open_copy(s, each), before)
            raise


def _make(folder: Folder, change: Change, content: Content, access: dict[str, Access]) -> None:
    if change.to:
        folder.rename(change.path, change.to)
        return
    with content(change) if change.after and change.after.kind == FILE else nullcontext() as source:
        folder.put(change.path, change.before, change.after, source, access.get(change.path))


def _moves_among(changes: list[Change]) -> dict[str, str]:
    """From each new path to the old one. A program's move is seen as a deletion, and a new file with the same bytes."""
    gone = {
        each.before.mark: each.path for each in changes if each.before and each.before.kind == FILE and not each.after
    }
    made = (each for each in changes if each.after and each.after.kind == FILE and each.after.size)
    return {
        **{each.path: gone[each.after.mark] for each in made if each.after and each.after.mark in gone},
        **{each.to: each.path for each in changes if each.to},
    }


def _access_before(folder: Folder, changes: list[Change]) -> dict[str, Access]:
    """Of each file or folder that is deleted, and each file that is replaced by another."""
    kinds = {each.path: each.after.kind for each in changes if each.after}
    return {
        each.path: folder.access(each.path)
        for each in changes
        if not each.to
        and each.before
        and each.before.kind in ((FILE,) if each.after else (FILE, FOLDER))
        and kinds.get(each.path, each.before.kind) == each.before.kind
    }


def access_in(call: Json) -> dict[str, Access]:
    """What the paths had before a call that was written down changed them."""
    return {path: Access(*saved) for path, saved in call.get(_ACCESS, {}).items()}


def open_copy(s: Context, change: Change) -> io.BufferedReader:
    return open(copy_path(s, change.new_copy), "rb")


def calls_of(s: Context, name: str) -> list[Json]:
    """What was written down for an item: for each call its `title`, `task`, `folder` and `changes`."""
    calls: list[Json] = []
    for line in (files.read_bytes(os.path.join(s.history.copies_of(name), _LIST)) or b"").splitlines():
        with suppress(ValueError):  # a line that a crash cut short, before any of its changes was made
            if "finished" in (record := json.loads(line)):
                calls[-1].update(record)
            else:
                calls.append(record)
    return [call for call in calls if call["folder"] == s.settings.workspace]


def note_finished(s: Approving) -> None:
    path = copy_path(s, f"{history.name_of(s.item)}/{_LIST}")
    _write_privately(s, path, "ab", io.BytesIO(b'\n{"finished": true}'))


def items_in_task(s: Context) -> int:
    """How many have changed files, counting those whose copies have been pruned since."""
    return int(s.state.get(_COUNT, {}).get(s.task_id, 0))


def copy_path(s: Context, copy: str) -> str:
    name, _, file = copy.partition("/")
    return os.path.join(s.history.copies_of(name), file)


def after_a_crash(s: Approving) -> None:
    name = history.name_of(s.item)
    for call in calls_of(s, name)[-1:]:
        _keep_from_pruning(s, name)
        for change in call["changes"]:
            Folder(call["folder"]).remove_draft(change["path"])


def _write_down(s: Approving, folder: Folder, changes: list[Change], about: Json) -> list[Change]:
    """Returns the changes with the names of their copies."""
    name = history.name_of(s.item)
    number = s.scratch["written_down"] = s.scratch.get("written_down", 0) + 1
    files.make_own_folder(s.history.folder)
    files.make_folder(s.history.copies_of(name))
    listed = []
    for index, change in enumerate(changes):
        if change.before and change.before.kind == FILE and not change.to:
            change = change._replace(old_copy=f"{name}/{number}-{index}")
            with folder.open(change.path) as source:
                _write_privately(s, copy_path(s, change.old_copy), "wb", source)
        listed.append(change)
    title = s.settings.without_keys(first_line(s.item["text"]))
    saved = [change._replace(new_copy="").as_json() for change in listed]
    record = {"title": title, "task": s.task_id, "folder": folder.root, **about, "changes": saved}
    _write_privately(s, copy_path(s, f"{name}/{_LIST}"), "ab", io.BytesIO(f"\n{json.dumps(record)}".encode()))
    files.sync_folder(s.history.copies_of(name))
    _keep_from_pruning(s, name)
    return listed


def _write_privately(s: Context, path: str, mode: str, source: io.BufferedIOBase) -> None:
    """Exact, so a key in the file stays in its copy; hence for the owner alone."""
    with open(path, mode, opener=files.private) as file:
        while chunk := source.read(user_files.MIB):
            file.write(chunk)
            s.history.grew(len(chunk))
        file.flush()
        os.fsync(file.fileno())


def _keep_from_pruning(s: Context, name: str) -> None:
    if name not in s.state.get(history.KEEP, ()):
        s.state[_COUNT] = {s.task_id: items_in_task(s) + 1}
    s.state[history.KEEP] = list(dict.fromkeys([name, *s.state.get(history.KEEP, ())]))[:ITEMS_KEPT]
