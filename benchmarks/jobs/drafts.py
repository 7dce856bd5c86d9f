"""Three whole jobs as drafts. Each scripted reply names what the request before it must have told the model."""

import json
import subprocess
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.jobs.folders import PRICES, RUN_TESTS, TEST, contents
from benchmarks.jobs.job import Job, job
from benchmarks.jobs.npm import registry
from mirrorbot import Json

SERVER = """const greet = require("greet");
require("http").createServer((_, response) => response.end(greet("wrld"))).listen(3000, () => console.log("up"));
"""
INVOICES = tuple((f"2026-{month:02}-15", f"Vendor{month}", f"{month * 12.5:.2f}") for month in range(1, 13))
Step = tuple[str, Json]  # what the model must have been told, and its reply


class DraftJob(NamedTuple):
    name: str
    lay_out: Callable[[Path], None]
    steps: Callable[[str], Sequence[Step]]
    """It gets the host of the package registry."""
    is_done: Callable[[Path], bool]


def run(work: DraftJob) -> tuple[Job, int]:
    """The job, and the approvals that taking all of it back then took."""
    with registry() as host:
        steps = iter(work.steps(host))

        def think(messages: list[Json]) -> Json:
            expected, reply = next(steps)
            if expected not in json.dumps(messages[-2:]):
                raise SystemExit(f"{work.name}: the model was not told {expected!r}, but {messages[-2:]}")
            return reply

        with job(think) as done:
            (folder := done.folder / "work").mkdir()
            work.lay_out(folder)
            before, undone = _files_in(folder), 0
            with done.bot(MIRROR_WORKSPACE=str(folder)) as bot:
                info = bot.call("draft", text=work.name, hosts=host)
                while info["pending"] or info["draft"]["is_at_work"]:
                    done.approvals += bool(info["pending"])
                    info = bot.approve(info["pending"]["id"]) if info["pending"] else bot.propose()
                if not work.is_done(folder):
                    raise SystemExit(f"not done: {work.name}")
                while _files_in(folder) != before:
                    bot.approve(bot.call("undo", task=True)["pending"]["id"])
                    undone += 1
            return done, undone


def _files_in(folder: Path) -> object:
    """Of git, only its latest commit counts."""
    files = {path: content for path, content in contents(folder).items() if ".git" not in path.parts}
    return files, (folder / ".git").exists() and _git(folder, "rev-parse", "HEAD")


def _git(folder: Path, *words: str) -> str:
    return subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def _run(*argv: str, **more: object) -> Json:
    return {"cmd": "shell.run", "argv": list(argv), **more}


def _edit(path: str, old: str, new: str) -> Json:
    return {"cmd": "file.edit", "path": path, "old": old, "new": new}


def _read(path: str) -> Json:
    return {"cmd": "file.read", "path": path}


def _lay_out_a_bug(folder: Path) -> None:
    (folder / "prices.py").write_text(PRICES)
    (folder / "test_prices.py").write_text(TEST)
    for words in ("init -q", "config user.name Ann", "config user.email ann@example.com", "add -A", "commit -qm Start"):
        _git(folder, *words.split())


def _fix_it(_: str) -> Sequence[Step]:
    return (
        ("prices.py", {"cmd": "plan", "text": "Run the tests, fix the code, commit."}),
        ("Done.", _run(*RUN_TESTS)),
        ("110.0 != 90", _read("test_prices.py")),
        ("discount=10", {"cmd": "file.search", "text": "def total"}),
        ("prices.py:1", _read("prices.py")),
        ("100 + discount", _edit("prices.py", "100 + discount", "100 * discount")),
        ("Done.", _run(*RUN_TESTS)),
        ("1000.0 != 90", _edit("prices.py", "100 * discount", "100 - discount")),
        ("Done.", _run(*RUN_TESTS)),
        ("OK", _run("git", "diff")),
        ("(100 - discount)", _run("git", "commit", "-am", "Take the discount off")),
        ("1 file changed", {"cmd": "done", "text": "The discount was added. The test passes, and it is committed."}),
    )


def _is_committed(folder: Path) -> bool:
    return "100 - discount" in _git(folder, "show", "HEAD:prices.py") and not _git(folder, "status", "-s")


def _lay_out_a_site(folder: Path) -> None:
    scripts = {"build": "mkdir -p dist && cp server.js dist/", "start": "node dist/server.js"}
    (folder / "package.json").write_text(json.dumps({"name": "site", "scripts": scripts}, indent=2) + "\n")
    (folder / "server.js").write_text(SERVER)


def _get_it_running(host: str) -> Sequence[Step]:
    serve = {"cmd": "shell.start", "name": "site", "argv": ["npm", "start"]}
    query = _run("curl", "-s", "--retry", "9", "--retry-connrefused", "localhost:3000")
    again = [_edit("server.js", "wrld", "world"), {"cmd": "shell.stop", "name": "site"}, _run("npm", "run", "build")]
    return (
        ("server.js", _run("npm", "install", "--no-audit", f"--registry=http://{host}", "greet", hosts=[host])),
        ("added 1 package", _run("npm", "run", "build")),
        ("exit code 0", {"cmd": "batch", "calls": [serve, query]}),
        ("Hello, wrld", _read("server.js")),
        ("createServer", {"cmd": "batch", "calls": [*again, serve, query]}),
        ("Hello, world", {"cmd": "done", "text": "It builds and serves, and the greeting is spelt right."}),
    )


def _lay_out_invoices(folder: Path) -> None:
    for number, words in enumerate(INVOICES):
        with zipfile.ZipFile(folder / f"scan{number}.docx", "w") as archive:
            paragraphs = "".join(f"<w:p><w:r><w:t>{word}</w:t></w:r></w:p>" for word in words)
            archive.writestr("word/document.xml", f'<w:document xmlns:w="urn:w">{paragraphs}</w:document>')


def _rename_them(_: str) -> Sequence[Step]:
    names = [f"scan{number}.docx" for number in range(len(INVOICES))]
    moves = [
        {"cmd": "file.move", "path": name, "to": f"{date} {vendor}.docx"}
        for name, (date, vendor, _) in zip(names, INVOICES, strict=True)
    ]
    table = {"cmd": "file.write", "path": "totals.csv", "text": "".join(f"{','.join(row)}\n" for row in INVOICES)}
    return (
        (names[-1], {"cmd": "batch", "calls": list(map(_read, names))}),
        (INVOICES[-1][2], {"cmd": "batch", "calls": [*moves, table, {"cmd": "done", "text": "Renamed."}]}),
    )


JOBS = (
    DraftJob("Fix a failing test, test it and commit", _lay_out_a_bug, _fix_it, _is_committed),
    DraftJob(
        "Install, build, serve, query and fix a web project",
        _lay_out_a_site,
        _get_it_running,
        lambda folder: "world" in (folder / "server.js").read_text() and (folder / "package-lock.json").exists(),
    ),
    DraftJob(
        "Rename 12 invoices by their content, with a table",
        _lay_out_invoices,
        _rename_them,
        lambda folder: len(list(folder.glob("2026-*.docx"))) == len(INVOICES) and (folder / "totals.csv").exists(),
    ),
)
