"""Layers, hooks and verbs that a later version adds never break a user's own."""

import os
import shutil
import subprocess
import sys

from support import LEFT, ROOT, Case, finish, thorough

from mirrorbot.plugin.hooks import FOUND_BY_NAME

FUTURE = """
    from mirrorbot import Command, Verb
    def commands(table, s): return {**table, "hop": Command("built in")}
    def status(info, s): return {**info, "weather": "built in", "season": "built in"}
    def cli(): return [Verb("forecast", "", {}, lambda bot: "built in")]
"""
KEYS_OF_091 = """format position heading run last_id pending started unfinished log_tail recent_functions map visited
    goal_reached other_maps tokens stuck task steer tool_results device"""


class ALaterVersion(Case):
    """A copy of the code whose `all` has gained the layer `future`."""

    layers = "all"

    def setUp(self):
        super().setUp()
        for name in ("mirrorbot", "layers"):
            shutil.copytree(ROOT / name, self.folder / "later" / name)
        self.write("later/layers/future.py", FUTURE.replace("\n    ", "\n"))
        self.write("later/bot.py", (ROOT / "bot.py").read_text() + '\nALL_LAYERS += ("future",)')
        self.program = self.write("later/mirror.py", (ROOT / "mirror.py").read_text())

    def later(self, *arguments, **env):
        return finish(self.spawn(*arguments, program=self.program, **env))

    @thorough
    def test_an_item_stays_approvable_when_all_has_gained_layers(self):
        self.propose(LEFT)
        self.assert_fails(self.later("approve", MIRROR_LAYERS=",".join([*self.bot().layers, "future"])), 4, "now on")
        self.assertEqual(self.later("approve", "--json").json["heading"], "W")
        self.model.will_say(LEFT)
        self.later("propose", MIRROR_LAYERS=",".join(self.bot().layers))
        self.assert_fails(self.later("approve"), 4, "future is now on")

    def test_a_users_layer_loads_last_and_wins(self):
        self.add_layer("""
            from mirrorbot import command
            @command
            def hop() -> str: return "mine"
            def status(info, s): return {**info, "weather": "mine"}
            def cli(): return [("forecast", "", {}, lambda bot: "mine")]
        """)
        report = self.later("forecast", "--json").json
        self.assertEqual([report[key] for key in ("result", "weather", "season")], ["mine", "mine", "built in"])
        self.model.will_say({"cmd": "hop"})
        self.later("propose", MIRROR_GOAL="Go.")
        self.assertEqual(self.later("approve", "--json").json["last"]["calls"][0]["output"], "mine")


class SinceVersion091(Case):
    layers = "all"

    def test_an_item_that_it_left_pending_can_be_approved_under_all_layers(self):
        shutil.copytree(ROOT / "tests/homes/v0.9.1", self.home, dirs_exist_ok=True)
        self.assertEqual(len(id := self.status()["pending"]["id"]), 6)
        self.assertEqual(self.ok("approve", id, "--json").json["position"], [2, 2])

    def test_no_new_hook_is_found_by_its_name_alone(self):
        self.assertEqual(len(FOUND_BY_NAME), 28)

    def test_each_new_state_key_has_our_prefix(self):
        self.ok("task", "Go.")
        self.do(LEFT)
        unprefixed = {key for key in self.state() if not key.startswith("mirror.")}
        self.assertEqual(unprefixed - set(KEYS_OF_091.split()), set())

    def test_a_users_verb_replaces_a_built_in_one_but_halt_still_stops_a_batch_first(self):
        self.add_layer("def cli(): return [(name, '', {}, lambda bot: 'mine') for name in ('log', 'look', 'halt')]")
        self.assertEqual([self.ok(verb).out.split()[0] for verb in ("log", "look")], ["mine", "mine"])
        with self.bot().read(lambda s: s.store).running_a_batch("main") as switch:
            self.assertEqual(self.ok("halt").out, "halted: the batch starts no further call\nmine\n")
            self.assertTrue(switch.is_pressed)

    def test_a_helper_with_the_name_of_a_later_hook_is_no_hook(self):
        self.add_layer("def after_item(s): s.tell('called')")
        self.assertNotIn("called", self.do(LEFT)["result"])
        self.add_layer("from mirrorbot import hook\n@hook\ndef after_item(s): s.tell('called')")
        self.assertIn("called", self.do(LEFT)["result"])


class Names(Case):
    layers = "all"

    def test_a_users_own_modules_may_be_named_bot_and_layers(self):
        self.write("project/layers/__init__.py", "WHOSE = 'mine'")
        source = "from mirrorbot import *\nimport layers\nprint(Bot().layers[-1], layers.WHOSE, Failed.exit_code)"
        env = {**os.environ, "PYTHONPATH": str(ROOT)}
        printed = subprocess.check_output([sys.executable, self.write("project/bot.py", source)], env=env, text=True)
        self.assertEqual(printed.split(), [self.bot().layers[-1], "mine", "1"])
