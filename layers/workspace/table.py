"""The workspace's commands: their lines in the prompt, their arguments, and the module behind each."""

import os
from importlib import import_module

from . import guard
from .folder import explained
from mirrorbot import Json
from mirrorbot.data.errors import Failed, Refused
from mirrorbot.hints import Any
from mirrorbot.plugin.commands import Command, Table
from mirrorbot.plugin.context import Context

# Each with its module, its noun, its arguments (? marks an optional one) and its line in the prompt.
_COMMANDS = (
    ("file.list", "reading", "", "path? glob?", '"path":"docs"} lists a folder; or use "glob":"*.py"'),
    (
        "file.read",
        "reading",
        "read",
        "path from_line? lines?",
        '"path":"a.txt"} gives you a file\'s text; "from_line" and "lines" pick a part',
    ),
    ("file.search", "reading", "", "text glob?", '"text":"..."} finds that exact text inside files'),
    ("file.write", "changing", "write", "path text", '"path":"a.txt","text":"..."} writes a whole file'),
    (
        "file.edit",
        "changing",
        "edit",
        "path old new",
        '"path":"a.txt","old":"...","new":"..."} changes a file you have read; "old" is a few words that stand once',
    ),
    (
        "file.move",
        "changing",
        "move",
        "path to",
        '"path":"a.txt","to":"folder/"} moves it into that folder, which is made if need be; or "to" is its new name',
    ),
    ("file.delete", "changing", "deletion", "path", '"path":"a.txt"} deletes a file or a folder'),
    ("file.restore", "undo", "undo step", "item call", ""),
    (
        "shell.run",
        "programs",
        "program",
        "argv",
        '"argv":["PROGRAM","ARGUMENT"]} runs a program, with no shell; no file change may follow it in a batch',
    ),
    ("web.fetch", "fetching", "", "url", '"url":"https://..."} gives you a page as text'),
)
_MAY_BE_EMPTY = (("file.list", "path"), ("file.write", "text"), ("file.edit", "new"))


def offered(s: Context) -> Table:
    settings, table = s.settings.unclaimed, {}
    for name, _, noun, words, line in _COMMANDS:
        arguments = words.replace("?", "").split()
        table[name] = BEHAVIOUR._replace(
            signature=f'{{"cmd":"{name}",{line}',
            arguments={key: _rule_for(name, key) for key in arguments},
            optional=tuple(key[:-1] for key in words.split() if key.endswith("?")),
            offered=bool(line),
            noun=noun,
        )
    for name, setting, words in (
        ("shell.run", "MIRROR_RUN", "PROGRAM is one of"),
        ("web.fetch", "MIRROR_FETCH", "Hosts"),
    ):
        if not (allowed := settings.get(setting)):
            del table[name]
        elif allowed.lower() not in ("any", "public"):
            table[name] = table[name]._replace(signature=f"{table[name].signature}. {words}: {allowed}")
    if not s.settings.workspace:
        return {"web.fetch": table["web.fetch"]}
    guard.require_usable(s.settings.workspace, s.settings.home)
    undoing = {key: _rule_for("file.undo", key) for key in ("items", "scope")}
    return {**table, "file.undo": Command("", undoing, offered=False, expand=_expand_undo)}


def _rule_for(name: str, argument: str) -> Json:
    if argument in ("from_line", "lines", "call"):
        return {"type": "integer", "minimum": 1}
    if argument in ("argv", "items"):
        return {"type": "array", "items": {"type": "string"}, "minItems": 1}
    return {"type": "string"} if (name, argument) in _MAY_BE_EMPTY else {"type": "string", "minLength": 1}


def _module_of(command: Json) -> Any:
    return import_module(f"{__package__}.{next(row[1] for row in _COMMANDS if row[0] == command['cmd'])}")


def _preview(s: Context, command: Json) -> Any:
    if command["cmd"] != "web.fetch":
        s.item["mirror.folder"] = s.settings.workspace
    with explained(Refused):
        return _module_of(command).preview(s, command)


def _recheck(s: Context, command: Json) -> str | None:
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
