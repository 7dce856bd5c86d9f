"""The command `flow.NAME`, which expands to the flow's calls, once for each row."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from . import flow, template
from .flow import Flow
from mirrorbot import Json
from mirrorbot.data.text import clip, counted, escape, show
from mirrorbot.lib.errors import Refused
from mirrorbot.plugin.command_schemas import closed_object
from mirrorbot.plugin.commands import MAX_CALLS, CallRefused, Command, Table
from mirrorbot.plugin.context import Context, Proposing
from mirrorbot.plugin.wording import with_obstacle
from mirrorbot.robot.moves import MOVES
from mirrorbot.store.records import OBSTACLE

ROWS_GIVEN = "mirror.table"  # the argument by which `flow run` hands over its rows
ROW_SHAPE = "mirror.flow"  # in an item: how its calls divide into rows
NO_BROWSER = "it needs the browser; set MIRROR_BROWSER=on"
STRUCK_BEFORE = "you struck it out in the run that stopped"


def offered(s: Context, table: Table) -> Table:
    flows, errors = flow.load_all(s.settings)
    for error in set(errors) - s.memo.setdefault("warned", set()):
        s.memo["warned"].add(error)
        s.warn(error)
    return {each.command: _command(each, table) for each in flows}


def _command(saved: Flow, table: Table) -> Command:
    """Return the flow's command. The defaults stay out of the prompt, since they are what somebody once typed."""
    text = {"type": "string"}
    rows = closed_object(
        {
            "first": {"type": "integer", "minimum": 1},
            "rows": {"type": "array", "minItems": 1, "items": {"type": "object", "additionalProperties": text}},
            "arguments": {"type": "object"},
            "remarks": {"type": "array", "items": text},
            "struck": {"type": "array", "items": {"type": "integer"}},
        }
    )
    rows["required"].remove("struck")
    example = show({"cmd": saved.command, **dict.fromkeys(saved.parameters, "...")})
    about = escape(clip(saved.about or saved.name, 200))
    return Command(
        f"{example} runs a saved job, outside any batch: {about}",
        dict.fromkeys(saved.parameters, text),
        description=f"runs a saved job, as the only call of its reply: {about}",
        optional=tuple(saved.parameters),
        offered=not _obstacle(saved, table),
        unlisted={ROWS_GIVEN: rows},
        expand=partial(_calls, saved),
        stands_alone=True,
    )


def _obstacle(saved: Flow, table: Table) -> str | None:
    """Return why the flow cannot run, if a built-in command is missing. A user's commands join the table later."""
    missing = [call for call in saved.calls if call["cmd"] not in table]
    if any(map(flow.is_for_the_browser, missing)):
        return NO_BROWSER
    return "it needs the robot; set MIRROR_ROBOT=on" if any(call["cmd"] in MOVES for call in missing) else None


def _calls(saved: Flow, s: Proposing, command: Json) -> list[Json]:
    if obstacle := _obstacle(saved, s.table):
        raise Refused(f"the flow {saved.name} cannot run: {obstacle}")
    if ROWS_GIVEN in command and not s.by_person:
        raise Refused(f"the key {show(ROWS_GIVEN)} is not allowed")
    given = {name: command.get(name, default) for name, default in saved.parameters.items()}
    table = command.get(ROWS_GIVEN, {"first": 1, "rows": [{}]})
    if len(table["rows"]) * len(saved.calls) > MAX_CALLS:
        raise Refused(
            f"an item holds {MAX_CALLS:,} calls, which is {MAX_CALLS // len(saved.calls):,} rows of this flow, "
            f"not {len(table['rows']):,}; split the table"
        )
    calls = []
    for number, row in enumerate(table["rows"], table["first"]):
        try:
            calls += _starting_afresh([template.filled(call, {**given, **row}) for call in saved.calls])
        except Refused as error:
            raise Refused(f"row {number}: {error}" if ROWS_GIVEN in command else str(error)) from None
    s.scratch.update(run={"steps": len(saved.calls), "last_value_at": _last_value_at(saved)}, command=command, held=0)
    return calls


def _last_value_at(saved: Flow) -> int:
    """Return the index of the call by which all values are in. A later call may repeat one, as in a link to the row."""
    first_uses: dict[str, int] = {}
    for at, call in enumerate(saved.calls):
        for name in template.names_in(call) & saved.parameters.keys():
            first_uses.setdefault(name, at)
    return max(first_uses.values(), default=0)


def _starting_afresh(row: list[Json]) -> list[Json]:
    """Have the row's first address loaded even if it has a `#`, or the last row's form would still be filled in."""
    opening = next((call for call in row if call["cmd"] == "browser.open"), {})
    if "#" in str(opening.get("url")):
        opening["afresh"] = True
    return row


@contextmanager
def naming_the_row(saved: Flow, command: Json) -> Iterator[None]:
    """Reword a refusal so that it names a row and a step, rather than the gate's number of the call."""
    try:
        yield
    except CallRefused as error:
        if ROWS_GIVEN not in command:
            raise
        rows_before, steps_before = divmod(error.number - 1, len(saved.calls))
        row = command[ROWS_GIVEN]["first"] + rows_before
        raise Refused(f"row {row}, step {steps_before + 1}: {error.reason}") from None


def labelled(item: Json, s: Proposing) -> Json:
    """Put its row's number before each call's text, and the flow's name before the whole item's."""
    table, run = s.scratch["command"].get(ROWS_GIVEN), s.scratch["run"]
    if s.in_batch:
        s.scratch["held"] += 1
        if not table:
            return item
        number = table["first"] + (s.scratch["held"] - 1) // run["steps"]
        if s.scratch["held"] in table.get("struck", ()):
            title, newline, body = item["text"].partition("\n")
            item = {**item, "text": with_obstacle(title, STRUCK_BEFORE) + newline + body, OBSTACLE: STRUCK_BEFORE}
        return {**item, "text": f"row {number}: {item['text']}"}
    del s.scratch["run"]
    count, _, calls = item["text"].partition("\n")
    rows = f", {counted(len(table['rows']), 'row')}" if table else ""
    headline = f"{item['command']['cmd'].replace('.', ' ', 1)}{rows}: {count}"
    text = "\n".join([headline, *map(escape, table["remarks"] if table else ()), calls])
    return {**item, "text": text, ROW_SHAPE: run}
