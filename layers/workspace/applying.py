"""Make changes in the real folder, so that they can be undone whatever happens meanwhile.

A run of calls is journaled as a whole, in four stages:

1. Each file that will be replaced or deleted is copied into the item's folder in the history.
2. One commit saves an event for each call, with its changes.
3. Each new file is written under a draft's name, and synced. A full disk shows here, while nothing has changed.
4. Each call, when its turn comes, looks at its paths once more and renames its drafts into place.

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

from . import packs, plan
from .access import Access
from .folder import FILE, FOLDER, Folder, ancestors_of, joined, parent_of, same, shown
from .open_files import Writers
from .packs import Pack
from .tree import Change, Tree
from mirrorbot import Failed, Json
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store import ids
from mirrorbot.store.records import Call, Event, Kind

DRAFT = ".mirror-draft-"
SYNCS_AT_ONCE = 16  # a disk takes hardly longer for that many than for one
Content = Callable[[Change], Iterable[bytes]]  # gives a file's new bytes


class Step(NamedTuple):
    """What one call changes."""

    call: Call
    changes: list[Change]
    content: Content
    access: Mapping[str, Access] = MappingProxyType({})
    """For paths that are new or come back."""
    undoes: Event | None = None
    staying: tuple[str, ...] = ()
    """The folders that it was to remove, and that still hold what a struck-out call has left there."""


def apply(s: Approving, changes: list[Change], content: Content) -> None:
    """Make the changes of the call in hand: all of them, or none."""
    with _Journal(s, [Step(s.approved.calls[s.call_number - 1], changes, content)]) as journal:
        journal.make(s.call_number)


def apply_in_a_run(s: Approving, step_of: Callable[[Call], Step | None]) -> Step:
    """As `apply`, but the calls that follow share the journal, as far as `step_of` knows their changes."""
    if not _is_journaled(s):
        s.scratch.pop("tree", None)  # the rehearsal's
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
    """For a call of a run. One that is in the open journal is checked at the last moment instead."""
    if s.is_rehearsal or not _is_journaled(s):
        tree = plan.for_recheck(s)
        plan.require_fit(s, tree, (change for change in plan.planned(s.item) if not stays(tree, change)))


def _is_journaled(s: Approving) -> bool:
    return "journal" in s.scratch and s.call_number in s.scratch["journal"].waiting


def end_the_run(s: Approving) -> None:
    """Before the commit that ends an item, if that has stopped in the middle of a run."""
    if "journal" in s.scratch:
        s.scratch["journal"].close()


class _Journal:
    def __init__(self, s: Approving, steps: Iterable[Step]) -> None:
        self._s, self._folder = s, Folder(s.settings.workspace or "")
        self._writers = Writers(self._folder)
        self._sources: dict[tuple[int, str], str] = {}
        """By call and path: where the file that is to be copied stands before the run."""
        self._before: dict[int, dict[str, Access]] = {}
        self._drafts: dict[tuple[int, int], str] = {}
        self._changed_folders: set[str] = set()
        self.waiting = {step.call.number: step for step in self._tried_out(steps, Tree(self._folder.root))}

    def __enter__(self) -> "_Journal":
        s = self._s
        plan.secrets(s).note_moves(_moves_among([each for step in self.waiting.values() for each in step.changes]))
        self._keep_copies()
        for number, step in self.waiting.items():
            add_event(s, step.call, partial(_as_saved, step.changes, self._before[number]), step.undoes)
        s.outside(through=max(self.waiting))
        try:
            self._write_drafts()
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
                self._put(change, self._drafts.get((number, index)), self._access(step, change))
                self._drafts.pop((number, index), None)
            except (OSError, Failed):
                self._take_back(number, step.changes[:index])
                raise
        return step

    def close(self) -> None:
        """Remove the drafts that were not needed, and make all that was done durable."""
        self.waiting.clear()
        while self._drafts:
            self._folder.remove_draft(self._drafts.popitem()[1])
        folders, self._changed_folders = self._changed_folders, set()
        _on_each(self._folder.sync_folder, list(folders))

    def _misfit(self, change: Change) -> str | None:
        """Anything else that is wrong makes the system refuse the change."""
        if same(self._folder.node(change.path), change.before) and not (change.to and self._folder.glance(change.to)):
            return None
        return Tree(self._folder.root).misfit(change) or f"{shown(change.path)} is changing"

    def _tried_out(self, steps: Iterable[Step], tree: Tree) -> Iterator[Step]:
        """Each with the folders that it has to make. The run ends at a call that replaces what an earlier one wrote."""
        for step in steps:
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
                complete += [*tree.missing_folders(change), change]
                tree.make(change)
            self._before[number] = before
            yield step._replace(changes=complete, staying=tuple(staying))

    def _keep_copies(self) -> None:
        """These are exact, keys included, and so are private."""
        if not self._sources:
            return
        s, name = self._s, f"{ids.new()}.pack"
        with Pack(os.path.join(s.store.make_folder_of(s.approved), name)) as pack:
            for number, step in self.waiting.items():
                for index, change in enumerate(step.changes):
                    if change.before and plan.needs_a_copy(change):
                        start = pack.add(self._folder, self._sources[number, change.path], change.before)
                        step.changes[index] = change._replace(old_copy=f"{s.approved.id}/{name}@{start}")

    def _write_drafts(self) -> None:
        everything = [change for step in self.waiting.values() for change in step.changes]
        written: list[str] = []
        unsteady = {path for change in everything for path in (change.path, change.to) if path}
        for number, step in self.waiting.items():
            for index, change in enumerate(step.changes):
                if change.after and change.after.kind != FOLDER and not change.to:
                    # Beside its target, unless this run makes, moves or removes a folder on the way there.
                    steady = itertools.takewhile(lambda path: path not in unsteady, ancestors_of(change.path))
                    draft = self._drafts[number, index] = self._draft_in([*steady][-1], number, index)
                    written += self._write_draft(draft, change, step.content, self._access(step, change))
        _on_each(self._folder.sync_file, written)

    def _write_draft(self, draft: str, change: Change, content: Content, access: Access | None) -> list[str]:
        """Returns what there is to sync."""
        assert change.after
        is_a_file = change.after.kind == FILE
        try:
            self._folder.write_draft(draft, change.after, content(change) if is_a_file else (), access)
        except OSError as error:
            error.filename = change.path
            raise
        return [draft] if is_a_file else []

    def _draft_in(self, folder: str, number: int, index: int) -> str:
        return joined(folder, f"{DRAFT}{self._s.approved.id}-{number}-{index}")

    def _access(self, step: Step, change: Change) -> Access | None:
        return self._before[step.call.number].get(change.path) or step.access.get(change.path)

    def _put(self, change: Change, draft: str | None, access: Access | None) -> None:
        self._changed_folders.update(parent_of(path) for path in (change.path, change.to) if path)
        if draft or change.to:
            self._folder.rename(draft or change.path, change.to or change.path)
        elif change.after:
            self._folder.put_folder(change.path, change.before, change.after, access)
        else:
            self._folder.remove(change.path, change.before)

    def _take_back(self, number: int, made: list[Change]) -> None:
        for back in (change.reversed() for change in reversed(made)):
            if not Tree(self._folder.root).misfit(back):
                draft, access = None, self._before[number].get(back.path)
                if back.after and back.after.kind != FOLDER and not back.to:
                    draft = self._drafts[number, -1] = self._draft_in(parent_of(back.path), number, -1)
                    _on_each(
                        self._folder.sync_file, self._write_draft(draft, back, partial(read_copy, self._s), access)
                    )
                self._put(back, draft, access)


def stays(tree: Tree, change: Change) -> bool:
    """Whether it would remove a folder that still holds something."""
    return change.removes_a_folder and same(tree.glance(change.path), change.before) and bool(tree.names(change.path))


def about_what_stays(step: Step) -> str:
    return "\n".join(f"{shown(f'{path}/')} stays, since it is not empty" for path in step.staying)


def _keeps_its_access(change: Change) -> bool:
    """Whether it deletes a file or a folder, or replaces a file."""
    if change.to or not change.before:
        return False
    return change.before.kind == FILE or (change.before.kind == FOLDER and not change.after)


def _moves_among(changes: list[Change]) -> dict[str, str]:
    """From each new path to the old one. A deletion and a new file with the same bytes count as a move too."""
    gone = {
        each.before.mark: each.path for each in changes if each.before and each.before.kind == FILE and not each.after
    }
    made = (each for each in changes if each.after and each.after.kind == FILE and each.after.size)
    return {
        **{each.path: gone[each.after.mark] for each in made if each.after and each.after.mark in gone},
        **{each.to: each.path for each in changes if each.to},
    }


def _on_each(sync: Callable[[str], None], paths: list[str]) -> None:
    def sync_a_share(start: int) -> None:
        for path in paths[start::SYNCS_AT_ONCE]:
            sync(path)

    if len(paths) <= 1:
        return sync_a_share(0)
    with ThreadPoolExecutor(SYNCS_AT_ONCE) as pool:
        list(pool.map(sync_a_share, range(min(len(paths), SYNCS_AT_ONCE))))
    return None


def read_copy(s: Context, change: Change) -> Iterator[bytes]:
    assert change.after
    return packs.read(
        copy_path(s, change.new_copy), int(change.new_copy.partition("@")[2] or 0), change.after, change.path
    )


def copy_path(s: Context, copy: str) -> str:
    """A copy is named by its item's ID, a slash, its file in that item's folder, and after an @ its place in that."""
    id, _, file = copy.partition("@")[0].partition("/")
    if (key := f"folder of {id}") not in s.scratch:
        s.scratch[key] = s.history.folder_of(s.history.summaries([id])[id])
    return os.path.join(s.scratch[key], file)


def remove_drafts(s: Approving) -> None:
    """After a crash, which may have left them beside the real files."""
    with s.history.frozen() as history:
        saved = [history.bulk(event) or {} for event in history.events(Kind.CHANGES, item=s.approved.id)]
    paths = (change["path"] for bulk in saved for change in bulk.get("changes", ()))
    folder = Folder(s.settings.workspace or "")
    for place in {ancestor for path in paths for ancestor in ancestors_of(path)}:
        s.take_turn("files")  # or these could be another agent's
        with suppress(OSError):
            for name in folder.names(place):
                if name.startswith(DRAFT):
                    folder.remove_draft(joined(place, name))


def _as_saved(changes: list[Change], access: dict[str, Access]) -> Json:
    return {"changes": [change._replace(new_copy="").as_json() for change in changes], "access": access}


def add_event(s: Approving, call: Call, bulk: Callable[[], Json], undoes: Event | None) -> None:
    """An undo belongs to the task that it reverses."""
    data = {"title": call.preview.title, "number": call.number, "folder": plan.identity(s)}
    if undoes:
        data["undoes"] = [undoes.item, undoes.data["number"]]
    is_apart = s.approved.origin.stands_alone and s.current_task and not s.current_task.is_open  # as a `prompt` is
    task, id = undoes.task if undoes else None if is_apart else s.task_id or None, s.approved.id
    s.scratch["has changed the folder"] = True
    s.on_commit(lambda tx: tx.add_event(Kind.CHANGES, s.agent.name, data, task=task, item=id, bulk=bulk()))
