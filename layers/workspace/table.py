"""The workspace's commands: their lines in the prompt, their arguments, and the module behind each."""

import os
from dataclasses import replace
from typing import Any

from . import changing, fetching, guard, plan, programs, reading, review, undo, web_search
from .caching import cached
from .folder import explained
from .mirroring import REVIEW, active_draft
from .program_previews import why_none
from .search_settings import service_in
from mirrorbot import Command, Failed, Json, Refused
from mirrorbot.plugin.commands import Table, Usage
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.store.folder_identity import are_same

LAYER = "workspace"
_FOLDER, _IDENTITY, _DRAFT = "mirror.folder", "mirror.folder_identity", "mirror.draft"
_MODULES = (
    (reading, ("file.list", "file.read", "file.search")),
    (changing, ("file.write", "file.edit", "file.move", "file.delete")),
    (programs, ("shell.run", "shell.start", "shell.read", "shell.write", "shell.stop", "shell.expose")),
    (review, tuple(f"review.{what}" for what in ("changes", "create", "edit", "move", "delete", "commit", "branch"))),
    (fetching, ("web.fetch",)),
    (web_search, ("web.search",)),
    (undo, ("file.undo", "file.restore")),
)


def rows() -> dict[str, Usage]:
    text, text_or_empty = {"type": "string", "minLength": 1}, {"type": "string"}
    number, words = {"type": "integer", "minimum": 1}, {"type": "array", "items": text_or_empty, "minItems": 1}
    name, switch = {**text, "maxLength": 40}, {"type": "boolean"}
    texts, port = {"type": "array", "items": text, "maxItems": 50}, {**number, "maximum": 65535}
    launch = {"cwd": text_or_empty, "stdin": text_or_empty, "hosts": texts, "secrets": texts}
    return {
        "file.list": Usage(
            "", {}, {"path": text_or_empty, "glob": text},
            '"path":"docs"', 'lists a folder, with sizes and dates; or use "glob":"*.py"',
        ),
        "file.read": Usage(
            "read", {"path": text}, {"from_line": number, "lines": number},
            '"path":"a.txt"', 'gives you a file\'s whole text, also of PDF, DOCX and XLSX, or shows you an image. '
            'Only for a part of a long file, add "from_line" (the first is 1) and "lines"',
        ),
        "file.search": Usage(
            "", {"text": text}, {"glob": text, "regex": switch, "context": {**number, "minimum": 0, "maximum": 50}},
            '"text":"..."', 'finds that exact text inside files. Optional: "regex":true, "context" lines',
        ),
        "file.write": Usage(
            "write", {"path": text, "text": text_or_empty}, {},
            '"path":"a.txt","text":"..."', 'writes a whole file',
        ),
        "file.edit": Usage(
            "edit", {"path": text, "old": text, "new": text_or_empty}, {"all": switch},
            '"path":"a.txt","old":"...","new":"..."', 'changes text inside a file, which you must have read first: '
            '"old", which must appear in it exactly once unless "all" is true, becomes "new"',
        ),
        "file.move": Usage(
            "move", {"path": text, "to": text}, {},
            '"path":"a.txt","to":"b.txt"', 'renames or moves a file or a folder. "to" is its new path, or a '
            'folder ending in /, which is made if need be',
        ),
        "file.delete": Usage(
            "deletion", {"path": text}, {},
            '"path":"a.txt"', 'deletes a file or a folder',
        ),
        "shell.run": Usage(
            "program", {"argv": words}, launch,
            '"argv":["PROGRAM","ARGUMENT"]', 'runs a program to its end, with no shell. Optional: "cwd", "stdin", '
            '"hosts":["example.org"] that it may reach, "secrets":[".env"] that it may read',
        ),
        "shell.start": Usage(
            "program", {"name": name, "argv": words}, launch,
            '"name":"dev","argv":[...]', 'starts a program in the same way, but leaves it running, as for a server. '
            "The end of the task stops it, so use ask if the person is to try it",
        ),
        "shell.read": Usage(
            "", {"name": name}, {"wait": {"type": "number", "minimum": 0}},
            '"name":"dev","wait":5', 'gives a started program\'s new output, waiting up to that many seconds for some',
        ),
        "shell.write": Usage(
            "", {"name": name, "text": text_or_empty}, {"close": switch},
            '"name":"dev","text":"y\\n"', 'types into a started program; "close":true ends its input',
        ),
        "shell.stop": Usage("", {"name": name}, {}, '"name":"dev"', 'stops a started program'),
        "shell.expose": Usage(
            "", {"port": port}, {},
            '"port":3000', 'gives an address at which the person can reach a started server',
        ),
        "web.fetch": Usage(
            "", {"url": text}, {},
            '"url":"https://..."', 'gives you a page as text',
        ),
        "web.search": Usage(
            "", {"query": {**text, "maxLength": web_search.LONGEST_QUERY}}, {},
            '"query":"..."', 'finds web pages',
        ),
        "file.undo": Usage("", {"items": words, "scope": text}, {"task": text, "later": words}),
        "file.restore": Usage("undo step", {"item": text, "call": number}, {}),
        REVIEW: Usage("", {}, {"path": text}),
        "review.create": Usage("addition", {"path": text}, {}),
        "review.edit": Usage("edit", {"path": text}, {}),
        "review.move": Usage("move", {"path": text, "to": text}, {}),
        "review.delete": Usage("deletion", {"path": text}, {}),
        "review.commit": Usage("commit", {"commit": text, "branch": text}, {}),
        "review.branch": Usage("branch step", {"branch": text}, {}),
    }  # fmt: skip


def _everything() -> Table:
    table = {name: row.as_command(name, ANY_COMMAND) for name, row in rows().items()}
    for name in ("file.undo", REVIEW):
        table[name] = replace(table[name], expand=_expand, stands_alone=True, max_calls=2 * review.MAX_CHANGES)
    return table


def offered(s: Context) -> Table:
    table, settings = _everything(), s.settings
    if not service_in(settings):
        del table["web.search"]
    for name, start, setting, words in (
        ("shell.run", "shell.", "MIRROR_RUN", "The program is one of"),
        ("web.fetch", "web.fetch", "MIRROR_FETCH", "Hosts"),
    ):
        if (allowed := settings.get(setting) or ("any" if settings.workspace else "none")).lower() == "none":
            table = {each: entry for each, entry in table.items() if not each.startswith(start)}
        elif allowed.lower() not in ("any", "public"):
            entry, limit = table[name], f". {words}: {allowed}"
            table[name] = replace(entry, signature=entry.signature + limit, description=entry.description + limit)
    if not settings.workspace:
        return {name: entry for name, entry in table.items() if name.startswith("web.")}
    guard.require_usable(settings.workspace, settings.team_home)
    if why_none(s):  # they stay valid, so that a call is refused with the reason
        table = {
            name: replace(entry, offered=False) if name.startswith("shell.") else entry for name, entry in table.items()
        }
    return table


def of_a_review() -> Table:
    return {name: replace(entry, layer=LAYER) for name, entry in _everything().items() if name.startswith("review.")}


def _module_of(command: Json) -> Any:
    return next((module for module, names in _MODULES if command["cmd"] in names), None)


def _preview(s: Context, command: Json) -> Any:
    s.scratch["is for the folder"] = s.scratch.get("is for the folder") or not command["cmd"].startswith("web.")
    with explained(Refused):
        return _module_of(command).preview(s, command)


def with_its_folder(item: Json, s: Context) -> Json:
    """Record the item's workspace and draft, so that it cannot be approved in another."""
    if not s.scratch.get("is for the folder"):
        return item
    return {**item, _FOLDER: s.settings.workspace, _IDENTITY: plan.identity(s), _DRAFT: _start_of_the_draft(s)}


def _start_of_the_draft(s: Context) -> str | None:
    return draft.start if (draft := active_draft(s)) else None


def _is_confined(s: Context, command: Json) -> bool:
    module = _module_of(command)
    return module in (reading, changing, programs) and bool(module.is_confined(s, command))


def _recheck(s: Approving, command: Json) -> str | None:
    if _module_of(command) not in (reading, fetching, web_search) and not active_draft(s):
        s.take_turn("files")  # otherwise two agents could both find a file unchanged, and then both write it
    if reason := in_another_folder(s):
        return reason
    try:
        with explained(Refused):
            _module_of(command).recheck(s, command)
    except Refused as error:
        return str(error)
    return None


def in_another_folder(s: Approving) -> str | None:
    """Why the item's paths no longer mean what they did."""
    if _FOLDER in s.approved.record and not _is_the_same_folder(s, s.approved.record):
        return "it was proposed for another workspace"
    if _FOLDER in s.approved.record and s.approved.record.get(_DRAFT) != _start_of_the_draft(s):
        return "a draft has begun or ended since it was proposed"
    return None


def _is_the_same_folder(s: Context, item: Json) -> bool:
    """Whether this is the item's workspace. It may have been renamed since, but not replaced by a link."""
    folder = s.settings.workspace or ""
    is_no_link = cached(s.scratch, "is not a link", lambda: os.path.realpath(folder) == folder)
    return is_no_link and (item[_FOLDER] == folder or are_same(item.get(_IDENTITY, ""), plan.identity(s)))


def _run(s: Context, command: Json) -> Any:
    try:
        with explained(Failed):
            return _module_of(command).run(s, command)
    except Refused as error:  # found only now, but before anything was changed
        raise Failed(str(error)) from None


def _expand(s: Proposing, command: Json) -> list[Json]:
    with explained(Refused):
        return list(_module_of(command).calls_for(s, command))


ANY_COMMAND = Command("", preview=_preview, recheck=_recheck, run=_run, confined=_is_confined)
