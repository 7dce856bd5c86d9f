"""What a whole team has spent. The main home's share is in its state, and that of all beneath it in one file.

The agents do not add to the main home's state, since that is locked for as long as one of its items runs.
"""

import os
from contextlib import suppress

from mirrorbot.lib.errors import Failed
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json
from mirrorbot.model import budget
from mirrorbot.model.budget import SUMMED, TOTALS
from mirrorbot.store import agents, files
from mirrorbot.store.store import Store


def totals(settings: Settings, own: Json) -> Json:
    """`own` is the state of the home that asks. A damaged count is unknown, not 0."""
    with suppress(Failed):
        return exact_totals(settings, own)
    return _unknown()


def exact_totals(settings: Settings, own: Json) -> Json:
    """Raises Failed, naming a file that is damaged."""
    if not agents.may_exist(settings.team_home):
        return dict(own.get(TOTALS) or budget.no_usage())
    main = Store(settings.team_home)
    state = own if settings.home == settings.team_home else main.outline()
    sums, mains = _beneath(settings), _checked(state.get(TOTALS) or budget.no_usage(), main.state_path)
    budget.add(sums, mains)
    incomplete = list(dict.fromkeys([*sums["incomplete"], *mains["incomplete"]]))
    return {**sums, **{key: sums[key] or None for key in incomplete}, "incomplete": incomplete}


def add(settings: Settings, usage: Json) -> None:
    if settings.home != settings.team_home:
        with agents.turn_at(settings.team_home, "spent"):
            try:
                sums = _beneath(settings)
            except Failed:  # it stays damaged, and the totals unknown, until the next `reset`
                return
            budget.add(sums, usage)
            files.save_record(_path(settings), {TOTALS: sums})


def clear(settings: Settings) -> None:
    if agents.may_exist(settings.team_home):
        with agents.turn_at(settings.team_home, "spent"), suppress(FileNotFoundError):
            os.unlink(_path(settings))


def _beneath(settings: Settings) -> Json:
    record = files.load_record(_path(settings))
    return _checked(record.get(TOTALS), _path(settings)) if record else budget.no_usage()


def _checked(sums: object, path: str) -> Json:
    is_sound = isinstance(sums, dict) and all(isinstance(sums.get(key, ""), int | float | None) for key in SUMMED)
    if not (is_sound and isinstance(sums, dict) and isinstance(sums.get("incomplete"), list)):
        raise files.damaged(path, "its count of tokens is impossible")
    return sums


def _unknown() -> Json:
    return {**dict.fromkeys(SUMMED), "incomplete": list(SUMMED)}


def _path(settings: Settings) -> str:
    return agents.path(settings.team_home, "spent.json")
