"""A move that had no effect is named to the model, and refused if it is proposed again."""

import os

from support import LEFT, RIGHT, STOP, Case, batch, forward

from mirrorbot.lib import schema


class Stuck(Case):
    layers = "functions,hidden_grid,stuck_fix"

    def note(self):
        return self.view().get("note", "")

    def test_every_useless_command_is_refused_until_the_pose_changes(self):
        self.do(LEFT, forward(1))
        self.assertEqual(self.note(), "last move had no effect: forward 1")
        self.do(forward(2), STOP)
        for command in (forward(1), forward(2), STOP):
            self.assert_fails(self.try_propose(command), 3, "had no effect")
        self.assertEqual(self.model.last_view["also_no_effect"], ["forward 1", "forward 2"])
        self.assertEqual(self.do(RIGHT, forward(1))["position"], [0, 1])

    def test_the_schema_leaves_out_useless_commands(self):
        os.environ["MIRROR_LAYERS"] = "hidden_grid,stuck_fix"

        def allowed():
            offered = self.bot().request()["response_format"]["json_schema"]["schema"]
            return [each for each in (*map(forward, (1, 2, 3)), STOP, LEFT) if not schema.problem(each, offered)]

        self.do(LEFT, forward(2), STOP)
        self.assertEqual(allowed(), [forward(1), forward(3), LEFT])
        self.do(forward(1), forward(3))
        self.assertEqual(allowed(), [LEFT])

    def test_a_function_is_stuck_when_run_not_when_saved(self):
        self.propose({"cmd": "wiggle"}, {"name": "wiggle", "steps": [LEFT, RIGHT]})
        self.ok("approve")
        self.assertEqual(self.note(), "")
        self.do({"cmd": "wiggle"})
        self.assert_fails(self.try_propose({"cmd": "wiggle"}), 3, "wiggle had no effect")
        self.ok("functions", "--forget", "wiggle")
        self.propose({"cmd": "wiggle"}, {"name": "wiggle", "steps": [LEFT]})

    def test_a_useless_move_is_allowed_again_on_another_map(self):
        self.do(forward(2), forward(1))
        os.environ["MIRROR_MAP"] = str(self.write("corridor.map", ".\n.\n.\nS"))
        self.assertEqual(self.do(forward(1))["position"], [0, 3])

    def test_a_functions_name_that_gives_the_grid_away_is_left_out_of_the_note(self):
        os.environ["MIRROR_LAYERS"] = "functions,stuck_fix"
        self.propose({"cmd": "hug_wall"}, {"name": "hug_wall", "steps": [STOP]})
        self.ok("approve")
        self.do({"cmd": "hug_wall"})
        os.environ["MIRROR_LAYERS"] = "all"
        self.assertEqual(self.note(), "last move had no effect: ...")

    def test_moves_that_have_an_effect_get_no_note(self):
        for command in (forward(1), forward(1), LEFT, LEFT, forward(2)):
            self.do(command)
            self.assertEqual(self.note(), "")

    def test_circles_get_a_note_and_no_refusal(self):
        for moves in ([LEFT, RIGHT] * 2, [LEFT] * 8):
            self.ok("reset")
            self.do(*moves)
            self.assertIn("circles", self.note())
            self.do(forward())
            self.assertEqual(self.note(), "")

    def test_a_loop_through_new_cells_is_a_circle_only_the_second_time(self):
        os.environ["MIRROR_LAYERS"] = "stuck_fix"
        self.do(*[forward(), RIGHT] * 4)
        self.assertEqual(self.note(), "")
        self.do(*[forward(), RIGHT] * 4)
        self.assertIn("circles", self.note())

    def test_other_commands_are_never_stuck_and_one_with_an_outside_effect_allows_moves_again(self):
        self.add_layer("""
            from mirrorbot.plugin.commands import Command
            def commands(table, s): return {**table, "think": Command("think"), "toggle": Command("toggle")}
            def run(s, d): return (d["cmd"] == "toggle" and s.outside()) or True
        """)
        self.do(STOP, {"cmd": "think"}, {"cmd": "think"})
        self.assertEqual(self.try_propose(STOP).code, 3)
        self.do({"cmd": "toggle"}, {"cmd": "toggle"}, STOP)

    def test_a_batch_may_repeat_a_move_after_a_command_that_may_open_a_door(self):
        os.environ["MIRROR_LAYERS"] = "stuck_fix,batch"
        self.add_layer("""
            from mirrorbot import Command
            def commands(table, s): return {**table, "toggle": Command("toggle", run=lambda s, d: s.outside())}
        """)
        os.environ["MIRROR_GOAL"] = "Go through the door."
        self.do(STOP)
        self.assert_fails(self.try_propose(batch(STOP, {"cmd": "toggle"})), 3, "had no effect")
        self.do(batch({"cmd": "toggle"}, STOP))

    def test_with_the_layer_off_nothing_is_refused_and_a_later_move_clears_the_note(self):
        self.do(STOP)
        os.environ["MIRROR_LAYERS"] = "none"
        self.do(STOP, LEFT)
        self.assertNotIn("note", self.model.last_view)
        os.environ["MIRROR_LAYERS"] = "stuck_fix"
        self.assertEqual(self.note(), "")
        self.do(STOP)
