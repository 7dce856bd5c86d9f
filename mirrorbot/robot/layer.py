"""The robot's hooks. This layer is always loaded, before all others."""

from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.types import Json
from mirrorbot.plugin.commands import PROGRAM, Table
from mirrorbot.plugin.context import Context
from mirrorbot.robot.moves import MOVES
from mirrorbot.robot.pose import START, Pose
from mirrorbot.robot.robot import is_wanted

SHARED_STATE = ("position", "heading")
COUNTS_CALLS = False
STATUS_KEYS = ("visited", "goal_reached")  # other layers' keys of the status that mean nothing without a robot
_SHOWN_FROM = "mirror.pose"  # in an item: where the robot was when it was proposed


def fresh(s: Context) -> None:
    for key, value in START.as_json().items():
        s.state.setdefault(key, value)


def commands(table: Table, s: Context) -> Table:
    for layer in s.layers:
        for name in layer.commands.keys() & MOVES.keys():
            whose = "" if layer.name == PROGRAM else f"layer {layer.name}: "
            raise BadInput(f"{whose}the command name {name} is taken by the robot", "rename the function")
    return {**table, **MOVES} if is_wanted(s) else table


def goal(task_text: str, s: Context, compact: bool) -> str:
    return "Explore the world." if s.robot else task_text


def view(seen: Json, s: Context) -> Json:
    return {**s.pose.as_json(), **seen} if s.robot else seen


def hold(item: Json, s: Context) -> Json:
    return item if s.in_batch else {**item, _SHOWN_FROM: s.pose.as_json()}


def recheck(s: Context, item: Json) -> str | None:
    has_moved = _SHOWN_FROM in item and Pose.of(item[_SHOWN_FROM]) != s.pose
    return "the robot has moved since it was proposed" if has_moved and item["steps"] and not item.get("new") else None


def run(s: Context, command: Json) -> list[Json] | None:
    return [command] if command["cmd"] in MOVES else None


def status(info: Json, s: Context) -> Json:
    return {**s.pose.as_json(), **info, **({} if s.robot else {"robot": False})}
