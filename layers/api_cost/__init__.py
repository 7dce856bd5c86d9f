"""Layer 5: make an API call cheaper, with evidence, and save nothing until a person approves.

propose.py is the whole flow. The optimizer's calls go straight to the client and fire no hooks.
"""

from typing import TYPE_CHECKING

from .state_file import SlotStore
from mirrorbot import Json
from mirrorbot.lib.errors import Failed
from mirrorbot.plugin.context import Context

if TYPE_CHECKING:
    from mirrorbot import Bot, Verb

# MIRROR_BUDGET is read too, but declaring it would hide that the robot's own limit is off.
SETTINGS = ("MIRROR_COST", "MIRROR_COST_MODELS", "MIRROR_COST_PRICES")
OWN_STORE = SlotStore  # so that `log` finds its decisions


def status(info: Json, s: Context) -> Json:
    try:
        cost = SlotStore(s.settings).status()
    except Failed as error:  # the robot does not depend on this file
        return {**info, "cost": {"pending": None, "error": str(error), "summary": str(error)}}
    pending = cost["pending"]
    return {**info, "cost": {**cost, "summary": pending and f"pending {pending['id']}: {pending['text']}"}}


def cli() -> list["Verb"]:
    from . import verbs

    return verbs.cli()


def optimizer_verbs() -> list["Verb"]:
    from . import verbs

    return verbs.optimizer_verbs()


def optimizer_report(bot: "Bot") -> Json:
    """What cost.py prints under --json."""
    return SlotStore(bot.settings).status()
