"""What the mirror costs, each against a yardstick in the same run. It needs bubblewrap, git and GNU time."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import ROOT, Cost, clean_environment, measure, no_model, print_table, unpack_the_release
from mirrorbot import Bot, Json

TRUE: Json = {"cmd": "shell.run", "argv": ["true"]}
# A third each of edits, moves and new files.
CHANGE = """
import os
for number in range({}):
    path = f"{{number // 100}}/{{number}}.txt"
    if number % 3 == 1:
        os.rename(path, path + ".moved")
    else:
        with open(path + ".new" * (number % 3 == 2), "w") as file:
            file.write(f"new {{number}}\\n")
"""
IN_BATCHES = """
from mirrorbot import Bot
bot, paths = Bot(), [f"{{number // 100}}/{{number}}.txt" for number in range({})]
bot.call("task", text="Change them.")
calls = [{{"cmd": "file.write", "path": path, "text": "new"}} for path in paths[::2]]
calls += [{{"cmd": "file.move", "path": path, "to": path + ".moved"}} for path in paths[1::2]]
for start in range(0, len(calls), 200):
    bot.approve(bot.offer({{"cmd": "batch", "calls": calls[start : start + 200]}})["pending"]["id"])
"""


@contextmanager
def workspace(files: int, size: int = 0) -> Iterator[tuple[Path, dict[str, str]]]:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder, "work")
        for number in range(files):
            (work / str(number // 100)).mkdir(parents=True, exist_ok=True)
            (work / f"{number // 100}/{number}.txt").write_text(f"old {number}\n" + "some text\n" * (size // 10))
        os.sync()
        settings = {"MIRROR_WORKSPACE": str(work), "MIRROR_HOME": f"{folder}/home", "MIRROR_RUN": "any"}
        yield work, clean_environment(MIRROR_BASE_URL=no_model(), XDG_STATE_HOME=folder, **settings)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def seconds_to_run(bot: Bot, command: Json) -> float:
    id = bot.offer(command)["pending"]["id"]
    return seconds(lambda: bot.approve(id))


def walk(folder: Path) -> None:
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            os.lstat(os.path.join(parent, name))


def mirroring(files: int) -> tuple[float, float, float, float]:
    """The times of `cp -a`, the first program, an lstat walk, and a later program less an unconfined one."""
    with workspace(files, 6000) as (work, env), Bot(env=env) as bot, Bot(env={**env, "MIRROR_SANDBOX": "off"}) as free:
        copying = seconds(lambda: subprocess.run(["cp", "-a", work, work.with_name("copy")], check=True))
        os.sync()
        first = seconds_to_run(bot, TRUE)
        os.sync()
        rounds = [
            (seconds(lambda: walk(work)), seconds_to_run(bot, TRUE) - seconds_to_run(free, TRUE)) for _ in range(9)
        ]
        walking, later = (statistics.median(column) for column in zip(*rounds, strict=True))
    return copying, first, walking, later


def changing(count: int, code: Path) -> tuple[Cost, Cost]:
    """Whole processes: from a program's approval until its changes are in; and from `undo` until they are out."""
    with workspace(count) as (work, env):
        before = sorted((path, path.read_bytes()) for path in work.rglob("*.txt*"))

        def verbs(*commands: list[str]) -> Cost:
            costs = [measure([sys.executable, code / "mirror.py", *words], env, work) for words in commands]
            return Cost(sum(cost.seconds for cost in costs), max(cost.mib for cost in costs))

        def offer(command: Json) -> None:
            script = f"from mirrorbot import Bot; Bot(via='cli').offer({command!r})"
            subprocess.run([sys.executable, "-c", script], env=env, cwd=code, check=True)

        offer(TRUE)
        verbs(["approve"])
        offer({"cmd": "shell.run", "argv": [sys.executable, "-c", CHANGE.format(count)]})
        os.sync()
        applying = verbs(*[["approve"]] * (2 if code == ROOT else 1))
        if (work / "0/0.txt").read_text() != "new 0\n":
            raise SystemExit("the changes were not applied")
        undoing = verbs(["undo"], ["approve"])
        if sorted((path, path.read_bytes()) for path in work.rglob("*.txt*")) != before:
            raise SystemExit("the undo was not exact")
    return applying, undoing


def undoing_a_task(count: int, code: Path) -> Cost:
    """As `changing`, but the changes were a call each, in batches of 200."""
    with workspace(count) as (work, env):
        subprocess.run([sys.executable, "-c", IN_BATCHES.format(count)], env=env, cwd=code, check=True)
        os.sync()
        costs = [
            measure([sys.executable, code / "mirror.py", *words], env, work)
            for words in (["undo", "--task"], ["approve"])
        ]
        if any(work.rglob("*.moved")):
            raise SystemExit("the undo was not complete")
    return Cost(sum(cost.seconds for cost in costs), max(cost.mib for cost in costs))


def idling(quiet: int = 32) -> list[tuple[str, float, float]]:
    """With one sleeping program: the MiB and the wakings a second of the supervisor and of its holder."""
    with workspace(1) as (work, env), Bot(env=env) as bot:
        seconds_to_run(bot, {"cmd": "shell.start", "name": "it", "argv": ["sh", "-c", "echo up; sleep 600"]})
        try:
            time.sleep(16)
            processes = dict(zip(("supervisor", "holder"), _supervisor_and_holder(work.parent), strict=True))
            before = {name: _wakings(pid) for name, pid in processes.items()}
            time.sleep(quiet)
            return [
                (name, _status(pid, "VmRSS") / 1024, (_wakings(pid) - before[name]) / quiet)
                for name, pid in processes.items()
            ]
        finally:
            bot.call("halt")


def _supervisor_and_holder(folder: Path) -> tuple[int, int]:
    """The holder's bubblewrap stands between the two, and names the mirror."""
    for process in Path("/proc").glob("[0-9]*"):
        words = (process / "cmdline").read_bytes() if process.exists() else b""
        if os.fsencode(folder) in words and b"--unshare-net" in words:
            return _status(int(process.name), "PPid"), int((process / "task" / process.name / "children").read_text())
    raise SystemExit("there is no supervisor")


def _status(pid: int | str, key: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"\n{key}:")[2].split()[0])


def _wakings(pid: int) -> int:
    return sum(_status(f"{pid}/task/{thread}", "voluntary_ctxt_switches") for thread in os.listdir(f"/proc/{pid}/task"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("mirroring", "changing", "idling"))
    only = parser.parse_args().only
    if only in (None, "mirroring"):
        (copying, first, walking, later), small = mirroring(50_000), mirroring(500)[3]
        rows = [
            [
                "The first program, among 50,000 files of 6 kB",
                f"{first:.2f} s",
                f"`cp -a`: {copying:.2f} s",
                f"{first / copying:.2f}",
            ],
            [
                "What a later program adds there",
                f"{later:.2f} s",
                f"an `lstat` walk: {walking:.2f} s",
                f"{later / walking:.2f}",
            ],
            ["The same among 500 files", f"{small * 1000:.0f} ms", "", ""],
        ]
        print_table(["Measure", "Time", "Yardstick", "Ratio"], rows)
    if only in (None, "changing"):
        with tempfile.TemporaryDirectory() as release:
            unpack_the_release(Path(release))
            columns = [changing(2000, Path(release)), changing(2000, ROOT), changing(20_000, ROOT)]
            of_a_task = [undoing_a_task(2000, code) for code in (Path(release), ROOT)]
        rows = [
            [
                name,
                *(f"{cost.seconds:.1f} s, {cost.mib:.0f} MiB" for cost in (old, few, many)),
                f"{old.seconds / few.seconds:.1f}",
                f"{many.seconds / few.seconds:.1f}",
            ]
            for name, (old, few, many) in zip(("Applying", "Undoing"), zip(*columns, strict=True), strict=True)
        ]
        cells = [f"{cost.seconds:.1f} s, {cost.mib:.0f} MiB" for cost in of_a_task]
        rows.append(["Undoing a task's calls", *cells, "", f"{of_a_task[0].seconds / of_a_task[1].seconds:.1f}", ""])
        print_table(["Changes", "2,000 on v0.16.1", "2,000", "20,000", "Times as fast", "20,000 / 2,000"], rows)
    if only in (None, "idling"):
        print_table(
            ["Idle", "MiB", "Wakings a second"], ([name, f"{mib:.0f}", f"{rate:.2f}"] for name, mib, rate in idling())
        )


if __name__ == "__main__":
    main()
