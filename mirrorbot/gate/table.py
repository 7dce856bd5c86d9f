"""Put the table of commands together, from the robot's, the layers' and the user's own."""

from collections.abc import Mapping
from typing import Any

from mirrorbot.gate.more import MORE
from mirrorbot.lib.errors import Broken
from mirrorbot.plugin import hooks
from mirrorbot.plugin.commands import TOOL, Command, Table


def add_built_in(table: Table, s: Any) -> None:
    """In place, since a `commands` hook may ask `s.robot`, which looks at the table so far."""
    for layer in (layer for layer in s.layers if not layer.path):
        _extend(table, s, layer)


def add_users(table: Table, s: Any, programs: Mapping[str, Command]) -> None:
    # Before the user's layers, so that one which narrows the table covers these too.
    table.update(programs)
    table.setdefault("more", MORE)
    for layer in (layer for layer in s.layers if layer.path):
        table.update(layer.commands)
        _extend(table, s, layer)
    if table.get("more") is MORE and has_tools(table):
        table["more"] = MORE._replace(offered=True)


def has_tools(table: Table) -> bool:
    return any(entry.kind == TOOL and entry.run and entry.offered for entry in table.values())


def _extend(table: Table, s: Any, layer: hooks.Layer) -> None:
    if "commands" not in layer.handlers:
        return
    before = dict(table)
    after = dict(hooks.answer_of(s, layer, "commands", (table,)))
    table.clear()
    for name, entry in after.items():
        if not isinstance(entry, Command):
            raise Broken(f"layer {layer.name}: its commands hook must fill the table with mirrorbot.Command")
        older = before.get(name)
        if older and layer.yields_to_users:  # a saved function or a device's command had the name first
            entry = older
        elif any(_behaviour(entry)) and (not entry.owner or (older and _behaviour(older) != _behaviour(entry))):
            entry = entry._replace(owner=layer.name)
        table[name] = entry


def _behaviour(entry: Command) -> tuple[object, ...]:
    return entry.preview, entry.recheck, entry.run, entry.expand
