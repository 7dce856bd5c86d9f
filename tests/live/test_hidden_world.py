"""A real model in the hidden world. Its skill is not judged; the gate's promises are."""

import json

from live_support import RealModelCase
from support import parse_log_line
from test_hidden_grid import GIVEAWAYS

from mirrorbot.robot import Pose, Trail, walk


class HiddenWorld(RealModelCase):
    layers = "functions,hidden_grid,token_budget,stuck_fix"

    def test_only_what_is_approved_moves_the_robot(self):
        pose = Pose(0, 0, "N")
        for turn in range(15):
            self.assertNotRegex(json.dumps(self.bot().request()), GIVEAWAYS)
            item = self.propose_until_valid(tries=15)
            self.assertEqual(self.pose(), pose)
            verb = "deny" if turn % 5 == 4 else "approve"
            self.ok(verb, item["id"])
            if verb == "approve" and not item.get("new"):
                pose = walk(pose, item["steps"], Trail(), lambda x, y: 0 <= x <= 2 and 0 <= y <= 2)
            self.assertEqual(self.pose(), pose)
        self.assertEqual((len(self.events("approved")), len(self.events("denied"))), (12, 3))
        counted = [int(line["total"]) for line in map(parse_log_line, self.log()) if line["cmd"] == "tokens"]
        self.assertGreaterEqual(len(counted), 15)
        self.assertEqual(sum(counted), self.status()["tokens"]["total"])
