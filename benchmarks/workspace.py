"""How undo and the first request grow with a folder, and what the sandbox adds to a program's start."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import ROOT, Cost, measure, print_table
from benchmarks.jobs.job import job
from mirrorbot import Bot, Json


def seconds_to_run(bot: Bot, command: Json) -> float:
    id, began = bot.offer(command)["pending"]["id"], time.perf_counter()
    bot.approve(id)
    return time.perf_counter() - began


def undoing(count: int) -> float:
    """Half of the changes are moves and half overwrites, made in batches of 200."""
    with job(lambda messages: {}) as work:
        (folder := work.folder / "work").mkdir()
        calls: list[Json] = []
        for number in range(count):
            (folder / f"{number}.txt").write_text("old\n")
            change = {"cmd": "file.move", "to": "moved/"} if number % 2 else {"cmd": "file.write", "text": "new\n"}
            calls.append({**change, "path": f"{number}.txt"})
        with work.bot(MIRROR_WORKSPACE=str(folder)) as bot:
            bot.call("task", text="Change them.")
            for start in range(0, count, 200):
                seconds_to_run(bot, {"cmd": "batch", "calls": calls[start : start + 200]})
            began = time.perf_counter()
            bot.approve(bot.call("undo", task=True)["pending"]["id"])
            seconds = time.perf_counter() - began
        if [path.read_text() for path in folder.iterdir()] != ["old\n"] * count:
            raise SystemExit("the undo was not exact")
        return seconds


def proposing(counts: tuple[int, ...], rounds: int = 7) -> list[Cost]:
    """Whole processes, each in one flat folder, which is the worst case for a listing."""
    costs: dict[int, list[Cost]] = {count: [] for count in counts}
    with job(lambda messages: {"cmd": "file.list"}) as work, tempfile.TemporaryDirectory() as folders:
        for count in counts:
            Path(folders, str(count)).mkdir()
            for number in range(count):
                Path(folders, str(count), f"{number}.txt").touch()
        for count in counts * rounds:
            env = {**work.env, "MIRROR_WORKSPACE": f"{folders}/{count}", "MIRROR_GOAL": "Look."}
            costs[count].append(measure([sys.executable, ROOT / "mirror.py", "propose"], env, work.folder))
            work.bot().reset()
    return [Cost.median(costs[count]) for count in counts]


def starting(rounds: int = 21) -> list[float]:
    """The approval of `true`, in the sandbox and without it."""
    with job(lambda messages: {}) as work:
        (folder := work.folder / "work").mkdir()
        bots = [
            work.bot(MIRROR_WORKSPACE=str(folder), MIRROR_RUN="true", MIRROR_SANDBOX=each) for each in ("on", "off")
        ]
        samples = [[seconds_to_run(bot, {"cmd": "shell.run", "argv": ["true"]}) for bot in bots] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def main() -> None:
    few, many = statistics.median(undoing(200) for _ in range(3)), undoing(2000)
    small, large = proposing((10_000, 100_000))
    confined, free = starting()
    rows = [
        ["Undoing 200 and 2,000 changes", f"{few:.2f} s", f"{many:.2f} s", f"{many / few:.1f} times"],
        [
            "`propose` among 10,000 and 100,000 files",
            *(f"{cost.seconds * 1000:.0f} ms, {cost.mib:.0f} MiB" for cost in (small, large)),
            f"{large.seconds / small.seconds:.2f} times",
        ],
        [
            "Approving `true`, unconfined and in the sandbox",
            *(f"{seconds * 1000:.0f} ms" for seconds in (free, confined)),
            f"{(confined - free) * 1000:.0f} ms more",
        ],
    ]
    print_table(["Measure", "First", "Second", "Difference"], rows)


if __name__ == "__main__":
    main()
