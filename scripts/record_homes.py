#!/usr/bin/env python3
"""Let each tag write a home into tests/homes, for the compatibility tests. Existing ones are never rewritten."""

import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from benchmarks.harness import ScriptedModel, clean_environment, completion  # noqa: E402
from mirrorbot import Json  # noqa: E402

TURN = {"name": "about_turn", "steps": [{"cmd": "left"}], "repeat": 2}


def record(code: Path, home: Path) -> None:
    replies: list[object] = []
    with ScriptedModel(lambda body: completion(json.dumps(replies.pop(0)), len(str(body)) // 4)) as model:

        def run(*arguments: str, saying: tuple[object, ...] = (), program: str = "mirror.py") -> Json:
            replies.extend(saying)
            command = [sys.executable, str(code / program), *arguments, "--json"]
            done = subprocess.run(
                command, cwd=home, env=clean_environment(MIRROR_BASE_URL=model.url, USER="someone"), capture_output=True
            )
            return dict(json.loads(done.stdout))

        layers = run("status")["layers"]
        if "functions" in layers:
            run("propose", saying=({"cmd": "about_turn"}, TURN))
            run("approve")
        if "steer" in layers:
            run("task", "Go round the room.")
        for command in ({"cmd": "forward", "n": 2}, {"cmd": "right"}, {"cmd": "stop"}, "nonsense"):
            run("propose", saying=(command,))
            run("approve")
        run("propose", saying=({"cmd": "left"},))
        run("deny", "--reason", "not yet")
        run("propose", saying=({"cmd": "forward", "n": 2},))
        if "steer" in layers:
            run("say", "Mind the cat.")
        if "api_cost" in layers:
            run("export-mirror", "own.json", program="cost.py")
            idea = {"messages": [{"role": "user", "content": "Go."}]}
            run("propose", "own.json", saying=({"cmd": "left"}, idea, {"cmd": "left"}), program="cost.py")
        status = run("status")
    del status["result"]  # wording for people may change
    (home / "status.json").write_text(json.dumps(status, indent=1) + "\n")


def as_sql(database: Path) -> str:
    """A recording is text, so that it can be read, and so that the paths in it can be replaced."""
    with closing(sqlite3.connect(database)) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        return "\n".join([f"PRAGMA user_version = {version};", *db.iterdump(), ""])


def main() -> None:
    tags = subprocess.check_output(["git", "tag", "--list", "v*"], cwd=ROOT, text=True).split()
    for target in (ROOT / "tests/homes" / tag for tag in tags):
        if target.exists():
            continue
        with tempfile.TemporaryDirectory() as code, tempfile.TemporaryDirectory() as home:
            archive = subprocess.check_output(["git", "archive", target.name], cwd=ROOT)
            subprocess.run(["tar", "x"], input=archive, cwd=code, check=True)
            record(Path(code), Path(home))
            if (database := Path(home, ".mirror/mirror.db")).exists():
                Path(home, "mirror.sql").write_text(as_sql(database))
                shutil.rmtree(database.parent)
            target.mkdir(parents=True)
            for path in Path(home).rglob("*"):
                if path.is_file() and path.stat().st_size:
                    copy = target / path.relative_to(home)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_text(path.read_text().replace(home, "."))
        print(f"recorded {target.name}")


if __name__ == "__main__":
    main()
