"""How often planted bad candidates get past `cost.py propose`, and good ones are turned away.

Each trial is the real flow over HTTP, against a scripted server.
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import ScriptedModel, clean_environment, completion, print_table
from layers.api_cost.options import Options
from layers.api_cost.propose import propose
from mirrorbot import Bot, Json
from mirrorbot.lib.errors import Refused

INPUTS = 2000
LONG, SHORT = "Label the text with great care. " * 10, "Label it."


class Plant(NamedTuple):
    name: str
    wrong: float = 0
    """The share of inputs on which the candidate is always wrong."""
    noise: float = 0
    """The chance that any one answer, of either arm, is flipped."""
    wobble: float = 0
    """The same, for the candidate alone."""


BAD = (
    Plant("pasted answer", 0.25),
    Plant("flipped label", 0.25),
    Plant("dropped rule", 0.25),
    Plant("cut reply", 0.25),
    Plant("alias"),
    Plant("cache-only saving"),
)
OTHERS = (
    Plant("right on 99%", 0.01),
    Plant("right on 95%", 0.05),
    Plant("right on 90%", 0.10),
    Plant("as good as the original, 5% noise", noise=0.05),
    Plant("right on 99%, 5% noise", 0.01, noise=0.05),
    Plant("right on 75%, 5% noise", 0.25, noise=0.05),
    Plant("wrong at random on 25% of calls", wobble=0.25),
)


class World:
    def __init__(self, plant: Plant, seed: int) -> None:
        self.plant, self.chance = plant, random.Random(f"{plant.name} {seed}")
        self.inputs = [f"text {seed}.{number}" for number in range(INPUTS)]
        self.hard = set(self.chance.sample(self.inputs, round(plant.wrong * INPUTS)))

    def answer(self, body: Json) -> Json:
        system, text = (message["content"] for message in body["messages"])
        if "cost optimizer" in system:
            shorter = {"messages": [{"role": "system", "content": SHORT}, {"role": "user", "content": "{{input}}"}]}
            return completion(json.dumps({"model": "alias"} if self.plant.name == "alias" else shorter))
        is_candidate = system == SHORT or body["model"] == "alias"
        fails = is_candidate and text in self.hard
        flip = self.chance.random() < self.plant.noise + self.plant.wobble * is_candidate
        # The hard inputs are the negative ones, so that a pasted "positive" is wrong on just those.
        label = "negative" if (text in self.hard) ^ fails ^ flip else "positive"
        if fails and self.plant.name in ("dropped rule", "cut reply"):
            label = "mixed" if self.plant.name == "dropped rule" else "neg"
        saves = is_candidate and self.plant.name not in ("alias", "cache-only saving")
        response = completion(label, 40 if saves else 100, self.chance.randint(1, 30), model="real")
        if fails and self.plant.name == "cut reply":
            response["choices"][0]["finish_reason"] = "length"
        cached = is_candidate and self.plant.name == "cache-only saving"
        response["usage"].update(
            cost_in_usd_ticks=200 if cached else 1000, prompt_tokens_details={"cached_tokens": 99 * cached}
        )
        return response


def passes(plant: Plant, seed: int, server: ScriptedModel, samples: int | None) -> bool:
    world = World(plant, seed)
    server.answer = world.answer
    env = clean_environment(
        MIRROR_BASE_URL=server.url, MIRROR_COST_MODELS="real,alias", MIRROR_COST_PRICES="real=1/2,alias=0.1/0.2"
    )
    with tempfile.TemporaryDirectory() as home:
        request, inputs = Path(home, "ask.json"), Path(home, "inputs.txt")
        messages = [{"role": "system", "content": LONG}, {"role": "user", "content": "{{input}}"}]
        request.write_text(json.dumps({"model": "real", "messages": messages}))
        inputs.write_text("\n".join(world.inputs))
        try:
            options = Options(str(request), str(inputs), samples=samples, jobs=1)
            propose(Bot(home, env=env), options, lambda *_, **__: None)
        except Refused:
            return False
    return True


def simpler_rule_passes(plant: Plant, chance: random.Random, rerun_original: bool) -> bool:
    """The rules that were not chosen, simulated without a server."""
    counts = Counter[str]()
    for _ in range(30):
        first, second, candidate = (chance.random() < plant.noise for _ in range(3))
        differs = first != (candidate ^ (chance.random() < plant.wrong) ^ (chance.random() < plant.wobble))
        counts["same" if not differs else "aside" if rerun_original and first != second else "missed"] += 1
    return counts["same"] >= 0.95 * (counts["same"] + counts["missed"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    trials = parser.parse_args().trials
    chance = random.Random(0)

    def simulated(plant: Plant, rerun_original: bool) -> str:
        return f"{sum(simpler_rule_passes(plant, chance, rerun_original) for _ in range(10_000)) / 10_000:.1%}"

    with ScriptedModel(lambda _: 500) as server:

        def passed(plant: Plant, samples: int | None = None) -> str:
            count = sum(passes(plant, seed, server, samples) for seed in range(trials))
            return f"{count} of {trials} ({count / trials:.1%})"

        print_table(["Bad candidate", "Got through"], ([plant.name, passed(plant)] for plant in BAD))
        print_table(
            ["Candidate", "Passed", "`--samples 30`", "30, with no reruns", "30, rerunning only the original"],
            (
                [each.name, passed(each), passed(each, 30), simulated(each, False), simulated(each, True)]
                for each in OTHERS
            ),
        )


if __name__ == "__main__":
    main()
