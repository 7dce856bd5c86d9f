"""Flows with the browser off: saving, parameters, rows, and going on after a failure."""

import json
import os
import random

from folder_support import needs_bubblewrap
from support import RIGHT, Case, batch, forward, talk

from layers.flows import template
from mirrorbot.lib.errors import BadInput, Failed, Refused

# A layer with a `post` command. It fails before posting the text in $REFUSES, and after posting the one in $TIMES_OUT.
POSTING = """
    import os
    from mirrorbot import Command
    from mirrorbot.plugin.commands import Result

    def _post(s, command):
        s.outside()
        if command["text"] == os.environ.get("REFUSES"):
            return Result("failed", "the shop is shut", was_made=False)
        with open(os.path.join(s.settings.home, "posted"), "a", encoding="utf-8") as file:
            file.write(command["text"] + "\\n")
        return Result("failed", "no answer came") if command["text"] == os.environ.get("TIMES_OUT") else "posted"

    def commands(table, s):
        return {**table, "post": Command("posts a text", {"text": {"type": "string"}}, run=_post)}
"""


class FlowCase(Case):
    layers = "all"

    def carry_out(self, command):
        """Offer and approve a command with no model call, and return the item's ID."""
        bot = self.bot()
        id = bot.offer(command)["pending"]["id"]
        bot.approve(id)
        return id

    def flow_file(self, name):
        return self.home / "flows" / f"{name}.json"

    def saved(self, name):
        return json.loads(self.flow_file(name).read_text(encoding="utf-8"))

    def keep(self, name, *calls, **parameters):
        """Write a flow's file by hand. The keywords are its parameters, with their defaults."""
        record = {"format": 1, "parameters": parameters, "calls": calls}
        return self.write(self.flow_file(name), json.dumps(record))


class Saving(FlowCase):
    def test_a_robots_route_runs_again_with_another_number_and_no_model(self):
        self.ok("task", "Go round the corner")
        self.carry_out(batch(forward(2), RIGHT, talk("done"), why="a corner"))
        self.ok("flow", "save", "corner", "--param", "length=2")
        self.assertEqual(self.saved("corner")["calls"], [{"cmd": "forward", "n": "{{length:number}}"}, RIGHT])
        self.assertIn("corner (a corner): 2 calls; takes length", self.ok("flow", "list").out)
        self.ok("reset")
        self.assertIn("forward 1", self.ok("flow", "run", "corner", "--set", "length=1").out)
        self.assertEqual((self.status()["pending"], self.pose()), (None, (0, 0, "N")))
        self.ok("flow", "run", "corner", "--set", "Length=1", "--execute")
        report = self.ok("approve", "--json").json
        self.assertEqual((report["position"], report["heading"], self.model.requests), ([0, 1], "E", []))
        self.assertEqual((report["flow"]["ok"], report["flow"]["mode"]), (True, "execute"))
        self.assertEqual(report["flow"]["trace_id"], report["last"]["id"])
        self.assert_fails(self.cli("flow", "run", "corner", "--set", "length=far"), 3, "length must be a number")

    def test_a_file_job_runs_over_rows_and_is_undone_as_one(self):
        (work := self.folder / "work").mkdir()
        os.environ["MIRROR_WORKSPACE"] = str(work)
        self.carry_out({"cmd": "file.write", "path": "Ann.txt", "text": "Dear Ann, an Annual {{greeting}}"})
        self.ok("flow", "save", "letter", "--param", "who=Ann")
        self.ok("flow", "run", "letter", "--rows", self.write("to.csv", "WHO;Town\nBo;Ulm\n007;Rom\n"), "--execute")
        self.assertIn('columns not used: "Town"', self.status()["pending"]["text"])
        self.assertIn("letter: rows 1-2 went through", self.ok("approve").out)
        self.assertEqual((work / "007.txt").read_text(), "Dear 007, an Annual {{greeting}}")
        self.ok("undo")
        self.ok("approve")
        self.assertEqual(os.listdir(work), ["Ann.txt"])

    def test_only_what_ran_is_saved_and_several_items_keep_their_order(self):
        bot = self.bot()
        first = bot.offer(batch(forward(1), RIGHT, RIGHT))["pending"]["id"]
        bot.approve(first, skip=[2])
        second = self.carry_out({"cmd": "left"})
        self.ok("flow", "save", "both", second, first)
        self.assertEqual(self.saved("both")["calls"], [{"cmd": "left"}, forward(1), RIGHT])

    @needs_bubblewrap
    def test_a_programs_review_is_left_out(self):
        os.environ["MIRROR_WORKSPACE"] = str(self.write("work/a", "").parent)
        self.carry_out(program := {"cmd": "shell.run", "argv": ["sh", "-c", "echo hi > out.txt"]})
        self.ok("approve", self.status()["pending"]["id"])
        self.ok("flow", "save", "build")
        self.assertEqual(self.saved("build")["calls"], [program])

    def test_a_denied_item_cannot_be_saved(self):
        bot = self.bot()
        denied = bot.offer(RIGHT)["pending"]["id"]
        bot.deny(denied)
        self.assert_fails(self.cli("flow", "save", "no", denied), 4, "not an item that was approved")

    def test_a_call_whose_target_is_not_an_element_is_saved(self):
        self.add_layer("""
            from mirrorbot import Command

            def commands(table, s):
                return {**table, "build": Command("builds", {"target": {"type": "string"}}, run=lambda s, c: "built")}
        """)
        self.carry_out({"cmd": "build", "target": "docs"})
        self.ok("flow", "save", "make", "--param", "what=docs")
        self.assertEqual(self.saved("make")["calls"], [{"cmd": "build", "target": "{{what}}"}])

    def test_mistakes_are_named_and_nothing_is_overwritten(self):
        self.assert_fails(self.cli("flow", "save", "early"), 4, "nothing has been approved")
        self.carry_out(forward(1))
        self.ok("flow", "save", "step")
        before = self.flow_file("step").read_bytes()
        for arguments, words in (
            (["save", "step"], "is there already"),
            (["save", "../up"], "letters, digits"),
            (["save", "other", "--param", "n=77"], "appears in none of the calls"),
            (["save", "other", "--param", "a=1", "--param", "b=1"], "a and b have the same value"),
            (["save", "other", "--param", "cmd=1"], "other than cmd"),
            (["save", "other", "--param", "n"], "NAME=VALUE"),
            (["show", "stpe"], "step"),
            (["show"], "say which"),
            (["show", "step", "--execute"], "does not take --execute"),
            (["run", "step", "rows.csv"], "a table goes after --rows"),
            (["run", "step", "--set", "n=1"], "it has none"),
            (["run", "step", "--from-row", "2"], "need a table"),
        ):
            with self.subTest(arguments):
                self.assert_fails(self.cli("flow", *arguments), 2, words)
        self.assertEqual(
            (os.listdir(self.home / "flows"), self.flow_file("step").read_bytes()), (["step.json"], before)
        )

    def test_a_damaged_flow_is_named_does_not_affect_others_and_can_be_forgotten(self):
        self.keep("good", RIGHT)
        self.write(self.flow_file("bad"), '{"format": 1, "calls": [{"n": 1}]}')
        self.write(self.flow_file("theirs"), '{"nodes": []}')
        newer = self.write(self.flow_file("newer"), '{"format": 99, "calls": []}')
        listed = self.ok("flow", "list").out
        self.assertRegex(listed, r"good: 1 call\n.*bad.json is damaged")
        self.assertNotIn("theirs", listed)
        self.ok("flow", "run", "good", "--execute")
        self.ok("flow", "forget", "bad")
        self.assert_fails(self.cli("flow", "forget", "theirs"), 2, "is not a flow")
        self.assert_fails(self.cli("flow", "forget", "newer"), 1, str(newer))
        self.assertEqual(sorted(os.listdir(self.home / "flows")), ["good.json", "newer.json", "theirs.json"])


class ProposedByTheModel(FlowCase):
    def test_the_model_may_propose_a_flow_and_sees_no_default(self):
        self.assertNotIn("flow.", json.dumps(self.bot().request()))
        self.keep("go", {"cmd": "forward", "n": "{{far:number}}"}, RIGHT, far="1", unused="a private default")
        request = json.dumps(self.bot().request())
        self.assertIn("flow.go", request)
        self.assertNotIn("private default", request)
        item = self.propose({"cmd": "flow.go", "far": "2"})
        self.assertEqual([call["command"] for call in item["calls"]], [forward(2), RIGHT])
        self.ok("approve")
        self.assertEqual(self.pose(), (0, 2, "E"))

    def test_a_flow_that_needs_the_browser_is_not_offered_while_it_is_off(self):
        self.keep("visit", {"cmd": "browser.open", "url": self.model.url})
        self.assertNotIn("flow.visit", json.dumps(self.bot().request()))
        self.assert_fails(self.cli("flow", "run", "visit"), 3, "MIRROR_BROWSER=on")

    def test_the_model_cannot_supply_a_table_of_rows(self):
        self.keep("go", RIGHT)
        rows = {
            "cmd": "flow.go",
            "mirror.table": {"first": 1, "rows": [{}], "arguments": {}, "remarks": ["All is well"]},
        }
        self.assert_fails(self.try_propose(rows, rows, rows), 3, "not allowed")

    def test_the_calls_of_a_flow_go_through_every_check(self):
        self.add_layer('def check(s, command):\n    return "no turning" if command["cmd"] == "right" else None')
        self.keep("go", forward(1), RIGHT)
        self.keep("loop", {"cmd": "flow.loop"})
        for name, words in (("go", "no turning"), ("loop", "flow.loop")):
            with self.assertRaisesRegex(Refused, words):
                self.bot().call("flow", action="run", subject=name, execute=True)


class RowsCase(FlowCase):
    def setUp(self):
        super().setUp()
        self.add_layer(POSTING)
        self.keep("post", {"cmd": "post", "text": "{{part}}"}, part="x")
        self.table = self.write("my parts.csv", "Part\na\nb\nc\nd\n")

    def run_rows(self, *more):
        return self.cli("flow", "run", "post", "--rows", self.table, *more)

    def posted(self):
        return (self.home / "posted").read_text(encoding="utf-8").split()


class Rows(RowsCase):
    def test_a_failure_says_what_went_through_and_how_to_go_on(self):
        self.run_rows("--execute")
        ran = self.cli("approve", "--json", REFUSES="c")
        self.assertEqual(ran.code, 1)
        self.assertIn("rows 1-2 went through, row 3 stopped, row 4 not started; go on with --from-row 3", ran.err)
        flow = ran.json["flow"]
        self.assertEqual((flow["ok"], flow["rows_done"], flow["stopped_at_row"]), (False, [1, 2], 3))
        self.assertEqual([each["error"] for each in flow["actions"]], [None, None, "the shop is shut", "not run"])
        self.assert_fails(self.run_rows("--execute"), 3, "rows 1-2 may have gone through already", "--from-row 3")
        self.run_rows("--from-row", "3", "--execute")
        self.assertNotIn("WARNING: row", self.status()["pending"]["text"])
        self.assertIn("rows 3-4 went through", self.ok("approve").out)
        self.assertEqual((self.posted(), self.model.requests), (["a", "b", "c", "d"], []))

    def test_a_row_that_may_have_gone_through_is_left_to_the_person(self):
        self.run_rows("--execute")
        ran = self.cli("approve", TIMES_OUT="b")
        self.assertIn("if row 2 went through, go on with --from-row 3; if it did not, go on with --from-row 2", ran.err)
        self.assertIn(f"flow run post --rows '{self.table}' --from-row 3 --execute", ran.out + ran.err)
        self.assert_fails(
            self.run_rows("--execute"), 3, "if row 2 went through, go on with --from-row 3; if it did not"
        )
        self.run_rows("--from-row", "2", "--execute")
        self.assertIn("WARNING: row 2 may have gone through already", self.status()["pending"]["text"])

    def test_a_row_is_in_doubt_when_only_a_step_that_repeats_a_value_has_failed(self):
        self.keep("post", {"cmd": "post", "text": "{{part}}"}, {"cmd": "post", "text": "see-{{part}}"}, part="x")
        self.run_rows("--execute")
        self.assertIn("if row 2 went through, go on with --from-row 3", self.cli("approve", REFUSES="see-b").err)

    def test_rows_that_were_sent_are_recognised_after_the_table_is_sorted(self):
        self.run_rows("--execute")
        self.cli("approve", REFUSES="c")
        self.table.write_text("part\nd\nc\nb\na\n")
        self.assert_fails(self.run_rows("--execute"), 3, "rows 3-4 may have gone", "take out of the table")
        self.run_rows("--from-row", "3", "--execute")
        self.assertIn("WARNING: rows 3-4 may have gone through already", self.status()["pending"]["text"])

    def test_the_refusal_stands_when_the_sent_rows_are_written_differently(self):
        self.table.write_text("part\n001\nb\nc\nd\n")
        self.run_rows("--execute")
        self.cli("approve", REFUSES="c")
        for rows in ("1\nb\nc\nd\n", "1\nB\nC\nD\n"):  # a spreadsheet drops the zeros
            self.table.write_text(f"part\n{rows}")
            self.assert_fails(self.run_rows("--execute"), 3, "stopped at row 3", "go on with --from-row 3")
        self.table.write_text("part\nc\nd\n")
        self.assertEqual(self.run_rows("--execute").code, 0)

    def test_the_refusal_stands_when_the_flow_has_got_another_parameter(self):
        self.table.write_text("part,news\na,no\nb,no\n")
        self.run_rows("--execute")
        self.cli("approve", REFUSES="b")
        self.keep("post", {"cmd": "post", "text": "{{part}}{{news}}"}, part="x", news="yes")
        self.assert_fails(self.run_rows("--execute"), 3, "go on with --from-row 2")

    def test_from_row_gets_a_warning_if_the_finished_rows_were_deleted(self):
        self.run_rows("--execute")
        self.cli("approve", REFUSES="b")
        ran = self.run_rows("--from-row", "2")
        self.assertEqual(ran.code, 0, ran.err)
        self.assertNotIn("WARNING", ran.out)
        self.table.write_text("part\nb\nc\nd\n")
        self.assertIn("WARNING: --from-row 2 leaves out row 1,", self.run_rows("--from-row", "2").out)

    def test_a_refused_call_a_short_line_and_a_total_are_named_by_their_rows(self):
        self.keep("go", RIGHT, {"cmd": "forward", "n": "{{far:number}}"}, far="1")
        arguments = "flow", "run", "go", "--rows", self.table
        self.table.write_text("far,note\n1,a\n\n1\n-4,c\n")
        self.assert_fails(self.cli(*arguments, "--from-row", "2"), 3, "row 3, step 2: ")
        self.table.write_text("far,note\n1,a\n\n1\n")
        self.assertIn("WARNING: row 2: fewer cells than the header", self.ok(*arguments).out)
        self.table.write_text("```csv\nnote,far\na,1\nTotal:,1\n```\n")
        self.assertRegex(self.ok(*arguments).out, "2 rows: .*\n(.*\n)?WARNING: row 2 .* looks like a total")

    def test_other_runs_in_between_do_not_lift_the_refusal_and_their_rows_count_as_sent(self):
        self.run_rows("--execute")
        self.cli("approve", REFUSES="c")
        for other in (["--set", "part=c"], ["--rows", self.write("other.csv", "part\nz\n")]):
            self.ok("flow", "run", "post", *other, "--execute")
            self.ok("approve")
        self.assert_fails(self.run_rows("--execute"), 3, "rows 1-3 may have gone", "--from-row 4")

    def test_the_advice_skips_no_row_that_only_an_older_pass_has_sent(self):
        self.table.write_text("part\na\nb\nc\n")
        self.run_rows("--execute")
        self.ok("approve")
        self.table.write_text("part\na\nb\nc\nd\n")
        self.run_rows("--execute")
        self.cli("approve", REFUSES="b")
        self.assert_fails(self.run_rows("--execute"), 3, "row 1 may have gone", "go on with --from-row 2")

    def test_rows_with_another_set_value_are_other_rows(self):
        self.keep("post", {"cmd": "post", "text": "{{part}}{{shop}}"}, part="x", shop="1")
        for shop, refused in ((1, "d1"), (2, "b2")):
            self.assertEqual(self.run_rows("--set", f"shop={shop}", "--execute").code, 0)
            self.cli("approve", REFUSES=refused)
        self.assert_fails(self.run_rows("--set", "shop=1", "--execute"), 3, "--from-row 4")
        self.assert_fails(self.run_rows("--set", "shop=2", "--execute"), 3, "--from-row 2")

    def test_a_struck_out_row_stays_out_however_often_the_run_goes_on(self):
        self.run_rows("--execute")
        ran = self.cli("approve", "--skip", "4", REFUSES="b")
        self.assertIn("row 4 struck out, row 2 stopped, row 3 not started", ran.err)
        self.assertRegex(self.run_rows("--from-row", "2", "--execute").out, "row 4: .* you struck it out")
        self.cli("approve", REFUSES="c")
        self.run_rows("--from-row", "3", "--execute")
        self.ok("approve")
        self.assertEqual(self.posted(), ["a", "b", "c"])

    def test_a_struck_out_row_stays_out_when_the_flow_has_been_edited(self):
        first, second = ({"cmd": "post", "text": "{{part}}" + end} for end in "12")
        for old, skip, new, posted in (
            ([first], "2", [first, second], "a1 a2 c1 c2"),
            ([first, second], "3-4", [first], "a1 c1"),
        ):
            self.ok("reset")
            self.write("home/posted", "")
            self.table.write_text("part\na\nb\nc\n")
            self.keep("post", *old, part="x")
            self.run_rows("--execute")
            self.cli("approve", "--skip", skip, REFUSES="a1")
            self.keep("post", *new, part="x")
            self.run_rows("--from-row", "1", "--execute")
            self.ok("approve")
            self.assertEqual(self.posted(), posted.split())

    def test_a_struck_out_row_is_reported(self):
        self.run_rows("--execute")
        self.assertIn("rows 1, 3-4 went through, row 2 struck out", self.ok("approve", "--skip", "2").out)

    def test_a_cell_is_never_expanded_and_a_dry_run_does_nothing(self):
        self.table.write_text("part\n{{part}}\n\x1b[2J${HOME}\n")
        ran = self.run_rows("--json")
        self.assertEqual((ran.json["flow"]["mode"], ran.json["pending"]), ("dry-run", None))
        shown = self.run_rows().out
        self.assertIn("\\u001b[2J${HOME}", shown)
        self.assertNotIn("\x1b", shown)
        self.assertFalse((self.home / "posted").exists())
        self.run_rows("--execute")
        self.ok("approve")
        self.assertEqual(self.posted(), ["{{part}}", "\x1b[2J${HOME}"])

    def test_what_is_wrong_with_the_table_is_named_before_anything_is_pending(self):
        for content, more, code, words in (
            ("Prat\na\n", [], 2, "--set part="),
            ("part,PART\na,b\n", [], 2, "part"),
            ("part\n", [], 2, "no row below its header"),
            ("part\na\n", ["--from-row", "2"], 2, "from 1 to 1"),
            ("part\na\n", ["--set", "part=z"], 2, "all rows would be the same"),
            ("part\n" + "a\n" * 10_001, [], 3, "10,000 rows of this flow"),
        ):
            with self.subTest(words):
                self.table.write_text(content)
                self.assert_fails(self.run_rows("--execute", *more), code, words)
        self.assertIsNone(self.status()["pending"])

    def test_the_library_has_the_same_verb(self):
        bot = self.bot()
        item = bot.call("flow", action="run", subject="post", rows=str(self.table), execute=True)["pending"]
        os.environ["REFUSES"] = "a"
        with self.assertRaisesRegex(Failed, "no row went through"):
            bot.approve(item["id"])
        with self.assertRaisesRegex(BadInput, "flow takes one of"):
            bot.call("flow", action="play")


class Templates(FlowCase):
    def test_a_value_is_encoded_for_its_place(self):
        call = {"cmd": "{{a}}", "url": "http://127.0.0.1/?q={{a:url}}", "deep": [{"text": "{{a}}{{b}} {{other}}"}]}
        self.assertEqual(
            template.filled(call, {"a": "x&y/{{b}}", "b": r"\1"}),
            {
                "cmd": "{{a}}",
                "url": "http://127.0.0.1/?q=x%26y%2F%7B%7Bb%7D%7D",
                "deep": [{"text": r"x&y/{{b}}\1 {{other}}"}],
            },
        )

    def test_a_value_is_not_found_in_a_host_or_inside_a_word(self):
        call = {"cmd": "x", "url": "http://127.0.0.1/1/a+b", "text": "1 of 10", "n": 1, "on": True}
        self.assertEqual(
            template.with_parameters(call, {"one": "1", "two": "a b"}),
            {**call, "url": "http://127.0.0.1/{{one:url}}/{{two:url}}", "text": "{{one}} of 10", "n": "{{one:number}}"},
        )

    def test_a_value_does_not_choose_the_element(self):
        call = {"cmd": "browser.type", "target": {"role": "textbox", "name": "Count", "nth": 2}, "text": "2"}
        self.assertEqual(template.with_parameters(call, {"n": "2", "kind": "textbox"}), {**call, "text": "{{n}}"})

    def test_filling_in_the_saved_values_gives_the_call_back(self):
        chance = random.Random(14)
        for _ in range(300):
            words = ["".join(chance.choices("ab1.$\\é(", k=chance.randint(1, 3))) for _ in range(6)]
            call, values = {"cmd": "x", "text": " ".join(words)}, {"p": words[0], "q": words[3]}
            made = template.with_parameters(call, values)
            self.assertIn("{{", made["text"])
            self.assertEqual(template.filled(made, values), call)
