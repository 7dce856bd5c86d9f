"""The cost optimizer's --search and --pack on real local models.

Every result is then measured again on 30 inputs that the optimizer has not seen.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import cost_workloads
from benchmarks.harness import clean_environment, print_table
from layers.api_cost.options import Options
from layers.api_cost.propose import propose
from layers.api_cost.proving.answers import Answer, agree
from layers.api_cost.reading import packs
from layers.api_cost.reading.workload import BatchShape, Case
from layers.api_cost.slot import Slot
from mirrorbot import Bot, Json
from mirrorbot.lib.errors import Refused
from mirrorbot.model import ollama
from mirrorbot.model.client import Client
from mirrorbot.model.replies import Reply
from mirrorbot.ui import terminal

HELD_OUT, PACK = 30, 5
WORKLOADS = {"labels": cost_workloads.labels, "extraction": cost_workloads.extraction}
# Local models have no prices. These are nominal: ten cents per million tokens for each billion parameters.
LARGE_PRICE, SMALL_PRICE = 0.3, 0.036


class Bench:
    def __init__(self, bot: Bot, batch: Path, requests: list[Json], prices: dict[str, float]) -> None:
        self._bot, self._client, self._batch, self._prices = bot, Client(bot.settings), str(batch), prices
        lines: list[Json] = [{"custom_id": str(number), "body": body} for number, body in enumerate(requests)]
        batch.write_text("\n".join(map(json.dumps, lines[HELD_OUT:])))
        self._held_out = lines[:HELD_OUT]
        self._originals, self._original_cost = self._ask(requests[:HELD_OUT])

    def rows(self, small_model: str) -> Iterator[list[str]]:
        swapped = [{**line["body"], "model": small_model} for line in self._held_out]
        yield ["a plain swap to the small model", "unchecked", *self._compared(*self._ask(swapped))]
        yield ["`--search`", *self._optimized(Options(self._batch, search=True, jobs=1))]
        yield [f"`--pack {PACK}`", *self._optimized(Options(self._batch, pack=PACK, jobs=1))]

    def _optimized(self, options: Options) -> list[str]:
        try:
            terminal.progress(propose(self._bot, options, terminal.progress))
        except Refused as error:
            return [f"refused: {error}", "", ""]
        item = self._bot.status()["cost"]["pending"]
        Slot(self._bot).deny(None)
        recipe, changes = item["recipe"], item["changes"]
        cases = list(filter(None, map(BatchShape(recipe).case, self._held_out)))
        if recipe.get("pack"):
            measured = self._ask_in_packs(recipe, cases, changes)
        else:
            measured = self._ask([case.changed(changes) for case in cases])
        return [f"{item['text']}, in {item['evidence']['search']['calls']} calls", *self._compared(*measured)]

    def _ask(self, requests: list[Json]) -> tuple[list[Reply], float]:
        """Return the replies, and what they cost together."""
        replies = [self._client.measure(request) for request in requests]
        return replies, self._prices[requests[0]["model"]] * sum(reply.usage["total"] for reply in replies)

    def _ask_in_packs(self, recipe: Json, cases: list[Case], changes: Json) -> tuple[list[Reply], float]:
        requests = [packs.request(recipe, cases[at : at + PACK], changes) for at in range(0, len(cases), PACK)]
        replies, cost = self._ask(requests)
        texts = [text for reply in replies for text in packs.answers(recipe["pack"], reply.message["content"], PACK)]
        return [Reply({"content": text}, "stop", {}) for text in texts], cost

    def _compared(self, replies: list[Reply], cost: float) -> list[str]:
        agreed = sum(agree(Answer.of(old), Answer.of(new)) for old, new in zip(self._originals, replies, strict=True))
        return [f"{1 - cost / self._original_cost:.0%}", f"{agreed} of {len(replies)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--model", required=True, help="SmolLM3-3B's file, from benchmarks.convert_model")
    options = parser.parse_args()
    with ollama.running() as server:
        large, small = server.provide(options.model), server.provide("360m")
        prices = {large: LARGE_PRICE, small: SMALL_PRICE}
        env = clean_environment(
            MIRROR_BASE_URL=server.base_url,
            MIRROR_MODEL=large,
            MIRROR_TEMPERATURE="0",
            MIRROR_TIMEOUT="1200",
            MIRROR_COST_PRICES=",".join(f"{name}={price}/{price}" for name, price in prices.items()),
        )
        for name in options.workloads:
            with tempfile.TemporaryDirectory() as home, Bot(home, env=env) as bot:
                requests = [{"model": large, **request} for request in WORKLOADS[name]()]
                bench = Bench(bot, Path(home, "batch.jsonl"), requests, prices)
                print_table([name, "Verdict", "Saving", "Agreement"], bench.rows(small))


if __name__ == "__main__":
    main()
