"""Layer 15: one prompt over many items, a model call each, and one decision on all the answers.

There is no agent here. The person's template gives each path, the model gives only text, and the workspace's
`file.write` does the rest, with its diffs and its undo.
"""

from typing import TYPE_CHECKING

from mirrorbot import Json
from mirrorbot.plugin.commands import STANDS_ALONE, Command, Table
from mirrorbot.plugin.context import Approving, Context

if TYPE_CHECKING:
    from mirrorbot import Verb

SETTINGS = ("MIRROR_PDF",)
WRITE = "prompt.write"  # stands for the writes that the verb has put in `memo`, so that they are not saved twice
JOB = "mirror.prompt"  # in an item: the names of its job and its shelf, and whether every answer came


def commands(table: Table, s: Context) -> Table:
    if "offer" not in s.memo:
        return table
    return {**table, WRITE: Command("", offered=False, expand=lambda s, command: list(s.memo["offer"].writes))}


def hold(item: Json, s: Context) -> Json:
    if item["command"]["cmd"] != WRITE or "offer" not in s.memo:
        return item
    offer = s.memo["offer"]
    text = item["text"].replace("\n", "\n".join(["", *offer.remarks, ""]), 1)  # below the count
    return {**item, "text": text, JOB: offer.job, STANDS_ALONE: True}


def after_approve(s: Approving) -> None:
    if JOB in s.item and s.item[JOB]["is_whole"] and s.outcome == "done":
        from . import keeping

        keeping.Shelf(s.settings, s.item[JOB]["shelf"]).forget_the_offer()


def cli() -> list["Verb"]:
    from . import verbs

    return [verbs.declared()]
