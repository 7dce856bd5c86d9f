"""The package, installed as users install it, works outside the checkout."""

import json
import os
import subprocess
import sys
import urllib.request

from live_support import CACHE, OUTER_ENVIRONMENT, Case
from support import ROOT, forward

USERS_PROGRAM = "from mirrorbot import Bot\nimport layers.mine\nprint(Bot().status()['position'])"


class Installed(Case):
    layers = "all"

    def run_in_home(self, *command):
        needs_pips_config = "pip" in map(os.path.basename, command)
        env = OUTER_ENVIRONMENT if needs_pips_config else {**os.environ, **CACHE}
        done = subprocess.run(command, cwd=self.home, env=env, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def check(self, requirement):
        programs = self.folder / "venv" / "bin"
        self.run_in_home(sys.executable, "-m", "venv", programs.parent)
        self.run_in_home(programs / "pip", "install", "-q", requirement)
        (installed,) = programs.parent.glob("lib/*/site-packages")
        self.assertFalse((installed / "layers").exists())
        self.assertTrue((installed / "mirrorbot/top/layers/web/static/index.html").exists())
        self.run_in_home(programs / "python", "-c", "import bot, mirrorbot; assert bot.Bot is mirrorbot.Bot")
        (installed / "bot.py").write_text("raise SystemExit('another package has taken this name')")
        self.model.will_say(forward(2))
        self.run_in_home(programs / "mirror-bot", "propose")
        self.assertIn("(0, 2)", self.run_in_home(programs / "mirror-bot", "approve"))
        self.assertIn("nothing pending", self.run_in_home(programs / "mirror-cost", "status"))
        refused = subprocess.run([programs / "mirror-cost", "approve"], cwd=self.home, capture_output=True, text=True)
        self.assertIn("`mirror-cost propose FILE`", refused.stderr)
        self.write("project/layers/mine.py", "")
        self.assertEqual(self.run_in_home(programs / "python", self.write("project/bot.py", USERS_PROGRAM)), "[0, 2]\n")
        self.check_a_job_in_a_folder(programs / "mirror-bot")
        self.check_the_proxy(programs / "mirror-bot")
        self.check_the_page(programs / "mirror-bot")
        os.environ.update(MIRROR_LAYERS="none", MIRROR_TEMPERATURE="0")
        self.assertRegex(self.run_in_home(programs / "mirror-bot", "local"), "^pending ")

    def check_a_job_in_a_folder(self, program):
        folder = self.write("downloads/a.txt", "text").parent
        env = {name: value for name, value in os.environ.items() if name != "MIRROR_HOME"}
        self.model.will_say({"cmd": "file.move", "path": "a.txt", "to": "notes/"})
        for arguments, paths in (
            (["do", "Sort these files by kind"], ["a.txt"]),
            (["approve"], ["notes", "notes/a.txt"]),
            (["undo"], ["notes", "notes/a.txt"]),
            (["approve"], ["a.txt"]),
        ):
            subprocess.run([program, *arguments], cwd=folder, env=env, check=True, capture_output=True)
            self.assertEqual(sorted(str(path.relative_to(folder)) for path in folder.rglob("*")), paths)

    def start(self, *command):
        process = subprocess.Popen(command, cwd=self.home, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.addCleanup(process.communicate)
        self.addCleanup(process.terminate)
        return process

    def check_the_proxy(self, program):
        proxy = self.start(program, "proxy")
        print(json.dumps({"id": 1, "method": "tools/call", "params": {"name": "right"}}), file=proxy.stdin, flush=True)
        while not (waiting := json.loads(self.run_in_home(program, "inbox", "--json"))["inbox"]):
            self.assertIsNone(proxy.poll())
        self.run_in_home(program, "approve", waiting[0]["id"])
        self.assertIn("now at (0, 2) facing E", proxy.stdout.readline())

    def check_the_page(self, program):
        link = self.start(program, "serve", "--port", "0").stdout.readline().split()[1]
        address, _, token = link.partition("?token=")
        for path, words in (("", "<title>"), ("app.js", "import"), ("api/ui/view", '"thread"')):
            request = urllib.request.Request(address + path, headers={"Authorization": f"Bearer {token}"})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                self.assertIn(words, response.read().decode())

    def test_from_a_wheel(self):
        self.run_in_home("git", "clone", "-q", ROOT, self.folder / "clone")
        self.run_in_home(sys.executable, "-m", "pip", "wheel", "-q", "-w", self.folder, self.folder / "clone")
        self.check(next(self.folder.glob("mirror_bot-*.whl")))

    def test_from_a_git_url(self):
        self.check(f"git+{ROOT.as_uri()}")
