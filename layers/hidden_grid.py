"""Layer 2: a bounded world that the model is not told about, and the goal of visiting all of it."""

import re
from contextlib import suppress
from typing import NamedTuple

from mirrorbot import Json, files
from mirrorbot.commands import Table
from mirrorbot.context import Context
from mirrorbot.errors import BadInput
from mirrorbot.robot import Cell, Pose
from mirrorbot.text import brief

SETTINGS = ("MIRROR_MAP",)
MAX_SIDE = 200
MAX_CELLS_SHOWN = 64
# Matched inside words too, since names run words together, as in `wallfollow`.
# Not compiled here: `approve` never needs it.
TELLTALE = (
    r"size|edge|boundar|bounds|border|wall|corner|blocked"
    r"|(3|three)[ _]?(x|by|_)[ _]?(3|three)|nine|(?<!\d)9(?!\d)|\d[ _]?(cells|squares|tiles)"
)


class World(NamedTuple):
    name: str
    cells: frozenset[Cell]


THREE_BY_THREE = World("3x3", frozenset((x, y) for x in range(3) for y in range(3)))


def fresh(s: Context) -> None:
    for key, default in {"map": THREE_BY_THREE.name, **_no_progress(), "other_maps": {}}.items():
        s.keep(key, default)
    with suppress(BadInput):  # `propose` names a bad map; it must not stand in the way of `deny`
        if (name := _world(s).name) != s.state["map"]:
            # Progress is per map, so a forgotten MIRROR_MAP loses nothing.
            s.state["other_maps"][s.state["map"]] = {key: s.state[key] for key in _no_progress()}
            s.state.update(s.state["other_maps"].pop(name, _no_progress()), map=name)


def commands(table: Table, s: Context) -> Table:
    for name, entry in table.items():
        if entry.item.get("function") and _telltale_in(name):
            table[name] = entry._replace(offered=False)
    return table


def goal(g: str, s: Context, compact: bool) -> str:
    if not s.robot:
        return g
    if compact:
        return "Visit every cell you can reach."
    return "Visit every cell that you can reach. The state lists the cells that you have visited so far."


def view(v: Json, s: Context) -> Json:
    if not s.robot:
        return v
    x, y = s.pose.cell
    by_distance = sorted(_visited(s), key=lambda cell: abs(cell[0] - x) + abs(cell[1] - y))
    return {**v, "visited": sorted(by_distance[:MAX_CELLS_SHOWN])}


def echo(text: str) -> str:
    return re.sub(rf"\w*(?:{TELLTALE})\w*", "...", text, flags=re.IGNORECASE)


def person_wrote(s: Context, text: str) -> None:
    if match := _telltale_in(text):
        s.warn(f"{brief(match[0])} in your text may give the hidden world away; the model gets it as it is")


def before_ask(s: Context, tag: str) -> None:
    _require_inside(s)


def check(s: Context, d: Json) -> str | None:
    entry = s.table.get(d["cmd"])
    is_function = entry is None or entry.item.get("function")
    if is_function and _telltale_in(d["cmd"]):
        return f"the name {brief(d['cmd'])} would hint at the hidden world"
    return None


def hold(item: Json, s: Context) -> Json:
    if not s.robot:
        return item
    _require_inside(s)
    if s.state["goal_reached"]:
        s.tell("the goal is already reached; `reset` starts a new run")
    return {**item, "map": _world(s).name}


def recheck(s: Context, item: Json) -> str | None:
    if "map" in item and item["map"] != _world(s).name:
        return f"it was proposed under another map ({item['map']}, now {_world(s).name}; see MIRROR_MAP)"
    return None


def inside(x: int, y: int, s: Context) -> bool:
    return (x, y) in _world(s).cells


def after_run(s: Context, d: Json, before: Pose) -> None:
    if "map" not in s.item:
        return
    crossed = [*map(tuple, s.state["visited"]), before.cell, *s.trail.cells]
    s.state["visited"] = [list(cell) for cell in dict.fromkeys(crossed)]
    if s.trail.fenced:
        s.log(d["cmd"], marker="local: blocked", id=s.item["id"])


def after_approve(s: Context) -> None:
    moved_here = s.outcome and s.item.get("map") == s.state["map"]
    if moved_here and not s.state["goal_reached"] and len(_visited(s)) == len(_world(s).cells):
        s.state["goal_reached"] = True
        s.reach_goal()


def status(info: Json, s: Context) -> Json:
    try:
        visited, notice = _visited(s), _outside_notice(s)
    except BadInput as error:
        visited, notice = s.state["visited"], str(error)
    info.update(visited=visited, goal_reached=s.state["goal_reached"])
    return {**info, "notice": notice} if notice else info


def _telltale_in(text: str) -> re.Match[str] | None:
    return re.search(TELLTALE, text, re.IGNORECASE)


def _no_progress() -> Json:
    return {"visited": [[0, 0]], "goal_reached": False}


def _visited(s: Context) -> list[list[int]]:
    """The robot may have come here while this layer was off, or been put here by `resolve --at`."""
    cells = _world(s).cells
    return [[x, y] for x, y in dict.fromkeys([*map(tuple, s.state["visited"]), s.pose.cell]) if (x, y) in cells]


def _outside_notice(s: Context) -> str | None:
    if s.pose.cell in _world(s).cells:
        return None
    return f"the robot is at {s.pose}, outside this world; `reset` puts it back at the start"


def _require_inside(s: Context) -> None:
    if s.robot and (notice := _outside_notice(s)):
        raise BadInput(notice)


def _world(s: Context) -> World:
    """The file is read once an operation, and parsed again only if it has changed."""
    if "world" not in s.scratch:
        path = s.settings.get("MIRROR_MAP")
        s.scratch["world"] = _load(s, s.settings.locate(path)) if path else THREE_BY_THREE
    world: World = s.scratch["world"]
    return world


def _load(s: Context, path: str) -> World:
    import zlib

    picture = files.read_input(path, limit_mib=1)
    parsed: tuple[str, World] | None = s.memo.get("parsed")
    if parsed is None or parsed[0] != picture:
        try:
            cells = _reachable(_floor(picture))
        except ValueError as error:
            raise BadInput(f"MIRROR_MAP {path}: {error}") from None
        # Named by its cells, so that saving the same plan another way changes nothing.
        name = f"plan-{zlib.crc32(repr(sorted(cells)).encode()):08x}"
        parsed = s.memo["parsed"] = picture, World(name, cells)
    return parsed[1]


def _floor(picture: str) -> set[Cell]:
    """The floor cells of a picture, with S at (0, 0) and north up."""
    rows = [(number, line.rstrip()) for number, line in enumerate(picture.split("\n"), 1) if line.strip()]
    indent = min((len(row) - len(row.lstrip()) for _, row in rows), default=0)
    floor: list[Cell] = []
    start: Cell | None = None
    for down, (number, row) in enumerate(rows):
        if down >= MAX_SIDE or len(row) - indent > MAX_SIDE:
            raise ValueError(f"line {number}: a map is at most {MAX_SIDE} by {MAX_SIDE}")
        for across, mark in enumerate(row[indent:]):
            if mark not in ".#S":
                where = f"line {number}, column {indent + across + 1}"
                raise ValueError(f"{where}: {brief(mark)} is none of . (floor), # (wall) and S (start)")
            if mark == "S" and start:
                raise ValueError(f"line {number}: a second S; mark one start only")
            start = (across, down) if mark == "S" else start
            if mark != "#":
                floor.append((across, down))
    if start is None:
        raise ValueError("there is no S; mark the start with one")
    return {(across - start[0], start[1] - down) for across, down in floor}


def _reachable(floor: set[Cell]) -> frozenset[Cell]:
    found, frontier = {(0, 0)}, [(0, 0)]
    while frontier:
        x, y = frontier.pop()
        for cell in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)):
            if cell in floor and cell not in found:
                found.add(cell)
                frontier.append(cell)
    return frozenset(found)
