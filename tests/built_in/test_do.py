"""`do` as a conversation, through a real pseudo-terminal, and the verbs that go back to earlier tasks."""

import io
import json
import os
import re
import signal
import threading
import time
from unittest import mock

from fake_model import Http, Raw, state_in
from fake_providers import KEY, WithProviders, calls
from folder_support import FolderCase, delete, edit, move, needs_bubblewrap, read, sh, snapshot, write
from support import Case, HeldReply, batch, posix_only, talk, wait_for
from terminal_session import Terminal

from layers.steer import slash
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.ui.keyboard import TypedAhead

# What the screen shows. Each prompt begins by asking the terminal to mark pastes.
KEYS, PROMPT, NEXT_LINE = "[a]pprove", "\x1b[?2004h> ", "\x1b[?2004h  "
# What the keyboard sends.
LEAVE, CTRL_C, CTRL_U, ESCAPE = "\x04", "\x03", "\x15", "\x1b"
LEFT_ARROW, UP_ARROW, ALT_ENTER = "\x1b[D", "\x1b[A", "\x1b\r"
PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"


class InAFolder(FolderCase):
    """A folder that becomes a workspace only once `do` is used there."""

    layers = "token_budget,steer,batch,workspace,each"

    def setUp(self):
        super().setUp()
        for name in ("MIRROR_WORKSPACE", "MIRROR_HOME"):
            del os.environ[name]
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.work)

    def start(self, replies, *arguments, **options):
        self.model.will_say(*replies)
        return Terminal(self, *(arguments or ["do", "Tidy"]), program="tests/quick_keys.py", **options)

    def heard(self, number=-1):
        """Return the person's messages that one request carried."""
        return [each["says"] for each in state_in(self.model.requests[number].body).get("from_person", ())]

    def all_heard(self):
        """Return the one message that each request after the first carried."""
        heard = [self.heard(number) for number in range(1, len(self.model.requests))]
        return [message for (message,) in heard]

    def job(self, text, *commands):
        """Run a whole task without a terminal, and return its ID."""
        self.model.will_say(batch(*commands, talk("done", f"Did {text}.")))
        self.ok("do", text)
        self.ok("approve")
        return self.ok("tasks", "--json").json["tasks"][-1]["id"]


class Talking(InAFolder):
    def test_questions_and_endings_need_no_approval_and_the_conversation_goes_on(self):
        replies = [talk("ask", "Which one?"), talk("done", "**All** done."), talk("give_up", "No.")]
        terminal = self.start(replies, "do").play(
            *(("new task> ", "Tidy\n"), ("  Which one?", ""), (PROMPT, "the red\n")),
            *(("\x1b[1mAll\x1b[0m done.", ""), (PROMPT, "more\n"), ("has given up", ""), (PROMPT, LEAVE)),
        )
        self.assertEqual((terminal.exit_code(), self.heard(1), self.heard(2)), (1, ["the red"], ["more"]))
        self.assertNotIn(KEYS, terminal.screen)
        self.assertEqual(terminal.screen.count("Tidy"), 1)
        self.assertEqual(self.ok("log").out.count("shown as talk through the terminal"), 3)

    def test_the_model_is_asked_again_after_a_failure_but_not_after_three_refusals(self):
        self.put("a")
        terminal = self.start([read("a", from_line=5), "one", "two", "three", talk("done", "At last.")])
        terminal.play((KEYS, "a"), ("only 1 lines", ""), ("asked again", ""), ("Enter alone lets the model go on", ""))
        self.assertEqual(len(self.model.requests), 4)
        self.assertEqual(terminal.play((PROMPT, "\n"), ("At last.", ""), (PROMPT, "/quit\n")).exit_code(), 0)

    def test_after_a_question_was_passed_over_an_approval_still_leads_to_the_next_call(self):
        terminal = self.start([talk("ask", "Shall I?"), write("a"), write("b")])
        terminal.play((PROMPT, "\n"), (KEYS, "a"), ("write b", ""), (KEYS, "q"))
        self.assertEqual((terminal.exit_code(), len(self.model.requests)), (0, 3))

    def test_a_message_can_be_edited_recalled_and_continued_on_more_lines(self):
        self.model.default = talk("done", "Yes.")
        terminal = self.start([]).play((PROMPT, f"helo{LEFT_ARROW}l\n"), ("Yes.", ""))
        terminal.play((PROMPT, f"{UP_ARROW} again{ALT_ENTER}two\\\n"), (NEXT_LINE, ""))
        terminal.type_slowly("three\n")
        terminal.play(("Yes.", ""), (PROMPT, "gone"), ("gone", CTRL_C), (PROMPT, CTRL_C))
        self.assertEqual(terminal.exit_code(), 0)
        self.assertEqual(self.all_heard(), ["hello", "hello again\ntwo\nthree"])

    def test_a_paste_is_not_sent_until_enter_is_pressed(self):
        self.model.default = talk("done", "Yes.")
        terminal = self.start([]).play((PROMPT, f"{PASTE_START}a\rb\r{PASTE_END}"), ("> a", "c\n"), ("Yes.", ""))
        tall = "\n".join(map(str, range(3000)))
        terminal.play((PROMPT, f"see: {PASTE_START}"), ("^", ""))
        threading.Thread(target=terminal.type, args=[tall + PASTE_END]).start()  # more than a terminal buffers
        terminal.play(("see: [pasted text 1, 3,000 lines]", ESCAPE), ("", "done\n"), ("Yes.", ""))
        terminal.play((PROMPT, "unmarked\npaste\n"), ("paste", ""), (NEXT_LINE, ""))
        self.assertEqual(len(self.model.requests), 3)
        terminal.play(("", "\n"), ("Yes.", ""), (PROMPT, LEAVE))
        self.assertEqual(terminal.exit_code(), 0)
        self.assertEqual(self.all_heard(), ["a\nb\nc", f"see: {tall}done", "unmarked\npaste"])

    def test_esc_and_ctrl_c_interrupt_and_a_second_ctrl_c_leaves(self):
        held = [HeldReply(write("a")), HeldReply(write("b"))]
        terminal = self.start(held)
        for reply, key, instead in zip(held, (ESCAPE, CTRL_C), ("not that\n", CTRL_C), strict=True):
            self.addCleanup(reply.released.set)
            reply.asked.wait(20)
            terminal.play(("Esc interrupts", key), ("what should it do instead?", ""), (PROMPT, instead))
        self.assertEqual((terminal.exit_code(), self.heard(), self.status()["pending"]), (0, ["not that"], None))

    def test_kill_ends_it_while_the_model_thinks(self):
        terminal = self.start([held := HeldReply(write("a"))]).play(("Esc interrupts", ""))
        self.addCleanup(held.released.set)
        terminal.process.send_signal(signal.SIGTERM)
        self.assertEqual(terminal.exit_code(), 130)

    def test_what_is_typed_meanwhile_is_a_message_and_never_a_decision(self):
        held = [HeldReply(talk("done")), HeldReply(write("a"))]
        terminal = self.start(held)
        held[0].asked.wait(20)
        terminal.play(("Esc interrupts", "also this\n"), ("gets that with its next step", ""))
        held[0].released.set()
        terminal.play(("the task stays open", ""), ("Esc interrupts", "and d"), ("> and d", ""))
        held[1].released.set()
        terminal.play(("say (Enter sends it): and d", "a\n"), (KEYS, "q"))
        self.assertEqual((terminal.exit_code(), self.heard(), self.status()["unsent"]), (0, ["also this"], ["and da"]))
        self.assertEqual(os.listdir(self.work), [])

    @needs_bubblewrap
    def test_after_ctrl_c_in_a_program_the_model_is_not_asked(self):
        terminal = self.start([sh("echo up-$((1+1)); sleep 60")])
        terminal.play((KEYS, "a"), ("| up-2", CTRL_C), ("what should it do instead?", ""), (PROMPT, LEAVE))
        self.assertEqual((terminal.exit_code(), len(self.model.requests)), (0, 1))

    @needs_bubblewrap
    def test_ctrl_c_keeps_what_was_typed_and_a_review_does_not_set_the_model_going(self):
        terminal = self.start([sh("echo up-$((1+1)) | tee a; sleep 60")]).play(
            (KEYS, "a"), ("| up-2", "2"), ("", CTRL_C)
        )
        terminal.play(("say (Enter sends it): 2", f"{CTRL_U}\n"), (KEYS, "a"), ("what should it do instead?", ""))
        self.assertEqual((terminal.play((PROMPT, LEAVE)).exit_code(), len(self.model.requests)), (0, 1))

    @needs_bubblewrap
    def test_a_closed_terminal_stops_the_program_and_leaves_its_review(self):
        terminal = self.start([sh("echo up-$((1+1)) | tee a; sleep 60")]).play((KEYS, "a"), ("| up-2", ""))
        for _ in range(2):  # from the system, and from the shell
            terminal.process.send_signal(signal.SIGHUP)
            time.sleep(0.002)
        self.assertIn("may be half made", wait_for(lambda: self.status()["pending"])["text"])

    def test_an_error_shows_even_if_a_message_was_sent_meanwhile(self):
        terminal = self.start([held := HeldReply(Http(401, {"error": "out of order"}))])
        held.asked.wait(20)
        terminal.play(("Esc interrupts", "y\n"), ("gets that with its next step", ""))
        held.released.set()
        self.assertEqual(terminal.play(("401", ""), (PROMPT, LEAVE)).exit_code(), 0)
        self.assertEqual((len(self.model.requests), self.status()["unsent"]), (1, ["y"]))

    def test_each_slash_command_answers(self):
        self.put("a")
        terminal = self.start([batch(talk("plan", "First a."), write("a")), talk("done"), talk("done", "Second.")])
        terminal.play((KEYS, "a"))
        for command, answer in (
            ("/help", "/undo [task|ID]"),
            ("/plna", "did you mean /plan?"),
            ("/diff", "| -old"),
            ("/cost", "this task: tokens 220"),
            ("/tasks", "done, 1 file, 220 tokens: Tidy"),
            ("/model other", "the model is other"),
            ("/new Next", "Second."),
            ("/plan", "no plan"),
            ("/undo", "restore a"),
        ):
            terminal.play((PROMPT, f"{command}\n"), (answer, ""))
        first = self.ok("tasks", "--json").json["tasks"][0]["id"]
        terminal.play((KEYS, "a"), (PROMPT, f"/tasks {first}\n"), ("task: Tidy", ""), (PROMPT, "/quit\n"))
        self.assertEqual((terminal.exit_code(), (self.work / "a").read_text()), (0, "old\n"))
        self.assertEqual((len(self.model.requests), self.model.last["model"]), (3, "other"))

    def test_keys_are_read_from_the_terminal_after_a_piped_task(self):
        with open(self.write("task", "\ufeffTidy\r\nup\r\n")) as task:
            terminal = self.start([write("a"), talk("done")], "do", "-", piped=task)
        self.assertEqual(terminal.play((KEYS, "a"), (PROMPT, LEAVE)).exit_code(), 0)
        self.assertEqual(self.status()["task"]["text"], "Tidy\nup")


class Typing(Case):
    def test_a_backslash_before_enter_adds_a_line_while_the_model_works_too(self):
        typed = TypedAhead()
        for keys in ("one\\\n", "two\n"):
            typed.add(keys)
        self.assertEqual(typed.texts, ["one\ntwo"])

    def test_so_does_alt_enter(self):
        typed = TypedAhead()
        for keys in ("one", "\x1b\n", "two", "\n"):
            typed.add(keys)
        self.assertEqual(typed.texts, ["one\ntwo"])

    def test_the_other_names_of_quit_and_new_work_in_any_case(self):
        commands = slash.Commands(self.bot(), keyboard=None)
        self.assertEqual(commands.run("/Exit"), slash.LoopRequest(quits=True))
        self.assertEqual(commands.run("/CLEAR Next"), slash.LoopRequest(new_task="Next"))


class Cards(InAFolder):
    def test_changed_files_are_listed_above_the_keys_and_lines_wrap_between_words(self):
        self.put("a", "1\n2\n-- 3\n")
        changes = batch(write("a", "1\n++ x\ny\n"), write("b", "z\n" * 20), why="word " * 30)
        terminal = self.start([changes], columns=50, NO_COLOR="1", PAGER="sed s/^/paged:/")
        self.assertEqual(terminal.play((KEYS, "v"), ("paged:       | +++ x", ""), (KEYS, "q")).exit_code(), 0)
        screen = re.sub(r"\r\x1b\[J|\r", "", terminal.screen)
        self.assertRegex(screen, r"\n  \+2 -2  1   overwrite a.*\n.*\n \+20 -0  2   write b\ntokens .*\n.*\n\[a]pprove")
        self.assertEqual(
            [line for line in screen.split("\n") if len(line) > 50 and "word" in line and "paged" not in line], []
        )
        self.assertNotRegex(screen, r"\x1b\[\d+m")

    @needs_bubblewrap
    def test_the_editor_gets_a_text_or_a_command_but_no_api_key_and_struck_calls_stay_out(self):
        editor = self.write("editor", f'echo "${{1##*.}} $XAI_API_KEY" >> {self.folder}/seen; sed -i "s/one/1 2/" "$1"')
        proposal = batch(
            write("a.py", "one\r\n"), write("struck"), {"cmd": "shell.run", "argv": ["echo", "one", "a b"]}
        )
        terminal = self.start([proposal], VISUAL=f"sh {editor}", XAI_API_KEY="xai-0123456789abcdefghij")
        terminal.play((KEYS, "x"), ("strike out, as", "2\n"), (KEYS, "e"), ("call to edit", "1\n"))
        terminal.play(("+1 2", ""), (KEYS, "e"), ("call to edit", "2\n"), ("echo 1 2", ""), (KEYS, "q"))
        self.assertEqual(terminal.exit_code(), 0)
        self.assertEqual(
            self.status()["pending"]["command"]["calls"],
            [write("a.py", "1 2\r\n"), {"cmd": "shell.run", "argv": ["echo", "1", "2", "a b"]}],
        )
        self.assertEqual((self.folder / "seen").read_text(), "py \nsh \n")

    def test_undo_shows_its_preview_and_takes_the_key(self):
        self.job("Write", write("a"))
        self.assertEqual(self.start([], "undo").play(("remove a", ""), (KEYS, "d"), ("reason", "\n")).exit_code(), 0)
        self.assertEqual(os.listdir(self.work), ["a"])
        self.assertEqual((self.start([], "undo").play((KEYS, "a")).exit_code(), os.listdir(self.work)), (0, []))


@posix_only
class Streaming(InAFolder, WithProviders):
    def test_the_words_show_before_the_reply_has_ended_and_only_once(self):
        self.use("groq")
        may_end = threading.Event()
        self.addCleanup(may_end.set)

        def slowly(handler):
            handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            for content, finish in (("First line.\nSec", None), ("ond.", "stop")):
                event = {"choices": [{"index": 0, "delta": {"content": content}, "finish_reason": finish}]}
                handler.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
                may_end.wait(20)

        self.provider.script += [calls(("file_list", {}), text="Let me look."), Raw(slowly)]
        terminal = self.start([]).play((KEYS, "a"), ("  First line.", ""), ("  Sec", ""))
        may_end.set()
        self.assertEqual(terminal.play(("  Second.", ""), (PROMPT, LEAVE)).exit_code(), 0)
        self.assertEqual([terminal.screen.count(words) for words in ("First line.", "why, in")], [1, 0])
        self.assertEqual(self.status()["task"]["closing"], "First line.\nSecond.")


class Tasks(InAFolder):
    def test_every_task_is_listed_and_can_be_taken_up_with_its_transcript(self):
        self.put("a", "apples\n")
        first = self.job("Read a", read("a"), write("b"), write("c"))
        self.job("Other", delete("a"))
        listing = self.ok("tasks").out.split("\n")
        self.assertRegex(listing[0], rf"^{first} \d{{4}}-\d\d-\d\d \d\d:\d\d done, 2 files, 110 tokens: Read a$")
        self.assertIn("done, 1 file, 110 tokens: Other", listing[1])
        self.assertNotIn("apples", self.conversation())
        self.ok("tasks", "resume", first[:6])
        self.assert_fails(self.cli("do", "--continue"), 2, "the latest task is over")
        self.model.will_say(talk("done"))
        self.ok("do", "--continue", "And pears?")
        self.assertIn(b"apples", self.model.requests[-1].data)
        self.assertEqual((self.heard(), self.status()["task"]["text"]), (["And pears?"], "Read a"))
        self.assert_fails(self.cli("tasks", "resume", "123456"), 2, "names no task")

    def test_a_new_conversation_names_the_model_that_its_task_will_get(self):
        self.model.will_say(talk("done"))
        self.ok("do", "First", "--model", "other")
        self.ok("approve")
        terminal = self.start([], "do").play(("grok-4.3 in ", ""), ("new task> ", "/model\n"))
        terminal.expect("the model is other, at 127.0.0.1; a new task gets grok-4.3")

    def test_task_with_only_a_budget_gives_it_to_the_current_task(self):
        self.ok("task", "First", "--budget", "5k")
        self.assertEqual(self.ok("task", "--budget", "9k", "--json").json["result"], "First (open)")
        self.assertEqual(self.status()["budget"]["limit"], 9000)

    def test_continuing_needs_only_the_key_of_the_tasks_provider(self):
        def as_if_hosted(endpoint, settings):
            """Make the test's server need the key of whichever provider is chosen."""
            usual(endpoint, settings)
            endpoint.is_hosted = True

        usual = Endpoint.__init__
        self.patch(mock.patch.object(Endpoint, "__init__", as_if_hosted))
        os.environ.update(OPENAI_API_KEY=KEY, MIRROR_FORMAT="json")
        self.model.will_say(write("a"), write("b"))
        self.ok("do", "Tidy", "--provider", "openai")
        self.ok("approve")
        self.assertEqual(self.ok("do", "--continue", "--json").json["pending"]["command"], write("b"))

    def test_an_earlier_task_is_undone_by_its_id(self):
        first = self.job("First", write("a"), write("dir/b"))
        self.job("Second", write("c"))
        self.undo("--task", first)
        self.assertEqual(os.listdir(self.work), ["c"])
        self.assertEqual([row["files"] for row in self.ok("tasks", "--json").json["tasks"]], [0, 1])

    def test_a_piped_task_that_is_too_long_is_refused_as_that(self):
        with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(("x" + "\u00e9" * 600_000).encode()))):
            self.assert_fails(self.cli("do", "-"), 2, "over 1 MiB")

    def test_diff_shows_a_tasks_net_changes(self):
        for name in ("a", "dir/b", "gone", "same"):
            self.put(name)
        self.job(
            "Change",
            *(write("a", "mid\n"), edit("a", "mid", "new"), write("dir/b"), move("dir", "moved")),
            *(write("brief"), delete("brief"), delete("gone"), write("same"), write("same", "old\n")),
        )
        lines = [
            line.removeprefix("  | ")
            for line in self.ok("diff").out.splitlines()
            if not re.search(r"@@|---|\+\+\+", line)
        ]
        self.assertEqual(
            lines,
            ["edited a", "-old", "+new", "deleted gone", "-old", "moved dir \u2192 moved"]
            + ["moved dir/b \u2192 moved/b", "-old", "+new"],
        )

    def test_diff_names_a_deleted_file_by_its_path_before_the_task(self):
        for name in ("report", "dir/a"):
            self.put(name)
        self.job("Change", move("report", "tmp"), delete("tmp"), move("dir", "moved"), delete("moved/a"))
        self.assertCountEqual(re.findall(r"(?m)^deleted (.*)", self.ok("diff").out), ["report", "dir/a"])

    def test_a_message_belongs_to_the_task_that_was_open(self):
        self.model.will_say(talk("done"))
        self.ok("do", "First")
        self.ok("say", "wait, one more")
        self.assertIn("the task stays open", self.ok("approve").out)
        self.model.will_say(talk("done"))
        self.assertIn("your message stays with the task before", self.ok("do", "Second").err)
        self.assertNotIn(b"one more", self.model.requests[-1].data)
        self.ok("tasks", "resume", self.ok("tasks", "--json").json["tasks"][0]["id"])
        self.assertEqual(self.status()["task"]["outcome"], None)
        self.assertIn("The person says: wait, one more", self.conversation())

    def test_a_denials_reason_outlasts_another_task(self):
        self.model.will_say(write("ledger"))
        self.ok("do", "First")
        self.ok("deny", "--reason", "never touch it")
        self.job("Second", write("a"))
        self.assertNotIn(b"never touch it", self.model.requests[-1].data)
        self.ok("tasks", "resume", self.ok("tasks", "--json").json["tasks"][0]["id"])
        self.assertIn("The person denied your last proposal, saying: never touch it", self.conversation())

    @needs_bubblewrap
    def test_a_review_is_not_lost_to_another_task(self):
        first = self.job("First", write("a"))
        self.model.will_say(sh("touch b"))
        self.ok("do", "Second")
        self.ok("approve")
        self.assert_fails(self.cli("tasks", "resume", first), 4, "already pending")


class Subfolders(InAFolder):
    def setUp(self):
        super().setUp()
        self.job("Yesterday", write("src/deep/a.md"))
        os.chdir(self.work / "src/deep")

    def test_yesterdays_task_is_taken_up_from_a_new_shell(self):
        before = snapshot(self.work)
        terminal = self.start([talk("done", "Still here.")], "do", "--continue")
        terminal.play(("task: Yesterday", ""), ("Did Yesterday.", ""), (PROMPT, "And?\n"), ("Still here.", ""))
        self.assertEqual(terminal.play((PROMPT, LEAVE)).exit_code(), 0)
        self.assertEqual(self.start([], "drive").play(("this task is over", "q")).exit_code(), 0)
        self.assertEqual((snapshot(self.work), self.status()["workspace"]["folder"]), (before, str(self.work)))

    def test_do_with_a_text_works_in_the_subfolder_and_leaves_the_outer_home_alone(self):
        self.job("Here", write("b"))
        self.assertEqual((sorted(os.listdir()), len(self.ok("tasks", "--json").json["tasks"])), (["a.md", "b"], 1))
        os.chdir("..")
        self.assertEqual(self.status()["task"]["text"], "Yesterday")

    def test_the_paths_of_prompt_are_relative_to_the_current_folder(self):
        self.model.will_say("short")
        self.ok("prompt", "Shorten", "--each", "*.md", "--dst", "${SRC_NAME}.txt")
        self.ok("approve")
        self.assertEqual(
            ((self.work / "src/deep/a.txt").read_text(), self.status()["task"]["text"]), ("short", "Yesterday")
        )

    def test_a_glob_skips_the_file_behind_a_secret_link_at_the_top(self):
        os.symlink(self.put("src/deep/production", "hush"), self.work / ".env")
        self.model.will_say("short")
        self.assertRegex(self.ok("prompt", "Shorten", "--each", "*").err, '1 file as secret.*"production"')

    def test_a_folder_with_a_home_of_its_own_keeps_it(self):
        self.ok("task", "The robot's", MIRROR_HOME=".")
        self.assertEqual((self.status()["task"]["text"], self.status().get("workspace")), ("The robot's", None))

    def test_agents_md_files_are_given_from_the_repository_but_not_from_above_it(self):
        for name in (".git/HEAD", "AGENTS.md", "src/deep/AGENTS.md", "../AGENTS.md"):
            self.put(name, f"rule of {name}")
        self.job("Here", write("b"))
        self.assertEqual(re.findall("rule of (.*)", self.model.last_prompt), ["AGENTS.md", "src/deep/AGENTS.md"])
