"""The hidden grid: a world whose walls the model must find for itself, and the user's own maps."""

import json
import os
import random

from support import LEFT, RIGHT, STOP, TOUR, Case, batch, forward, thorough

GIVEAWAYS = r"(?i)size|edge|boundar|bounds|border|wall|corner|blocked|3x3|_9(?!\d)|nine|3_3"


class ThreeByThree(Case):
    layers = "hidden_grid"

    def test_forward_stops_silently_and_only_the_log_knows(self):
        report = self.do(forward(3))
        self.assertEqual((report["position"], report["visited"]), ([0, 2], [[0, 0], [0, 1], [0, 2]]))
        self.assertNotIn("blocked", json.dumps(report))
        self.assertTrue(self.log()[-1].endswith(" [local: blocked]"))
        self.do(RIGHT, forward(2))
        self.assertEqual(sum("blocked" in line for line in self.log()), 1)

    def test_the_goal_is_shown_and_logged_once(self):
        self.assertFalse(self.do(*TOUR[:-1])["goal_reached"])
        report = self.do(TOUR[-1])
        self.assertTrue(report["goal_reached"] and report["result"].endswith("\ngoal reached"))
        self.assertIn("`reset`", self.try_propose(LEFT).out)
        self.assertNotIn("goal reached", self.ok("approve").out)
        self.assertEqual(sum("goal reached" in line for line in self.log()), 1)
        self.assertEqual(self.ok("reset", "--json").json["visited"], [[0, 0]])

    def test_turning_it_on_with_the_robot_outside_the_grid_needs_a_reset(self):
        os.environ["MIRROR_LAYERS"] = "none"
        self.assertNotIn("visited", self.do(forward(3)))
        os.environ["MIRROR_LAYERS"] = "hidden_grid"
        self.assert_fails(self.cli("propose"), 2, "outside", "`reset`")
        self.assertIn("`reset`", self.ok("status").out)
        self.ok("reset")
        self.assertEqual((self.do(forward(3))["position"], len(self.model.requests)), ([0, 2], 2))


class Secrecy(Case):
    layers = "all"

    @thorough
    def test_no_request_gives_the_world_away(self):
        saved = {name: {"steps": [forward(3)]} for name in ("to_wall", "edgerun", "dash")}
        names = [*saved, "fill_3x3", "all_9_cells", "visit_all_nine", "grid_3_3", "find_corner", "finish_grid"]
        commands = [LEFT, RIGHT, STOP, forward(1), forward(3), forward(3), *({"cmd": name} for name in names)]
        for seed, layers in enumerate(("all", "hidden_grid", "functions,hidden_grid,stuck_fix")):
            chance = random.Random(seed)
            self.new_home()
            (self.home / "functions.json").write_text(json.dumps({"format": 1, "functions": saved}))
            os.environ["MIRROR_LAYERS"] = layers
            self.model.default = {"name": "finish_grid", "steps": [forward(3), RIGHT]}
            for _ in range(30):
                if self.try_propose(chance.choice(commands)).code == 0:
                    self.ok(chance.choice(["approve", "approve", "deny"]))
            self.assertIn("[local: blocked]", "".join(self.log()))
        sent = b"".join(request.data for request in self.model.requests).decode()
        self.assertNotRegex(sent, GIVEAWAYS)
        self.assertIn("finish_grid", sent)

    def test_a_persons_text_passes_with_a_warning(self):
        self.assertIn('"wall" in your text', self.try_propose(LEFT, MIRROR_GOAL="Follow the wall").err)
        self.assertIn("Follow the wall", self.model.last_prompt)


class MapCase(Case):
    def use_map(self, picture):
        os.environ["MIRROR_MAP"] = str(self.write("plan.map", picture))


class Maps(MapCase):
    layers = "hidden_grid"

    def test_north_is_up_and_the_goal_is_what_can_be_reached(self):
        self.use_map("#.#.\n.S\n")
        self.assertEqual(self.bot().scene()["open"], [[-1, 0], [0, 0], [0, 1]])
        self.assertTrue(self.do(forward(3), LEFT, LEFT, forward(3), RIGHT, forward(3))["goal_reached"])

    def test_every_way_of_saving_it_is_the_same_map(self):
        self.use_map("#.\n.S\n")
        self.propose(LEFT)
        for picture in ("\ufeff\r\n#.  \r\n\r\n.S#\r\n\r\n", "#.\r.S", "  #.\n  .S", "#.\n.S".encode("utf-16")):
            self.use_map(picture)
            self.assertEqual(self.bot().scene()["open"], [[-1, 0], [0, 0], [0, 1]])
        self.ok("approve")

    def test_mistakes_are_named_by_line_before_any_call(self):
        for picture, cause in (
            ("\nS.\n.x", 'line 3, column 2: "x"'),
            ("S\n\nS", "line 3: a second S"),
            ("...", "no S"),
            ("", "no S"),
            ("S" + "." * 200, "line 1: a map is at most 200"),
            ("S" + "\n." * 200, "line 201"),
            (b"S\n\xe9", "line 2: not UTF-8"),
            ("." * 2_000_000, "over the limit"),
        ):
            self.use_map(picture)
            self.assert_fails(self.cli("propose"), 2, "plan.map", cause)
        self.assertEqual(self.model.requests, [])

    def test_another_or_a_broken_map_stops_approve_but_not_deny(self):
        self.use_map("S.....")
        self.do(RIGHT, forward(3))
        self.propose(forward())
        self.assert_fails(self.cli("approve", MIRROR_MAP=""), 4, "another map")
        self.ok("deny", MIRROR_MAP="absent.map")
        self.assertEqual(len(self.status()["visited"]), 4)

    def test_progress_is_kept_per_map(self):
        self.do(*TOUR)
        self.use_map("..\nS.")
        self.assertEqual((self.do(LEFT)["goal_reached"], len(self.status()["visited"])), (False, 2))
        del os.environ["MIRROR_MAP"]
        self.assertTrue(self.do(LEFT)["goal_reached"])
        self.assertEqual(sum("goal reached" in line for line in self.log()), 1)

    def test_the_model_sees_the_nearest_64_cells_of_the_largest_map(self):
        self.use_map(("." * 200 + "\n") * 199 + "S" + "." * 199)
        self.bot().update(lambda s: s.state.update(visited=[[0, y] for y in range(199, -1, -1)]))
        self.propose(LEFT)
        self.assertEqual(self.model.last_view["visited"], [[0, y] for y in range(64)])


class FloorPlans(MapCase):
    layers = "all"
    FLAT = "S.#kk\n..#.#\n.....\n\nk = kitchen\n"

    def test_the_plan_is_hidden_unless_it_is_asked_for(self):
        self.use_map(self.FLAT)
        self.ok("task", "Go and cook.")
        self.assertNotIn("kitchen", json.dumps(self.bot().request()))
        ran = self.try_propose(batch(forward(), RIGHT), MIRROR_GOAL="To the Kitchen")
        self.assertIn("MIRROR_MAP_SHOWN", ran.err)
        self.assertIn("forward 1 (stops at a wall)", ran.out)

    def test_a_plan_that_is_shown_reaches_the_model_and_a_path_is_drawn_on_it(self):
        self.use_map(self.FLAT)
        self.ok("task", "Go and cook.")
        os.environ["MIRROR_MAP_SHOWN"] = "on"
        self.assertEqual(self.ok("say", "mind the wall").err, "")
        self.model.will_say(batch(RIGHT, RIGHT, forward(2), LEFT, forward(3), LEFT, forward(2), why="round the wall"))
        drawn = self.ok("propose").out
        self.assertIn("y=0  ..#kk\ny=-1 ..#.#\ny=-2 .....\nk = kitchen, at [3,0] [4,0]", self.model.last_prompt)
        for text in (
            "7 moves, on the map only",
            " 0  #  ^  .  #  *  k",
            "-2  #  *  *  *  *  .",
            "k kitchen",
            "end at (3, 0) facing N (kitchen)",
        ):
            self.assertIn(text, drawn)
        self.ok("approve")
        self.assertIn("round the wall", self.conversation())

    def test_a_long_path_is_drawn_whole(self):
        self.use_map("S\n" + ".\n" * 20)
        self.bot().offer(batch(RIGHT, RIGHT, *[forward(3)] * 6))
        self.assertEqual([self.bot().scene(skip)["window"]["y"] for skip in ([], [3])], [[-19, 6], [-16, 6]])

    def test_movingai_and_maze_files_are_read_and_the_start_may_be_a_setting(self):
        movingai = "type octile\r\nheight 2\r\nwidth 3\r\nmap\r\n@.T\r\nGS.\r\n"
        for picture, start in ((movingai, "1,0"), ("#.#\n...", " 1, 0"), ("#A#\nB\n###", ""), ("#S#\n...", "0,1")):
            self.use_map(picture)
            os.environ["MIRROR_START"] = start
            self.assertEqual(self.bot().scene()["open"], [[-1, -1], [0, -1], [1, -1], [0, 0]], picture)

    def test_mistakes_say_what_to_add(self):
        for picture, start, cause in (
            ("type octile\nheight 1\nwidth 2\nmap\n@.", "", "MIRROR_START=1,0"),
            ("type octile\nheight 2\nwidth 2\nmap\n@.", "1,0", "height 2"),
            ("#.", "0,0", "floor cell"),
            ("#.", "one", "floor cell"),
            ("S.k", "", "k = kitchen"),
            ("S..\nk = kitchen", "", "nowhere"),
            ("S.k\nk = kitchen\nk = hall", "", "line 3: k is named twice"),
            ("S.k\nk = kitchen\n...", "", "line 3"),
        ):
            self.use_map(picture)
            self.assert_fails(self.cli("propose", MIRROR_START=start), 2, cause)
