"""Replies that arrive as a stream of events."""

import json
import os
import random
import threading
from contextlib import suppress
from unittest import mock

from fake_model import Http, Raw
from fake_providers import KEY, Says, as_bytes, streaming
from shop import note
from support import Case, wait_for

from model.native_support import NativeCase, noting

from mirrorbot import Interrupted
from mirrorbot.lib.settings import Settings
from mirrorbot.model.client import Client


class OnEachRoute(NativeCase):
    def test_words_are_shown_as_they_come_without_reasoning_or_a_key(self):
        for _ in self.with_each():
            shown = []
            self.provider.script.append(Says(f"<think>secret</think>The key is {KEY}, ça va ✓"))
            item = self.bot().propose(on_text=shown.append)["pending"]
            self.assertEqual(["".join(shown), item["command"]["text"]], ["The key is [key], ça va ✓"] * 2)

    def test_a_stream_that_breaks_off_or_loses_an_event_gives_no_item(self):
        chance = random.Random(1)
        for _ in self.with_each():
            data = as_bytes(self.provider.events(noting("a", "b", text="Two."), "seal"))
            end = max(
                map(data.find, (b'"finish_reason": "stop"', b"event: response.completed", b"event: message_stop"))
            )
            for broken in (*(data[: chance.randrange(end)] for _ in range(4)), data.replace(b'"note"', b'"note', 1)):
                ran = self.says(streaming(broken, chance))
                self.assert_fails(ran, 1, "broke off")
                self.assertIsNone(ran.json["pending"])

    def test_text_with_no_finish_reason_and_no_usage_counts_as_broken_off(self):
        self.use("groq")
        data = as_bytes(self.provider.events(Says("I did not manage"), "seal")[:-2])
        self.assert_fails(self.says(streaming(data, random.Random(0))), 1, "broke off")

    def test_events_may_have_other_line_ends_comments_and_several_lines(self):
        for _ in self.with_each():
            data = as_bytes(self.provider.events(noting("a"), "seal")).replace(b', "', b',\ndata: "')
            data = b"\xef\xbb\xbf" + data.replace(b"\n\n", b"\n\n: wait\n\n").replace(b"\n", b"\r\n")
            self.assertEqual(self.proposes(streaming(data, random.Random(2)))["command"], note("a"))

    def test_an_error_inside_a_stream_is_named_and_an_overload_is_retried(self):
        def failing(name, message):
            error = {"type": "error", "error": {"message": message}}
            event = {"type": "error", "message": message} if name == "openai" else error
            start = self.provider.events(Says(), "seal")[:1]
            return streaming(as_bytes([*start, event]), random.Random(0))

        for name in self.with_each():
            self.assert_fails(self.says(failing(name, "something odd")), 1, "something odd")
            self.proposes(failing(name, "Overloaded"), noting("a"))

    def test_cancelling_hangs_up_in_mid_reply_and_leaves_nothing(self):
        self.use("anthropic")
        cancel, has_hung_up = threading.Event(), threading.Event()

        def act(handler):
            data = as_bytes(self.provider.events(noting("a", text="Wait."), "seal"))
            with suppress(ConnectionError):  # the client may hang up before the last piece is written
                streaming(data[: data.index(b"tool_use")], random.Random(0)).act(handler)
                handler.rfile.read()
            has_hung_up.set()

        self.provider.script.append(Raw(act))
        before = self.bot().request()
        with self.assertRaises(Interrupted):
            self.bot().propose(cancel, on_text=lambda piece: cancel.set())
        self.assertEqual((has_hung_up.wait(10), self.status()["pending"], self.bot().request()), (True, None, before))

    def test_a_server_that_refuses_to_stream_is_asked_without(self):
        self.propose(Http(400, {"error": "response_format does not support streaming"}), note("a"))
        self.assertEqual(["stream" in json.loads(each.data) for each in self.model.requests], [True, False])


class InAChat(Case):
    layers = "team"

    def will_stream(self, *chunks):
        """A chunk is a piece of text, a whole event, or a function that the server calls before it goes on."""

        def stream(handler):
            handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            for chunk in chunks:
                if callable(chunk):
                    chunk()
                    continue
                body = chunk if isinstance(chunk, dict) else {"choices": [{"delta": {"content": chunk}}]}
                handler.wfile.write(f"data: {json.dumps(body)}\n\n".encode())
            handler.wfile.write(b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\n')
            handler.wfile.write(b"data: [DONE]\n\n")

        self.model.will_say(Raw(stream))

    def chat(self, *chunks, **env):
        self.will_stream(*chunks)
        return self.cli("chat", "Hi", **env)

    def test_a_reply_that_keeps_coming_may_take_longer_than_the_timeout(self):
        clock = mock.Mock(return_value=0)
        for module in ("client", "transport"):
            self.patch(mock.patch(f"mirrorbot.model.{module}.time", monotonic=clock))
        self.patch(mock.patch("mirrorbot.model.transport.WATCH_SECONDS", 0.001))

        def let_a_minute_pass(text):
            clock.return_value += 60
            readings = clock.call_count
            wait_for(lambda: clock.call_count > readings + 1)  # until the deadline has been checked

        self.will_stream(*"abc")
        client = Client(Settings({**os.environ, "MIRROR_TIMEOUT": "100"}))
        reply = client.send({"model": "m", "messages": []}, on_text=let_a_minute_pass)
        self.assertEqual((reply.text(), clock.return_value), ("abc", 180))

    def test_a_stream_that_falls_silent_times_out(self):
        test_is_over = threading.Event()
        self.addCleanup(test_is_over.set)
        self.assert_fails(self.chat("a", lambda: test_is_over.wait(20), MIRROR_TIMEOUT="0.2"), 1, "MIRROR_TIMEOUT")

    def test_reasoning_is_neither_shown_nor_kept(self):
        self.assertEqual(self.chat("<th", "ink>hm</th", "ink>\n", "Yes", "."), (0, "Yes.\n", ""))
        self.chat("Again")
        self.assertEqual(self.model.last["messages"][-2], {"role": "assistant", "content": "Yes."})

    def test_an_overload_is_retried_unless_words_have_been_shown(self):
        overload = {"error": {"message": "Overloaded"}}
        self.model.default = "Second try"
        self.assertEqual(self.chat(overload)[:2], (0, "Second try\n"))
        self.assert_fails(self.chat("Half", overload), 1, "Overloaded")
