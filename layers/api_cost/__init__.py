"""Layer 5: make an API call cheaper, with evidence, and save nothing until a person approves.

propose.py is the whole flow. The optimizer's calls go straight to the client and fire no hooks.
"""

from .pending_candidate import PendingCandidate
from .verbs import cli, optimizer_report, optimizer_verbs
from mirrorbot import Json
from mirrorbot.data.errors import Failed
from mirrorbot.plugin.context import Context

__all__ = ("cli", "optimizer_report", "optimizer_verbs", "status")

# MIRROR_BUDGET is read too, but declaring it would hide that the robot's own limit is off.
SETTINGS = ("MIRROR_COST", "MIRROR_COST_MODELS", "MIRROR_COST_PRICES")


def status(info: Json, s: Context) -> Json:
    try:
        cost = PendingCandidate(s.settings).status()
    except Failed as error:  # the robot does not depend on this file
        return {**info, "cost": {"pending": None, "error": str(error), "summary": str(error)}}
    pending = cost["pending"]
    return {**info, "cost": {**cost, "summary": pending and f"pending {pending['id']}: {pending['text']}"}}
