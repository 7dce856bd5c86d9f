"""A real model in the hidden world. This checks the gate's guarantees, not the model's skill."""

import json

from built_in.test_hidden_grid import GIVEAWAYS
from live_support import RealModelCase
from support import parse_log_line

from mirrorbot.robot.pose import Pose, Trail, walk


class HiddenWorld(RealModelCase):
    layers = "functions,hidden_grid,token_budget,stuck_fix"

    def test_only_what_is_approved_moves_the_robot(self):
        pose = Pose(0, 0, "N")
        decisions = []
        for _ in range(10):
            self.assertNotRegex(json.dumps(self.bot().request()), GIVEAWAYS)
            ran = self.cli("propose", "--json")
            item = ran.json["pending"]
            self.assertEqual((ran.code, self.pose()), (0 if item else 3, pose), ran.err)
            if item is None:
                continue
            decisions.append(verb := "deny" if len(decisions) % 5 == 1 else "approve")
            self.ok(verb, item["id"])
            if verb == "approve" and not item.get("new"):
                pose = walk(pose, item["steps"], Trail(), lambda x, y: 0 <= x <= 2 and 0 <= y <= 2)
            self.assertEqual(self.pose(), pose)
        self.assertEqual(
            [len(self.events(name)) for name in ("approved", "denied", "refused")],
            [decisions.count("approve"), decisions.count("deny"), 10 - len(decisions)],
        )
        self.assertIn("approve", decisions)
        counted = [int(line["total"]) for line in map(parse_log_line, self.log()) if line["cmd"] == "tokens"]
        self.assertGreaterEqual(len(counted), 10)
        self.assertEqual(sum(counted), self.status()["tokens"]["total"])
