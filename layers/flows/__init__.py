"""Layer 14: flows. A saved list of calls runs over the rows of a table, as one item and with no model.

`flow.NAME` is a command that expands, like `batch`. So the gate shows, checks and runs its calls as it would any
others. This layer only makes the lists, fills them in, and says afterwards which rows went through.
"""

import os
from typing import TYPE_CHECKING

from mirrorbot import Json
from mirrorbot.plugin.commands import Table
from mirrorbot.plugin.context import Approving, Context, Proposing

if TYPE_CHECKING:
    from mirrorbot import Verb

FOLDER = "flows"
ROW_SHAPE = "mirror.flow"  # in an item: how its calls divide into rows
RECENT_RUNS = "mirror.flow_runs"  # in the state: the latest runs, each as its flow's name and its name in the history


def commands(table: Table, s: Context) -> Table:
    if not os.path.isdir(os.path.join(s.settings.team_home, FOLDER)):
        return table
    from . import expanding

    return {**table, **expanding.offered(s, table)}


def hold(item: Json, s: Proposing) -> Json:
    if "run" not in s.scratch:
        return item
    from . import expanding

    return expanding.labelled(item, s)


def after_approve(s: Approving) -> None:
    if ROW_SHAPE in s.item:
        from . import runs

        runs.conclude(s)


def status(info: Json, s: Context) -> Json:
    if not (s.state.get(RECENT_RUNS) or info.get("unknown")) or info.get("running"):
        return info
    from . import runs

    run = runs.latest(s)
    return {**info, "flow": run.report} if run else info


def cli() -> list["Verb"]:
    from . import verbs

    return [verbs.declared()]
