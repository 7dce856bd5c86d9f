"""Layer 12: a real proxy process between a bare client and a fake server."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from mcp_client import MODERN, Client, text_of
from support import LEFT, ROOT, posix_only, thorough, wait_for

from built_in.test_tools import ToolsCase


class ProxyCase(ToolsCase):
    def wrap(self, *flags, mode="legacy", **more):
        return Client(self, *flags, "--", sys.executable, "-S", ROOT / "tests/fake_mcp.py", mode, self.outside, **more)

    def cards(self, count=1):
        bot = self.bot()
        return wait_for(lambda: len(listed := bot.inbox()["inbox"]) == count and [listed])[0]

    def card(self):
        return self.cards()[0]["id"]


class WrappedServer(ProxyCase):
    def test_approved_and_denied_and_the_same_call_later(self):
        client = self.wrap(XAI_API_KEY="xai-0123456789", FOR_THE_SERVER="yes")
        self.assertIn("Be brief.", client.greeting["instructions"])
        call = client.call("write", text="rows")
        (item,) = self.cards()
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
        self.assertRegex(self.cards()[0]["text"], rf"already ran at \d{{4}}-.*, as {item['id']}")
        self.ok("deny", self.card(), "--reason", "once is enough")
        self.assertRegex(text_of(client.answer(again)), "nothing ran.*once is enough")
        self.assertEqual((client.answer(again)["result"]["isError"], len(self.noted("calls"))), (True, 1))
        self.assertRegex(self.ok("log", item["id"]).out, "(?s)proposed by proxy for tester.*through the command line")
        self.assertEqual((self.status()["last"], self.status()["unsent"], self.model.requests), (None, [], []))
        env = self.noted("starts")[0]["env"]
        self.assertEqual((env["FOR_THE_SERVER"], "XAI_API_KEY" in env), ("yes", False))

    def test_a_retry_joins_the_card_or_gets_the_answer_once_even_from_the_next_proxy(self):
        client = self.wrap("--hold", 0)
        answer = client.answer(client.call("write", text="a"))
        self.assertIn(f"waiting for a person's approval, as {self.card()}", text_of(answer))
        self.assertIn("joined", text_of(client.answer(client.call("write", text="a"))))
        self.ok("approve", self.card())
        self.assertEqual(client.close(), 0)
        stranger, client = self.wrap("--hold", 0, DB="another"), self.wrap("--hold", 0)
        self.assertIn("waiting", text_of(stranger.answer(stranger.call("write", text="a"))))
        self.assertEqual(text_of(client.answer(client.call("write", text="a"))), "wrote a")
        self.assertIn("waiting", text_of(client.answer(client.call("write", text="a"))))
        self.assertEqual((len(self.cards(2)), self.noted("calls")), (2, [{"text": "a"}]))

    def test_joined_cancelled_and_withdrawn(self):
        client = self.wrap(mode="modern", name=None)
        first = client.call("write", {**MODERN, "progressToken": 0}, text="a")
        id = self.card()
        second = client.call("write", {**MODERN, "progressToken": "b"}, text="a")
        wait_for(lambda: len(client.received) == 2)
        self.assertEqual([each["params"]["progressToken"] for each in client.received], [0, "b"])
        self.ok("approve", id)
        self.assertEqual(
            (text_of(client.answer(first)), client.answer(first)["result"]["resultType"]), ("wrote a", "complete")
        )
        self.assertRegex(text_of(client.answer(second)), "wrote a\n.*joined")
        client.cancel(third := client.call("write", MODERN, text="b"))
        wait_for(lambda: "no longer awaited" in self.ok("inbox").out)
        id = self.card()
        self.assertEqual((client.close(), self.cards(0), len(self.noted("calls"))), (0, [], 1))
        self.assertNotIn(third, [each.get("id") for each in client.received])
        self.assertEqual((self.bot().log(id)[0]["decision"], self.cli("approve", id).code), ("withdrawn", 4))

    def test_a_crash_after_sending_is_refused_until_resolved(self):
        client = self.wrap()
        client.call("write", text="wait")
        running = self.card()
        client.call("write", text="never")
        (orphan,) = {each["id"] for each in self.cards(2)} - {running}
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
        self.assertIn("already ran", self.cards()[0]["text"])
        self.assertEqual((self.noted("calls"), self.bot().log(running)[0]["outcome"]), ([{"text": "wait"}], "done"))
        (self.outside / "go").touch()

    @thorough
    def test_a_servers_error_its_change_of_tools_and_its_death(self):
        client = self.wrap()
        for text, code, words in (
            ("reject", 1, '"error": {"code": -32602'),
            ("grow", 0, "wrote"),
            ("crash", 5, "unknown whether"),
        ):
            call = client.call("write", text=text)
            self.assertEqual(self.cli("approve", self.card()).code, code)
            self.assertIn(words, json.dumps(client.answer(call)))
        self.assertIn("notifications/tools/list_changed", [each.get("method") for each in client.received])
        self.assertIn("is refused", text_of(client.answer(client.call("write", text="crash"))))
        client.call("write", text="other")
        self.ok("approve", self.card())

    @thorough
    def test_bad_messages_make_no_card_and_at_most_a_hundred_wait(self):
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
        self.cards(0)
        answers = [text_of(client.answer(id)) for id in [client.call("write", text=f"{n}") for n in range(101)]]
        self.assertEqual((len(self.cards(100)), sum("100 calls are waiting" in each for each in answers)), (100, 1))

    @posix_only
    def test_a_suspended_proxy_is_not_left_a_decision_to_find_later(self):
        self.patch(mock.patch("mirrorbot.lib.handover.GREETING_SECONDS", 0.1))
        client = self.wrap()
        client.call("write", text="a")
        id = self.card()
        client.process.send_signal(signal.SIGSTOP)
        self.assert_fails(self.cli("approve", id), 1, "nothing was decided")
        client.process.send_signal(signal.SIGCONT)
        client.ask("ping")
        self.ok("deny", id)
        self.assertEqual(self.noted("calls"), [])

    @posix_only
    def test_a_client_that_has_gone_is_no_fault(self):
        unread, written = os.pipe()
        os.close(unread)
        with open(written, "wb") as out:
            command = [sys.executable, ROOT / "mirror.py", "proxy"]
            ended = subprocess.run(command, input=b'{"id":1,"method":"ping"}\n', stdout=out, stderr=subprocess.PIPE)
        self.assertEqual((ended.returncode, ended.stderr), (0, b""))


class Homes(ProxyCase):
    def test_with_no_home_named_every_such_inbox_shows_it(self):
        del os.environ["MIRROR_HOME"]
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.home)
        client = self.wrap()
        client.call("write", text="a")
        id = self.card()
        self.assertEqual(self.ok("inbox", "--json", "--home", self.home).json["inbox"], [])
        self.assertIn(f"legacy {self.outside}   (in {self.home})\npending", self.ok("show", id).out)
        self.assertEqual(self.ok("approve", id, "--json").json["last"]["calls"][0]["output"], "wrote a")
        self.assertIn(id, self.ok("log").out)
        self.assert_fails(self.cli("deny", id), 4, "it was approved")
        self.assertEqual(list(self.home.iterdir()), [])

    @posix_only
    def test_a_workspace_gives_a_client_diffs_and_undo(self):
        del os.environ["MIRROR_HOME"]
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.home)
        note = self.write("work/note.txt", "old\n")
        os.environ.update(MIRROR_RUN="none", MIRROR_FETCH="none")
        client, there = Client(self, MIRROR_WORKSPACE=str(note.parent)), {"MIRROR_WORKSPACE": str(note.parent)}
        names = [each["name"] for each in client.ask("tools/list")["result"]["tools"]]
        self.assertEqual(
            names, [f"file_{verb}" for verb in ("list", "read", "search", "write", "edit", "move", "delete")]
        )
        change = {"path": "note.txt", "old": "old", "new": "new"}
        self.assertIn("needs a file that you have read", text_of(client.answer(client.call("file_edit", **change))))
        call = client.call("file_read", path="note.txt")
        self.ok("approve", self.card())
        self.assertEqual(text_of(client.answer(call)), "old\n")
        client.call("file_edit", **change)
        self.assertIn("| +new", self.cards()[0]["text"])
        self.ok("approve", self.card())
        self.assertEqual(note.read_text(), "new\n")
        self.ok("undo", **there)
        self.ok("approve", **there)
        self.assertEqual(note.read_text(), "old\n")

    def test_the_robot_has_one_pose_and_a_users_limit_holds(self):
        self.add_layer("""
            print("noise on stdout")
            def check(s, d): return "enough" if s.state.get("turns") and d["cmd"] == "left" else None
            def after_run(s, d, before): s.state["turns"] = True
        """)
        client = Client(self, PYTHONUNBUFFERED="")
        moves = [client.call("forward", n=1), self.cards(), client.call("right"), self.cards(2), client.call("left")]
        first, second, _ = (each["id"] for each in self.cards(3))
        self.ok("approve", first)
        self.assertIn("now at (0, 1)", text_of(client.answer(moves[0])))
        self.assert_fails(self.cli("approve", second), 4, "has moved", "withdrawn")
        self.assertRegex(text_of(client.answer(moves[2])), "nothing ran.*has moved")
        self.ok("deny", self.card())
        client.answer(moves[4])
        self.assertIn("enough", text_of(client.answer(client.call("left"))))

    def test_an_expanded_value_is_masked_in_an_error_but_not_in_a_result(self):
        os.environ.update(IN_AN_ERROR="bad path", IN_A_FAILURE="wrote fail", IN_A_RESULT="wrote hello")
        self.configure(env={"A": "${IN_AN_ERROR}", "B": "${IN_A_FAILURE}", "C": "${IN_A_RESULT}"})
        client = Client(self)
        for text, code, said in (("reject", 1, "[key]"), ("fail", 1, "[key]"), ("hello", 0, "wrote hello")):
            with self.subTest(text):
                call = client.call("write", text=text)
                self.assertEqual(self.cli("approve", self.card()).code, code)
                answer = client.answer(call)
                self.assertEqual(answer["error"]["message"] if "error" in answer else text_of(answer), said)

    def test_tools_of_one_name_are_told_apart(self):
        self.configure()
        entry = json.loads((self.home / "mcp.json").read_text())["mcpServers"]["fs"]
        self.configure(top={"mcpServers": {"a": entry, "b": {**entry, "allow": ["write", "hidden"]}}})
        listed = Client(self, name=None).ask("tools/list", _meta=MODERN)["result"]
        self.assertEqual([each["name"] for each in listed["tools"]], ["a_write", "b_write", "hidden"])
        self.assertEqual((listed["tools"][0]["description"], listed["ttlMs"]), ("Write it. At length.", 0))
