"""Layer 14: flows. A saved list of calls runs over the rows of a table, as one item and with no model.

`flow.NAME` is a command that expands, like `batch`. So the gate shows, checks and runs its calls as it would any
others. This layer only makes the lists, fills them in, and says afterwards which rows went through.
"""

from . import expanding, runs, verbs
from mirrorbot import Json, Remedy, Verb, hook
from mirrorbot.plugin.commands import Table
from mirrorbot.plugin.context import Approving, Context, Proposing

COUNTS_CALLS = False


def commands(table: Table, s: Context) -> Table:
    return {**table, **expanding.offered(s, table)}


def hold(item: Json, s: Proposing) -> Json:
    return expanding.labelled(item, s) if "run" in s.scratch else item


@hook
def after_item(s: Approving) -> None:
    if expanding.ROW_SHAPE in s.approved.record:
        runs.conclude(s)


def status(info: Json, s: Context) -> Json:
    run = None if info.get("running") else runs.latest(s)
    if not run:
        return info
    summary = s.advise(run.outcome, Remedy(runs.as_advice(run.resume_choices), "look"))
    return {**info, "flow": {**run.report, "summary": summary}}


def cli() -> list[Verb]:
    return [verbs.declared()]
