"""Layer 15: one prompt over many items, a model call each, and one decision on all the answers.

There is no agent here. The person's template gives each path, the model gives only text, and the workspace's
`file.write` does the rest, with its diffs and its undo.
"""

from typing import Any

from .offer import JOB, WRITE
from .options import DEFAULT_JOBS, MODES, Options, validate
from mirrorbot import Bot, Command, Json, Report, Verb, hook
from mirrorbot.plugin.commands import Table
from mirrorbot.plugin.context import Approving, Context

SETTINGS = ("MIRROR_PDF",)
COUNTS_CALLS = False


def commands(table: Table, s: Context) -> Table:
    if not (offer := s.memo.get("offer")):
        return table
    return {**table, WRITE: Command("", offered=False, expand=lambda s, command: list(offer.writes), stands_alone=True)}


def hold(item: Json, s: Context) -> Json:
    if item["command"]["cmd"] != WRITE or "offer" not in s.memo:
        return item
    offer = s.memo["offer"]
    text = item["text"].replace("\n", "\n".join(["", *offer.remarks, ""]), 1)  # below the count
    return {**item, "text": text, JOB: offer.job}


@hook
def after_item(s: Approving) -> None:
    if JOB in s.item and s.item[JOB]["is_whole"] and s.outcome == "done":
        from .kept_answers import AnswerCache  # imported late, since it loads the HTTP client

        AnswerCache(s.settings, s.item[JOB]["shelf"]).forget_the_offer(s.item[JOB]["name"])


def cli() -> list[Verb]:
    switch = {"action": "store_true"}
    arguments: dict[str, Json] = {
        "text": {"metavar": "TEXT", "help": "the prompt"},
        "--each": {"metavar": "ITEMS", "help": "a glob, a comma list, a JSON array or a table; a model call each"},
        "--include": {"action": "append", "metavar": "GLOB|URL", "help": "context for every call, as piped input is"},
        "--dst": {"metavar": "TEMPLATE", "help": "where each answer goes, as in 'out/${SRC_NAME}.txt'; else stdout"},
        "--into": {"metavar": "COLUMN", "help": "put the answers in this column of a table, written to --dst"},
        "--sheet": {"help": "which sheet of a workbook"},
        "--filters": {"metavar": "LIST", "help": "trim, code, markdown, JSON, JSONPretty, JSONParse, ..., in order"},
        "--mode": {"choices": MODES, "help": "assistant also takes images; tools makes tasks"},
        "--jobs": {"type": int, "metavar": "N", "help": f"calls at once ({DEFAULT_JOBS})"},
        "--overwrite": {**switch, "help": "do not skip an item whose output exists"},
        "--fresh": {**switch, "help": "ask again, rather than use the answers of an earlier run"},
        "--dry-run": {**switch, "help": "list the items, destinations and tokens, and ask nothing"},
    }
    return [Verb("prompt", "ask the model for text, once or for each of many items", arguments, _prompt)]


def _prompt(bot: Bot, text: str, **arguments: Any) -> Report:
    from . import job

    if isinstance(arguments.get("include"), str):
        arguments["include"] = [arguments["include"]]
    options = Options(text, **{name: value for name, value in arguments.items() if value is not None})
    validate(options)
    return job.carry_out(bot, options)
