"""What a whole team has spent. The main home's share is in its state, and that of all beneath it in one file.

The agents do not add to the main home's state, since that is locked for as long as one of its items runs.
"""

import os
from contextlib import suppress

from mirrorbot import Json
from mirrorbot.data.errors import MirrorError
from mirrorbot.data.settings import Settings
from mirrorbot.disk import agents, files
from mirrorbot.disk.store import Store
from mirrorbot.model import budget
from mirrorbot.model.budget import SUMMED, TOTALS


def totals(settings: Settings, own: Json) -> Json:
    """`own` is the state of the home that asks."""
    if not agents.may_exist(settings.team_home):
        return dict(own.get(TOTALS) or budget.no_usage())
    sums, mains = _beneath(settings), _unknown()
    with suppress(MirrorError):
        state = own if settings.home == settings.team_home else Store(settings.team_home).outline()
        mains = _checked(state.get(TOTALS) or budget.no_usage())
    budget.add(sums, mains)
    incomplete = list(dict.fromkeys([*sums["incomplete"], *mains["incomplete"]]))
    return {**sums, **{key: sums[key] or None for key in incomplete}, "incomplete": incomplete}


def add(settings: Settings, usage: Json) -> None:
    if settings.home != settings.team_home:
        with agents.turn_at(settings.team_home, "spent"):
            budget.add(sums := _beneath(settings), usage)
            files.save_record(_path(settings), {TOTALS: sums})


def clear(settings: Settings) -> None:
    if agents.may_exist(settings.team_home):
        with agents.turn_at(settings.team_home, "spent"), suppress(FileNotFoundError):
            os.unlink(_path(settings))


def _beneath(settings: Settings) -> Json:
    with suppress(MirrorError):
        record = files.load_record(_path(settings))
        return _checked(record.get(TOTALS)) if record else budget.no_usage()
    return _unknown()


def _checked(sums: object) -> Json:
    if not (isinstance(sums, dict) and isinstance(sums.get("incomplete"), list)):
        return _unknown()
    return sums if all(isinstance(sums.get(key, ""), int | float | None) for key in SUMMED) else _unknown()


def _unknown() -> Json:
    """A damaged count is not 0, so no budget can be kept until the next `reset`."""
    return {**dict.fromkeys(SUMMED), "incomplete": list(SUMMED)}


def _path(settings: Settings) -> str:
    return agents.path(settings.team_home, "spent.json")
