"""The history of items: what `log` shows of it, and how it is pruned."""

import os
import shutil

from shop import ShopCase, note, notes, read
from support import ROOT


class TheLogVerb(ShopCase):
    def test_what_was_shown_who_decided_it_and_what_came_of_it(self):
        os.environ["USER"] = "ada"
        denied = self.propose(note("no"))
        self.ok("deny", "--reason", "too\nearly")
        replaced = self.propose(note("typo"))
        own = self.bot(via="page").offer(read(50_000), replaced["id"])["pending"]
        self.bot(via="page").approve(own["id"])
        pending = self.propose(notes("a", "b"))
        (self.home / "driver.log").unlink()
        entries = self.ok("log", "--json").json["entries"]
        self.assertEqual(
            [(each["text"], each["decision"], each["via"], each["outcome"]) for each in entries],
            [
                (denied["text"], "denied", "cli", None),
                (replaced["text"], "replaced", "page", None),
                (own["text"], "approved", "page", "done"),
                (pending["text"], "pending", None, None),
            ],
        )
        self.assertEqual(self.ok("log", "--last", "2", "--json").json["entries"], entries[2:])
        self.assertRegex(
            self.ok("log", denied["id"][:6]).out, r"denied by ada through the command line\nreason: too\\nearly"
        )
        for verb in ("log", "show"):
            self.assertRegex(self.ok(verb, own["id"]).out, r"(?s)proposed by the person.*\| x{50000}\n$")
            self.assert_fails(self.cli(verb, "ffffffffff"), 4, "no item")
        self.assertEqual(self.cli("log", "--last", "0").code, 2)

    def test_an_older_homes_decisions_come_from_its_log(self):
        self.new_home()
        shutil.copytree(ROOT / "tests/homes/v0.9.1", self.home, dirs_exist_ok=True)
        entries = self.ok("log", "--last", "3", "--json").json["entries"]
        self.assertEqual(
            [(each["text"], each["decision"]) for each in entries][1:], [("left", "denied"), ("forward 2", "pending")]
        )
        self.assertIn("not yet", self.ok("log", entries[1]["id"]).out)


class Pruning(ShopCase):
    def test_the_oldest_items_are_pruned_but_never_the_last_or_the_persons_own_files(self):
        theirs = self.write("home/history/notes.txt", "mine")
        os.environ["MIRROR_HISTORY_MB"] = "0.2"
        ids = [self.do(read(40_000))["last"]["id"] for _ in range(8)]
        kept = [id for id in ids if self.bot().log(id)[0]["calls"]]
        self.assertEqual((kept, 2 < len(kept) < 5), (ids[-len(kept) :], True))
        os.environ["MIRROR_HISTORY_MB"] = "0"
        self.propose(notes(*["kept"] * 100))
        self.assertEqual((self.outcomes(), theirs.read_text()), (["done"], "mine"))
        self.assertEqual(self.ok("approve", "--json").json["last"]["outcome"], "done")
        self.assert_fails(self.cli("propose", MIRROR_HISTORY_MB="lots"), 2, "MIRROR_HISTORY_MB")

    def test_a_pruned_item_keeps_its_headline_and_its_decision(self):
        os.environ["MIRROR_HISTORY_MB"] = "0"
        id = self.do(note("first"))["last"]["id"]
        self.do(note("second"), note("third"))
        (entry,) = self.bot().log(id)
        self.assertEqual((entry["calls"], entry["decision"], "first" in entry["text"]), ([], "approved", True))
        self.assertIn("approved", self.ok("log", id).out)
