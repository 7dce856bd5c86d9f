"""The package, installed as users install it, works outside the checkout."""

import subprocess
import sys

from live_support import Case
from support import ROOT, forward


class Installed(Case):
    layers = "all"

    def run_in_home(self, *command):
        done = subprocess.run(command, cwd=self.home, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def check(self, requirement):
        programs = self.folder / "venv" / "bin"
        self.run_in_home(sys.executable, "-m", "venv", programs.parent)
        self.run_in_home(programs / "pip", "install", "-q", requirement)
        self.model.will_say(forward(2))
        self.run_in_home(programs / "mirror-bot", "propose")
        self.assertIn("(0, 2)", self.run_in_home(programs / "mirror-bot", "approve"))
        self.assertIn("nothing pending", self.run_in_home(programs / "mirror-cost", "status"))
        self.assertEqual(len(list(programs.parent.glob("lib/*/site-packages/layers/web/static/index.html"))), 1)

    def test_from_a_wheel(self):
        self.run_in_home("git", "clone", "-q", ROOT, self.folder / "clone")
        self.run_in_home(sys.executable, "-m", "pip", "wheel", "-q", "-w", self.folder, self.folder / "clone")
        self.check(next(self.folder.glob("mirror_bot-*.whl")))

    def test_from_a_git_url(self):
        self.check(f"git+{ROOT.as_uri()}")
