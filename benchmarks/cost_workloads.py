"""Three workloads for the cost optimizer. The inputs are generated from phrases, with a fixed seed."""

import itertools
import json
import random
from pathlib import Path

from benchmarks.harness import ROOT, clean_environment
from bot import Bot
from mirrorbot import Json

INPUTS = 115
THINGS = ("kettle", "backpack", "desk lamp", "keyboard", "tent", "blender", "jacket", "novel", "bike pump", "router")
OPINIONS = (
    "I love this {}, it works perfectly.",
    "The {} was better than I had hoped.",
    "Great {} for the price, I would buy it again.",
    "My whole family is delighted with the {}.",
    "After a year the {} is still as good as new.",
    "Delivery was slow, but the {} itself is excellent.",
    "The {} fell apart after two days.",
    "Terrible {}, I want my money back.",
    "I regret buying this {}.",
    "The {} looks nice, but it is useless.",
    "This {} is cheap junk and smells bad.",
    "Nobody answered when my {} arrived broken.",
)
NAMES = ("Amara", "Bruno", "Chen", "Dagny", "Elif", "Farid", "Greta", "Hiro", "Ines", "Jonas")
CITIES = ("Lisbon", "Nairobi", "Osaka", "Quito", "Tallinn", "Perth")
BIOGRAPHIES = ("{} is {} years old and lives in {}.", "Meet {}, aged {}, from {}.", "{} ({}) has just moved to {}.")


def example(name: str, model: str) -> Json:
    return {**json.loads((ROOT / "examples/cost" / name).read_text()), "model": model}


def reviews() -> list[str]:
    every = [opinion.format(thing) for opinion, thing in itertools.product(OPINIONS, THINGS)]
    return random.Random(1).sample(every, INPUTS)


def people() -> list[str]:
    chance = random.Random(2)
    return [
        chance.choice(BIOGRAPHIES).format(chance.choice(NAMES), chance.randint(18, 80), chance.choice(CITIES))
        for _ in range(INPUTS)
    ]


def mirror_request(model: str, base_url: str, home: Path) -> Json:
    settings = {"MIRROR_LAYERS": "hidden_grid", "MIRROR_TEMPERATURE": "0", "MIRROR_BASE_URL": base_url}
    with Bot(home, env=clean_environment(MIRROR_MODEL=model, **settings)) as bot:
        return bot.request()


def robot_states() -> list[str]:
    chance = random.Random(3)
    cells = [[x, y] for x in range(3) for y in range(3)]
    states = []
    for _ in range(INPUTS):
        visited = sorted(chance.sample(cells, chance.randint(1, 5)))
        view = {"position": chance.choice(visited), "heading": chance.choice("NESW"), "visited": visited}
        states.append(json.dumps(view, separators=(",", ":")))
    return states
