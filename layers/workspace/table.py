"""The workspace's commands: their lines in the prompt, their arguments, and the module behind each."""

import os
from importlib import import_module

from . import guard
from .folder import explained
from mirrorbot import Json
from mirrorbot.data.errors import Failed, Refused
from mirrorbot.hints import Any, NamedTuple
from mirrorbot.plugin.commands import Command, Table
from mirrorbot.plugin.context import Approving, Context


class _Row(NamedTuple):
    module: str
    noun: str
    required: Json
    optional: Json
    line: str
    """The rest of its line in the prompt, after the name; empty if only a person may use it."""


def _rows() -> dict[str, _Row]:
    text, text_or_empty = {"type": "string", "minLength": 1}, {"type": "string"}
    number, words = {"type": "integer", "minimum": 1}, {"type": "array", "items": text_or_empty, "minItems": 1}
    return {
        "file.list": _Row(
            "reading", "", {}, {"path": text_or_empty, "glob": text},
            '"path":"docs"} lists a folder; or use "glob":"*.py"',
        ),
        "file.read": _Row(
            "reading", "read", {"path": text}, {"from_line": number, "lines": number},
            '"path":"a.txt"} gives you a file\'s text; "from_line" and "lines" pick a part',
        ),
        "file.search": _Row(
            "reading", "", {"text": text}, {"glob": text},
            '"text":"..."} finds that exact text inside files',
        ),
        "file.write": _Row(
            "changing", "write", {"path": text, "text": text_or_empty}, {},
            '"path":"a.txt","text":"..."} writes a whole file',
        ),
        "file.edit": _Row(
            "changing", "edit", {"path": text, "old": text, "new": text_or_empty}, {},
            '"path":"a.txt","old":"...","new":"..."} changes a file you have read; '
            '"old" is a few words that stand once',
        ),
        "file.move": _Row(
            "changing", "move", {"path": text, "to": text}, {},
            '"path":"a.txt","to":"folder/"} moves it into that folder, which is made if need be; '
            'or "to" is its new name',
        ),
        "file.delete": _Row(
            "changing", "deletion", {"path": text}, {},
            '"path":"a.txt"} deletes a file or a folder',
        ),
        "shell.run": _Row(
            "programs", "program", {"argv": words}, {},
            '"argv":["PROGRAM","ARGUMENT"]} runs a program, with no shell; no file change may follow it in a batch',
        ),
        "web.fetch": _Row(
            "fetching", "", {"url": text}, {},
            '"url":"https://..."} gives you a page as text',
        ),
        "file.undo": _Row("undo", "", {"items": words, "scope": text}, {}, ""),
        "file.restore": _Row("undo", "undo step", {"item": text, "call": number}, {}, ""),
    }  # fmt: skip


def offered(s: Context) -> Table:
    table = {
        name: BEHAVIOUR._replace(
            signature=f'{{"cmd":"{name}",{row.line}',
            arguments={**row.required, **row.optional},
            optional=tuple(row.optional),
            offered=bool(row.line),
            noun=row.noun,
        )
        for name, row in _rows().items()
    }
    table["file.undo"] = table["file.undo"]._replace(expand=_expand_undo)
    for name, setting, words in (
        ("shell.run", "MIRROR_RUN", "PROGRAM is one of"),
        ("web.fetch", "MIRROR_FETCH", "Hosts"),
    ):
        if not (allowed := s.settings.unclaimed.get(setting)):
            del table[name]
        elif allowed.lower() not in ("any", "public"):
            table[name] = table[name]._replace(signature=f"{table[name].signature}. {words}: {allowed}")
    if not s.settings.workspace:
        return {"web.fetch": table["web.fetch"]}
    guard.require_usable(s.settings.workspace, s.settings.team_home)
    return table


def _module_of(command: Json) -> Any:
    return import_module(f"{__package__}.{_rows()[command['cmd']].module}")


def _preview(s: Context, command: Json) -> Any:
    if command["cmd"] != "web.fetch":
        s.item["mirror.folder"] = s.settings.workspace
    with explained(Refused):
        return _module_of(command).preview(s, command)


def _recheck(s: Approving, command: Json) -> str | None:
    if _rows()[command["cmd"]].module not in ("reading", "fetching"):
        s.take_turn("files")  # or two agents could both find a file unchanged, and then both write it
    folder = s.item.get("mirror.folder")
    if folder and (folder != s.settings.workspace or os.path.realpath(folder) != folder):
        return "it was proposed for another workspace"
    try:
        with explained(Refused):
            _module_of(command).recheck(s, command)
    except Refused as error:
        return str(error)
    return None


def _run(s: Context, command: Json) -> Any:
    try:
        with explained(Failed):
            return _module_of(command).run(s, command)
    except Refused as error:  # found only now, but still before the step that it would have spoilt
        raise Failed(str(error)) from None


def _expand_undo(s: Any, command: Json) -> list[Json]:
    from . import undo

    with explained(Refused):
        return undo.calls_for(s, command)


BEHAVIOUR = Command("", preview=_preview, recheck=_recheck, run=_run)
