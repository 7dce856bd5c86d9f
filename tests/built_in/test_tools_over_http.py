"""MCP servers over Streamable HTTP."""

import json
import os
import socket

from fake_http_mcp import FakeHttpMcp
from support import LEFT, thorough

from built_in.test_tools import ToolsCase, offer_and_approve, write

from mirrorbot.lib import errors


class OverHttp(ToolsCase):
    def use_server(self, entry):
        self.write("home/mcp.json", json.dumps({"mcpServers": {"fs": entry}}))

    def start_and_trust(self, protocol, key="url", ending=""):
        os.environ["TOKEN"] = "t0ken"
        self.server = FakeHttpMcp(self, protocol)
        entry = {
            key: self.server.url + ending,
            "headers": {"Authorization": "Bearer ${env:TOKEN}"},
            "allow": ["write", "odd"],
        }
        self.use_server(entry)
        self.assertIn("your variable TOKEN, for its header Authorization", self.ok("tools", "--trust").out)
        self.assertEqual(self.server.seen, [])

    def test_the_modern_protocol_repeats_the_method_the_tool_and_marked_arguments_in_headers(self):
        self.start_and_trust("modern", "serverUrl", "/")
        self.assertIn("wrote gr\u00fc\u00df", self.do(write("gr\u00fc\u00df"))["result"])
        names = ("Authorization", "MCP-Protocol-Version", "Mcp-Method", "Mcp-Name", "Mcp-Param-Text")
        self.assertEqual(
            [self.server.calls[0][name] for name in names],
            ["Bearer t0ken", "2026-07-28", "tools/call", "write", "=?base64?Z3LDvMOf?="],
        )
        self.assertIn("cannot be a header's name", self.ok("tools").out)

    def test_the_legacy_protocol_keeps_a_session_and_gets_another_when_it_ends(self):
        self.start_and_trust("legacy", "httpUrl")
        with self.bot(warn=lambda text: None) as bot:
            id = bot.offer(write())["pending"]["id"]
            self.server.session = "second"
            self.assertIn("wrote hello", bot.approve(id)["result"])
        (call,) = self.server.calls
        self.assertEqual((call["Mcp-Session-Id"], call["MCP-Protocol-Version"]), ("second", "2025-06-18"))
        # The message with no method is the answer to the server's ping.
        self.assertEqual([method for method, _ in self.server.seen[-2:]], [None, "DELETE"])

    def test_a_call_is_never_resent_and_only_a_clear_refusal_is_a_known_failure(self):
        for protocol in ("modern", "legacy"):
            self.start_and_trust(protocol)
            bot = self.bot(warn=lambda text: None)
            for text in ("cut", "500"):
                self.assertRaises(errors.OutcomeUnknown, offer_and_approve, bot, write(text))
                bot.resolve("ran")
            self.assertRaisesRegex(errors.Failed, "not made.*429", offer_and_approve, bot, write("429"))
            self.assertEqual(len(self.server.calls), 3)

    def test_a_stream_that_ends_after_an_event_with_an_id_is_resumed(self):
        self.start_and_trust("legacy")
        self.server.resumptions = [(200, b"id: 2\ndata:\n\nid: 3\ndata: {"), (503, b""), (200, b"data: ANSWER\n\n")]
        self.assertIn("wrote paused", self.do(write("paused"))["result"])
        resumed = [headers["Last-Event-ID"] for method, headers in self.server.seen if method == "GET"]
        self.assertEqual((resumed, len(self.server.calls)), (["1", "2", "2"], 1))
        self.propose(write("paused"))
        self.assertEqual(self.cli("approve").code, 5)

    @thorough
    def test_a_result_over_the_limit_is_cut_and_its_outcome_known(self):
        for protocol in ("modern", "legacy"):
            self.start_and_trust(protocol)
            self.assertRegex(self.do(write("huge"))["last"]["calls"][0]["output"], "^.the result is over 32 MiB.*\nxxx")

    def test_the_old_transport_oauth_and_a_redirect_are_named(self):
        self.start_and_trust("sse")
        self.assert_fails(self.cli("propose"), 1, "old SSE transport")
        self.server.refusal = 401
        self.assert_fails(self.cli("propose"), 1, "OAuth is not supported")
        self.server.refusal = 302
        self.assert_fails(self.cli("propose"), 1, "redirect")

    def test_a_server_that_is_down_is_named(self):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))  # it never listens, so connections are refused
            self.use_server({"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp", "allow": ["write"]})
            self.ok("tools", "--trust")
            self.assert_fails(self.cli("propose"), 1, "cannot be reached")

    def test_a_remote_entry_with_no_allow_changes_nothing(self):
        server = FakeHttpMcp(self, "modern")
        self.use_server({"type": "http", "url": server.url})
        self.assertEqual((self.do(LEFT)["heading"], server.seen), ("W", []))
