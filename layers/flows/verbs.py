"""The verb `flow`, and its buttons on the page."""

from typing import Any

from . import runs
from mirrorbot import Bot, Json
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import Control
from mirrorbot.plugin.verbs import Report, Verb

_TAKES = (
    ("save", ("subject", "ids", "param", "secret")),
    ("import", ("subject", "name", "param", "secret", "accept_dialogs")),
    ("list", ()),
    ("show", ("subject",)),
    ("forget", ("subject",)),
    ("run", ("subject", "set", "rows", "sheet", "from_row", "execute")),
)


def declared() -> Verb:
    pair = {"action": "append", "metavar": "NAME=VALUE"}
    arguments: dict[str, Json] = {
        "action": {"nargs": "?", "default": "list", "choices": tuple(dict(_TAKES))},
        "subject": {"nargs": "?", "metavar": "NAME", "help": "the flow; for import, the recording's file"},
        "ids": {"nargs": "*", "metavar": "ID", "help": "save: these items, rather than the latest"},
        "--param": {**pair, "help": "save: that value becomes a parameter; import: so does the field or box NAME"},
        "--name": {"help": "import: what to call it, rather than after its file"},
        "--secret": {"action": "append", "metavar": "FIELD", "help": "save, import: keep what is typed there out"},
        "--accept-dialogs": {"action": "store_true", "help": "import: say OK to the pages' questions"},
        "--set": {**pair, "help": "run: a parameter's value, in all rows"},
        "--rows": {"metavar": "TABLE", "help": "run: once for each row of a CSV, TSV, JSON, JSONL or .xlsx file"},
        "--sheet": {"help": "run: which sheet of the workbook"},
        "--from-row": {"type": int, "metavar": "N", "help": "run: leave out the rows before this one"},
        "--execute": {"action": "store_true", "help": "run: make it pending, rather than a dry run"},
    }
    return Verb("flow", "save, import and run lists of calls", arguments, handle, controls=_resume_buttons)


def handle(bot: Bot, action: str = "list", **arguments: Any) -> Report:
    from . import actions

    if (takes := dict(_TAKES).get(action)) is None:
        raise BadInput(f"flow takes one of {', '.join(dict(_TAKES))}, not {brief(action)}")
    for name, value in arguments.items():
        if name not in takes and value is not False and value not in (None, []):
            what = brief(value) if name in ("subject", "ids") else f"--{name.replace('_', '-')}"
            advice = "a table goes after --rows" if (action, name) == ("run", "ids") else "see `flow --help`"
            raise BadInput(f"flow {action} does not take {what}; {advice}")
    if takes and arguments.get("subject") is None:
        raise BadInput(f"say which, as in: flow {action} {'stock.json' if action == 'import' else 'stock'}")
    report: Report = getattr(actions, f"{action}_")(bot, **{name: arguments.get(name) for name in takes})
    return report


def _resume_buttons(s: Context) -> list[Control]:
    """Return the buttons for each run that stopped. Each reads the table again, so that it can be corrected first."""
    current = s.pending or s.in_flight
    return [
        Control(
            f"Go on from row {row}",
            {**stop.arguments, "action": "run", "from_row": row, "execute": True},
            about=stop.id,
            confirm=f"Only {condition.replace('it did not', f'row {row} did not go through')}." if condition else "",
        )
        for stop in runs.stops(s)
        if not (current and current.command["cmd"] == f"flow.{stop.flow}")
        for condition, row in stop.resume_choices
    ]
