"""Three jobs in a workspace: the folder, the task, how to tell that it was done, and a scripted model for each."""

import json
import random
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.jobs.job import Job, job
from benchmarks.jobs.tidy import FOLDERS, NAMES
from mirrorbot import Failed, Json

RUN_TESTS = ("python3", "-m", "unittest")
PRICES = '''def total(prices, discount=0):
    """The sum of the prices, less a discount in percent."""
    return sum(prices) * (100 + discount) / 100
'''
TEST = """import unittest

from prices import total


class Total(unittest.TestCase):
    def test_discount(self):
        self.assertEqual(total([40, 60], discount=10), 90)
"""
SUBJECTS = ("beekeeping", "sailing", "pottery", "chess", "gardening")


class FolderJob(NamedTuple):
    name: str
    task: str
    files: dict[str, str]
    is_done: Callable[[Path], bool]
    think: Callable[[list[Json]], Json]

    def lay_out(self, folder: Path) -> None:
        folder.mkdir()
        for name, text in self.files.items():
            (folder / name).write_text(text)


def contents(folder: Path) -> dict[Path, bytes | bool]:
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def run(work: FolderJob) -> tuple[Job, int]:
    """The job, and the approvals that taking all of it back then took."""
    with job(work.think) as done:
        work.lay_out(folder := done.folder / "work")
        before = contents(folder)
        with done.bot(MIRROR_WORKSPACE=str(folder)) as bot:
            done.see_through(bot, work.task)
            if not work.is_done(folder):
                raise SystemExit(f"not done: {work.name}")
            undone = 0
            while contents(folder) != before:
                bot.approve(bot.call("undo", task=True)["pending"]["id"])
                undone += 1
        return done, undone


def _batch(*calls: Json) -> Json:
    return {"cmd": "batch", "calls": list(calls)}


def _replies_in(messages: list[Json]) -> int:
    return sum(message["role"] == "assistant" for message in messages)


def _tidy(messages: list[Json]) -> Json:
    names = json.loads(messages[-1]["content"])["files"]
    moves = ({"cmd": "file.move", "path": name, "to": f"{dict(FOLDERS)[name[-3:]]}/"} for name in names)
    return _batch(*moves, {"cmd": "done", "text": f"Sorted {len(names)} files."})


def _is_tidy(folder: Path) -> bool:
    """Every file is still there, in a folder that holds all of its kind and no other."""
    places = {(path.suffix, path.parent) for path in folder.rglob("*.*") if path.is_file() and path.parent != folder}
    is_whole = sorted(path.name for path in folder.glob("*/**/*.*")) == sorted(NAMES)
    return is_whole and len(places) == len({parent for _, parent in places}) == len(FOLDERS)


def _fix(messages: list[Json]) -> Json:
    test, latest = {"cmd": "shell.run", "argv": list(RUN_TESTS)}, messages[-2]["content"]
    if not _replies_in(messages):
        return _batch({"cmd": "file.read", "path": "prices.py"}, test)
    if "110.0 != 90" in latest and "100 + discount" in latest:
        return _batch({"cmd": "file.edit", "path": "prices.py", "old": "100 + discount", "new": "100 - discount"}, test)
    return {"cmd": "done" if "OK" in latest else "give_up", "text": "The discount was added instead of taken off."}


def _is_fixed(folder: Path) -> bool:
    """The model wrote this code, so the test is run in the sandbox too."""
    with job(lambda messages: {}) as check, check.bot(MIRROR_WORKSPACE=str(folder)) as bot:
        with suppress(Failed):
            bot.approve(bot.offer({"cmd": "shell.run", "argv": list(RUN_TESTS)})["pending"]["id"])
        passes = bot.status()["last"]["outcome"] == "done"
    return passes and contents(folder).get(folder / "test_prices.py") == TEST.encode()


def _report(subject: str, characters: int) -> str:
    chance = random.Random(subject)
    doers = ("The members", "Two newcomers", "The committee", "Several visitors", "The treasurer")
    deeds = ("discussed", "photographed", "planned", "reviewed", "paid for")
    things = ("the spring workshop", "new equipment", "the summer meeting", "a beginners' course", "the newsletter")
    text = f"Yearly report of the {subject} club.\n"
    while len(text) < characters:
        text += f"{chance.choice(doers)} {chance.choice(deeds)} {chance.choice(things)} for {subject}.\n"
    return text[: characters - 17] + "\nEnd of report.\n\n"


def _summarise(messages: list[Json]) -> Json:
    if not _replies_in(messages):
        return _batch(*({"cmd": "file.read", "path": name} for name in json.loads(messages[-1]["content"])["files"]))
    read = messages[-2]["content"]
    if read.count("End of report.") != len(SUBJECTS):
        raise SystemExit("the reports did not reach the model in full")
    lines = [line for line in read.splitlines() if line.startswith("Yearly")]
    return _batch(
        {"cmd": "file.write", "path": "summary.md", "text": "\n".join(lines)}, {"cmd": "done", "text": "Written."}
    )


def _is_summarised(folder: Path) -> bool:
    """It names each report's subject, which the file names do not give away; and the reports are still there."""
    summary, are_kept = folder / "summary.md", len(list(folder.glob("report-*.txt"))) == len(SUBJECTS)
    return are_kept and summary.is_file() and all(subject in summary.read_text().lower() for subject in SUBJECTS)


def summarising(characters: int) -> FolderJob:
    reports = {f"report-{number}.txt": _report(subject, characters) for number, subject in enumerate(SUBJECTS, 1)}
    task = "Write summary.md, with one line about each of the five reports."
    return FolderJob("Summarise five files", task, reports, _is_summarised, _summarise)


JOBS = (
    FolderJob("Tidy 30 files", "Sort these files by kind", {name: name for name in NAMES}, _is_tidy, _tidy),
    FolderJob(
        "Fix a failing test",
        f"`{' '.join(RUN_TESTS)}` fails. Fix the code, not the test.",
        {"prices.py": PRICES, "test_prices.py": TEST},
        _is_fixed,
        _fix,
    ),
    summarising(10_000),
)
