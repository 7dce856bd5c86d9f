"""What a later version adds never takes anything from a user."""

import json
import os
import shutil
import subprocess
import sys
import typing

from support import LEFT, ROOT, Case, finish

from bot import Bot
from mirrorbot.plugin import released
from mirrorbot.plugin.hooks import HOOKS

FUTURE = """
    from mirrorbot import Command, Verb
    def commands(table, s): return {**table, "spin": Command("built in"), "hop": Command("built in")}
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

    def test_an_item_stays_approvable_when_all_has_gained_layers(self):
        self.propose(LEFT)
        self.assert_fails(self.later("approve", MIRROR_LAYERS=",".join([*self.bot().layers, "future"])), 4, "now on")
        self.assertEqual(self.later("approve", "--json").json["heading"], "W")
        self.model.will_say(LEFT)
        self.later("propose", MIRROR_LAYERS=",".join(self.bot().layers))
        self.assert_fails(self.later("approve"), 4, "future is now on")

    def test_a_users_verb_status_key_and_function_win(self):
        self.write("home/functions.json", json.dumps({"format": 1, "functions": {"spin": {"steps": [LEFT]}}}))
        self.add_layer("""
            def status(info, s): return {"weather": "mine", **info}
            def cli(): return [("forecast", "", {}, lambda bot: "mine")]
        """)
        report = self.later("forecast", "--json").json
        self.assertEqual([report[key] for key in ("result", "weather", "season")], ["mine", "mine", "built in"])
        self.model.will_say({"cmd": "spin"})
        self.assertEqual(self.later("propose", "--json").json["pending"]["steps"], [LEFT])

    def test_a_users_layer_keeps_its_name(self):
        self.add_layer("", "future")
        self.propose(LEFT)
        report = self.later("approve", "--json").json
        self.assertEqual((report["layers"].count("future"), "season" in report, report["heading"]), (1, False, "W"))


class Released(Case):
    layers = "all"

    def test_a_subclass_of_bot_may_use_a_name_that_came_later(self):
        class Mine(Bot):
            def __init__(self, *given, **named):
                super().__init__(*given, **named)
                self.agent = object()

        with Mine(self.home, env={"MIRROR_LAYERS": "all", "MIRROR_BASE_URL": self.model.url}) as bot:
            self.assertEqual(bot.approve(bot.offer({"cmd": "left"})["pending"]["id"])["heading"], "W")
        self.assertIn("cancel", typing.get_type_hints(Mine.propose))

    def test_its_pending_item_is_approvable_under_all(self):
        shutil.copytree(ROOT / "tests/homes/v0.9.1", self.home, dirs_exist_ok=True)
        self.assertEqual(len(id := self.status()["pending"]["id"]), 6)
        self.assertEqual(self.ok("approve", id, "--json").json["position"], [2, 2])

    def test_there_is_no_new_hook_and_each_new_state_key_has_our_prefix(self):
        self.ok("task", "Go.")
        self.do(LEFT)
        unprefixed = {key for key in self.state() if not key.startswith("mirror.")}
        self.assertEqual((len(HOOKS), unprefixed - set(KEYS_OF_091.split())), (28, set()))

    def test_a_verb_that_was_taken_then_is_still_an_error(self):
        for name in (*released.GATE_VERBS, *released.LAYER_VERBS):
            self.add_layer(f"def cli(): return [({name!r}, '', {{}}, print)]")
            self.assert_fails(self.cli(), 1, f"{name}, which is taken")


class Names(Case):
    layers = "all"

    def test_a_users_own_bot_and_layers_are_left_to_them(self):
        self.write("project/layers/__init__.py", "WHOSE = 'mine'")
        source = "from mirrorbot import *\nimport layers\nprint(Bot().layers[-1], layers.WHOSE, Failed.exit_code)"
        env = {**os.environ, "PYTHONPATH": str(ROOT)}
        printed = subprocess.check_output([sys.executable, self.write("project/bot.py", source)], env=env, text=True)
        self.assertEqual(printed.split(), [self.bot().layers[-1], "mine", "1"])
