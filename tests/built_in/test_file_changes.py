"""The commands that change files: write, edit, move and delete."""

import json
import os
import random
import re
import sys
import unittest
from unittest import mock

from folder_support import (
    FolderCase,
    acl_shared_with,
    delete,
    edit,
    move,
    read,
    search,
    snapshot,
    write,
)
from support import ROOT, Case, batch

from layers.workspace import text

ODD_NAMES = ("a b.txt", 'say "hi".txt', "two\nlines", "-rf", "日本語.txt", "caf\udce9", "Case", "case")


class Changing(FolderCase):
    def test_each_preview_sees_the_calls_before_it(self):
        self.put("src/run", "one\ntwo\n").chmod(0o751)
        self.do(read("src/run"))
        item = self.propose(
            batch(move("src", "lib/"), edit("lib/src/run", "two", "2"), write("a/b/c"), edit("a/b/c", "new", "3"))
        )
        self.assertEqual(
            [item["calls"][1][key] for key in ("title", "body", "format", "effect")],
            [
                "edit lib/src/run",
                "--- lib/src/run\n+++ lib/src/run\n@@ -1,2 +1,2 @@\n one\n-two\n+2",
                "diff",
                "changes",
            ],
        )
        self.assert_fails(self.cli("approve", "--skip", "3"), 4, "call 4", "a/b/c is gone")
        self.ok("approve")
        self.assertEqual(
            (snapshot(self.work)["lib/src/run"], (self.work / "a/b/c").read_text()), (("0o100751", b"one\n2\n"), "3\n")
        )

    def test_a_move_makes_its_folder_if_the_move_before_it_is_skipped(self):
        for name in "ab":
            self.put(name)
        self.propose(batch(move("a", "new/"), move("b", "new/")))
        self.ok("approve", "--skip", "1")
        self.assertEqual(sorted(snapshot(self.work)), ["a", "new", "new/b"])

    def test_an_edit_keeps_the_byte_order_mark_and_the_line_ends_and_adds_no_final_one(self):
        for encoding, end in (("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\n")):
            path = self.put("a", f"é{end}b{end}c{end}d".encode(encoding))
            self.do(read("a"), edit("a", "b\nc", "B\nX\nC"))
            self.assertEqual(path.read_bytes(), f"é{end}B{end}X{end}C{end}d".encode(encoding))

    def test_bytes_that_the_model_did_not_change_stay(self):
        for before, command, after in (
            (b"\xef\xbb\xbfa\r\nb\r\n", write("f", "a\nB\nc\n"), b"\xef\xbb\xbfa\r\nB\r\nc\r\n"),
            ("a\r\n".encode("utf-16"), write("f", "b\n"), "b\r\n".encode("utf-16")),
            (b"a\n", write("f", "a\r\n"), b"a\r\n"),
            (b"one\r\ntwo\nthree\n", edit("f", "one\ntwo\nthree", "one\ntwo\n3"), b"one\r\ntwo\n3\n"),
            (b"a\nb\r\nc\nd", write("f", "A\nb\nc\nd\ne"), b"A\nb\r\nc\nd\ne"),
            (b"# \xa9 me\nx = 1\n", edit("f", "x = 1", "x = 2"), b"# \xa9 me\nx = 2\n"),
            (b"# \xa9 1999 \xe9\n", edit("f", "\ufffd 1999", "\ufffd 2026"), b"# \xa9 2026 \xe9\n"),
            (b"\xa9 a\r\nb\r\n", write("f", "b\n\ufffd a\nc\n"), b"b\r\n\xa9 a\r\nc\r\n"),
            (b'x="\xe4"\ny="\xf6"\n', edit("f", 'x="\ufffd"\ny=', "z="), b'z="\xf6"\n'),
            (b"K\xe4se, \xd6l\n", write("f", "Oil: \ufffdl\nK\ufffdse!\n"), b"Oil: \xd6l\nK\xe4se!\n"),
            ("a\u0308 b\n".encode(), edit("f", "\xe4 b", "c"), b"c\n"),
            (b"\xa9 a\n", write("f", "\xa9 a\n"), "\xa9 a\n".encode()),
        ):
            with self.subTest(before):
                path = self.put("f", before)
                self.do(read("f"), command)
                self.assertEqual(path.read_bytes(), after)

    def test_an_edit_of_all_places_keeps_the_other_bytes(self):
        self.put("a", b"old old\r\n\xe9\r\nold\r\n")
        self.do(read("a"))
        self.refused(edit("a", "old", "new"), '"all":true')
        self.refused({**edit("a", "none", "new"), "all": True}, '"old" is not in a')
        self.assertIn("edit a (3 places", self.propose({**edit("a", "old", "new"), "all": True})["text"])
        self.ok("approve")
        self.assertEqual((self.work / "a").read_bytes(), b"new new\r\n\xe9\r\nnew\r\n")

    def test_a_file_that_is_not_utf_8_is_not_garbled_by_a_guess(self):
        self.put("f", b"\xa9 \xe9 a\n")
        self.assertRegex(self.output(read("f")), "^.the file is not UTF-8.*\n\ufffd \ufffd a\n")
        self.assertIn("f:1:", self.output(search(" a")))
        self.refused(edit("f", "a", "\xe4"), "unknown encoding")
        self.refused(edit("f", "\ufffd \ufffd", "(\ufffd)"), "not clear which bytes")
        self.assertIn("+\\xa9 \\xe9 b", self.propose(edit("f", "a", "b"))["text"])

    @unittest.skipUnless(sys.platform == "linux", "needs Linux")
    def test_the_acl_and_extended_attributes_stay_also_through_undo(self):
        acl = acl_shared_with(1234)
        path, attributes = self.put("dir/a"), {"system.posix_acl_access": acl, "user.tag": b"red"}
        try:
            for name, value in attributes.items():
                os.setxattr(path, name, value)
        except OSError:
            self.skipTest("this file system has no ACLs")
        self.do(read("dir/a"))
        for step in (
            lambda: self.do(edit("dir/a", "old", "x")),
            self.undo,
            lambda: (self.do(delete("dir")), self.undo()),
        ):
            step()
            self.assertEqual({name: os.getxattr(path, name) for name in attributes}, attributes)
        os.setxattr(path.parent, "system.posix_acl_default", acl)
        self.do(write("dir/new"))
        self.assertEqual(os.getxattr(path.parent / "new", "system.posix_acl_access"), acl)

    @unittest.skipUnless(sys.platform == "linux", "needs Linux")
    def test_a_file_that_is_open_for_writing_is_neither_replaced_nor_deleted(self):
        import fcntl

        self.put("db-wal")
        for lease in (fcntl.fcntl, mock.Mock(side_effect=PermissionError)):  # only a file's owner can get a lease
            with self.put("db", "SQLite format 3").open("a"), mock.patch("fcntl.fcntl", lease):
                for command in (write("db"), delete("db"), delete("db-wal"), move("db", "other")):
                    self.propose(command)
                    self.assert_fails(self.cli("approve"), 4, "another process has", "open for writing")
                    self.ok("deny")
        with self.put("db").open():
            self.do(write("db"))

    def assert_refused_alike(self, commands, words):
        """Check that all get the very same refusal, so that the model learns nothing from it."""
        refusals = {self.try_propose(command).err.splitlines()[-1] for command in commands}
        self.assertEqual(len(refusals), 1, refusals)
        self.assertIn(words, refusals.pop())

    def test_an_unread_file_cannot_be_probed(self):
        self.put("a", "pin 4711")
        self.put("binary", b"\0")
        probes = [
            edit("a", "4711", ""),
            edit("a", "1234", ""),
            edit("absent", "x", ""),
            edit("binary", "x", ""),
            edit("../x", "x", ""),
        ]
        self.assert_refused_alike(probes, "needs a file that you have read")
        self.refused(batch(read("a"), edit("a", "4711", "")), "have read")
        self.propose(write("a"))
        self.ok("deny")
        self.assertNotIn("pin", json.dumps(self.bot().request()))
        self.do(read("a"))
        self.ok("task", "Another.")
        self.refused(edit("a", "4711", ""), "have read")

    def test_the_unread_part_of_a_file_cannot_be_probed(self):
        self.put("a", "head\npin=4711\n")
        self.do(read("a", lines=1), edit("a", "head", "top"))
        probes = [edit("a", old, "") for old in ("pin = 47", "pin = 48", "1")]
        self.assert_refused_alike(probes, "must appear exactly once")

    def test_a_key_is_not_replaced_by_its_mask(self):
        os.environ["XAI_API_KEY"] = "xai-0123456789abcdefghijklmn"
        self.put("config", "KEY=xai-0123456789abcdefghijklmn\n")
        self.refused(write("config", self.output(read("config")) + "MORE=1\n"), "holds a key")

    def test_a_moved_link_is_shown_as_one(self):
        os.symlink("a", self.work / "link")
        self.assertIn("(a link to a; from there it will lead elsewhere)", self.propose(move("link", "dir/"))["text"])

    def test_a_move_that_drops_a_files_extension_is_pointed_out(self):
        for name in ("a.csv", "b.csv", "c.csv"):
            self.put(name)
        item = self.propose(batch(move("a.csv", "tables"), move("b.csv", "data/"), move("c.csv", "c.tsv")))
        self.assertEqual(
            ["without .csv, not a folder" in call["title"] for call in item["calls"]], [True, False, False]
        )

    def test_refusals_say_what_to_fix(self):
        self.put("a", "    if x:\n        y\nz z\n")
        self.put("locked").chmod(0o444)
        self.put("picture", b"\xff\xd8\xff")
        self.put("dir/a")
        self.do(read("a"))
        for command, words in (
            (edit("a", "if x:\n    y", ""), "with its indent"),
            (edit("a", "z", ""), "more than once"),
            (edit("a", "w", ""), "is not in"),
            (edit("a", "    if x:\n        w", ""), 'line 2 of "old" is not in'),
            (edit("a", "    if x:\ny\nw", ""), 'line 2 of "old" is not in'),
            (edit("a", "w", ""), "the whole corrected text with file.write"),
            (write("locked"), "read-only"),
            (write("picture"), "is not text"),
            (write("new/"), "names a folder"),
            (write("a/b"), "is a file, not a folder"),
            (write("b", "\ud800"), "half of a character"),
            (move("a", "dir"), 'write "dir/"'),
            (move("a", "dir/"), "never overwrites"),
            (move("dir", "dir/sub/"), "into itself"),
            (move("*.csv", "dir/"), "a call for each file"),
            (move("a", "../"), "outside"),
            (delete("."), "workspace itself"),
            (batch(delete("a"), move("a", "b")), "there is no a"),
        ):
            self.refused(command, words)

    def test_git_the_home_and_our_own_code_cannot_be_changed(self):
        self.put("sub/.git/config")
        self.put(".git", "gitdir: repo\n")
        os.symlink("sub/.git", self.work / "alias")
        os.environ.update(MIRROR_HOME=str(self.work / "inner/home"), MIRROR_GOAL="Go.")
        os.environ["MIRROR_LAYERS"] += f",{self.put('limit.py', '')}"
        paths = (".git", "new/.GIT/hooks/x", "alias/config", "repo/config", "inner/home/mcp.json", "limit.py")
        for command in (*map(write, paths), delete("sub"), move("inner", "x"), move("alias", "inner/home/")):
            self.refused(command, "cannot be changed")
        os.environ["MIRROR_WORKSPACE"] = str(ROOT)
        for path in ("bot.py", "json.py", "layers/x.py"):
            self.refused(write(path), "Mirror Bot's code")

    def test_files_with_odd_names_are_listed_moved_and_restored(self):
        for name in ODD_NAMES:
            self.put(name)
        before, request = snapshot(self.work), self.bot().request()
        listed = json.loads(request["messages"][-1]["content"].encode())["files"]
        item = self.propose(batch(*(move(name, "in/") for name in listed)))
        self.assertEqual((len(item["text"].split("\n")), set(listed)), (len(ODD_NAMES) + 1, set(ODD_NAMES)))
        self.ok("approve")
        self.assertEqual(set(os.listdir(self.work / "in")), set(ODD_NAMES))
        self.undo()
        self.assertEqual(snapshot(self.work), before)

    def test_a_person_who_edits_meanwhile_loses_nothing(self):
        path = self.put("a")
        self.do(read("a"))
        path.write_text("mine\n")
        self.refused(edit("a", "old", "x"), "read it again")
        item = self.propose(batch(write("first"), write("a")))
        self.assertRegex(item["text"], r"(?s)changed since the model read it.*\| -mine")
        path.write_text("more\n")
        self.assert_fails(self.cli("approve"), 4, "a has changed")
        self.ok("deny")
        for command, name in ((write("b"), "b"), (move("a", "c"), "c"), (delete("dir"), "dir/new")):
            self.put("dir/old")
            self.propose(command)
            self.put(name, "mine")
            before = snapshot(self.work)
            self.assertEqual((self.cli("approve").code, snapshot(self.work)), (4, before))
            self.ok("deny")

    def test_a_folder_that_is_swapped_for_a_link_is_not_followed(self):
        outside = self.write("outside/a", "old\n").parent
        before = snapshot(outside)
        self.add_layer(f"""
            import os
            def recheck(s, item):  # runs after the command's own recheck, and just before the command
                if os.environ.get("SWAP"):
                    os.rename("{self.work}/dir", "{self.folder}/was")
                    os.symlink("{outside}", "{self.work}/dir")
        """)
        for command in (read("dir/a"), write("dir/a"), write("dir/new"), delete("dir/a"), move("dir/a", "b")):
            self.put("dir/a")
            self.propose(command)
            self.assertEqual(self.cli("approve", SWAP="1").code, 1)
            self.cli("deny")
            self.assertEqual(snapshot(outside), before)
            self.assertNotIn("old\n", self.conversation())
            os.unlink(self.work / "dir")
            os.rename(self.folder / "was", self.work / "dir")
        self.propose(read("dir/a"))
        os.rename(self.work / "dir", self.work / "elsewhere")
        os.symlink(outside, self.work / "dir")
        self.assert_fails(self.cli("approve"), 4, "outside")

    def test_delete_shows_what_a_folder_holds_and_refuses_what_undo_cannot_keep(self):
        self.put("dir/sub/a")
        call = self.propose(delete("dir"))["calls"][0]
        self.assertEqual(
            (call["title"], call["body"]), ("delete dir (a folder with 1 file, 4 bytes)", "dir/sub/\ndir/sub/a")
        )
        self.ok("deny")
        os.truncate(self.put("huge"), 2**36)
        self.refused(delete("huge"), "more than undo keeps")
        self.do(move("huge", "dir/"))


class Diffs(Case):
    def test_lines_that_an_edit_does_not_touch_keep_their_bytes(self):
        chance = random.Random(25)
        for _ in range(300):
            lines = [b"%d%s" % (at, chance.choice([b"\n", b"\r\n", b"\xe9\n", b"\xa9\r\n"])) for at in range(12)]
            old, changed = text.Text.of(b"".join(lines), "a"), chance.sample(range(12), 3)
            new = [f"new {at}\n" if at in changed else line for at, line in enumerate(old.plain.splitlines(True))]
            result = old.replaced([(0, len(old.plain))], "".join(new), "a").as_bytes("a").splitlines(True)
            expected = [re.sub(rb"(\d+)[\xe9\xa9]?", rb"new \1", line) for line in lines]
            self.assertEqual(result, [(expected if at in changed else lines)[at] for at in range(12)])

    def test_two_changes_far_apart_are_two_hunks(self):
        lines = [f"line {number}\n" for number in range(5000)]
        diff = text.diff("".join(lines), "".join(["first\n", *lines[1:-1], "last\n"]), "a").split("\n")[2:]
        self.assertEqual(
            [line for line in diff if line[0] != " "],
            ["@@ -1,4 +1,4 @@", "-line 0", "+first", "@@ -4997,4 +4997,4 @@", "-line 4999", "+last"],
        )

    def test_any_diff_turns_the_old_text_into_the_new(self):
        chance = random.Random(5)
        for _ in range(300):
            old = [f"{chance.choice('abc')}\n" for _ in range(chance.randrange(40))]
            new = [chance.choice([line] * 20 + ["", "x\n", line + "y\n"]) for line in old]
            patched, at = [], 0
            for line in text.diff("".join(old), "".join(new), "a").split("\n")[2:]:
                if hunk := re.match(r"@@ -(\d+)", line):
                    patched, at = patched + old[at : int(hunk[1]) - 1], int(hunk[1]) - 1
                    continue
                if line[0] != "+":
                    self.assertEqual(old[at], f"{line[1:]}\n")
                    at += 1
                patched += [] if line[0] == "-" else [f"{line[1:]}\n"]
            self.assertEqual("".join(patched + old[at:]), "".join(new))
