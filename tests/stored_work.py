"""Work in progress as a release stored it: recorded once with that release, and unpacked anywhere by the tests.

    python3 tests/stored_work.py    records what tests/homes/format-1 lacks; a recording is never rewritten

A recording is a folder with the user's `work` in it, and their `user` home. Paths and the model's address are stored as
placeholders. Where the format holds a hash of one, `recording.json` says what was hashed, so that it can be redone.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import time
import unittest
import zlib

from built_in.test_api_cost_packing import labelled, line
from built_in.test_flows import POSTING
from cost_support import MODELS, billed, reviews
from fake_model import Http
from folder_support import delete, edit, move, read, write
from mcp_client import Client
from support import ROOT, Case, Ran, batch, talk, wait_for
from team_support import delegate

RELEASE = "290dddfd778c23d96203f0e2abd6884e7dbb7e90"
RECORDINGS = ROOT / "tests/homes/format-1"
PROMPT = ("prompt", "Shout", "--each", "in/*.md", "--dst", "out/${SRC_NAME}.txt")


class StoredWork(Case):
    """Every command is a real process, with the default home and the same few variables."""

    code = ROOT

    def setUp(self):
        super().setUp()
        self.work = self.folder / "work"
        self.work.mkdir()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.work)
        os.environ.clear()
        os.environ.update(HOME=str(self.folder / "user"), USER="someone", LANG="C.UTF-8")
        os.environ.update(MIRROR_LAYERS="all", MIRROR_BASE_URL=self.model.url)
        self.wrapped = [sys.executable, "-S", str(ROOT / "tests/fake_mcp.py"), "legacy", str(self.folder / "server")]
        self.placeholders = {
            "@FOLDER@": str(self.folder),
            "@MODEL@": self.model.url,
            "@PYTHON@": sys.executable,
            "@TESTS@": str(ROOT / "tests"),
            "@WORKSPACE@": f"work-{zlib.crc32(bytes(self.work)):08x}{zlib.adler32(bytes(self.work)):08x}",
        }

    def cli(self, *arguments, program="mirror.py", **env):
        command = [sys.executable, self.code / program, *map(str, arguments)]
        done = subprocess.run(command, env={**os.environ, **env}, input="", capture_output=True, encoding="utf-8")
        return Ran(done.returncode, done.stdout, done.stderr)

    def answers_to(self, questions):
        """Run each command line with --json. Return the reports without "result", whose wording may change."""
        found = {question: self.cli(*question.split(), "--json").json for question in questions}
        return {question: {**answer, "result": None} for question, answer in found.items()}

    def proxy(self):
        (self.folder / "server").mkdir(exist_ok=True)
        return Client(self, "--hold", "0.1", "--", *self.wrapped, code=self.code)

    def unpack(self, name):
        """Copy a recording into the test's folder, and return what the recorded commands printed in that release."""
        source = RECORDINGS / name
        replacements = dict(self.placeholders)

        def replaced(text):
            for old, new in replacements.items():
                text = text.replace(old, new)
            return text

        for old, hashed in json.loads((source / "recording.json").read_text())["hashes"]:
            replacements[old] = hashlib.sha256(replaced(hashed).encode()).hexdigest()[: len(old)]
        for path in source.rglob("*.item-*.json"):
            replacements[path.name[-18:]] = f"item-{zlib.crc32(replaced(path.read_text()).encode()):08x}.json"
        self.addCleanup(os.umask, os.umask(0o022))
        for path in filter(os.path.isfile, source.rglob("*")):
            text = replaced(path.read_bytes().decode())
            if path.parent.name == "ran":  # a proxy keeps an answer for an hour
                text = re.sub(r'"at": [0-9.]+, "for"', f'"at": {time.time()}, "for"', text)
            self.write(replaced(str(path.relative_to(source))), text)
        return json.loads((self.folder / "recording.json").read_text())["answers"]


class Recorder(StoredWork):
    """Each method's name, less `record_`, is that of its recording."""

    def setUp(self):
        self.target = RECORDINGS / self._testMethodName.removeprefix("record_")
        if self.target.exists():
            self.skipTest("recorded already")
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        os.umask(0o022)
        super().setUp()
        self.code, self.hashes = self.home, []
        subprocess.run(["tar", "x"], input=archive, cwd=self.code, check=True)

    def hashed(self, text, length):
        self.hashes.append((digest := hashlib.sha256(text.encode()).hexdigest()[:length], text))
        return digest

    def save(self, *questions):
        self.write(
            "recording.json", json.dumps({"hashes": self.hashes, "answers": self.answers_to(questions)}, indent=1)
        )

        def with_placeholders(text):
            for placeholder, value in self.placeholders.items():
                text = text.replace(value, placeholder)
            return text

        for path in filter(os.path.isfile, self.folder.rglob("*")):
            if path.relative_to(self.folder).parts[0] in ("work", "user", "recording.json") and path.suffix != ".pyc":
                copy = self.target / with_placeholders(str(path.relative_to(self.folder)))
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(with_placeholders(path.read_bytes().decode()).encode())

    def record_workspace(self):
        self.write("work/notes.txt", "one\r\ntwo\r\n")
        self.write("work/old/a.txt", "to be deleted\n")
        for number in range(5):
            self.write(f"work/log-{number}.txt", "".join(f"log {number}, line {at}\n" for at in range(1000)))
        self.model.will_say(talk("plan", "Read the logs, then tidy up."))
        self.ok("do", "Tidy up")
        self.ok("approve")
        self.do(*(read(f"log-{number}.txt") for number in range(5)), read("notes.txt"))
        self.propose(delete("notes.txt"))
        self.ok("deny", "--reason", "Keep the notes.")
        self.do(edit("notes.txt", "two", "2"), batch(move("log-0.txt", "logs/"), write("long.txt", "a line\n" * 700)))
        self.do(delete("old"))
        self.ok("say", "Mind the cat.")
        self.propose(write("summary.txt"))
        self.save("status", "log")

    def record_team(self):
        os.environ["MIRROR_ROBOT"] = "off"
        self.ok("agents", "create", "ann", "--about", "Writes well.")
        self.ok("memory", "add", "Prices are in euros.", "--agent", "ann")
        self.model.will_say("Hello, I am Ann.")
        self.ok("chat", "Who are you?", "--agent", "ann")
        self.model.will_say(batch(delegate("Write a.txt", "ann"), delegate("Count the files")))
        self.ok("do", "Make a catalogue")
        self.ok("approve")
        for agent, command in (("worker-1", talk("done", "There are none.")), ("ann", write("a.txt"))):
            self.model.will_say(command)
            self.ok("propose", "--agent", agent)
            self.ok("approve", "--agent", agent)
        self.model.will_say(talk("done", "It is written."))
        self.ok("propose", "--agent", "ann")
        self.save("status", "status --agent ann", "log --agent ann", "tasks", "inbox", "memory --agent ann")

    def record_flow(self):
        self.write("work/posting.py", POSTING.replace("\n    ", "\n"))
        os.environ["MIRROR_LAYERS"] = "all,./posting.py"
        self.do({"cmd": "post", "text": "bolt"})
        self.ok("flow", "save", "post", "--param", "part=bolt")
        self.write("work/parts.csv", "Part\na\nb\nc\nd\n")
        self.ok("flow", "run", "post", "--rows", "parts.csv", "--execute")
        self.assertEqual(self.cli("approve", REFUSES="c").code, 1)
        self.save("status", "log")

    def record_answers(self):
        for name in "abc":
            self.write(f"work/in/{name}.md", f"about {name}\n")
        self.model.will_say("ABOUT A", "ABOUT B", Http(400, {"error": "no"}))
        self.assertEqual(self.cli(*PROMPT, "--jobs", 1).code, 1)
        self.ok("deny")
        self.hashed(json.dumps([str(self.work), "Shout", [], []]), 24)
        self.hashed(json.dumps([self.hashes[0][0], "in/*.md"]), 24)
        for request in self.model.requests:
            self.hashed(json.dumps([self.model.url, 0, {**request.body, "max_tokens": None}]), 64)
        self.save("status", "log")

    def record_proxy(self):
        client = self.proxy()
        for text, code in (("unheard", 0), ("crash", 5)):
            client.answer(client.call("write", text=text))
            id = wait_for(lambda: self.cli("inbox", "--json").json["inbox"])[0]["id"]
            self.assertEqual(self.cli("approve", id).code, code)
            self.hashed(
                json.dumps([{"cmd": "fake.write", "args": {"text": text}}, self.wrapped, None], sort_keys=True), 32
            )
        client.close()
        self.hashed(json.dumps([str(self.work), sorted(os.environ.items())]), 16)
        self.save("inbox")

    def record_cost(self):
        self.model.listings["/v1/models"] = Http(200, {"data": MODELS})
        self.model.default = lambda body: billed(body, labelled(body["messages"][-1]["content"]))
        for name in ("first", "second"):
            self.write(f"work/{name}.jsonl", "\n".join(json.dumps(line(text)) for text in reviews(32)))
        self.ok("propose", "first.jsonl", "--pack", 8, program="cost.py")
        self.ok("approve", program="cost.py")
        self.ok("propose", "second.jsonl", "--pack", 4, program="cost.py")
        self.save("status", "inbox")


if __name__ == "__main__":
    names = [name for name in vars(Recorder) if name.startswith("record_")]
    sys.exit(not unittest.TextTestRunner(verbosity=2).run(unittest.TestSuite(map(Recorder, names))).wasSuccessful())
