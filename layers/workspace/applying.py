"""Make changes in the real folder, so that they can be undone whatever happens meanwhile.

A run of calls is journaled as a whole, in four stages:

1. Each file that will be replaced or deleted is copied into the item's folder in the history.
2. One commit saves an event for each call, with its changes.
3. Each new file is written under a temporary name, and synced. A full disk shows here, while nothing has changed.
4. Each call, when its turn comes, looks at its paths once more and renames its temporary files into place.

So an event may name a change that never happened. `undo` can tell, because that path is then still as it was.
"""

import bisect
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from . import packs, plan, secret_moves
from .access import Access
from .caching import cached
from .folder import FILE, FOLDER, Folder, ancestors_of, joined, parent_of, same, shown
from .open_files import Writers
from .packs import Pack
from .tree import Change, Tree
from mirrorbot import Failed, Json
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store import ids
from mirrorbot.store.records import Call, Event, Kind

TEMPORARY = ".mirror-draft-"
SYNCS_AT_ONCE = 16  # a disk takes hardly longer for that many than for one
Content = Callable[[Change], Iterable[bytes]]  # gives a file's new bytes


class Step(NamedTuple):
    """What one call changes."""

    call: Call
    changes: list[Change]
    content: Content
    access: Mapping[str, Access] = MappingProxyType({})
    """The owner and ACL for paths that are created or restored."""
    undoes: Event | None = None
    staying: tuple[str, ...] = ()
    """Folders that the call was to remove, but that are not empty because another call was struck out."""


def apply(s: Approving, changes: list[Change], content: Content) -> None:
    """Make the current call's changes: all of them, or none."""
    with _Journal(s, [Step(s.approved.calls[s.call_number - 1], changes, content)]) as journal:
        journal.make(s.call_number)


def apply_in_a_run(s: Approving, step_of: Callable[[Call], Step | None]) -> Step:
    """Like `apply`, but share one journal with the following calls, up to the first for which `step_of` gives None."""
    if not _is_journaled(s):
        s.scratch.pop("tree", None)  # free the tree on which the batch was rehearsed
        start = bisect.bisect_left(s.calls_to_run, s.call_number, key=lambda call: call.number)
        coming = map(step_of, itertools.islice(s.calls_to_run, start, None))
        steps = (step for step in itertools.takewhile(bool, coming) if step)
        s.scratch["journal"] = s.until_item_ends.enter_context(_Journal(s, steps))
    journal: _Journal = s.scratch["journal"]
    step = journal.make(s.call_number)
    if not journal.waiting:
        journal.close()
    return step


def recheck(s: Approving) -> None:
    """Check that a call's changes still fit. A call in the open journal is checked just before it runs instead."""
    if s.is_rehearsal or not _is_journaled(s):
        tree = plan.for_recheck(s)
        plan.require_fit(s, tree, (change for change in plan.planned(s.item) if not stays(tree, change)))


def _is_journaled(s: Approving) -> bool:
    return "journal" in s.scratch and s.call_number in s.scratch["journal"].waiting


def end_the_run(s: Approving) -> None:
    """Close the journal of an item that stopped in the middle of a run. Call this before the item's last commit."""
    if "journal" in s.scratch:
        s.scratch["journal"].close()


class _Journal:
    def __init__(self, s: Approving, steps: Iterable[Step]) -> None:
        self._s, self._folder = s, Folder(s.settings.workspace or "")
        self._writers = Writers(self._folder)
        self._sources: dict[tuple[int, str], str] = {}
        """For each call and path, where the file to be copied is before the run starts."""
        self._before: dict[int, dict[str, Access]] = {}
        self._temporaries: dict[tuple[int, int], str] = {}
        self._changed_folders: set[str] = set()
        self._remade: list[str] = []
        """The folders, by absolute path, that have gone since the calls that are being undone."""
        self.waiting = {step.call.number: step for step in self._tried_out(steps, Tree(self._folder.root))}
        changes = [each for step in self.waiting.values() for each in step.changes]
        self._moves = secret_moves.among(changes, self._folder.root, any(step.undoes for step in self.waiting.values()))

    def __enter__(self) -> "_Journal":
        s = self._s
        if self._remade:
            plan.secrets(s).moved.revive(self._remade)
        if self._moves:
            secret_moves.note(plan.secrets(s), self._moves)
        self._keep_copies()
        for number, step in self.waiting.items():
            add_event(s, step.call, partial(_as_saved, step.changes, self._before[number]), step.undoes)
        s.outside(through=max(self.waiting))
        try:
            self._write_temporaries()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def make(self, number: int) -> Step:
        step = self.waiting.pop(number)
        self._s.outside()
        for index, change in enumerate(step.changes):
            try:
                if reason := self._misfit(change) or self._writers.objection(change):
                    raise Failed(reason)
                self._put(change, self._temporaries.get((number, index)), self._access(step, change))
                self._temporaries.pop((number, index), None)
            except (OSError, Failed):
                self._take_back(number, step.changes[:index])
                raise
        return step

    def close(self) -> None:
        """Remove the unused temporary files, and sync the changed folders to disk."""
        self.waiting.clear()
        while self._temporaries:
            self._folder.remove_temporary(self._temporaries.popitem()[1])
        folders, self._changed_folders = self._changed_folders, set()
        _sync_all(self._folder.sync_folder, list(folders))
        moves, self._moves = self._moves, []
        if moves:
            with suppress(Failed):  # those names then stay secret
                secret_moves.settle(plan.secrets(self._s), moves)

    def _misfit(self, change: Change) -> str | None:
        """Return why the change no longer fits, if so. Other problems make the system call itself fail."""
        if same(self._folder.node(change.path), change.before) and not (change.to and self._folder.glance(change.to)):
            return None
        return Tree(self._folder.root).misfit(change) or f"{shown(change.path)} is changing"

    def _tried_out(self, steps: Iterable[Step], tree: Tree) -> Iterator[Step]:
        """Yield each step with its missing folders added. Stop at a call that replaces what an earlier one wrote.

        Also stop at one that gives a folder the old path of another, since `secret_moves` has one entry for a path.
        """
        left: set[str] = set()
        for step in steps:
            folder_moves = [each for each in step.changes if each.to and each.before and each.before.kind == FOLDER]
            if any(each.to in left for each in folder_moves):
                return
            left.update(each.path for each in step.changes if each.to)
            number, complete, staying, before = step.call.number, list[Change](), list[str](), dict[str, Access]()
            for change in step.changes:
                if stays(tree, change):
                    staying.append(change.path)
                    continue
                if (origin := tree.origin(change.path)) is not None and _keeps_its_access(change):
                    before.setdefault(change.path, self._folder.access(origin))
                if plan.needs_a_copy(change):
                    if origin is None and self._before:
                        return
                    self._sources[number, change.path] = origin or change.path
                missing = tree.missing_folders(change)
                self._remade += [os.path.join(self._folder.root, each.path) for each in missing if step.undoes]
                complete += [*missing, change]
                tree.make(change)
            self._before[number] = before
            yield step._replace(changes=complete, staying=tuple(staying))

    def _keep_copies(self) -> None:
        """Save the files that will be replaced or deleted.

        The copies are private, since keys in them are not masked.
        """
        if not self._sources:
            return
        s, name = self._s, f"{ids.new()}.pack"
        with Pack(os.path.join(s.store.make_folder_of(s.approved), name)) as pack:
            for number, step in self.waiting.items():
                for index, change in enumerate(step.changes):
                    if change.before and plan.needs_a_copy(change):
                        start = pack.add(self._folder, self._sources[number, change.path], change.before)
                        step.changes[index] = change._replace(old_copy=f"{s.approved.id}/{name}@{start}")

    def _write_temporaries(self) -> None:
        everything = [change for step in self.waiting.values() for change in step.changes]
        written: list[str] = []
        unsteady = {path for change in everything for path in (change.path, change.to) if path}
        for number, step in self.waiting.items():
            for index, change in enumerate(step.changes):
                if change.after and change.after.kind != FOLDER and not change.to:
                    # Beside its target, unless this run makes, moves or removes a folder on the way there.
                    steady = itertools.takewhile(lambda path: path not in unsteady, ancestors_of(change.path))
                    temporary = self._temporaries[number, index] = self._temporary_in([*steady][-1], number, index)
                    written += self._write_temporary(temporary, change, step.content, self._access(step, change))
        _sync_all(self._folder.sync_file, written)

    def _write_temporary(self, temporary: str, change: Change, content: Content, access: Access | None) -> list[str]:
        """Write one temporary file, and return the paths that need syncing."""
        assert change.after
        is_a_file = change.after.kind == FILE
        try:
            self._folder.write_temporary(temporary, change.after, content(change) if is_a_file else (), access)
        except OSError as error:
            error.filename = change.path
            raise
        return [temporary] if is_a_file else []

    def _temporary_in(self, folder: str, number: int, index: int) -> str:
        return joined(folder, f"{TEMPORARY}{self._s.approved.id}-{number}-{index}")

    def _access(self, step: Step, change: Change) -> Access | None:
        return self._before[step.call.number].get(change.path) or step.access.get(change.path)

    def _put(self, change: Change, temporary: str | None, access: Access | None) -> None:
        self._changed_folders.update(parent_of(path) for path in (change.path, change.to) if path)
        if temporary or change.to:
            self._folder.rename(temporary or change.path, change.to or change.path)
        elif change.after:
            self._folder.put_folder(change.path, change.before, change.after, access)
        else:
            self._folder.remove(change.path, change.before)

    def _take_back(self, number: int, made: list[Change]) -> None:
        for back in (change.reversed() for change in reversed(made)):
            if not Tree(self._folder.root).misfit(back):
                temporary, access = None, self._before[number].get(back.path)
                if back.after and back.after.kind != FOLDER and not back.to:
                    temporary = self._temporaries[number, -1] = self._temporary_in(parent_of(back.path), number, -1)
                    written = self._write_temporary(temporary, back, partial(read_copy, self._s), access)
                    _sync_all(self._folder.sync_file, written)
                self._put(back, temporary, access)


def stays(tree: Tree, change: Change) -> bool:
    """Whether the change would remove a folder that is not empty."""
    return change.removes_a_folder and same(tree.glance(change.path), change.before) and bool(tree.names(change.path))


def about_what_stays(step: Step) -> str:
    return "\n".join(f"{shown(f'{path}/')} stays, since it is not empty" for path in step.staying)


def _keeps_its_access(change: Change) -> bool:
    """Whether the change deletes a file or a folder, or replaces a file, so that its owner and ACL must be saved."""
    if change.to or not change.before:
        return False
    return change.before.kind == FILE or (change.before.kind == FOLDER and not change.after)


def _sync_all(sync: Callable[[str], None], paths: list[str]) -> None:
    def sync_a_share(start: int) -> None:
        for path in paths[start::SYNCS_AT_ONCE]:
            sync(path)

    if len(paths) <= 1:
        sync_a_share(0)
    else:
        with ThreadPoolExecutor(SYNCS_AT_ONCE) as pool:
            list(pool.map(sync_a_share, range(min(len(paths), SYNCS_AT_ONCE))))


def read_copy(s: Context, change: Change) -> Iterator[bytes]:
    assert change.after
    return packs.read(
        copy_path(s, change.new_copy), int(change.new_copy.partition("@")[2] or 0), change.after, change.path
    )


def copy_path(s: Context, copy: str) -> str:
    """Return the pack that holds a copy. A copy is named ITEM/FILE@OFFSET, where FILE is in that item's folder."""
    id, _, file = copy.partition("@")[0].partition("/")
    folder = cached(s.scratch, f"folder of {id}", lambda: s.history.folder_of(s.history.summaries([id])[id]))
    return os.path.join(folder, file)


def remove_temporaries(s: Approving) -> None:
    """Remove the temporary files that a crash may have left beside the real ones."""
    with s.history.frozen() as history:
        saved = [history.bulk(event) or {} for event in history.events(Kind.CHANGES, item=s.approved.id)]
    paths = (change["path"] for bulk in saved for change in bulk.get("changes", ()))
    folder = Folder(s.settings.workspace or "")
    for place in {ancestor for path in paths for ancestor in ancestors_of(path)}:
        s.take_turn("files")  # otherwise another agent could be using them
        with suppress(OSError):
            for name in folder.names(place):
                if name.startswith(TEMPORARY):
                    folder.remove_temporary(joined(place, name))


def _as_saved(changes: list[Change], access: dict[str, Access]) -> Json:
    return {"changes": [change._replace(new_copy="").as_json() for change in changes], "access": access}


def add_event(s: Approving, call: Call, bulk: Callable[[], Json], undoes: Event | None) -> None:
    """Record a call's changes with the next commit. An undo is recorded under the task that it reverses."""
    data = {"title": call.preview.title, "number": call.number, "folder": plan.identity(s)}
    if undoes:
        data["undoes"] = [undoes.item, undoes.data["number"]]
        task = undoes.task
    elif s.approved.origin.stands_alone and s.current_task and not s.current_task.is_open:
        task = None  # an item such as a `prompt` does not belong to a task that has ended
    else:
        task = s.task_id or None
    id = s.approved.id
    s.scratch["has changed the folder"] = True
    s.on_commit(lambda tx: tx.add_event(Kind.CHANGES, s.agent.name, data, task=task, item=id, bulk=bulk()))
