"""Poses, and what steps do to them. +y is north and +x is east."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mirrorbot.lib.types import Json

Cell = tuple[int, int]

HEADINGS = ("N", "E", "S", "W")
PLACES = "mirror.places"  # in the status: each with its `letter`, `name` and `cells`
EXTENT = "mirror.extent"  # in the status: the floor plan's lowest and highest x, and the same for y
_VECTORS = ((0, 1), (1, 0), (0, -1), (-1, 0))


class Pose(NamedTuple):
    x: int
    y: int
    heading: str

    @classmethod
    def of(cls, state: Json) -> "Pose":
        x, y = state["position"]
        return cls(x, y, state["heading"])

    @property
    def cell(self) -> Cell:
        return self.x, self.y

    def as_json(self) -> Json:
        return {"position": [self.x, self.y], "heading": self.heading}

    def after(self, unit: Json) -> "Pose":
        """Return the pose after one unit, if nothing is in the way."""
        facing = HEADINGS.index(self.heading)
        if unit["cmd"] == "forward":
            east, north = _VECTORS[facing]
            return Pose(self.x + east, self.y + north, self.heading)
        quarter_turns = {"left": -1, "right": 1}.get(unit["cmd"], 0)
        return Pose(self.x, self.y, HEADINGS[(facing + quarter_turns) % 4])

    def __str__(self) -> str:
        return f"({self.x}, {self.y}) facing {self.heading}"


START = Pose(0, 0, "N")


class Trail:
    """The cells just crossed. `cut_short` means that a move ended early, and `fenced` that `inside` was the cause."""

    def __init__(self) -> None:
        self.cells: list[Cell] = []
        self.cut_short = False
        self.fenced = False

    def extend(self, later: "Trail") -> None:
        self.cells += later.cells
        self.cut_short, self.fenced = self.cut_short or later.cut_short, self.fenced or later.fenced


def is_cell(value: object) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(type(each) is int for each in value)


class Route:
    """Takes moves one unit at a time. A preview and a real run both use it, so that they agree."""

    def __init__(self, pose: Pose, trail: Trail, inside: Callable[[int, int], bool]) -> None:
        self.pose, self._trail, self._inside = pose, trail, inside
        self._is_stuck = False

    def units(self, steps: list[Json]) -> Iterator[Json]:
        """Yield each unit that the world has room for. The caller must call `record` after each."""
        for step in steps:
            unit = {**step, "n": 1} if step["cmd"] == "forward" else step
            for _ in range(step.get("n", 1)):
                ahead = self.pose.after(unit).cell
                if ahead != self.pose.cell and not self._inside(*ahead):
                    self._trail.cut_short = self._trail.fenced = True
                    break
                yield dict(unit)
                if self._is_stuck:
                    break

    def record(self, unit: Json, moved: bool) -> None:
        self._is_stuck = not moved
        if not moved:
            self._trail.cut_short = True
            return
        before, self.pose = self.pose, self.pose.after(unit)
        if self.pose.cell != before.cell:
            self._trail.cells.append(self.pose.cell)


def walk(pose: Pose, steps: list[Json], trail: Trail, inside: Callable[[int, int], bool]) -> Pose:
    route = Route(pose, trail, inside)
    for unit in route.units(steps):
        route.record(unit, True)
    return route.pose
