"""Every tag, checked out in a fresh clone, is a working program with exactly its layers."""

import json
import subprocess
import sys
import time

from live_support import Case
from support import LEFT, RIGHT, ROOT, STOP, forward

from bot import ALL_LAYERS

FIRST_WITH_A_DATABASE = 17


class Ladder(Case):
    layers = "all"

    def setUp(self):
        super().setUp()
        self.clone = self.folder / "clone"
        subprocess.run(["git", "clone", "-q", ROOT, self.clone], check=True)
        self.in_clone(sys.executable, "scripts/tag_layers.py")
        self.in_clone(sys.executable, "mirror.py", "status")  # leaves main's __pycache__ folders behind
        self.tags = self.in_clone("git", "tag", "--list", "v0.*.0", "--sort=version:refname").split()
        self.assertGreaterEqual(len(self.tags), len(self.status()["layers"]))

    def in_clone(self, *command):
        done = subprocess.run(command, cwd=self.clone, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, f"{command}: {done.stderr[-3000:]}")
        return done.stdout

    def check_out(self, tag):
        time.sleep(1)  # Python dates its cached bytecode to the second
        self.in_clone("git", "checkout", "-q", tag)

    def test_each_tag_has_its_layers_and_runs_where_main_has_and_back(self):
        for rung, tag in enumerate(self.tags):
            with self.subTest(tag=tag):
                self.new_home()
                self.propose({"cmd": "spin"}, {"name": "spin", "steps": [LEFT]})
                self.ok("approve")
                self.do(forward(2), STOP)
                id = self.propose(LEFT)["id"]
                functions, log = self.files()["functions.json"], self.log()
                self.check_out(tag)
                self.assertEqual(self.in_clone(sys.executable, "mirror.py", "--version"), f"mirror-bot {tag[1:]}\n")
                info = json.loads(self.in_clone(sys.executable, "mirror.py", "status", "--json"))
                self.assertEqual((info["layers"], info["position"]), (list(ALL_LAYERS[:rung]), [0, 2]))
                shares_the_database = rung >= FIRST_WITH_A_DATABASE
                if shares_the_database:
                    self.in_clone(sys.executable, "mirror.py", "deny", id)
                else:
                    self.assertIsNone(info["pending"])  # what waits on main cannot run here too
                self.model.will_say(RIGHT)
                self.in_clone(sys.executable, "mirror.py", "propose")
                self.assertEqual(
                    json.loads(self.in_clone(sys.executable, "mirror.py", "approve", "--json"))["heading"], "E"
                )
                self.assertEqual((self.files()["functions.json"], self.log()[: len(log)]), (functions, log))
                on_main = (self.cli("approve", id).code == 0, self.status()["heading"])
                self.assertEqual(on_main, (False, "E") if shares_the_database else (True, "W"))
                self.assertEqual(self.in_clone("git", "status", "--porcelain"), "")

    def test_each_tag_passes_its_own_tests_of_the_gate(self):
        """A tag never changes, so a short run shows that it still works here."""
        for tag in self.tags:
            with self.subTest(tag=tag):
                self.check_out(tag)
                self.in_clone(sys.executable, "-m", "unittest", "discover", "-s", "tests", "-p", "test_gate.py")
