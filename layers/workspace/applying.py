"""Make changes in the real folder, so that they can be undone whatever happens meanwhile.

An item's folder in the history holds a private copy of each file that it replaced or deleted, and each call's changes
are an event. Both are saved before the changes are made. So an event may name a change that never happened; `undo` can
tell, because that path is then still as it was.
"""

import io
import os
import shutil
from collections.abc import Callable
from contextlib import nullcontext

from . import plan
from .access import Access
from .folder import FILE, FOLDER, Folder
from .open_files import Writers
from .tree import Change, Tree
from mirrorbot.data.text import first_line
from mirrorbot.lib.errors import Failed
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store import files
from mirrorbot.store.folder_identity import identity_of
from mirrorbot.store.records import Event, Kind

Content = Callable[[Change], io.BufferedIOBase]  # opens a file's new bytes


def apply(
    s: Approving,
    changes: list[Change],
    content: Content,
    restored: dict[str, Access] | None = None,
    undoes: Event | None = None,
) -> None:
    """Make all of the changes, or none. `restored` is for paths that are new or come back."""
    root = s.settings.workspace or ""
    folder, tree, complete = Folder(root), Tree(root), []
    for change in changes:
        complete += [*tree.missing_folders(change), change]
        tree.make(change)
    plan.require_fit(s, Tree(root), changes)
    moves, before = _moves_among(complete), _access_before(folder, complete)
    plan.secrets(s).note_moves(moves)
    complete = _with_copies(s, folder, complete)
    _add_event(s, complete, before, undoes)
    s.outside()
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


def open_copy(s: Context, change: Change) -> io.BufferedReader:
    return open(copy_path(s, change.new_copy), "rb")


def copy_path(s: Context, copy: str) -> str:
    """A copy is named by its item's ID, a slash, and its file in that item's folder."""
    id, _, file = copy.partition("/")
    if (key := f"folder of {id}") not in s.scratch:
        s.scratch[key] = s.history.folder_of(s.history.summaries([id])[id])
    return os.path.join(s.scratch[key], file)


def remove_drafts(s: Approving) -> None:
    """After a crash, which may have left a half-written file beside the real one."""
    for event in s.history.events(Kind.CHANGES, item=s.approved.id, last=1):
        for change in (s.history.bulk(event) or {}).get("changes", ()):
            Folder(s.settings.workspace or "").remove_draft(change["path"])


def _with_copies(s: Approving, folder: Folder, changes: list[Change]) -> list[Change]:
    """Return the changes with the names of their copies. These are exact, keys included, and so are private."""
    if not any(map(plan.needs_a_copy, changes)):
        return changes
    kept_in, named = s.store.make_folder_of(s.approved), []
    for index, change in enumerate(changes):
        if plan.needs_a_copy(change):
            name = f"{s.call_number}-{index}"
            with (
                folder.open(change.path) as source,
                open(os.path.join(kept_in, name), "wb", opener=files.private) as copy,
            ):
                shutil.copyfileobj(source, copy)
                copy.flush()
                os.fsync(copy.fileno())
            change = change._replace(old_copy=f"{s.approved.id}/{name}")
        named.append(change)
    files.sync_folder(kept_in)
    return named


def _add_event(s: Approving, changes: list[Change], access: dict[str, Access], undoes: Event | None) -> None:
    """An undo belongs to the task that it reverses."""
    data = {
        "title": first_line(s.item["text"]),
        "number": s.call_number,
        "folder": identity_of(s.settings.workspace or ""),
    }
    if undoes:
        data["undoes"] = [undoes.item, undoes.data["number"]]
    task, id = undoes.task if undoes else s.task_id or None, s.approved.id
    bulk = {"changes": [change._replace(new_copy="").as_json() for change in changes], "access": access}
    s.on_commit(lambda tx: tx.add_event(Kind.CHANGES, s.agent.name, data, task=task, item=id, bulk=bulk))
