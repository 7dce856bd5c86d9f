"""The web layer's HTTP API and its guards."""

import os
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from fake_model import Http
from support import LEFT, HeldReply, batch, finish, forward, posix_only, talk
from web_support import TOKEN, WebCase


class Routes(WebCase):
    def test_propose_approve_and_deny_answer_with_the_right_status_codes(self):
        self.serve()
        self.model.will_say(Http(401, b""), "nonsense", forward(2))
        self.assertEqual([self.request("/api/propose", {}).status for _ in range(4)], [500, 422, 200, 409])
        self.assertEqual(self.request("/api/status").json, self.status())
        item = self.status()["pending"]
        for route in ("/api/approve", "/api/deny"):
            for body in ({}, {"id": None}, {"id": ""}, [], b"{", {"id": item["id"], "yes": True}):
                self.assertEqual(self.request(route, body).status, 400, body)
            stale = self.request(route, {"id": "000000"})
            self.assertEqual((stale.status, stale.json["pending"]), (409, item))
        self.assert_fails(self.cli("approve"), 4, "came from the page")
        self.assertEqual(self.request("/api/approve", {"id": item["id"]}).json["position"], [0, 2])

    def test_an_edit_a_denial_and_a_message_show_on_the_page(self):
        self.serve()
        edited = self.request("/api/edit", {"id": self.propose(LEFT)["id"], "command": forward(3)}).json["pending"]
        self.assertEqual(self.request("/api/page").json["scene"]["path"], [[0, 1], [0, 2]])
        self.request("/api/deny", {"id": edited["id"], "reason": 'too "far" event=approved'})
        self.request("/api/say", {"text": "hello"})
        page = self.request("/api/page").json
        self.assertEqual([(each["event"], each["n"]) for each in page["decisions"]], [("denied", "3")])
        self.assertEqual(page["status"]["unsent"], [page["decisions"][0]["reason"], "hello"])

    def test_an_approval_can_skip_calls(self):
        self.serve()
        self.ok("task", "Go.")
        named = {"id": self.propose(batch(LEFT, forward()))["id"]}
        self.assertEqual(
            [self.request("/api/approve", {**named, "skip": bad}).status for bad in ("1", [3])], [400, 400]
        )
        self.assertEqual(self.request("/api/approve", {**named, "skip": [1]}).json["position"], [0, 1])

    def test_a_message_can_reopen_a_finished_task(self):
        self.serve()
        self.ok("task", "Go.")
        self.do(talk("done"))
        self.assertIsNone(self.request("/api/say", {"text": "again", "reopen": True}).json["task"]["outcome"])

    def test_an_unknown_outcome_can_be_resolved(self):
        self.add_layer("def step(s, d): s.outside(); 1 / 0")
        self.serve()
        named = {"id": self.propose(forward())["id"]}
        self.assertEqual(self.request("/api/approve", named).status, 409)
        self.assertEqual(self.request("/api/resolve", {**named, "outcome": "ran", "at": [1, 1]}).status, 400)
        self.assertEqual(self.request("/api/resolve", {**named, "outcome": "ran", "at": [9, 9, "N"]}).status, 400)
        self.assertEqual(self.request("/api/resolve", {"id": "000000", "outcome": "ran"}).status, 409)
        self.assertEqual(self.request("/api/resolve", {**named, "outcome": "ran"}).json["position"], [0, 1])

    def test_it_offers_only_what_the_layers_have(self):
        os.environ["MIRROR_LAYERS"] = "web"
        self.serve()
        self.assertEqual(self.request("/api/page").json["actions"], ["propose", "approve", "deny", "resolve"])
        for route in ("/api/say", "/api/serve", "/api/close"):
            self.assertEqual(self.request(route, {}).status, 404)
        self.assertEqual(self.cli("serve", MIRROR_LAYERS="none").code, 2)

    def test_a_stalled_client_or_a_slow_model_does_not_block_other_requests(self):
        self.serve()
        self.model.will_say(held := HeldReply(LEFT))
        with socket.create_connection(("127.0.0.1", self.port)) as stalled, ThreadPoolExecutor() as pool:
            stalled.sendall(b"GET /api/sta")
            asking = pool.submit(self.request, "/api/propose", {})
            held.asked.wait(20)
            self.assertEqual((self.request("/api/say", {"text": "hi"}).status, asking.done()), (200, False))
            held.released.set()


class Guards(WebCase):
    def setUp(self):
        super().setUp()
        self.serve("robot.example", "proxy.example:8443")

    def test_everything_needs_the_token(self):
        for token in (None, "wrong", "é"):
            for path in ("/", "/?token=wrong", "/app.js", "/api/status", "/api/ui/view", f"/api/status?token={TOKEN}"):
                self.assertEqual(self.request(path, token=token).status, 401)
            for path in ("/api/propose", "/api/ui/ask", "/base.css"):
                self.assertEqual(self.request(path, {}, token=token).status, 401)
        self.assertEqual(self.model.requests, [])

    def test_the_sign_in_says_why_it_shows(self):
        stale = {"Cookie": f"mirror_{self.port}=1.ab"}
        pages = [self.request(path, token=None, **more) for path, more in (("/", {}), ("/?token=x", {}), ("/", stale))]
        said = [(b"is not this server's" in page.data, b"has lapsed" in page.data) for page in pages]
        self.assertEqual(said, [(False, False), (True, False), (False, True)])
        self.assertEqual(self.request("/base.css", token=None).status, 200)

    def test_the_cookie_lasts_twelve_hours_and_is_not_the_token(self):
        header = self.request(f"/?token={TOKEN}", token=None).headers["Set-Cookie"]
        self.assertRegex(header, "Max-Age=43200.*HttpOnly; SameSite=Strict")
        cookie = header.partition(";")[0]
        self.assertNotIn(TOKEN, cookie)
        self.assertEqual(self.request("/api/status", token=None, Cookie=f"a=b; {cookie}").status, 200)
        self.assertEqual(self.request("/api/status", token=None, Cookie=cookie.replace("=", "=9")).status, 401)
        self.assertEqual(
            self.request("/api/propose", {}, token=None, Cookie=cookie, Content_Type="text/plain").status, 415
        )
        with mock.patch("time.time", return_value=time.time() + 43201):
            self.assertEqual(self.request("/api/status", token=None, Cookie=cookie).status, 401)

    def test_only_known_hosts_and_origins_are_accepted(self):
        for headers, status in (
            ({"Host": "other.example"}, 403),
            ({"Host": "localhost.other.example"}, 403),
            ({"Origin": "https://other.example"}, 403),
            ({"Origin": "https://proxy.example:8443"}, 200),
            ({"Origin": "null"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": f"http://localhost:{self.port}"}, 200),
            ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
            ({"Host": "Robot.example", "Origin": "https://robot.example"}, 200),
            ({"Origin": "https://robot.example"}, 200),
        ):
            self.assertEqual(self.request("/api/status", **headers).status, status, headers)

    def test_the_page_has_a_security_policy_and_only_its_own_files_are_served(self):
        page = self.request("/")
        self.assertRegex(page.headers["Content-Security-Policy"], "default-src 'none'.*frame-ancestors 'none'")
        names = re.findall(r'(?:href|src)="([^"]+)"', page.data.decode())
        self.assertIn("app.js", names)
        for name in names:
            self.assertEqual(self.request(f"/{name}").status, 200, name)
        self.assertEqual(self.request("/../server.py").status, 404)

    def test_a_body_over_the_size_limit_is_refused(self):
        self.assertEqual(self.request("/api/say", b" " * (1024 * 1024 + 1)).status, 413)


class Serving(WebCase):
    @posix_only
    def test_the_printed_link_works_until_ctrl_c(self):
        process = self.spawn("serve", "--port", 0)
        port, path = re.fullmatch(
            r"open http://127\.0\.0\.1:(\d+)(/\?token=\S{32})\n", process.stdout.readline()
        ).groups()
        self.port = int(port)
        self.assertEqual(self.request(path, token=None).status, 200)
        self.assert_fails(self.cli("serve", "--port", port), 1, "--port")
        process.send_signal(signal.SIGINT)
        ran = finish(process)
        self.assertEqual((ran.code, ran.err), (0, ""))

    def test_it_warns_when_it_is_not_on_loopback(self):
        self.patch(mock.patch("socketserver.TCPServer.server_bind"))  # so nothing really listens
        self.patch(mock.patch("socketserver.TCPServer.server_activate"))
        self.patch(mock.patch("socketserver.BaseServer.serve_forever"))
        ran = self.ok("serve", "--host", "0.0.0.0", MIRROR_WEB_TOKEN=TOKEN)
        self.assertIn("plain HTTP", ran.err)
        self.assertNotIn(TOKEN, ran.out)
