"""`proxy`, as a real process between a minimal MCP client and a fake server."""

import base64
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from fake_providers import PNG
from mcp_client import MODERN, Client, text_of
from support import LEFT, ROOT, posix_only, thorough, wait_for

from built_in.test_tools import ToolsCase


class ProxyCase(ToolsCase):
    def wrap(self, *flags, mode="legacy", **more):
        """Start a proxy in front of the fake server, and return its client."""
        return Client(self, *flags, "--", sys.executable, *self.server_arguments(mode), **more)

    def wait_for_items(self, count=1):
        """Wait until the inbox has exactly this many items, and return them."""
        bot = self.bot()
        wait_for(lambda: len(bot.inbox()["inbox"]) == count)
        return bot.inbox()["inbox"]

    def waiting_id(self):
        return self.wait_for_items()[0]["id"]


class WrappedServer(ProxyCase):
    def test_a_call_waits_for_approval_and_a_repeat_of_it_needs_a_new_decision(self):
        client = self.wrap()
        self.assertIn("Be brief.", client.greeting["instructions"])
        call = client.call("write", text="rows")
        (item,) = self.wait_for_items()
        self.assertEqual((item["from"], item["text"]), ("proxy for tester", "fake.write text=rows"))
        self.assertEqual((client.ask("ping")["result"], self.noted("calls")), ({}, []))
        self.assertEqual([each["name"] for each in client.ask("tools/list")["result"]["tools"]], ["hidden", "write"])
        self.assert_fails(self.cli("approve"), 4, "nothing pending", "`inbox` lists 1")
        self.assertIn("| 2 rows", self.ok("approve", item["id"][:6]).out)
        sent = {
            "content": [{"type": "text", "text": "2 rows"}],
            "structuredContent": {"rows": [2, 7]},
            "_meta": {"a": 1},
        }
        self.assertEqual(client.answer(call)["result"], sent)
        again = client.call("write", text="rows")
        self.assertRegex(self.wait_for_items()[0]["text"], rf"already ran at \d{{4}}-.*, as {item['id']}")
        self.ok("deny", self.waiting_id(), "--reason", "once is enough")
        self.assertRegex(text_of(client.answer(again)), "nothing ran.*once is enough")
        self.assertEqual((client.answer(again)["result"]["isError"], len(self.noted("calls"))), (True, 1))
        self.assertRegex(self.ok("log", item["id"]).out, "(?s)proposed by proxy for tester.*through the command line")
        self.assertEqual((self.status()["last"], self.status()["unsent"], self.model.requests), (None, [], []))

    def test_the_server_gets_the_proxys_environment_without_the_api_key(self):
        self.wrap(XAI_API_KEY="xai-0123456789", FOR_THE_SERVER="yes").ask("tools/list")
        env = self.noted("starts")[0]["env"]
        self.assertEqual((env["FOR_THE_SERVER"], "XAI_API_KEY" in env), ("yes", False))

    def test_a_retry_joins_the_waiting_item_or_gets_its_answer_once_even_from_the_next_proxy(self):
        client = self.wrap("--hold", 0)
        answer = client.answer(client.call("write", text="a"))
        self.assertIn(f"waiting for a person's approval, as {self.waiting_id()}", text_of(answer))
        self.assertIn("joined", text_of(client.answer(client.call("write", text="a"))))
        self.ok("approve", self.waiting_id())
        self.assertEqual(client.close(), 0)
        stranger, client = self.wrap("--hold", 0, DB="another"), self.wrap("--hold", 0)
        self.assertIn("waiting", text_of(stranger.answer(stranger.call("write", text="a"))))
        self.assertEqual(text_of(client.answer(client.call("write", text="a"))), "wrote a")
        self.assertIn("waiting", text_of(client.answer(client.call("write", text="a"))))
        self.assertEqual((len(self.wait_for_items(2)), self.noted("calls")), (2, [{"text": "a"}]))

    def test_two_identical_calls_share_one_item_and_both_get_its_answer(self):
        client = self.wrap(mode="modern", name=None)
        first = client.call("write", {**MODERN, "progressToken": 0}, text="a")
        id = self.waiting_id()
        second = client.call("write", {**MODERN, "progressToken": "b"}, text="a")
        wait_for(lambda: len(client.received) == 2)
        self.assertEqual([each["params"]["progressToken"] for each in client.received], [0, "b"])
        self.ok("approve", id)
        self.assertEqual(
            (text_of(client.answer(first)), client.answer(first)["result"]["resultType"]), ("wrote a", "complete")
        )
        self.assertRegex(text_of(client.answer(second)), "wrote a\n.*joined")
        self.assertEqual(self.noted("calls"), [{"text": "a"}])

    def test_a_cancelled_call_gets_no_answer_and_is_withdrawn_when_the_client_leaves(self):
        client = self.wrap(mode="modern", name=None)
        client.cancel(call := client.call("write", MODERN, text="b"))
        wait_for(lambda: "no longer awaited" in self.ok("inbox").out)
        id = self.waiting_id()
        self.assertEqual((client.close(), self.wait_for_items(0), self.noted("calls")), (0, [], []))
        self.assertNotIn(call, [each.get("id") for each in client.received])
        self.assertEqual((self.bot().log(id)[0]["decision"], self.cli("approve", id).code), ("withdrawn", 4))

    def test_a_call_that_was_running_when_the_proxy_died_is_refused_until_it_is_resolved(self):
        client = self.wrap()
        client.call("write", text="wait")
        running = self.waiting_id()
        client.call("write", text="never")
        (orphan,) = {each["id"] for each in self.wait_for_items(2)} - {running}
        with ThreadPoolExecutor() as pool:
            approving = pool.submit(self.bot().approve, running)
            wait_for(lambda: self.noted("calls"))
            self.assertEqual(self.bot().log(running)[0]["outcome"], "running")
            self.assertEqual(len(client.ask("tools/list")["result"]["tools"]), 2)
            self.do(LEFT)  # the home is free meanwhile
            second = self.wrap()
            self.assertIn(f"is running, as {running}", text_of(second.answer(second.call("write", text="wait"))))
            client.kill()
        self.assertEqual(approving.exception().exit_code, 5)
        (entry,) = self.bot().log(orphan)
        self.assertEqual((entry["decision"], entry["reason"]), ("withdrawn", "the process that offered it has ended"))
        self.assertIn(orphan, self.ok("log").out)
        self.assert_fails(self.cli("approve", orphan), 4, "withdrawn")
        self.assertIn(f"`--id {running}`", self.ok("inbox").out)
        self.ok("reset")
        client = self.wrap()
        self.assertIn("unknown whether", text_of(client.answer(client.call("write", text="wait"))))
        self.ok("resolve", "ran", "--id", running)
        client.call("write", text="wait")
        self.assertIn("already ran", self.wait_for_items()[0]["text"])
        self.assertEqual((self.noted("calls"), self.bot().log(running)[0]["outcome"]), ([{"text": "wait"}], "done"))

    @thorough
    def test_the_client_is_told_of_a_servers_error_its_new_tools_and_its_crash(self):
        client = self.wrap()
        for text, code, words in (
            ("reject", 1, '"error": {"code": -32602'),
            ("grow", 0, "wrote"),
            ("crash", 5, "unknown whether"),
        ):
            call = client.call("write", text=text)
            self.assertEqual(self.cli("approve", self.waiting_id()).code, code)
            self.assertIn(words, json.dumps(client.answer(call)))
        self.assertIn("notifications/tools/list_changed", [each.get("method") for each in client.received])
        self.assertIn("is refused", text_of(client.answer(client.call("write", text="crash"))))
        client.call("write", text="other")
        self.ok("approve", self.waiting_id())

    @thorough
    def test_bad_messages_get_errors_and_make_no_item(self):
        client = self.wrap("--hold", 0)
        self.assertIn("did you mean dryRun", text_of(client.answer(client.call("write", text="a", dry_run=True))))
        self.assertEqual(client.answer(client.call("absent"))["error"]["code"], -32602)
        self.assertEqual(client.ask("resources/list")["error"]["code"], -32601)
        self.assertEqual(client.ask("ping", _meta=dict.fromkeys(MODERN, "2030-01-01"))["error"]["code"], -32022)
        for line in (b"\xff", b"7", b"[]", b'{"id":{},"method":"ping"}', b'{"id":"twice","method":"a","method":"b"}'):
            client.write(line)
        client.write([{"id": "in a batch", "method": "ping"}, {"method": "notifications/initialized"}])
        self.assertEqual(client.answer("twice")["error"]["code"], -32700)
        wait_for(lambda: [{"jsonrpc": "2.0", "id": "in a batch", "result": {}}] in client.received)
        self.assertEqual(self.bot().inbox()["inbox"], [])

    @thorough
    def test_at_most_a_hundred_calls_wait(self):
        client = self.wrap("--hold", 0)
        answers = [text_of(client.answer(id)) for id in [client.call("write", text=f"{n}") for n in range(101)]]
        self.assertEqual(
            (len(self.wait_for_items(100)), sum("100 calls are waiting" in each for each in answers)), (100, 1)
        )

    @posix_only
    def test_a_suspended_proxy_does_not_run_a_failed_approval_when_it_resumes(self):
        self.patch(mock.patch("mirrorbot.lib.handover.GREETING_SECONDS", 0.1))
        client = self.wrap()
        client.call("write", text="a")
        id = self.waiting_id()
        client.process.send_signal(signal.SIGSTOP)
        self.assert_fails(self.cli("approve", id), 1, "nothing was decided")
        client.process.send_signal(signal.SIGCONT)
        client.ask("ping")
        self.ok("deny", id)
        self.assertEqual(self.noted("calls"), [])

    @posix_only
    def test_it_exits_quietly_if_the_client_has_gone(self):
        unread, written = os.pipe()
        os.close(unread)
        with open(written, "wb") as out:
            command = [sys.executable, ROOT / "mirror.py", "proxy"]
            ended = subprocess.run(
                command, input=b'{"id":1,"method":"ping"}\n', stdout=out, stderr=subprocess.PIPE, timeout=60
            )
        self.assertEqual((ended.returncode, ended.stderr), (0, b""))


class Homes(ProxyCase):
    def name_no_home(self):
        del os.environ["MIRROR_HOME"]
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.home)

    def test_a_proxy_with_no_home_shows_in_every_inbox_that_names_no_home(self):
        self.name_no_home()
        client = self.wrap()
        client.call("write", text="a")
        id = self.waiting_id()
        self.assertEqual(self.ok("inbox", "--json", "--home", self.home).json["inbox"], [])
        self.assertIn(f"legacy {self.outside}   (in {self.home})\npending", self.ok("show", id).out)
        self.assertEqual(self.ok("approve", id, "--json").json["last"]["calls"][0]["output"], "wrote a")
        self.assertIn(id, self.ok("log").out)
        self.assert_fails(self.cli("deny", id), 4, "it was approved")
        self.assertEqual(list(self.home.iterdir()), [])

    @posix_only
    def test_a_workspace_gives_a_client_diffs_and_undo(self):
        self.name_no_home()
        note = self.write("work/note.txt", "old\n")
        os.environ.update(MIRROR_RUN="none", MIRROR_FETCH="none")
        workspace = {"MIRROR_WORKSPACE": str(note.parent)}
        client = Client(self, **workspace)
        names = [each["name"] for each in client.ask("tools/list")["result"]["tools"]]
        self.assertEqual(
            names, [f"file_{verb}" for verb in ("list", "read", "search", "write", "edit", "move", "delete")]
        )
        change = {"path": "note.txt", "old": "old", "new": "new"}
        self.assertIn("needs a file that you have read", text_of(client.answer(client.call("file_edit", **change))))
        call = client.call("file_read", path="note.txt")
        self.ok("approve", self.waiting_id())
        self.assertEqual(text_of(client.answer(call)), "old\n")
        client.call("file_edit", **change)
        self.assertIn("| +new", self.wait_for_items()[0]["text"])
        self.ok("approve", self.waiting_id())
        self.assertEqual(note.read_text(), "new\n")
        self.ok("undo", **workspace)
        self.ok("approve", **workspace)
        self.assertEqual(note.read_text(), "old\n")

    def test_a_picture_of_the_workspace_reaches_the_client(self):
        client = Client(self, MIRROR_WORKSPACE=str(self.write("work/a.png", PNG).parent))
        call = client.call("file_read", path="a.png")
        self.ok("approve", self.waiting_id())
        image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}
        self.assertEqual(client.answer(call)["result"]["content"][1:], [image])

    def test_the_robot_has_one_pose_and_a_users_limit_holds(self):
        self.add_layer("""
            import sys
            if "proxy" in sys.argv: print("this must not reach the client")
            def check(s, d): return "enough" if s.state.get("turns") and d["cmd"] == "left" else None
            def after_run(s, d, before): s.state["turns"] = True
        """)
        client = Client(self, PYTHONUNBUFFERED="")
        forward = client.call("forward", n=1)
        self.wait_for_items(1)
        right = client.call("right")
        self.wait_for_items(2)
        left = client.call("left")
        first, second, _ = (each["id"] for each in self.wait_for_items(3))
        self.ok("approve", first)
        self.assertIn("now at (0, 1)", text_of(client.answer(forward)))
        self.assert_fails(self.cli("approve", second), 4, "has moved", "withdrawn")
        self.assertRegex(text_of(client.answer(right)), "nothing ran.*has moved")
        self.ok("deny", self.waiting_id())
        client.answer(left)
        self.assertIn("enough", text_of(client.answer(client.call("left"))))
        client.close()
        self.assertIn("this must not reach the client", client.errors.read_text())


class ConfiguredServers(ProxyCase):
    def test_an_expanded_value_is_masked_in_an_error_but_not_in_a_result(self):
        os.environ.update(IN_AN_ERROR="bad path", IN_A_FAILURE="wrote fail", IN_A_RESULT="wrote hello")
        self.configure(env={"A": "${IN_AN_ERROR}", "B": "${IN_A_FAILURE}", "C": "${IN_A_RESULT}"})
        client = Client(self)
        for text, code, said in (("reject", 1, "[key]"), ("fail", 1, "[key]"), ("hello", 0, "wrote hello")):
            with self.subTest(text):
                call = client.call("write", text=text)
                self.assertEqual(self.cli("approve", self.waiting_id()).code, code)
                answer = client.answer(call)
                self.assertEqual(answer["error"]["message"] if "error" in answer else text_of(answer), said)

    def test_tools_of_one_name_are_told_apart(self):
        entry = self.server_entry()
        self.configure(top={"mcpServers": {"a": entry, "b": {**entry, "allow": ["write", "hidden"]}}})
        listed = Client(self, name=None).ask("tools/list", _meta=MODERN)["result"]
        self.assertEqual([each["name"] for each in listed["tools"]], ["a_write", "b_write", "hidden"])
        self.assertEqual((listed["tools"][0]["description"], listed["ttlMs"]), ("Write it. At length.", 0))
