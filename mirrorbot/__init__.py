"""Mirror Bot's public names. Each is imported on first use, so that a command loads only what it needs."""

import sys

from mirrorbot import toplevel
from mirrorbot.hints import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bot import Bot as Bot
    from mirrorbot.data.errors import *  # noqa: F403
    from mirrorbot.plugin.commands import Command as Command
    from mirrorbot.plugin.commands import Preview as Preview
    from mirrorbot.plugin.controls import Control as Control
    from mirrorbot.plugin.controls import Field as Field
    from mirrorbot.plugin.controls import Row as Row
    from mirrorbot.plugin.decorator import command as command
    from mirrorbot.plugin.verbs import Verb as Verb

__version__ = "0.16.2"

Json = dict[str, Any]

_ERRORS = ("MirrorError", "Failed", "Broken", "BadInput", "Refused", "GateClosed", "OutcomeUnknown", "Interrupted")
_MODULE_OF = (
    ("Command", "plugin.commands"),
    ("Preview", "plugin.commands"),
    *((name, "plugin.controls") for name in ("Control", "Field", "Row")),
    ("command", "plugin.decorator"),
    ("Verb", "plugin.verbs"),
    *((name, "data.errors") for name in _ERRORS),
)


class _OldPaths:
    """Finds the import paths of 0.9.1. Python asks it last, so their list is not read until an import has failed."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        could_be_ours = name.startswith(("mirrorbot.", "layers.")) and name != "mirrorbot.aliases"
        return toplevel.imported("mirrorbot.aliases").spec_of(name) if could_be_ours else None


sys.meta_path.append(_OldPaths())

if not TYPE_CHECKING:
    __all__ = ("Bot", "Json", *dict(_MODULE_OF))

    def __getattr__(name: str) -> Any:
        if name == "Bot":
            return toplevel.load("bot").Bot
        if name in dict(_MODULE_OF):
            return getattr(toplevel.imported(f"mirrorbot.{dict(_MODULE_OF)[name]}"), name)
        if name in toplevel.imported("mirrorbot.aliases").MODULES:
            return toplevel.imported(f"mirrorbot.{name}")
        raise AttributeError(f"module 'mirrorbot' has no attribute {name!r}")
