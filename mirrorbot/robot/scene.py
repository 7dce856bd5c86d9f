"""A bounded window on the world, for anything that draws it."""

from typing import Protocol

from mirrorbot.lib.types import Json
from mirrorbot.robot.pose import Pose, Trail

RADIUS = 6
FARTHEST = 30  # how far from the robot the window grows, to hold a pending path


class World(Protocol):
    state: Json

    @property
    def pose(self) -> Pose: ...
    def inside(self, x: int, y: int) -> bool: ...
    def preview(self, steps: list[Json]) -> tuple[Pose, Trail]: ...


def build(s: World, visited: list[list[int]], places: list[Json] | None = None) -> Json:
    pose, pending = s.pose, s.state["pending"]
    # Approving a new function saves it and moves nothing.
    steps = pending["steps"] if pending and not pending.get("new") else []
    end, trail = s.preview(steps)
    columns, rows = _span(pose.x, [x for x, _ in trail.cells]), _span(pose.y, [y for _, y in trail.cells])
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
