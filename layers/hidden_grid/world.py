"""The cells that the robot can reach, and the places among them."""

from typing import NamedTuple

from mirrorbot.robot.pose import Cell


class Place(NamedTuple):
    letter: str
    name: str
    cells: tuple[Cell, ...]


class World(NamedTuple):
    name: str
    cells: frozenset[Cell]
    places: tuple[Place, ...] = ()


THREE_BY_THREE = World("3x3", frozenset((x, y) for x in range(3) for y in range(3)))
