"""What the page's editor needs: the arguments of each command, and the values of the item that is being edited."""

import json

from mirrorbot import Command, GateClosed, Json
from mirrorbot.plugin.commands import BATCH
from mirrorbot.plugin.context import Proposing
from mirrorbot.store.records import BY_A_PROGRAM, Item


def is_editable(item: Item) -> bool:
    """Return False for a review, an undo or a prompt's answers. Their calls can only be struck out."""
    is_derived = item.command["cmd"] in ("review.changes", "file.undo", "prompt.write")
    return item.origin.by != BY_A_PROGRAM and not (item.is_batch and is_derived)


def start(s: Proposing, id: str) -> Json:
    """Return the commands to choose from, and the values of the pending item `id`.

    With no `id`, there are no values.
    """
    item = s.pending if id else None
    if id and not (item and item.id == id):
        raise GateClosed("that no longer waits")
    used = {item.command["cmd"], *(call.name for call in item.calls)} if item else set()
    listed = [
        _described(name, entry)
        for name, entry in s.table.items()
        if name != BATCH and (name in used or (entry.offered and entry.signature and not entry.expand))
    ]
    if not item:
        return {"commands": listed, "verbatim": {}}
    command = item.command
    if command["cmd"] != BATCH:
        return {"commands": listed, "verbatim": _as_texts(command)}
    calls = [{"title": call.preview.title, "verbatim": _as_texts(call.command)} for call in item.calls]
    without_calls = {key: value for key, value in command.items() if key != "calls"}
    return {"commands": listed, "verbatim": _as_texts(without_calls), "calls": calls}


def _described(name: str, entry: Command) -> Json:
    return {
        "name": name,
        "help": entry.signature,
        "arguments": dict(entry.arguments),
        "optional": entry.optional,
        "stands_for_calls": bool(entry.expand),
    }


def _as_texts(command: Json) -> Json:
    """Return each value as JSON text, since a browser would round a long number."""
    return {key: json.dumps(value, ensure_ascii=False) for key, value in command.items()}
