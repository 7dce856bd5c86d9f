"""The sandbox robot: poses, and what steps do to them. +y is north and +x is east."""

from collections.abc import Callable
from typing import NamedTuple

from mirrorbot import Json

Cell = tuple[int, int]

HEADINGS = ("N", "E", "S", "W")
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
        """Where one unit leads if nothing is in the way."""
        facing = HEADINGS.index(self.heading)
        if unit["cmd"] == "forward":
            east, north = _VECTORS[facing]
            return Pose(self.x + east, self.y + north, self.heading)
        quarter_turns = {"left": -1, "right": 1}.get(unit["cmd"], 0)
        return Pose(self.x, self.y, HEADINGS[(facing + quarter_turns) % 4])

    def __str__(self) -> str:
        return f"({self.x}, {self.y}) facing {self.heading}"


class Trail:
    """The cells just crossed. `cut_short`: a move ended early; `fenced`: because `inside` said no."""

    def __init__(self) -> None:
        self.cells: list[Cell] = []
        self.cut_short = False
        self.fenced = False


def is_cell(value: object) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(type(each) is int for each in value)


def walk(
    pose: Pose,
    steps: list[Json],
    trail: Trail,
    inside: Callable[[int, int], bool],
    take_unit: Callable[[Pose, Json], bool] = lambda pose, unit: True,
) -> Pose:
    """Go through primitives one unit at a time. A preview and a real run share this one path."""
    for step in steps:
        unit = {**step, "n": 1} if step["cmd"] == "forward" else step
        for _ in range(step.get("n", 1)):
            target = pose.after(unit)
            enters = target.cell != pose.cell
            if enters and not inside(*target.cell):
                trail.cut_short = trail.fenced = True
                break
            if not take_unit(pose, dict(unit)):
                trail.cut_short = True
                break
            pose = target
            if enters:
                trail.cells.append(pose.cell)
    return pose
