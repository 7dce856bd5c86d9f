"""The verbs of cost.py, and the two that other front ends get."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import optimizer_report as optimizer_report
from .reporting import card
from .slot import Slot
from mirrorbot import Json
from mirrorbot.plugin.verbs import Verb
from mirrorbot.ui import terminal

if TYPE_CHECKING:
    from mirrorbot import Bot


def cli() -> list[Verb]:
    return [
        Verb("cost-approve", "write the pending optimized request", _which(), _approve, controls=card.to_write),
        Verb("cost-deny", "discard the pending optimized request", _which(), _deny, controls=card.to_discard),
    ]


def optimizer_verbs() -> list[Verb]:
    """The verbs of cost.py."""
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
        "--temperature": {"type": float, "metavar": "X", "help": "measure at this one, and write it too"},
        "--unordered": {"action": "store_true", "help": "lists agree in any order"},
        "--pack": {"type": int, "metavar": "N", "help": "try this many of a batch's inputs in each call"},
    }
    carrying = {"file": {"metavar": "FILE"}, "--id": {"metavar": "ID", "help": "that change, not the latest that fits"}}
    return [
        Verb("propose", "look for a cheaper form of a request", options, _reporting(_propose)),
        Verb("approve", "write the pending candidate beside its original", _which(), _reporting(_approve)),
        Verb("deny", "discard the pending candidate", _which(), _reporting(_deny)),
        Verb("status", "show the pending candidate again", {}, _reporting(_show)),
        Verb("apply", "carry an approved change to another batch", carrying, _reporting(_apply)),
        Verb("unpack", "split a packed batch's results", {"file": {"metavar": "RESULTS"}}, _reporting(_unpack)),
    ]


def _which() -> dict[str, Json]:
    return {"id": {"nargs": "?", "metavar": "ID", "help": "only if this is the pending candidate"}}


def _reporting(handler: Callable[..., str]) -> Callable[..., Json]:
    return lambda bot, **arguments: {"result": handler(bot, **arguments)}


def _propose(bot: "Bot", **given: Any) -> str:
    from . import propose

    options = propose.Options(**{name: value for name, value in given.items() if value is not None})
    return propose.propose(bot.settings, options, terminal.progress)


def _apply(bot: "Bot", file: str, id: str | None = None) -> str:
    from . import apply

    return apply.apply(bot.settings, file, id)


def _unpack(bot: "Bot", file: str) -> str:
    from . import unpack

    return unpack.unpack(bot.settings, file)


def _approve(bot: "Bot", id: str | None = None) -> str:
    return Slot(bot.settings, bot.via).approve(id)


def _deny(bot: "Bot", id: str | None = None) -> str:
    return Slot(bot.settings, bot.via).deny(id)


def _show(bot: "Bot") -> str:
    return Slot(bot.settings).show()
