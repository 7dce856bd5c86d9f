"""Real toolchains on projects that are built here, through `do` with no settings. The model is scripted.

WHEELS names a folder with the wheels of pytest.
"""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from contextlib import ExitStack

from folder_support import edit, read, run, sh, snapshot, titles
from live_support import Case
from support import batch, talk

from benchmarks.jobs.npm import registry

SERVER = """
const fs = require("fs"), greet = require("greet");
require("http").createServer((request, response) => response.end(greet(fs.readFileSync("name.txt", "utf8"))))
  .listen(3000, "localhost", () => console.log("listening"));
"""
SORTER = """
import pathlib
for path in list(pathlib.Path('.').glob('*.*')):
    pathlib.Path(path.suffix[1:]).mkdir(exist_ok=True)
    path.rename(f'{path.suffix[1:]}/{path.name}')
"""


class RealProjects(Case):
    layers = "all"

    def setUp(self):
        super().setUp()
        del os.environ["MIRROR_HOME"]
        (work := self.folder / "work").mkdir()
        self.work = work
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(work)
        self.addCleanup(self.cli, "halt")

    def begin(self, task, command):
        self.model.will_say(command)
        self.ok("do", task)
        return self.decide()

    def step(self, command):
        self.propose(command)
        return self.decide()

    def decide(self):
        report = self.cli("approve", "--json").json
        self.said = "\n".join(call["output"] for call in report["last"]["calls"])
        return report

    def outside(self, *argv):
        return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()

    def test_a_pytest_suite_in_a_venv_and_a_commit(self):
        self.write("user/.gitconfig", "[user]\nname = Ann\nemail = ann@example.com\n")
        self.write("work/prices.py", "def net(price, off):\n    return price + off\n")
        self.write("work/test_prices.py", "from prices import net\n\ndef test_net():\n    assert net(10, 1) == 9\n")
        self.write("work/.gitignore", ".venv\n")
        self.outside(sys.executable, "-m", "venv", "--without-pip", ".venv")
        self.outside(
            "pip", "--python", ".venv/bin/python", "install", "--no-index", "-f", os.environ["WHEELS"], "pytest"
        )
        for words in ("init -qb main", "add -A", "commit -qm First"):
            self.outside("git", *words.split())
        report = self.begin("Fix the test and commit", batch(read("prices.py"), run("pytest", "-q")))
        self.assertEqual(("1 failed" in self.said, report["pending"]), (True, None))
        fix = edit("prices.py", "+ off", "- off")
        report = self.step(batch(fix, run("pytest", "-q"), run("git", "commit", "-am", "Subtract"), talk("done")))
        self.assertIn("1 passed", self.said)
        self.assertRegex("\n".join(titles(report["pending"])), r"^commit \w+ on main: Subtract\ndone: ")
        self.assertEqual(self.decide()["task"]["outcome"], "done")
        self.assertEqual(
            (self.outside("git", "log", "--format=%s"), self.outside("git", "status", "-s")), ("Subtract\nFirst", "")
        )
        self.ok("undo", "--task")
        self.ok("approve")
        self.assertEqual(
            (self.outside("git", "log", "--format=%s"), self.outside("git", "status", "-s")), ("First", "")
        )

    def test_npm_installs_builds_and_serves(self):
        held = ExitStack()
        self.addCleanup(held.close)
        host = held.enter_context(registry(data_files=2000))
        scripts = {
            "build": "mkdir -p dist && node -p \"require('greet')('build')\" > dist/out.txt",
            "dev": "node server.js",
        }
        self.write("work/package.json", json.dumps({"name": "site", "scripts": scripts}, indent=2) + "\n")
        self.write("work/server.js", SERVER)
        self.write("work/name.txt", "Ann")
        install = run("npm", "install", "--no-audit", f"--registry=http://{host}", "greet", hosts=[host])
        report = self.begin("Get the site running", install)
        self.assertEqual(titles(report["pending"]), ["create package-lock.json", "edit package.json"], self.said)
        self.assertIn("Changes in node_modules/ stay in the mirror", report["result"])
        self.decide()
        self.assertEqual(titles(self.step(run("npm", "run", "build"))["pending"]), ["create dist/out.txt"])
        self.decide()
        self.step({"cmd": "shell.start", "name": "dev", "argv": ["npm", "run", "--silent", "dev"]})
        self.assertIn("listening", self.said)
        self.step(run("curl", "-s", "localhost:3000"))
        self.assertIn("Hello, Ann", self.said)
        self.step({"cmd": "shell.expose", "port": 3000})
        address = self.said
        self.step(read("name.txt"))
        self.step(edit("name.txt", "Ann", "Bob"))
        with urllib.request.urlopen(address, timeout=10) as page:
            self.assertEqual(page.read(), b"Hello, Bob")
        self.assertEqual(self.step({"cmd": "shell.stop", "name": "dev"})["programs"], [])
        self.assertFalse((self.work / "node_modules").exists())
        self.assertIn("2,002 additions", self.ok("apply", "node_modules/greet").out)
        self.decide()
        self.assertEqual(self.outside("node", "-p", "require('greet')('you')"), "Hello, you")

    def test_cargo_builds_under_rustup(self):
        self.assertTrue(shutil.which("rustup"))
        self.write("work/Cargo.toml", '[package]\nname = "hello"\nversion = "0.1.0"\nedition = "2021"\n')
        self.write("work/src/main.rs", 'fn main() { println!("Hello from Rust"); }\n')
        report = self.begin("Build it", run("cargo", "build"))
        self.assertEqual(titles(report["pending"] or {"calls": []}), ["create Cargo.lock"], self.said)
        self.assertIn("Changes in target/ stay in the mirror", report["result"])
        self.decide()
        self.assertIsNone(self.step(sh("cargo run"))["pending"])
        self.assertEqual(("Hello from Rust" in self.said, "Compiling" in self.said), (True, False))

    def test_a_script_that_sorts_450_files_is_reviewed_as_moves(self):
        for number in range(450):
            self.write(f"work/file {number}.{('jpg', 'pdf', 'txt')[number % 3]}", str(number % 7))
        before = snapshot(self.work)
        self.model.will_say(run("python3", "-c", SORTER))
        self.assertIn(
            "    pathlib.Path(path.suffix[1:]).mkdir(exist_ok=True)", (shown := self.ok("do", "Sort these").out)
        )
        self.assertIn("pathlib.Path('.').glob('*.*')", shown)
        review = self.decide()["pending"]
        self.assertRegex(review["text"], '^review: 450 moves, can be undone\n.*move "file 0.jpg" → "jpg/file 0.jpg"')
        self.assertTrue(all(call["command"]["to"].endswith(f"/{call['command']['path']}") for call in review["calls"]))
        self.assertEqual(snapshot(self.work), before)
        self.decide()
        self.assertEqual(sorted(os.listdir(self.work)), ["jpg", "pdf", "txt"])
        self.ok("undo")
        self.decide()
        self.assertEqual(snapshot(self.work), before)
