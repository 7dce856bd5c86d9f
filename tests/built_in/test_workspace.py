"""How `do` finds a workspace and its home, and what the model is told about the folder."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

from folder_support import (
    FolderCase,
    delete,
    has_a_creation_time,
    move,
    read,
    snapshot,
    write,
)
from support import ROOT, Case, batch, posix_only, talk, wait_for
from terminal_session import Terminal

from mirrorbot.lib.keys import Keys
from mirrorbot.store.store import Store


@posix_only
class Homes(Case):
    """`do` in a plain folder, with no home or workspace named in the environment."""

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

    def test_a_job_is_approved_and_undone_and_leaves_none_of_our_files_in_the_folder(self):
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

    def test_a_workspace_belongs_to_one_folder_and_one_home(self):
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

    def test_a_home_that_moves_leaves_the_persons_files_behind(self):
        self.do({"cmd": "left"})
        theirs = [self.write(f"work/{name}", "mine") for name in ("tool-results/a", "flows/a.json")]
        theirs.append(self.write("work/state.json", '"mine"'))
        self.model.will_say(read("a.txt"))
        self.ok("do", "Read it")
        self.assertEqual([path.read_text().strip('"') for path in theirs], ["mine"] * 3)
        self.assertEqual(list(self.model.last_view["files"]), ["a.txt", "flows/", "flows/a.json"])

    def test_a_home_does_not_move_while_a_gated_call_waits_in_it(self):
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


class WhatTheModelIsTold(FolderCase):
    def test_the_listing_has_names_and_sizes_but_no_ignored_file_and_no_content(self):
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

    def test_the_listing_of_a_large_folder_is_cut_short(self):
        for number in range(400):
            self.put(f"{number}.txt")
        view = self.view()
        self.assertEqual(len(view["files"]), 300)
        self.assertIn("more_files", view)

    def test_agents_md_is_given_unless_it_links_to_a_secret_or_outside(self):
        self.put("CLAUDE.md", "Use tabs.".encode("utf-16"))
        for target, is_given in (
            ("CLAUDE.md", True),
            (self.put(".env", "Use tabs."), False),
            (self.write("x.md", "Use tabs."), False),
        ):
            (self.work / "AGENTS.md").unlink(missing_ok=True)
            os.symlink(target, self.work / "AGENTS.md")
            ran = self.try_propose(talk("done"))
            self.assertEqual("Use tabs." in self.model.last_prompt, is_given, target)
            self.assertEqual("not given" in ran.err, not is_given, target)
            self.ok("deny")

    def test_agents_md_is_given_even_in_another_encoding_or_when_too_long(self):
        for content in (b"\xa9 Use tabs.", ("Use tabs.\n" + "x\n" * 9000).encode("utf-16")):
            self.put("AGENTS.md", content)
            self.assertIn("Use tabs.", self.bot().request()["messages"][0]["content"])
