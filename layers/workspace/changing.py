"""`file.write`, `file.edit`, `file.move` and `file.delete`. Each refusal says what to do instead."""

import bisect
import itertools
import os
import re
from functools import partial

from . import applying, plan, seen_files, text
from .folder import FILE, FOLDER, LINK, PIPE, SPECIAL, Folder, Node, amount, joined, parent_of, shown
from .mirroring import active_draft, mirror_of
from .prompt import AGENTS
from .reading import PATH, named, require, require_same_place
from .text import Text
from .tree import Change, Tree
from mirrorbot import Json
from mirrorbot.data.text import counted, first_few
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.keys import MASK
from mirrorbot.plugin.commands import CHANGES, Preview
from mirrorbot.plugin.context import Approving, Context

_NEW_FILE = "new-file"
# A small model that has miscopied "old" once tends to do so again.
_OR_WRITE = "or give the whole corrected text with file.write"


def preview(s: Context, command: Json) -> Preview:
    if s.scratch.get("after_a_program"):
        raise Refused("no file change may follow a program in a batch; put it first, or wait for the program's output")
    if re.search("[\ud800-\udfff]", command.get("text", "") + command.get("new", "")):
        raise Refused(f"the text for {shown(command['path'])} holds half of a character, which cannot be saved")
    tree, name = plan.batch_tree(s), command["cmd"]
    path = s.item[PATH] = _locate(s, tree, command)
    plan.require_no_download_to(s, path)
    plan.guard(s).require_free(path, with_contents=True)
    if active_draft(s) and path in mirror_of(s).copy.manifest.left_out:
        raise Refused(f"{shown(path)} is secret or too large, so a draft cannot change it; ask the person")
    planner = {"file.write": _write, "file.edit": _edit, "file.move": _move, "file.delete": _delete}[name]
    shown_as, changes, data = planner(s, tree, path, command)
    for change in changes:
        if reason := tree.misfit(change):
            raise Refused(f"{reason}; choose another path")
        tree.make(change, data)
    plan.keep(s, changes)
    _note_as_seen(seen_files.will_have_seen(s), command, path, changes[-1])
    if (changes[-1].to or path) == AGENTS and changes[-1].after:
        return shown_as._replace(title=f"{shown_as.title}; the model is given this file with every request")
    return shown_as


def recheck(s: Context, command: Json) -> None:
    tree = plan.for_recheck(s)
    require_same_place(tree, command["path"], s.item[PATH], follow=command["cmd"] in ("file.write", "file.edit"))
    plan.require_fit(s, tree, plan.planned(s.item))


def run(s: Approving, command: Json) -> None:
    changes, path = plan.planned(s.item), s.item[PATH]
    data = _new_bytes(plan.fresh_tree(s), path, command, changes[0])
    if data and changes[0].after and Node.holding(data, 0).mark != changes[0].after.mark:
        raise Refused(f"{shown(path)} has changed")
    make(s, changes, data)
    seen_files.save_seen(s, _note_as_seen(seen_files.seen(s), command, path, changes[-1]))


def make(s: Approving, changes: list[Change], data: bytes) -> None:
    """Make the changes in the workspace, or in the active draft's mirror. `data` is the new file's content, if any."""
    if active_draft(s):
        _make_in_the_mirror(s, changes, data)
    else:
        applying.apply(s, changes, lambda change: [data])


def is_confined(s: Context, command: Json) -> bool:
    return True


def _make_in_the_mirror(s: Approving, changes: list[Change], data: bytes) -> None:
    """Make the changes with no journal, since the person's files are not at risk.

    A new file is written outside the copy first, so that programs never see half of it.
    """
    tree, mirror = plan.fresh_tree(s), Folder(mirror_of(s).copy.folder)
    inside = partial(joined, os.path.relpath(tree.folder.root, mirror.root))
    s.outside()
    for change in (each for planned in changes for each in (*tree.missing_folders(planned), planned)):
        if change.to:
            mirror.rename(inside(change.path), inside(change.to))
        elif not change.after:
            mirror.remove(inside(change.path), change.before)
        elif change.after.kind == FOLDER:
            mirror.put_folder(inside(change.path), change.before, change.after, None)
        else:
            mirror.remove_temporary(_NEW_FILE)
            mirror.write_temporary(_NEW_FILE, change.after, [data], None)
            mirror.rename(_NEW_FILE, inside(change.path))


def _new_bytes(tree: Tree, path: str, command: Json, change: Change) -> bytes:
    if command["cmd"] == "file.edit":
        return _edited(_text_at(tree, path), command, path).as_bytes(path)
    if command["cmd"] != "file.write":
        return b""
    new = Text.written_as(command["text"])
    if change.after and Node.holding(data := new.as_bytes(path), 0).mark == change.after.mark:
        return data
    return _text_at(tree, path).overwritten_with(new, path).as_bytes(path)


def _locate(s: Context, tree: Tree, command: Json) -> str:
    if command["cmd"] != "file.edit":
        return tree.resolve(command["path"], follow=command["cmd"] == "file.write")
    try:
        if (path := tree.resolve(command["path"])) in seen_files.will_have_seen(s):
            return path
    except (Refused, OSError):
        pass
    # Always the same words, whatever is or is not there, so that refusals cannot be used to probe a file.
    raise Refused(
        "file.edit needs a file that you have read or written in this task; reply now with file.read alone, "
        "with no file.edit beside it, and edit once you have seen the text"
    )


def _note_as_seen(marks: dict[str, str], command: Json, path: str, change: Change) -> dict[str, str]:
    if change.to or change.after is None:
        return seen_files.follow(marks, path, change.to or None)
    is_in_part = command["cmd"] == "file.edit" and marks.get(path, "").startswith(seen_files.IN_PART)
    return seen_files.note(marks, path, (seen_files.IN_PART if is_in_part else "") + change.after.mark)


Plan = tuple[Preview, list[Change], bytes | None]


def _write(s: Context, tree: Tree, path: str, command: Json) -> Plan:
    if command["path"].endswith("/"):
        raise Refused(
            f"{shown(command['path'])} names a folder; folders are made when a file is written or moved into them"
        )
    old, new = _text_at(tree, path) if tree.glance(path) else None, Text.written_as(command["text"])
    return _rewrite(s, tree, path, command, old, old.overwritten_with(new, path) if old else new)


def _edit(s: Context, tree: Tree, path: str, command: Json) -> Plan:
    old = _text_at(tree, path)
    if not _is_clear(_places(old, command), command):  # detailed advice could reveal text that the model has not read
        if _has_changed(s, tree, path):
            if not active_draft(s) and mirror_of(s).copy.keeps(path):  # reading it again would give the same text
                raise Refused(f"you have read the programs' copy of {shown(path)}; change it with a program")
            raise Refused(f"{shown(path)} has changed since you read it; read it again")
        if seen_files.will_have_seen(s)[path].startswith(seen_files.IN_PART):
            raise Refused(f'"old" must appear exactly once in {shown(path)}; copy it exactly, or read the whole file')
    return _rewrite(s, tree, path, command, old, _edited(old, command, path))


def _rewrite(s: Context, tree: Tree, path: str, command: Json, old: Text | None, new: Text) -> Plan:
    before, data = tree.node(path), new.as_bytes(path)
    if before and not before.mode & 0o222:
        raise Refused(f"{shown(path)} is read-only")
    if old and _loses_a_key(s, old.content, new.content):
        raise Refused(f"{shown(path)} holds a key, which you see as {MASK}; use file.edit on the other lines")
    remarks = [counted(len(_places(old, command)), "place")] if old and command.get("all") else []
    model_overwrites = before and not s.by_person
    if model_overwrites and path not in seen_files.will_have_seen(s):
        remarks.append("the model has not read it")
    elif model_overwrites and _has_changed(s, tree, path):
        remarks.append("it has changed since the model read it")
    if old and new.bom and not old.bom:
        remarks.append("it gains a byte order mark")
    if old and old.has_bad_bytes:
        remarks.append("it is not UTF-8, and stays so" if new.has_bad_bytes else "it becomes UTF-8")
    body = text.diff(old.content if old else None, new.content, path)
    if not body:
        remarks.append("its text stays the same" if old else "empty")
    verb = "edit" if command["cmd"] == "file.edit" else "overwrite" if before else "write"
    title = f"{verb} {named(command['path'], path)}" + (f" ({'; '.join(remarks)})" if remarks else "")
    after = Node.holding(data, before.mode if before else tree.usual_mode(path, of_folder=False))
    return Preview(title, body, "diff", CHANGES), [Change(path, before, after)], data


def _loses_a_key(s: Context, old: str, new: str) -> bool:
    """Whether the new text has a mask in place of a key. The diff masks keys too, so the person could not see that."""
    return new.count(MASK) > old.count(MASK) and s.settings.keys.scrub(old) != old


def _text_at(tree: Tree, path: str) -> Text:
    text.require_small(require(tree, path, FILE).size, path)
    return Text.of(tree.read(path, text.LARGEST_TEXT + 1), path)


def _has_changed(s: Context, tree: Tree, path: str) -> bool:
    node = tree.node(path)
    return not node or node.mark != seen_files.will_have_seen(s)[path].removeprefix(seen_files.IN_PART)


def _places(old: Text, command: Json) -> list[tuple[int, int]]:
    return old.places_of(command["old"], every=bool(command.get("all")))


def _is_clear(places: list[tuple[int, int]], command: Json) -> bool:
    return len(places) == 1 or bool(places and command.get("all"))


def _edited(old: Text, command: Json, path: str) -> Text:
    places = _places(old, command)
    if places and not _is_clear(places, command):
        raise Refused(
            f'"old" appears more than once in {shown(path)}; add the lines around it, until it appears once, '
            'or give "all":true'
        )
    if not places and "".join(command["old"].split()) in "".join(old.plain.split()):
        raise Refused(
            f'"old" differs from {shown(path)} in its spaces or line breaks; copy one line exactly, with its indent, '
            f"{_OR_WRITE}"
        )
    if not places:
        lines = command["old"].split("\n")
        # If the first lines of "old" are not in the file, adding more cannot help, so bisect for the first wrong line.
        right = bisect.bisect(
            range(len(lines)), False, key=lambda at: not old.places_of("\n".join(lines[: at + 1]) or "\n")
        )
        part = f'line {right + 1} of "old"' if len(lines) > 1 else '"old"'
        raise Refused(
            f"{part} is not in {shown(path)}; give only the few words that must change, exactly as read, {_OR_WRITE}"
        )
    return old.replaced(places, command["new"], path)


def _move(s: Context, tree: Tree, path: str, command: Json) -> Plan:
    require(tree, path)
    is_into = command["to"].endswith("/") or command["to"] in (".", "..")
    to = tree.resolve(command["to"], follow=is_into)
    to = joined(to, path.rpartition("/")[2]) if is_into else to
    plan.guard(s).require_free(to, with_contents=True)
    if to == path:
        raise Refused(f"{shown(path)} is there already; leave this call out")
    if to.startswith(f"{path}/"):
        raise Refused(f"{shown(path)} cannot be moved into itself")
    if there := tree.glance(to):
        advice = f'to move into it, write "{to}/"' if there.kind == FOLDER and not is_into else "choose another name"
        raise Refused(f"{shown(to)} exists, and a move never overwrites; {advice}")
    node = tree.node(path)
    title = f"move {named(command['path'], path)}{'/' if node and node.kind == FOLDER else ''} \u2192 {shown(to)}"
    # A small model forgets the / after a folder, and so renames the file.
    if node and node.kind == FILE and (ending := os.path.splitext(path)[1]) and not os.path.splitext(to)[1]:
        title += f" (WARNING: that is its new name, without {shown(ending)}, not a folder)"
    if node and node.kind == LINK:
        goes_astray = not node.mark.startswith("/") and parent_of(path) != parent_of(to)
        title += f" (a link to {shown(node.mark)}{'; from there it will lead elsewhere' if goes_astray else ''})"
    return Preview(title, effect=CHANGES), [Change(path, node, node, to)], None


def _delete(s: Context, tree: Tree, path: str, command: Json) -> Plan:
    top = require(tree, path)
    paths = list(itertools.islice(tree.beneath(path), plan.MAX_PATHS + 1))
    nodes = [require(tree, each) for each in paths]
    size = sum(node.size for node in nodes if node.kind == FILE)
    if too_much := plan.too_much(len(paths), size):
        raise Refused(f"{shown(path)} holds {too_much}; ask the person to delete it")
    for each, node in zip(paths, nodes, strict=True):
        plan.guard(s).require_free(each)
        if node.kind == SPECIAL:
            raise Refused(f"{shown(each)} is a {SPECIAL}, which could not be brought back; ask the person to delete it")
    what = f"a link to {shown(top.mark)}, which stays" if top.kind == LINK else amount(size)
    if top.kind == FOLDER:
        count = sum(node.kind != FOLDER for node in nodes)
        what = f"a folder with {counted(count, 'file')}, {what}"
    elif top.kind == PIPE:
        what = f"a {PIPE}"
    lines = [
        shown(f"{each}/" if node.kind == FOLDER else each) for each, node in zip(paths[1:], nodes[1:], strict=True)
    ]
    return (
        Preview(f"delete {named(command['path'], path)} ({what})", "\n".join(first_few(lines)), effect=CHANGES),
        tree.removal(path),
        None,
    )
