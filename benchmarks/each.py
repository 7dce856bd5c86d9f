"""Time `prompt` against a server of fixed latency, and watch its memory through to the approval. It needs GNU time."""

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import ROOT, Cost, ScriptedModel, clean_environment, completion, measure, print_table
from mirrorbot import Json

MIRROR: tuple[str | Path, ...] = (sys.executable, ROOT / "mirror.py")
LINE = "The members reviewed the spring workshop, and the treasurer paid for the new equipment.\n"
LINES_IN_A_FILE, LINES_IN_AN_ANSWER = 25, 3


class Trial:
    def __init__(self, folder: Path, url: str, count: int) -> None:
        self._folder, self._count = folder / "work", count
        self._env = clean_environment(
            MIRROR_BASE_URL=url,
            MIRROR_API_KEY="a-key-as-most-people-have-one",
            MIRROR_LAYERS="all",
            HOME=str(folder),
            XDG_STATE_HOME=str(folder / "state"),
        )
        (self._folder / "in").mkdir(parents=True)
        for number in range(count):
            (self._folder / f"in/{number}.txt").write_text(f"Report {number}\n{LINE * LINES_IN_A_FILE}")

    def ask(self, jobs: int) -> Cost:
        words = ("prompt", "Summarise", "--each", "in/*.txt", "--dst", "out/${SRC_NAME}.txt", "--jobs", str(jobs))
        return measure([*MIRROR, *words], self._env, self._folder)

    def approve(self) -> Cost:
        cost = measure([*MIRROR, "approve"], self._env, self._folder)
        for number in range(self._count):
            if not (self._folder / f"out/{number}.txt").read_text().startswith(f"Report {number}\n"):
                raise SystemExit(f"answer {number} is not in its file")
        return cost


@contextmanager
def trial(count: int, latency: float) -> Iterator[Trial]:
    def answer(request: Json) -> Json:
        time.sleep(latency)
        heading = request["messages"][0]["content"].split("\n")[1]
        return completion(f"{heading}\n{LINE * LINES_IN_AN_ANSWER}", prompt_tokens=600)

    with tempfile.TemporaryDirectory() as folder, ScriptedModel(answer) as model:
        yield Trial(Path(folder), model.url, count)


def timed(count: int, latency: float, jobs: int) -> list[object]:
    with trial(count, latency) as made:
        seconds, ideal = made.ask(jobs).seconds, math.ceil(count / jobs) * latency
    return [count, jobs, f"{ideal:.1f} s", f"{seconds:.1f} s", f"{seconds / ideal:.2f}"]


def weighed(count: int) -> list[object]:
    with trial(count, 0) as made:
        costs = made.ask(8), made.approve()
    return [count, *(f"{cost.mib:.0f} MiB, {cost.seconds:.0f} s" for cost in costs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1000, help="memory is watched at ten times that too")
    parser.add_argument("--latency", type=float, default=0.2, help="in seconds")
    parser.add_argument("--jobs", type=int, nargs="*", default=[4, 16, 32])
    arguments = parser.parse_args()
    print_table(
        ["Items", "`--jobs`", "Ideal", "Taken", "Ratio"],
        (timed(arguments.items, arguments.latency, jobs) for jobs in arguments.jobs),
    )
    print_table(["Items", "`prompt`", "`approve`"], map(weighed, (arguments.items, 10 * arguments.items)))


if __name__ == "__main__":
    main()
