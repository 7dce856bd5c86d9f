"""The workspace's commands: their lines in the prompt, their arguments, and the module behind each."""

import os
from dataclasses import replace
from typing import Any

from . import changing, fetching, guard, programs, reading, undo
from .folder import explained
from mirrorbot import Command, Failed, Json, Refused
from mirrorbot.plugin.commands import Table, Usage
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.store.folder_identity import are_same, identity_of

_FOLDER, _IDENTITY = "mirror.folder", "mirror.folder_identity"
_MODULES = (
    (reading, ("file.list", "file.read", "file.search")),
    (changing, ("file.write", "file.edit", "file.move", "file.delete")),
    (programs, ("shell.run",)),
    (fetching, ("web.fetch",)),
    (undo, ("file.undo", "file.restore")),
)


def _rows() -> dict[str, Usage]:
    text, text_or_empty = {"type": "string", "minLength": 1}, {"type": "string"}
    number, words = {"type": "integer", "minimum": 1}, {"type": "array", "items": text_or_empty, "minItems": 1}
    return {
        "file.list": Usage(
            "", {}, {"path": text_or_empty, "glob": text},
            ',"path":"docs"} lists a folder; or use "glob":"*.py"',
        ),
        "file.read": Usage(
            "read", {"path": text}, {"from_line": number, "lines": number},
            ',"path":"a.txt"} gives you a file\'s text; "from_line" and "lines" pick a part',
        ),
        "file.search": Usage(
            "", {"text": text}, {"glob": text},
            ',"text":"..."} finds that exact text inside files',
        ),
        "file.write": Usage(
            "write", {"path": text, "text": text_or_empty}, {},
            ',"path":"a.txt","text":"..."} writes a whole file',
        ),
        "file.edit": Usage(
            "edit", {"path": text, "old": text, "new": text_or_empty}, {},
            ',"path":"a.txt","old":"...","new":"..."} changes a file you have read; '
            '"old" is a few words that stand once',
        ),
        "file.move": Usage(
            "move", {"path": text, "to": text}, {},
            ',"path":"a.txt","to":"folder/"} moves it into that folder, which is made if need be; '
            'or "to" is its new name',
        ),
        "file.delete": Usage(
            "deletion", {"path": text}, {},
            ',"path":"a.txt"} deletes a file or a folder',
        ),
        "shell.run": Usage(
            "program", {"argv": words}, {},
            ',"argv":["PROGRAM","ARGUMENT"]} runs a program, with no shell; no file change may follow it in a batch',
        ),
        "web.fetch": Usage(
            "", {"url": text}, {},
            ',"url":"https://..."} gives you a page as text',
        ),
        "file.undo": Usage("", {"items": words, "scope": text}, {}, ""),
        "file.restore": Usage("undo step", {"item": text, "call": number}, {}, ""),
    }  # fmt: skip


def offered(s: Context) -> Table:
    table = {name: row.as_command(name, ANY_COMMAND) for name, row in _rows().items()}
    table["file.undo"] = replace(table["file.undo"], expand=_expand_undo, stands_alone=True)
    for name, setting, words in (
        ("shell.run", "MIRROR_RUN", "PROGRAM is one of"),
        ("web.fetch", "MIRROR_FETCH", "Hosts"),
    ):
        if not (allowed := s.settings.get(setting)):
            del table[name]
        elif allowed.lower() not in ("any", "public"):
            table[name] = replace(table[name], signature=f"{table[name].signature}. {words}: {allowed}")
    if not s.settings.workspace:
        return {"web.fetch": table["web.fetch"]}
    guard.require_usable(s.settings.workspace, s.settings.team_home)
    return table


def _module_of(command: Json) -> Any:
    return next(module for module, names in _MODULES if command["cmd"] in names)


def _preview(s: Context, command: Json) -> Any:
    if command["cmd"] != "web.fetch":
        s.item[_FOLDER], s.item[_IDENTITY] = s.settings.workspace, identity_of(s.settings.workspace or "")
    with explained(Refused):
        return _module_of(command).preview(s, command)


def _recheck(s: Approving, command: Json) -> str | None:
    if _module_of(command) not in (reading, fetching):
        s.take_turn("files")  # or two agents could both find a file unchanged, and then both write it
    if _FOLDER in s.item and not _is_the_same_folder(s.item, s.settings.workspace or ""):
        return "it was proposed for another workspace"
    try:
        with explained(Refused):
            _module_of(command).recheck(s, command)
    except Refused as error:
        return str(error)
    return None


def _is_the_same_folder(call: Json, folder: str) -> bool:
    """It may have been renamed since, but not replaced by a link."""
    is_renamed = are_same(call.get(_IDENTITY, ""), identity_of(folder))
    return (call[_FOLDER] == folder or is_renamed) and os.path.realpath(folder) == folder


def _run(s: Context, command: Json) -> Any:
    try:
        with explained(Failed):
            return _module_of(command).run(s, command)
    except Refused as error:  # found only now, but still before the step that it would have spoilt
        raise Failed(str(error)) from None


def _expand_undo(s: Proposing, command: Json) -> list[Json]:
    with explained(Refused):
        return undo.calls_for(s, command)


ANY_COMMAND = Command("", preview=_preview, recheck=_recheck, run=_run)
