"""The verbs of cost.py."""

from collections.abc import Callable
from typing import Any

from . import apply, candidate, propose, unpack
from .options import Options
from .slot import Slot
from mirrorbot import Bot, Json
from mirrorbot.plugin.verbs import Verb
from mirrorbot.ui import terminal


def declared() -> list[Verb]:
    options: dict[str, Json] = {
        "file": {"metavar": "FILE", "help": "a request as JSON, curl or .http, or a batch as JSON Lines"},
        "--inputs": {"metavar": "FILE", "help": "a table, or one a line: for {{input}} or else the last user message"},
        "--model": {"metavar": "NAME", "help": "measure the original on this model instead of the file's"},
        "--pick": {"type": int, "metavar": "N", "help": "which chat request, when the file holds several"},
        "--samples": {"type": int, "metavar": "N", "help": "check on just this many inputs, not as many as it takes"},
        "--min-agreement": {"type": float, "metavar": "X", "help": "the share of answers that must agree (0.95)"},
        "--search": {"action": "store_true", "help": "try many candidates, over several rounds"},
        "--max-calls": {"type": int, "metavar": "N", "help": "make no more calls than this (600 with --search)"},
        "--jobs": {"type": int, "metavar": "N", "help": "calls at once (4, or 1 under MIRROR_BUDGET)"},
        "--column": {"metavar": "NAME", "help": "which column of that table"},
        "--sheet": {"metavar": "NAME", "help": "which sheet, if that table is a workbook"},
        "--temperature": {"type": float, "metavar": "X", "help": "measure at this one, and write it too"},
        "--unordered": {"action": "store_true", "help": "lists agree in any order"},
        "--pack": {"type": int, "metavar": "N", "help": "try this many of a batch's inputs in each call"},
    }
    carrying = {"file": {"metavar": "FILE"}, "--id": {"metavar": "ID", "help": "that change, not the latest that fits"}}
    return [
        Verb("propose", "look for a cheaper form of a request", options, _reporting(_propose)),
        Verb("approve", "write the pending candidate beside its original", candidate.which(), _reporting(approve)),
        Verb("deny", "discard the pending candidate", candidate.which(), _reporting(deny)),
        Verb("status", "show the pending candidate again", {}, _reporting(_show)),
        Verb("apply", "carry an approved change to another batch", carrying, _reporting(apply.apply)),
        Verb("unpack", "split a packed batch's results", {"file": {"metavar": "RESULTS"}}, _reporting(unpack.unpack)),
    ]


def report(bot: Bot) -> Json:
    """Return the object that cost.py prints under --json."""
    return candidate.status(bot.settings)


def _reporting(handler: Callable[..., str]) -> Callable[..., Json]:
    return lambda bot, **arguments: {"result": handler(bot, **arguments)}


def _propose(bot: Bot, **given: Any) -> str:
    options = Options(**{name: value for name, value in given.items() if value is not None})
    return propose.propose(bot, options, terminal.progress)


def approve(bot: Bot, id: str | None = None) -> str:
    return Slot(bot).approve(id)


def deny(bot: Bot, id: str | None = None) -> str:
    return Slot(bot).deny(id)


def _show(bot: Bot) -> str:
    return Slot(bot).show()
