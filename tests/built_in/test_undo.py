"""`undo` restores the files exactly, and says so when it cannot."""

import os
import shutil

from folder_support import FolderCase, delete, edit, has_a_creation_time, move, read, snapshot, write
from support import batch


class Undoing(FolderCase):
    def test_each_undo_goes_further_back_and_one_can_be_taken_back_by_its_id(self):
        path = self.put("a", "1\n")
        self.do(write("a", "2\n"), write("a", "3\n"), read("a"))
        item = self.undo()
        self.assertEqual((item["calls"][0]["title"], item["calls"][0]["body"][-5:]), ("restore a", "-3\n+2"))
        second = self.undo()
        self.assertEqual(path.read_text(), "1\n")
        self.assert_fails(self.cli("undo"), 4, "no file change")
        self.undo(second["id"][:6])
        self.assertEqual(path.read_text(), "2\n")

    def test_what_is_undone_stays_undone_even_if_it_would_fit_again(self):
        self.put("a")
        before = snapshot(self.work)
        self.do(write("a"), write("tmp"), delete("tmp"))
        titles = [self.undo()["calls"][0]["title"] for _ in range(3)]
        self.assertEqual((titles, snapshot(self.work)), (["bring back tmp", "remove tmp", "restore a"], before))
        self.assert_fails(self.cli("undo", "--task"), 4, "no file change")

    def test_undoing_a_task_also_undoes_its_workers_changes_in_reverse_order(self):
        os.environ["MIRROR_LAYERS"] += ",team"
        for name in ("a", "b", "c"):
            self.put(name, name)
        before = snapshot(self.work)
        self.ok("agents", "create", "ann")
        self.do(move("a", "new/a"), {"cmd": "delegate", "task": "Help.", "agent": "ann"})
        self.model.will_say(batch(delete("b"), move("new/a", "new/deep/a")))
        self.ok("approve", self.ok("propose", "--agent", "ann", "--json").json["pending"]["id"])
        self.do(move("c", "new/deep/c"))
        self.undo("--task")
        self.assertEqual(snapshot(self.work), before)

    def test_a_removed_agents_part_of_the_task_is_said_to_be_lost(self):
        os.environ["MIRROR_LAYERS"] += ",team"
        self.ok("agents", "create", "ann")
        self.do(write("a"), {"cmd": "delegate", "task": "Help.", "agent": "ann"})
        self.model.will_say(write("b"))
        self.ok("approve", self.ok("propose", "--agent", "ann", "--json").json["pending"]["id"])
        self.ok("agents", "remove", "ann", "--yes")
        self.assertRegex(self.undo("--task")["text"], "NOT the whole task\n1 of its items")

    def test_a_folder_that_was_restored_from_a_copy_is_undone_by_id(self):
        self.put("a")
        id = self.do(delete("a"))["last"]["id"]
        shutil.copytree(self.work, self.folder / "copy")
        shutil.rmtree(self.work)
        (self.folder / "copy").rename(self.work)
        if has_a_creation_time(self.work):
            self.assert_fails(self.cli("undo"), 4, "an earlier folder at this path", "`undo ID`")
        self.undo(id)
        self.assertEqual(list(snapshot(self.work)), ["a"])

    def test_an_undo_belongs_to_the_task_that_it_reverses(self):
        self.put("a")
        id = self.do(delete("a"))["last"]["id"]
        self.ok("task", "Another.")
        self.do(write("b"))
        self.undo(id)
        self.undo("--task")
        self.assertEqual(list(snapshot(self.work)), ["a"])

    def test_a_folder_stays_for_a_move_that_is_struck_out(self):
        for name in "abcd":
            self.put(name)
        self.all_of(*(move(name, "new/") for name in "abcd"))
        self.ok("undo")
        self.assertIn("new/ stays", self.ok("approve", "--skip", "2").out)
        self.assertEqual(sorted(snapshot(self.work)), ["a", "b", "d", "new", "new/c"])
        self.undo()
        self.assertEqual(sorted(snapshot(self.work)), list("abcd"))

    def test_large_copies_are_pruned_first_and_the_item_that_causes_it_warns(self):
        os.environ["MIRROR_HISTORY_MB"] = "4"
        small = self.put("small")
        ids, texts = [self.do(delete("small"))["last"]["id"]], []
        for number in range(4):
            self.put(f"large{number}", b"x" * 1200 * 1024)
            texts.append(self.propose(delete(f"large{number}"))["text"])
            ids.append(self.ok("approve", "--json").json["last"]["id"])
        self.assertEqual([f"{ids[1]} can no longer be undone" in text for text in texts], [False, False, False, True])
        self.assert_fails(self.cli("undo", ids[1]), 4, "pruned")
        self.undo(ids[0])
        self.assertTrue(small.exists())

    def test_a_file_named_history_does_not_stop_a_change_or_its_undo(self):
        theirs, path = self.write("home/history", "mine"), self.put("a")
        self.do(delete("a"))
        self.undo()
        self.assertEqual((theirs.read_text(), path.exists()), ("mine", True))

    def test_a_task_that_is_pruned_in_part_says_so(self):
        os.environ["MIRROR_HISTORY_MB"] = "0"
        self.do(*map(write, "abcde"))
        self.assertRegex(self.undo("--task")["text"], "NOT the whole task\n2 of its items")

    def test_a_folder_comes_back_without_a_group_bit_that_it_never_had(self):
        self.put("shared/own/a").parent.parent.chmod(0o2775)
        before = snapshot(self.work)
        self.do(delete("shared/own"))
        self.undo()
        self.assertEqual(snapshot(self.work), before)

    def test_only_the_person_can_ask_for_an_undo_and_it_is_rechecked_at_approval(self):
        id = self.do(write("a"))["last"]["id"]
        self.refused({"cmd": "file.undo", "items": [id], "scope": "named"}, "only the person")
        self.refused({"cmd": "file.restore", "item": id, "call": 1}, "only the person")
        calls = len(self.model.requests)
        self.ok("undo")
        self.put("a", "mine")
        self.assert_fails(self.cli("approve"), 4, "a has changed")
        self.assertEqual(len(self.model.requests), calls)

    def test_a_file_changed_since_is_named_and_left_alone(self):
        self.all_of(write("dir/a"), write("dir/b"), write("c"))
        self.put("dir/b", "mine")
        self.assertIn("left alone: dir/b has changed", self.undo()["text"])
        self.assertEqual(sorted(snapshot(self.work)), ["dir", "dir/b"])
        earlier = self.do(write("e"))["last"]["id"]
        self.do(write("d"))
        self.put("d", "mine")
        self.assert_fails(self.cli("undo"), 4, "d has changed", f"`undo {earlier}`")

    def test_a_further_undo_goes_back_past_a_file_that_was_left_alone(self):
        self.do(write("first"), batch(write("b"), write("c")))
        self.put("c", "mine")
        self.undo()
        self.undo()
        self.assertEqual(list(snapshot(self.work)), ["c"])

    def test_undoing_a_task_leaves_earlier_tasks_alone(self):
        self.do(write("earlier"))
        self.ok("task", "Next.")
        self.do(write("a"), move("a", "x/b"), edit("x/b", "new", "newer"))
        self.undo("--task")
        self.assertEqual(list(snapshot(self.work)), ["earlier"])

    def test_copies_are_exact_private_and_not_pruned_while_they_are_the_latest(self):
        os.environ.update(XAI_API_KEY="xai-0123456789abcdefghijklmn", MIRROR_HISTORY_MB="0")
        path = self.put(".env", "KEY=xai-0123456789abcdefghijklmn\n")
        self.put("b")
        self.do(write(".env"), read("b"), read("b"))
        holders = [each for each in self.home.rglob("*") if each.is_file() and b"xai-01" in each.read_bytes()]
        self.assertEqual([each.stat().st_mode & 0o777 for each in holders], [0o600])
        self.ok("reset")
        self.undo()
        self.assertEqual(path.read_text(), "KEY=xai-0123456789abcdefghijklmn\n")
