"""Layer 2: a bounded world that the model is not told about, and the goal of visiting all of it."""

import re
from contextlib import suppress
from dataclasses import replace

from . import maps
from .maps import THREE_BY_THREE, World
from mirrorbot import Json, Remedy, hook
from mirrorbot.data.text import brief
from mirrorbot.lib import user_files
from mirrorbot.lib.errors import BadInput
from mirrorbot.plugin.commands import FUNCTION, Table
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.robot.pose import EXTENT, PLACES, Pose

SETTINGS = ("MIRROR_MAP", "MIRROR_MAP_SHOWN", "MIRROR_START")
COUNTS_CALLS = False
SHARED_STATE = ("map", "visited", "goal_reached", "other_maps")
MAX_CELLS_SHOWN = 64
_PUT_BACK = Remedy("`reset` puts it back at the start", "reset")
# Matched inside words too, since names run words together, as in `wallfollow`.
TELLTALE = (
    r"size|edge|boundar|bounds|border|wall|corner|blocked"
    r"|(3|three)[ _]?(x|by|_)[ _]?(3|three)|nine|(?<!\d)9(?!\d)|\d[ _]?(cells|squares|tiles)"
)


def fresh(s: Context) -> None:
    for key, default in {"map": THREE_BY_THREE.name, **_no_progress(), "other_maps": {}}.items():
        s.keep(key, default)
    with suppress(BadInput):  # `propose` reports a bad map, which must not prevent `deny`
        if (name := _world(s).name) != s.state["map"]:
            # Progress is per map, so a forgotten MIRROR_MAP loses nothing.
            s.state["other_maps"][s.state["map"]] = {key: s.state[key] for key in _no_progress()}
            s.state.update(s.state["other_maps"].pop(name, _no_progress()), map=name)


def commands(table: Table, s: Context) -> Table:
    for name, entry in table.items():
        if entry.kind == FUNCTION and _is_hidden(s) and _telltale_in(name):
            table[name] = replace(entry, offered=False)
    return table


def sys(s: Context, compact: bool) -> str | None:
    if not (s.robot and s.settings.switch("MIRROR_MAP_SHOWN")):
        return None
    try:
        return maps.for_the_model(_world(s))
    except ValueError as error:
        raise BadInput(str(error)) from None


def goal(task_text: str, s: Context, compact: bool) -> str:
    if not s.robot:
        return task_text
    if compact:
        return "Visit every cell you can reach."
    # Unless it is told to turn, a small model keeps walking into the first wall.
    return "Visit every cell that you can reach. The state lists the cells that you have visited so far. Turn often."


def view(seen: Json, s: Context) -> Json:
    if not s.robot:
        return seen
    x, y = s.pose.cell
    by_distance = sorted(_visited(s), key=lambda cell: abs(cell[0] - x) + abs(cell[1] - y))
    return {**seen, "visited": sorted(by_distance[:MAX_CELLS_SHOWN])}


def echo(text: str, s: Context) -> str:
    return re.sub(rf"\b\w*?(?:{TELLTALE})\w*", "...", text, flags=re.IGNORECASE) if _is_hidden(s) else text


def person_wrote(s: Context, text: str) -> None:
    if _is_hidden(s) and (match := _telltale_in(text)):
        s.warn(f"{brief(match[0])} in your text may give the hidden world away; the model gets it as it is")


def before_ask(s: Context, tag: str) -> None:
    _require_inside(s)
    wanted = (s.settings.get("MIRROR_GOAL") or s.task or "").lower()
    if not _is_hidden(s):
        return
    for place in _world(s).places:
        if len(place.name) > 1 and place.name.lower() in wanted and s.memo.get("warned_for") != wanted:
            s.memo["warned_for"] = wanted
            s.warn(f"the model is not told where {brief(place.name)} is; MIRROR_MAP_SHOWN=on shows it the map")


def check(s: Proposing, command: Json) -> str | None:
    entry = s.table.get(command["cmd"])
    is_function = entry is None or entry.kind == FUNCTION
    if is_function and _is_hidden(s) and _telltale_in(command["cmd"]):
        return f"the name {brief(command['cmd'])} may not be used; choose another"  # the model may be told this
    return None


def hold(item: Json, s: Context) -> Json:
    if not s.robot:
        return item
    if s.in_batch:
        is_cut_short = item["steps"] and s.preview(item["steps"])[1].fenced
        return {**item, "text": f"{item['text']} (stops at a wall)"} if is_cut_short else item
    _require_inside(s)
    if s.state["goal_reached"] and not s.task:
        s.tell("the goal is already reached", Remedy("`reset` starts a new run", "reset"))
    return {**item, "map": _world(s).name}


def recheck(s: Context, item: Json) -> str | None:
    if "map" in item and item["map"] != _world(s).name:
        return f"it was proposed under another map ({item['map']}, now {_world(s).name}; see MIRROR_MAP)"
    return None


def inside(x: int, y: int, s: Context) -> bool:
    return (x, y) in _world(s).cells


def after_run(s: Approving, command: Json, before: Pose) -> None:
    if "map" not in s.item:
        return
    crossed = [*map(tuple, s.state["visited"]), before.cell, *s.trail.cells]
    s.state["visited"] = [list(cell) for cell in dict.fromkeys(crossed)]
    if s.trail.fenced:
        s.log(command["cmd"], marker="local: blocked", id=s.item["id"])


@hook
def after_item(s: Approving) -> None:
    moved_here = s.outcome and s.item.get("map") == s.state["map"]
    if moved_here and not s.state["goal_reached"] and len(_visited(s)) == len(_world(s).cells):
        s.state["goal_reached"] = True
        s.reach_goal()


def status(info: Json, s: Context) -> Json:
    try:
        visited, notice = _visited(s), None
        if cause := _outside_notice(s):
            notice = s.advise(cause, _PUT_BACK)
        info[PLACES] = [place._asdict() for place in _world(s).places]
        info[EXTENT] = [[min(axis), max(axis)] for axis in zip(*_world(s).cells, strict=True)]
    except BadInput as error:
        visited, notice = s.state["visited"], str(error)
    info.update(visited=visited, goal_reached=s.state["goal_reached"])
    return {**info, "notice": notice} if notice else info


def _is_hidden(s: Context) -> bool:
    with suppress(BadInput):  # `propose` reports a bad value
        return s.robot and not s.settings.switch("MIRROR_MAP_SHOWN")
    return s.robot


def _telltale_in(text: str) -> re.Match[str] | None:
    return re.search(TELLTALE, text, re.IGNORECASE)


def _no_progress() -> Json:
    return {"visited": [[0, 0]], "goal_reached": False}


def _visited(s: Context) -> list[list[int]]:
    """Return the visited cells, with the current one.

    That one may be unrecorded: the robot may have come here while this layer was off, or by `resolve --at`.
    """
    cells = _world(s).cells
    return [[x, y] for x, y in dict.fromkeys([*map(tuple, s.state["visited"]), s.pose.cell]) if (x, y) in cells]


def _outside_notice(s: Context) -> str | None:
    if not s.robot or s.pose.cell in _world(s).cells:
        return None
    return f"the robot is at {s.pose}, outside this world"


def _require_inside(s: Context) -> None:
    if notice := _outside_notice(s):
        raise BadInput(notice, _PUT_BACK)


def _world(s: Context) -> World:
    """Return the world. The map's file is read once per operation, and parsed again only if it has changed."""
    if "world" not in s.scratch:
        path = s.settings.get("MIRROR_MAP")
        s.scratch["world"] = _load(s, s.settings.locate(path)) if path else THREE_BY_THREE
    world: World = s.scratch["world"]
    return world


def _load(s: Context, path: str) -> World:
    source = user_files.read_input(path, limit_mib=1), s.settings.get("MIRROR_START")
    if s.memo.get("parsed", (None,))[0] != source:
        try:
            s.memo["parsed"] = source, maps.parse(*source)
        except ValueError as error:
            raise BadInput(f"MIRROR_MAP {path}: {error}") from None
    world: World = s.memo["parsed"][1]
    return world
