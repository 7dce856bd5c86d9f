"""The short form of the fault campaign, and proof that its checker can fail."""

import re
import subprocess
import sys

from live_support import Case
from support import ROOT


class Campaign(Case):
    def campaign(self, *arguments):
        command = [sys.executable, "-m", "benchmarks.faults", *arguments]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)

    def test_no_promise_is_broken(self):
        done = self.campaign("--faults", "500")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def test_the_checker_notices_a_missing_safeguard(self):
        twice = "done twice"
        too_often = f"({twice}|effect without approval)"  # which of them depends on when the kill lands
        for safeguard, kind, promise in (
            ("lock", "device", twice),
            ("record", "device", twice),
            ("skip", "device", "not the calls shown, in order"),
            ("copy", "workspace", "not undone exactly"),
            ("mark", "device", too_often),
            ("mark", "proxy", twice),
            ("report", "team", "decision lost"),
            ("runs", "flows", too_often),
            ("mirror", "mirror", "effect without approval"),
            ("confinement", "draft", "effect without approval"),
            ("count", "draft", "a draft past its limit"),
            ("clearing", "migration", twice),
        ):
            homes = ("--faults", "150" if kind in ("device", "team") else "50", "--only", kind)
            for seed in range(5):  # the timing is not seeded, so a few homes may never need the safeguard
                done = self.campaign(*homes, "--without", safeguard, "--seed", str(seed))
                if re.search(found := rf"\| {promise} \| [1-9]", done.stdout):
                    break
            self.assertRegex(done.stdout, found, (safeguard, done.stderr))
            self.assertEqual(done.returncode, 1, safeguard)
