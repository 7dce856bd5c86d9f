"""From the arguments of `flow run` to its command. All that can be wrong with the table is named here."""

from collections import Counter

from . import runs
from .expanding import TABLE
from .flow import Flow
from mirrorbot import Json
from mirrorbot.data.errors import BadInput, Refused
from mirrorbot.data.settings import SECRET
from mirrorbot.data.tables import key_of
from mirrorbot.data.text import brief, did_you_mean
from mirrorbot.disk import table_files
from mirrorbot.plugin.context import Context


def pairs(flag: str, given: list[str] | None) -> dict[str, str]:
    """`NAME=VALUE`, as `--set` and `--param` take it."""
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
    if repeated := _repeated(earlier := runs.earlier(s, saved.name), rows, first):
        what = f"{runs.spans(repeated)} may have gone through already, in an earlier run"
        if from_row is None and earlier[0].stopped and not is_dry:
            rest = next((number for number in range(1, len(rows) + 1) if number not in repeated), None)
            going_on = f"go on with --from-row {rest}, or " if rest else ""
            raise Refused(f"{what} that stopped; {going_on}say --from-row 1 to send all again")
        remarks.append(f"WARNING: {what}")
    again = {**arguments, "subject": saved.name, "rows": path}
    table = {"first": first, "rows": rows[first - 1 :], "again": again, "remarks": remarks}
    return {"cmd": saved.command, **fixed, TABLE: table}


def _fixed(saved: Flow, given: list[str] | None) -> dict[str, str]:
    fixed = pairs("--set", given)
    for name in fixed.keys() - saved.parameters.keys():
        if name.upper() in saved.secrets:
            raise BadInput(f"{name} is a secret, which is never saved; set {SECRET}{name.upper()} where you approve")
        known = f"it has {', '.join(saved.parameters)}" if saved.parameters else "it has none"
        raise BadInput(f"{saved.name} has no parameter {brief(name)}{did_you_mean(name, saved.parameters)}; {known}")
    return fixed


def _read(saved: Flow, fixed: dict[str, str], path: str, sheet: str | None) -> tuple[list[dict[str, str]], list[str]]:
    wanted = [name for name in saved.parameters if name not in fixed]
    if not wanted:
        raise BadInput(f"{saved.name} has no parameter left for the table to fill, so all rows would be the same")
    table = table_files.read(path, wanted, sheet)
    with table_files.blamed_on(path):
        # A default is what was typed once. In each row, because of a misspelt column, it would do harm quietly.
        if missing := [name for name in wanted if not table.has(name)]:
            others = f". Nor has it {', '.join(missing[1:])}" if missing[1:] else ""
            raise ValueError(
                f"{table.lacks(missing[0])}{others}. For one value in all rows, say --set {missing[0]}=..."
            )
        if not (rows := table.values(wanted)):
            raise ValueError("it has no row below its header")
    unused = [name for name in table.columns if key_of(name) not in wanted]
    remarks = [f"the header is on {table.unit} {table.header.number}; what is above it is left out"] * table.has_a_title
    return rows, remarks + [f"columns not used: {brief(unused, 200)[1:-1]}"] * bool(unused)


def _repeated(earlier: list[runs.Run], rows: list[dict[str, str]], first: int) -> list[int]:
    """Rows are known by their values, since the table may have been mended or sorted meanwhile."""
    sent: Counter[tuple[tuple[str, str], ...]] = Counter()
    for run in earlier:
        sent.update(tuple(sorted(row.values.items())) for row in [*run.through, *filter(None, [run.doubt])])
    repeated = []
    for number, row in enumerate(rows, 1):
        if sent[key := tuple(sorted(row.items()))]:
            sent[key] -= 1
            repeated += [number] if number >= first else []
    return repeated
