"""`file.list`, `file.read` and `file.search`. No content reaches the model before the approval."""

import itertools
import time
import unicodedata
from collections.abc import Iterator

from . import plan, seen_files, text
from .folder import FILE, FOLDER, Folder, Node, first_few, joined, parent_of, shown
from .mirroring import mirror_of
from .text import Text
from .tree import Tree
from .walking import Found, Walk
from mirrorbot import Json
from mirrorbot.data.text import clip, counted, did_you_mean, escape, first_line
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.globs import Glob
from mirrorbot.plugin.commands import READS, Preview, Result
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.plugin.previews import word
from mirrorbot.store import secret_files

MAX_LISTED, MAX_LOOKED_AT, MAX_HITS, SEARCH_SECONDS = 1000, 200_000, 200, 20
MOST_NAMED = 10
PATH = "mirror.path"


def preview(s: Context, command: Json) -> Preview:
    tree, among = plan.picture(s), f" among {word(command['glob'])}" if "glob" in command else ""
    _glob_of(s, command)
    if command["cmd"] == "file.search":
        return Preview(f"search for {word(command['text'])}{among}", effect=READS)
    given = command.get("path", "")
    path = s.item[PATH] = tree.resolve(given)
    is_listing = command["cmd"] == "file.list"
    _require_not_ours(s, tree.origin(path) or path)
    if not (s.scratch.get("after_a_program") or (not is_listing and _is_only_in_the_mirror(s, tree, path))):
        require(tree, path, FOLDER if is_listing else FILE)  # a program may yet make it
    if is_listing:
        return Preview(f"list {named(given, path)}{among}", effect=READS)
    first, count = command.get("from_line", 1), command.get("lines")
    part = f", lines {first} to {first + count - 1}" if count else f", from line {first}" if first > 1 else ""
    warning = "; WARNING: it looks like a secret, and would go to the model" if _is_secret(s, tree, path) else ""
    if node := tree.glance(path):
        text.require_small(node.size, path)
    return Preview(f"read {named(given, path)}{part}{warning}", effect=READS)


def recheck(s: Context, command: Json) -> None:
    if PATH in s.item:
        require_same_place(plan.for_recheck(s), command.get("path", ""), s.item[PATH])


def run(s: Approving, command: Json) -> Result:
    """Nothing outside changes, so a crash here needs no mark: the item simply stays pending."""
    try:
        _require_not_ours(s, s.item.get(PATH, ""))
        output = {"file.list": _list, "file.read": _read, "file.search": _search}[command["cmd"]](s, command)
        is_behind = s.scratch.get("has run a program") and command["cmd"] != "file.read"
        return Result(output=f"{output}\n[without what programs have just changed]" if is_behind else output)
    except (Refused, OSError) as error:
        return Result(
            "failed", f"{shown(s.item.get(PATH, ''))}: {error.strerror}" if isinstance(error, OSError) else str(error)
        )


def named(given: str, path: str) -> str:
    """Where a path leads, and how it was written if that is through a link."""
    written, real = (_composed(each) for each in (given, path))
    is_plain = "/".join(part for part in written.split("/") if part not in ("", ".")) == real or written.endswith(
        f"/{real}"
    )
    return shown(path) if is_plain else f"{shown(path)} (as {shown(given)})"


def require(tree: Tree, path: str, kind: str | None = None) -> Node:
    node = tree.glance(path)
    if node is None and "*" in path:
        raise Refused(
            f"{shown(path)} is a pattern, and a path must name one file; write a call for each file"
            ", with its whole name from the list"
        )
    if node is None:
        parent, name = tree.glance(folder := parent_of(path)), path.rpartition("/")[2]
        beside = (
            [joined(folder, each) for each in tree.names(folder)[:2000]] if parent and parent.kind == FOLDER else []
        )
        hint = did_you_mean(
            joined(folder, name), [each for each in beside if not each.rpartition("/")[2].startswith(".")], 0.8
        )
        raise Refused(f"there is no {shown(path)}{escape(hint)}; use a path from the list of files")
    if kind not in (None, node.kind):
        advice = {FOLDER: "; file.list shows what is in it", FILE: "; file.read shows what is in it"}.get(node.kind, "")
        raise Refused(f"{shown(path)} is a {node.kind}, not a {kind}{advice}")
    return node


def require_same_place(tree: Tree, given: str, path: str, follow: bool = True) -> None:
    if (now := tree.resolve(given, follow)) != path:
        raise Refused(f"{shown(given)} now leads to {shown(now)}")


def _require_not_ours(s: Context, path: str) -> None:
    if path and plan.guard(s).is_private(path):
        raise Refused(f"{shown(path)} is in Mirror Bot's home, which no workspace shows")


def _is_secret(s: Context, tree: Tree, path: str) -> bool:
    secrets, origin = plan.secrets(s), tree.origin(path)
    return secrets.by_name(path) or (origin is not None and secrets.include(origin))


def _glob_of(s: Context, command: Json) -> Glob | None:
    try:
        return Glob(command["glob"].removeprefix(s.settings.workspace)) if "glob" in command else None
    except ValueError as error:
        raise Refused(str(error)) from None


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _list(s: Approving, command: Json) -> str:
    start, glob, walk = s.item[PATH], _glob_of(s, command), Walk(s.settings, MAX_LOOKED_AT)
    require(Tree(s.settings.workspace or ""), start, FOLDER)
    wanted = (found for found in walk.beneath(start, bool(glob), glob) if _fits(glob, found.path, start))
    listed = sorted(itertools.islice(wanted, MAX_LISTED + 1))
    lines = [f"{_name_of(found)} {'' if found.size is None else found.size}".strip() for found in listed]
    if len(lines) > MAX_LISTED or not walk.is_complete:
        lines[MAX_LISTED:] = ["[there are more; narrow the path or the glob]"]
    return "\n".join([*lines, *_about_the_ignored(walk, glob, start)]) or "(nothing)"


def _fits(glob: Glob | None, path: str, start: str = "") -> bool:
    return not glob or glob.matches(path) or (bool(start) and glob.matches(path[len(start) + 1 :]))


def _name_of(found: Found) -> str:
    return shown(f"{found.path}/" if found.is_folder else found.path)


def _about_the_ignored(walk: Walk, glob: Glob | None, start: str = "") -> Iterator[str]:
    if ignored := [found for found in walk.ignored if found.is_folder or _fits(glob, found.path, start)]:
        names = ", ".join(first_few(list(map(_name_of, ignored)), MOST_NAMED))
        yield f"[left out, since git ignores them: {counted(len(ignored), 'name')}: {names}]"


def _source_of(s: Approving, path: str) -> Folder:
    """After a program, a file is read as that has left it."""
    copy = mirror_of(s).copy
    has_run = s.scratch.get("has run a program") and path not in copy.manifest.left_out
    return copy.files if has_run or _is_only_in_the_mirror(s, Tree(copy.real.root), path) else copy.real


def _is_only_in_the_mirror(s: Context, tree: Tree, path: str) -> bool:
    """As a package is that a program has installed."""
    return not tree.glance(path) and mirror_of(s).copy.keeps(path)


def _read(s: Approving, command: Json) -> str:
    path = s.item[PATH]
    with _source_of(s, path).open(path) as file:
        data = file.read(text.LARGEST_TEXT + 1)
    content = (whole := Text.of(data, path)).plain
    lines, first = content.removesuffix("\n").split("\n"), command.get("from_line", 1)
    if first > len(lines):
        raise Refused(f"{shown(path)} has only {len(lines)} lines")
    last = min(first - 1 + command.get("lines", len(lines)), len(lines))
    marks, mark, is_whole = seen_files.seen(s), Node.holding(data, 0).mark, (first, last) == (1, len(lines))
    seen_files.save_seen(
        s, seen_files.note(marks, path, mark if is_whole or marks.get(path) == mark else seen_files.IN_PART + mark)
    )
    if is_whole:
        return whole.with_notice(content) or "(the file is empty)"
    return whole.with_notice("\n".join([*lines[first - 1 : last], f"[lines {first} to {last} of {len(lines)}]"]))


def _search(s: Approving, command: Json) -> str:
    folder, walk, glob = Folder(s.settings.workspace or ""), Walk(s.settings, MAX_LOOKED_AT), _glob_of(s, command)
    secrets, deadline = plan.secrets(s), time.monotonic() + SEARCH_SECONDS
    hits, secret, searched, unreadable, is_cut_short = list[str](), list[str](), 0, 0, False
    for found in walk.beneath("", glob=glob):
        if is_cut_short := len(hits) > MAX_HITS or time.monotonic() > deadline:
            break
        if found.size is None or not _fits(glob, found.path):
            continue
        try:
            if secrets.by_name(found.path) or secret_files.starts_with_a_key(data := _bytes_of(folder, found)):
                secret.append(shown(found.path))
                continue
            hits += _hits(Text.of(data, found.path), command["text"], found.path)
            searched += 1
        except (OSError, Refused):
            unreadable += 1
    notes = list(_about_the_ignored(walk, glob)) if not hits or glob else []
    if secret or unreadable:
        kinds = [f"{len(secret)} secret: {', '.join(first_few(secret, MOST_NAMED))}"] if secret else []
        kinds += [f"{unreadable} not text or too large"] if unreadable else []
        notes.append(f"[not searched: {counted(len(secret) + unreadable, 'file')} ({'; '.join(kinds)})]")
    if is_cut_short or len(hits) > MAX_HITS or not walk.is_complete:
        notes.append("[the search stopped here; narrow it with a glob]")
    nothing = (
        f"(no match in {counted(searched, 'file')})"
        if searched or secret or unreadable or not glob
        else "(no match: no file fits the glob)"
    )
    return "\n".join([*(hits[:MAX_HITS] or [nothing]), *notes])


def _bytes_of(folder: Folder, found: Found) -> bytes:
    text.require_small(found.size or 0, found.path)
    with folder.open(found.path) as file:
        return file.read(text.LARGEST_TEXT + 1)


def _hits(whole: Text, wanted: str, path: str) -> list[str]:
    content, wanted, hits, at, number = _composed(whole.plain), _composed(wanted), list[str](), 0, 1
    while len(hits) <= MAX_HITS and (found := content.find(wanted, at)) >= 0:
        number += content.count("\n", at, found)
        start = max(content.rfind("\n", 0, found) + 1, found - 100)
        hits.append(f"{shown(path)}:{number}: {clip(first_line(content[start : start + 400]), 300)}")
        if (at := content.find("\n", found) + 1) == 0:
            break
        number += 1
    return hits
