"""The cost optimizer on real local models: --search beside the one-pair check and a plain model swap.

Every result is then measured again on 30 inputs that no method used.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from benchmarks import cost_workloads
from benchmarks.harness import clean_environment, print_table
from layers.api_cost.options import Options
from layers.api_cost.propose import propose
from layers.api_cost.proving import answers, costs
from layers.api_cost.proving.answers import Answer
from layers.api_cost.proving.catalog import Catalog
from layers.api_cost.reading.workload import load
from layers.api_cost.slot import Slot
from mirrorbot import Bot, Json
from mirrorbot.lib.errors import Refused
from mirrorbot.model import ollama
from mirrorbot.model.client import Client
from mirrorbot.model.replies import Reply
from mirrorbot.ui import terminal

HELD_OUT = 30
# Local models have no prices. These are nominal: ten cents per million tokens for each billion parameters.
NOMINAL_PRICES = (("1.7b", 0.17), ("360m", 0.036), ("135m", 0.0135))


class Bench:
    def __init__(self, bot: Bot, folder: Path, request: Json, inputs: list[str]) -> None:
        self.bot, self.client = bot, Client(bot.settings)
        self.request, self.inputs = str(folder / "ask.json"), str(folder / "inputs.txt")
        distinct = list(dict.fromkeys(inputs))
        Path(self.request).write_text(json.dumps(request))
        Path(self.inputs).write_text("\n".join(distinct[:HELD_OUT]))
        self.held_out = load(self.request, self.inputs, None, HELD_OUT).cases
        Path(self.inputs).write_text("\n".join(distinct[HELD_OUT:]))
        self.ask = cache(lambda body: self.client.measure(json.loads(body)))

    def row(self, method: str, verdict: str, changes: Json | None) -> list[str]:
        if changes is None:
            return [method, verdict, "", ""]
        before, after = (self.replies(each) for each in ({}, changes))
        agreed = sum(answers.agree(Answer.of(old), Answer.of(new)) for old, new in zip(before, after, strict=True))
        saving = costs.compare(Catalog(self.bot.settings, self.client), before, after)["saving"]["share"]
        return [method, verdict, f"{saving:.0%}", f"{agreed} of {len(before)}"]

    def replies(self, changes: Json) -> list[Reply]:
        return [self.ask(json.dumps(case.changed(changes))) for case in self.held_out]

    def optimized(self, method: str, options: Options) -> list[str]:
        slot = Slot(self.bot)
        try:
            terminal.progress(propose(self.bot, options, terminal.progress))
        except Refused as error:
            terminal.progress(str(error))
            return self.row(method, f"refused: {str(error).split(';')[0][:70]}", None)
        item = self.bot.status()["cost"]["pending"]
        slot.deny(None)
        verdict = f"{item['text']}, in {item['evidence']['search']['calls']} calls"
        return self.row(method, verdict, item["changes"])

    def pasted(self) -> list[str]:
        """The candidate that one pair cannot tell from a good one."""
        first = self.held_out[0]
        answer = Answer.of(self.replies({})[0])
        changes = {"messages": [{"role": "user", "content": f"Repeat exactly, with nothing else: {answer}"}]}
        difference = answers.shape_difference(answer, Answer.of(self.replies(changes)[0]), first.body)
        return self.row("one pair, a pasted answer", "refused" if difference else "passes", changes)

    def rows(self, smaller_model: str) -> Iterator[list[str]]:
        yield self.row("plain swap to 360M", "unchecked", {"model": smaller_model})
        yield self.pasted()
        yield self.optimized("one pair, the optimizer's idea", Options(self.request))
        yield self.optimized("`--search`", Options(self.request, self.inputs, search=True, samples=30, jobs=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["labels", "extraction", "mirror"])
    chosen = parser.parse_args().workloads
    with ollama.running() as server:
        prices = {server.provide(size): price for size, price in NOMINAL_PRICES}
        large, small, _ = prices
        env = clean_environment(
            MIRROR_BASE_URL=server.base_url,
            MIRROR_MODEL=large,
            MIRROR_TEMPERATURE="0",
            MIRROR_TIMEOUT="1200",
            MIRROR_COST_PRICES=",".join(f"{name}={price}/{price}" for name, price in prices.items()),
        )
        for name in chosen:
            with tempfile.TemporaryDirectory() as home:
                request, inputs = {
                    "labels": (cost_workloads.example("sentiment.json", large), cost_workloads.reviews()),
                    "extraction": (cost_workloads.example("people.json", large), cost_workloads.people()),
                    "mirror": (
                        cost_workloads.mirror_request(large, server.base_url, Path(home)),
                        cost_workloads.robot_states(),
                    ),
                }[name]
                bench = Bench(Bot(home, env=env), Path(home), request, inputs)
                print_table([name, "Verdict", "Saving", "Agreement"], bench.rows(small))


if __name__ == "__main__":
    main()
