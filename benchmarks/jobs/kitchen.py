"""Go to the kitchen, on a floor plan that the model is shown."""

import itertools
import re

from benchmarks.harness import ROOT
from benchmarks.jobs.job import Job, as_one_or_many, job
from mirrorbot import Json


def think(messages: list[Json]) -> Json:
    prompt = messages[0]["content"]
    left = int(re.findall(r"starts at x=(-?\d+)", prompt)[0])
    rows = re.findall(r"(?m)^y=(-?\d+) +(\S+)$", prompt)
    floor = {complex(left + x, int(y)): mark for y, row in rows for x, mark in enumerate(row) if mark != "#"}
    kitchen = re.findall(r"(\w) = kitchen", prompt)[0]
    routes: list[tuple[complex, complex, list[str]]] = [(0j, 1j, [])]
    seen = {(0j, 1j)}
    for place, facing, route in routes:
        if floor[place] == kitchen:
            return as_one_or_many([*_as_calls(route), {"cmd": "done", "text": "I am in the kitchen."}], messages)
        for name, pose in (
            ("forward", (place + facing, facing)),
            ("left", (place, facing * 1j)),
            ("right", (place, facing * -1j)),
        ):
            if pose[0] in floor and pose not in seen:
                seen.add(pose)
                routes.append((*pose, [*route, name]))
    raise SystemExit("the plan shows no way to the kitchen")


def _as_calls(route: list[str]) -> list[Json]:
    calls: list[Json] = []
    for name, run in itertools.groupby(route):
        count = len(list(run))
        hops = [{"cmd": name, "n": min(3, left)} for left in range(count, 0, -3)]
        calls += hops if name == "forward" else [{"cmd": name}] * count
    return calls


def run(layers: str) -> Job:
    with job(think) as errand:
        with errand.bot(
            MIRROR_LAYERS=layers, MIRROR_MAP=str(ROOT / "examples/house.map"), MIRROR_MAP_SHOWN="on"
        ) as bot:
            errand.see_through(bot, "Go to the kitchen.")
            scene = bot.scene()
        if not any(place["name"] == "kitchen" and scene["position"] in place["cells"] for place in scene["places"]):
            raise SystemExit("the robot is not in the kitchen")
        return errand
