"""A Mirror Bot layer with the peers' effect, for the race and the crash."""

from benchmarks.peers import robot
from mirrorbot import Json
from mirrorbot.plugin.context import Approving


def step(s: Approving, d: Json) -> bool:
    s.outside()
    return bool(robot.move(d["cmd"]))
