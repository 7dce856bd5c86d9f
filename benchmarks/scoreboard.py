"""How well a model covers the 3x3 world as the layers are added, beside random commands and the optimum.

It uses MIRROR_BASE_URL, MIRROR_MODEL and your key, and so spends money; --local uses a small local model.
The scripted approver works in a temporary home and inherits no device, tool or layer setting.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import ScriptedModel, completion, print_table
from bot import ALL_LAYERS, Bot
from mirrorbot.lib import keys
from mirrorbot.lib.errors import MirrorError, Refused
from mirrorbot.model import ollama
from mirrorbot.ui import terminal

INHERITED = (
    *keys.VARIABLES,
    "MIRROR_PROVIDER",
    "MIRROR_API",
    "MIRROR_BASE_URL",
    "MIRROR_MODEL",
    "MIRROR_FORMAT",
    "MIRROR_REASONING",
    "MIRROR_TEMPERATURE",
    "MIRROR_TIMEOUT",
)
LADDER = ("hidden_grid", "functions", "token_budget", "stuck_fix")  # the grid first: without it there is no goal
PROBE = Path(__file__).with_name("scoreboard_probe.py")
MOVES = ('{"cmd":"left"}', '{"cmd":"right"}', '{"cmd":"stop"}', *(f'{{"cmd":"forward","n":{n}}}' for n in (1, 2, 3)))
OPTIMUM = (4, 1, 4, 1, 4, 1, 3, 1, 3)


class Run(NamedTuple):
    cells: int
    calls: int
    refusals: int
    tokens: int


def play(settings: dict[str, str], layers: tuple[str, ...], seed: int, most_calls: int) -> Run:
    assert set(layers) <= set(ALL_LAYERS[:4]), "the scripted approver must not reach a tool or a device"
    env = {**settings, "MIRROR_LAYERS": ",".join([*layers, str(PROBE)]), "MIRROR_SEED": str(seed)}
    refusals = 0
    with tempfile.TemporaryDirectory() as home, Bot(home, env=env) as bot:
        while not (info := bot.status())["goal_reached"] and max(info["score"]["calls"], refusals) < most_calls:
            try:
                bot.approve(bot.propose()["pending"]["id"])
            except Refused:
                refusals += 1
    return Run(len(info["visited"]), info["score"]["calls"], refusals, info["score"]["tokens"])


def row(label: str, runs: list[Run], counts_tokens: bool = True) -> list[str]:
    cells, calls, refusals, tokens = (statistics.fmean(column) for column in zip(*runs, strict=True))
    spread = f"{min(run.cells for run in runs)} to {max(run.cells for run in runs)}"
    finished = f"{sum(run.cells == 9 for run in runs)} of {len(runs)}"
    return [
        label,
        f"{cells:.1f} ({spread})",
        finished,
        f"{calls:.1f}",
        f"{refusals:.1f}",
        f"{tokens:.0f}" * counts_tokens,
    ]


def baselines(most_calls: int) -> list[list[str]]:
    chance, best = random.Random(0), iter(OPTIMUM)
    with ScriptedModel(lambda _: completion(chance.choice(MOVES))) as model:
        settings = {"MIRROR_BASE_URL": model.url}
        at_random = [play(settings, LADDER[:1], seed, most_calls) for seed in range(40)]
        model.answer = lambda _: completion(MOVES[next(best)])
        return [row("random commands", at_random, False), row("the optimum", [play(settings, LADDER[:1], 0, 9)], False)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--local", nargs="?", const=ollama.DEFAULT_MODEL, metavar="MODEL")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--calls", type=int, default=30, help="a run ends after this many")
    parser.add_argument("--rows", nargs="+", choices=LADDER, default=LADDER, help="only the rows that add these")
    options = parser.parse_args()
    settings = {name: os.environ[name] for name in INHERITED if name in os.environ}
    with ExitStack() as running:
        if options.local:
            server = running.enter_context(ollama.running())
            settings = {"MIRROR_BASE_URL": server.base_url, "MIRROR_MODEL": server.provide(options.local)}
        terminal.progress(f"making up to {len(options.rows) * options.runs * (options.calls + 1)} calls")
        rows = []
        for name in options.rows:
            count = LADDER.index(name) + 1
            runs = [play(settings, LADDER[:count], seed, options.calls) for seed in range(options.runs)]
            rows.append(row(f"{'+ ' * (count > 1)}`{name}`", runs))
            terminal.progress(json.dumps(rows[-1]))
    print_table(["Driver", "Cells of 9", "Finished", "Calls", "Refusals", "Tokens"], [*rows, *baselines(options.calls)])


if __name__ == "__main__":
    try:
        main()
    except MirrorError as error:
        raise SystemExit(error.line) from None
