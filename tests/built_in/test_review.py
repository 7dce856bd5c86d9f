"""What a program has changed waits for a second approval."""

import errno
import os
import random
import shlex
import shutil
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from folder_support import (
    WAIT_FOR_GO,
    FolderCase,
    acl_shared_with,
    delete,
    edit,
    move,
    needs_bubblewrap,
    read,
    run,
    sh,
    snapshot,
    titles,
    write,
)
from mcp_client import Client, text_of
from support import batch, talk, thorough, wait_for
from terminal_session import Terminal

from mirrorbot import BadInput, GateClosed, Refused


@needs_bubblewrap
class Reviewing(FolderCase):
    def test_even_a_failed_programs_changes_wait_for_review_and_can_be_undone(self):
        self.put("gone")
        self.put("a", "1\n")
        before = snapshot(self.work)
        ran = self.try_do(sh("echo 2 >> a; printf '\\0' > made; rm gone; mkdir empty; echo why >&2; exit 3"))
        self.assert_fails(ran, 1, "exit code 3")
        self.assertRegex(ran.out, r"(?s)\| why\npending \w+: review: 4 calls.* 1   edit a\n.*\| \+2\n")
        review = self.status()["pending"]
        wanted = ["edit a", "create empty/", "delete gone (4 bytes)", "create made (not text, 1 bytes)"]
        self.assertEqual((titles(review), review["by"], snapshot(self.work)), (wanted, "program", before))
        self.ok("approve")
        self.assertEqual(snapshot(self.work), snapshot(self.mirror))
        self.assertRegex(self.conversation(), "(?s)for review: edit a; create empty/.*and all are applied")
        self.undo()
        self.assertEqual(snapshot(self.work), before)

    def test_a_program_that_changes_nothing_leaves_no_review(self):
        self.put("a")
        self.assertIsNone(self.review_of(sh("touch a; cp a b; mv b a; touch c; rm c")))

    def test_what_is_denied_or_struck_out_is_discarded(self):
        self.put("a")
        self.review_of(sh("echo 1 > a; mkdir -p b/c; echo 2 > b/c/d"))
        self.ok("deny", "--reason", "No.")
        self.assertIn("did not approve those changes, so they are discarded", self.conversation())
        self.assertEqual(titles(self.review_of(sh("ls; cat a; touch x y"))), ["create x (empty)", "create y (empty)"])
        self.assertEqual(self.said, "[exit code 0]\na\nold\n")
        self.ok("approve", "--skip", "1")
        self.assertIn("1 are applied. Left out, and discarded: create x", self.conversation())
        self.assertEqual((self.review_of(sh("ls")), self.said), (None, "[exit code 0]\na\ny\n"))
        self.assertEqual(list(self.mirror.with_name("reviews").iterdir()), [])

    def test_moves_are_shown_as_moves(self):
        for name in ("a.jpg", "b.jpg", "app/main.py", "app/.env", "notes", "target"):
            self.put(name, "the same" if name.endswith("jpg") else name)
        before = snapshot(self.work)
        review = self.applied(sh("mkdir pictures; mv *.jpg pictures; mv app src; mv notes target"))
        moves = [
            "a.jpg → pictures/a.jpg",
            "b.jpg → pictures/b.jpg",
            "app/ → src/",
            "notes → target (it replaces that file)",
        ]
        self.assertEqual(titles(review), [f"move {each}" for each in moves])
        self.assertEqual(
            ((self.work / "src/.env").read_text(), (self.work / "target").read_text()), ("app/.env", "notes")
        )
        self.undo()
        self.assertEqual(snapshot(self.work), before)

    def test_large_files_of_one_size_and_date_are_told_apart(self):
        self.patch(mock.patch("layers.workspace.folder.LARGEST_HASHED", 4))
        for module in ("differences", "packs"):
            self.patch(mock.patch(f"layers.workspace.{module}.LARGEST_HASHED", 4))
        for name in "ab":
            os.utime(self.put(name, name * 9), (0, 0))
        before = snapshot(self.work)
        for script, wanted in (
            ("mv b a", {"a": b"b" * 9}),
            ("rm a; mv b c", {"c": b"b" * 9}),
            ("printf c | dd of=a conv=notrunc; touch -r b a", {"a": b"c" + b"a" * 8, "b": b"b" * 9}),
        ):
            self.applied(sh(script))
            self.assertEqual({name: content for name, (_, content) in snapshot(self.work).items()}, wanted)
            self.undo()
            self.assertEqual(snapshot(self.work), before)

    def test_a_secret_stays_secret_when_its_folder_is_moved(self):
        self.put("conf/.env", "hush")
        self.put("conf/a")
        report = self.all_of(sh("mv conf site-packages", secrets=["conf"]), sh("ls -A site-packages"))
        self.assertEqual(titles(report["pending"]), ["move conf/ → site-packages/"])
        self.ok("approve")
        self.assertTrue(self.output(sh("ls -A site-packages")).endswith("]\na\n"))

    def test_a_secret_that_a_program_has_made_is_left_out_once_it_is_applied(self):
        self.put(".env", "hush\n")
        self.put("id_rsa", "-----BEGIN PRIVATE KEY-----\nhush\n")
        self.applied(sh("cp .env .env.bak; cp id_rsa plain", secrets=[".env", "id_rsa"]))
        self.assertNotIn("hush", self.output(sh("cat .env.bak plain; true")))

    def test_secrets_and_dependencies_go_with_a_folder_that_is_renamed_and_edited(self):
        for name in ("main.py", "node_modules/x/i.js", "conf/.env", ".npmrc"):
            self.put(f"api/{name}", "old\n" if name.endswith(("py", "js")) else "hush\n")
        before = snapshot(self.work)
        review = self.applied(sh("mv api server; echo new > server/main.py"))
        self.assertNotRegex(review["text"], "hush|stay in the mirror")
        self.assertEqual(sorted(snapshot(self.work)), sorted(path.replace("api", "server") for path in before))
        self.undo()
        self.assertEqual(snapshot(self.work), before)

    def test_a_dependency_folder_that_a_program_has_moved_is_not_deleted(self):
        for name in ("api/main.js", "api/node_modules/x/i.js", "next/node_modules/y/i.js"):
            self.put(name)
        self.applied(sh("mkdir server; mv api/* server; rmdir api"))
        self.assertEqual((self.work / "server/node_modules/x/i.js").read_text(), "old\n")
        self.assertFalse((self.work / "api").exists())
        self.assertNotIn("delete next/node_modules", self.review_of(sh("mv server old; mv next server"))["text"])

    def test_upgraded_dependencies_stay_upgraded_in_the_mirror_when_their_parent_is_renamed(self):
        for name in ("main.js", "node_modules/x/i.js", "node_modules/x/ca.pem", "node_modules/x/gone.js"):
            self.put(f"api/{name}")
        self.do(sh("cd api/node_modules/x; echo new | tee i.js ca.pem; rm gone.js"))
        for script, folder in (("mv api server", "server"), ("mv server app; echo new > app/main.js", "app")):
            self.applied(sh(script))
            self.assertEqual(self.output(sh(f"cat {folder}/node_modules/x/*")), "[exit code 0]\nnew\nnew\n")

    def test_a_change_of_encoding_is_named_beside_a_change_of_text(self):
        self.put("a", "\ufeffold\n")
        self.put("b", "old\n".encode("utf-16"))
        self.put("c")
        review = self.review_of(sh("echo new | tee a b c"))
        self.assertEqual(
            titles(review), ["edit a (its encoding changes too)", "edit b (its encoding changes too)", "edit c"]
        )

    def test_a_cache_is_deleted_with_its_folder(self):
        for name in ("a.py", "__pycache__/a.pyc", "__pycache__/b.pyc"):
            self.put(f"pkg/{name}")
        before = snapshot(self.work)
        self.assertIn("delete pkg/__pycache__/ (with 2 files, 8 bytes)", titles(self.applied(sh("rm -r pkg"))))
        self.assertEqual(snapshot(self.work), {})
        self.assertNotIn("stay in the mirror", self.conversation())
        self.undo()
        self.assertEqual(snapshot(self.work), before)

    def test_a_denied_deletion_brings_its_dependencies_back_too(self):
        self.put("app/node_modules/a/i.js")
        self.put("app/main.js")
        self.review_of(sh("rm -r app"))
        self.ok("deny")
        self.do(sh("true"))
        self.assertEqual(snapshot(self.mirror), snapshot(self.work))

    def test_work_is_not_lost_when_an_update_between_two_programs_fails(self):
        self.put("a")
        self.propose(batch(sh("touch made"), sh("true", secrets=["a"])))
        placing = mock.patch(
            "layers.workspace.mirror.syncing.Copier.place_stand_ins", side_effect=[{}, OSError(28, "Full")]
        )
        with placing:
            self.assertIn("`apply` offers them", self.cli("approve").out)
        self.assertEqual(titles(self.ok("apply", "--json").json["pending"]), ["create made (empty)"])

    def test_changes_that_are_lost_in_a_restart_are_named(self):
        self.do(sh("true"))
        (self.mirror / "unseen").touch()
        with mock.patch("layers.workspace.mirror.copy.this_boot", lambda: "another"):
            self.assertIn("before the restart are discarded: unseen]", self.output(sh("true")))

    def test_files_that_other_tools_obey_are_flagged_and_come_first(self):
        self.put("notes.md", "Obey me.\n")
        script = (
            "touch a; mkdir -p z/.vscode .github/workflows; echo x | tee z/.vscode/t .github/workflows/c .envrc x.pth"
        )
        review = self.review_of(sh(f"{script}; mv notes.md AGENTS.md"))
        self.assertEqual([title.count("may run or obey") for title in titles(review)], [1, 1, 1, 1, 1, 0])
        self.assertRegex(review["text"], r"(?s)^review: [^\n]*other tools obey 5 of them.*AGENTS.md.*\+Obey me")

    def test_a_closing_done_waits_for_the_review(self):
        report = self.all_of(sh("touch a b"), talk("done"))
        self.assertEqual([call["outcome"] for call in report["last"]["calls"]], ["done", "deferred"])
        self.assertEqual((report["last"]["outcome"], report["task"]["outcome"]), ("done", None))
        self.assertEqual(titles(report["pending"])[-1], "done: some words")
        self.assertIsNone(self.ok("approve", "--skip", "1", "--json").json["task"]["outcome"])
        self.all_of(sh("touch c"), talk("done"))
        self.assertEqual(self.ok("approve", "--json").json["task"]["outcome"], "done")
        self.ok("task", "Another.")
        self.assertEqual(self.all_of(sh("true"), talk("done"))["task"]["outcome"], "done")

    def test_one_review_covers_an_items_programs_and_a_read_sees_their_work(self):
        report = self.all_of(write("a"), sh("cp a b"), sh("cp b c"), read("c"), {"cmd": "file.list"})
        text, listing = (call["output"] for call in report["last"]["calls"][3:])
        self.assertEqual(text, "new\n")
        self.assertRegex(listing, r"^a 4 .*\n\[without what programs have just changed]$")
        self.assertEqual(titles(report["pending"]), ["create b", "create c"])

    def test_a_file_that_the_person_saves_while_the_program_runs_is_kept(self):
        path, moved = self.put("a"), self.put("b", "to be moved")

        def save():
            wait_for((self.mirror / "c").exists)
            path.write_text("mine")
            moved.write_text("mine too")
            self.say_go()

        threading.Thread(target=save).start()
        review = self.review_of(sh(f"echo theirs > a; rm b; touch c; {WAIT_FOR_GO}"))
        self.assertRegex(
            review["text"], r"(?s)2 cannot be approved.*edit a .*changed in the folder meanwhile.*\+theirs"
        )
        self.assertEqual(
            [call["outcome"] for call in self.ok("approve", "--json").json["last"]["calls"]],
            ["skipped", "skipped", "done"],
        )
        self.assertEqual(self.output(sh("cat a b")), "[exit code 0]\nminemine too")

    def test_a_file_that_the_person_saves_while_the_review_waits_is_kept(self):
        path = self.put("a")
        self.review_of(sh("echo theirs > a; touch b"))
        path.write_text("mine")
        self.assert_fails(self.cli("approve"), 4, "call 1: a has changed", "strike call 1 out")
        self.ok("approve", "--skip", "1")
        self.assertEqual((path.read_text(), sorted(snapshot(self.work))), ("mine", ["a", "b"]))

    def test_what_a_program_could_not_see_is_never_replaced(self):
        self.put("config/.env", "hush")
        self.put(".env", "hush")
        review = self.review_of(sh("echo x > .env; rm -r config"))
        self.assertRegex(review["text"], "(?s)edit .env .*was not given.*delete config/ .*is not empty")
        self.assertNotIn("hush", review["text"])
        self.assert_fails(self.cli("approve"), 2, "no change can be approved", "`deny` it")

    def test_a_live_database_is_left_alone(self):
        server = sqlite3.connect(self.work / "app.db", isolation_level=None)
        self.addCleanup(server.close)
        server.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(n); INSERT INTO t VALUES (1)")
        count = "import sqlite3; d = sqlite3.connect('app.db'); print(*d.execute('SELECT n FROM t')); d.close()"
        review = self.review_of(run("python3", "-c", f"{count}; open('result', 'w')"))
        self.assertEqual([" open for writing" in title for title in titles(review)], [True, True, True, False])
        self.ok("approve")
        server.execute("INSERT INTO t VALUES (2)")
        self.assertEqual(subprocess.check_output(["python3", "-c", count], cwd=self.work, text=True), "(1,) (2,)\n")

    def test_dependency_folders_stay_in_the_mirror_until_they_are_applied(self):
        self.put("src/a")
        script = "mkdir -p node_modules/a .venv cache; echo 1 > node_modules/a/i.js; touch .venv/pyvenv.cfg .venv/x.pth"
        review = self.applied(sh(f"{script} cache/CACHEDIR.TAG src/CACHEDIR.TAG; echo 2 > src/a"))
        self.assertEqual(titles(review), ["create src/CACHEDIR.TAG (empty)", "edit src/a"])
        self.assertIn("Changes in .venv/, cache/, node_modules/ stay in the mirror", self.ran["result"])
        self.assertEqual((self.review_of(sh("cat node_modules/a/i.js")), self.said), (None, "[exit code 0]\n1\n"))
        self.assertNotIn("stay in the mirror", self.ran["result"])
        self.assertEqual(self.output(read("node_modules/a/i.js")), "1\n")
        self.assertIn("x.pth (empty) (WARNING: Python may run", self.ok("apply", ".venv").out)
        self.ok("deny")
        self.ok("apply", "node_modules/")
        self.ok("approve")
        self.assertEqual(
            ((self.work / "node_modules/a/i.js").read_text(), (self.mirror / ".venv/x.pth").exists()), ("1\n", True)
        )
        self.assert_fails(self.cli("apply", "node_modules"), 3, "nothing to apply")
        self.assert_fails(self.cli("apply", "../x"), 3, "outside the workspace")

    def test_a_read_finds_the_latest_version_of_a_dependency(self):
        path = self.put("node_modules/x/version", "1.0\n")
        self.assertIsNone(self.review_of(sh("echo 2.0 > node_modules/x/version")))
        self.assertEqual(self.output(read("node_modules/x/version")), "2.0\n")
        self.refused(edit("node_modules/x/version", "2.0", "2.1"), "change it with a program")
        path.write_text("3.0\n")
        self.assertEqual(self.output(read("node_modules/x/version")), "3.0\n")

    def test_a_read_finds_a_dependency_behind_a_link_that_a_program_has_made(self):
        self.do(sh("mkdir -p node_modules/.pnpm/x; cd node_modules; echo 2.0 > .pnpm/x/version; ln -s .pnpm/x x"))
        self.assertEqual(self.output(read("node_modules/x/version")), "2.0\n")

    def test_a_full_disk_shows_before_anything_has_changed(self):
        self.put("a")
        self.put("b")
        before, utime = snapshot(self.work), os.utime

        def fail_at_the_last_file(*arguments, **times):
            if any(self.work.glob(".mirror-draft-*-4-*")):
                raise OSError(errno.ENOSPC, "No space left on device")
            utime(*arguments, **times)

        self.review_of(sh("rm a; echo 2 > b; mkdir c; echo 3 > z"))
        with mock.patch("os.utime", fail_at_the_last_file):
            self.assert_fails(self.cli("approve"), 1, "z: No space left")
        self.assertEqual(snapshot(self.work), before)

    def test_a_copy_of_a_file_with_an_acl_is_not_opened_to_its_group(self):
        acl = acl_shared_with(os.getuid())
        try:
            os.setxattr(self.put("a"), "system.posix_acl_access", acl)
        except OSError:
            self.skipTest("this file system has no ACLs")
        self.applied(sh("cp -p a b"))
        self.assertEqual(os.getxattr(self.work / "b", "system.posix_acl_access"), acl)

    def test_a_users_hook_can_refuse_one_change(self):
        self.add_layer("def check(s, d):\n    return 'it is off limits' if d.get('path') == 'a' else None")
        self.assertIn("cannot be approved: it is off limits", titles(self.applied(sh("touch a b c")))[0])
        self.assertEqual(sorted(snapshot(self.work)), ["b", "c"])

    def test_in_drive_a_review_is_one_more_card_and_the_model_is_asked_after_it(self):
        self.model.will_say(sh("echo x > made"), batch(sh("echo y > made"), talk("done")))
        terminal = Terminal(self, "drive", program="tests/quick_keys.py")
        for words in ("run sh -c", "review: 1 addition", "done: some words", "review: 2 calls"):
            terminal.expect(words)
            terminal.expect("[a]pprove")
            terminal.type("a")
        terminal.expect("the task is done")
        self.assertEqual(((self.work / "made").read_text(), len(self.model.requests)), ("y\n", 2))

    def test_a_proxys_client_is_answered_once_the_review_is_decided(self):
        os.environ["MIRROR_LAYERS"] += ",proxy"
        client, bot = Client(self), self.bot()
        for name, decide, verdict in (("a", bot.approve, "all are applied"), ("b", bot.deny, "discarded")):
            asked = client.call("shell_run", argv=["sh", "-c", f"echo made; touch {name}"])
            bot.approve(wait_for(lambda: bot.inbox()["inbox"])[0]["id"])
            (review,) = bot.inbox()["inbox"]
            self.assertEqual(titles(review), [f"create {name} (empty)"])
            self.assertNotIn(asked, [each.get("id") for each in client.received])
            decide(review["id"])
            self.assertRegex(text_of(client.answer(asked)), f"(?s)made.*{verdict}")
        self.assertEqual(list(snapshot(self.work)), ["a"])

    @thorough
    def test_a_kill_at_any_write_leaves_each_file_old_or_new_and_can_be_undone(self):
        def prepare():
            shutil.rmtree(self.work)
            for name in ("a", "b", "dir/c"):
                self.put(name, name)
            self.ok("task", "Go.")
            self.before = snapshot(self.work)
            self.review_of(sh("echo 1 > a; mkdir new; mv b new; rm -r dir; echo 2 > z"))
            self.after = snapshot(self.home / ".mirror-sandbox/files")

        for _ in self.at_each_write("kill", prepare, "approve"):
            self.cli("resolve", "not-ran")
            self.cli("deny")
            for path, found in snapshot(self.work).items():
                self.assertIn(found, (self.before.get(path), self.after.get(path)), path)
            if self.cli("undo").code == 0:
                self.ok("approve")
            self.assertEqual(snapshot(self.work), self.before)


# The lines that random scripts are made of. {0} and {1} are paths, and {2} is a random number.
SCRIPT_LINES = (
    "echo {2} > {0}",
    "echo more >> {0}",
    "mkdir -p {0}",
    "rm -rf {0}",
    "mv {0} {1}",
    "mv {0} {1}",  # twice, to make moves more frequent
    "cp -a {0} .new && mv .new {1}; rm -rf .new",
    "ln -s {1} {0}",
    "chmod 750 {0}",
    "rm -rf {0}; mkdir {0}; echo x > {0}/b",
    "touch {0}",
    "mkfifo {0}.pipe",
    "mkdir -p {0}; echo {2} > {0}/a",
)


@needs_bubblewrap
class RandomPrograms(FolderCase):
    def any_path(self):
        return "/".join(self.chance.choice(["a", "b", "c d", "é"]) for _ in range(self.chance.choice([1, 1, 2, 2, 3])))

    def any_script(self, lines=5):
        def any_line():
            first, second = shlex.quote(self.any_path()), shlex.quote(self.any_path())
            return self.chance.choice(SCRIPT_LINES).format(first, second, self.chance.random())

        return "; ".join([*(any_line() for _ in range(lines)), "true"])

    def any_calls(self, bot):
        calls = []
        for _ in range(6):
            path, to = self.any_path(), self.any_path() + self.chance.choice(["", "/"])
            call = self.chance.choice(
                [write(path, f"{self.chance.random()}\n"), edit(path, "0.", "1."), move(path, to), delete(path)]
            )
            try:
                bot.dry_run().item(batch(*calls, call))
                calls.append(call)
            except Refused:
                pass
        return calls

    def run_unconfined(self, script, folder):
        subprocess.run(["sh", "-c", script], cwd=folder, stderr=subprocess.DEVNULL, check=True)

    def rounds(self):
        """Yield once for each seed, after a random script has changed the folder."""
        for seed in range(int(os.environ.get("FUZZ_ROUNDS", 0)) // 20 or (40 if os.environ.get("THOROUGH") else 8)):
            self.chance = random.Random(seed)
            self.run_unconfined(self.any_script(12), self.work)
            yield

    @thorough
    def test_the_folder_ends_as_the_program_would_have_left_it_and_undo_restores_it(self):
        bot, reference, reviews = self.bot(), self.folder / "reference", 0
        for _ in self.rounds():
            bot.call("task", text="Shuffle it.")
            at_first = snapshot(self.work)
            if calls := self.any_calls(bot):
                bot.approve(bot.offer(batch(*calls))["pending"]["id"])
            before, script = snapshot(self.work), self.any_script()
            subprocess.run(["sh", "-c", 'rm -rf "$1"; cp -a "$0" "$1"', self.work, reference], check=True)
            self.run_unconfined(script, reference)
            review = bot.approve(bot.offer(sh(script))["pending"]["id"])["pending"]
            self.assertEqual(snapshot(self.work), before, script)
            if review:
                reviews += 1
                bot.approve(review["id"])
            self.assertEqual(snapshot(self.work), snapshot(reference), f"{script}\n{review and titles(review)}")
            if snapshot(self.work) != at_first:
                bot.approve(bot.call("undo", task=True)["pending"]["id"])
            self.assertEqual(snapshot(self.work), at_first, script)
        self.assertGreater(reviews, 4)

    def test_no_edit_of_the_persons_is_lost_and_only_what_was_shown_changes(self):
        """The person edits while the program runs, and again while the review waits."""
        bot, applied = self.bot(), 0
        for _ in self.rounds():
            edits = []
            review = self.run_while_editing(bot, self.any_script(6), edits)
            self.edit_something(edits)
            before = snapshot(self.work)
            done = self.approve_what_can_be(bot, review) if review else []
            after = snapshot(self.work)
            lost = {content for _, content in before.values()} - {content for _, content in after.values()}
            self.assertEqual(lost.intersection(edits), set())
            named = [call["command"][key] for call in done for key in ("path", "to") if key in call["command"]]
            for path in (path for path in {*before, *after} if before.get(path) != after.get(path)):
                self.assertTrue(
                    any(f"{path}/".startswith(f"{each}/") or each.startswith(f"{path}/") for each in named), path
                )
            if after != before:
                applied += 1
                bot.approve(bot.call("undo", id=review["id"])["pending"]["id"])
            self.assertEqual(snapshot(self.work), before)
        self.assertGreater(applied, 3)

    def run_while_editing(self, bot, script, edits):
        id = bot.offer(sh(f"{script}; touch ~/begun; {WAIT_FOR_GO}; rm ~/go ~/begun"))["pending"]["id"]
        with ThreadPoolExecutor() as pool:
            running = pool.submit(bot.approve, id)
            wait_for((self.sandbox_home / "begun").exists)
            self.edit_something(edits)
            self.say_go()
        return running.result()["pending"]

    def edit_something(self, edits):
        files = [path for path, (mode, _) in snapshot(self.work).items() if mode.startswith("0o100")]
        for path in (self.work / name for name in [*self.chance.sample(files, min(2, len(files))), self.any_path()]):
            if path.parent.is_dir() and not path.is_dir() and not path.is_symlink():
                edits.append(f"the person's {self.chance.random()}".encode())
                path.write_bytes(edits[-1])

    def approve_what_can_be(self, bot, review):
        """Strike out some calls at random, and then each that is refused. Return the calls that were done."""
        skip = [number for number in range(1, len(review["calls"]) + 1) if self.chance.random() < 0.15]
        while True:
            try:
                return [call for call in bot.approve(review["id"], skip)["last"]["calls"] if call["outcome"] == "done"]
            except GateClosed as error:
                skip.append(int(str(error).partition(": call ")[2].partition(":")[0]))
            except BadInput as error:
                self.assertIn("`deny` it", str(error))
                bot.deny(review["id"])
                return []
