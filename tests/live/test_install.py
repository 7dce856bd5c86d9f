"""The package, installed as users install it, works outside the checkout, for an ordinary user."""

import json
import os
import pwd
import subprocess
import sys
import urllib.request

from folder_support import sh
from live_support import CACHE, OUTER_ENVIRONMENT, Case
from support import ROOT, forward

USERS_PROGRAM = "from mirrorbot import Bot\nimport layers.mine\nprint(Bot().status()['position'])"

NOBODY = pwd.getpwnam("nobody")
AS_A_USER = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
PYTHON = "/usr/bin/python3" if AS_A_USER else sys.executable  # root's own may be in root's home


class Installed(Case):
    layers = "all"

    def prepare(self, *command):
        """Run a step that needs pip's configuration."""
        done = subprocess.run(command, cwd=self.home, env=OUTER_ENVIRONMENT, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)

    def as_a_user(self, *command, code=0, **options):
        if AS_A_USER:
            subprocess.run(["chown", "-hR", "nobody:", self.folder], check=True)
        done = subprocess.run(command, capture_output=True, text=True, **{"cwd": self.home, **AS_A_USER, **options})
        self.assertEqual(done.returncode, code, done.stderr)
        return done.stderr if code else done.stdout

    def check(self, requirement):
        programs = self.folder / "venv" / "bin"
        self.prepare(PYTHON, "-m", "venv", "--without-pip", programs.parent)
        self.prepare(sys.executable, "-m", "pip", "--python", programs / "python", "install", "-q", requirement)
        (installed,) = programs.parent.glob("lib/*/site-packages")
        self.assertFalse((installed / "layers").exists())
        self.assertTrue((installed / "mirrorbot/top/layers/web/static/index.html").exists())
        self.as_a_user(programs / "python", "-c", "import bot, mirrorbot; assert bot.Bot is mirrorbot.Bot")
        (installed / "bot.py").write_text("raise SystemExit('another package has taken this name')")
        self.model.will_say(forward(2))
        self.as_a_user(programs / "mirror-bot", "propose")
        self.assertIn("(0, 2)", self.as_a_user(programs / "mirror-bot", "approve"))
        self.assertIn("nothing pending", self.as_a_user(programs / "mirror-cost", "status"))
        self.assertIn("`mirror-cost propose FILE`", self.as_a_user(programs / "mirror-cost", "approve", code=4))
        self.write("project/layers/mine.py", "")
        self.assertEqual(self.as_a_user(programs / "python", self.write("project/bot.py", USERS_PROGRAM)), "[0, 2]\n")
        self.check_a_job_in_a_folder(programs / "mirror-bot")
        self.check_the_proxy(programs / "mirror-bot")
        self.check_the_page(programs / "mirror-bot")
        self.check_a_draft(programs / "mirror-bot")
        self.new_home()
        os.environ.update(CACHE, MIRROR_LAYERS="none", MIRROR_TEMPERATURE="0")
        local = subprocess.check_output([programs / "mirror-bot", "local"], text=True)  # as the model cache's owner
        self.assertRegex(local, "^pending ")

    def in_folder(self, folder, *command):
        env = {name: value for name, value in os.environ.items() if name != "MIRROR_HOME"}
        return self.as_a_user(*command, cwd=folder, env=env)

    def check_a_draft(self, program):
        folder = self.write("letters/a.txt", "text").parent
        self.model.will_say(sh("tr a-z A-Z < a.txt > b.txt"), {"cmd": "done", "text": "Done."})
        for arguments in (["draft", "Make a copy in capitals"], ["approve"], ["propose"]):
            self.in_folder(folder, program, *arguments)
        self.assertEqual(os.listdir(folder), ["a.txt"])
        self.in_folder(folder, program, "approve")
        self.assertEqual((folder / "b.txt").read_text(), "TEXT")

    def check_a_job_in_a_folder(self, program):
        folder = self.write("downloads/a.txt", "text").parent
        self.model.will_say({"cmd": "file.move", "path": "a.txt", "to": "notes/"})
        for arguments, paths in (
            (["do", "Sort these files by kind"], ["a.txt"]),
            (["approve"], ["notes", "notes/a.txt"]),
            (["undo"], ["notes", "notes/a.txt"]),
            (["approve"], ["a.txt"]),
        ):
            self.in_folder(folder, program, *arguments)
            self.assertEqual(sorted(str(path.relative_to(folder)) for path in folder.rglob("*")), paths)

    def start(self, *command):
        process = subprocess.Popen(
            command, cwd=self.home, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **AS_A_USER
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.terminate)
        return process

    def check_the_proxy(self, program):
        proxy = self.start(program, "proxy")
        print(json.dumps({"id": 1, "method": "tools/call", "params": {"name": "right"}}), file=proxy.stdin, flush=True)
        while not (waiting := json.loads(self.as_a_user(program, "inbox", "--json"))["inbox"]):
            self.assertIsNone(proxy.poll())
        self.as_a_user(program, "approve", waiting[0]["id"])
        self.assertIn("now at (0, 2) facing E", proxy.stdout.readline())

    def check_the_page(self, program):
        link = self.start(program, "serve", "--port", "0").stdout.readline().split()[1]
        address, _, token = link.partition("?token=")
        for path, words in (("", "<title>"), ("app.js", "import"), ("api/ui/view", '"thread"')):
            request = urllib.request.Request(address + path, headers={"Authorization": f"Bearer {token}"})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                self.assertIn(words, response.read().decode())

    def test_from_a_wheel(self):
        self.prepare("git", "clone", "-q", ROOT, self.folder / "clone")
        self.prepare(sys.executable, "-m", "pip", "wheel", "-q", "-w", self.folder, self.folder / "clone")
        self.check(next(self.folder.glob("mirror_bot-*.whl")))

    def test_from_a_git_url(self):
        self.check(f"git+{ROOT.as_uri()}")
