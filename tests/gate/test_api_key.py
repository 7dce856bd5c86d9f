"""An API key that turns up in the wrong place reaches no file, request or message."""

import base64
import json
import os
import shlex
import sys

from built_in.test_tools import ToolsCase, write
from support import LEFT, forward, posix_only

KEY = "xai-" + "0123456789abcdef" * 5


class MisplacedKey(ToolsCase):
    def setUp(self):
        super().setUp()
        os.environ["XAI_API_KEY"] = KEY

    def assert_no_leak(self, *runs):
        written = [path.read_bytes() for path in self.folder.rglob("*") if path.is_file() and path.name != "mcp.json"]
        sent = [request.data for request in self.model.requests]
        self.assertNotIn(KEY[:30].encode(), b"".join([*written, *sent, repr(runs).encode()]))

    def test_in_a_persons_words(self):
        os.environ["MIRROR_GOAL"] = f"Use {KEY}"
        runs = [self.ok("task", f"use {KEY}"), self.ok("say", f"my key is {KEY}", "--json")]
        self.propose(LEFT)
        runs.append(self.cli("edit", json.dumps({"cmd": "plan", "text": KEY})))
        self.assert_fails(runs[-1], 3, "holds your API key")
        runs += [self.ok("deny", "--reason", "x" * 3950 + KEY), self.cli("propose", MIRROR_TIMEOUT=KEY), self.cli(KEY)]
        self.propose(LEFT)
        self.assertIn("my key is [key]", self.model.requests[0].data.decode())
        self.assert_no_leak(*runs, self.bot().request())

    def test_in_a_tools_blob_entry_or_environment(self):
        os.environ["LANG"] = KEY
        runs = [self.configure(env={"OPENAI_API_KEY": KEY, "OTHER": "kept"})]
        self.assertIn("not given the model's API key", runs[0].err)
        runs.append(self.do(write("blob " + base64.b64encode(b"a " + KEY.encode()).decode())))
        self.assertEqual([path.read_bytes() for path in (self.home / "tool-results").iterdir()], [b"a [key]"])
        self.assertEqual(self.noted("starts")[-1]["env"]["OTHER"], "kept")
        self.assert_no_leak(*runs)

    @posix_only
    def test_in_a_second_variable_or_a_layers_state(self):
        source = (
            "import json, os, sys\nprint(os.environ, sys.argv, file=open(sys.argv[0] + '.saw', 'w'), flush=True)\n"
            "for line in sys.stdin: print(json.dumps({'id': json.loads(line)['id'], 'ok': True}), flush=True)"
        )
        device = shlex.join([sys.executable, str(self.write("device.py", source)), KEY])
        os.environ.update(MIRROR_DEVICE=f"exec:{device}", OPENAI_API_KEY=KEY, HEADER=f"Bearer {KEY}")
        self.add_layer("def after_run(s, d, before): s.state['k'] = key = s.settings.get('HEADER'); s.log('x', k=key)")
        self.assert_no_leak(self.do(forward()))
        self.assertEqual(
            (self.state()["k"], "PATH" in (self.folder / "device.py.saw").read_text()), ("Bearer [key]", True)
        )
