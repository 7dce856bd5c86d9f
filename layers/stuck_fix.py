"""Layer 4: tell the model when a move did nothing, and refuse that move until the pose changes."""

from typing import Any

from mirrorbot import Json
from mirrorbot.plugin.command_schemas import schema_in
from mirrorbot.plugin.commands import describe
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.robot.pose import Pose

COUNTS_CALLS = False
# Both are bounded, so that the state stays small in an unbounded world.
RECENT_POSES = 16
RECENT_CELLS = 128


def fresh(s: Context) -> None:
    s.keep("stuck", {"moves": [], "poses": [], "cells": [], "circling": False})


def view(seen: Json, s: Proposing) -> Json:
    if not s.robot:
        return seen
    if useless := [s.echo(describe(command)) for command in _useless(s)]:
        earlier = {"also_no_effect": useless[:-1]} if useless[:-1] else {}
        return {**seen, "note": f"last move had no effect: {useless[-1]}", **earlier}
    if s.state["stuck"]["circling"] and _is_current(s, s.pose):
        return {**seen, "note": "you are going in circles: you were here before, and have found nothing new since"}
    return seen


def body(request: Json, s: Proposing) -> Json:
    if schema := schema_in(request, "propose"):
        kept = [branch for branch in schema["anyOf"] if _narrow(branch["properties"], _useless(s))]
        schema["anyOf"] = kept or schema["anyOf"]  # an empty anyOf is not a valid schema
    return request


def check(s: Proposing, command: Json) -> str | None:
    if command in _useless(s) and not (s.in_batch and s.scratch.get("may_have_opened_a_door")):
        return f"{describe(command)} had no effect here, and is refused until the pose changes"
    return None


def hold(item: Json, s: Proposing) -> Json:
    if s.in_batch and not item["steps"]:
        s.scratch["may_have_opened_a_door"] = True
    return item


def after_run(s: Approving, command: Json, before: Pose) -> None:
    memory = s.state["stuck"]
    is_move = bool(s.item["steps"])
    # A tool or a toggle may have opened a door; and the robot may have moved while this layer was off.
    if (s.went_outside and not is_move) or not _is_current(s, before):
        memory.update(moves=[], poses=[list(before)], circling=False)
    if s.pose != before:
        _note_move(s, memory, before)
    elif is_move and s.outcome == "done":
        others = [move for move in memory["moves"] if move["command"] != command]
        memory["moves"] = [*others, {"command": command, "steps": s.item["steps"], "fenced": s.trail.fenced}]


def _note_move(s: Approving, memory: Json, before: Pose) -> None:
    known = _latest([*memory["cells"], list(before.cell)], RECENT_CELLS)
    crossed = [list(cell) for cell in s.trail.cells]
    poses = memory["poses"] if all(cell in known for cell in crossed) else []
    memory.update(
        moves=[],
        circling=list(s.pose) in poses,
        poses=_latest([*poses, list(s.pose)], RECENT_POSES),
        cells=_latest([*known, *crossed], RECENT_CELLS),
    )


def _latest(values: list[list[Any]], count: int) -> list[list[Any]]:
    """The last `count` different values, oldest first."""
    newest_first = list(dict.fromkeys(map(tuple, reversed(values))))
    return [list(value) for value in reversed(newest_first[:count])]


def _is_current(s: Context, pose: Pose) -> bool:
    """Return whether what this layer remembers was recorded at this pose."""
    return bool(s.state["stuck"]["poses"][-1:] == [list(pose)])


def _useless(s: Proposing) -> list[Json]:
    moves = s.state["stuck"]["moves"] if _is_current(s, s.pose) else []
    return [move["command"] for move in moves if _would_repeat(s, move)]


def _would_repeat(s: Proposing, move: Json) -> bool:
    """Return whether the move would again do nothing. It may work if its function or the map has changed since."""
    entry = s.table.get(move["command"]["cmd"])
    if entry is None or entry.item.get("steps", move["steps"]) != move["steps"]:
        return False
    return not move["fenced"] or s.preview(move["steps"])[0] == s.pose


def _narrow(properties: Json, useless: list[Json]) -> bool:
    """Take the useless commands out of one branch of the schema. False if none of it is left."""
    own = [command for command in useless if [command["cmd"]] == properties["cmd"].get("enum")]
    if not own:
        return True
    if "n" not in properties:
        return False
    left = [n for n in properties["n"]["enum"] if all(command["n"] != n for command in own)]
    properties["n"]["enum"] = left or properties["n"]["enum"]
    return bool(left)
