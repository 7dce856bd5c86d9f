"""MCP tools, with a fake server that runs as a real child process."""

import json
import os
import shutil
import signal
import subprocess
import sys
from unittest import mock

from support import LEFT, ROOT, Case, batch, finish, forward, is_alive, posix_only, thorough, wait_for

from mirrorbot.lib import errors


def write(text="hello", **more):
    return {"cmd": "fs.write", "args": {"text": text, **more}}


def offer_and_approve(bot, command, **keywords):
    return bot.approve(bot.offer(command)["pending"]["id"], **keywords)


class ToolsCase(Case):
    layers = "all"

    def setUp(self):
        super().setUp()
        self.outside = self.folder / "outside"
        self.outside.mkdir()
        os.environ["MIRROR_GOAL"] = "Write a note."

    def server_arguments(self, mode="legacy"):
        """Return the arguments with which Python runs the fake server."""
        return ["-S", str(ROOT / "tests/fake_mcp.py"), mode, str(self.outside)]

    def server_entry(self, mode="legacy", **changes):
        return {"command": sys.executable, "args": self.server_arguments(mode), "allow": ["write"], **changes}

    def configure(self, mode="legacy", trusted=True, top=None, **entry):
        """Write mcp.json, with the fake server as "fs". `entry` changes its keys, and `top` those of the file."""
        config = {"mcpServers": {"fs": self.server_entry(mode, **entry)}, **(top or {})}
        (self.home / "mcp.json").write_text(json.dumps(config, indent=1))
        if trusted:
            return self.ok("tools", "--trust")
        return None

    def noted(self, name):
        """Return what the fake server has recorded under "starts", "calls" or "answers"."""
        path = self.outside / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


class SettingUp(ToolsCase):
    def test_with_no_config_it_changes_nothing(self):
        without = self.bot(env={**os.environ, "MIRROR_LAYERS": "none"}).request()
        os.environ["MIRROR_LAYERS"] = "tools"
        self.assertEqual(self.bot().request(), without)
        self.assertIn("no tools are configured", self.ok("tools").out)

    def test_nothing_starts_until_the_same_entry_is_trusted_in_the_same_folder(self):
        self.configure(trusted=False)
        self.assertIn("not trusted", self.ok("tools").out)
        self.assert_fails(self.cli("propose"), 2, "tools --trust")
        self.assertIn("fake_mcp.py legacy", self.ok("tools", "--trust").out)
        shutil.copytree(self.home, self.folder / "download")
        self.assert_fails(self.cli("propose", "--home", self.folder / "download"), 2, "tools --trust")
        for change in ({"env": {"NODE_OPTIONS": "x"}}, {"allow": ["write", "hidden"]}, {"cwd": ".."}):
            self.configure(trusted=False, **change)
            self.assert_fails(self.cli("propose"), 2, "new or changed")
        self.assertEqual((self.noted("starts"), self.model.requests), ([], []))

    def test_a_folder_that_holds_the_home_or_the_program_draws_a_warning(self):
        self.assertEqual(self.configure().err, "")
        self.assertIn("holds the home", self.configure(args=[".."]).err)
        self.assertIn("the program", self.configure(args=[f"--root={ROOT}"]).err)

    def test_trusting_shows_the_entrys_variables_with_keys_masked(self):
        self.assertIn("GIT_ASKPASS=x.sh A_KEY=*** ", self.configure(env={"GIT_ASKPASS": "x.sh", "A_KEY": "k"}).out)

    def test_an_entry_needs_a_list_of_allowed_tools(self):
        self.configure(allow=None)
        self.assert_fails(self.cli("propose"), 2, '"allow"')

    def test_all_tools_are_listed_and_only_allowed_usable_ones_become_commands(self):
        self.configure(allow=["write", "odd", "wrote"])
        listing = self.ok("tools").out
        for line in (
            "allowed  write(text: string, dryRun?: boolean, edits?: [{old?: string}]) Write it.",
            "-        hidden()",
        ):
            self.assertIn(line, listing)
        ran = self.try_propose({"cmd": "fs.odd", "args": {}})
        self.assert_fails(ran, 3, "the commands are fs.write")
        self.assertRegex(ran.err, r"did you mean write(.|\n)*only as a task")

    def test_a_broken_or_remote_server_does_not_hide_the_others(self):
        servers = {"fs": self.server_entry()}
        self.configure(top={"mcpServers": {"bad": {"command": "no-such-program"}, "far": {"url": "x"}, **servers}})
        ran = self.ok("tools")
        self.assertRegex(ran.err + ran.out, r"(?s)cannot be started.*no usable address.*allowed  write")
        self.configure(top={"mcpServers": {"bad": {"command": "no-such-program", "allow": ["a"]}, **servers}})
        self.assertRegex(self.try_propose(write()).err, "warning: server bad cannot be started")
        self.assertEqual(self.status()["pending"]["command"], write())

    def test_the_robot_leaves_the_prompt_unless_asked_for(self):
        self.propose({"cmd": "spin"}, {"name": "spin", "steps": [LEFT]})
        self.ok("approve")
        self.do({"cmd": "stop"})
        self.configure()
        self.assert_fails(self.cli("propose", MIRROR_GOAL=""), 2, "task")
        self.assertEqual(self.try_propose({"cmd": "zigzag"}).code, 3)
        self.assertNotRegex(self.model.requests[-1].data.decode(), "robot|forward|spin|visited|heading|function|stop")
        self.configure(top={"robot": True})
        self.assertEqual(self.do(forward(), write())["position"], [0, 1])

    def test_the_config_may_have_comments_a_code_fence_or_another_encoding(self):
        self.configure()
        text = (self.home / "mcp.json").read_text()
        lenient = text.replace('"write"', '"write", // a "comment"\n').replace("{", "/* // */ {", 1)
        for content in (
            text.replace("\n", "\r\n").encode("utf-8-sig"),
            text.encode("utf-16"),
            f"```json\n{lenient}\n```".encode(),
        ):
            (self.home / "mcp.json").write_bytes(content)
            self.assertEqual((self.status()["tools"], self.status()["robot"]), (["fs"], False))
        self.assertIn("allowed", self.ok("tools").out)

    def test_a_bad_config_is_named(self):
        for content, cause in (
            ("", "empty"),
            ('{\n"mcpServers": {oops', "line 2"),
            ('{"fs":{"command":"x"}}', "mcpServers"),
            ('{"mcpServers":{"a":{"url":["a"]}}}', '"url"'),
            ('{"mcpServers":{"a":{"command":"x","args":"y"}}}', '"args"'),
            ('{"mcpServers":{"a":{"command":"x","allow":"*"}}}', '"allow"'),
            ('{"mcpServers":{"a":{"command":"x","stateful":"yes"}}}', '"stateful"'),
        ):
            (self.home / "mcp.json").write_text(content)
            self.assert_fails(self.cli("propose"), 2, "mcp.json", cause)
            self.assertIn(cause, self.status()["notice"])


class Calling(ToolsCase):
    def setUp(self):
        super().setUp()
        self.configure()

    def test_a_call_is_shown_whole_sent_once_and_seen_by_the_model(self):
        os.environ["XAI_API_KEY"] = "xai-0123456789"
        text = "a\u202e\x1b\u2028\n" + "b" * 500
        shown = "fs.write\n  | text:\n  |     a\\u202e\\u001b\\u2028\n  |     " + "b" * 500
        self.assertEqual(self.propose(write(text))["text"], shown)
        self.assertEqual(self.noted("calls"), [])
        self.assertIn("\n| wrote a\\u202e\\u001b\\u2028\n| bbb", self.ok("approve").out)
        self.propose(write("denied"))
        starts = len(self.noted("starts"))
        self.ok("status")
        self.ok("deny")
        self.assertIn(f"wrote {text}", self.model.last["messages"][-2]["content"])
        self.assertEqual((self.noted("calls"), len(self.noted("starts"))), ([{"text": text}], starts))
        self.assertEqual(
            [answer.get("result") for answer in self.noted("answers")], [{}, None]
        )  # only the ping succeeds
        self.assertNotRegex(json.dumps(self.noted("starts")), "XAI_|MIRROR_")

    def test_a_batch_uses_one_process_and_stops_at_a_tools_error(self):
        item = self.propose(batch(write("image"), write("image"), write("fail"), write("never")))
        self.assertEqual((item["calls"][2]["effect"], self.model.last["max_tokens"]), ("acts", 16_384))
        starts = len(self.noted("starts"))
        self.assert_fails(self.cli("approve"), 1, "call 3", "wrote fail", "2 of 4 calls done")
        self.assertEqual((len(self.noted("calls")), len(self.noted("starts"))), (3, starts + 1))
        self.assertEqual(len(list((self.home / "tool-results").iterdir())), 2)

    def test_an_agents_result_names_its_file_from_the_home(self):
        self.ok("agents", "create", "ann")
        ann = self.bot(agent="ann")
        offer_and_approve(ann, write("image"))
        (saved,) = self.home.glob("mirror-agents/*/tool-results/*")
        self.assertIn(f"saved as {saved.relative_to(self.home)} in the home", self.ok("log", ann.log()[-1]["id"]).out)

    def test_results_that_version_0_9_1_saved_still_reach_the_model(self):
        older = [{"call": "fs.write", "result": "from before"}]
        saved = {"format": 1, "position": [0, 0], "heading": "N", "task": {"text": "Go on.", "outcome": None}}
        self.write("home/state.json", json.dumps({**saved, "tool_results": older}))
        self.assertIn("from before", self.conversation())

    def test_arguments_are_checked_first(self):
        bot = self.bot()
        for command, cause in (
            (write(dry_run=True), "did you mean dryRun"),
            (write(edits=[{"olde": "x"}]), r'"olde" is not allowed in args.edits\[0\]'),
            (write(7), "type string"),
            ({"cmd": "fs.write"}, '"args" is missing'),
            ({"cmd": "fs.hidden", "args": {}}, "not a command"),
        ):
            self.assertRaisesRegex(errors.Refused, cause, bot.offer, command)

    def test_a_changed_schema_or_entry_stops_the_approval(self):
        self.propose(write())
        (self.outside / "upgraded").touch()
        self.assert_fails(self.cli("approve"), 4, "schema of write")
        self.configure(env={"A": "b"})
        self.assert_fails(self.cli("approve"), 4, "config of server fs")
        self.assertEqual(self.noted("calls"), [])

    def test_descriptions_and_structured_results_reach_the_model(self):
        self.assertEqual(self.do(write("rows"))["last"]["calls"][0]["output"], '2 rows\n{"rows":[2,7]}')
        self.assertEqual(self.do(write("twice"))["last"]["calls"][0]["output"], "6")
        self.assertRegex(self.model.last_prompt, r'(?s)At length\. \[text: in plain words\].*fs says .*"Be brief\."')

    @thorough
    def test_progress_is_shown_and_extends_the_wait_up_to_a_limit(self):
        self.patch(mock.patch("layers.tools.rpc.LONGEST_WAIT", 2))
        bot, shown = self.bot(env={**os.environ, "MIRROR_TOOL_TIMEOUT": "0.55"}), []
        offer_and_approve(bot, write("slow"), progress=shown.append)
        self.assertEqual(shown[-1], "5: busy")
        self.assertRaisesRegex(errors.OutcomeUnknown, "no answer in 1.1 s", offer_and_approve, bot, write("endless"))

    def test_a_tools_error_fails_the_call_and_the_model_sees_it(self):
        bot = self.bot()
        for text, cause in (("fail", "wrote fail"), ("reject", "bad path"), ("input", "more input")):
            self.assertRaisesRegex(errors.Failed, cause, offer_and_approve, bot, write(text))
            self.assertRegex(self.conversation(bot), f"Error:\n```\n.*{cause}.*\n```$")

    @thorough
    def test_a_crash_or_a_timeout_is_unknown_and_never_resent(self):
        self.patch(mock.patch("layers.tools.rpc.WATCH_SECONDS", 0.05))
        for text, cause in (("crash", "out of memory"), ("hang", "no answer")):
            self.propose(write(text))
            self.assert_fails(self.cli("approve", MIRROR_TOOL_TIMEOUT="1"), 5, cause)
            self.assertEqual(self.cli("approve").code, 5)
            self.ok("resolve", "not-ran")
        self.assertEqual(self.noted("calls"), [{"text": "crash"}, {"text": "hang"}])
        self.assertIn("did not run", self.conversation())

    def test_a_server_may_print_as_it_works(self):
        self.assertIn("wrote chatty", self.do(write("chatty"))["result"])

    def test_a_call_that_asks_only_for_its_state_is_continued(self):
        self.assertIn("wrote in parts", self.do(write("in parts"))["result"])

    @thorough
    def test_a_result_over_the_limit_is_cut_and_its_outcome_known(self):
        for text, code in (("huge", 0), ("huge failure", 1)):
            self.propose(write(text))
            ran = self.cli("approve", "--json")
            self.assertEqual((ran.code, ran.json["unknown"]), (code, None))
            self.assertRegex(ran.json["last"]["calls"][0]["output"], '^.the result is over 32 MiB.*\n"é\n"é')

    def test_large_results_are_saved_and_requests_stay_bounded(self):
        os.environ["MIRROR_CONTEXT"] = "60000"
        bot, sizes = self.bot(), []
        for text in ["image", *["big"] * 20]:
            report = offer_and_approve(bot, write(text))
            sizes.append(len(json.dumps(bot.request())))
        self.assertLess(max(sizes), 66_000)
        self.assertIn("46000 more characters; `log", report["result"])
        self.assertEqual(bot.log(report["last"]["id"])[0]["calls"][0]["output"], "x" * 50_000)
        self.assertEqual({path.stat().st_size for path in (self.home / "tool-results").iterdir()}, {3})  # the image
        self.assertEqual(len(self.noted("starts")), 1)


class Servers(ToolsCase):
    def test_a_server_works_if_it_is_modern_starts_slowly_or_exits_when_probed(self):
        self.patch(mock.patch("layers.tools.connection.PROBE_SECONDS", 0.3))
        for mode in ("modern", "slow", "fragile"):
            self.configure(mode)
            with self.bot() as bot:
                self.assertIn("wrote hello", offer_and_approve(bot, write())["result"])

    @posix_only
    @thorough
    def test_a_bad_server_stops_propose_before_any_spending_and_is_not_left_behind(self):
        self.configure(command="no-such-program")
        self.assert_fails(self.cli("propose"), 1, "cannot be started")
        for mode, cause in (("rubbish", "not MCP"), ("long", "32 MiB"), ("ancient", "1999"), ("endless", "pages")):
            self.configure(mode)
            self.assert_fails(self.cli("propose"), 1, "server fs", cause)
        self.configure("hangs")
        self.assert_fails(self.cli("propose", MIRROR_TOOL_TIMEOUT="0.2"), 1, "no answer")
        self.assertEqual(
            (self.model.requests, [each for each in self.noted("starts") if is_alive(each["pid"])]), ([], [])
        )

    @posix_only
    def test_a_hung_server_does_not_outlive_a_killed_command(self):
        self.configure("hangs")
        process = self.spawn("propose")
        pid = wait_for(lambda: self.noted("starts"))[0]["pid"]
        process.terminate()
        self.assertEqual((finish(process).code, is_alive(pid)), (130, False))

    @posix_only
    def test_a_server_is_ended_when_the_kill_comes_just_as_it_starts(self):
        self.configure("hangs")
        started, start = [], subprocess.Popen

        def start_then_kill_us(*arguments, **keywords):
            started.append(start(*arguments, **keywords))
            signal.raise_signal(signal.SIGTERM)
            return started[-1]

        with mock.patch("subprocess.Popen", start_then_kill_us):
            self.assertEqual(self.cli("propose").code, 130)
        self.assertEqual([is_alive(process.pid) for process in started], [False, False])  # it and its watchdog

    @posix_only
    def test_a_call_to_a_stateful_server_can_be_approved_only_while_that_process_lives(self):
        self.configure(stateful=True)
        self.assert_fails(self.cli("propose"), 2, "`drive` and `serve`")
        bot = self.bot()
        offer_and_approve(bot, write())
        item = bot.offer(write("second"))["pending"]
        self.assert_fails(self.cli("approve", item["id"]), 4, "process of server fs")
        bot.close()
        bot.request()  # a new process
        self.assertRaisesRegex(errors.GateClosed, "has ended", bot.approve, item["id"])
        self.assertEqual(self.noted("calls"), [{"text": "hello"}])
