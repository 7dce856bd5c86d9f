"""The workspace, its listing and its file commands."""

import json
import os
import random
import re
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from folder_support import (
    FolderCase,
    acl_shared_with,
    delete,
    edit,
    has_a_creation_time,
    move,
    read,
    search,
    snapshot,
    write,
)
from support import ROOT, Case, batch, posix_only, talk, wait_for
from terminal_session import Terminal

from layers.workspace import text
from mirrorbot.lib.keys import Keys
from mirrorbot.store.store import Store

ODD_NAMES = ("a b.txt", 'say "hi".txt', "two\nlines", "-rf", "日本語.txt", "caf\udce9", "Case", "case")


@posix_only
class Do(Case):
    layers = "all"

    def setUp(self):
        super().setUp()
        del os.environ["MIRROR_HOME"]
        self.work = self.write("work/a.txt", "old\n").parent
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.work)

    def skip_without_creation_times(self):
        if not has_a_creation_time(self.work):
            self.skipTest("this file system keeps no creation times")

    def test_one_sentence_one_approval_and_the_folder_stays_clean(self):
        self.write("work/state.json", "the project's own")
        self.write("work/mcp.json", "{")
        self.model.will_say(batch(move("a.txt", "texts/"), talk("done")))
        shown = self.ok("do", "Sort these").out
        self.assertIn("2 calls (1 move, done), can be undone\n 1   move a.txt \u2192 texts/a.txt", shown)
        self.assertNotRegex(json.dumps(self.model.last), "robot|forward")
        self.assertRegex(
            self.ok("status").out,
            f"(?s)task: Sort these.*workspace: {self.work}, with its home in {self.folder}/state/",
        )
        self.ok("approve")
        self.assertEqual(sorted(snapshot(self.work)), ["mcp.json", "state.json", "texts", "texts/a.txt"])
        self.ok("undo")
        self.ok("approve")
        self.assertEqual(sorted(snapshot(self.work)), ["a.txt", "mcp.json", "state.json"])

    def test_the_readme_shows_its_real_output(self):
        places = {"beach.jpg": "pictures/", "invoice.pdf": "documents/", "tax 2026.pdf": "documents/"}
        for name in places:
            self.write(f"work/{name}", name)
        self.model.will_say(batch(*map(move, places, places.values()), {"cmd": "done", "text": "Sorted 3 files."}))
        terminal = Terminal(self, "do", "Sort these files by kind", program="tests/quick_keys.py")
        shown = re.search(r"(?s)\npending \w+: (.*?)\n```", (ROOT / "README.md").read_text(encoding="utf-8"))
        for line in shown[1].splitlines():
            terminal.expect(line)

    def test_only_that_folder_and_only_that_home(self):
        self.model.will_say(read("a.txt"))
        self.ok("do", "Read it", "--home", self.home)
        self.assertEqual(
            [self.status(**env)["workspace"]["home"] for env in ({}, {"MIRROR_HOME": str(self.home)})],
            [str(self.home)] * 2,
        )
        self.assertNotIn("workspace", self.status(MIRROR_HOME=str(self.folder / "other")))
        os.chdir(self.folder)
        self.assertNotIn("workspace", self.status())
        self.assert_fails(self.cli("undo"), 2, "no workspace")

    def test_a_renamed_folder_finds_its_undo_and_a_new_one_at_its_path_inherits_nothing(self):
        self.write("work/.env", "hush")
        self.model.will_say(batch(delete("a.txt"), move(".env", "notes.txt")))
        self.ok("do", "Tidy")
        self.ok("approve")
        self.skip_without_creation_times()
        renamed = self.work.rename(self.folder / "renamed")
        self.work.mkdir()
        os.chdir(self.work)
        self.assert_fails(self.cli("undo"), 2, "no workspace here", "an earlier folder at this path")
        os.chdir(renamed)
        self.assertIn("WARNING", self.propose(read("notes.txt"))["text"])
        self.ok("deny")
        self.ok("undo")
        self.ok("approve")
        self.assertEqual(sorted(snapshot(renamed)), [".env", "a.txt"])

    def test_an_item_that_waits_survives_a_rename(self):
        self.model.will_say(delete("a.txt"))
        self.ok("do", "Tidy")
        self.skip_without_creation_times()
        os.chdir(renamed := self.work.rename(self.folder / "renamed"))
        self.ok("approve")
        self.assertEqual(snapshot(renamed), {})

    def test_a_folder_that_is_cloned_again_is_told_how_to_go_on_with_the_old_home(self):
        self.model.will_say(*[read("a.txt")] * 3)
        self.assertNotIn("earlier folder", self.ok("do", "Read it").err)
        old_home = self.status()["workspace"]["home"]
        self.skip_without_creation_times()
        self.work.rename(self.folder / "gone")
        os.chdir(self.write("work/a.txt", "old\n").parent)
        self.assertIn(f"add `--home {old_home}` to your next `do`", self.ok("do", "Read it").err)
        self.ok("do", "Read it again", "--home", old_home)
        self.assertEqual(self.status()["workspace"]["home"], old_home)

    def test_a_folders_own_home_carries_over_when_it_becomes_a_workspace(self):
        self.write("work/flows/turn.json", json.dumps({"format": 1, "parameters": {}, "calls": [{"cmd": "left"}]}))
        id = self.propose({"cmd": "left"})["id"]
        ran = self.cli("prompt", "Hi", "--dst", "out.txt")
        self.assertIn("has moved to the workspace's own", ran.err)
        self.assert_fails(ran, 4, f"{id} is already pending")
        self.ok("deny", id)
        self.assert_fails(self.cli("prompt", "Hi", "--dst", "out.txt", MIRROR_BUDGET="100"), 3, "110 of 100")
        self.assertIn("turn: 1 call", self.ok("flow", "list").out)
        self.assertEqual(sorted(snapshot(self.work)), ["a.txt", "flows", "flows/turn.json"])

    def test_a_home_that_moves_takes_no_file_of_the_persons(self):
        self.do({"cmd": "left"})
        theirs = [self.write(f"work/{name}", "mine") for name in ("tool-results/a", "flows/a.json")]
        theirs.append(self.write("work/state.json", '"mine"'))
        self.model.will_say(read("a.txt"))
        self.ok("do", "Read it")
        self.assertEqual([path.read_text().strip('"') for path in theirs], ["mine"] * 3)
        self.assertEqual(list(self.model.last_view["files"]), ["a.txt", "flows/", "flows/a.json"])

    def test_a_home_does_not_move_from_under_a_gated_call(self):
        def pay() -> str:
            return "paid"

        with ThreadPoolExecutor() as pool:
            call = pool.submit(self.bot().gate(pay))
            (item,) = wait_for(lambda: self.bot().inbox()["inbox"])
            self.assert_fails(self.cli("do", "Read it"), 4, f"cannot move while {item['id']}")
            self.ok("approve", item["id"])
        self.assertEqual(call.result(), "paid")

    def test_a_second_job_keeps_the_home_that_the_first_named(self):
        self.model.will_say(read("a.txt"), read("a.txt"))
        self.ok("do", "Read it", "--home", self.home)
        self.assertIn("withdrew", self.ok("do", "Something else").err)
        self.assertEqual(self.status()["workspace"]["home"], str(self.home))

    def test_halt_reaches_a_batch_in_either_home(self):
        self.model.will_say(read("a.txt"))
        self.ok("do", "Read it")
        for home in (str(self.work), self.status()["workspace"]["home"]):
            with Store(home, Keys([])).running_a_batch("main") as switch:
                self.assertIn("the batch starts no further call", self.ok("halt").out)
                self.assertTrue(switch.is_pressed)

    def test_a_stale_item_says_so_beside_the_keys(self):
        self.model.will_say(write("a.txt"))
        terminal = Terminal(self, "do", "Renew it", program="tests/quick_keys.py")
        terminal.expect("[a]pprove")
        (self.work / "a.txt").write_text("mine")
        terminal.type("a")
        for shown in ("a.txt has changed", "+new", "a.txt has changed", "[a]pprove"):
            terminal.expect(shown)

    def test_bad_set_ups_are_named(self):
        self.assert_fails(self.cli("do", "Go", "--home", "."), 2, "home cannot be the workspace")
        self.assert_fails(self.cli("do", "Go", MIRROR_WORKSPACE="absent"), 2, "not a folder")
        self.assert_fails(self.cli("do", "Go", MIRROR_LAYERS="workspace"), 2, "steer")
        self.assert_fails(self.cli("propose", MIRROR_WORKSPACE="."), 2, "needs a task")
        self.assertEqual(self.model.requests, [])

    def test_on_a_terminal_it_drives_with_diffs_in_colour(self):
        self.model.will_say(batch(write("a.txt", "\tnew\n"), talk("done")))
        terminal = Terminal(self, "do", "Renew it", program="tests/quick_keys.py")
        for shown in ("\x1b[31m       | -old", "\x1b[32m       | +\tnew", "[a]pprove"):
            terminal.expect(shown)
        terminal.type("a")
        terminal.expect("> ")
        terminal.type("\x04")
        self.assertEqual((terminal.exit_code(), (self.work / "a.txt").read_text()), (0, "\tnew\n"))


class Briefing(FolderCase):
    def test_names_and_sizes_less_what_is_ignored_and_no_content(self):
        self.put(".gitignore", "\ufeff# built\r\n*.log\r\n!keep.log\r\n/top\r\nbuild/\r\ndocs/**/draft*\r\n")
        self.put("sub/.gitignore", "local")
        for name in [
            "a.log",
            "keep.log",
            "top",
            "sub/top",
            "sub/local",
            "local",
            "build/x",
            "docs/a/draft1",
            "node_modules/p/i",
            ".git/HEAD",
        ]:
            self.put(name, "hush")
        os.symlink(self.write("outside/a", "hush").parent, self.work / "out")
        listed = self.view()["files"]
        expected = ".gitignore docs/ docs/a/ keep.log local node_modules/ out sub/ sub/.gitignore sub/top"
        self.assertEqual((list(listed), listed["local"]), (expected.split(), 4))
        self.assertNotIn("hush", json.dumps(self.bot().request()))

    def test_a_large_folder_is_bounded(self):
        for number in range(400):
            self.put(f"{number}.txt")
        self.assertEqual((len(self.view()["files"]), "more_files" in self.view()), (300, True))

    def test_agents_md_but_not_through_a_link_to_something_else(self):
        self.put("CLAUDE.md", "Use tabs.".encode("utf-16"))
        for target, is_given in (
            ("CLAUDE.md", True),
            (self.put(".env", "Use tabs."), False),
            (self.write("x.md", "Use tabs."), False),
        ):
            (self.work / "AGENTS.md").unlink(missing_ok=True)
            os.symlink(target, self.work / "AGENTS.md")
            ran = self.try_propose(talk("done"))
            self.assertEqual(("Use tabs." in self.model.last_prompt, "not given" in ran.err), (is_given, not is_given))
            self.ok("deny")

    def test_agents_md_in_another_encoding_or_too_long(self):
        for content in (b"\xa9 Use tabs.", ("Use tabs.\n" + "x\n" * 9000).encode("utf-16")):
            self.put("AGENTS.md", content)
            self.assertIn("Use tabs.", self.bot().request()["messages"][0]["content"])


class Reading(FolderCase):
    def test_read_list_and_search(self):
        self.put("docs/a.txt", "\ufeffone\r\ntwo (x)\r\nthree (x)")
        self.put(".env", "KEY=(x)")
        self.put("picture", b"\x00(x)")
        self.assertEqual(self.output(read("docs/a.txt")), "one\ntwo (x)\nthree (x)")
        self.assertEqual(
            self.output(read(f"{self.work}/docs/a.txt", from_line=2, lines=1)), "two (x)\n[lines 2 to 2 of 3]"
        )
        self.assertRegex(self.output({"cmd": "file.list"}), "^.env 7 .*\ndocs/\npicture 4 .*$")
        os.utime(self.work / "docs/a.txt", (0, time.mktime((2024, 2, 29, 13, 5, 0, 0, 0, -1))))
        self.assertEqual(self.output({"cmd": "file.list", "glob": "*.txt"}), "docs/a.txt 26 2024-02-29 13:05")
        found = self.output(search("(x)"))
        self.assertRegex(found, r"^docs/a.txt:2: two \(x\)\ndocs/a.txt:3: three \(x\)\n\[not searched: 2 files")
        self.assertIn("looks like a secret", self.propose(read(".env"))["calls"][0]["title"])

    def test_globs(self):
        for name in ("src/a.ts", "src/b/c.tsx", "app/[id]/page.tsx", "d.js", "node_modules/p/e.js", "Ma\u0308rz/f"):
            self.put(name, "needle")
        for glob, expected in (
            ("**/*.{ts,tsx}", "app/[id]/page.tsx src/a.ts src/b/c.tsx"),
            ("app/[id]/page.tsx", "app/[id]/page.tsx"),
            ("app/[id]/*.{j,t}sx", "app/[id]/page.tsx"),
            *((folder, "src/a.ts src/b/c.tsx") for folder in ("src/", "src", "./src/**", f"{self.work}/src")),
            ("src/*", "src/a.ts"),
            ("src/**.tsx", "src/b/c.tsx"),
            ("*.js", "d.js"),
            ("node_modules/**/*.js", "node_modules/p/e.js"),
            ("M\xe4rz/*", "Ma\u0308rz/f"),
        ):
            with self.subTest(glob):
                found = self.output(search("needle", glob=glob))
                self.assertEqual(sorted(re.findall(r'(?m)^"?([^":]*)', found)), expected.split())
        nothing = self.output(search("needle", glob="*.rs"))
        self.assertEqual(nothing, "(no match: no file fits the glob)")
        self.refused({"cmd": "file.list", "glob": "{a,b}" * 30}, "over 1,000 choices")

    def test_what_git_ignores_is_counted(self):
        self.put(".gitignore", "*.log")
        self.put("logs/a.log")
        self.put("logs/b.log")
        expected = "[left out, since git ignores them: 2 names: logs/a.log, logs/b.log]"
        self.assertEqual(self.output({"cmd": "file.list", "path": "logs"}), expected)
        self.assertIn(expected, self.output(search("old")))

    def test_the_rules_of_the_repository_around_the_workspace_count(self):
        self.write(".git/HEAD", "")
        self.write(".git/info/exclude", "mine\n")
        self.write(".gitignore", "/work/out\nbuild\\*\n")
        for name in ("mine", "out", "build*", "builder"):
            self.put(name)
        self.assertEqual(list(self.view()["files"]), ["builder"])
        self.write(".gitignore", "*")  # as around a home whose dotfiles are in git
        self.assertEqual(len(self.view()["files"]), 4)

    def test_a_name_is_found_however_its_accents_are_stored(self):
        for stored, asked in (("Ma\u0308rz/a\u0308", "M\xe4rz/\xe4"), ("\xf6", "o\u0308")):
            path = self.put(stored)
            self.do(read(asked), write(asked))
            self.assertEqual(path.read_text(), "new\n")

    def test_what_cannot_be_read_is_named_and_nothing_hangs(self):
        os.mkfifo(self.work / "pipe")
        os.symlink("loop", self.work / "loop")
        secret = self.write("outside/secret", "x")
        os.symlink(secret.parent, self.work / "out")
        os.truncate(self.put("huge"), 2**36)
        self.put("notes.txt", b"\xe9\x01")
        for path, words in (
            ("pipe", "named pipe"),
            ("loop", "circle"),
            ("huge", "over 8 MiB"),
            ("note.txt", "did you mean notes.txt"),
            (".", "is a folder"),
            ("a\0b", "not a possible path"),
            ("out/secret", "outside the workspace"),
            ("../outside/secret", "outside the workspace"),
            (str(secret), "outside the workspace"),
            ("x/../../work/pipe", "outside the workspace"),
        ):
            self.refused(read(path), words)
        self.assert_fails(self.try_do(read("notes.txt")), 1, "is not text")
        self.assertIn("(no match", self.output(search("x")))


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

    def test_skipping_the_move_that_would_have_made_the_folder(self):
        for name in "ab":
            self.put(name)
        self.propose(batch(move("a", "new/"), move("b", "new/")))
        self.ok("approve", "--skip", "1")
        self.assertEqual(sorted(snapshot(self.work)), ["a", "new", "new/b"])

    def test_edits_keep_the_mark_the_line_ends_and_the_last_line(self):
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
        for lease in (fcntl.fcntl, mock.Mock(side_effect=PermissionError)):  # only a file's owner is given one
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

    def test_nor_can_the_unread_part_of_one(self):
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

    def test_a_move_that_takes_a_files_ending_away_is_pointed_out(self):
        for name in ("a.csv", "b.csv", "c.csv"):
            self.put(name)
        item = self.propose(batch(move("a.csv", "tables"), move("b.csv", "data/"), move("c.csv", "c.tsv")))
        self.assertEqual(
            ["without .csv, not a folder" in call["title"] for call in item["calls"]], [True, False, False]
        )

    def test_refusals_say_what_to_mend(self):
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

    def test_odd_names(self):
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

    def test_a_folder_that_becomes_a_link_leads_nowhere(self):
        outside = self.write("outside/a", "old\n").parent
        before = snapshot(outside)
        self.add_layer(f"""
            import os
            def recheck(s, item):  # after the command's own recheck, so only the moment of use is left
                if os.environ.get("SWAP"):
                    os.rename("{self.work}/dir", "{self.folder}/was")
                    os.symlink("{outside}", "{self.work}/dir")
        """)
        for command in (read("dir/a"), write("dir/a"), write("dir/new"), delete("dir/a"), move("dir/a", "b")):
            self.put("dir/a")
            self.propose(command)
            self.assertEqual(self.cli("approve", SWAP="1").code, 1)
            self.cli("deny")
            self.assertEqual((snapshot(outside), "old\n" in self.conversation()), (before, False))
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
