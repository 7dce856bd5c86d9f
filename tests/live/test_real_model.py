"""The gate in front of a real model."""

import http.client
import json
import os
import signal
import socket
from urllib.parse import urlsplit

from live_support import CACHE, OUTER_ENVIRONMENT, Case, RealModelCase
from support import finish
from terminal_session import Terminal


class Gate(RealModelCase):
    def test_one_command_is_approved_and_moves_the_robot_and_another_is_denied(self):
        os.environ.update(MIRROR_GOAL="Move forward.", MIRROR_TEMPERATURE="0")
        item = self.propose_until_valid()
        self.assertEqual(self.pose(), (0, 0, "N"))
        self.ok("approve", item["id"])
        moved = self.pose()
        self.assertNotEqual(moved, (0, 0, "N"), item)
        self.ok("deny", self.propose_until_valid()["id"])
        self.assertEqual((self.pose(), len(self.events("approved")), len(self.events("denied"))), (moved, 1, 1))

    def test_each_route_streams_a_reply_and_its_count(self):
        os.environ.update(MIRROR_TEMPERATURE="0")
        for route in ("chat", "responses", "messages"):
            calls, pieces = self.bot(env={**os.environ, "MIRROR_API": route}).plain_calls(), []
            request = calls.request(
                [{"role": "user", "content": "Name the capital of France."}], os.environ["MIRROR_MODEL"]
            )
            reply = calls.send(request, "prompt", pieces.append)
            self.assertIn("Paris", reply.text())
            self.assertEqual(("".join(pieces), len(pieces) > 1, reply.usage["total"] > 10), (reply.text(), True, True))

    def test_the_server_has_the_models_whole_context(self):
        self.propose_until_valid()
        connection = http.client.HTTPConnection(urlsplit(os.environ["MIRROR_BASE_URL"]).netloc)
        self.addCleanup(connection.close)
        connection.request("GET", "/api/ps")
        self.assertGreaterEqual(json.load(connection.getresponse())["models"][0]["context_length"], 8192)

    def test_a_prompt_that_the_server_cuts_draws_a_warning(self):
        ran = self.cli("local", "propose", MIRROR_GOAL="go " * 1500, OLLAMA_CONTEXT_LENGTH="256")
        self.assertIn("cut the prompt", ran.err)

    def test_an_unknown_model_is_named(self):
        self.assert_fails(self.cli("propose", MIRROR_MODEL="absent"), 1, "MIRROR_MODEL")


class FirstRun(Case):
    def setUp(self):
        super().setUp()
        os.environ.update(CACHE)

    def test_with_no_arguments_it_proposes(self):
        ran = finish(self.spawn(program="scripts/local_model.py"), timeout=600)
        self.assertEqual(ran.code, 0, ran.err)
        self.assertIn(self.status()["pending"]["id"], ran.out)

    def test_the_readmes_command_needs_only_python(self):
        """With an empty cache, and a PATH that has neither Ollama nor any conda."""
        only_python = {"PATH": "", "XDG_CACHE_HOME": str(self.folder / "empty"), "HOME": OUTER_ENVIRONMENT["HOME"]}
        ran = finish(self.spawn("local", "--model", "135m", **only_python), timeout=900)
        self.assertIn(ran.code, (0, 3), ran.err)  # so small a model is sometimes refused
        self.assertRegex(ran.err, "(?s)1/3.*2/3.*3/3.*\n +ollama\n.*importing it into Ollama")
        self.assertTrue((self.folder / "empty/mirror-bot/ollama/bin/ollama").exists())

    def test_on_a_terminal_it_drives(self):
        terminal = Terminal(self, program="scripts/local_model.py", MIRROR_LAYERS="steer")
        terminal.expect("[a]pprove", seconds=600)
        terminal.type("q")
        self.assertEqual(terminal.exit_code(), 0)

    def test_serve_prints_working_settings_and_stops_its_server(self):
        process = self.spawn("serve", program="scripts/local_model.py")
        settings = dict(process.stdout.readline().strip().removeprefix("export ").split("=") for _ in range(4))
        self.ok("propose", **settings)
        process.send_signal(signal.SIGTERM)
        finish(process)
        with self.assertRaises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", urlsplit(settings["MIRROR_BASE_URL"]).port))
