"""Git works in the mirror, and its commits come back through the review."""

import os
import shutil

from folder_support import FolderCase, git, move, needs_bubblewrap, needs_git, sh, snapshot, titles
from support import thorough

COMMIT = "echo more >> a; git commit -qam Second"


@needs_bubblewrap
@needs_git
class Commits(FolderCase):
    def setUp(self):
        super().setUp()
        for name in [name for name in os.environ if name.startswith("GIT_")]:
            del os.environ[name]
        self.name_the_git_user()
        self.top = self.work
        for name in ("a", "sub/a"):
            self.put(name)
        self.put(".env", "hush0\n")
        self.git("init", "-qb", "main")
        self.git("add", "-A")
        self.git("commit", "-qm", "First")

    def git(self, *arguments):
        return git(self.top, *arguments)

    def commit(self, **files):
        """Commit these files with these texts. None deletes a file."""
        for name, text in files.items():
            if text is None:
                (self.work / name).unlink()
            else:
                self.put(name, text)
        self.git("add", "-A")
        self.git("commit", "-qm", "More")

    def subjects(self, ref="HEAD"):
        return self.git("log", "--format=%s", ref).split("\n")

    def git_state(self):
        return (
            self.git("for-each-ref"),
            self.git("status", "-sb"),
            self.git("ls-files", "-s"),
            snapshot(self.work).get("a"),
        )

    def test_a_commit_is_shown_applied_and_undone(self):
        self.put("staged")
        self.git("add", "staged")
        self.put("staged", "changed since\n")
        before = self.git_state()
        review = self.review_of(sh(f"git status -s; {COMMIT}; git add -A; git status -s"))
        self.assertRegex(self.said, "]\nAM staged\n$")  # the secret that is left out does not count as deleted
        self.assertRegex(
            review["text"], r"(?s)1   edit a.*2   commit \w+ on main: Second.*by Ann <ann@.*\+changed since"
        )
        self.assertEqual(self.git_state(), before)
        self.ok("approve")
        self.assertEqual((self.subjects(), self.git("status", "-s"), self.git("fsck")), (["Second", "First"], "", ""))
        self.assertEqual(self.output(sh("git log -1 --format=%s; git status -s")), "[exit code 0]\nSecond\n")
        id = self.undo()["id"]
        self.assertEqual(self.git_state(), before)
        self.undo(id)
        self.assertEqual((self.subjects(), self.git("status", "-s")), (["Second", "First"], ""))

    def test_git_has_no_secret_however_it_got_into_the_repository(self):
        self.commit(**{".env": "hush1\n", "sub/id_rsa": "hush2\n", "plain": "told1\n"})
        self.commit(**{".env": "hush3\n", "sub/id_rsa": None, "sub/renamed": "hush2\n"})
        self.commit(**{"sub/renamed": None, "deploy": "-----BEGIN PRIVATE KEY-----\nhush4\n"})
        self.commit(deploy=None)
        self.commit(dropped="hush5\n")
        self.git("reset", "-q", "--hard", "HEAD^")
        self.git("gc", "-q")
        self.put(".env", "hush6\n")
        self.git("stash", "-q")
        everything = sh("git cat-file --batch-all-objects --batch | tr -cd '[:print:]'; git log -p; git show HEAD:.env")
        for folder in ("", "sub"):
            os.environ["MIRROR_WORKSPACE"] = str(self.work / folder)
            for number in (7, 8):  # the second time, the copy of the history is only added to
                self.put(".netrc", f"hush{number}{folder}\n")
                self.git("add", ".netrc")
                self.assertNotIn("hush", said := self.output(everything))
                self.assertRegex(said, r"(?s)^\[exit code 0].*\+told1.*\[left out as secret: \w{40}]\n$")
                self.git("commit", "-qm", "More")
        self.applied(sh(COMMIT))
        self.assertEqual((self.git("show", "HEAD:.env"), self.git("fsck", "--no-dangling")), ("hush3", ""))

    def test_a_secret_is_not_let_in_by_committing_its_id_under_another_name(self):
        self.commit(**{".env": "hush\n"})
        self.applied(sh("git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:.env),b; git commit -qm B"))
        self.commit(c="more\n")
        self.assertRegex(self.output(sh("git show HEAD^:b")), "left out as secret: ")

    def test_a_secret_is_followed_through_a_rename_with_an_edit(self):
        rest = "".join(f"line {number}\n" for number in range(9))
        self.commit(**{"config": f"hush1\n{rest}", "sub/.env": f"hush2\n{rest.upper()}"})
        self.assertIn("hush1", self.output(sh("cat config")))
        self.commit(**{"config": None, "prod.env": f"hush3\n{rest}"})
        self.commit(**{"sub/.env": None, "old": f"hush2\n{rest.upper()}more\n"})
        self.commit(old=None)
        self.git("clone", "-q", "--bare", ".", "backup.git")
        history = self.output(sh("git log -p; git -C backup.git log -p; true"))
        self.assertIn("+++ b/prod.env", history)
        self.assertNotIn("hush", history)

    def test_checkout_and_stash_work_across_a_commit_that_changes_a_secret(self):
        self.git("branch", "before")
        self.commit(**{".env": "hush\n", "sub/id_rsa": "hush\n", "a": "second\n"})
        self.commit(**{"sub/id_rsa": None})
        self.put("sub/a", "mine\n")
        script = "git stash; git checkout before; git checkout main~; git checkout main; git stash pop"
        for folder in ("", "sub"):
            os.environ["MIRROR_WORKSPACE"] = str(self.work / folder)
            self.assertIsNone(self.review_of(sh(f"set -e; {script}")), self.said)
            self.assertIn("[exit code 0]", self.said)
            self.assertNotIn("Read-only", self.said)

    def test_the_line_that_stands_in_for_a_secret_never_comes_back(self):
        self.commit(**{".env": None})
        self.applied(sh(f"git revert --no-edit HEAD; {COMMIT}"))
        self.assertEqual((self.git("show", "HEAD:.env"), (self.work / ".env").exists()), ("hush0", False))
        self.commit(**{".env": "hush\n"})
        review = self.review_of(sh("git show HEAD:.env > a; git commit -qam Leak"))
        self.assertIn("discarded: a would be committed with the line that stands in", self.ran["result"])
        self.assertRegex(titles(review)[0], "^edit a.*cannot be approved: git has written the line")

    def test_in_a_submodule_the_commit_lands_on_its_branch(self):
        self.git("clone", "-q", ".", self.folder / "library")
        self.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", self.folder / "library", "lib")
        self.top, os.environ["MIRROR_WORKSPACE"] = self.work / "lib", str(self.work / "lib")
        self.applied(sh(COMMIT))
        self.assertEqual(self.subjects("main"), ["Second", "First"])

    def test_a_file_with_the_same_bytes_as_a_secret_can_be_restored(self):
        self.commit(**{".env": "KEY=\n"})
        self.assertIn("left out as secret: ", self.output(sh("git show HEAD:.env")))
        self.commit(**{".env.example": "KEY=\n"})
        self.assertIn("]\nKEY=\n", self.output(sh("rm .env.example; git checkout -q .env.example; cat .env.example")))

    def test_a_history_that_is_too_large_is_cut_to_its_latest_commits(self):
        self.git("tag", "-am", "Old", "old")
        self.commit(big=os.urandom(300_000).hex())
        self.commit(big=None)
        self.git("tag", "-am", "New", "new")
        os.environ["MIRROR_COPY_MB"] = "0.1"
        self.applied(sh(f"git describe; git tag; {COMMIT}; git log --all --format=%s"))
        self.assertRegex(self.said, "(?s)only its latest commits.*]\nnew\nnew\nSecond\nMore\n$")
        self.assertEqual(self.subjects(), ["Second", "More", "More", "First"])
        self.commit(big=os.urandom(300_000).hex())
        self.assertIn("git cannot be used here: its latest commit is too large", self.output(sh("true")))

    def test_a_partial_a_shallow_and_a_shared_clone_all_work(self):
        self.commit(a="second\n")
        self.git("config", "uploadpack.allowfilter", "true")
        for number, options in enumerate((["--filter=blob:none", "--no-local"], ["--depth=1", "--no-local"], ["-s"])):
            self.top = self.work
            self.git("clone", "-q", *options, ".", clone := self.folder / f"clone{number}")
            self.top, os.environ["MIRROR_WORKSPACE"] = clone, str(clone)
            self.applied(sh(COMMIT))
            self.assertEqual(self.subjects()[:2], ["Second", "More"])

    def test_what_is_staged_lasts_from_one_item_to_the_next_and_a_denied_commit_is_gone(self):
        self.applied(sh("touch new; git add new"))
        self.assertIn("What is staged stays in the mirror", self.ran["result"])
        self.review_of(sh("git status"))
        self.assertNotIn("What is staged", self.ran["result"])
        self.assertEqual(len(self.review_of(sh("git commit -qm Second"))["calls"]), 1)
        self.ok("deny")
        self.assertEqual(self.output(sh("git log --format=%s")), "[exit code 0]\nFirst\n")

    def test_a_commit_can_be_made_from_a_subfolder_and_from_a_worktree(self):
        self.git("worktree", "add", "-qb", "side", self.folder / "tree")
        for top, folder, ref in ((self.work, "sub", "main"), (self.folder / "tree", "", "side")):
            self.top, os.environ["MIRROR_WORKSPACE"] = top, str(top / folder)
            review = self.applied(sh(f"{COMMIT}; git add -A; git status -s; ls -A {self.work}"))
            self.assertEqual(self.said.split("]\n")[-1].split()[:2], [".git", "sub"] if folder else ["ls:", "cannot"])
            self.assertEqual("only sub/ is here" in self.said, bool(folder))
            self.assertRegex(titles(review)[1], f"on {ref}: Second")
            self.assertEqual((self.subjects(ref), self.git("status", "-s")), (["Second", "First"], ""))

    def test_a_branch_that_has_moved_is_left_alone(self):
        self.review_of(sh(f"{COMMIT}; git commit -q --allow-empty -m Third"))
        self.git("commit", "-q", "--allow-empty", "-m", "Mine")
        self.assertIn("main has moved, so this is on the new branch mirror-", self.ok("approve").out)
        spare = self.git("branch", "--list", "mirror-*")
        self.assertEqual((self.subjects(), self.subjects(spare)), (["Mine", "First"], ["Third", "Second", "First"]))
        self.undo()
        self.assertEqual((self.git("branch"), self.git("status", "-s")), ("* main", ""))

    def test_a_stash_outlasts_an_approved_commit_and_its_loss_is_named(self):
        self.put("sub/a", "mine\n")
        self.applied(sh(f"git stash -q; {COMMIT}"))
        self.applied(sh("git stash apply -q"))
        self.assertEqual((self.work / "sub/a").read_text(), "mine\n")
        self.git("commit", "-qam", "Third")
        self.assertIn("copied again from the person's, without its stash", self.output(sh("true")))

    def test_what_the_person_stages_while_the_review_waits_stays_staged(self):
        self.review_of(sh(COMMIT))
        self.put("a", "staged\n")
        self.git("add", "a")
        self.put("a")
        self.ok("approve")
        self.assertEqual((self.subjects(), self.git("show", ":a")), (["Second", "First"], "staged"))

    def test_what_the_person_does_in_git_around_a_review_reaches_the_mirror(self):
        self.review_of(sh(COMMIT))
        self.put("mine")
        self.git("add", "mine")
        self.ok("approve")
        self.assertEqual(self.output(sh("git status -s")), "[exit code 0]\nA  mine\n")
        self.applied(sh(COMMIT))
        self.git("tag", "v1")
        self.assertEqual(self.output(sh("git tag")), "[exit code 0]\nv1\n")

    def test_a_secret_that_a_program_has_committed_does_not_then_count_as_deleted(self):
        self.applied(sh("echo hush > id_rsa; git add id_rsa; git commit -qm Key"))
        self.assertNotRegex(self.output(sh("git status -s; git show HEAD:id_rsa")), "D id_rsa|hush")

    def test_a_file_that_becomes_secret_is_taken_out_of_the_history(self):
        self.commit(production="hush1\n")
        self.commit(production="hush2\n")
        show = sh("git show HEAD~1:production HEAD:production")
        self.assertRegex(self.output(show), "]\nhush1\nhush2\n$")
        os.symlink("production", self.work / "prod.env")
        self.assertRegex(self.output(show), r"]\n(\[left out as secret: \w+]\n){2}$")

    def test_a_new_file_where_a_linked_folder_was_can_be_checked_out_and_gives_no_secret_away(self):
        self.commit(**{"config/key": "hush1\n", "config/gone": "hush2\n"})
        os.symlink("config", self.work / "secrets")
        self.do(move("config", "vault"))
        (self.work / "secrets").unlink()
        (self.work / "vault/gone").unlink()
        self.commit(**{"config/app.py": "one\n", "config/gone": "two\n", "config/key": "three\n"})
        self.assertIsNone(self.review_of(sh("rm -r config; git checkout -q config; cat config/*; git log -p")))
        self.assertIn("]\none\ntwo\nthree\n", self.said)
        self.assertNotIn("hush", self.said)

    def test_a_links_target_that_was_committed_only_between_two_moves_is_secret_in_the_history(self):
        os.symlink(self.put("staging", "hush1\n"), self.work / ".env.local")
        self.do(move("staging", "old"))
        self.commit()
        self.do(move("old", "older"))
        self.assertIn("[left out as secret", self.output(sh("git show HEAD:old")))

    def test_a_secret_that_was_committed_under_another_name_stays_out_of_the_history_when_that_name_is_free(self):
        self.commit(**{".gitignore": "/.envrc\n/envs\n/secrets\n/private\n", "settings/a": "plain\n"})
        for at, name in enumerate((".envrc", "envs/production", "secrets/db.json")):
            self.put(name, f"hush{at}!\n")
        os.symlink("envs/production", self.work / ".env.local")
        self.do(move("secrets", "config"))
        self.all_of(move(".envrc", "rc"), move("envs", "conf"))
        self.commit()
        self.undo()
        self.do(move("config", "private"), move("settings", "config"))
        shown = self.output(sh("git show HEAD:rc HEAD:conf/production HEAD:config/db.json HEAD:settings/a"))
        self.assertRegex(shown, r"]\n(\[left out as secret: \w+]\n){3}plain\n$")

    def test_a_file_that_is_only_intended_is_not_committed_empty(self):
        self.put("later", "not yet\n")
        self.git("add", "-N", "later")
        self.applied(sh("echo more >> a; git add a; git commit -qm Second"))
        self.assertEqual(self.git("ls-tree", "--name-only", "HEAD").split(), [".env", "a", "sub"])
        self.applied(sh(COMMIT))
        self.assertEqual((self.git("show", "HEAD:later"), self.git("status", "-s")), ("not yet", ""))
        self.undo()
        self.assertEqual(self.git("status", "-s"), "?? later")

    def test_a_relative_excludes_file_is_found_from_any_folder(self):
        self.commit(ignored="*.log\n")
        self.git("config", "core.excludesFile", "ignored")
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.work / "sub")
        self.applied(sh("echo new | tee b b.log; git add -A; git commit -qm Second"))
        self.assertEqual(self.git("show", "--format=", "--name-only"), "b")

    def test_a_file_that_is_assumed_unchanged_is_not_committed(self):
        self.git("update-index", "--assume-unchanged", "sub/a", ".env")
        self.put("sub/a", "my own settings\n")
        self.applied(sh(COMMIT))
        self.assertEqual(self.git("show", "--format=", "--name-only"), "a")

    def test_a_spare_branch_that_exists_already_does_not_block_the_review(self):
        self.commit(a="second\n")
        self.applied(sh("git reset -q --soft HEAD~1"))
        self.applied(sh("git reset -q --hard HEAD~1"))
        self.assertRegex(self.git("branch", "--list", "mirror-*"), r"^mirror-\w+\n +mirror-\w+-2$")

    def test_a_switch_that_cannot_be_offered_is_named_and_discarded(self):
        self.git("checkout", "-qb", "other")
        self.commit(**{"a": "other\n", "sub/a": "other\n"})
        self.git("checkout", "-q", "main")
        os.environ["MIRROR_WORKSPACE"] = str(self.work / "sub")
        self.applied(sh("git checkout -q other"))
        self.assertIn("switch to the branch other cannot be offered", self.conversation())
        self.assertEqual(self.output(sh("git branch --show-current")), "[exit code 0]\nmain\n")

    def test_a_switch_to_a_branch_in_use_does_not_block_the_review(self):
        self.git("worktree", "add", "-q", "../other")
        self.assertEqual(titles(self.applied(sh("git checkout -q other; echo new > a"))), ["edit a"])
        self.assertIn("switch to the branch other cannot be offered", self.conversation())

    def test_a_commit_on_a_new_branch_brings_a_staged_file_along(self):
        self.put("a", "staged\n")
        self.git("add", "a")
        before = self.git_state()
        self.applied(sh(f"git checkout -qb fix; {COMMIT}"))
        self.assertEqual(self.git("status", "-sb"), "## fix")
        self.undo()
        self.assertEqual(self.git_state(), before)

    def test_history_is_never_rewritten(self):
        review = self.applied(sh("git commit -q --amend -m Other"))
        self.assertRegex(titles(review)[0], r"on the new branch mirror-\w+: Other \(it would rewrite main\)")
        self.assertEqual(self.subjects(), ["First"])

    def test_a_commit_cannot_come_without_the_one_before_it(self):
        self.review_of(sh("git commit -q --allow-empty -m Second; git commit -q --allow-empty -m Third"))
        self.assert_fails(self.cli("approve", "--skip", "1"), 4, "which is struck out")
        self.ok("approve", "--skip", "2")
        self.assertEqual(self.subjects(), ["Second", "First"])

    def test_a_change_that_is_struck_out_does_not_come_in_through_its_commit(self):
        self.review_of(sh(f"touch other; {COMMIT}"))
        self.assert_fails(self.cli("approve", "--skip", "1"), 4, "call 3: this commit holds call 1 (")
        self.ok("approve", "--skip", "2")
        self.assertEqual((self.subjects(), self.git("status", "-s")), (["Second", "First"], ""))

    def test_a_new_branch_is_made_and_checked_out(self):
        before = self.git_state()
        review = self.applied(sh(f"git checkout -qb fix; {COMMIT}"))
        self.assertRegex("\n".join(titles(review)), "on the new branch fix: Second\nswitch from main to fix$")
        self.assertEqual((self.git("status", "-sb"), self.subjects("main")), ("## fix", ["First"]))
        self.undo()
        self.assertEqual(self.git_state(), before)

    def test_the_first_commit_of_a_repository_is_applied_and_undone(self):
        shutil.rmtree(self.work / ".git")
        self.review_of(sh("git init -q; git add a"))
        self.assertIn("The new repository .git/ stays in the mirror", self.ran["result"])
        self.git("init", "-qb", "main")
        self.applied(sh("git add -A; git commit -qm First"))
        self.assertEqual((self.subjects(), self.git("status", "-s")), (["First"], "?? .env"))
        self.undo()
        self.assertEqual((self.git("for-each-ref"), self.git("ls-files")), ("", ""))

    def test_no_hook_or_setting_crosses_either_way_and_none_runs_outside(self):
        trap = self.write("trap", f"#!/bin/sh\ntouch {self.folder}/sprung")
        trap.chmod(0o755)
        self.git("remote", "add", "origin", "https://ann:hush@example.com/x")
        for hook in ("reference-transaction", "post-index-change"):
            shutil.copy(trap, self.work / ".git/hooks" / hook)
        config = (self.work / ".git/config").read_text()
        script = (
            f"cat .git/config; {COMMIT}; git tag v1; git config core.fsmonitor {trap}; echo x >> .git/hooks/pre-commit"
        )
        review = self.applied(sh(script))
        self.assertIn(
            "Changes to .git/config, .git/hooks/pre-commit, refs/tags/v1 stay in the mirror", self.ran["result"]
        )
        self.assertIn("Your git hooks have not run", review["text"])
        self.undo()
        self.assertNotIn("hush", self.said)
        self.assertFalse((self.folder / "sprung").exists())
        self.assertFalse((self.work / ".git/hooks/pre-commit").exists())
        self.assertEqual((self.work / ".git/config").read_text(), config)

    def test_the_configured_hooks_and_scripts_that_hooks_link_to_are_flagged(self):
        self.git("config", "core.hooksPath", "checks")
        self.put("lint.sh").chmod(0o755)
        (self.work / "checks").mkdir()
        os.symlink("../lint.sh", self.work / "checks/pre-commit")
        review = self.review_of(sh("touch checks/pre-push b; echo x >> lint.sh; git add lint.sh; git commit -qm Lint"))
        self.assertEqual(["WARNING" in title for title in titles(review)], [True, True, False, True])

    def test_a_file_behind_a_filter_is_never_committed_without_it(self):
        self.put(".gitattributes", "*.crypt filter=crypt\n")
        self.git("config", "filter.crypt.clean", "tr a-z n-za-m")
        self.put("old.crypt", "plain\n")
        self.git("add", "-A")
        self.git("commit", "-qm", "Second")
        self.review_of(sh("git status -s; echo plain > new.crypt; git add -A"))
        self.assertRegex(self.said, r"]\nfatal: new.crypt: clean filter 'crypt' failed")

    @thorough
    def test_a_damaged_or_hostile_git_folder_brings_nothing_and_is_made_again(self):
        tree = "t=$(printf '100644 blob %s\\t.git\\n' $(git hash-object -w a) | git mktree)"
        nest = "for n in $(seq 9); do printf '040000 tree %s\\t%s\\n' $t $n; done | git mktree"
        bomb = f"t=$(git write-tree); for _ in $(seq 12); do t=$({nest}); done"
        for script in (
            f"{bomb}; git reset --soft $(git commit-tree -m x $t)",
            f"{tree}; git update-ref HEAD $(git commit-tree -p HEAD -m Evil $t)",
            f"echo {'1' * 40} > .git/refs/heads/main",
            f"rm -rf .git; ln -s {self.work}/../outside .git",
            "rm .git/HEAD; mkfifo .git/HEAD",
        ):
            self.assertIsNone(self.review_of(sh(script)), script)
            self.assertEqual(self.output(sh("git log --format=%s")), "[exit code 0]\nFirst\n", script)
