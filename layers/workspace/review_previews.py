"""How a review shows each change to a file or a folder."""

import functools
import os
import re
from collections.abc import Callable, Collection, Iterator
from types import MappingProxyType

from . import packs, text
from .differences import DELETE, MOVE, Difference
from .folder import FILE, FOLDER, LINK, Node, amount, parent_of, shown
from .text import Text
from .tree import Change, Tree
from mirrorbot import Preview, Refused
from mirrorbot.data.text import counted
from mirrorbot.lib.git import Repository
from mirrorbot.lib.git_ignore import Rules
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin import wording
from mirrorbot.plugin.commands import CHANGES

LONGEST_DIFF, ALL_DIFFS = 200_000, 8_000_000  # characters
_USUAL_MODES = MappingProxyType({FILE: (0o644, 0o664, 0o640, 0o600), FOLDER: (0o755, 0o775, 0o750)})


def is_a_lock_file(path: str) -> bool:
    return bool(re.search(r"(\.lock|-lock\.(json|yaml)|\bgo\.sum)\Z", path))


def generated_in(settings: Settings) -> Callable[[str], bool]:
    """Return a test for generated files: lock files, minified ones, and untracked ones in a folder that git ignores."""
    root = settings.workspace or ""
    repository = Repository.around(root)

    @functools.cache
    def rules_in(folder: str) -> Rules | None:
        rules = repository and Rules.from_the_top(os.path.normpath(os.path.join(root, folder)), repository)
        return rules if rules and rules.is_ignored else None

    def is_generated(path: str) -> bool:
        rules = None if rules_in("") else rules_in(parent_of(path))
        is_ignored = rules and rules.hides(os.path.basename(path), is_folder=False)
        return is_a_lock_file(path) or bool(is_ignored or re.search(r"\.(min\.(js|css)|(js|css)\.map)\Z", path))

    return is_generated


class Previews:
    def __init__(self, tree: Tree, pack: str, unseen: Collection[str]) -> None:
        """`unseen` are the files that programs were not given, such as secrets.

        Their content stays out of the diffs too.
        """
        self._tree, self._pack, self._unseen, self._room = tree, pack, unseen, ALL_DIFFS
        self.is_generated: Callable[[str], bool] = lambda path: False
        """A generated file is shown on one line, with no diff."""
        self.has_hidden_a_diff = False

    def of(self, each: Difference) -> Preview:
        warning = f" (WARNING: {each.obeyed_by} may run or obey this unasked)" if each.obeyed_by else ""
        if not each.changes:
            return Preview(f"change {shown(each.path)}{warning}", effect=CHANGES)
        change = each.changes[-1 if each.action == DELETE else 0]
        node = change.after or change.before
        assert node
        slash, body = "/" if node.kind == FOLDER else "", ""
        title, remarks = f"{each.action} {shown(each.path + slash)}", list(_remarks_on(change, node))
        if each.action == MOVE:
            title += f" \u2192 {shown(each.to + slash)}"
            remarks = [*([] if change.to else ["it replaces that file"]), *(remarks if node.kind == LINK else [])]
        has_a_diff = not change.to or (each.obeyed_by and each.path not in self._unseen)
        if change.after and node.kind == FILE and has_a_diff:
            body, remark = self._diff(change)
            if body and not each.obeyed_by and self.is_generated(change.path):
                body, remark = "", f"generated, {wording.lines_changed(body)} lines"
                self.has_hidden_a_diff = True
            if remark:
                remarks.append(remark)
        elif each.action == DELETE and node.kind == FILE:
            remarks.append(amount(node.size))
        elif each.action == DELETE and len(each.changes) > 1:
            files = [inner.before for inner in each.changes if inner.before and inner.before.kind != FOLDER]
            remarks.append(f"with {counted(len(files), 'file')}, {amount(sum(file.size for file in files))}")
        return Preview(title + (f" ({'; '.join(remarks)})" if remarks else "") + warning, body, "diff", CHANGES)

    def _diff(self, change: Change) -> tuple[str, str]:
        """Return the diff, and a remark if there is none or only a part."""
        before, after, path = None if change.to else change.before, change.after, change.to or change.path
        assert after
        before = before if before and before.kind == FILE and path not in self._unseen else None
        sizes = f"{amount(before.size)} \u2192 {amount(after.size)}" if before else amount(after.size)
        if before and before.mark == after.mark and after.size <= text.LARGEST_TEXT:
            return "", ""
        if not (change.new_copy or change.to) or max(after.size, before.size if before else 0) > text.LARGEST_TEXT:
            return "", sizes
        if self._room <= 0:
            return "", f"{sizes}; there is no room left for its diff"
        try:
            old = Text.of(self._tree.read(change.path, text.LARGEST_TEXT + 1), path) if before else None
            data = self._tree.read(change.path, after.size) if change.to else b"".join(new_bytes(self._pack, change))
            new = Text.of(data, path)
        except (Refused, OSError):
            return "", f"not text, {sizes}"
        diff = text.diff(old.content if old else None, new.content, path)
        self._room -= min(len(diff), LONGEST_DIFF)
        if len(diff) > LONGEST_DIFF:
            return diff[:LONGEST_DIFF].rpartition("\n")[0], f"{sizes}; only the start of its diff is shown"
        if diff and old and old.bom != new.bom:
            return diff, "its encoding changes too"
        return diff, "" if diff else "only its encoding changes" if before else "empty"


def _remarks_on(change: Change, node: Node) -> Iterator[str]:
    before, after = change.before, change.after
    if node.kind == LINK:
        place = os.path.normpath(os.path.join(parent_of(change.to or change.path), node.mark))
        leads_out = after and (os.path.isabs(place) or place.split("/")[0] == "..")
        yield f"a link to {shown(node.mark)}" + ("; WARNING: that may be outside the workspace" if leads_out else "")
    elif node.kind not in (FILE, FOLDER):
        yield f"a {node.kind}"
    if before and after and before.kind != after.kind:
        yield f"it was a {before.kind}"
    elif before and after and (before.mode ^ after.mode) & 0o777:
        yield f"mode {before.mode & 0o777:o} \u2192 {after.mode & 0o777:o}"
    elif after and not before and after.kind in _USUAL_MODES and after.mode not in _USUAL_MODES[after.kind]:
        yield f"mode {after.mode:o}"


def new_bytes(pack: str, change: Change) -> Iterator[bytes]:
    assert change.after
    return packs.read(pack, int(change.new_copy[1:]), change.after, change.path)
