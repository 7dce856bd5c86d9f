"""For a layer with many commands that share one behaviour: each in a line or two."""

from typing import NamedTuple

from mirrorbot.lib.types import Json
from mirrorbot.plugin.commands import Command


class Offering(NamedTuple):
    noun: str
    required: Json
    optional: Json
    line: str
    """The rest of its line in the prompt, after the name; empty if only a person may use it."""

    def as_command(self, name: str, behaviour: Command) -> Command:
        return behaviour._replace(
            signature=f'{{"cmd":"{name}"{self.line}',
            arguments={**self.required, **self.optional},
            optional=tuple(self.optional),
            offered=bool(self.line),
            noun=self.noun,
        )
