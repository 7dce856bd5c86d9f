"""`undo`: the reverse of the changes that items have made, as one item of `file.restore` calls."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from . import applying, commits, plan, text
from .access import Access
from .applying import Step
from .change_log import CallKey, ChangeLog, items_of, key_of, with_their_bulk
from .folder import FILE, FOLDER, Node, ancestors_of, explained, same, shown
from .open_files import Writers
from .text import Text
from .tree import Change, Tree
from mirrorbot import Failed, GateClosed, Json, Preview, Refused, Remedy, Result
from mirrorbot.data.text import brief, clip, counted, escape, first_few
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin.commands import CHANGES
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.store.records import FOR_A_TERMINAL, KEEP, Call, Event, Kind

LARGEST_DIFFED, MAX_DIFFS = 256 * 1024, 20
LATEST, NAMED, TASK = "latest", "named", "task"
_NOTHING = "there is no file change to undo"
_PRUNED = "pruned (MIRROR_HISTORY_MB), or removed with their agent"


class Reversal:
    """The reverse of some calls, last first, less the changes whose paths have changed since."""

    def __init__(self, s: Context, calls: list[Event]) -> None:
        kept = [call for call in calls if call.has_bulk]
        self._s, self._tree, self.items = s, Tree(s.settings.workspace or ""), items_of(kept)
        self.calls: dict[CallKey, tuple[Preview, Json]] = {}
        """For each call, the preview and the record of the call that reverses it."""
        self._misfits: dict[str, str] = {}
        self._writers = Writers(self._tree.folder)
        self._refs: commits.Refs | None = None
        first_changes, of_git = {}, []
        for call, saved in with_their_bulk(s, kept[::-1]):
            made = [Change.of(change) for change in reversed(saved["changes"])]
            first_changes.update({change.path: change.before for change in made})
            self._reverse(key_of(call), call.data["title"], made)
            if commits.KEY in saved:
                of_git += self._move_back(key_of(call), commits.Move(*saved[commits.KEY]))
        # A path that is as it was at the start is not reported, whatever became of it in between.
        self.left_alone = [
            reason for path, reason in self._misfits.items() if not self._is(path, first_changes[path])
        ] + of_git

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
            self.calls[key] = _preview_of(title, kept, diffs), plan.record_of(self._s, kept)

    def _move_back(self, key: CallKey, move: commits.Move) -> list[str]:
        """Add the call that reverses a move of a branch. Return the reason, in a list, if that is not possible."""
        back = move.reversed()
        try:
            refs = self._refs = self._refs or commits.Refs.of(self._s)
            if refs.values.get(back.ref) != back.new:  # if they are equal, the move was never made
                refs.make(refs.fitted(back))
                self.calls[key] = Preview(back.in_words(), effect=CHANGES), {commits.KEY: list(back)}
        except (Refused, Failed) as error:
            return [str(error)]
        return []

    def _misfit(self, back: Change) -> str | None:
        if reason := _lost_copy(self._s, back):
            return reason
        try:
            with explained(Refused):
                objection = plan.guard(self._s).objection(back.to or back.path)
                return objection or self._tree.misfit(back) or self._writers.objection(back)
        except Refused as error:
            return str(error)

    def _small_copy(self, back: Change) -> bytes | None:
        if not (back.new_copy and back.after and back.after.size <= LARGEST_DIFFED):
            return None
        with suppress(Failed):  # a damaged copy is reported when it is restored
            return b"".join(applying.read_copy(self._s, back))
        return None

    def _diff(self, back: Change, older: bytes) -> str:
        """Return a diff if one text replaces another, and otherwise an empty string."""
        if back.before and back.before.kind == FILE and back.before.size <= LARGEST_DIFFED:
            with suppress(Refused):
                now = self._tree.read(back.path, LARGEST_DIFFED)
                return text.diff(Text.of(now, "").content, Text.of(older, "").content, back.path)
        return ""


def choose(s: Context, id: str | None, whole_task: bool, with_later: bool = False) -> Json:
    """Return the command that undoes what the person asked for."""
    log, task = ChangeLog(s), s.history.find_task(id).id if id is not None and whole_task else s.task_id
    if id is not None and not whole_task:
        calls = log.of_item(id)
        if len(items_of(calls)) != 1:
            remedy = Remedy("give at least six digits of one in `log`", "look")
            raise GateClosed(f"no file changes are kept under the ID {brief(id)}", remedy)
    else:
        calls = log.work_of_task(s, task) if whole_task else _latest(s, log)
    if not log.calls and not calls and log.at_this_path:
        remedy = Remedy("if this is a copy of it, `undo ID` takes one of the items in `log`", "look")
        raise GateClosed("this home's file changes were made in an earlier folder at this path", remedy)
    if not any(call.has_bulk for call in calls):
        raise GateClosed(f"the copies for that undo have been {_PRUNED}" if calls else _NOTHING)
    command: Json = {"cmd": "file.undo", "items": items_of(call for call in calls if call.has_bulk)}
    if with_later and Reversal(s, calls).left_alone and (later := _building_on(s, log, calls)):
        command["later"] = later
    if whole_task:
        return {**command, "scope": TASK, **({} if id is None else {"task": task})}
    return {**command, "scope": LATEST if id is None else NAMED}


def _building_on(s: Context, log: ChangeLog, calls: list[Event]) -> list[str]:
    """Return the later items that have changed the same files or branches, and those that build on them in turn."""
    own = items_of(calls)
    later = [call for call in log.work if call.id > calls[0].id and call.item not in own]
    touched: dict[str, set[str]] = {}
    for call, saved in with_their_bulk(s, sorted([*calls, *later], key=lambda call: call.id)):
        touched.setdefault(call.item or "", set()).update(_touched_by(saved))
    found, places = [], set[str]()
    for id, paths in touched.items():
        if id in own or not paths.isdisjoint(places):
            places.update(place for path in paths for place in (path, *ancestors_of(path)))
            if id not in own:
                found.append(id)
    return found


def _touched_by(saved: Json) -> Iterator[str]:
    """Yield the paths and branches that a call has changed. A folder counts only if it was moved."""
    for change in map(Change.of, saved["changes"]):
        if change.to or any(node and node.kind != FOLDER for node in (change.before, change.after)):
            yield from filter(None, (change.path, change.to))
    if commits.KEY in saved:
        yield f".git/{commits.Move(*saved[commits.KEY]).ref}"


def calls_for(s: Proposing, command: Json) -> list[Json]:
    """Expand an undo into its calls.

    An item that the person names is tried again, in case a file that was left alone is now as the item left it.
    """
    if not s.by_person:
        raise Refused("only the person can undo")
    log, is_named = ChangeLog(s), command["scope"] == NAMED
    wanted = {*command.get("later", ()), *(() if is_named else command["items"])}
    calls = [
        *(log.of_item(command["items"][0]) if is_named else ()),
        *(each for each in log.work if each.item in wanted),
    ]
    reversal = Reversal(s, sorted(calls, key=lambda call: call.id))
    _require_something(s, log, reversal)
    whole = log.work_of_task(s, command.get("task", s.task_id)) if command["scope"] == TASK else []
    pruned = items_of(call for call in whole if not call.has_bulk)
    s.scratch.update(undoing=reversal, pruned=len(pruned))
    return [{"cmd": "file.restore", "item": id, "call": number} for id, number in reversal.calls]


def with_remarks(item: Json, s: Context) -> Json:
    if "undoing" not in s.scratch:
        return item
    reversal: Reversal = s.scratch.pop("undoing")
    headline, _, calls = item["text"].partition("\n")
    headline = f"undo {clip(', '.join(reversal.items), 60)}: {headline}"
    if remarks := [f"left alone: {reason}" for reason in first_few(reversal.left_alone)]:
        headline += f"; {len(reversal.left_alone)} left alone"
        if len(reversal.items) == 1:
            hint = f"`undo {reversal.items[0]}` tries those again"
            remarks.append(hint)
            item = {**item, FOR_A_TERMINAL: [hint]}
    if later := item["command"].get("later"):
        count = counted(len(later), "later item")
        warning = f"WARNING: this also takes back {count}, in full, for changing the same files"
        headlines = [f"later: {escape(each.headline)}" for each in s.history.summaries(later).values()]
        remarks = [warning, *first_few(headlines), *remarks]
    if pruned := s.scratch["pruned"]:
        headline += "; NOT the whole task"
        remarks.append(f"{pruned} of its items cannot be undone: their copies were {_PRUNED}")
    return {**item, "text": "\n".join([headline, *remarks, calls]), KEEP: reversal.items}


def preview(s: Context, command: Json) -> Preview:
    if "undoing" not in s.scratch:
        raise Refused("only the person can undo")
    shown_as, record = s.scratch["undoing"].calls[command["item"], command["call"]]
    s.item.update(record)
    return Preview(*shown_as)


def recheck(s: Approving, command: Json) -> None:
    if commits.KEY in s.item:
        return commits.recheck(s)
    for change in plan.planned(s.item):
        if reason := _lost_copy(s, change):
            raise Refused(reason)
    return applying.recheck(s)


def run(s: Approving, command: Json) -> Result:
    def step_of(call: Call) -> Step | None:
        if call.name != "file.restore" or commits.KEY in call.record:
            return None
        event, access = _undone_by(s, call.command)
        return Step(call, plan.planned(call.record), partial(applying.read_copy, s), access, event)

    if commits.KEY in s.item:
        staying = commits.run(s, None, _undone_by(s, command)[0])
    else:
        staying = applying.about_what_stays(applying.apply_in_a_run(s, step_of))
    if not staying:  # otherwise a later undo should try those folders again
        data = {"number": s.call_number}
        s.on_commit(lambda tx: tx.add_event(Kind.UNDONE, s.agent.name, data, item=s.approved.id))
    return Result(output=staying)


def _undone_by(s: Context, command: Json) -> tuple[Event, dict[str, Access]]:
    """Return the call that this one reverses, and who had access to its paths. Each item's calls are loaded once."""
    if (key := f"calls of {command['item']}") not in s.scratch:
        s.scratch[key] = {
            call.data["number"]: (call, {path: Access(*each) for path, each in saved.get("access", {}).items()})
            for call, saved in with_their_bulk(s, s.history.events(Kind.CHANGES, item=command["item"]))
        }
    found: tuple[Event, dict[str, Access]] = s.scratch[key][command["call"]]
    return found


def _latest(s: Context, log: ChangeLog, before: str | None = None) -> list[Event]:
    """Return the calls of the latest item that is left to undo. For the main agent, that covers the whole team."""
    by_item: dict[str | None, list[Event]] = {}
    end = next((call.id for call in log.calls if call.item == before), None)
    for call in log.work:
        if end and call.id >= end:
            break
        if call.has_bulk and s.agent.name in (MAIN, call.agent):
            by_item.setdefault(call.item, []).append(call)
    undone_in_part = {id for id, _ in log.undone_by}  # the person has been told what was left alone of these
    for id, calls in reversed(by_item.items()):
        # Try its last call first, which usually settles it, since an item may have thousands.
        if Reversal(s, calls[-1:]).calls or (whole := Reversal(s, calls)).calls:
            return calls
        if whole.left_alone and id not in undone_in_part:
            return calls
    return []


def _require_something(s: Context, log: ChangeLog, reversal: Reversal) -> None:
    if reversal.left_alone and not reversal.calls:
        why = clip("; ".join(first_few(reversal.left_alone)), 500)
        earlier = items_of(_latest(s, log, before=reversal.items[0]))
        remedy = Remedy(f"`undo {earlier[0]}` takes the item before it" if earlier else "", "look")
        raise GateClosed(f"nothing of {reversal.items[-1]} can be undone: {why}", remedy)
    if not reversal.calls:
        raise GateClosed(_NOTHING)


def _preview_of(title: str, changes: list[Change], diffs: list[str]) -> Preview:
    main = [change for change in changes if not change.removes_a_folder] or changes
    if len(main) == 1:
        folders = [shown(f"{change.path}/") for change in changes if change is not main[0]]
        title = _in_words(main[0]) + (f", and remove the empty {' '.join(folders)}" if folders else "")
        lines = []
    else:
        title, lines = f"take back {len(changes)} changes of: {title}", first_few(list(map(_in_words, changes)))
    return Preview(title, "\n".join([*lines, *diffs]), "diff" if diffs and not lines else "text", CHANGES)


def _in_words(change: Change) -> str:
    if change.to:
        return f"move {shown(change.path)} back \u2192 {shown(change.to)}"
    path = shown(change.path + ("/" if (node := change.after or change.before) and node.kind == FOLDER else ""))
    return f"remove {path}" if change.after is None else f"restore {path}" if change.before else f"bring back {path}"


def _lost_copy(s: Context, back: Change) -> str | None:
    if back.new_copy and not os.path.isfile(applying.copy_path(s, back.new_copy)):
        return f"the copy of {shown(back.path)} is gone"
    return None
