"""The gate in front of real MCP servers. The examples' configs are used, with the installed programs for npx."""

import json
import os
import re
import shutil
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from live_support import BROWSER_FLAGS, Case, RealModelCase
from support import ROOT


class ToolsCase(Case):
    layers = "all"

    def configure(self, name, entry):
        os.environ.setdefault("MIRROR_GOAL", "Do as asked.")
        (self.home / "mcp.json").write_text(json.dumps({"mcpServers": {name: entry}}))
        self.ok("tools", "--trust")

    def use_example(self, file, program, *more_arguments, **changes):
        ((name, entry),) = json.loads((ROOT / "examples/tools" / file).read_text())["mcpServers"].items()
        self.configure(name, {**entry, "command": program, "args": [*entry["args"][2:], *more_arguments], **changes})

    def use_files(self, **changes):
        self.inbox = self.home / "inbox"
        self.inbox.mkdir(exist_ok=True)
        self.use_example("files.json", "mcp-server-filesystem", **changes)


class Files(ToolsCase):
    def test_tidying_a_folder(self):
        self.use_files()
        (self.inbox / "bill.txt").write_text("due")
        self.assertIn("bill.txt", self.do({"cmd": "fs.list_directory", "args": {"path": "."}})["result"])
        self.do({"cmd": "fs.create_directory", "args": {"path": "bills"}})
        self.do({"cmd": "fs.move_file", "args": {"source": "bill.txt", "destination": "bills/bill.txt"}})
        self.assertEqual((self.inbox / "bills/bill.txt").read_text(), "due")
        self.propose({"cmd": "fs.read_text_file", "args": {"path": "../mcp.json"}})
        self.assert_fails(self.cli("approve"), 1, "denied")

    def test_all_fourteen_tools_fit_half_of_their_listing_and_a_misspelt_argument_is_refused(self):
        self.use_files()
        self.use_files(allow=re.findall(r"(?m)^  \S+ +(\w+)\(", self.ok("tools").out))
        ran = self.try_propose({"cmd": "fs.edit_file", "args": {"path": "a", "edits": [], "dry_run": True}})
        self.assert_fails(ran, 3, "did you mean dryRun")
        lines = [line for line in self.model.last_prompt.splitlines() if line.startswith("fs.")]
        self.assertEqual(len(lines), 14)
        self.assertLess(len("\n".join(lines).encode()), 13_018 / 2)


class RealModel(ToolsCase, RealModelCase):
    def test_an_approved_write_is_on_disk_and_a_denied_one_is_not(self):
        os.environ.update(MIRROR_GOAL='Write the content "hello" to the path "note.txt".', MIRROR_TEMPERATURE="0")
        self.use_files(allow=["write_file"])
        self.ok("deny", self.propose_until_valid()["id"], MIRROR_LAYERS="tools")
        self.assertEqual(list(self.inbox.iterdir()), [])
        item = self.propose_until_valid()
        arguments = item["command"]["args"]
        self.assertIn(arguments["content"].strip(), self.ok("status").out)
        self.ok("approve", item["id"])
        self.assertEqual((self.inbox / arguments["path"]).read_text(), arguments["content"])


class Sdk(ToolsCase):
    def test_models_tuples_and_errors(self):
        self.configure(
            "s", {"command": sys.executable, "args": [str(ROOT / "tests/live/sdk_server.py")], "allow": ["area"]}
        )
        self.assertIn("| 6", self.do({"cmd": "s.area", "args": {"box": {"size": [2, 3]}}})["result"])
        self.assertEqual(self.try_propose({"cmd": "s.area", "args": {"box": {"size": ["2", 3]}}}).code, 3)
        self.propose({"cmd": "s.area", "args": {"box": {"size": [-1, 3]}}})
        self.assert_fails(self.cli("approve"), 1, "s.area failed")


class Browser(ToolsCase):
    def test_filling_in_a_form(self):
        asked = []

        class Pages(SimpleHTTPRequestHandler):
            def log_message(self, *_):
                asked.append(self.path)

        site = ThreadingHTTPServer(("127.0.0.1", 0), partial(Pages, directory=ROOT / "examples/tools"))
        threading.Thread(target=site.serve_forever, daemon=True).start()
        self.addCleanup(site.server_close)
        self.addCleanup(site.shutdown)
        (self.home / "scratch").mkdir()
        quiet = self.write("quiet.json", json.dumps({"browser": {"launchOptions": {"args": BROWSER_FLAGS}}}))
        flags = ["--headless", "--executable-path", shutil.which("chromium"), "--config", str(quiet)]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        self.use_example("browser.json", "playwright-mcp", *flags)
        bot = self.bot()

        def do(tool, **arguments):
            self.model.will_say({"cmd": f"web.browser_{tool}", "args": arguments})
            return bot.approve(bot.propose()["pending"]["id"])["result"]

        do("navigate", url=f"http://127.0.0.1:{site.server_port}/form.html")
        field, button = re.findall(r'(?:textbox "Name"|button "Apply") \[ref=(\w+)\]', do("snapshot"))
        do("type", target=field, text="Test")
        do("click", target=button)
        self.assertIn("/form.html?name=Test", asked)
        self.assertNotRegex(self.model.last_prompt, "evaluate|run_code")
