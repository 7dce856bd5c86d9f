"""The same gate in Mirror Bot, LangChain, the OpenAI Agents SDK and Pydantic AI, in one run.

The first run installs each peer into a venv of its own. It needs GNU time.
"""

import argparse
import itertools
import json
import os
import sqlite3
import statistics
import subprocess
import tempfile
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from benchmarks.harness import ROOT, ScriptedModel, clean_environment, completion, measure, print_table, seconds_for
from mirrorbot import Json
from mirrorbot.model.ollama import cache_folder

HERE = Path(__file__).resolve().parent
NAMES = (("mirror", "Mirror Bot"), ("langchain", "LangChain"), ("agents", "Agents SDK"), ("pydantic", "Pydantic AI"))
STEPS = (1, 200, 2000)
VERBS = ("propose", "approve")
ROUNDS, RACERS, RACES = 11, 8, 3
MAX_STATE_BYTES = 10**9

T = TypeVar("T")


class Contender:
    def __init__(self, key: str, venvs: Path, model: ScriptedModel) -> None:
        self.key, self.model, self.python = key, model, str(venvs / key / "bin/python")
        requirements = HERE / f"requirements-{key}.txt"
        if not os.path.exists(self.python):
            venv.create(venvs / key, symlinks=True, with_pip=requirements.exists())
            if requirements.exists():
                subprocess.run([self.python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
        addresses = {"OPENAI_BASE_URL": model.url, "MIRROR_BASE_URL": model.url}
        self.env = clean_environment(PYTHONPATH=str(ROOT), MIRROR_LAYERS="all", **addresses)

    def command(self, verb: str) -> list[str]:
        if self.key == "mirror" and verb != "steps":
            return [self.python, str(ROOT / "mirror.py"), verb]
        return [self.python, "-m", f"benchmarks.peers.gate_{self.key}", verb]

    def one_cycle(self, gauge: Callable[[list[str], dict[str, str], Path], T]) -> list[T]:
        with tempfile.TemporaryDirectory() as home:
            return [gauge(self.command(verb), self.env, Path(home)) for verb in VERBS]

    def growth(self, seconds: float) -> Iterator[str]:
        """Request and state at each of STEPS, for as long as the time and the disk allow."""
        pipe, deadline = subprocess.PIPE, time.monotonic() + seconds
        with tempfile.TemporaryDirectory() as home:
            with subprocess.Popen(
                self.command("steps"), env=self.env, cwd=home, stdin=pipe, stdout=pipe, bufsize=0
            ) as run:
                assert run.stdin and run.stdout
                for step in range(1, STEPS[-1] + 1):
                    run.stdin.write(b"\n")
                    if not run.stdout.readline():
                        raise SystemExit(f"{self.key} failed at step {step}")
                    state = _state_bytes(Path(home))
                    sizes = f"{_size(len(self.model.last_request))}, {_size(state)}"
                    if step in STEPS:
                        yield sizes
                    elif time.monotonic() > deadline or state > MAX_STATE_BYTES:
                        break
            yield from (f"stopped at step {step}: {sizes}" for later in STEPS if later > step)

    def effects_of_a_race(self) -> int:
        with self._pending() as home:
            for racer in [self._start("approve", home) for _ in range(RACERS)]:
                racer.wait()
            return len((home / "effects.txt").read_text().splitlines())

    def effects_of_a_crash(self) -> int:
        with self._pending() as home:
            self._start("approve", home, CRASH_AFTER_EFFECT="1").wait()
            self._start("approve", home).wait()
            return len((home / "effects.txt").read_text().splitlines())

    @contextmanager
    def _pending(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as home:
            self._start("propose", Path(home)).wait()
            yield Path(home)

    def _start(self, verb: str, home: Path, **env: str) -> subprocess.Popen[bytes]:
        env = {**self.env, "MIRROR_LAYERS": f"all,{HERE / 'mirror_motor.py'}", **env}
        return subprocess.Popen(
            self.command(verb), env=env, cwd=home, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )


def scripted_model() -> ScriptedModel:
    numbers = itertools.count()

    def answer(body: Json) -> Json:
        command = json.dumps({"cmd": "left"})
        response = {**completion(command), "id": "scripted", "object": "chat.completion", "created": 1}
        if "tools" in body:
            call = {
                "id": f"call_{next(numbers):06}",
                "type": "function",
                "function": {"name": "move", "arguments": command},
            }
            response["choices"][0].update(
                finish_reason="tool_calls", message={"role": "assistant", "tool_calls": [call]}
            )
        return response

    return ScriptedModel(answer)


def _state_bytes(home: Path) -> int:
    """A database counts as its pages, without the write-ahead log that an exit would fold in."""
    total = sum(path.stat().st_size for path in (*home.glob("state.json"), *home.glob(".mirror/mirror.db")))
    if (home / "state.db").exists():
        with closing(sqlite3.connect(home / "state.db")) as database:
            total += database.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]
    return total


def _size(count: int) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"


def rows(contenders: list[Contender], growth_seconds: float) -> Iterator[list[object]]:
    memory = [[contender.one_cycle(measure) for _ in range(2)][-1] for contender in contenders]  # the first warms up
    cycles: dict[Contender, list[list[float]]] = {contender: [] for contender in contenders}
    # A shared machine has slow spells. A long process averages over them and a short one falls in or out of one,
    # so their medians do not compare. Hence means, and ours runs on either side of each peer's turn.
    for peer in contenders[1:] * ROUNDS:
        for contender in (contenders[0], peer, contenders[0]):
            cycles[contender].append(contender.one_cycle(seconds_for))
    for at, verb in enumerate(VERBS):
        ours, *theirs = times = [statistics.fmean(cycle[at] for cycle in own) for own in cycles.values()]
        yield [f"`{verb}`", *(f"{each:.3f} s, {own[at].mib:.0f} MiB" for each, own in zip(times, memory, strict=True))]
        yield [f"`{verb}`, times Mirror Bot's", 1, *(f"{seconds / ours:.1f}" for seconds in theirs)]
    grown = [list(contender.growth(growth_seconds)) for contender in contenders]
    for step, sizes in zip(STEPS, zip(*grown, strict=True), strict=True):
        yield [f"Request and state, step {step:,}", *sizes]
    races = (", ".join(str(contender.effects_of_a_race()) for _ in range(RACES)) for contender in contenders)
    yield [f"Effects of {RACERS} simultaneous approvals", *races]
    yield [
        "Effects if killed after one, then approved again",
        *(contender.effects_of_a_crash() for contender in contenders),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venvs", type=Path, default=cache_folder() / "peers")
    parser.add_argument("--growth-seconds", type=float, default=60, help="for each contender's 2,000 steps")
    options = parser.parse_args()
    with scripted_model() as model:
        contenders = [Contender(key, options.venvs.resolve(), model) for key, _ in NAMES]
        print_table(["", *(name for _, name in NAMES)], rows(contenders, options.growth_seconds))


if __name__ == "__main__":
    main()
