"""`file.list`, `file.read` and `file.search`. No content reaches the model before the approval."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from . import plan, searching, seen_files, text
from .caching import cached
from .folder import FILE, FOLDER, Folder, Node, joined, parent_of, shown
from .mirror.manifest import LARGE
from .mirroring import active_draft, mirror_of
from .text import Text
from .tree import Tree
from mirrorbot import Json
from mirrorbot.data.text import counted, did_you_mean, escape
from mirrorbot.lib import documents, images
from mirrorbot.lib.errors import Refused
from mirrorbot.model.transcript import LONGEST_OUTPUT
from mirrorbot.plugin.commands import READS, Preview, Result
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.plugin.previews import word

PATH = "mirror.path"
# In the record of a call that reads a file which the draft lacks. It is False if the file is merely too large.
_BEYOND_THE_DRAFT = "mirror.beyond_the_draft"
_ROOM_FOR_NOTICES = 300  # characters


def preview(s: Context, command: Json) -> Preview:
    tree, among = plan.batch_tree(s), f" among {word(command['glob'])}" if "glob" in command else ""
    searching.glob_of(s, command)
    if command["cmd"] == "file.search":
        if command.get("regex"):
            searching.require_a_sound_pattern(command["text"])
        what = f"the pattern {word(command['text'])}" if command.get("regex") else word(command["text"])
        around = f", with {counted(command['context'], 'line')} around each match" if command.get("context") else ""
        return Preview(f"search for {what}{among}{around}", effect=READS)
    given = command.get("path", "")
    path = s.item[PATH] = _with_its_links(s, tree, command).resolve(given)
    plan.require_no_download_to(s, path)
    is_listing = command["cmd"] == "file.list"
    if not is_listing and active_draft(s) and path in mirror_of(s).copy.manifest.left_out:
        tree = Tree(s.settings.workspace or "")
        s.item[_BEYOND_THE_DRAFT] = mirror_of(s).copy.manifest.left_out[path] != LARGE or is_secret(
            s, tree, path, given
        )
    require_not_ours(s, tree.origin(path) or path)
    is_kept = not (is_listing or tree.glance(path) or active_draft(s)) and mirror_of(s).copy.keeps(path)
    if not (s.scratch.get("after_a_program") or is_kept):
        require(tree, path, FOLDER if is_listing else FILE)  # a program may yet make it
    if is_listing:
        return Preview(f"list {named(given, path)}{among}", effect=READS)
    first, count = command.get("from_line", 1), command.get("lines")
    part = f", lines {first} to {first + count - 1}" if count else f", from line {first}" if first > 1 else ""
    warning = "; WARNING: it looks like a secret, and would go to the model" if is_secret(s, tree, path, given) else ""
    if (node := tree.glance(path)) and node.kind == FILE and not s.scratch.get("after_a_program"):
        _require_readable(s, tree, path, node.size)
    return Preview(f"read {named(given, path)}{part}{warning}", effect=READS)


def recheck(s: Context, command: Json) -> None:
    if PATH in s.item:
        require_same_place(_with_its_links(s, plan.for_recheck(s), command), command.get("path", ""), s.item[PATH])


def is_confined(s: Context, command: Json) -> bool:
    return not s.item.get(_BEYOND_THE_DRAFT)


def run(s: Approving, command: Json) -> Result:
    """Run a read. It changes nothing, so it does not call `s.outside()`, and after a crash the item stays pending."""
    try:
        require_not_ours(s, s.item.get(PATH, ""))
        if command["cmd"] == "file.read":
            return _read(s, command)
        if command["cmd"] == "file.list":
            require(plan.fresh_tree(s), s.item[PATH], FOLDER)
            output = searching.listing(s, s.item[PATH], searching.glob_of(s, command))
        else:
            output = searching.search(s, command)
        is_behind = s.scratch.get("has run a program") and not active_draft(s)
        return Result(output=f"{output}\n[without what programs have just changed]" if is_behind else output)
    except (Refused, OSError) as error:
        return Result(
            "failed", f"{shown(s.item.get(PATH, ''))}: {error.strerror}" if isinstance(error, OSError) else str(error)
        )


def named(given: str, path: str) -> str:
    """Return the resolved path for a preview, and also how it was written if that goes through a link."""
    written, real = (searching.composed(each) for each in (given, path))
    tidied = "/".join(part for part in written.split("/") if part not in ("", "."))
    is_plain = tidied == real or written.endswith(f"/{real}")
    return shown(path) if is_plain else f"{shown(path)} (as {shown(given)})"


def require(tree: Tree, path: str, kind: str | None = None) -> Node:
    node = tree.glance(path)
    if node is None and "*" in path:
        raise Refused(
            f"{shown(path)} is a pattern, and a path must name one file; write a call for each file"
            ", with its whole name from the list"
        )
    if node is None:
        parent = tree.glance(folder := parent_of(path))
        names = tree.names(folder)[:2000] if parent and parent.kind == FOLDER else []
        hint = did_you_mean(path, [joined(folder, name) for name in names if not name.startswith(".")], 0.8)
        raise Refused(f"there is no {shown(path)}{escape(hint)}; use a path from the list of files")
    if kind not in (None, node.kind):
        advice = {FOLDER: "; file.list shows what is in it", FILE: "; file.read shows what is in it"}.get(node.kind, "")
        raise Refused(f"{shown(path)} is a {node.kind}, not a {kind}{advice}")
    return node


def require_same_place(tree: Tree, given: str, path: str, follow: bool = True) -> None:
    if (now := tree.resolve(given, follow)) != path:
        raise Refused(f"{shown(given)} now leads to {shown(now)}")


def require_not_ours(s: Context, path: str) -> None:
    if path and plan.guard(s).is_private(path):
        raise Refused(f"{shown(path)} is in Mirror Bot's home, which no workspace shows")


def is_secret(s: Context, tree: Tree, path: str, given: str) -> bool:
    """`given` is the path as it was written, which may be a link with a secret's name."""
    secrets, origin = cached(s.scratch, "secrets", lambda: plan.secrets(s)), tree.origin(path)
    if secrets.by_name(given) or secrets.by_name(path):
        return True
    return origin is not None and (secrets.include(origin) or secrets.is_behind_a_link(origin))


def _source_of(s: Approving, path: str) -> Folder:
    """Return the folder to read from. For a dependency, or after a program has run, that is the mirror."""
    copy = mirror_of(s).copy
    if active_draft(s):
        return copy.real if _BEYOND_THE_DRAFT in s.item else copy.files
    has_run = s.scratch.get("has run a program") and path not in copy.manifest.left_out
    return copy.files if has_run or copy.keeps(path) else copy.real


def _with_its_links(s: Context, tree: Tree, command: Json) -> Tree:
    """Return the tree in which to resolve the path. For a dependency, the links are those that programs have made."""
    if command["cmd"] != "file.read" or active_draft(s):
        return tree
    copy = mirror_of(s).copy
    written = os.path.relpath(os.path.join(copy.real.root, command["path"]), copy.real.root)
    return Tree(copy.files.root, known_as=copy.real.root) if copy.keeps(written) else tree


def _require_readable(s: Context, tree: Tree, path: str, size: int) -> None:
    """Refuse a file whose size or first bytes show that it cannot be read.

    Other problems make the approved call fail.
    """
    try:
        head = tree.read(path, documents.HEAD)
    except OSError as error:
        raise Refused(f"{shown(path)}: {error.strerror}") from None
    with _blamed_on(path):
        if image := images.kind_of(head):
            images.require_sendable(image, size, s.settings.provider)
        elif kind := documents.kind_of(head):
            documents.require_readable(kind, size, s.settings)
        else:
            text.require_small(size, path)
            Text.require_a_start(head, path)


@contextmanager
def _blamed_on(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Refused(f"{shown(path)} cannot be read: {escape(str(error))}") from None


def _read(s: Approving, command: Json) -> Result:
    path = s.item[PATH]
    with _source_of(s, path).open(path) as file:
        data = file.read(documents.HEAD)
        data += file.read(documents.LARGEST_FILE if documents.kind_of(data) else text.LARGEST_TEXT)
    with _blamed_on(path):
        if image := images.kind_of(data):
            images.require_sendable(image, len(data), s.settings.provider)
            return s.with_images(Result(output=f"{shown(path)} is a {image.upper()} image."), [data])
        if documents.kind_of(data):
            return Result(output=_part_of(s, documents.text_of(data, s.settings), command)[0])
    excerpt, is_whole = _part_of(s, (whole := Text.of(data, path)).plain, command)
    marks, mark = seen_files.seen(s), Node.holding(data, 0).mark
    seen_files.save_seen(
        s, seen_files.note(marks, path, mark if is_whole or marks.get(path) == mark else seen_files.IN_PART + mark)
    )
    return Result(output=whole.with_notice(excerpt))


def _part_of(s: Approving, content: str, command: Json) -> tuple[str, bool]:
    """Return the lines that the command asks for, and whether those are all."""
    lines, first = content.removesuffix("\n").split("\n"), command.get("from_line", 1)
    if first > len(lines):
        raise Refused(f"{shown(s.item[PATH])} has only {len(lines)} lines")
    last = min(first - 1 + command.get("lines", len(lines)), len(lines))
    if is_whole := (first, last) == (1, len(lines)):
        excerpt = content or "(the file is empty)"
    else:
        excerpt = "\n".join([*lines[first - 1 : last], f"[lines {first} to {last} of {len(lines)}]"])
    fitting = excerpt.count("\n", 0, LONGEST_OUTPUT - _ROOM_FOR_NOTICES)
    if len(excerpt) > LONGEST_OUTPUT and fitting and not s.caller:  # a proxy's client gets it all
        excerpt = (
            f"[The file has {len(lines)} lines, and this output is cut soon after line {first + fitting - 1}. "
            f'Read on with "from_line" and "lines"; one reply may ask for several parts.]\n{excerpt}'
        )
    return excerpt, is_whole
