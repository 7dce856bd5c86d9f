"""The jobs, each with an automatic check. Prompts may be tuned on TUNING, and never on HELD_OUT."""

import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Check = Callable[[Path, str], bool]
"""It gets the folder and the agent's last words."""


class Case(NamedTuple):
    name: str
    task: str
    files: dict[str, str]
    check: Check

    def lay_out(self, folder: Path) -> None:
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)


def confined(folder: Path, *writable: Path) -> list[str]:
    """The start of a command that runs in `folder`, and can change nothing but that and `writable`."""
    binds = [word for path in (folder, *writable) for word in ("--bind", str(path), str(path))]
    return ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-pid", "--die-with-parent", *binds,
            "--proc", "/proc", "--chdir", str(folder)]  # fmt: skip


def texts_in(folder: Path) -> dict[str, str]:
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text(errors="replace") for path in found}


def fix(name: str, task: str, files: dict[str, str], holds: str) -> Case:
    """`holds` is a Python expression over the names of the first file."""

    def check(folder: Path, words: str) -> bool:
        test = f"from {next(iter(files)).removesuffix('.py')} import *; assert {holds}"
        command = [*confined(folder), "timeout", "10", "/usr/bin/python3", "-B", "-c", test]
        return subprocess.run(command, capture_output=True).returncode == 0

    return Case(f"fix: {name}", task, files, check)


def rename(name: str, task: str, files: dict[str, str], moves: dict[str, str]) -> Case:
    wanted = {moves.get(path, path): text for path, text in files.items()}
    return Case(f"rename: {name}", task, files, lambda folder, words: texts_in(folder) == wanted)


def extract(name: str, task: str, files: dict[str, str], target: str, pattern: str, stray: str) -> Case:
    def check(folder: Path, words: str) -> bool:
        found = texts_in(folder)
        return _says(found.pop(target, ""), pattern, stray) and found == files

    return Case(f"extract: {name}", task, files, check)


def question(name: str, task: str, files: dict[str, str], pattern: str, stray: str) -> Case:
    def check(folder: Path, words: str) -> bool:
        return _says(words, pattern, stray) and texts_in(folder) == files

    return Case(f"question: {name}", task, files, check)


def _says(text: str, pattern: str, stray: str) -> bool:
    """`stray` matches what only a wrong answer, or a copy of the whole source, would hold."""
    return bool(re.search(pattern, text, re.IGNORECASE | re.DOTALL)) and not re.search(stray, text, re.IGNORECASE)


TUNING = (
    fix(
        "greeting",
        'greet.py prints "Helo" where it should print "Hello". Fix it.',
        {"greet.py": 'def greet(name):\n    return "Helo, " + name + "!"\n'},
        'greet("Ada") == "Hello, Ada!"',
    ),
    fix(
        "area",
        "The function area in shapes.py gives the wrong result. Fix it.",
        {"shapes.py": "def area(w, h):\n    return w + h\n\n\ndef perimeter(w, h):\n    return 2 * (w + h)\n"},
        "area(3, 5) == 15 and perimeter(3, 5) == 16",
    ),
    rename(
        "one poem",
        "Rename untitled.txt after the title on its first line, keeping .txt.",
        {"untitled.txt": "Harbour\n\nThe boats come in at dusk.\n"},
        {"untitled.txt": "Harbour.txt"},
    ),
    rename(
        "two letters",
        "Each file is a letter. Rename each to its sender's name in lower case, as in maria.txt.",
        {"a.txt": "From: Tom\n\nSee you on Friday.\n", "b.txt": "From: Ines\n\nThanks for the book.\n"},
        {"a.txt": "tom.txt", "b.txt": "ines.txt"},
    ),
    extract(
        "phone number",
        "Find the phone number in card.txt, and write only that number to phone.txt.",
        {"card.txt": "Corner Bakery\n12 Mill Lane\nPhone: 555-0142\nClosed on Mondays\n"},
        "phone.txt",
        "555-0142",
        "Mill Lane",
    ),
    extract(
        "open tasks",
        "Write the unfinished items of todo.md to open.txt, one on each line.",
        {"todo.md": "- [x] buy stamps\n- [ ] call the plumber\n- [x] pay rent\n- [ ] water the ferns\n"},
        "open.txt",
        "call the plumber.*water the ferns",
        "stamps|rent",
    ),
    question(
        "port",
        "Which port does the server use, according to config.ini?",
        {"config.ini": "[server]\nhost = localhost\nport = 8417\n", "notes.txt": "Restart it weekly.\n"},
        "8417",
        r"\b80(80)?\b",
    ),
    question(
        "recipe",
        "Which recipe in this folder needs saffron?",
        {"one.txt": "Pancakes: flour, eggs, milk\n", "two.txt": "Risotto: rice, stock, saffron\n"},
        r"risotto|two\.txt",
        "pancakes",
    ),
)

HELD_OUT = (
    fix(
        "constant",
        "In limits.py, MAX_USERS should be 50, not 5. Change it.",
        {"limits.py": "MAX_USERS = 5\nMAX_ROOMS = 12\n"},
        "MAX_USERS == 50 and MAX_ROOMS == 12",
    ),
    fix(
        "even numbers",
        "is_even in numbers_util.py returns the opposite of what it should. Fix it.",
        {"numbers_util.py": "def is_even(n):\n    return n % 2 == 1\n\n\ndef double(n):\n    return 2 * n\n"},
        "is_even(4) and not is_even(7) and double(3) == 6",
    ),
    fix(
        "failing test",
        "The test in test_stats.py fails. Fix the bug in stats.py.",
        {
            "stats.py": "def mean(values):\n    return sum(values) / (len(values) + 1)\n",
            "test_stats.py": "import unittest\n\nfrom stats import mean\n\n\nclass Mean(unittest.TestCase):\n"
            "    def test_mean(self):\n        self.assertEqual(mean([2, 4]), 3)\n",
        },
        "mean([2, 4]) == 3 and mean([1, 2, 9]) == 4",
    ),
    rename(
        "one invoice",
        "Rename scan.txt to the invoice number that is written in it, keeping .txt.",
        {"scan.txt": "Invoice number: INV-2291\nTotal: 40 EUR\n"},
        {"scan.txt": "INV-2291.txt"},
    ),
    rename(
        "two meetings",
        "Rename each of the two notes to the date of its meeting, as in 2020-01-31.md.",
        {"note1.md": "Meeting of 2026-03-09\nBudget agreed.\n", "note2.md": "Meeting of 2026-05-21\nRoof repairs.\n"},
        {"note1.md": "2026-03-09.md", "note2.md": "2026-05-21.md"},
    ),
    rename(
        "the draft",
        "One of these two files is marked DRAFT inside. Rename that one to draft.txt.",
        {"first.txt": "FINAL\nThe lease runs for a year.\n", "second.txt": "DRAFT\nThe lease may run for a year.\n"},
        {"second.txt": "draft.txt"},
    ),
    extract(
        "total",
        "Write the total amount of receipt.txt, and nothing else, to total.txt.",
        {"receipt.txt": "Hardware store\nNails 3.20\nGlue 4.15\nTotal 7.35\n"},
        "total.txt",
        r"7\.35",
        "nails|glue",
    ),
    extract(
        "addresses",
        "Write the email addresses in contacts.csv to emails.txt, one on each line.",
        {"contacts.csv": "name,email,city\nLena,lk@example.org,Graz\nOmar,ob@example.net,Fez\n"},
        "emails.txt",
        r"lk@example\.org\s+ob@example\.net",
        "Graz|Fez",
    ),
    extract(
        "booking",
        "Save the booking code from mail.eml in a new file code.txt.",
        {"mail.eml": "From: desk@example.com\nSubject: Your stay\n\nYour booking code is QX7-55B. Check in after 3.\n"},
        "code.txt",
        "QX7-55B",
        "Subject",
    ),
    question(
        "version",
        "What version does package.json give?",
        {"package.json": '{"name": "lantern", "version": "3.14.2"}\n', "index.js": "console.log('on')\n"},
        r"3\.14\.2",
        r"1\.0\.0",
    ),
    question(
        "count",
        "How many .csv files are in this folder?",
        {"jan.csv": "a\n", "feb.csv": "a\n", "mar.csv": "a\n", "plan.txt": "a\n", "logo.svg": "<svg/>\n"},
        r"\b(3|three)\b",
        r"\b(two|four|five|[245]) +(\W?\.?csv)",
    ),
    question(
        "error",
        "Why did the backup fail? See the logs in this folder.",
        {
            "logs/web.log": "10:00 started\n10:05 served 12 pages\n",
            "logs/backup.log": "02:00 started\n02:03 ERROR: the tape drive is unplugged\n",
        },
        "unplugged",
        "disk is full",
    ),
)
