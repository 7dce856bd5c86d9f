"""From the arguments of `flow run` to its command. All that can be wrong with the table is named here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from . import runs
from .expanding import ROWS_GIVEN
from .flow import Flow, clicks
from mirrorbot import Json
from mirrorbot.data.text import brief, did_you_mean, row_numbers
from mirrorbot.lib import table_files, table_warnings
from mirrorbot.lib.errors import BadInput, Refused
from mirrorbot.lib.keys import SECRET
from mirrorbot.lib.tables import Table, key_of
from mirrorbot.plugin.context import Context

Rows = list[dict[str, str]]
Key = tuple[str, ...]  # what identifies a row: its value for each of the flow's parameters


def pairs(flag: str, given: list[str] | None) -> dict[str, str]:
    """Parse the `NAME=VALUE` arguments of `--set` or `--param`."""
    for pair in given or ():
        if "=" not in pair:
            raise BadInput(f"{flag} takes NAME=VALUE, and one has no =")  # not quoted, as it may be a password
    return {key_of(name): value for name, _, value in (pair.partition("=") for pair in given or ())}


def command_for(s: Context, saved: Flow, arguments: Json, from_row: int | None, is_dry: bool) -> Json:
    fixed = _fixed(saved, arguments["set"])
    if not arguments["rows"]:
        if from_row is not None or arguments["sheet"] or arguments["rows"] == "":
            raise BadInput("--from-row and --sheet need a table; give one with --rows FILE")
        return {"cmd": saved.command, **fixed}
    path = s.settings.locate(arguments["rows"])
    rows, remarks = _read(saved, fixed, path, arguments["sheet"])
    first = 1 if from_row is None else from_row
    if not 1 <= first <= len(rows):
        raise BadInput(f"--from-row must be from 1 to {len(rows)}; rows count from the first below the header")
    given = {**arguments, "subject": saved.name, "rows": path}
    table: Json = {"first": first, "rows": rows[first - 1 :], "arguments": given, "remarks": remarks}
    if earlier := runs.earlier(s, saved.name):
        same, keys = _over_this_table(earlier, given, fixed), [_key(saved, {**fixed, **row}) for row in rows]
        last = (same or [run for run in earlier if run.table] or earlier)[0]  # the table may have been renamed
        if last.stopped and not (from_row or is_dry) and (reason := _why_not_again(saved, earlier, same, keys)):
            raise Refused(f"{reason}; --from-row 1 sends all again")
        table["remarks"] += _warnings(_sent(saved, earlier, keys), first, is_going_on=bool(last.stopped))
        if from_row and (struck := _still_struck_out(saved, last, keys[first - 1 :])):
            table["struck"] = struck
    return {"cmd": saved.command, **fixed, ROWS_GIVEN: table}


def _fixed(saved: Flow, given: list[str] | None) -> dict[str, str]:
    fixed = pairs("--set", given)
    if unknown := [name for name in fixed if name not in saved.parameters]:
        name = unknown[0]
        if name.upper() in saved.secrets:
            raise BadInput(f"{name} is a secret, which is never saved; set {SECRET}{name.upper()} where you approve")
        known = f"it has {', '.join(saved.parameters)}" if saved.parameters else "it has none"
        raise BadInput(f"{saved.name} has no parameter {brief(name)}{did_you_mean(name, saved.parameters)}; {known}")
    return fixed


def _read(saved: Flow, fixed: dict[str, str], path: str, sheet: str | None) -> tuple[Rows, list[str]]:
    wanted = [name for name in saved.parameters if name not in fixed]
    if not wanted:
        raise BadInput(f"{saved.name} has no parameter left for the table to fill, so all rows would be the same")
    table = table_files.read(path, wanted, sheet)
    with table_files.blamed_on(path):
        # Refuse a missing column. Otherwise a misspelt one would silently put the default into every row.
        if missing := [name for name in wanted if not table.has(name)]:
            others = f". Nor has it {', '.join(missing[1:])}" if missing[1:] else ""
            raise ValueError(
                f"{table.lacks(missing[0])}{others}. For one value in all rows, say --set {missing[0]}=..."
            )
        if not (rows := table.values(wanted)):
            raise ValueError("it has no row below its header")
    return rows, list(_remarks(saved, table, wanted))


def _remarks(saved: Flow, table: Table, wanted: list[str]) -> Iterator[str]:
    yield from (f"WARNING: {warning}" for warning in table_warnings.of(table, wanted))
    if unused := [name for name in table.columns if key_of(name) not in wanted]:
        yield f"columns not used: {brief(unused, 200)[1:-1]}"
    for name in (name for name in unused if any(clicks(call, name) for call in saved.calls)):
        yield (
            f"WARNING: {brief(name)} is clicked in every row, whatever its column says; "
            f"for yes or no by row, import the recording with --param {key_of(name)}"
        )


def _over_this_table(earlier: list[runs.Run], given: Json, fixed: dict[str, str]) -> list[runs.Run]:
    """Return the runs with this table and `--set`."""
    return [
        run
        for run in earlier
        if run.table
        and run.fixed == fixed
        and all(run.table["arguments"].get(key) == given[key] for key in ("rows", "sheet"))
    ]


def _why_not_again(saved: Flow, earlier: list[runs.Run], same: list[runs.Run], keys: list[Key]) -> str | None:
    """Return why the table may not run from its top after a stop, and what to do instead. None if it may."""
    # What was sent before the table last ran from its top does not say how far it has got since.
    start = next((run for run in same if run.table["first"] == 1), earlier[-1])
    since = earlier[: earlier.index(start) + 1]
    sure, sent = set(_known(saved, [row for run in since for row in run.through], keys)), _sent(saved, since, keys)
    stopped = same[0].stopped if same else None
    if stopped and len(sure) < stopped.number - 1 and len(keys) >= same[0].rows[-1].number:
        # No row was removed, so a spreadsheet may just have changed how the sent ones are written, as in 001 to 1.
        advice = runs.as_advice(same[0].resume_choices)
        return (
            f"the last run over this table stopped at row {stopped.number}; if its rows are in the same order, {advice}"
        )
    return f"{_gone_through(sent)} that stopped; {_resume_advice(sure, sent, len(keys))}" if sent else None


def _sent(saved: Flow, earlier: list[runs.Run], keys: list[Key]) -> set[int]:
    """Return the current numbers of the rows that went through in those runs, or may have."""
    return set(_known(saved, [row for run in earlier for row in (*run.through, run.doubt) if row], keys))


def _still_struck_out(saved: Flow, last: runs.Run, keys: list[Key]) -> list[int]:
    """Return the new numbers of the calls that were struck out in the rows that the last run did not finish."""
    unfinished = [row for row in last.rows if last.stopped and row.number >= last.stopped.number]
    found = _known(saved, [row for row in unfinished if row.struck_steps], keys)
    size = len(saved.calls)
    return [
        (place - 1) * size + step
        for place, row in found.items()
        # If the flow has been edited since, its steps have other numbers, so the whole row stays out.
        for step in (row.struck_steps if len(row.steps) == size else range(1, size + 1))
    ]


def _warnings(sent: set[int], first: int, is_going_on: bool) -> Iterator[str]:
    """Yield warnings about rows that would be sent twice, or never."""
    if repeated := [number for number in sent if number >= first]:
        yield f"WARNING: {_gone_through(repeated)}"
    if is_going_on and (passed := [number for number in range(1, first) if number not in sent]):
        yield f"WARNING: --from-row {first} leaves out {row_numbers(passed)}, which no recent run has sent"


def _gone_through(numbers: Iterable[int]) -> str:
    return f"{row_numbers(sorted(numbers))} may have gone through already, in an earlier run"


def _resume_advice(sure: set[int], sent: set[int], count: int) -> str:
    row = len(sure) + 1
    if sure != set(range(1, row)) or sent - sure - {row} or row > count:  # the table has been rearranged
        return "take out of the table those that did"
    return runs.as_advice(runs.resume_choices(row, count, is_in_doubt=row in sent))


def _key(saved: Flow, values: Json) -> Key:
    return tuple(values.get(name, default) for name, default in saved.parameters.items())


def _known(saved: Flow, earlier: list[runs.Row], keys: list[Key]) -> dict[int, runs.Row]:
    """Return earlier rows by their place among `keys`, from 1. They match by value, as the table may have changed."""
    left = defaultdict[Key, list[runs.Row]](list)
    for row in earlier:
        left[_key(saved, row.values)].append(row)
    return {number: left[key].pop() for number, key in enumerate(keys, 1) if left[key]}
