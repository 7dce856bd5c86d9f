"""Build the table of commands by passing it through the layers."""

from dataclasses import replace

from mirrorbot.lib.errors import Broken
from mirrorbot.model import more
from mirrorbot.plugin.commands import Command, Table
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.hooks import Layer


class TableBuilder:
    def __init__(self, s: Context) -> None:
        self._s = s
        self._after_layer: dict[str, Table] = {}
        self.latest: Table | None = None
        """The last table that was built. During a build it is the table so far, for a layer that asks `s.robot`."""

    def build(self) -> Table:
        """Return a new table. The layers before the first one that counts calls are asked only in the first build."""
        table: Table = {}
        may_cache = True
        for layer in self._s.layers:
            may_cache = may_cache and not layer.counts_calls
            table = self.latest = self._after_layer.get(layer.name) or self._extended(table, layer)
            if may_cache:
                self._after_layer[layer.name] = table
        self.latest = more.offered_if_useful(table)
        return self.latest

    def _extended(self, table: Table, layer: Layer) -> Table:
        before = {**table, **layer.commands}
        if "commands" not in layer.handlers:
            return before
        after = dict(layer.ask("commands", self._s, dict(before)))
        for name, entry in after.items():
            if not isinstance(entry, Command):
                raise Broken(f"layer {layer.name}: its commands hook must fill the table with mirrorbot.Command")
            has_new_functions = name in before and before[name].functions != entry.functions
            if any(entry.functions) and (has_new_functions or not entry.layer):
                after[name] = replace(entry, layer=layer.name)
        return after
