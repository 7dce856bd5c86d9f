"""Layer 11: `shell.run`, under the real bubblewrap."""

import errno
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import sysconfig
import threading
import venv
from unittest import mock

from folder_support import FolderCase, needs_bubblewrap, read, sh, snapshot, write
from support import batch, finish, wait_for


def run(*argv):
    return {"cmd": "shell.run", "argv": list(argv)}


@needs_bubblewrap
class Confined(FolderCase):
    def test_its_changes_are_applied_and_listed_even_if_it_fails(self):
        self.put("gone")
        item = self.propose(sh("echo 'a b' > made; rm gone; echo why >&2; exit 3"))
        self.assertEqual(item["calls"][0]["effect"], "changes")
        self.assertRegex(item["text"], r"^run sh -c 'echo .*\n  \| sandboxed.*no network$")
        self.assert_fails(self.cli("approve"), 1, "exit code 3")
        output = self.status()["last"]["calls"][0]["output"]
        self.assertEqual(
            (output, list(snapshot(self.work))),
            ("[exit code 3]\n[file changes: deleted gone, made made]\nwhy\n", ["made"]),
        )
        self.undo()
        self.assertEqual(list(snapshot(self.work)), ["gone"])

    def test_a_failure_is_shown_on_lines_of_its_own_with_its_end(self):
        self.propose(sh("seq 5000; exit 1"))
        ran = self.cli("approve")
        self.assertRegex(ran.out, r"(?s)\| \[exit code 1]\n\| 1\n.*\| 5000\n")
        self.assert_fails(ran, 1, "[exit code 1]; see above")

    def test_it_sees_no_home_key_or_network_and_writes_nowhere_else(self):
        secret = self.write("user/.ssh/id", "hush")
        os.environ.update(XAI_API_KEY="xai-hush-0123456789", OTHER="hush")
        os.symlink(secret, self.work / "link")
        output = self.output(sh(f"cat {secret} link {self.home}/state.json; env; echo x > {self.folder}/escaped; true"))
        self.assertEqual(
            ("hush" in output, "position" in output, (self.folder / "escaped").exists()), (False, False, False)
        )
        connect = run(
            "python3", "-c", f"import socket; socket.create_connection(('127.0.0.1', {self.model.server_port}))"
        )
        self.propose(connect)
        self.assert_fails(self.cli("approve", MIRROR_RUN_NETWORK="on"), 4, "not as it was")
        self.assert_fails(self.cli("approve"), 1, "exit code 1")
        self.assertEqual(self.propose(connect, MIRROR_RUN_NETWORK="on")["calls"][0]["effect"], "acts")
        self.ok("approve", MIRROR_RUN_NETWORK="on")

    def test_what_would_run_later_is_not_applied(self):
        self.put(".git/config")
        before = snapshot(self.work)
        self.propose(sh("echo > .git/config; mkdir -p .vscode sub/.git/hooks; touch .envrc AGENTS.md a; chmod 0 a"))
        output = self.cli("approve", "--json").json["last"]["calls"][0]["output"]
        self.assertEqual((snapshot(self.work), output.count("not applied")), (before, 5))
        self.assertEqual((self.work / ".git/config").read_text(), "old\n")

    def test_all_of_its_changes_are_applied_or_none(self):
        for name in ("notes.md", "app/main.py", "app/.git/HEAD"):
            self.put(name)
        before = snapshot(self.work)
        for script in ("mv notes.md AGENTS.md", "mv app app2"):
            self.propose(sh(script))
            ran = self.cli("approve")
            self.assertEqual((ran.code, snapshot(self.work)), (1, before))
            self.assertIn("none of its file changes were applied", ran.out)

    def test_what_a_package_ships_by_accident_holds_nothing_back(self):
        self.do(sh("mkdir -p node_modules/a/.vscode; touch node_modules/a/.vscode/x package-lock.json"))
        self.do(sh("rm -r node_modules"))
        self.assertEqual(list(snapshot(self.work)), ["package-lock.json"])

    def test_a_disk_that_fills_up_half_way_leaves_the_folder_as_it_was(self):
        self.put("a")
        self.put("b")
        before, replace = snapshot(self.work), os.replace

        def replace_all_but_z(source, target, **folders):
            if target == "z":
                raise OSError(errno.ENOSPC, "No space left on device")
            replace(source, target, **folders)

        self.propose(sh("rm a; echo 2 > b; mkdir c; echo 3 > z"))
        with mock.patch("os.replace", replace_all_but_z):
            self.assertIn("No space left", self.cli("approve").out)
        self.assertEqual(snapshot(self.work), before)

    def test_a_live_database_is_left_alone(self):
        server = sqlite3.connect(self.work / "app.db", isolation_level=None)
        self.addCleanup(server.close)
        server.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(n); INSERT INTO t VALUES (1)")
        count = "import sqlite3; d = sqlite3.connect('app.db'); print(*d.execute('SELECT n FROM t')); d.close()"
        self.propose(run("python3", "-c", count))
        self.assertRegex(self.cli("approve").out, r"(?s)another process has app.db open for writing.*\(1,\)")
        self.do(run("python3", "-c", count.replace("'app.db'", "'file:app.db?mode=ro', uri=True")))
        server.execute("INSERT INTO t VALUES (2)")
        later = subprocess.check_output([sys.executable, "-c", count], cwd=self.work, text=True)
        self.assertEqual(later, "(1,) (2,)\n")

    def test_no_home_in_the_workspace_can_be_read(self):
        for folder in ("", "sub/"):
            self.put(f"{folder}.mirror-state.lock")
            for name in ("browser-profile/Cookies", "driver.log", "history/transcript-a.json"):
                self.put(folder + name, "hush")
        self.put("history/mine.txt", "hush")
        self.assertEqual(self.output(sh("grep -rl hush .")), "[exit code 0]\n./history/mine.txt\n")

    def test_a_secret_that_a_program_has_moved_is_still_one(self):
        self.put(".env", "KEY=1")
        self.do(sh("mv .env plain.txt"))
        self.assertIn("looks like a secret", self.propose(read("plain.txt"))["text"])

    def test_the_projects_own_environment(self):
        venv.create(self.work / ".venv", symlinks=True)
        packages = sysconfig.get_path("purelib", "posix_prefix", {"base": self.work / ".venv"})
        self.write(f"{packages}/only_here.py", "print('found')")
        self.put(".venv/bin/tool", f"#!{self.work}/.venv/bin/python\nimport only_here").chmod(0o755)
        os.environ["MIRROR_RUN"] = "python3, tool"
        for argv in (["python3", "-c", "import only_here"], ["tool"], [".venv/bin/tool"]):
            self.assertEqual(self.output(run(*argv)), "[exit code 0]\nfound\n")

    def test_a_timeout_and_a_flood_keep_the_output_within_bounds(self):
        self.propose(sh("echo x > made; echo begun; sleep 60 & sleep 60"))
        ran = self.cli("approve", MIRROR_RUN_TIMEOUT="0.3")
        self.assert_fails(ran, 1, "MIRROR_RUN_TIMEOUT")
        self.assertIn("thrown away]\n| begun", ran.out)
        id = self.do(sh("echo first; yes | head -c 9000000; echo last"))["last"]["id"]
        output = self.bot().log(id)[0]["calls"][0]["output"]
        self.assertEqual(
            (len(output) < 1_200_000, "first" in output, output[-5:], snapshot(self.work)), (True, True, "last\n", {})
        )

    def test_ctrl_c_stops_it_with_a_known_outcome(self):
        self.propose(sh("echo x > made; sleep 60"))
        runner = self.spawn("approve")
        wait_for(lambda: list(self.home.glob(".mirror-sandbox-*/upper/made")))
        runner.send_signal(signal.SIGINT)
        self.assert_fails(finish(runner), 1, "Ctrl-C")
        self.assertEqual((snapshot(self.work), list(self.home.glob(".mirror-sandbox-*"))), ({}, []))

    def test_a_file_that_the_person_saves_meanwhile_stays_theirs(self):
        path = self.put("a")

        def save():
            wait_for(lambda: list(self.home.glob(".mirror-sandbox-*/upper/a")))
            os.utime(path)
            path.write_text("mine")
            (self.work / ".git/go").touch()

        self.put(".git/HEAD")
        self.propose(sh("sleep 0.05; echo theirs > a; until [ -e .git/go ]; do sleep 0.01; done"))
        threading.Thread(target=save).start()
        self.assertEqual(("by someone else" in self.cli("approve").out, path.read_text()), (True, "mine"))

    def test_more_than_undo_keeps_is_not_applied(self):
        self.patch(mock.patch("layers.workspace.plan.MAX_PATHS", 2))
        self.propose(sh("touch a b c"))
        self.assertIn("more than undo keeps", self.cli("approve").out)
        self.assertEqual(snapshot(self.work), {})

    def test_what_is_refused(self):
        self.refused(run("rm", "x"), "one of sh, python3")
        self.refused(run("./sh"), "may not be run")
        self.refused(run("python3 x.py"), "word of its own")
        self.refused(batch(sh("true"), write("a")), "call 2", "may follow")
        self.assert_fails(self.try_propose(run("absent-program"), MIRROR_RUN="any"), 3, "not installed")
        self.assert_fails(self.try_propose(sh("true"), MIRROR_RUN=""), 3, "not a command")
        self.assertEqual(self.all_of(sh("echo x > made"), read("made"))["last"]["calls"][1]["output"], "x\n")

    def test_an_older_bubblewrap_still_confines_but_says_that_it_cannot_be_undone(self):
        older = self.write(
            "bin/bwrap", f'#!/bin/sh\ncase "$*" in *--overlay-src*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"'
        )
        older.chmod(0o755)
        os.environ["PATH"] = f"{older.parent}:{os.environ['PATH']}"
        call = self.propose(sh(f"echo x > made; test ! -e {self.home}"))["calls"][0]
        self.assertEqual((call["effect"], "cannot be undone" in call["body"]), ("acts", True))
        self.ok("approve")
        self.assertEqual(list(snapshot(self.work)), ["made"])


class Unconfined(FolderCase):
    def test_only_if_asked_for_and_then_each_preview_says_so(self):
        broken = self.write("bin/bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
        os.environ.update(PATH=str(broken.parent), MIRROR_RUN=sys.executable, XAI_API_KEY="xai-0123456789")
        command = run(sys.executable, "-c", "import os; print('XAI_API_KEY' in os.environ)")
        self.refused(command, "apt install bubblewrap")
        broken.chmod(0o755)
        self.refused(command, "No permissions", "MIRROR_SANDBOX=off")
        os.environ["MIRROR_SANDBOX"] = "off"
        self.assertIn("NOT sandboxed", self.propose(command)["text"])
        self.assertIn("| False", self.ok("approve").out)
