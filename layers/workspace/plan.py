"""An item's planned changes: the model of the folder that its calls share, and whether the changes still fit."""

import json
from collections.abc import Iterable

from .caching import cached
from .folder import FILE, shown
from .guard import Guard
from .mirroring import active_draft, folder_in_use
from .open_files import Writers
from .tree import Change, Tree
from mirrorbot import Json, Refused
from mirrorbot.lib.user_files import MIB
from mirrorbot.plugin.context import Context
from mirrorbot.store import files, pruning
from mirrorbot.store.folder_identity import identity_of
from mirrorbot.store.records import KEEP
from mirrorbot.store.secret_files import Secrets

MAX_PATHS, MAX_BYTES = 20_000, 512 * MIB  # what undo keeps for one call
_PLANNED = "mirror.changes"


def batch_tree(s: Context) -> Tree:
    """Return the folder as the batch's earlier calls will leave it."""
    return cached(s.scratch, "tree", lambda: fresh_tree(s))


def fresh_tree(s: Context) -> Tree:
    return Tree(folder_in_use(s).root, known_as=s.settings.workspace)


def for_recheck(s: Context) -> Tree:
    """Return the shared tree while a batch is rehearsed, and the real folder's when a call is about to run."""
    return batch_tree(s) if s.is_rehearsal else fresh_tree(s)


def guard(s: Context) -> Guard:
    return cached(s.scratch, "guard", lambda: Guard(s.settings))


def secrets(s: Context) -> Secrets:
    return Secrets(s.settings.workspace or "", s.settings)


def too_much(paths: int, size: int) -> str | None:
    if paths > MAX_PATHS or size > MAX_BYTES:
        return f"more than undo keeps for one call ({MAX_PATHS} paths, {MAX_BYTES // MIB} MiB)"
    return None


def identity(s: Context) -> str:
    return cached(s.scratch, "identity", lambda: identity_of(s.settings.workspace or ""))


def keep(s: Context, changes: list[Change]) -> None:
    """Keep a preview's changes in its call, so that exactly those are checked again and made."""
    s.item.update(record_of(s, changes))


def record_of(s: Context, changes: list[Change]) -> Json:
    sizes = (each.before.size for each in changes if each.before and needs_a_copy(each))
    if any(map(needs_a_copy, changes)):
        s.scratch["bytes to copy"] = s.scratch.get("bytes to copy", files.BLOCK) + sum(sizes)
    # One string takes a quarter of the memory of the objects, and an item may have tens of thousands of changes.
    return {_PLANNED: json.dumps([change.as_json() for change in changes], separators=(",", ":"))}


def planned(call: Json) -> list[Change]:
    """Return the changes that are kept in a call's record."""
    return [Change.of(saved) for saved in json.loads(call.get(_PLANNED, "[]"))]


def needs_a_copy(change: Change) -> bool:
    return bool(change.before and change.before.kind == FILE and not change.to)


def require_fit(s: Context, tree: Tree, changes: Iterable[Change]) -> None:
    """Make the changes on the tree. Raises Refused if one is not allowed or no longer fits."""
    writers = s.scratch.setdefault("writers", Writers(tree.folder)) if s.is_rehearsal else Writers(tree.folder)
    for change in changes:
        for path in filter(None, (change.path, change.to)):
            guard(s).require_free(path, with_contents=bool(change.to))
        if reason := tree.misfit(change) or writers.objection(change):
            raise Refused(reason)
        tree.make(change)


def with_its_cost_in_undos(item: Json, s: Context) -> Json:
    """Add a warning if the item's copies will push an earlier item's out of the history."""
    size = s.scratch.pop("bytes to copy", 0)
    pruned = pruning.choose(s.history, pruning.limit_in(s.settings), size) if size and not active_draft(s) else []
    lost = [each.id for each in pruned if each.id not in item.get(KEEP, ()) and pruning.can_be_undone(s.history, each)]
    if not lost:
        return item
    return with_warning(item, f"after this, {pruning.named(lost)} can no longer be undone; see MIRROR_HISTORY_MB")


def with_warning(item: Json, warning: str) -> Json:
    """Add a warning to the first line of an item's text."""
    title, newline, rest = item["text"].partition("\n")
    return {**item, "text": f"{title} (WARNING: {warning}){newline}{rest}"}


def require_no_download_to(s: Context, path: str) -> None:
    """Refuse a path that an earlier call of the batch downloads to, since its content is not known yet."""
    if path in s.scratch.get("to be received", ()):
        raise Refused(f"an earlier call of this batch downloads {shown(path)}; wait for its result")
