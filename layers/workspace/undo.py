"""`undo`: the reverse of what items wrote down, as one item of `file.restore` calls. Git plays no part."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from . import applying, in_mind, text
from .folder import FILE, FOLDER, Node, explained, first_few, same, shown
from .text import Text
from .tree import Change, Tree
from .writers import Writers
from mirrorbot import Json
from mirrorbot.data.text import brief, clip
from mirrorbot.gate import inbox
from mirrorbot.gate.operation import Operation
from mirrorbot.lib.errors import GateClosed, Refused
from mirrorbot.plugin.commands import CHANGES, Preview
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.store import agents, history, ids

LARGEST_DIFFED, MAX_DIFFS = 256 * 1024, 20
LATEST, NAMED, TASK = ("latest", "named", "task")
_NOTHING = "there is no file change to undo"
CallKey = tuple[str, int]  # an item's ID, and the call's place in its list of changes
Undone = dict[CallKey, CallKey]


class Reversal:
    """Items' changes, last first, less those that are undone already or whose paths have changed since."""

    def __init__(self, s: Context, names: list[str], undone: Undone) -> None:
        self._s, self._tree, self.names = s, Tree(s.settings.workspace or ""), names
        self.calls: dict[CallKey, tuple[Preview, list[Change]]] = {}
        self._misfits: dict[str, str] = {}
        self._writers = Writers(self._tree.folder)
        first_changes, wanted = {}, set(map(_id_of, names))
        passed_over = {*undone, *(undoing for call, undoing in undone.items() if call[0] in wanted)}
        for name in reversed(names):
            for number, call in reversed(list(enumerate(applying.calls_of(s, name), 1))):
                if (_id_of(name), number) in passed_over:
                    continue
                made = [Change.of(saved) for saved in reversed(call["changes"])]
                first_changes.update({change.path: change for change in made})
                self._reverse((_id_of(name), number), call["title"], made)
        # A path that is as it was at the start needs no word, whatever became of it in between.
        self.left_alone = [
            reason for path, reason in self._misfits.items() if not self._is(path, first_changes[path].before)
        ]

    def _is(self, path: str, node: Node | None) -> bool:
        try:
            return same(self._tree.node(path), node)
        except OSError:
            return False

    def _reverse(self, key: CallKey, title: str, made: list[Change]) -> None:
        kept, diffs = [], list[str]()
        for change in made:
            back = change.reversed()
            if reason := self._misfit(back):
                self._misfits.setdefault(change.path, reason)
                continue
            older = self._small_copy(back)
            if older is not None and len(diffs) < MAX_DIFFS and (diff := self._diff(back, older)):
                diffs.append(diff)
            self._tree.make(back, older)
            kept.append(back)
        if kept:
            self.calls[key] = _preview_of(title, kept, diffs), kept

    def _misfit(self, back: Change) -> str | None:
        if reason := _lost_copy(self._s, back):
            return reason
        try:
            with explained(Refused):
                objection = in_mind.guard(self._s).objection(back.to or back.path)
                return objection or self._tree.misfit(back) or self._writers.objection(back)
        except Refused as error:
            return str(error)

    def _small_copy(self, back: Change) -> bytes | None:
        if not (back.new_copy and back.after and back.after.size <= LARGEST_DIFFED):
            return None
        with applying.open_copy(self._s, back) as file:
            return file.read()

    def _diff(self, back: Change, older: bytes) -> str:
        """Only where one text takes the place of another."""
        if back.before and back.before.kind == FILE and back.before.size <= LARGEST_DIFFED:
            with suppress(Refused):
                now = self._tree.read(back.path, LARGEST_DIFFED)
                return text.diff(Text.of(now, "").content, Text.of(older, "").content, back.path)
        return ""


def choose(s: Context, id: str | None, whole_task: bool) -> Json:
    """The command that undoes what the person asked for."""
    names, scope = s.history.names_with_copies(), NAMED if id is not None else TASK if whole_task else LATEST
    if id is not None:
        chosen = [name for name in names if ids.names(id, _id_of(name))]
        if len(chosen) != 1:
            raise GateClosed(
                f"no file changes are kept under the ID {brief(id)}; give at least six digits of one in `log`"
            )
    elif whole_task:
        chosen = [name for name in names if any(call["task"] == s.task_id for call in applying.calls_of(s, name)[:1])]
    else:
        chosen = _latest(s)
    if not chosen:
        elsewhere = (
            "; another agent's is undone by its ID, or with --agent" if agents.names(s.settings.team_home) else ""
        )
        raise GateClosed(_NOTHING + elsewhere)
    return {"cmd": "file.undo", "items": list(map(_id_of, chosen)), "scope": scope}


def agent_who_ran(s: Operation, id: str) -> str:
    """This one, unless the item is known to be that of an agent beneath it."""
    theirs = (home for home in inbox.beneath(s.parts) if home.store.history.names(id))
    return next(theirs, s.parts).settings.agent


def standing(s: Context, among: int) -> Iterator[tuple[str, Json]]:
    """Those of the latest items that are not wholly undone, newest first: each one's ID and its first call."""
    undone = Undone()
    for name in reversed(s.history.names_with_copies()[-among:]):
        _note_undoings(name, calls := applying.calls_of(s, name), undone)
        if any((_id_of(name), number) not in undone for number in range(1, len(calls) + 1)):
            yield _id_of(name), calls[0]


def calls_for(s: Proposing, command: Json) -> list[Json]:
    if not s.by_person:
        raise Refused("only the person can undo")
    reversal = s.scratch["undoing"] = _reversal_for(s, command)
    s.scratch["pruned"] = applying.items_in_task(s) - len(reversal.names) if command["scope"] == TASK else 0
    return [{"cmd": "file.restore", "item": id, "call": number} for id, number in reversal.calls]


def with_remarks(item: Json, s: Context) -> Json:
    reversal: Reversal = s.scratch["undoing"]
    remarks = [f"left alone: {reason}" for reason in first_few(reversal.left_alone)]
    headline, _, calls = item["text"].partition("\n")
    what = clip(", ".join(map(_id_of, reversal.names)), 60)
    alone = f"; {len(reversal.left_alone)} left alone" if remarks else ""
    remarks += (
        [f"`undo {_id_of(reversal.names[-1])}` tries those again"] if remarks and len(reversal.names) == 1 else []
    )
    if (pruned := s.scratch["pruned"]) > 0:
        alone += "; NOT the whole task"
        remarks.append(f"{pruned} of its items cannot be undone: their copies were pruned (MIRROR_HISTORY_MB)")
    return {
        **item,
        "text": "\n".join([f"undo {what}: {headline}{alone}", *remarks, calls]),
        history.KEEP: reversal.names,
    }


def preview(s: Context, command: Json) -> Preview:
    if "undoing" not in s.scratch:
        raise Refused("only the person can undo")
    shown_as, changes = s.scratch["undoing"].calls[command["item"], command["call"]]
    applying.plan(s, changes)
    return Preview(*shown_as)


def recheck(s: Context, command: Json) -> None:
    changes = applying.planned(s)
    applying.require_fit(s, in_mind.for_recheck(s), changes)
    for change in changes:
        if reason := _lost_copy(s, change):
            raise Refused(reason)


def run(s: Approving, command: Json) -> None:
    if (listed := f"calls of {command['item']}") not in s.scratch:  # read once, however many calls it has
        names = [name for name in s.history.names_with_copies() if _id_of(name) == command["item"]]
        s.scratch[listed] = dict(enumerate((call for name in names for call in applying.calls_of(s, name)), 1))
    access = applying.access_in(s.scratch[listed].get(command["call"], {}))
    undone = [command["item"], command["call"]]
    applying.apply(s, applying.planned(s), partial(applying.open_copy, s), access, undoes=undone)
    applying.note_finished(s)


def _reversal_for(s: Context, command: Json) -> Reversal:
    """An item that the person names is tried again, in case a file that was left alone is now as the item left it."""
    kept, undone = s.history.names_with_copies(), Undone()
    names = [name for name in kept if _id_of(name) in command["items"]]
    if names and command["scope"] != NAMED:
        for name in reversed(kept[kept.index(names[0]) :]):
            _note_undoings(name, applying.calls_of(s, name), undone)
    reversal = Reversal(s, names, undone)
    _require_something(s, reversal)
    return reversal


def _note_undoings(name: str, calls: list[Json], undone: Undone) -> None:
    """Note each call that this item undid. Newer items come first, so an undo that was itself undone is known."""
    for number, call in enumerate(calls, 1):
        if call.get("finished") and (key := (_id_of(name), number)) not in undone:
            undone[tuple(call["undoes"])] = key


def _latest(s: Context, before: str | None = None) -> list[str]:
    """Each `undo` goes one item further back. An undo itself is reversed only if it is named."""
    undone = Undone()
    for name in reversed(s.history.names_with_copies()):
        _note_undoings(name, calls := applying.calls_of(s, name), undone)
        if (before is None or name < before) and any("undoes" not in call for call in calls):
            reversal = Reversal(s, [name], undone)
            if reversal.calls or reversal.left_alone:
                return [name]
    return []


def _require_something(s: Context, reversal: Reversal) -> None:
    if reversal.left_alone and not reversal.calls:
        why = clip("; ".join(first_few(reversal.left_alone)), 500)
        earlier = _latest(s, before=reversal.names[0])
        advice = "".join(f". `undo {_id_of(name)}` takes the item before it" for name in earlier)
        raise GateClosed(f"nothing of {_id_of(reversal.names[-1])} can be undone: {why}{advice}")
    if not reversal.calls:
        raise GateClosed(_NOTHING)


def _preview_of(title: str, changes: list[Change], diffs: list[str]) -> Preview:
    main = [change for change in changes if not _removes_a_folder(change)] or changes
    if len(main) == 1:
        folders = [shown(f"{change.path}/") for change in changes if change is not main[0]]
        title = _in_words(main[0]) + (f", and remove the empty {' '.join(folders)}" if folders else "")
        lines = []
    else:
        title, lines = f"take back {len(changes)} changes of: {title}", first_few(list(map(_in_words, changes)))
    return Preview(title, "\n".join([*lines, *diffs]), "diff" if diffs and not lines else "text", CHANGES)


def _removes_a_folder(change: Change) -> bool:
    return bool(change.before and change.before.kind == FOLDER and change.after is None)


def _in_words(change: Change) -> str:
    if change.to:
        return f"move {shown(change.path)} back \u2192 {shown(change.to)}"
    path = shown(change.path + ("/" if (node := change.after or change.before) and node.kind == FOLDER else ""))
    return f"remove {path}" if change.after is None else f"restore {path}" if change.before else f"bring back {path}"


def _lost_copy(s: Context, back: Change) -> str | None:
    if back.new_copy and not os.path.isfile(applying.copy_path(s, back.new_copy)):
        return f"the copy of {shown(back.path)} is gone"
    return None


def _id_of(name: str) -> str:
    return name.partition("-")[2]
