"""The gate's promises hold under every mix of layers."""

import itertools
import os

from support import RIGHT, STOP, Case, forward, thorough

from bot import ALL_LAYERS

FIRST_FOUR = ALL_LAYERS[:4]
SUBSETS_OF_THE_FIRST_FOUR = [names for count in range(5) for names in itertools.combinations(FIRST_FOUR, count)]
EACH_LATER_ONE_ALONE = [(name,) for name in ALL_LAYERS[4:]]
ALL_BUT_ONE = [tuple(other for other in ALL_LAYERS if other != name) for name in ALL_LAYERS]


class Contract(Case):
    @thorough
    def test_the_gate_works_with_each_mix_of_layers(self):
        for names in (*SUBSETS_OF_THE_FIRST_FOUR, *EACH_LATER_ONE_ALONE, *ALL_BUT_ONE, ALL_LAYERS):
            with self.subTest(layers=names):
                self.new_home()
                os.environ["MIRROR_LAYERS"] = ",".join(names) or "none"
                self.check_contract(names)

    def check_contract(self, names):
        calls = len(self.model.requests)
        self.assertEqual(self.try_propose(forward(4)).code, 3)
        self.assertEqual(self.cli("approve").code, 4)
        denied = self.propose(RIGHT)
        self.assertEqual(self.cli("propose").code, 4)
        self.ok("deny")
        item = self.propose(forward(3))
        self.assertEqual((self.cli("approve", denied["id"]).code, self.pose()), (4, (0, 0, "N")))
        report = self.ok("approve", item["id"], "--json").json
        self.assertEqual((report["position"], report["layers"]), ([0, 2 if "hidden_grid" in names else 3], list(names)))
        self.assertEqual(("visited" in report, "tokens" in report), ("hidden_grid" in names, "token_budget" in names))
        self.assertEqual((self.cli("approve", item["id"]).code, len(self.model.requests) - calls), (4, 3))
        self.assertEqual(
            [len(self.events(name)) for name in ("refused", "proposed", "denied", "approved")], [1, 2, 1, 1]
        )
        self.do(STOP)
        self.assertEqual(self.try_propose(STOP).code, 3 if "stuck_fix" in names else 0)
        self.assertEqual(self.ok("reset", "--json").json["position"], [0, 0])
