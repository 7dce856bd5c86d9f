"""Files that another layer's command sends out of the workspace or brings into it, from the `transfers` hook."""

from collections.abc import Iterator
from contextlib import contextmanager

from . import changing, plan, reading, table
from .flagged import Flags
from .folder import FILE, Node, amount, explained, shown
from .mirroring import active_draft, mirror_of
from .tree import Change, Tree
from mirrorbot import Failed, Json, MirrorError, Refused
from mirrorbot.lib.user_files import MIB
from mirrorbot.plugin.context import Approving

LARGEST = 100 * MIB
_FILE = "mirror.file"  # in a call's record: its `path` with the links resolved, and for one that is sent, its `mark`


class Transfers:
    largest = LARGEST

    def __init__(self, s: Approving) -> None:
        self._s = s

    def preview_sending(self, given: str) -> str:
        """Describe the file for a preview, and record its hash, so that only this content can be sent."""
        with self._in_the_workspace(Refused) as s:
            tree = plan.batch_tree(s)
            path = tree.resolve(given)
            reading.require_not_ours(s, tree.origin(path) or path)
            if s.scratch.get("after_a_program"):
                raise Refused("no file can be sent after a program in the same batch; wait for the program's review")
            if (size := reading.require(tree, path, FILE).size) > LARGEST:
                raise Refused(f"{shown(path)} is over the limit of {LARGEST // MIB} MiB")
            data = tree.read(path, LARGEST)
            if s.settings.keys.are_in(data):
                raise Refused(f"{shown(path)} holds your API key, which is never passed on")
            self._keep({"path": path, "mark": Node.holding(data, 0).mark})
            warning = "; WARNING: it looks like a secret" if reading.is_secret(s, tree, path, given) else ""
            return f"{reading.named(given, path)} ({amount(size)}{warning})"

    def preview_receiving(self, given: str) -> str:
        """Describe the new file for a preview.

        Nobody sees its content first, so it may not go where a tool would obey it.
        """
        with self._in_the_workspace(Refused) as s:
            tree = plan.batch_tree(s)
            path = tree.resolve(given, follow=False)
            if given.endswith("/") or not path:
                raise Refused(f"{shown(given)} names a folder; give the new file's own name")
            if whom := Flags(tree.folder.root, None if active_draft(s) else mirror_of(s).copy.git).of(path):
                raise Refused(
                    f"{whom} may run or obey {shown(path)} unasked; save it elsewhere, read it, and then move it"
                )
            if active_draft(s) and path in mirror_of(s).copy.manifest.left_out:
                raise Refused(f"{shown(path)} exists, and a download never overwrites; choose another name")
            self._change(tree, path, b"")
            self._keep({"path": path})
            plan.require_no_download_to(s, path)
            s.scratch.setdefault("to be received", set()).add(path)
            return reading.named(given, path)

    def recheck(self) -> str | None:
        try:
            with self._in_the_workspace(Refused) as s:
                if reason := table.in_another_folder(s):
                    return reason
                tree, kept = plan.for_recheck(s), s.item[_FILE]
                if "mark" not in kept:
                    self._change(tree, kept["path"], b"")
                elif not ((node := tree.node(kept["path"])) and node.mark == kept["mark"]):
                    return f"{shown(kept['path'])} has changed"
        except Refused as error:
            return str(error)
        return None

    def to_send(self) -> tuple[str, bytes]:
        """Return the file's name and its bytes."""
        with self._in_the_workspace(Failed) as s:
            tree, kept = plan.fresh_tree(s), s.item[_FILE]
            data = tree.read(kept["path"], LARGEST) if tree.glance(kept["path"]) else None
            if data is None or Node.holding(data, 0).mark != kept["mark"]:
                raise Failed(f"{shown(kept['path'])} has changed")
            return kept["path"].rpartition("/")[2], data

    def receive(self, data: bytes) -> str:
        """Save the file so that it can be undone, and return a description of it."""
        with self._in_the_workspace(Failed) as s:
            s.take_turn("files")
            path = s.item[_FILE]["path"]
            changing.make(s, [self._change(plan.fresh_tree(s), path, data)], data)
            return f"{shown(path)} ({amount(len(data))})"

    def _change(self, tree: Tree, path: str, data: bytes) -> Change:
        plan.guard(self._s).require_free(path, with_contents=True)
        if tree.glance(path):
            raise Refused(f"{shown(path)} exists, and a download never overwrites; choose another name")
        change = Change(path, None, Node.holding(data, tree.usual_mode(path, of_folder=False)))
        if reason := tree.misfit(change):
            raise Refused(reason)
        return change

    def _keep(self, file: Json) -> None:
        self._s.item[_FILE], self._s.scratch["is for the folder"] = file, True

    @contextmanager
    def _in_the_workspace(self, kind: type[MirrorError]) -> Iterator[Approving]:
        """Switch to the workspace layer's `scratch`, and raise any refusal or OS error as `kind`."""
        try:
            with self._s.acting_for(table.LAYER), explained(kind):
                yield self._s
        except Refused as error:
            raise kind(error.cause, error.remedy) from None
