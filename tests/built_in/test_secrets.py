"""Secret files do not reach the model unnamed, and a home's own files reach no account, repository or workspace."""

import json
import os
import random
from unittest import mock

from each_support import EachCase
from folder_support import FolderCase, delete, git, move, needs_bubblewrap, needs_git, read, search, sh, write
from support import Case, batch, posix_only

from mirrorbot.store.folder_identity import birth_of

SEEDS = 10 if os.environ.get("THOROUGH") else 2
KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nhush\n"
SECRETS = {
    **dict.fromkeys(("id_rsa", "prod.env", "credentials.json", "conf/db-secrets.yml", "a.tfvars"), "hush"),
    **dict.fromkeys((".git-credentials", ".docker/config.json", ".aws/config", ".env.local"), "hush"),
    "deploy": KEY,
    "project-1a2b.json": '{"type": "x", "private_key": "-----BEGIN PRIVATE KEY-----\\nhush"}',
}
HARMLESS = (
    "secretary.md",
    "secret_santa.py",
    "credentials.service.ts",
    "i18n/auth.json",
    "id_rsa.pub",
    ".env.example",
    "config.json",
    "forgot-password.txt",
)


def random_moves(work, top, chance):
    """Return four moves beneath `top` that can be made one after another. They use few names, so names come back."""
    is_folder = {
        str(path.relative_to(work)): path.is_dir() and not path.is_symlink() for path in (work / top).rglob("*")
    }
    calls = []
    while len(calls) < 4:
        path, folder = chance.choice(sorted(is_folder)), chance.choice([top, *sorted(filter(is_folder.get, is_folder))])
        to = f"{folder}/{chance.choice(('a', 'b', 'config.json', 'key'))}"
        if to not in is_folder and not to.startswith(f"{path}/"):
            for each in [each for each in is_folder if f"{each}/".startswith(f"{path}/")]:
                is_folder[to + each.removeprefix(path)] = is_folder.pop(each)
            calls.append(move(path, to))
    return calls


class InAWorkspace(FolderCase):
    def warns(self, command):
        text = self.propose(command)["text"]
        self.ok("deny")
        return "looks like a secret" in text

    def test_a_search_skips_and_counts_secrets_and_a_read_warns(self):
        for name, content in {**SECRETS, **dict.fromkeys(HARMLESS, "hush")}.items():
            self.put(name, content)
            self.assertEqual(self.warns(read(name)), name in SECRETS, name)
        *hits, note = self.output(search("hush")).split("\n")
        self.assertCountEqual([hit.partition(":")[0] for hit in hits], HARMLESS)
        self.assertRegex(note, r"^.not searched: 11 files \(11 secret: .env.local, ")
        self.put(".git/config")
        self.assertTrue(self.warns(read(".git/config")))

    def test_a_secret_stays_secret_after_it_is_moved(self):
        self.put(".env", "hush")
        self.put(".docker/config.json", "hush")
        self.assertTrue(self.warns(batch(move(".env", "cfg.txt"), read("cfg.txt"))))
        self.assertTrue(self.warns(batch(move(".docker", "d"), read("d/config.json"))))
        self.do(move(".env", "a/cfg.txt"), move("a", "b"), move(".docker", "b/d"), move("b", "c"))
        self.ok("reset")
        self.ok("task", "Another.")
        self.assertEqual([self.warns(read(name)) for name in ("c/cfg.txt", "c/d/config.json")], [True, True])
        self.assertIn("(2 secret: ", self.output(search("hush")))

    def test_a_secret_is_followed_through_a_batch_that_moves_it_twice_and_uses_a_name_again(self):
        self.put(".docker/config.json", "hush")
        self.put(".env", "hush")
        self.put("notes")
        self.all_of(move(".docker", "d"), move("d", "e"), move(".env", "new"), move("new", "old"), move("notes", "new"))
        self.assertNotIn(": hush", self.output(search("hush")))
        self.undo(self.undo()["id"])  # this makes all the moves in one run
        self.assertNotIn(": hush", self.output(search("hush")))

    def test_a_folder_that_had_a_secrets_name_between_two_moves_stays_secret_unless_they_are_undone(self):
        self.put("keys/prod.json", "hush")
        self.do(move("keys", "secrets"), move("secrets", "vault"))
        self.assertIn("(1 secret: vault/prod.json)", self.output(search("hush")))
        self.undo()
        self.undo()
        self.assertEqual(self.output(search("hush")), "keys/prod.json:1: hush")

    def test_a_secret_stays_one_by_each_of_its_earlier_names(self):
        cases = (
            ("config/database.yml", ("config", "credentials"), ("credentials", "conf")),
            ("credentials/prod.json", ("credentials", "secrets"), ("secrets", "vault")),
            ("keys/prod", ("keys", ".secrets/keys"), (".secrets", "vault"), ("vault/keys", "out")),
        )
        for at, (secret, *moves) in enumerate(cases):
            self.put(f"{at}/{secret}", "hush")
            self.all_of(*(move(f"{at}/{path}", f"{at}/{to}") for path, to in moves))
        self.assertIn("(3 secret: ", self.output(search("hush")))

    def test_a_secret_that_an_earlier_release_moved_is_still_one(self):
        origins = {str(self.put("cfg.txt", "hush")): str(self.work / ".env")}
        (self.home / ".mirror-moved-secrets").write_text(json.dumps({"format": 1, "origins": origins}))
        self.do(move("cfg.txt", "old.txt"))
        self.assertIn("(1 secret: old.txt)", self.output(search("hush")))

    def test_a_links_target_that_is_deleted_and_restored_across_a_move_is_still_secret(self):
        os.symlink(self.put("envs/production", "hush"), self.work / ".env")
        self.do(move("envs", "conf"), delete("conf/production"), move("conf", "other"))
        self.undo()
        self.undo()
        self.assertIn("(1 secret: conf/production)", self.output(search("hush")))

    def test_only_an_undo_makes_a_folder_ordinary_that_was_moved_into_a_linked_one_and_not_the_secrets_put_in_it(self):
        os.symlink(self.put("vault/key", "hush").parent, self.work / "secrets")
        self.put("src/a.py", "hush")
        self.all_of(move("src", "vault/src"), move("vault/src", "vault/lib"), move("vault/lib", "src"))
        self.assertIn("(2 secret: src/a.py, vault/key)", self.output(search("hush")))
        self.undo()
        moving_in = self.propose(move("src", "vault/src"))["id"]
        self.ok("approve")
        self.do(move("vault/key", "vault/src/key"))
        self.undo(moving_in)
        self.assertEqual(self.output(search("hush")), "src/a.py:1: hush\n[not searched: 1 file (1 secret: src/key)]")

    def test_a_run_of_moves_that_fails_before_it_reuses_a_folders_name_leaves_that_folder_secret(self):
        self.put("secrets/db.json", "hush")
        self.put("new/a")
        self.do(move("secrets", "config"))
        self.all_of(move("config", "old"), move("new", "config"))
        self.ok("undo", self.undo()["id"])
        with mock.patch("layers.workspace.applying._Journal._put", side_effect=PermissionError(13, "Denied")):
            self.assertEqual(self.cli("approve").code, 1)
        self.assertIn("(1 secret: config/db.json)", self.output(search("hush")))

    def test_no_number_of_later_moves_makes_a_secret_ordinary(self):
        self.put(".envrc", "hush")
        self.put(".netrc", "hush")
        os.symlink(self.put("staging", "hush"), self.work / ".env")
        os.symlink(self.put("vault/0/a").parent.parent, self.work / "secrets")
        self.do(move(".envrc", "rc"), move("staging", "old"), move(".netrc", "gone"))
        deleting = self.propose(delete("gone"))["id"]
        self.ok("approve")
        record = json.loads((path := self.home / ".mirror-moved-secrets").read_text())
        record["origins"].update({f"{self.work}/to{n}": f"{self.work}/from{n}" for n in range(2000)})
        path.write_text(json.dumps(record))
        self.all_of(*(move(f"vault/{n}", f"vault/{n + 1}") for n in range(12)))
        self.undo(deleting)
        self.assertIn("(4 secret: gone, old, rc, vault/12/a)", self.output(search("hush")))

    def test_random_moves_and_undos_make_no_secret_ordinary(self):
        for seed in range(SEEDS):
            chance, top = random.Random(seed), f"{seed}/top"
            for name in (".envrc", ".docker/config.json", "envs/production", "vault/sub/key"):
                self.put(f"{top}/{name}", "hush")
            self.put(f"{top}/src/notes")
            os.symlink("envs/production", self.work / top / ".env")
            os.symlink("vault", self.work / top / "secrets")
            for _ in range(4):
                calls = random_moves(self.work, top, chance)
                self.all_of(*calls)
                undo = chance.random() < 0.6 and self.undo()
                if undo and chance.random() < 0.6:
                    self.undo(undo["id"])
                self.assertNotIn(": hush", self.output(search("hush")), (seed, calls))

    def test_a_secret_that_was_moved_in_an_inner_workspace_is_one_in_the_outer(self):
        self.put("app/.env", "hush")
        del os.environ["MIRROR_HOME"]
        os.environ["MIRROR_WORKSPACE"] = str(self.work / "app")
        self.ok("task", "Rename it.")
        self.do(move(".env", "old.txt"))
        os.environ["MIRROR_WORKSPACE"] = str(self.work)
        self.ok("task", "Look for it.")
        self.assertIn("(1 secret: app/old.txt)", self.output(search("hush")))
        self.do(move("app", "lib"))
        self.assertIn("(1 secret: lib/old.txt)", self.output(search("hush")))

    def test_a_secret_that_was_moved_in_an_inner_workspace_is_one_after_the_outer_is_renamed(self):
        if not birth_of(str(self.work)):
            self.skipTest("this file system cannot tell a renamed folder from a new one")
        self.put("app/.env", "hush")
        del os.environ["MIRROR_HOME"]
        os.environ["MIRROR_WORKSPACE"] = str(self.work / "app")
        self.ok("task", "Rename it.")
        self.put("app/src/a")
        self.put("app/secrets/db.json", "hush")
        self.do(move(".env", "old.txt"), move("src", "lib"), move("lib", "code"))
        os.environ["MIRROR_WORKSPACE"] = str(self.work.rename(self.folder / "renamed"))
        self.ok("task", "Look for it.")
        self.do(move("app/secrets", "app/lib"))  # the inner one's entry for that name must not replace this one
        self.assertIn("(2 secret: app/old.txt, app/lib/db.json)", self.output(search("hush")))

    def test_a_deleted_secret_is_one_again_when_it_is_restored_after_its_folders_move_is_undone(self):
        self.put("secrets/a.json", "hush")
        self.put("secrets/b")
        os.symlink(self.put("envs/production", "hush"), self.work / ".env")
        self.put("envs/notes")
        moving = self.propose(batch(move("secrets", "conf"), move("envs", "old")))["id"]
        self.ok("approve")
        deleting = self.propose(batch(delete("conf/a.json"), delete("old/production")))["id"]
        self.ok("approve")
        self.undo(moving)
        self.undo(deleting)
        self.assertIn("(3 secret: conf/a.json, old/production, secrets/b)", self.output(search("hush")))

    def test_a_name_is_ordinary_again_once_the_move_of_a_secret_to_it_is_undone(self):
        self.put(".env", "hush")
        self.do(move(".env", "cfg.txt"))
        undo = self.undo()
        self.assertFalse(self.warns(batch(write("cfg.txt"), read("cfg.txt"))))
        self.undo(undo["id"])
        self.assertTrue(self.warns(read("cfg.txt")))

    def test_what_a_link_with_a_secrets_name_leads_to_is_secret_under_both_names(self):
        self.put(".gitignore", ".env\n")
        self.put("zoo/notes", "hush")
        os.symlink(self.put("envs/production", "hush"), self.work / "zoo/.env")
        os.symlink(self.put("keys/mine", "hush").parent, self.work / ".ssh")
        os.symlink(self.put(".env.example", "hush"), self.work / ".env")
        for name in ("zoo/.env", "envs/production", "keys/mine"):
            self.assertTrue(self.warns(read(name)), name)
        *hits, note = self.output(search("hush")).split("\n")
        self.assertEqual(hits, [".env.example:1: hush", "zoo/notes:1: hush"])
        self.assertIn("2 secret: envs/production, keys/mine", note)

    def test_what_such_a_link_led_to_stays_secret_after_it_is_moved(self):
        self.put("envs/notes", "hush")
        os.symlink(self.put("envs/production", "hush"), self.work / ".env")
        os.symlink(self.put("staging", "hush"), self.work / ".env.local")
        os.symlink(self.put("keys/mine", "hush").parent, self.work / ".ssh")
        self.do(move("envs", "conf"), move("staging", "old"), move("keys/mine", "ours"))
        self.assertEqual(
            self.output(search("hush")),
            "conf/notes:1: hush\n[not searched: 3 files (3 secret: old, ours, conf/production)]",
        )

    def test_no_move_that_breaks_such_a_link_makes_its_target_ordinary(self):
        cases = (
            ({"secrets": ".secrets"}, ".secrets/prod.md", ".secrets"),
            ({"credentials": ".aws"}, ".aws/config", ".aws/config"),
            ({"credentials": "vault"}, "vault/prod.json", "vault"),
            ({".env": "envs/production"}, "envs/production", ".env"),
            ({".env": "current/production", "current": "envs"}, "envs/production", "current"),
            ({".env": "one", "one": "two/production", "two": "envs"}, "envs/production", "two"),
        )
        for at, (links, secret, moved) in enumerate(cases):
            with self.subTest(links):
                self.put(f"{at}/{secret}", f"hush{at}")
                for link, target in links.items():
                    os.symlink(target, self.work / f"{at}/{link}")
                self.do(move(f"{at}/{moved}", f"{at}/away/once"))
                self.do(move(f"{at}/away/once", f"{at}/away/twice"))
                self.assertNotIn(f": hush{at}", self.output(search("hush")))
        self.assertIn("(6 secret: ", self.output(search("hush")))

    def test_after_an_undo_a_new_file_where_a_links_target_was_moved_is_ordinary(self):
        os.symlink(self.put("staging", "hush"), self.work / ".env")
        self.do(move("staging", "old"))
        self.undo()
        self.put("old", "hush")
        self.assertEqual(self.output(search("hush")), "old:1: hush\n[not searched: 1 file (1 secret: staging)]")

    def test_moves_that_break_no_link_leave_nothing_secret_once_the_link_is_gone(self):
        self.put("vault/a", "hush")
        self.put("old/b", "hush")
        self.put("c", "hush")
        self.do(move("old", "src"))
        os.symlink("vault", self.work / "secrets")
        os.symlink("../src", self.work / "vault/code")
        for name in ("src/b", "src", "c"):
            self.do(move(name, "vault/new"))
            self.undo()
        self.do(move("vault/a", "vault/z"))
        self.assertEqual(self.output(search("hush")).splitlines()[:-1], ["c:1: hush", "src/b:1: hush"])
        (self.work / "secrets").unlink()
        self.assertIn("vault/z:1: hush", self.output(search("hush")))

    def test_what_began_in_a_linked_folder_stays_secret_wherever_it_goes_back_to(self):
        self.put("config/key", "hush")
        self.put("config/sub/key", "hush")
        self.do(move("config", "vault"))
        os.symlink("vault", self.work / "secrets")
        for path, to in (("vault/key", "config/key"), ("vault/sub", "out"), ("out", "vault/sub"), ("vault/sub", "out")):
            self.do(move(path, to))
        self.assertIn("(2 secret: config/key, out/key)", self.output(search("hush")))

    def test_the_place_that_a_links_target_has_left_can_be_used_again(self):
        os.symlink(self.put("config/key", "hush").parent, self.work / "secrets")
        self.do(move("config", "vault"))
        (self.work / "secrets").unlink()
        self.put("config/app.py", "hush")
        self.assertEqual(
            self.output(search("hush")), "config/app.py:1: hush\n[not searched: 1 file (1 secret: vault/key)]"
        )

    @needs_bubblewrap
    def test_a_mirror_gives_up_its_copy_of_a_file_that_was_linked_and_cut_off_since(self):
        self.put("production", "whisper")
        self.assertIn("whisper", self.output(sh("cat production")))
        os.symlink("production", self.work / "prod.env")
        self.do(move("prod.env", "deep/prod.env"))
        self.assertIn("cat: production: No such file", self.output(sh("cat production; true")))

    def test_a_folder_for_translations_above_the_workspace_makes_nothing_harmless(self):
        os.environ["MIRROR_WORKSPACE"] = str(self.write("i18n/app/credentials.json", "hush").parent)
        self.assertTrue(self.warns(read("credentials.json")))

    def test_any_home_in_the_workspace_is_hidden(self):
        ours = ("state.json", "driver.log", "browser-profile/Default/x", "history/transcript-a.json")
        for name in (".mirror-state.lock", *ours, "history/mine.md"):
            self.put(f"sub/{name}", "hush")
        self.put("state.json", "hush")
        self.assertEqual(list(self.view()["files"]), ["state.json", "sub/", "sub/history/", "sub/history/mine.md"])
        for name in ours:
            self.refused(read(f"sub/{name}"), "Mirror Bot's home")
            self.refused(write(f"sub/{name}"), "cannot be changed")
        self.refused(delete("sub/.mirror-state.lock"), "cannot be changed")
        self.refused(batch(move("sub", "other"), read("other/driver.log")), "Mirror Bot's home")


class InAPrompt(EachCase):
    def setUp(self):
        super().setUp()
        for name, content in {**SECRETS, "a.md": "fine"}.items():
            self.put(name, content)
        os.symlink(".env.local", self.work / "link.md")

    def test_a_glob_skips_secrets_and_names_them(self):
        for flag in ("--each", "--include"):
            ran = self.ok("prompt", "Go", flag, "**/*")
            self.assertRegex(ran.err, 'skipped 8 files as secret.*"id_rsa", "link.md", "prod.env"')
        self.assertEqual(self.sent(), ['<file name="a.md">\nfine\n</file>\n\nGo'] * 2)

    def test_a_glob_skips_what_a_link_with_a_secrets_name_leads_to(self):
        self.put("envs/production", "hush")
        self.put("envs/notes", "fine")
        os.symlink("envs/production", self.work / ".env")
        self.assertRegex(self.ok("prompt", "Go", "--each", "envs/*").err, '1 file as secret.*"envs/production"')
        self.assertEqual(self.sent(), ['<file name="envs/notes">\nfine\n</file>\n\nGo'])

    def test_a_catch_all_glob_also_skips_what_git_ignores(self):
        self.put(".gitignore", "local.*\nlogs/*\n")
        for name in ("conf/local.py", "logs/a.log"):
            self.put(name, "hush")
        self.assertRegex(self.ok("prompt", "Go", "--include", "**/*").err, '2 files that git ignores: "conf/local.py"')
        self.assertNotIn("hush", str(self.sent()))
        for glob in ("logs/*", "**/*.py"):
            self.ok("prompt", "Go", "--each", glob)
        self.assertEqual(str(self.sent()).count("hush"), 2)

    def test_a_secret_is_sent_only_if_its_name_is_typed_in_full(self):
        self.put("t.csv", "file\nid_rsa\n")
        self.assert_refused(("Go", "--each", "t.csv", "--include", "${file}"), "looks secret")
        self.assert_refused(("Go", "--each", "id_*"), "nothing to send", "id_rsa")
        self.put("list.json", '["id_rsa", "a.md"]')
        self.assertIn('"id_rsa"', self.ok("prompt", "Go", "--each", "list.json").err)
        self.assertNotIn("hush", str(self.sent()))
        self.ok("prompt", "Go", "--each", "id_rsa", "--include", "prod.env")
        self.assertEqual(str(self.sent()).count("hush"), 2)


@posix_only
class Homes(Case):
    layers = "all"

    def setUp(self):
        super().setUp()
        self.addCleanup(os.umask, os.umask(0o022))
        self.addCleanup(os.chdir, os.getcwd())

    def read_a_file(self):
        self.write("work/a", "hush")
        os.environ["MIRROR_WORKSPACE"] = str(self.folder / "work")
        self.ok("task", "Read hush.")
        self.do(read("a"))

    def open_to_others(self):
        """The files that hold content, and that other accounts can read."""
        holding = [path for path in self.home.rglob("*") if path.is_file() and b"hush" in path.read_bytes()]
        self.assertGreater(len(holding), 2)
        return [path for path in holding if path.stat().st_mode & 0o077]

    def test_do_is_refused_in_the_home_folder_and_above_it(self):
        self.write("user/.ssh/id", "hush")
        for folder in (self.folder / "user", self.folder, "/"):
            os.chdir(folder)
            self.assert_fails(self.cli("do", "Tidy up"), 2, "holds your whole home", "MIRROR_WORKSPACE")
        self.assertEqual(self.model.requests, [])
        self.assertNotIn("workspace", self.status())
        os.chdir(self.folder / "user")
        self.model.will_say("text", {"cmd": "file.list"})
        self.ok("prompt", "Go", "--dst", "a.txt")
        self.ok("approve")
        self.ok("task", "Tidy up")
        self.assert_fails(self.cli("propose"), 2, "holds your whole home")
        self.ok("do", "Tidy up", MIRROR_WORKSPACE=".")

    def test_files_with_content_are_private_and_an_older_homes_are_made_so(self):
        self.read_a_file()
        self.assertEqual(self.open_to_others(), [])
        for path in self.home.rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)
        self.ok("say", "Go on.", "--reopen")
        self.assertEqual(self.open_to_others(), [])

    @needs_git
    def test_git_does_not_take_a_homes_files(self):
        repo = self.folder / "repo"
        self.home = self.write("repo/a [b]/history/mine.md", "mine").parent.parent
        os.environ["MIRROR_HOME"] = str(self.home)
        git(repo, "init", "-q")
        self.read_a_file()
        git(repo, "add", "-A")
        self.assertEqual(git(repo, "ls-files"), "a [b]/history/mine.md")
        self.assertEqual((repo / ".git/info/exclude").read_text().count("state.json"), 1)
