"""Mirror Bot's public names."""

from typing import TYPE_CHECKING, Any

from mirrorbot import toplevel
from mirrorbot.gate.checks import DryRun
from mirrorbot.gate.owners import Ending, Owner, StillRunning, Ticket
from mirrorbot.gate.whose_turn import Asking, Driver, News, Turn
from mirrorbot.lib.errors import (
    BadInput,
    Broken,
    Failed,
    GateClosed,
    Interrupted,
    MirrorError,
    OutcomeUnknown,
    Refused,
    Remedy,
)
from mirrorbot.lib.types import Json
from mirrorbot.lib.version import __version__ as __version__
from mirrorbot.plugin.commands import Command, Preview, Result
from mirrorbot.plugin.controls import Control, Field, Remark, Row
from mirrorbot.plugin.function_commands import command
from mirrorbot.plugin.hooks import hook
from mirrorbot.plugin.verbs import Finding, Report, Verb

if TYPE_CHECKING:
    from bot import Bot

__all__ = [
    "Asking",
    "BadInput",
    "Bot",
    "Broken",
    "Command",
    "Control",
    "Driver",
    "DryRun",
    "Ending",
    "Failed",
    "Field",
    "Finding",
    "GateClosed",
    "Interrupted",
    "Json",
    "MirrorError",
    "News",
    "OutcomeUnknown",
    "Owner",
    "Preview",
    "Refused",
    "Remark",
    "Remedy",
    "Report",
    "Result",
    "Row",
    "StillRunning",
    "Ticket",
    "Turn",
    "Verb",
    "command",
    "hook",
]


def __getattr__(name: str) -> Any:
    """`Bot` is in bot.py, which imports this package, so it is fetched on first use."""
    if name == "Bot":
        return toplevel.load("bot").Bot
    raise AttributeError(f"module 'mirrorbot' has no attribute {name!r}")
