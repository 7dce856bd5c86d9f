"""Every promise holds for each call of a batch."""

import json
import os
import re
import signal

from shop import ShopCase, note, notes, read
from support import LEFT, RIGHT, ROOT, Case, batch, finish, forward, posix_only, talk, wait_for

from mirrorbot import BadInput


class Proposing(ShopCase):
    def test_the_item_shows_every_call(self):
        calls = [note("a b"), note("one\n 3 ! forged"), read(5), talk("done", "All done.")]
        item = self.propose(batch(*calls, why="Tidy\nup."))
        self.assertEqual(
            item["text"].split("\n"),
            [
                "4 calls (2 x note, read, done); 2 marked ! cannot be undone",
                "why, in the model's words: Tidy up.",
                ' 1 ! note text="a b"',
                " 2 ! note",
                "       | text:",
                "       |     one",
                "       |      3 ! forged",
                " 3   read length=5",
                " 4   done: All done.",
            ],
        )
        self.assertEqual([call["command"] for call in item["calls"]], calls)
        self.assertEqual(
            item["calls"][2],
            {"command": read(5), "title": "read length=5", "body": "", "format": "text", "effect": "reads"},
        )
        self.assertEqual(self.receipts(), [])

    def test_the_warning_is_printed_even_if_an_argument_has_the_same_words(self):
        self.assertTrue(self.try_propose(note("this cannot be undone")).out.endswith('"\nthis cannot be undone\n'))

    def test_a_bad_batch_is_refused_whole_and_the_model_is_told_why(self):
        for bad, *words in (
            (batch(note("a"), {"cmd": "note"}), "call 2", '"text" is missing'),
            (batch(note("a"), "note"), "call 2", "JSON object"),
            (batch({"cmd": "zigzag"}), "call 1", "not a command"),
            (batch(note("a"), notes("b")), "call 2", "inside a batch"),
            *((batch(talk(name), note("a")), "call 1", "last") for name in ("done", "ask", "give_up")),
            (batch(), "at least 1"),
            (notes(*"a" * 201), "at most 200"),
            (batch(note("a"), why=7), "why"),
        ):
            self.assert_fails(self.try_propose(bad), 3, *words)
            self.assertIn(words[-1], self.past()[-1])
        self.assertEqual((self.status()["pending"], self.receipts()), (None, []))

    def test_batch_is_offered_only_with_a_task_or_a_goal(self):
        self.ok("task", "--clear")
        self.assert_fails(self.try_propose(notes("a")), 3, "needs a task")
        self.assertNotIn("batch", json.dumps(self.model.last))
        self.assert_fails(self.try_propose(batch(talk("done")), MIRROR_GOAL="Go."), 3, "call 1", "done needs a task")
        branches = self.model.last["response_format"]["json_schema"]["schema"]["anyOf"]
        (members,) = (each["properties"]["calls"]["items"] for each in branches if "calls" in each["properties"])
        self.assertEqual([each["properties"]["cmd"]["enum"][0] for each in members["anyOf"]], ["more", "note", "read"])

    def test_a_long_batch_is_folded_on_the_screen_and_kept_out_of_the_state_and_the_log(self):
        self.model.will_say(batch(*[note("line\n" * 9)] * 200))
        folded = self.ok("propose").out.splitlines()
        self.assertEqual((len(folded), folded[-2]), (202, "[2201 more lines; `show` prints all]"))
        self.assertEqual(folded[-1], "in all: 200 x note, cannot be undone (!)")
        self.assertEqual(len(self.ok("show").out.splitlines()), 2401)
        self.assertLess(len(self.files()["state.json"]), 2000)
        self.assertIn("more lines", self.ok("approve").out)
        self.assertLess(max(map(len, self.log())), 200)


class Approving(ShopCase):
    def test_calls_run_in_order_and_each_has_its_result(self):
        id = self.propose(batch(note("a"), read(3000), talk("done")))["id"]
        info = self.ok("approve", "--json").json
        self.assertEqual((info["last"]["id"], info["last"]["outcome"], info["task"]["outcome"]), (id, "done", "done"))
        self.assertEqual(
            info["last"]["calls"][0],
            {"command": note("a"), "title": "note text=a", "outcome": "done", "output": "noted a"},
        )
        self.assertEqual((len(info["last"]["calls"][1]["output"]), info["last"]), (2000, self.status()["last"]))
        self.assertRegex(info["result"], r"3 of 3 calls done, tokens .*\n 1 done +note text=a\n +\| noted a\n")

    def test_the_calls_stop_at_the_first_failure(self):
        self.propose(batch(note("a"), note("fails"), note("c"), talk("done")))
        ran = self.cli("approve")
        self.assert_fails(ran, 1, "call 2", "out of paper", "1 of 4 calls done, 1 failed, 2 not run")
        self.assertIn(" 3 not-run note text=c", ran.out)
        self.assertEqual((self.outcomes(), self.receipts()), (["done", "failed", "not-run", "not-run"], ["a", "fails"]))
        self.assertEqual((self.status()["task"]["outcome"], self.cli("approve").code), (None, 4))

    def test_skipping_any_call_also_skips_the_closing_done(self):
        self.propose(batch(*map(note, "abcdefg"), talk("done")))
        self.ok("approve", "--skip", "2, 5 - 6", "--skip", "7")
        self.assertEqual((self.receipts(), self.status()["task"]["outcome"]), (["a", "c", "d"], None))
        self.assertEqual(self.outcomes(), ["done", "skipped", "done", "done", *["skipped"] * 4])
        self.assertIn('struck out, so leave alone: call 2 (note "b"), call 5', self.conversation())

    def test_a_bad_skip_runs_nothing(self):
        item = self.propose(batch(note("a"), note("b"), talk("done")))
        for bad in ("", "0", "4", "x", "2-1", "1-", "-1", "1.5", "1-99999999999", "1-3", "1,2"):
            self.assertEqual(self.cli("approve", "--skip", bad).code, 2, bad)
        for bad in (["1"], [True], "1", 0):
            self.assertRaisesRegex(BadInput, "cannot be skipped", self.bot().approve, item["id"], bad)
        self.assertEqual((self.receipts(), self.status()["pending"]), ([], item))

    def test_after_a_bug_one_call_is_unknown_and_the_later_ones_never_run(self):
        self.propose(notes("a", "b", "breaks", "d"))
        self.assert_fails(self.cli("approve", "--skip", "2"), 5, "call 3")
        self.assertEqual(self.outcomes(), ["done", "skipped", "unknown", "not-run"])
        self.assertIn("in doubt: call 3", self.ok("status").out)
        self.ok("resolve", "ran")
        self.assertEqual((self.outcomes(), self.receipts()), (["done", "skipped", "done", "not-run"], ["a", "breaks"]))
        self.assertRegex(self.conversation(), "(?s)found that note ran.*Not run: call 4.*noted a")


@posix_only
class Faults(ShopCase):
    def start(self):
        self.propose(notes("a", "slow", "c"))
        runner = self.spawn("approve")
        wait_for(lambda: len(self.receipts()) == 2)
        self.assertEqual(self.status()["running"]["call"], 2)
        return runner

    def assert_ends_between_calls(self, runner, code, word):
        self.write("home/go", "")
        self.assert_fails(finish(runner), code, word, "before call 3")
        self.assertEqual((self.outcomes(), self.status()["unknown"]), (["done", "done", "not-run"], None))

    def test_halt_ends_it_between_calls_even_with_no_device(self):
        runner = self.start()
        self.assertIn("no further call", self.ok("halt").out)
        self.assert_ends_between_calls(runner, 1, "halted")
        self.assertEqual((self.cli("halt").code, self.do(notes("d", "e"))["last"]["outcome"]), (2, "done"))

    def test_ctrl_c_ends_it_between_calls(self):
        runner = self.start()
        runner.send_signal(signal.SIGINT)
        self.assert_ends_between_calls(runner, 130, "interrupted")

    def test_a_second_ctrl_c_gives_up_on_the_current_call(self):
        runner = self.start()
        wait_for(lambda: runner.send_signal(signal.SIGINT) or self.status()["unknown"])
        self.assertEqual(self.outcomes(), ["done", "unknown", "not-run"])

    def test_ctrl_c_in_a_finalizer_is_not_lost(self):
        self.add_layer(
            """
            import signal, weakref

            def recheck(s, item):
                weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
            """,
            "finalizing",
        )
        self.propose(notes(*"abc"))
        self.assert_fails(finish(self.spawn("approve")), 130, "interrupted")
        self.assertEqual(self.receipts(), [])

    def test_racing_approvers_run_it_once(self):
        self.propose(notes(*"abc"))
        racers = [self.spawn("approve") for _ in range(4)]
        self.assertEqual((sorted(finish(racer).code for racer in racers), self.receipts()), ([0, 4, 4, 4], [*"abc"]))


class OlderHooks(Case):
    """Hooks that were written for 0.9.1, before there were batches, apply to each call."""

    layers = "functions,batch"

    def setUp(self):
        super().setUp()
        os.environ["MIRROR_GOAL"] = "Go."

    def test_the_tutorials_battery_limits_the_whole_batch(self):
        blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/writing-a-layer.md").read_text())
        self.add_layer(next(block for block in blocks if "battery" in block))
        self.propose(batch(forward(3), forward(3)))
        self.assert_fails(self.cli("approve"), 4, "battery is too low")
        self.assertEqual(self.pose(), (0, 0, "N"))
        self.assertEqual(self.ok("approve", "--skip", "1", "--json").json["battery"], 2)

    def test_check_and_hold_see_each_start_pose_and_hold_sees_the_whole(self):
        self.add_layer("""
            def check(s, d): s.warn(f"check {d['cmd']} {s.pose}")
            def hold(item, s): s.warn(f"hold {len(item['steps'])} {s.pose}"); return item
        """)
        self.assertEqual(
            self.try_propose(batch(forward(2), RIGHT)).err.replace("warning: ", "").replace(" facing", "").splitlines(),
            ["check forward (0, 0) N", "hold 1 (0, 0) N", "check right (0, 2) N", "hold 1 (0, 2) N", "hold 2 (0, 0) N"],
        )
        self.assertEqual(self.pose(), (0, 0, "N"))

    def test_skipping_a_call_cannot_bypass_a_check(self):
        self.add_layer("def check(s, d): return 'a cliff' if d['cmd'] == 'forward' and s.pose.heading == 'N' else None")
        self.propose(batch(RIGHT, forward(1), LEFT))
        self.assert_fails(self.cli("approve", "--skip", "1"), 4, "call 2: a cliff")
        self.assertEqual(self.ok("approve", "--skip", "3", "--json").json["position"], [1, 0])

    def test_a_limit_that_counts_calls_stops_the_batch_midway(self):
        counting = "def fresh(s): s.keep('n', 0)\ndef after_run(s, d, before): s.state['n'] += 1\n"
        for limit in (
            "def recheck(s, item): return 'enough' if s.state['n'] >= 2 else None",
            "def check(s, d): return 'enough' if s.state['n'] >= 2 else None",
            "def hold(item, s):\n if s.state['n'] >= 2: raise Refused('enough')\n return item",
            "def commands(table, s): return {k: v for k, v in table.items() if k != 'forward' or s.state['n'] < 2}",
            "del after_run\ndef after_approve(s): s.state['n'] += s.item['command']['cmd'] == 'forward'\n"
            "def check(s, d): return 'enough' if s.state['n'] >= 2 else None",
        ):
            self.add_layer(counting + limit)
            self.ok("reset")
            self.propose(batch(*[forward()] * 4))
            self.assert_fails(self.cli("approve"), 1, "call 3", "not started")
            self.assertEqual((self.pose(), self.state()["n"]), ((0, 2, "N"), 2))

    def test_a_check_that_counts_proposals_or_asks_the_model_is_not_asked_twice(self):
        for check, more_replies in (
            ("s.state['n'] = s.state.get('n', 0) + 1\n return 'only three' if s.state['n'] > 3 else None", 0),
            ("s.ask([], 'judge')", 3),
        ):
            self.add_layer(f"def check(s, d):\n {check}")
            self.propose(batch(LEFT, LEFT, LEFT), *["fine"] * more_replies)
            self.assertIn("3 of 3 calls done", self.ok("approve").out)

    def test_a_run_hook_that_forgets_outside_still_runs_once(self):
        self.add_layer("""
            from mirrorbot import Command
            def commands(table, s): return {**table, "good": Command(""), "bad": Command("")}
            def run(s, d): return d["cmd"] == "good" or 1 / 0
        """)
        self.propose(batch({"cmd": "good"}, {"cmd": "bad"}))
        self.assertEqual([self.cli("approve").code for _ in range(2)], [5, 5])
        self.assertEqual([call["outcome"] for call in self.status()["last"]["calls"]], ["done", "unknown"])

    def test_a_halt_during_the_first_rechecks_leaves_it_pending(self):
        self.add_layer("from mirrorbot import Bot\ndef recheck(s, item): Bot().call('halt')")
        item = self.propose(batch(LEFT, LEFT))
        self.assert_fails(self.cli("approve"), 1, "halted before call 1")
        self.assertEqual(self.status()["pending"], item)

    def test_what_hold_adds_to_a_call_is_shown_and_comes_back(self):
        self.write("home/functions.json", json.dumps({"format": 1, "functions": {"hop": {"steps": [forward(3)]}}}))
        self.add_layer("""
            def hold(item, s): return {**item, "mine": item["command"]["cmd"], "text": item["text"] + "\\ncareful"}
            def after_run(s, d, before): s.tell(f"{s.item['mine']} from {before.y} over {len(s.trail.cells)}")
            def after_approve(s): s.tell(f"{s.item['mine']} is over")
        """)
        self.assertEqual(self.propose(batch({"cmd": "hop"}, forward()))["calls"][0]["body"], "careful")
        self.assertTrue(
            self.ok("approve").out.endswith("0 over 3\nhop is over\nforward from 3 over 1\nforward is over\n")
        )
