"""The four moves, of which every other command that moves the robot is made."""

from collections.abc import Mapping
from types import MappingProxyType

from mirrorbot.lib.types import Json
from mirrorbot.plugin.commands import MOVE, Command

DISTANCES = (1, 2, 3)


def _move(example: str, meaning: str) -> Command:
    return Command(f"{example} {meaning}", short=example, description=meaning, kind=MOVE, noun="move")


MOVES: Mapping[str, Command] = MappingProxyType(
    {
        "forward": Command(
            '{"cmd":"forward","n":1} moves n cells ahead; n is 1, 2 or 3',
            {"n": {"type": "integer", "enum": list(DISTANCES)}},
            short='{"cmd":"forward","n":1} (n: 1, 2 or 3)',
            description="moves n cells ahead",
            kind=MOVE,
            noun="move",
        ),
        "left": _move('{"cmd":"left"}', "turns a quarter to the left, on the spot"),
        "right": _move('{"cmd":"right"}', "turns a quarter to the right, on the spot"),
        "stop": _move('{"cmd":"stop"}', "stands still"),
    }
)


def are_moves(steps: object) -> bool:
    """Check saved steps quickly. A model's proposal goes through the schema instead, which says what is wrong."""
    return isinstance(steps, list) and all(map(_is_a_move, steps))


def count_units(steps: list[Json]) -> int:
    """Return the number of units in the steps. A unit is one cell, one turn or one stop."""
    return sum(step.get("n", 1) for step in steps)


def _is_a_move(step: object) -> bool:
    if isinstance(step, dict) and step.get("cmd") == "forward":
        return step.keys() == {"cmd", "n"} and type(step["n"]) is int and step["n"] in DISTANCES
    return step in ({"cmd": "left"}, {"cmd": "right"}, {"cmd": "stop"})
