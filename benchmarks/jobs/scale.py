"""How the request grows over a long task, and how a batch's time grows with its calls."""

import json
import os
import random
import statistics
import time

from benchmarks.jobs.job import job
from mirrorbot import Json


def look_up(length: int) -> str:
    """Read a record."""
    return ("lorem ipsum " * length)[:length]


def long_task(steps: int) -> tuple[int, int, float]:
    """The longest request in each half of the task, and the mean share of one that repeats the start of the last."""
    chance, sizes, shares, last = random.Random(0), [], [], [""]

    def think(messages: list[Json]) -> Json:
        text = json.dumps(messages)
        sizes.append(len(text))
        shares.append(len(os.path.commonprefix([last.pop(), text])) / len(text))
        last.append(text)
        return {"cmd": "look_up", "length": chance.choices([50, 500, 3000, 30_000], [50, 35, 14, 1])[0]}

    with job(think) as task, task.bot((look_up,), MIRROR_CONTEXT="60000") as bot:
        bot.call("task", text="Read every record.")
        for step in range(steps):
            if step % 100 == 0:
                bot.call("say", text=f"You are at record {step}; go on.")
            task.step(bot)
    return max(sizes[: steps // 2]), max(sizes[steps // 2 :]), statistics.mean(shares)


def batch_seconds(sizes: tuple[int, ...], rounds: int = 9) -> list[float]:
    """The median time to offer and approve a batch of each size. Each call is marked on disk before it runs."""
    samples: dict[int, list[float]] = {size: [] for size in sizes}
    with job(lambda messages: {}) as timing, timing.bot((look_up,)) as bot:
        for size in sizes * rounds:
            bot.call("task", text="Read them.")
            began = time.perf_counter()
            item = bot.offer({"cmd": "batch", "calls": [{"cmd": "look_up", "length": 50}] * size})["pending"]
            bot.approve(item["id"])
            samples[size].append(time.perf_counter() - began)
    return [statistics.median(samples[size]) for size in sizes]
