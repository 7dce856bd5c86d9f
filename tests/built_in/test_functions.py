"""Functions: commands that the model defines as a list of moves."""

import json
import os

from support import LEFT, RIGHT, Case, forward, posix_only, thorough

from mirrorbot.lib import schema

ZIGZAG = {"cmd": "zigzag"}
DEFINITION = {"name": "zigzag", "steps": [forward(), LEFT], "repeat": 2}


class FunctionsCase(Case):
    layers = "functions"

    def save(self, functions, encoding="utf-8", **rest):
        text = json.dumps({"format": 1, "functions": functions, **rest}, indent=2)
        (self.home / "functions.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))

    def saved(self):
        return json.loads((self.home / "functions.json").read_text())


class Defining(FunctionsCase):
    def test_define_save_and_run(self):
        item = self.propose(ZIGZAG, DEFINITION)
        self.assertEqual((item["new"], item["steps"], item["repeat"]), (True, [forward(), LEFT], 2))
        self.assertIn("new function zigzag = 2 x (forward 1, left)", self.ok("status").out)
        self.ok("approve")
        self.assertEqual(self.saved(), {"format": 1, "functions": {"zigzag": {"steps": item["steps"], "repeat": 2}}})
        self.assertEqual(self.pose(), (0, 0, "N"))
        self.do(ZIGZAG)
        self.assertIn('{"cmd":"zigzag"} runs 2 x (forward 1, left)', self.model.last_prompt)
        self.assertEqual((self.pose(), len(self.model.requests)), ((-1, 1, "S"), 3))

    def test_deny_saves_nothing(self):
        self.save({"spin": {"steps": [LEFT]}})
        before = self.files()["functions.json"]
        self.assertEqual(self.propose(ZIGZAG, {"name": "zigzag", "steps": [LEFT]})["repeat"], 1)
        self.ok("deny")
        self.assertEqual(self.files()["functions.json"], before)

    def test_bad_definitions_are_refused(self):
        for change, cause in (
            ({"name": "other"}, '"name" must be "zigzag"'),
            ({"steps": []}, "1 to 8"),
            ({"steps": [LEFT] * 9}, "1 to 8"),
            ({"steps": [ZIGZAG]}, "not a command"),
            ({"steps": [forward(4)]}, "one of 1, 2, 3"),
            ({"steps": ["left"]}, "JSON object"),
            ({"why": 1}, '"why" is not allowed'),
            *(({"repeat": repeat}, "1 to 5") for repeat in (0, 6, True, "2", 2.0, None)),
        ):
            self.assert_fails(self.try_propose(ZIGZAG, {**DEFINITION, **change}), 3, cause)
        self.assertIsNone(self.status()["pending"])

    def test_no_definition_is_asked_for_a_bad_name_or_a_command_with_arguments(self):
        names = ("look", "Zigzag", "zigzag\n", "1up", "a" * 33, "fs.read", "forward", "")
        replies = [*({"cmd": name} for name in names), forward(9), {"cmd": "zigzag", "n": 1}]
        for reply in replies:
            self.assertEqual(self.try_propose(reply).code, 3, reply)
        self.assertEqual(len(self.model.requests), len(replies))

    def test_each_call_has_a_schema_that_admits_its_reply(self):
        self.propose(ZIGZAG, DEFINITION)
        first, second = (request.body["response_format"]["json_schema"]["schema"] for request in self.model.requests)
        self.assertIsNone(schema.problem(ZIGZAG, first))
        self.assertIsNone(schema.problem(DEFINITION, second))
        self.assertTrue(schema.problem({"cmd": "A b"}, first))
        self.assertTrue(schema.problem({**DEFINITION, "repeat": 6}, second))

    def test_with_the_layer_off_nothing_is_defined_or_offered(self):
        self.save({"zigzag": DEFINITION})
        self.assert_fails(self.try_propose(ZIGZAG, MIRROR_LAYERS="none"), 3, "not a command")
        self.assertNotRegex(self.model.last_prompt, "zigzag|new_name")
        self.assertEqual(self.cli("functions", MIRROR_LAYERS="none").code, 2)

    @posix_only
    @thorough
    def test_an_approved_function_survives_a_kill_at_any_write(self):
        for _ in self.at_each_write("kill", lambda: self.propose(ZIGZAG, DEFINITION), "approve"):
            self.cli("approve")
            self.assertEqual((list(self.saved()["functions"]), len(self.events("approved"))), (["zigzag"], 1))


class Saved(FunctionsCase):
    def test_the_steps_shown_are_the_steps_run(self):
        self.save({"small_step": {"steps": [forward(3)], "repeat": 5}})
        self.assertEqual(self.propose({"cmd": "small_step"})["text"], "small_step = 5 x (forward 3)")
        self.save({"small_step": {"steps": [RIGHT]}})
        self.ok("approve")
        self.assertEqual(self.pose(), (0, 15, "N"))

    def test_a_limit_in_hold_sees_every_repeat(self):
        self.add_layer("""
            def hold(item, s):
                if sum(step.get("n", 0) for step in item["steps"]) > 3: raise Refused("too far")
                return item
        """)
        self.save({"creep": {"steps": [forward()], "repeat": 4}})
        self.assert_fails(self.try_propose({"cmd": "creep"}), 3, "too far")

    def test_the_twenty_most_recently_used_are_offered(self):
        self.save({f"f{number}": {"steps": [LEFT]} for number in range(25)})
        self.do({"cmd": "f0"})  # it is not offered, but it is known, so no definition is asked for
        self.propose(LEFT)
        offered = {number for number in range(25) if f'"f{number}"' in self.model.last_prompt}
        self.assertEqual(offered, {0, *range(6, 25)})

    def test_list_and_forget_in_a_file_edited_by_hand(self):
        for encoding in ("utf-8-sig", "utf-16"):
            self.save({"a": {"steps": [LEFT], "note": "mine"}, "b": DEFINITION}, encoding, later=1)
            self.assertEqual(self.ok("functions").out, "a = 1 x (left)\nb = 2 x (forward 1, left)\n")
            self.ok("functions", "--forget", "b")
            self.assertEqual(
                self.saved(), {"format": 1, "functions": {"a": {"steps": [LEFT], "note": "mine"}}, "later": 1}
            )
        self.assert_fails(self.cli("functions", "--forget", "b"), 2, '"b"')

    def test_a_bad_entry_is_named_and_nothing_is_overwritten(self):
        self.propose(ZIGZAG, DEFINITION)
        self.save({"leap": {"steps": [forward(9)]}})
        before = self.files()
        for verb in ("functions", "approve"):
            self.assert_fails(self.cli(verb), 1, "functions.json", '"leap"')
        self.assertEqual(self.files(), before)
        self.ok("functions", "--forget", "leap")
        self.ok("approve")

    def test_a_misspelt_key_is_not_read_as_a_default(self):
        self.save({"a": {"steps": [LEFT], "repeats": 3}})
        self.assert_fails(self.cli("functions"), 1, "did you mean repeat")
        (self.home / "functions.json").write_text('{"format":1,"Functions":{}}')
        self.assert_fails(self.cli("functions"), 1, '"functions"')

    def test_a_damaged_key_in_the_state_is_named_and_a_reset_repairs_it(self):
        self.bot().update(lambda s: s.state.update(recent_functions=None))
        self.assert_fails(self.cli("status"), 1, "recent_functions", "`reset`")
        self.ok("reset")
        self.ok("status")

    def test_a_name_saved_meanwhile_is_not_overwritten(self):
        self.propose(ZIGZAG, DEFINITION)
        self.save({"zigzag": {"steps": [RIGHT]}})
        self.assert_fails(self.cli("approve"), 4, "saved since")

    def test_reset_keeps_them_under_all_layers(self):
        os.environ["MIRROR_LAYERS"] = "all"
        self.propose(ZIGZAG, DEFINITION)
        self.ok("approve")
        self.ok("reset")
        self.assertIn("zigzag", self.ok("functions").out)
