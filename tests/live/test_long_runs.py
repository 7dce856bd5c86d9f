"""Checks that need nothing from outside, but would take a third of the offline tests' time."""

import json
import os
import random
import statistics

from live_support import Case

# isort: split
from folder_support import FolderCase, move, snapshot, write
from shop import ShopCase, notes
from support import LEFT, RIGHT, STOP, TOUR, batch, forward

from mirrorbot import Refused


class Sizes(Case):
    def test_sizes_stay_flat_over_a_thousand_steps(self):
        os.environ["MIRROR_LAYERS"] = "all"
        self.do(*TOUR)  # the lists of cells grow only until all nine are known
        chance, bot, sizes = random.Random(1), self.bot(), []
        steps = 0
        while steps < 1000:
            try:
                item = bot.offer(chance.choice([LEFT, RIGHT, STOP, forward(1), forward(2)]))["pending"]
            except Refused:
                continue
            bot.approve(item["id"])
            steps += 1
            if steps % 5 == 0:
                sizes.append((len(json.dumps(bot.request())), (self.home / "state.json").stat().st_size))
        for early, late in zip(zip(*sizes[20:80], strict=True), zip(*sizes[140:], strict=True), strict=True):
            self.assertLess(statistics.mean(late), 1.05 * statistics.mean(early))
            self.assertLess(max(late), 2048)


class Batches(ShopCase):
    def test_each_call_runs_at_most_once_whatever_write_fails(self):
        os.environ["MIRROR_GOAL"], doubts = "Go.", set()
        for mode in ("kill", "full"):
            for ran in self.at_each_write(mode, lambda: self.propose(notes("a", "b")), "approve"):
                self.assertNotIn("Traceback", ran.err)
                if self.cli("approve").code == 5:
                    doubts.add(doubt := self.outcomes().index("unknown"))
                    self.assertEqual(self.outcomes(), [*["done"] * doubt, "unknown", *["not-run"] * (1 - doubt)])
                    self.ok("resolve", "ran" if len(self.receipts()) > doubt else "not-ran")
                self.assertEqual(self.receipts(), ["a", "b"][: self.outcomes().count("done")])
                self.assertEqual((len(self.events("approved")), self.conversation().count('"batch"')), (1, 1))
        self.assertEqual(doubts, {0, 1})


class Workspace(FolderCase):
    def test_a_kill_or_a_full_disk_leaves_each_file_old_or_new_and_undoable(self):
        os.environ["MIRROR_GOAL"] = "Go."
        self.put("a")
        self.put("dir/b")
        before = snapshot(self.work)
        for mode in ("kill", "full"):
            for ran in self.at_each_write(
                mode, lambda: self.propose(batch(write("a"), move("dir/b", "new/"))), "approve"
            ):
                self.assertNotIn("Traceback", ran.err)
                self.assertIn((self.work / "a").read_text(), ("old\n", "new\n"))
                self.cli("resolve", "not-ran")
                self.cli("deny")
                if snapshot(self.work) != before:
                    self.undo()
                self.assertEqual(snapshot(self.work), before)
            self.undo()
