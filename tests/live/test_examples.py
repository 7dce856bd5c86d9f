"""The manual's shell examples, run as they are printed: by bash, on a terminal, in a copy of the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys

import live_support  # noqa: I001  # first, since it puts the other helpers on the path
from browser_support import click, fill, visit, write_loopback_chromium
from cost_support import MODELS, billed, is_optimizer
from fake_model import Http
from folder_support import sh
from mcp_client import Client, text_of
from sample_documents import pdf
from support import LEFT, ROOT, batch, forward
from terminal_session import Terminal
from workbooks import write_a_workbook

from benchmarks.harness import RELEASE

DONE = {"cmd": "done", "text": "All done."}


class InBothManuals:
    """The examples that today's manual and that of the last release both have."""

    layers = "all"

    def setUp(self):
        super().setUp()
        del os.environ["MIRROR_HOME"]
        self.here = self.folder / "checkout"
        shutil.copytree(ROOT, self.here, ignore=shutil.ignore_patterns(".*", "tests"))
        self.write("bin/mirror-bot", f'#!/bin/sh\nexec python3 {self.here}/mirror.py "$@"').chmod(0o755)
        # The one package that the examples run is installed already, so `npx -y PACKAGE` fetches nothing.
        self.write("bin/npx", f'#!/bin/sh\nshift 2\nexec {shutil.which("mcp-server-filesystem")} "$@"').chmod(0o755)
        (self.folder / "bin/node").symlink_to(shutil.which("node"))
        os.environ["PATH"] = os.pathsep.join([str(self.folder / "bin"), os.path.dirname(sys.executable), os.defpath])

    def block(self, page, kind="sh", number=0):
        return re.findall(rf"(?s)```{kind}\n(.*?)```", self.page(page))[number]

    def bash(self, script, *dialogue, folder=None):
        """`dialogue` has, in turn, what to wait for and the key to press then."""
        script = f"trap 'jobs -p | xargs -r kill || true' EXIT\n{script}"  # an example may have just killed its job
        start = f"import os\nos.chdir({str(folder or self.here)!r})\nos.execvp('bash', ['bash', '-ec', {script!r}])"
        terminal = Terminal(self, program=self.write("start.py", start), NO_COLOR="1")
        for text, key in zip(dialogue[::2], dialogue[1::2], strict=True):
            terminal.expect(text)
            terminal.type(key)
        self.assertEqual(terminal.exit_code(60), 0, terminal.screen)
        return terminal.screen

    def test_work_in_a_folder(self):
        downloads = self.write("user/Downloads/a.txt", "text").parent
        self.model.will_say({"cmd": "batch", "calls": [{"cmd": "file.move", "path": "a.txt", "to": "notes/"}, DONE]})
        dialogue = ("[a]pprove", "a", "h> ", "\x04", "[a]pprove", self.key_for_undo)
        self.assertIn("move notes/a.txt back", self.bash(self.block("workspace.md"), *dialogue))
        self.assertEqual(os.listdir(downloads), ["a.txt"])

    def test_one_prompt_over_many(self):
        work = self.write("work/reports/may.md", "Sales rose.").parent.parent
        self.write("work/bill.pdf", pdf("Total 5"))
        write_a_workbook(work / "towns.xlsx", ["city"], ["Oslo"])
        self.model.default, self.model.listings["/v1/models"] = "Norway", Http(200, {"data": MODELS})
        first, *others = [line for line in self.block("each.md").splitlines() if "prompt" in line]
        self.bash(f"{first}\nmirror-bot approve\ngit init -q\ngit add -N reports", folder=work)
        self.assertEqual((work / "summaries/may.txt").read_text(), "Norway")
        for line in others:
            self.bash(line + ("\nmirror-bot approve" if "--dst" in line else ""), folder=work)
        self.assertEqual((work / "towns.csv").read_text(), "city,Country\nOslo,Norway\n")
        if "invoices.csv" in self.block("each.md"):
            self.assertEqual((work / "invoices.csv").read_text(), "file,Invoice\nbill.pdf,Norway\n")
        self.assertTrue((work / "grok-4.3.md").exists())

    def test_a_team(self):
        work = self.write("work/notes.txt", "").parent
        self.model.will_say({"cmd": "delegate", "agent": "writer", "task": "Write one."}, DONE, DONE)
        dialogue = ("delegate to writer", "a", "from writer", "a", "from editor", "a")
        self.assertIn("the task is done", self.bash(self.block("team.md"), *dialogue, folder=work))

    def test_drive_a_robot(self):
        self.model.will_say({"cmd": "batch", "calls": [LEFT, DONE]})
        self.assertIn("the task is done", self.bash(self.block("robot.md"), "[a]pprove", "a"))
        self.assertIn("k = kitchen", self.model.requests[-1].body["messages"][0]["content"])

    def test_a_command_and_a_layer_of_ones_own(self):
        for number, name in enumerate(("shop.py", "battery.py")):
            (self.here / name).write_text(self.block("writing-a-layer.md", "python", number))
        self.model.will_say({"cmd": "refund", "order": "A1", "cents": 500}, DONE, forward(2))
        said = self.bash(self.block("writing-a-layer.md"), "refund order=A1 cents=500", "a")
        self.assertIn("refunded 500", said)
        self.assertIn("battery: 3", self.bash(self.block("writing-a-layer.md", number=1)))

    def test_gate_another_agent(self):
        docs = self.write("docs/a.txt", "the text").parent
        proxy, *arguments, _ = json.loads(self.block("proxy.md", "json"))["mcpServers"]["files"]["args"]
        client = Client(self, *arguments, docs)
        call = client.call("read_text_file", path=str(docs / "a.txt"))
        listing = self.block("inbox.md").partition("#")[0]
        self.assertIn("read_text_file", self.bash(f"until {listing} | grep from; do :; done"))
        self.bash(
            re.search("(?m)^mirror-bot inbox --watch.*", self.page(self.page_on_watching))[0],
            "[a]pprove",
            "a",
            "nothing is waiting",
            "q",
        )
        self.assertEqual((proxy, text_of(client.answer(call))), ("proxy", "the text"))

    def test_gate_a_function(self):
        (self.here / "refund.py").write_text(program := self.block("inbox.md", "python"))
        script = f"python3 refund.py > out &\n{program.rpartition('waits for: ')[2]}wait\ncat out"
        self.assertIn("refunded 500 cents of A1", self.bash(script, "[a]pprove", "a", "nothing is waiting", "q"))

    def test_the_library(self):
        (self.here / "ask.py").write_text(self.block("library.md", "python"))
        self.model.will_say(forward(2))
        said = self.bash("python3 ask.py; mirror-bot status --home robot", "? ", "yes\n")
        self.assertIn("(0, 2) facing N", said.rpartition("yes")[2])

    def test_a_tool_server(self):
        inbox = self.here / "tidy/inbox"
        move = {"source": str(inbox / "bill.txt"), "destination": str(inbox / "due.txt")}
        self.model.will_say(batch({"cmd": "fs.move_file", "args": move}, DONE))
        self.bash(self.block("tools.md"), "[a]pprove", "a")
        self.assertEqual(os.listdir(inbox), ["due.txt"])

    def test_the_browser(self):
        port = str(live_support.free_port())
        write_loopback_chromium(self)
        self.model.will_say(
            batch(visit(f"http://127.0.0.1:{port}/form.html"), fill("Name", "Ada"), click("Apply"), DONE)
        )
        said = self.bash(self.block("browser.md").replace("8000", port), "[a]pprove", "a")
        self.assertIn("GET /form.html?name=Ada", said)

    def test_a_device(self):
        """MiniGrid is installed already. The next line is typed once it has printed its address."""
        port = live_support.free_port()
        _, device, *driving = self.block("device.md").replace("7654", str(port)).splitlines()
        starting = device.replace("&", f"--port {port} > out &\nuntil grep -s MIRROR_DEVICE out; do sleep 0.1; done")
        self.model.default = json.dumps(LEFT)
        said = self.bash("\n".join([starting, *driving]), "[a]pprove", "a", "[a]pprove", "q")
        self.assertRegex(said, "approved .*left")

    def test_cut_a_bill(self):
        def answer(body):
            text = body["messages"][-1]["content"]
            numbers = json.loads(text.rpartition("\n")[2]) if "numbered input" in text else None
            return billed(body, {} if is_optimizer(body) else dict.fromkeys(numbers, "fine") if numbers else "fine")

        self.model.default, self.model.listings["/v1/models"] = answer, Http(200, {"data": MODELS})
        self.assertIn("wrote", self.bash(self.block("cost.md")))
        request = (ROOT / "examples/cost/sentiment.json").read_text()
        lines = [{"custom_id": f"{n}", "body": json.loads(request.replace("{{input}}", f"w{n}"))} for n in range(20)]
        (self.here / "batch.jsonl").write_text("\n".join(map(json.dumps, lines)))
        *packing, unpacking = self.block("cost.md", number=1).splitlines()
        self.bash("\n".join(packing))
        results = [
            {"custom_id": sent["custom_id"], "response": {"body": answer(sent["body"]).body}}
            for sent in map(json.loads, (self.here / "batch.optimized.jsonl").read_text().splitlines())
        ]
        (self.here / "results.jsonl").write_text("\n".join(map(json.dumps, results)))
        self.assertIn("wrote 20 results", self.bash(unpacking))


class ReleasedManual(InBothManuals, live_support.Case):
    key_for_undo = "q"  # `undo` now asks, and this example's next line is `approve`
    page_on_watching = "inbox.md"

    def page(self, name):
        name = {"robot.md": "hidden-grid.md", "library.md": "usage.md"}.get(name, name)
        return subprocess.check_output(["git", "show", f"{RELEASE}:docs/{name}"], cwd=ROOT, encoding="utf-8")

    def test_repeat_a_browser_job(self):
        port = str(live_support.free_port())
        (self.here / "stock.json").write_text((ROOT / "examples/flows/apply.json").read_text().replace("8000", port))
        write_a_workbook(self.here / "parts.xlsx", ["Name"], ["Bolt"], ["Nut"])
        write_loopback_chromium(self)
        site = f"python3 -m http.server {port} --bind 127.0.0.1 --directory examples/tools &\n"
        said = self.bash(site + self.block("flows.md"))
        self.assertEqual(re.findall(r"GET /form.html\?name=(\w+)", said), ["Bolt", "Nut"])


class TodaysManual(InBothManuals, live_support.Case):
    key_for_undo = "a"
    page_on_watching = "proxy.md"

    def page(self, name):
        return (ROOT / "docs" / name).read_text(encoding="utf-8")

    def test_let_the_model_draft(self):
        project = self.write("user/project/a.py", "wrong\n").parent
        self.bash("git init -q; git config user.name A; git config user.email a@example.com", folder=project)
        self.bash("git add -A; git commit -qm Start", folder=project)
        self.model.will_say(batch(sh("echo right > a.py; git commit -qam Fix"), DONE))
        dialogue = ("[a]pprove", "a", "1 commit", "", "[a]pprove", "a", "h> ", "\x04", "[a]pprove", "a")
        self.assertIn("+right", self.bash(self.block("draft.md"), *dialogue))
        self.assertEqual(
            self.bash("cat a.py; git --no-pager log --format=%s", folder=project).split(), ["wrong", "Start"]
        )

    def test_repeat_a_browser_job(self):
        """On a free port, and in a browser that reaches nothing else."""
        port = str(live_support.free_port())
        recording = self.here / "examples/flows/apply.json"
        recording.write_text(recording.read_text().replace("8000", port))
        write_loopback_chromium(self)
        said = self.bash(self.block("flows.md").replace("8000", port))
        self.assertEqual(re.findall(r"GET /form.html\?name=(\w+)", said), ["Ada", "Alan", "Grace"])

    def test_the_readmes_robot(self):
        self.model.will_say(forward(2))
        self.assertIn("(0, 2) facing N", self.bash(self.block("../README.md", number=1)).rpartition("approved")[2])
