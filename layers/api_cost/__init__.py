"""Layer 5: make an API call cheaper, with evidence, and save nothing until a person approves.

propose.py is the whole flow. The optimizer's calls go straight to the client and fire no hooks.
"""

from types import ModuleType

from . import candidate, card
from mirrorbot import Bot, Failed, Json, Verb, hook
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.context import Context

# MIRROR_BUDGET is read too, but declaring it would hide that the robot's own limit is off.
SETTINGS = ("MIRROR_COST", "MIRROR_COST_MODELS", "MIRROR_COST_PRICES")
COUNTS_CALLS = False


@hook
def other_homes(settings: Settings) -> str | None:
    return candidate.named_home(settings)


def status(info: Json, s: Context) -> Json:
    try:
        cost = candidate.status(s.settings)
    except Failed as error:  # with MIRROR_COST it is another home, which the robot does not depend on
        return {**info, "cost": {"pending": None, "error": str(error), "summary": str(error)}}
    pending = cost["pending"]
    return {**info, "cost": {**cost, "summary": pending and f"pending {pending['id']}: {pending['text']}"}}


def cli() -> list[Verb]:
    return [
        Verb(
            "cost-approve", "write the pending optimized request", candidate.which(), _approve, controls=card.to_write
        ),
        Verb("cost-deny", "discard the pending optimized request", candidate.which(), _deny, controls=card.to_discard),
    ]


def optimizer() -> ModuleType:
    """Return the module with the verbs of cost.py. It is slow to import, so it is loaded only when needed."""
    from . import verbs

    return verbs


def _approve(bot: Bot, id: str | None = None) -> str:
    return str(optimizer().approve(bot, id))


def _deny(bot: Bot, id: str | None = None) -> str:
    return str(optimizer().deny(bot, id))
