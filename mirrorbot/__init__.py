"""Mirror Bot's public names. Each is imported on first use, so that a command loads only what it needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mirrorbot import toplevel
from mirrorbot.lib.types import Json as Json
from mirrorbot.lib.version import __version__ as __version__

if TYPE_CHECKING:
    from bot import Bot as Bot
    from mirrorbot.lib.errors import *  # noqa: F403
    from mirrorbot.plugin.commands import Command as Command
    from mirrorbot.plugin.commands import Preview as Preview
    from mirrorbot.plugin.controls import Control as Control
    from mirrorbot.plugin.controls import Field as Field
    from mirrorbot.plugin.controls import Row as Row
    from mirrorbot.plugin.decorator import command as command
    from mirrorbot.plugin.verbs import Verb as Verb


_ERRORS = ("MirrorError", "Failed", "Broken", "BadInput", "Refused", "GateClosed", "OutcomeUnknown", "Interrupted")
_MODULE_OF = (
    ("Command", "plugin.commands"),
    ("Preview", "plugin.commands"),
    *((name, "plugin.controls") for name in ("Control", "Field", "Row")),
    ("command", "plugin.decorator"),
    ("Verb", "plugin.verbs"),
    *((name, "lib.errors") for name in _ERRORS),
)


if not TYPE_CHECKING:
    __all__ = ("Bot", "Json", *dict(_MODULE_OF))

    def __getattr__(name: str) -> Any:
        if name == "Bot":
            return toplevel.load("bot").Bot
        if name in dict(_MODULE_OF):
            return getattr(import_module(f"mirrorbot.{dict(_MODULE_OF)[name]}"), name)
        raise AttributeError(f"module 'mirrorbot' has no attribute {name!r}")
