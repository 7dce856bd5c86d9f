"""How the first request grows with a folder."""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import ROOT, Cost, measure, print_table
from benchmarks.jobs.job import job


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


def main() -> None:
    costs = proposing((10_000, 100_000))
    cells = [f"{cost.seconds * 1000:.0f} ms, {cost.mib:.0f} MiB" for cost in costs]
    print_table(["10,000 files", "100,000 files", "Ratio"], [[*cells, f"{costs[1].seconds / costs[0].seconds:.2f}"]])


if __name__ == "__main__":
    main()
