"""The part of the world around the robot, as data for anything that draws it."""

from collections.abc import Collection

from mirrorbot.lib.types import Json
from mirrorbot.plugin.context import Context
from mirrorbot.robot.pose import EXTENT, PLACES

RADIUS = 6
FARTHEST = 30  # how far from the robot the window grows, to hold a pending path
WIDEST_PLAN = 40  # in cells; on a phone, the cells of a wider plan would be too small to see


def build(s: Context, info: Json, skip: Collection[int] = (), whole: bool = False) -> Json:
    """Return the scene, with the path of the pending item's calls except those in `skip`.

    `info` is the status with its private keys.
    """
    pose, pending, visited, places = s.pose, s.pending, info.get("visited", []), info.get(PLACES)
    # Approving a new function saves it and moves nothing.
    calls = pending.calls if pending and not pending.record.get("new") else ()
    steps = [step for call in calls if call.number not in skip for step in call.steps]
    end, trail = s.preview(steps)
    columns, rows = _span(pose.x, [x for x, _ in trail.cells]), _span(pose.y, [y for _, y in trail.cells])
    plan = [range(first, last + 1) for first, last in info.get(EXTENT, ())]
    if whole and plan and max(map(len, plan)) <= WIDEST_PLAN and s.inside(*pose.cell):
        columns, rows = plan
    return {
        **pose.as_json(),
        "window": {"x": [columns[0], columns[-1]], "y": [rows[0], rows[-1]]},
        "open": [[x, y] for y in rows for x in columns if s.inside(x, y)],
        "visited": [[x, y] for x, y in visited if x in columns and y in rows],
        "path": [list(cell) for cell in trail.cells],
        "end": end.as_json() if steps else None,
        "places": [
            {**place, "cells": cells}
            for place in places or ()
            if (cells := [[x, y] for x, y in place["cells"] if x in columns and y in rows])
        ],
    }


def _span(centre: int, path: list[int]) -> range:
    lowest, highest = min([centre - RADIUS, *(at - 1 for at in path)]), max([centre + RADIUS, *(at + 1 for at in path)])
    return range(max(lowest, centre - FARTHEST), min(highest, centre + FARTHEST) + 1)
