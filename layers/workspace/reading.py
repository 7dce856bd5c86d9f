"""`file.list`, `file.read` and `file.search`. A preview looks at names alone: content waits for the approval."""

import itertools
import os
import time
from contextlib import suppress

from . import briefing, in_mind, text
from .folder import FILE, FOLDER, Folder, Node, joined, parent_of, shown
from .guard import holds, looks_secret
from .text import Text
from .tree import Tree
from .walking import matches
from mirrorbot import Json
from mirrorbot.data.errors import Refused
from mirrorbot.data.text import clip, did_you_mean, escape, first_line
from mirrorbot.disk import agents
from mirrorbot.plugin.commands import READS, Preview, Result
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.plugin.previews import word

MAX_LISTED, MAX_LOOKED_AT, MAX_HITS, SEARCH_SECONDS = 1000, 200_000, 200, 20
PATH = "mirror.path"


def preview(s: Context, command: Json) -> Preview:
    tree, among = in_mind.picture(s), f" among {word(command['glob'])}" if "glob" in command else ""
    if command["cmd"] == "file.search":
        return Preview(f"search for {word(command['text'])}{among}", effect=READS)
    given = command.get("path", "")
    path = s.item[PATH] = tree.resolve(given)
    is_listing = command["cmd"] == "file.list"
    if _holds_a_memory(s, path):
        raise Refused(f"{shown(path)} is in Mirror Bot's home, where each agent's memory is its own")
    if not s.scratch.get("after_a_program"):  # which may make the file
        require(tree, path, FOLDER if is_listing else FILE)
    if is_listing:
        return Preview(f"list {named(given, path)}{among}", effect=READS)
    first, count = command.get("from_line", 1), command.get("lines")
    part = f", lines {first} to {first + count - 1}" if count else f", from line {first}" if first > 1 else ""
    warning = "; WARNING: it looks like a secret, and would go to the model" if looks_secret(path) else ""
    if node := tree.glance(path):
        text.require_small(node.size, path)
    return Preview(f"read {named(given, path)}{part}{warning}", effect=READS)


def recheck(s: Context, command: Json) -> None:
    if PATH in s.item:
        require_same_place(in_mind.for_recheck(s), command.get("path", ""), s.item[PATH])


def run(s: Approving, command: Json) -> Result:
    """Nothing outside changes, so a crash here needs no mark: the item simply stays pending."""
    try:
        return Result(
            output={"file.list": _list, "file.read": _read, "file.search": _search}[command["cmd"]](s, command)
        )
    except (Refused, OSError) as error:
        return Result(
            "failed", f"{shown(s.item[PATH])}: {error.strerror}" if isinstance(error, OSError) else str(error)
        )


def named(given: str, path: str) -> str:
    """Where a path leads, and how it was written if that is through a link."""
    is_plain = "/".join(part for part in given.split("/") if part not in ("", ".")) == path or given.endswith(
        f"/{path}"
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


def _holds_a_memory(s: Context, path: str) -> bool:
    root, home = s.settings.workspace or "", os.path.realpath(s.settings.team_home)
    is_in_our_home = agents.may_exist(home) and holds(root, home) and holds(home, os.path.join(root, path))
    return is_in_our_home or holds(agents.FOLDER, path)  # from before this folder was named as a workspace


def _list(s: Approving, command: Json) -> str:
    start, glob, walk = s.item[PATH], command.get("glob"), briefing.walk_of(s, MAX_LOOKED_AT)
    require(Tree(s.settings.workspace or ""), start, FOLDER)
    everything = walk.beneath(start, deep=bool(glob))
    wanted = (found for found in everything if not glob or _fits(glob, found.path, start))
    listed = sorted(itertools.islice(wanted, MAX_LISTED + 1))
    lines = [
        f"{shown(found.path + '/' * found.is_folder)} {'' if found.size is None else found.size}".strip()
        for found in listed
    ]
    if len(lines) > MAX_LISTED or not walk.is_complete:
        lines[MAX_LISTED:] = ["[there are more; narrow the path or the glob]"]
    return "\n".join(lines) or "(nothing)"


def _fits(glob: str, path: str, start: str) -> bool:
    return matches(glob, path) or matches(glob, path[len(start) :].lstrip("/"))


def _read(s: Approving, command: Json) -> str:
    path = s.item[PATH]
    with Folder(s.settings.workspace or "").open(path) as file:
        data = file.read(text.LARGEST_TEXT + 1)
    content = Text.of(data, path).content.replace("\r\n", "\n")
    lines, first = content.removesuffix("\n").split("\n"), command.get("from_line", 1)
    if first > len(lines):
        raise Refused(f"{shown(path)} has only {len(lines)} lines")
    last = min(first - 1 + command.get("lines", len(lines)), len(lines))
    marks, mark, is_whole = in_mind.seen(s), Node.holding(data, 0).mark, (first, last) == (1, len(lines))
    in_mind.save_seen(
        s, in_mind.note(marks, path, mark if is_whole or marks.get(path) == mark else in_mind.IN_PART + mark)
    )
    if is_whole:
        return content or "(the file is empty)"
    return "\n".join([*lines[first - 1 : last], f"[lines {first} to {last} of {len(lines)}]"])


def _search(s: Approving, command: Json) -> str:
    folder, walk, hits = Folder(s.settings.workspace or ""), briefing.walk_of(s, MAX_LOOKED_AT), list[str]()
    deadline, passed_over = time.monotonic() + SEARCH_SECONDS, 0
    for found in walk.beneath(""):
        if len(hits) > MAX_HITS or time.monotonic() > deadline:
            return "\n".join([*hits[:MAX_HITS], "[the search stopped here; narrow it with a glob]"])
        if found.size is not None and _fits(command.get("glob", "*"), found.path, ""):
            passed_over += 1
            if found.size <= text.LARGEST_TEXT and not looks_secret(found.path):
                with suppress(OSError, Refused), folder.open(found.path) as file:
                    hits += _hits(Text.of(file.read(text.LARGEST_TEXT + 1), found.path), command["text"], found.path)
                    passed_over -= 1
    notes = ["[the search stopped here; narrow it with a glob]"] if len(hits) > MAX_HITS or not walk.is_complete else []
    notes += (
        [f"[not searched: {passed_over} files that are not text, too large, or look secret]"] if passed_over else []
    )
    return "\n".join([*(hits[:MAX_HITS] or ["(no match; what .gitignore names is not searched)"]), *notes])


def _hits(whole: Text, wanted: str, path: str) -> list[str]:
    content, hits, at, number = whole.content.replace("\r\n", "\n"), list[str](), 0, 1
    while len(hits) <= MAX_HITS and (found := content.find(wanted, at)) >= 0:
        number += content.count("\n", at, found)
        start = max(content.rfind("\n", 0, found) + 1, found - 100)
        hits.append(f"{shown(path)}:{number}: {clip(first_line(content[start : start + 400]), 300)}")
        if (at := content.find("\n", found) + 1) == 0:
            break
        number += 1
    return hits
