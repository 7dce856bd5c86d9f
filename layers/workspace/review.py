"""The review: what programs have changed in the mirror becomes the next pending item, with a call for each change."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from . import applying, commits, plan
from .access import Access
from .applying import Step
from .differences import Difference, Differences
from .folder import ancestors_of, named, parent_of, shown
from .git import HEAD, short
from .incoming_commits import Incoming
from .mirror import Changes, Mirror
from .mirror.copy import copy_limit
from .mirror.manifest import COMMITS
from .mirror.repository import GitNews
from .mirror.scanning import TooMuch
from .mirroring import REVIEW, REVIEW_ID, mirror_of, sandbox_of, update_the_mirror
from .packs import Pack
from .review_previews import Previews, generated_in, is_a_lock_file, new_bytes
from .tree import Change, Tree
from mirrorbot import Failed, Json, Preview, Refused, Remedy, Result
from mirrorbot.data.text import escape
from mirrorbot.plugin import wording
from mirrorbot.plugin.commands import FollowUp, Table
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store import files, ids
from mirrorbot.store.records import FOR_A_TERMINAL, OBSTACLE, STAYS, Call

MAX_CHANGES, MOST_LISTED = 100_000, 20
_ACL = "mirror.acl"


class _Planned(NamedTuple):
    command: Json
    preview: Preview
    record: Json


@dataclass
class _Review:
    id: str = field(default_factory=ids.new)
    calls: list[_Planned] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """Notes on the changes that are not offered."""
    flagged: int = 0
    has_commits: bool = False
    """Whether programs have made commits or switched branches, offered or not.

    Once the review is decided, the mirror's git starts afresh.
    """
    shown: int = 0
    """How many of its calls have been previewed."""
    draft: str | None = None
    """The ID of the task, if it is a draft's."""
    preface: list[str] = field(default_factory=list)
    """The lines at the start of a draft's review."""
    hints: list[str] = field(default_factory=list)
    """The lines of the preface that only a terminal needs."""
    has_generated_files: bool = False


# Collecting


def follow_up(s: Approving, table: Table) -> FollowUp | None:
    """Collect the review that follows an item that has run, read or stopped a program."""
    s.take_turn("files")
    mirror = mirror_of(s)
    if not mirror.copy.is_sound:
        cause = "The mirror was not brought up to date, so any changes in it are not offered"
        return FollowUp(None, table, s.advise(cause, Remedy("`apply` offers them", "apply")) + ".")
    try:
        found = mirror.copy.changes()
        if len(found.paths) > 2 * MAX_CHANGES:  # a move is two paths
            raise TooMuch(f"more than {MAX_CHANGES:,} files have changed")
        review, differences = _collect(s, found)
    except TooMuch as error:
        mirror.discard()
        return FollowUp(None, table, f"Its changes cannot be reviewed, and are discarded: {error.cause}.")
    remark = "\n".join(map(escape, review.remarks))
    return FollowUp(
        {"cmd": REVIEW} if review.calls else None, table, remark, _noting(mirror, found, differences, review)
    )


def _noting(mirror: Mirror, found: Changes, differences: Differences, review: _Review) -> Callable[[], None]:
    """Return what to do once the review is saved."""
    id, still_open = review.id, differences.still_open
    offered = {**differences.offered, **({COMMITS: ""} if review.has_commits else {})}

    def note_as_seen() -> None:
        with suppress(Failed):  # the next review then offers the same again
            mirror.copy.note_seen(found, still_open, id, offered)

    return note_as_seen


def of_a_draft(
    s: Context, task: str, preface: list[str], hints: list[str], hides_the_generated: bool = True
) -> tuple[list[Preview], list[str]]:
    """Collect all that a draft has changed since it began, for `calls_for`. Also return the remarks on what stays."""
    try:
        review, _ = _collect(s, mirror_of(s, task).copy.changes(), task, hides_the_generated)
    except TooMuch as error:
        remedy = Remedy("`draft --discard` removes it", "discard")
        raise Failed(f"the draft cannot be reviewed: {error.cause}", remedy) from None
    remarks = list(map(escape, review.remarks))
    on_the_generated = ["`diff` shows the generated files too."] if review.has_generated_files else []
    review.preface, review.hints = [*preface, *remarks, *on_the_generated], [*hints, *on_the_generated]
    if any(OBSTACLE in each.record for each in review.calls):
        review.preface.append("Approving discards what cannot be approved. To have it done again, deny with a reason.")
    return [each.preview for each in review.calls], remarks


def _collect(
    s: Context, found: Changes, draft: str | None = None, hides_the_generated: bool = False
) -> tuple[_Review, Differences]:
    review, copy = _Review(draft=draft), mirror_of(s, draft).copy
    folder, tree = copy.review_folder(review.id), Tree(copy.real.root)
    with Pack(os.path.join(folder, "files")) as pack:
        differences = Differences(copy, found, tree, pack, copy_limit(s.settings))
        in_order = differences.in_order()
    if len(in_order) > MAX_CHANGES:
        raise TooMuch(f"more than {MAX_CHANGES:,} files have changed")
    previews = Previews(tree, os.path.join(folder, "files"), copy.manifest.left_out)
    if hides_the_generated:
        previews.is_generated = generated_in(s.settings)
    review.calls = [_planned(s, tree, each, previews) for each in in_order]
    review.has_generated_files = previews.has_hidden_a_diff
    review.flagged = sum(bool(each.obeyed_by) for each in in_order)
    if found.git:
        _add_commits(s, review, found.git, folder)
    review.remarks += _on_what_stays(s, found, differences, is_a_draft=bool(draft))
    s.scratch["review"] = review
    return review, differences


def _planned(s: Context, tree: Tree, each: Difference, previews: Previews) -> _Planned:
    """Turn a difference into a call. It is tried on the tree, which already has the earlier calls' changes."""
    shown_as, obstacle = previews.of(each), each.obstacle
    if not obstacle:
        try:
            plan.require_fit(s, tree, each.changes)
            _require_writable(tree, each.changes)
        except (Refused, OSError) as error:
            obstacle = str(getattr(error, "strerror", error))
    command = {"cmd": f"review.{each.action}", "path": each.path, **({"to": each.to} if each.to else {})}
    if obstacle:
        return _Planned(
            command, shown_as._replace(title=wording.with_obstacle(shown_as.title, obstacle)), {OBSTACLE: obstacle}
        )
    return _Planned(
        command, shown_as, {**plan.record_of(s, each.changes), **({_ACL: list(each.acl)} if each.acl else {})}
    )


def _require_writable(tree: Tree, changes: list[Change]) -> None:
    """Refuse changes in a read-only folder. Programs could make them, since every folder of the mirror is writable."""
    for path in (parent_of(path) for change in changes for path in (change.path, change.to) if path):
        if (node := tree.glance(path)) and path and not node.mode & 0o222 and os.getuid():
            raise Refused(f"the folder {shown(path)} is read-only")


def _add_commits(s: Context, review: _Review, news: GitNews, folder: str) -> None:
    mirror = mirror_of(s, review.draft)
    if not news.branches and news.refs.get(HEAD) == news.refs_before[HEAD]:
        if news.has_new_index and not review.draft and mirror.has_staged_anything(sandbox_of(s)):
            review.remarks.append("What is staged stays in the mirror's git until it is committed.")
        return
    try:
        incoming = Incoming(mirror, sandbox_of(s), news, folder)
        plain = (
            each.command
            for each in review.calls
            if OBSTACLE not in each.record
            and "to" not in each.command
            and (each.preview.body or is_a_lock_file(each.command["path"]))
        )
        incoming.shown_apart = {command["path"] for command in plain}
        calls = list(incoming.calls())
    except (Failed, Refused) as error:
        review.remarks.append(f"Its commits cannot be offered, and are discarded: {error}.")
        review.has_commits = True
        return
    numbers = {each.command.get(key): at for at, each in enumerate(review.calls, 1) for key in ("path", "to")}
    for command, shown_as, move in calls:
        places = (place for path in incoming.paths_in(move) for place in (path, *ancestors_of(path)))
        held = {numbers[place] for place in places if place in numbers}
        if blocked := {number for number in held if OBSTACLE in review.calls[number - 1].record}:
            warning = f"(WARNING: it holds the change of call {min(blocked)}, which your folder does not get)"
            shown_as = shown_as._replace(title=f"{shown_as.title} {warning}")
        staged = incoming.staged_for(move)
        record = {commits.KEY: list(move), commits.HOLDS: sorted(held - blocked), commits.STAGED: staged}
        review.calls.append(_Planned(command, shown_as, record))
    review.has_commits = bool(calls)
    head = news.refs.get(HEAD, "")
    if head != news.refs_before[HEAD] and head in news.refs and all(move.ref != HEAD for _, _, move in calls):
        review.remarks.append(f"Its switch to the branch {short(head)} cannot be offered, and is discarded.")
        review.has_commits = True


def _on_what_stays(s: Context, found: Changes, differences: Differences, is_a_draft: bool) -> Iterator[str]:
    known = set(found.before.values()) if found.kept else set()
    changed = {
        folder
        for path, folder in found.kept.items()
        if not (path in differences.offered and found.now.get(path) in known)  # it only moves with its folder
    }
    folders = sorted(f"{each}/" for each in changed if "/" not in each or parent_of(each) in found.now)
    repositories = [path for path in folders if f"/{path}".endswith("/.git/")]
    stay, stays = ("are not applied", "is not applied") if is_a_draft else ("stay in the mirror", "stays in the mirror")
    if kept := [path for path in folders if path not in repositories]:
        cause, remedy = f"Changes in {named(kept)} {stay}", Remedy("`apply PATH` offers them", "apply")
        yield f"{cause}." if is_a_draft else s.advise(f"{cause}, for later programs", remedy) + "."
    if repositories:
        yield f"The new repository {named(repositories)} {stays}: only the person can make one."
    if found.git and found.git.staying:
        yield f"Changes to {named(found.git.staying)} {stay}, since only commits and branches come back."
    if still_open := sorted(differences.still_open):
        yield f"Still being written, and left for a later review: {named(still_open)}."


# Its commands


def calls_for(s: Approving, command: Json) -> list[Json]:
    if s.by_person and "review" not in s.scratch:
        _collect_for_the_person(s, command.get("path"))
    if "review" not in s.scratch:
        raise Refused("a review comes by itself, after a program has changed files")
    return [each.command for each in s.scratch["review"].calls]


def _collect_for_the_person(s: Approving, given: str | None) -> None:
    """Collect a review for `apply`. What is not applied of a dependency folder stays in the mirror as it is."""
    mirror = mirror_of(s)
    if not mirror.copy.exists:
        raise Refused("no program has run in this workspace, so there is nothing to apply")
    for note in update_the_mirror(s):
        s.warn(note)
    path = None if given is None else Tree(mirror.copy.real.root).resolve(given, follow=False)
    found = mirror.copy.changes(path)
    review, differences = _collect(s, found)
    if not review.calls:
        where = "the mirror has no new changes"
        if path is not None:
            where = f"{shown(path)} is the same in the mirror and in the folder"
        raise Refused(" ".join([f"nothing to apply: {where}.", *review.remarks]).rstrip("."))
    if path is None:
        note_as_seen = _noting(mirror, found, differences, review)
        s.on_commit(lambda tx: note_as_seen())


def preview(s: Context, command: Json) -> Preview:
    review: _Review | None = s.scratch.get("review")
    # A hook may have refused some of the calls, which then are not previewed.
    while review and review.shown < len(review.calls):
        planned, review.shown = review.calls[review.shown], review.shown + 1
        if planned.command == command:
            s.item.update(planned.record)
            return planned.preview
    raise Refused("only a review holds this call")


def with_remarks(item: Json, s: Context) -> Json:
    if item["command"]["cmd"] != REVIEW or "review" not in s.scratch:
        return item
    review: _Review = s.scratch.pop("review")
    headline, _, calls = item["text"].partition("\n")
    headline, remarks = f"review: {headline}", []
    if review.flagged:
        headline += f"; WARNING: other tools obey {review.flagged} of them"
    if s.scratch.get("was stopped"):
        remarks = ["WARNING: a program was stopped, so its changes may be half made"]
    if review.draft:
        listed = wording.changes_in_brief(list(enumerate((each.preview for each in review.calls), 1)), MOST_LISTED)
        remarks = [*review.preface, *listed]
        item = {**item, "overview": "\n".join(remarks), STAYS: review.draft, FOR_A_TERMINAL: [*review.hints, *listed]}
    return {**item, "text": "\n".join([headline, *remarks, calls]), REVIEW_ID: review.id}


def recheck(s: Approving, command: Json) -> None:
    if not s.scratch.get("has its files"):
        is_needed = commits.KEY in s.item or any(change.new_copy for change in plan.planned(s.item))
        if is_needed and not os.path.isdir(_folder_of(s, s.approved.record)):
            raise Refused("the mirror that held these changes has been removed")
        s.scratch["has its files"] = is_needed
    if commits.KEY in s.item:
        commits.recheck(s)
    else:
        applying.recheck(s)


def run(s: Approving, command: Json) -> Result:
    folder = _folder_of(s, s.approved.record)
    if commits.KEY in s.item:
        return Result(output=commits.run(s, folder))
    content = partial(new_bytes, os.path.join(folder, "files"))

    def step_of(call: Call) -> Step | None:
        if not call.name.startswith("review.") or commits.KEY in call.record:
            return None
        changes = plan.planned(call.record)
        access = {changes[0].path: Access(*call.record[_ACL])} if _ACL in call.record else {}
        return Step(call, changes, content, access)

    return Result(output=applying.about_what_stays(applying.apply_in_a_run(s, step_of)))


def _folder_of(s: Context, item: Json) -> str:
    return mirror_of(s, item.get(STAYS)).copy.review_folder(item[REVIEW_ID])


def forget(s: Approving, item: Json) -> None:
    """Remove the bytes that a review has offered, once its decision is saved."""

    def remove_them() -> None:
        if all(each.id != item["id"] for each in s.history.open_items()):
            files.remove(_folder_of(s, item))

    if REVIEW_ID in item:
        s.until_item_ends.callback(remove_them)
