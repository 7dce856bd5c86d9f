"""`prompt`, from its checks to its pending item."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from each_support import TO_FILES, EachCase, shouted, text_of
from fake_model import Http, completion
from folder_support import snapshot
from support import HeldReply, finish, talk, wait_for

TOO_LONG = Http(400, {"error": "the input is too long"})


def shouted_unless_about(word, reply):
    return lambda body: reply if word in text_of(body) else shouted(body)


class OneDecision(EachCase):
    def test_the_answers_wait_as_one_item_that_can_be_undone(self):
        self.put_reports("b", "a", "c")
        before = snapshot(self.work)
        self.assertIn("3 writes, can be undone", self.ok("prompt", "Summarise", *TO_FILES).out)
        self.assertEqual(self.sent()[0], '<file name="in/a.md">\nabout a\n</file>\n\nSummarise')
        self.assertEqual(self.pending_writes(), [(f"out/{name}.txt", f"ABOUT {name.upper()}") for name in "abc"])
        self.assertEqual(snapshot(self.work), before)
        self.assertIn("3 of 3 calls done, tokens 330/330", self.ok("approve").out)
        self.assertEqual((self.work / "out/b.txt").read_text(), "ABOUT B")
        self.ok("undo")
        self.ok("approve")
        self.assertEqual((snapshot(self.work), len(self.model.requests)), (before, 3))

    def test_the_folder_becomes_a_workspace_only_if_something_is_to_be_written(self):
        del os.environ["MIRROR_HOME"]
        self.put_reports("a")
        before = snapshot(self.work)
        self.ok("prompt", "Summarise", "--each", "in/*.md")
        self.ok("prompt", "Summarise", *TO_FILES, "--dry-run")
        self.assertEqual(self.prompt("${WRONG}", *TO_FILES).code, 2)
        self.assertNotIn("workspace", self.status())
        self.ok("prompt", "Summarise", *TO_FILES)
        self.assertEqual((self.pending_writes(), snapshot(self.work)), ([("out/a.txt", "ABOUT A")], before))

    def test_an_existing_output_is_skipped_before_it_is_paid_for(self):
        self.put_reports("a", "b")
        self.put("out/a.txt", "mine")
        self.put("in/empty.md", " \n")
        out = self.ok("prompt", "Summarise", *TO_FILES).out
        self.assertIn('skipped "in/a.md": its output exists; --overwrite', out)
        self.assertIn('skipped "in/empty.md": it is empty', out)
        self.assertEqual((self.pending_writes(), len(self.model.requests)), ([("out/b.txt", "ABOUT B")], 1))
        self.ok("approve")
        self.assertIn("nothing to ask", self.ok("prompt", "Summarise", *TO_FILES).out)
        out = self.ok("prompt", "Summarise", *TO_FILES, "--overwrite").out
        self.assertRegex(out, r"(?s)overwrite out/a.txt\n.*-mine")

    def test_an_output_beside_its_input_is_not_an_input_the_next_time(self):
        self.put_reports("a")
        arguments = ("Translate", "--each", "in/*.md", "--dst", "${SRC_DIR}/${SRC_NAME}.fr.${SRC_EXT}")
        self.ok("prompt", *arguments)
        self.ok("approve")
        self.assertIn('"in/a.fr.md": it is an output', self.ok("prompt", *arguments).out)
        self.assertEqual(len(self.model.requests), 1)

    def test_an_output_that_appears_while_the_item_waits_is_not_overwritten(self):
        self.put_reports("a")
        self.ok("prompt", "Summarise", *TO_FILES)
        self.put("out/a.txt", "mine")
        self.assert_fails(self.cli("approve"), 4, "out/a.txt")

    def test_an_output_that_appears_during_the_calls_is_left_out(self):
        def answer(body):
            if "about b" in text_of(body):
                self.put("out/a.txt", "mine")
            return shouted(body)

        self.put_reports("a", "b")
        self.model.default = answer
        ran = self.prompt("Summarise", *TO_FILES)
        self.assertEqual((ran.code, self.pending_writes()), (1, [("out/b.txt", "ABOUT B")]))
        self.assertIn('left out "in/a.md": out/a.txt has appeared meanwhile', ran.err)

    def test_the_model_can_neither_name_a_path_nor_use_the_command(self):
        self.put_reports("a")
        self.model.default = {"cmd": "file.write", "path": "other.txt", "text": "${SRC_NAME}"}
        self.ok("prompt", "Summarise", *TO_FILES)
        self.assertEqual(self.pending_writes(), [("out/a.txt", json.dumps(self.model.default))])
        self.ok("deny")
        self.ok("task", "Go on.")
        self.assert_fails(self.try_propose({"cmd": "prompt.write"}), 3, "prompt.write")

    def test_a_users_limit_and_counter_see_every_call(self):
        self.add_layer("""
            def fresh(s): s.keep("asked", 0)
            def usage(s, used, tag): s.state["asked"] += tag == "prompt"
            def before_ask(s, tag):
                if s.state["asked"] >= 2: raise Refused("that is enough for today")
        """)
        ran = self.prompt("Hello", "--each", "a,b,c,d", "--jobs", 1)
        self.assertEqual((ran.code, len(self.model.requests), self.state()["asked"]), (3, 2, 2))
        self.assertIn("that is enough for today", ran.err)

    def test_no_call_takes_the_flags_of_the_open_task(self):
        self.ok("task", "Tidy", "--provider", "openai")  # which calls the cap max_completion_tokens
        self.ok("prompt", "Go", "--each", "a,b,c,d", "--jobs", 1, MIRROR_MAX_TOKENS="99")
        self.assertEqual([request.body.get("max_tokens") for request in self.model.requests], [99] * 4)


class BeforeAnythingIsPaid(EachCase):
    def test_each_fault_is_named(self):
        self.put_reports("a", "b")
        self.put("big/a.md", b"x" * (10 * 2**20 + 1))
        self.put("odd/a.md", b"a\0b")
        self.put("t.csv", "name\n../../x\n")
        self.write("elsewhere/secret.md", "secret")
        (self.work / "link").symlink_to(self.folder / "elsewhere")
        (self.work / "odd/out.txt").symlink_to(self.folder / "elsewhere/secret.md")
        for arguments, *words in (
            (("Go", "--each", "in/*.txt"), 'no file matches "in/*.txt"'),
            (("Go", "--each", "in/c.md"), 'no file matches "in/c.md"'),
            (("Go", "--each", "in"), "is a folder", '"in/*"'),
            (("Go", "--each", "in/a.md", "in/b.md"), "put quotes around"),
            (("Go", "--each", "odd/*.txt"), '"odd/out.txt" leads outside'),
            (("Go", "--each", "big/*"), "big/a.md", "10 MiB"),
            (("Go", "--each", "odd/*.md"), "odd/a.md: it is not text"),
            (("Go", "--each", json.dumps([*range(10_001)])), "10,001 items"),
            (("Go", "--include", "none/*"), 'no file matches "none/*"'),
            (("Go", "--each", "t.csv", "--include", "${name}/../elsewhere/secret.md"), "--include"),
            (("Go ${SRC_NAM}", "--each", "in/*"), "${SRC_NAM} is not a variable", "SRC_NAME"),
            (("Go ${SRC_NAME}", "--each", "x,y"), "${SRC_NAME} needs a file"),
            (("Go ${ITEM}",), "${ITEM} needs --each"),
            (("Go ${nome}", "--each", "t.csv"), "${nome} is not a variable", "name"),
            (("Go", "--filters", "trim,JSONPrety"), "is not a filter", "JSONPretty"),
            (("Go", "--each", "in/*", "--dst", "out/.txt"), '"in/a.md" and "in/b.md" would both go', "single quotes"),
            (("Go", "--each", "x,X", "--dst", "${ITEM}/../y"), "would both go"),
            (("Go", "--each", '["x","x/y"]', "--dst", "${ITEM}"), "x is a file, not a folder"),
            (("Go", "--dst", "../x"), "outside the folder"),
            (("Go", "--dst", "link/x"), "outside the folder"),
            (("Go", "--each", "t.csv", "--dst", "out/${name}"), "outside the folder"),
            (("Go", "--dst", "in"), "not a file name"),
            (("Go", "--dst", ".git/config"), "--dst", ".git"),
            (("Go", "--dst", "odd/a.md", "--overwrite"), "--dst", "odd/a.md"),
            (("Go", "--each", "in/q1.doc"), "no file matches"),
            (("Go", "--each", "reprots/"), "no file matches"),
            (("Go", "--each", "-"), "reads no piped input"),
            (("Go ${ROW and ${ITEM}", "--each", "x"), "no closing brace"),
            (("Go", "--dst", "a.docx"), "answers are plain text"),
            (("Go", "--jobs", 0), "--jobs"),
            (("Go", "--into", "x", "--dst", "y.csv"), "--into needs --each"),
            (("Go", "--each", "t.csv", "--into", "x", "--dst", "y.xlsx"), ".csv or .tsv"),
            ((" ",), "the prompt is empty"),
        ):
            with self.subTest(arguments=arguments[:5]):
                self.assert_refused(arguments, *words)

    def test_only_writing_needs_the_workspace_layer(self):
        self.assert_refused(("Go", "--dst", "x"), "needs the workspace layer", MIRROR_LAYERS="each")
        self.assertEqual(self.ok("prompt", "Go", MIRROR_LAYERS="each").out, "GO\n")

    def test_a_table_that_is_too_large_to_write_is_refused(self):
        self.patch(mock.patch("layers.workspace.text.LARGEST_TEXT", 1000))
        self.put("t.csv", f"text,Answer\n{'x' * 1000},done\nnew,\n")
        into = "Rate ${text}", "--each", "t.csv", "--into", "Answer", "--dst", "all.csv"
        self.assert_refused(into, "--dst: all.csv is over", "the limit for reading or writing text")

    def test_another_prompt_is_refused_while_an_item_is_pending(self):
        self.ok("prompt", "Go", "--dst", "x")
        self.assert_fails(self.prompt("Other", "--dst", "y"), 4, "already pending")
        self.assertEqual(len(self.model.requests), 1)

    def test_a_dry_run_lists_and_calls_nothing(self):
        self.put_reports("a", "b")
        self.put("out/b.txt", "mine")
        self.put("style.md", "word " * 100)
        report = self.ok("prompt", "Go", *TO_FILES, "--include", "style.md", "--dry-run", "--json").json
        first, second = report["items"]
        self.assertEqual(
            (first["item"], first["dst"], second["skipped"]), ("in/a.md", "out/a.txt", "its output exists")
        )
        self.assertAlmostEqual(first["tokens"], 130, delta=15)
        self.assertIn(f"dry run: 1 call, about {first['tokens']} tokens", report["result"])
        self.assertEqual((self.model.requests, self.files()), ([], {}))


class InParallel(EachCase):
    def test_jobs_limits_the_calls_at_once_and_answers_keep_the_items_order(self):
        held = {name: HeldReply(name) for name in "abcdef"}
        self.model.default = lambda body: held[text_of(body)[-1]](body)
        with ThreadPoolExecutor() as pool:
            running = pool.submit(self.ok, "prompt", "Say", "--each", ",".join(held), "--jobs", 3)
            asked = []
            for count, name in zip((3, 4, 5, 6, 6, 6), "cbefda", strict=True):
                wait_for(lambda count=count: len(self.model.requests) >= count)
                asked.append(len(self.model.requests))
                held[name].released.set()
        self.assertEqual((asked, running.result().out), ([3, 4, 5, 6, 6, 6], "a\nb\nc\nd\ne\nf\n"))

    def test_a_rate_limit_holds_every_call_back(self):
        """The first call is refused while the second is in flight. Its retry and the third call must both wait."""
        clock = self.patch(mock.patch("mirrorbot.model.pace.time"))
        second, asked_before_the_pause_ended = HeldReply("fine"), []

        def refuse(body):
            second.asked.wait(20)
            return Http(429, {"error": "slow down"})

        def end_the_pause():
            asked_before_the_pause_ended.append(len(self.model.requests))
            clock.monotonic.return_value = 1000

        def sleep(seconds):
            second.released.set()
            both_are_waiting.wait(20)

        both_are_waiting = threading.Barrier(2, end_the_pause)
        clock.monotonic.return_value, clock.sleep = 0, sleep
        self.model.will_say(refuse, second)
        self.model.default = "fine"
        self.assertEqual(self.ok("prompt", "Say", "--each", "a,b,c,d", "--jobs", 2).out, "fine\n" * 4)
        self.assertEqual(asked_before_the_pause_ended, [2])

    def test_a_rate_limited_call_is_retried_beyond_the_usual_limit(self):
        self.patch(mock.patch("mirrorbot.model.client.FIRST_PAUSE_SECONDS", 0.0001))
        self.model.will_say(*[Http(429, {"error": "slow down"})] * 8)
        self.assertEqual(self.ok("prompt", "Go").out, "GO\n")

    def test_an_error_that_every_call_would_get_stops_the_run(self):
        self.patch(mock.patch("mirrorbot.model.client.FIRST_PAUSE_SECONDS", 0))
        words = ",".join(map(str, range(50)))
        for reply, cause, most in (
            (Http(401, {"error": "no"}), "API key", 2),
            (Http(503, {"error": "no"}), "failed", 30),
        ):
            self.model.default, self.model.requests = reply, []
            ran = self.prompt("Go", "--each", words, "--jobs", 2)
            self.assertRegex(ran.err, f"error: 50 of 50 items got no answer: .*{cause}")
            self.assertLessEqual(len(self.model.requests), most)


class Budgets(EachCase):
    def test_no_call_is_made_that_the_budget_cannot_pay_for(self):
        self.put_reports(*"abcdefgh")
        ran = self.prompt("Go", *TO_FILES, "--jobs", 8, MIRROR_BUDGET="400")
        self.assertEqual((ran.code, len(self.model.requests), len(self.pending_writes())), (3, 3, 3))
        self.assertIn("5 items not asked", ran.out)
        self.ok("prompt", "Go", *TO_FILES, MIRROR_BUDGET="900")
        self.assertEqual((len(self.model.requests), len(self.pending_writes())), (8, 8))

    def test_a_second_run_that_the_budget_stops_still_offers_every_answer_that_was_waiting(self):
        self.put_reports(*"abcd")
        self.model.default = shouted_unless_about("about b", TOO_LONG)
        self.assertEqual(self.prompt("Go", *TO_FILES).code, 1)
        self.assertEqual((self.prompt("Go", *TO_FILES, MIRROR_BUDGET="300").code, len(self.model.requests)), (3, 4))
        self.assertEqual(self.pending_writes(), [(f"out/{name}.txt", f"ABOUT {name.upper()}") for name in "acd"])

    def test_the_budget_also_stops_one_large_call_and_large_calls_after_small_ones(self):
        def by_length(body):
            return completion("ok", {"prompt_tokens": len(text_of(body)) // 4, "completion_tokens": 1})

        self.model.default = by_length
        os.environ["MIRROR_BUDGET"] = "5000"
        for text in ("word " * 400_000, "." * 2_000_000, "\u65e5" * 8000):
            self.assert_fails(self.prompt("Go", "--include", self.put("big.txt", text)), 3, "cannot pay")
        self.assertEqual(self.model.requests, [])
        for number in range(12):
            self.put(f"in/{number}.md", "word " * (10 if number < 4 else 1500))
        self.assertEqual(self.prompt("Go", *TO_FILES, "--jobs", 8).code, 3)
        self.assertEqual((len(self.model.requests), self.status()["tokens"]["total"] < 5000), (6, True))

    def test_a_budget_in_dollars_goes_by_the_listed_price(self):
        listed = {"id": "grok-4.3", "prompt_text_token_price": 12500, "completion_text_token_price": 25000}
        self.model.listings["/v1/models"] = Http(200, {"data": [listed]})
        big = self.put("big.txt", "word " * 400_000)
        self.assert_fails(self.prompt("Go", "--include", big, MIRROR_BUDGET="0.50usd"), 3, "about $0.625")
        self.model.listings.clear()
        self.assert_fails(self.prompt("Go", "--include", big, MIRROR_BUDGET="0.50usd"), 3, "cannot pay")
        self.assertEqual(self.model.requests, [])


class Replies(EachCase):
    def test_reasoning_is_removed_from_the_answer(self):
        for reply in (
            '<think>Perhaps {"paid": false, "why": "a longer draft"}</think>{"paid": true}',
            'Perhaps {"paid": false}. </think>{"paid": true}',
            '<|channel|>analysis<|message|>{"paid": false}<|end|><|channel|>final<|message|>{"paid": true}',
            '\n<thinking>a</thinking>\n\n[THINK]{"paid": false}[/THINK] {"paid": true}',
            'Perhaps {"paid": false, "why": "a longer draft"}\n</think>\n\n{"paid": true}',
        ):
            self.model.default = reply
            self.assertEqual(self.ok("prompt", "Go", "--filters", "JSONParse").out, '{"paid": true}\n')

    def test_an_answer_that_only_mentions_a_reasoning_tag_is_kept_whole(self):
        for prompt, reply in (
            ("Go", "It ends at `</think>`, and the </think> tag follows <think>."),
            ("Go", "# drop all up to </think>\nEND = re.compile(r'.*?</think>\\s*')"),
            ("Go", '{"tag": "It ends.</think> Here"}'),
            ("Answer in <reasoning> and <answer>", "<reasoning>It is late.</reasoning><answer>no</answer>"),
        ):
            self.model.default = reply
            self.assertEqual(self.ok("prompt", prompt).out, reply + "\n")

    def test_a_reply_that_ended_badly_is_not_written(self):
        for reply, words in (
            ("<think>never ending", "all reasoning"),
            (completion("Half an", finish="insufficient_system_resource"), "did not end normally"),
            (completion("Half an", finish="abort"), "did not end normally"),
            (completion("Half an", finish="MAX_TOKENS"), "cut off"),
        ):
            self.model.default = reply
            self.assert_fails(self.prompt("Go", "--dst", "a.txt", "--fresh"), 1, words)


class NothingIsPaidTwice(EachCase):
    def test_bad_answers_are_left_out_and_asked_for_again(self):
        self.put_reports("good", "failing", "cut", "prose", "blank")
        replies = {"failing": TOO_LONG, "cut": completion('["', finish="length"), "prose": "Sorry.", "blank": ""}
        self.model.default = lambda body: replies.get(shouted(body)[6:].lower(), "[1]")
        ran = self.prompt("Go", *TO_FILES, "--filters", "JSON")
        self.assertEqual((ran.code, self.pending_writes()), (1, [("out/good.txt", "[1]")]))
        for line in ('failing.md": .*too long', 'cut.md": .*cut off', 'prose.md": .*not pass JSON', 'blank.md": '):
            self.assertRegex(ran.err, f'left out "in/{line}')
            self.assertRegex(self.status()["pending"]["text"], f'left out "in/{line}')
        replies.clear()
        self.ok("prompt", "Go", *TO_FILES, "--filters", "JSON")
        self.assertEqual((len(self.pending_writes()), len(self.model.requests)), (5, 9))

    def test_fixing_a_filter_or_destination_or_denying_costs_nothing(self):
        self.put_reports("a")
        self.model.default = "```json\n[1]\n```"
        self.assertEqual(self.prompt("Go", *TO_FILES, "--filters", "JSON").code, 1)
        self.ok("prompt", "Go", *TO_FILES, "--filters", "code,JSON")
        self.ok("deny")
        self.assertIn("1 answer kept", self.ok("prompt", "Go", *TO_FILES[:3], "x.json", "--filters", "JSONParse").out)
        self.assertEqual((self.pending_writes(), len(self.model.requests)), ([("x.json", "[1]")], 1))

    def test_kept_answers_are_reused_whatever_the_destination_or_the_way_of_listing_the_items(self):
        del os.environ["MIRROR_HOME"]
        self.put_reports("1", "2", "10")
        self.model.default = lambda body: "" if "about 10" in text_of(body) else "fine"
        self.assertEqual(self.prompt("Go", "--each", "in/*.md").code, 1)
        self.ok("prompt", "Go", "--each", "./in/1.md", *TO_FILES[2:])
        self.ok("approve")
        self.model.default = "at last"
        self.ok("prompt", "Go", *TO_FILES)
        self.assertEqual(self.pending_writes(), [("out/2.txt", "fine"), ("out/10.txt", "at last")])
        self.assertEqual(len(self.model.requests), 4)

    def test_a_file_that_was_rewritten_in_place_is_not_asked_about_again(self):
        self.put_reports("a", "b")
        in_place = "Go", "--each", "in/*.md", "--dst", "${ITEM}", "--overwrite"
        self.model.default = lambda body: "" if "about b" in text_of(body) else "done\n"
        self.assertIn("the same command without --fresh", self.prompt(*in_place, "--fresh").err)
        self.ok("approve")
        self.model.default = "at last"
        self.ok("prompt", *in_place)
        self.assertEqual((self.pending_writes(), len(self.model.requests)), ([("in/b.md", "at last")], 3))

    def test_an_answer_that_changes_only_white_space_is_not_taken_for_written(self):
        self.put_reports("a", "b")
        in_place = "Wrap it", "--each", "in/*.md", "--dst", "${ITEM}", "--overwrite"
        self.model.will_say("about\na\n", TOO_LONG, "about\nb\n")
        self.assertEqual(self.prompt(*in_place, "--jobs", 1).code, 1)
        self.ok("prompt", *in_place)
        self.assertEqual(self.pending_writes(), [("in/a.md", "about\na\n"), ("in/b.md", "about\nb\n")])

    def test_only_a_changed_input_another_model_fresh_or_an_approval_leads_to_a_new_call(self):
        self.put_reports("a", "b")

        def calls_made(*more, decision="deny", **env):
            self.model.requests.clear()
            self.ok("prompt", "Go", *TO_FILES, "--overwrite", *more, **env)
            self.ok(decision)
            return len(self.model.requests)

        self.assertEqual((calls_made(), calls_made(), calls_made(MIRROR_MAX_TOKENS="99")), (2, 0, 0))
        self.put("in/a.md", "changed")
        self.assertEqual((calls_made(), calls_made(MIRROR_MODEL="other"), calls_made("--fresh")), (1, 2, 2))
        self.assertEqual((calls_made(decision="approve"), calls_made()), (0, 2))

    def test_answers_are_kept_after_ctrl_c_or_a_kill(self):
        self.put_reports(*"abcd")
        for sent, code, calls in ((signal.SIGINT, 130, 4), (signal.SIGKILL, -9, 5)):
            self.new_home()
            self.model.requests.clear()
            self.model.will_say(shouted, shouted, held := HeldReply("ABOUT C"))
            process = self.spawn("prompt", "Go", *TO_FILES, "--jobs", 1)
            wait_for(held.asked.is_set)
            process.send_signal(sent)
            process.stderr.readline()  # after Ctrl-C it says that it is waiting for the call in flight
            held.released.set()
            self.assertEqual((finish(process).code, self.status()["pending"]), (code, None))
            self.ok("prompt", "Go", *TO_FILES)
            self.assertEqual([text for _, text in self.pending_writes()], [f"ABOUT {name}" for name in "ABCD"])
            self.assertEqual(len(self.model.requests), calls)

    def test_only_the_answer_whose_record_was_cut_short_is_asked_for_again(self):
        self.put_reports(*"ab")
        self.ok("prompt", "Go", *TO_FILES)
        self.ok("deny")
        (kept,) = (self.home / ".mirror-answers").glob("*.jsonl")
        kept.write_bytes(kept.read_bytes()[:-20])
        self.ok("prompt", "Go", *TO_FILES)
        self.assertEqual((len(self.pending_writes()), len(self.model.requests)), (2, 3))

    def test_the_same_command_is_refused_while_it_is_running(self):
        self.put_reports("a")
        self.model.will_say(held := HeldReply("A"))
        process = self.spawn("prompt", "Go", *TO_FILES)
        wait_for(held.asked.is_set)
        self.assert_fails(self.prompt("Go", *TO_FILES), 4, "already being asked")
        held.released.set()
        self.assertEqual((finish(process).code, len(self.model.requests)), (0, 1))


class InAPipe(EachCase):
    def test_answers_go_to_stdout_and_all_else_to_stderr(self):
        self.model.default = shouted_unless_about("bad", TOO_LONG)
        ran = self.prompt("Say ${ITEM}", "--each", "one, bad, two")
        self.assertEqual((ran.code, ran.out), (1, "SAY ONE\nSAY TWO\n"))
        self.assertIn('left out "bad"', ran.err)
        self.assertIsNone(self.status()["pending"])

    def test_json_has_each_answer_even_if_one_fails(self):
        self.model.default = shouted_unless_about("bad", TOO_LONG)
        good, bad = self.prompt("Say ${ITEM}", "--each", "one,bad", "--json").json["items"]
        self.assertEqual(
            (good, list(bad)), ({"item": "one", "dst": None, "answer": "SAY ONE"}, ["item", "dst", "error"])
        )

    def test_the_library_returns_the_answers(self):
        report = self.bot().call("prompt", text="Say ${ITEM}", each="a,b")
        self.assertEqual(
            ([each["answer"] for each in report["items"]], report["result"]), (["SAY A", "SAY B"], "SAY A\nSAY B")
        )

    def test_control_codes_are_escaped_and_the_api_key_is_masked(self):
        key = "xai-" + "k" * 40
        self.model.default = f"a\tb\x1b[2J \u00e9 {key}"
        self.put("notes.txt", key)
        ran = self.ok("prompt", "Go", "--include", "notes.txt", MIRROR_API_KEY=key)
        self.assertEqual((ran.out, self.sent()[0].split("\n")[1]), ("a\tb\\u001b[2J \u00e9 [key]\n", "[key]"))
        self.ok("prompt", "Go", "--dst", "x", MIRROR_API_KEY=key)
        files = [path for path in self.home.rglob("*") if path.is_file()]
        self.assertIn(self.database, files)
        self.assertEqual([path for path in files if key.encode() in path.read_bytes()], [])


class Tasks(EachCase):
    def test_a_task_for_each_item_one_after_another(self):
        self.put_reports("a", "b")
        self.model.will_say(talk("done"))
        self.ok("prompt", "Fix the typos", "--each", "in/*.md", "--mode", "tools")
        self.assertIn("1 more to follow", self.status()["task"]["summary"])
        self.assertIn("Fix the typos", self.model.requests[0].data.decode())
        self.assertNotIn("about a", self.model.requests[0].data.decode())
        self.assertIn("next task", self.ok("approve").out)
        self.assertEqual(len(self.model.requests), 1)
        self.model.will_say(talk("give_up"))
        self.ok("prompt", "Fix the typos", "--each", "in/*.md", "--mode", "tools")  # continues with the second task
        task = self.ok("approve", "--json").json["task"]
        self.assertEqual((task["text"], task["outcome"]), ('Fix the typos\n\nThe file is "in/b.md".', "give_up"))

    def test_another_task_drops_those_that_wait(self):
        self.model.will_say(talk("done"))
        self.ok("prompt", "Write about ${ITEM}", "--each", "a,b", "--dst", "${ITEM}.md", "--mode", "tools")
        self.assertEqual(self.status()["task"]["text"], 'Write about a\n\nWrite the result to "a.md".')
        self.ok("deny")
        self.ok("task", "Something else")
        self.assertEqual(self.do(talk("done"))["task"]["outcome"], "done")

    def test_too_many_items_a_filter_or_a_missing_steer_layer_is_refused(self):
        self.assert_refused(("Go", "--each", ",".join(map(str, range(201))), "--mode", "tools"), "200 tasks")
        self.assert_refused(("Go", "--mode", "tools", "--filters", "trim"), "neither --filters")
        self.assert_refused(("Go", "--mode", "tools"), "steer", MIRROR_LAYERS="workspace,each")
