"""What is sent, and what each failure of the API becomes."""

import email.utils
import os
import signal
import socket
import time
from unittest import mock

from fake_model import FakeModel, Http, Raw
from support import LEFT, Case, HeldReply, finish, posix_only

from mirrorbot.lib import errors
from mirrorbot.lib.settings import Settings
from mirrorbot.model import listing
from mirrorbot.model.client import Client
from mirrorbot.model.model_calls import ModelCalls

KEY = "xai-0123456789abcdef"


def raw_response(data):
    return Raw(lambda handler: handler.wfile.write(data))


NOT_RETRIED = (
    (Http(400, {"code": "invalid-argument", "error": f"Incorrect API key provided: {KEY}"}), "check XAI_API_KEY"),
    (Http(401, b""), "key was not accepted"),
    (Http(403, {"error": "Your team has used all available credits"}), "no credit"),
    (Http(429, {"error": "Your team has reached its monthly spending limit"}), "no credit"),
    (Http(429, {"error": {"message": "You exceeded your current quota"}}), "no credit"),
    (Http(429, {"error": "Too many requests: 0/0"}), "limit is zero"),
    (Http(400, {"error": "Model not found: grok-9"}), "MIRROR_MODEL"),
    (Http(404, {"object": "error", "message": "The model `x` does not exist."}), "MIRROR_MODEL"),
    (Http(404, {"error": {"message": 'model "llama3.2-vision" not found, try pulling it first'}}), "MIRROR_MODEL"),
    (Http(404, {"error": "Model not found: grok-2-vision"}), "MIRROR_MODEL"),
    (Http(404, {"error": "The model `gpt-4-vision-preview` does not exist"}), "MIRROR_MODEL"),
    (Http(400, {"error": "'response_format.type' must be 'json_schema'"}), "MIRROR_FORMAT"),
    (Http(400, {"error": "Invalid reasoning effort"}), "MIRROR_REASONING"),
    (Http(404, {"error": {"type": "not_found_error", "message": "model: claude-9"}}), "MIRROR_MODEL"),
    (Http(404, {"error": {"message": "No endpoints found for a/b.", "code": 404}}), "MIRROR_MODEL"),
    (Http(404, {"error": {"message": "No.", "code": "DeploymentNotFound"}}), "MIRROR_MODEL"),
    (Http(400, {"error": {"message": "Lower max_tokens.", "code": "context_length_exceeded"}}), "too long"),
    (Http(400, {"error": {"message": "Please reduce the length of the messages."}}), "too long"),
    (Http(500, {"error": {"message": "the request exceeds the available context size"}}), "too long"),
    (Http(400, {"error": "'max_tokens' is too large: 16384. The maximum context length is 8192"}), "MIRROR_MAX_TOKENS"),
    (Http(400, {"error": "input length and `max_tokens` exceed context limit: 190000 + 16384 > 200000"}), "too long"),
    (Http(400, {"error": "Invalid request: Your request exceeded model token limit: 262144"}), "too long"),
    (
        Http(429, {"error": "Request too large for m on tokens per min (TPM): Limit 30000, Requested 36055."}),
        "too long",
    ),
    (Http(429, {"error": "Request too large for m on tokens per min (TPM): Limit 0, Requested 36."}), "limit is zero"),
    (Http(413, b"<html>"), "too long"),
    (
        Http(400, {"error": {"message": "Provider error", "metadata": {"raw": '{"error":"prompt is too long"}'}}}),
        "long",
    ),
    (Http(503, {"error": "busy"}, [("x-should-retry", "false")]), "try again later"),
    (Http(404, b"404 page not found"), "/v1"),
    (Http(403, b"<!DOCTYPE html><title>Blocked</title>"), "web page"),
    (Http(200, b"<html>Sign in</html>"), "web page"),
    (Http(200, {"error": "Unexpected endpoint\x1b[2J\nsecond line"}), "Unexpected endpoint\\u001b[2J second"),
    (Http(200, {"choices": [{"finish_reason": "error", "message": {"content": '{"cmd":"left"}'}}]}), "reported an"),
    (Http(200, {"hello": 1}), "not a chat completion"),
    (Http(200, b'{"choices":[{"mess'), "cut off"),
    (Http(200, b" " * (4 * 1024 * 1024 + 1)), "over 4 MiB"),
    (raw_response(b"HTTP/1.0 200 OK\r\n\r\n" + b" " * (4 * 1024 * 1024 + 1)), "over 4 MiB"),
    (raw_response(b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"choices":[]}'), "cut off"),
    (raw_response(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\n{"), "cut off"),
    (raw_response(b""), "cut off"),
    (raw_response(b"SSH-2.0\r\n"), "does not speak HTTP"),
)


class Failures(Case):
    def setUp(self):
        super().setUp()
        os.environ["XAI_API_KEY"] = KEY
        self.pauses = self.patch(mock.patch("mirrorbot.model.client.time", monotonic=time.monotonic)).sleep

    def test_a_permanent_failure_is_one_line_is_not_retried_and_changes_nothing(self):
        self.do(LEFT)
        before = self.files()
        for count, (response, cause) in enumerate(NOT_RETRIED, 2):
            with self.subTest(cause=cause):
                ran = self.try_propose(response)
                self.assert_fails(ran, 1, cause)
                self.assertNotIn(KEY, ran.err)
                self.assertEqual((len(self.model.requests), self.files()), (count, before))

    def test_rate_limits_and_outages_are_retried_twice(self):
        self.propose(Http(429, {"error": "slow down"}, [("Retry-After", 7)]), Http(522, b"<html>"), LEFT)
        self.assertEqual(self.pauses.call_args_list[0], mock.call(7))
        self.ok("deny")
        self.model.default = Http(429, {"error": "Too many requests"})
        self.assert_fails(self.cli("propose"), 1, "rate limit")
        self.assertEqual(len(self.model.requests), 6)

    def test_the_server_says_whether_and_when_to_retry(self):
        now = self.patch(mock.patch("time.time", return_value=float(int(time.time())))).return_value
        in_a_minute = email.utils.formatdate(now + 60, usegmt=True)
        for response, least, most in (
            (Http(429, b"", [("retry-after-ms", "1500"), ("Retry-After", 9)]), 1.5, 1.5),
            (Http(503, b"", [("Retry-After", "2.5")]), 2.5, 2.5),
            (Http(503, b"", [("Retry-After", in_a_minute)]), 60, 60),
            (Http(503, b"", [("Retry-After", "nan")]), 0.4, 0.6),
            *((Http(status, b""), 0.4, 0.6) for status in (408, 409)),
            (Http(400, b"", [("x-should-retry", "true")]), 0.4, 0.6),
            (Http(200, {"error": {"type": "overloaded_error", "message": "Overloaded"}}), 0.4, 0.6),
            (Http(200, {"error": {"code": 502, "message": "Provider returned error"}}), 0.4, 0.6),
        ):
            with self.subTest(response):
                self.pauses.reset_mock()
                self.propose(response, LEFT)
                self.ok("deny")
                self.assertTrue(least <= self.pauses.call_args.args[0] <= most, self.pauses.call_args)

    def test_no_retry_that_would_pass_the_deadline(self):
        self.assert_fails(self.try_propose(Http(503, b"", [("Retry-After", 9999)])), 1, "try again later")
        self.pauses.assert_not_called()

    def test_a_refused_connection_is_retried_twice(self):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            ran = self.cli("propose", MIRROR_BASE_URL=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        self.assert_fails(ran, 1, "cannot connect", "MIRROR_BASE_URL")
        self.assertEqual((self.pauses.call_count, self.files()), (2, {}))

    def test_a_body_that_trickles_in_times_out_and_is_not_retried(self):
        def drip(handler):
            handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n")
            for _ in range(500):
                handler.wfile.write(b" ")
                time.sleep(0.02)

        self.assert_fails(self.try_propose(Raw(drip), MIRROR_TIMEOUT="0.2"), 1, "MIRROR_TIMEOUT")
        self.pauses.assert_not_called()

    def test_neither_a_redirect_nor_a_proxy_gets_the_key(self):
        other = FakeModel()
        self.addCleanup(other.stop)
        for status in (302, 307):
            self.assert_fails(self.try_propose(Http(status, b"", [("Location", other.url)])), 1, "redirects")
        self.propose(LEFT, http_proxy=other.url.removesuffix("/v1"))
        self.assertEqual((other.requests, other.gets), ([], []))  # a 302 would be followed with a GET

    def test_an_echoed_key_reaches_no_file(self):
        self.assertNotIn(KEY, self.try_propose(f"your key is {KEY}").err)
        self.assertIn("[key]", self.log()[0])
        escaped = Http(401, b'{"error":"bad key \\u0078%s"}' % KEY[1:].encode())
        self.assert_fails(self.try_propose(escaped), 1, "bad key [key]")
        written = b"".join(path.read_bytes() for path in self.home.rglob("*") if path.is_file())
        self.assertNotIn(KEY.encode(), written)

    @posix_only
    def test_ctrl_c_leaves_a_clean_state(self):
        self.model.will_say(held := HeldReply(LEFT))
        process = self.spawn("propose")
        self.assertTrue(held.asked.wait(20))
        process.send_signal(signal.SIGINT)
        self.assert_fails(finish(process), 130, "interrupted")
        held.released.set()
        self.assertEqual(self.files(), {})
        self.propose(LEFT)


class Listing(Case):
    def test_every_page_is_read_and_only_chat_models_count(self):
        def page(*ids, more=True):
            return Http(200, {"data": [{"id": id} for id in ids], "has_more": more, "last_id": ids[-1]})

        for cursor in ("after_id", "after"):
            self.model.listings = {
                "/v1/models": page("a", "whisper-1"),
                f"/v1/models?{cursor}=whisper-1": page("tts-1", "dall-e-3", "omni-moderation-latest", "b/c"),
                f"/v1/models?{cursor}=b%2Fc": page("gpt-realtime", "olive", more=False),
            }
            found = listing.by_name(listing.entries(Client(Settings(os.environ))))
            self.assertEqual(list(found), ["a", "b/c", "olive"])


class Sending(Case):
    def test_headers(self):
        os.environ["XAI_API_KEY"] = f" {KEY}\r\n"
        self.do(LEFT, LEFT)
        self.new_home()
        self.do(LEFT)
        first, second, elsewhere = (request.headers for request in self.model.requests)
        self.assertEqual(self.model.requests[0].path, "/v1/chat/completions")
        self.assertEqual((first["Authorization"], first["Content-Type"]), (f"Bearer {KEY}", "application/json"))
        self.assertRegex(first["User-Agent"], r"^mirror-bot/\d")
        self.assertEqual(first["x-grok-conv-id"], second["x-grok-conv-id"])
        self.assertNotEqual(first["x-grok-conv-id"], elsewhere["x-grok-conv-id"])


class WebSearch(Case):
    def test_a_search_that_fails_but_is_billed_is_counted_and_not_sent_again(self):
        os.environ["MIRROR_PRICES"] = "m=10/10"
        context = mock.Mock(settings=self.bot().settings)
        context.call.return_value = None  # no hook sets a budget
        usage = {"input_tokens": 900, "output_tokens": 100}
        self.model.will_say(Http(200, {"error": {"code": "server_error"}, "output": [], "usage": usage}))
        with self.assertRaisesRegex(errors.Failed, "server_error"):
            ModelCalls(context, self.fail, None).search({"model": "m", "input": []}, "search")
        context.count_usage.assert_called_once()
        (counted,), tag = context.count_usage.call_args.args
        self.assertEqual((counted["prompt"], counted["total"], counted["usd"], tag), (900, 1000, 0.01, "search"))
        self.assertEqual(len(self.model.requests), 1)
