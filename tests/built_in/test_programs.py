"""`shell.run` and the mirror that it runs in, under the real bubblewrap."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import textwrap
import time
import unittest
import venv
from unittest import mock

from folder_support import (
    WAIT_FOR_GO,
    FolderCase,
    edit,
    needs_bubblewrap,
    processes_of,
    read,
    run,
    sh,
    snapshot,
    titles,
    write,
)
from support import ROOT, batch, finish, thorough, wait_for
from terminal_session import Terminal

from layers.workspace.mirror import program


@needs_bubblewrap
class Running(FolderCase):
    def test_programs_and_pages_are_offered_unless_switched_off(self):
        def prompt(**env):
            return self.bot(env={**os.environ, **env}).request()["messages"][0]["content"]

        self.assertRegex(prompt(), '(?s)"shell.run".*"shell.start".*"shell.expose".*"web.fetch"')
        self.assertNotRegex(prompt(MIRROR_RUN="none", MIRROR_FETCH="none"), r"shell\.|web\.|review\.|Programs run")

    def test_a_script_is_shown_as_it_was_written(self):
        call = self.propose(sh("echo 'a b'\nsandboxed: no", stdin="it's in", cwd="."))["calls"][0]
        self.assertEqual((call["title"], call["effect"]), ("run sh -c <argument 2: echo 'a b'>", "changes"))
        self.assertRegex(
            call["body"], "no network\nargument 2:\n    echo 'a b'\n    sandboxed: no\nits input:\n    it's in$"
        )

    def test_a_program_gets_its_folder_its_input_and_a_home_that_lasts(self):
        self.put("sub/a")
        self.assertEqual(
            self.output(sh("pwd; cat; echo kept > ~/x", cwd="sub", stdin="in")), f"[exit code 0]\n{self.work}/sub\nin"
        )
        self.assertEqual((self.output(sh("cat ~/x")), self.status()["pending"]), ("[exit code 0]\nkept\n", None))

    def test_a_cut_output_keeps_its_end_for_the_person_and_for_the_model(self):
        self.propose(sh("echo first; yes | head -c 9000000; echo verdict"))
        self.assertRegex(self.ok("approve").out, r"(?s)\| first\n.*more lines.*\| verdict\n")
        self.assertRegex(self.status()["last"]["calls"][0]["output"], r"(?s)first.*\[\.\.\.].*verdict\n$")
        self.assertLess(len(self.bot().log(self.status()["last"]["id"])[0]["calls"][0]["output"]), 1_100_000)
        for limit in ("60000", "2000"):
            told = self.conversation(self.bot(env={**os.environ, "MIRROR_CONTEXT": limit}))
            self.assertRegex(told, r'(?s)first.*read on with \{"cmd":"more".*Its end:.*verdict')
            self.assertLess(len(told), int(limit))

    def test_colours_are_dropped_and_other_control_codes_stay_text(self):
        self.propose(sh(r"printf '\033[1;32mok\033[0m \033]0;title'"))
        self.assertIn(r"| ok \u001b]0;title", self.ok("approve").out)

    def test_its_output_shows_while_it_runs(self):
        self.propose(sh("echo begun; sleep 60"))
        terminal = Terminal(self, "approve")
        terminal.expect("| begun")
        self.assertIn("1 program stopped", self.ok("halt").out)
        terminal.expect("stopped by halt")

    def test_a_program_sees_no_home_or_key_and_writes_nowhere_else(self):
        secret = self.write("user/.ssh/id", "hush")
        os.environ.update(XAI_API_KEY="xai-hush-0123456789", OTHER="hush")
        os.symlink(secret, self.work / "link")
        self.put("config.py", "#" * (2**20 - 9) + "xai-hush-0123456789")  # the key straddles the first MiB's end
        output = self.output(sh(f"cat {secret} link {self.home}/state.json; env; echo x > {self.folder}/escaped; true"))
        self.assertNotIn("hush", output)
        self.assertNotIn("position", output)  # a key of state.json
        self.assertFalse((self.folder / "escaped").exists())
        self.assertFalse((self.mirror / "config.py").exists())

    def test_a_program_has_a_network_only_if_it_was_proposed_with_one(self):
        connect = run(
            "python3", "-c", f"import socket; socket.create_connection(('127.0.0.1', {self.model.server_port}))"
        )
        self.propose(connect)
        self.assert_fails(self.cli("approve", MIRROR_RUN_NETWORK="on"), 4, "not as it was")
        self.assert_fails(self.cli("approve"), 1, "exit code 1")
        self.assertEqual(self.propose(connect, MIRROR_RUN_NETWORK="on")["calls"][0]["effect"], "acts")
        self.ok("approve", MIRROR_RUN_NETWORK="on")

    def test_secrets_are_left_out_unless_a_call_asks_for_them(self):
        for name in (".env", "deploy/id_rsa", ".aws/credentials"):
            self.put(name, "KEY=hush\n")
        self.put("notes.txt", "-----BEGIN RSA PRIVATE KEY-----\nhush")
        self.put(".venv/lib/site-packages/certifi/cacert.pem", "KEY=public\n")
        output = self.output(sh("grep -r KEY ."))
        self.assertRegex(output, r"secret.*: .aws/credentials, .env, deploy/id_rsa, notes.txt]\n[^\n]*KEY=public\n$")
        self.assertIn(
            "WARNING: it gets the secret .env, deploy", self.propose(sh("true", secrets=[".env", "deploy"]))["text"]
        )
        self.ok("deny")
        self.assertIsNone(
            self.review_of(sh("cat .env deploy/*; echo x > .env; cat .aws/*", secrets=[".env", "deploy"]))
        )
        self.assertEqual(self.said.count("hush"), 2)
        self.assertIn("Read-only", self.said)
        self.assertEqual(self.output(sh("find . -name .env -o -name id_rsa")), "[exit code 0]")
        self.assertNotIn(b"hush", b"".join(content or b"" for _, content in snapshot(self.mirror).values()))

    def test_no_home_in_the_workspace_can_be_read(self):
        os.environ["MIRROR_HOME"] = str(self.work / "own")
        self.ok("task", "hush")
        for folder in ("", "sub/"):
            self.put(f"{folder}.mirror-state.lock")
            for name in ("browser-profile/Cookies", "driver.log", "history/transcript-a.json", ".git/config"):
                self.put(folder + name, "hush")
        self.put("history/mine.txt", "hush")
        for _ in range(2):
            self.assertEqual(self.output(sh("grep -rl hush .")), "[exit code 0]\n./history/mine.txt\n")

    def test_the_mirror_follows_the_folder(self):
        path, gone = self.put("a", "one"), self.put("dir/gone")
        self.assertEqual(self.output(sh("cat a")), "[exit code 0]\none")
        times = path.stat().st_atime_ns, path.stat().st_mtime_ns
        path.write_text("two")
        os.utime(path, ns=times)
        shutil.rmtree(gone.parent)
        self.put("dir", "now a file")
        self.put("new/b").chmod(0o755)
        os.symlink("a", self.work / "link")
        os.mkfifo(self.work / "pipe")
        self.do(read("a"))
        self.assertEqual(
            self.all_of(edit("a", "two", "2"), sh("cat a"))["last"]["calls"][1]["output"], "[exit code 0]\n2"
        )
        self.assertEqual(snapshot(self.mirror), snapshot(self.work))

    def test_the_largest_files_are_mounted_read_only_and_can_still_move_with_their_folder(self):
        os.environ["MIRROR_COPY_MB"] = "0.01"
        self.put("films/big", "x" * 20_000)
        self.put("films/small")
        self.assertIsNone(self.review_of(sh("wc -c < films/big; rm films/big")))
        self.assertRegex(self.said, "(?s)too large to copy.*: films/big].*20000")
        review = self.all_of(sh("mv films movies; echo new > movies/small"), sh("wc -c < movies/big"))["pending"]
        self.assertIn("20000", self.status()["last"]["calls"][1]["output"])
        self.ok("approve")
        self.assertIn("move films/big → movies/big", titles(review))
        self.assertEqual((self.work / "movies/big").stat().st_size, 20_000)

    def test_too_many_large_files_to_mount_are_refused_with_a_remedy(self):
        os.environ["MIRROR_COPY_MB"] = "0.01"
        self.patch(mock.patch("layers.workspace.mirror.syncing.MAX_BOUND", 1))
        for name in ("one", "another"):
            self.put(name, "x" * 20_000)
        self.assertIn("raise MIRROR_COPY_MB", self.try_do(sh("true")).err)

    def test_the_projects_own_virtual_environment_is_used(self):
        venv.create(self.work / ".venv", symlinks=True)
        packages = sysconfig.get_path("purelib", "posix_prefix", {"base": self.work / ".venv"})
        self.write(f"{packages}/only_here.py", "print('found')")
        self.put(".venv/bin/tool", f"#!{self.work}/.venv/bin/python\nimport only_here").chmod(0o755)
        os.environ["MIRROR_RUN"] = "python3, tool"
        for argv in (["python3", "-c", "import only_here"], ["tool"], [".venv/bin/tool"]):
            self.assertEqual(self.output(run(*argv)), "[exit code 0]\nfound\n")

    def test_toolchains_in_the_persons_home_work_and_nothing_else_there_shows(self):
        for name in (".nvm/versions/node/v9/bin/mynode", "bin/named", "bin/private", ".cargo/bin/mycargo"):
            self.write(f"user/{name}", f"#!/bin/sh\necho {name}").chmod(0o755)
        self.write("user/.cargo/credentials.toml", "hush")
        user = self.folder / "user"
        os.environ["PATH"] += f":{user}/.nvm/versions/node/v9/bin:{user}/bin:{user}/.cargo/bin"
        self.put("script", f"mynode; mycargo; find {user} -type f | wc -l; touch {user}/.cargo/bin/x")
        self.review_of(sh("named; sh script"))
        self.assertRegex(self.said, "(?s)bin/named\n.*mynode\n.*mycargo\n3\n.*Read-only")

    def test_bad_calls_and_bad_settings_are_refused(self):
        self.refused(run("python3 x.py"), "word of its own")
        self.refused(batch(sh("true"), write("a")), "call 2", "may follow")
        self.refused(run("absent-program"), "not installed")
        self.refused(sh("true", cwd=".."), "outside the workspace")
        self.refused(sh("true", cwd="absent"), "no folder absent")
        self.refused(sh("true", secrets=["../user/.ssh"]), "outside the workspace")
        self.refused(sh("true", hosts=["https://a.test/x"]), "not a host")
        self.refused({"cmd": "review.changes"}, "comes by itself")
        self.refused({"cmd": "review.delete", "path": "a"}, "only a review")
        self.assert_fails(self.try_propose(sh("true"), MIRROR_RUN="none"), 3, "not a command")
        self.assert_fails(self.try_propose(sh("true"), MIRROR_COPY_MB="much"), 2, "MIRROR_COPY_MB")
        os.environ["MIRROR_RUN"] = "sh,python3"
        self.refused(run("rm", "x"), "one of sh, python3")
        self.refused(run("./sh"), "may not be run")

    def test_a_bubblewrap_that_lacks_the_newer_options_works_too(self):
        refusing = (
            'case "$*" in *--disable-userns*|*--size*|*--overlay*) echo "bwrap: Unknown option" >&2; exit 1;; esac'
        )
        older = self.write("bin/bwrap", f'#!/bin/sh\n{refusing}\nexec {shutil.which("bwrap")} "$@"')
        older.chmod(0o755)
        os.environ["PATH"] = f"{older.parent}:{os.environ['PATH']}"
        self.assertEqual((titles(self.review_of(sh("echo x > made"))), snapshot(self.work)), (["create made"], {}))


@needs_bubblewrap
class Limits(FolderCase):
    def setUp(self):
        super().setUp()
        self.linger = f"/bin/sleep 60; : {self.folder}"  # the folder's name lets `processes_of` find the shell

    def assert_no_process_is_left(self):
        wait_for(lambda: not processes_of(self.folder))

    def test_a_timeout_ends_all_its_processes_and_the_review_warns(self):
        os.environ["MIRROR_RUN_TIMEOUT"] = "0.3"
        review = self.review_of(sh(f"echo x > made; echo begun; setsid sh -c '{self.linger}' & sleep 60"))
        self.assertRegex(self.said, r"MIRROR_RUN_TIMEOUT\)]\nbegun")
        self.assertRegex(review["text"], "may be half made\n 1   create made")
        self.assert_no_process_is_left()

    def test_ctrl_c_stops_it_with_a_known_outcome(self):
        self.propose(sh("echo x > made; sleep 60"))
        runner = self.spawn("approve")
        wait_for((self.mirror / "made").exists)
        runner.send_signal(signal.SIGINT)
        self.assert_fails(finish(runner), 1, "Ctrl-C")
        self.assertEqual((snapshot(self.work), titles(self.status()["pending"])), ({}, ["create made"]))

    def test_killing_the_approval_ends_the_program_and_resolving_brings_its_review(self):
        self.propose(sh(f"echo x > made; touch ~/begun; {self.linger}"))
        runner = self.spawn("approve")
        wait_for((self.sandbox_home / "begun").exists)
        self.assertTrue(processes_of(self.folder))
        runner.kill()
        runner.wait()
        self.assert_no_process_is_left()
        self.assertEqual(titles(self.ok("resolve", "ran", "--json").json["pending"]), ["create made"])

    def test_a_kill_while_the_sandbox_starts_leaves_nothing_behind(self):
        script = f"""
            import time
            from layers.workspace.mirror.program import Launch, Limits, Program
            half_started = ["/bin/sh", "-c", "({self.linger}) & kill -9 $PPID"]
            Program(Launch([], {{}}, half_started, "{self.work}", "{self.work}/halt", Limits(*[10**9] * 4)))
            time.sleep(20)
        """
        self.assertEqual(subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=ROOT).returncode, -9)
        self.assert_no_process_is_left()

    @thorough
    def test_a_program_that_finished_while_the_approval_was_suspended_has_not_timed_out(self):
        self.propose(sh(f"touch ~/begun; {WAIT_FOR_GO}"))
        runner = self.spawn("approve", MIRROR_RUN_TIMEOUT="1.5")
        wait_for((self.sandbox_home / "begun").exists)
        runner.send_signal(signal.SIGSTOP)
        self.say_go()
        time.sleep(1.6)  # past the timeout
        runner.send_signal(signal.SIGCONT)
        self.assertIn("[exit code 0]", finish(runner).out)

    def test_endless_output_and_endless_children_are_stopped(self):
        self.patch(mock.patch("layers.workspace.mirror.running.MAX_PROCESSES", 20))
        for script, verdict in (
            ("yes", "printed more than 100 MiB"),
            ("while :; do sleep 60 & sleep 0.001; done", "more than 20 processes"),
        ):
            self.review_of(sh(script))
            self.assertIn(verdict, self.said)

    def test_filling_the_disk_is_stopped_and_the_space_is_freed(self):
        os.environ["MIRROR_COPY_MB"] = "4"
        self.assertIsNone(self.review_of(sh("while :; do head -c 4000000 /dev/zero > $((n+=1)); sleep 0.01; done")))
        self.assertRegex(self.said, "too much disk, over 16 MiB.*\n.*mirror is discarded")
        self.assertEqual((snapshot(self.mirror), self.output(sh("ls"))), ({}, "[exit code 0]"))

    def test_links_and_odd_files_that_a_program_makes_reach_nothing_outside(self):
        outside = self.write("outside/a", "theirs").parent
        for name in ("dir/a", "file", "locked/a"):
            self.put(name)
        script = f"rm -r dir file; ln -s {outside} dir; ln -s {outside}/a file; mkfifo pipe; chmod 0 locked .; "
        self.review_of(sh(f"truncate -s 1G sparse; touch closed; chmod 0 closed; chmod 4755 locked/a; {script}"))
        text = self.ran["pending"]["text"]
        self.assertRegex(text, "create sparse .*cannot be approved: it is a sparse file")
        self.assertRegex(text, "(create|change) closed .*cannot be approved")
        self.assertRegex(text, "edit file .*WARNING: that may be outside")
        self.assertIn("edit locked/a (mode 644 → 755)", text)
        self.assertNotIn("theirs", json.dumps(self.ran))
        self.ok("deny")
        self.put("dir/a", "mine")
        self.put("file", "mine")
        self.assertEqual(self.output(sh("cat dir/a file")), "[exit code 0]\nminemine")
        self.assertEqual((snapshot(self.mirror), (outside / "a").read_text()), (snapshot(self.work), "theirs"))

    def test_new_files_beyond_the_copy_limit_cannot_be_approved(self):
        os.environ["MIRROR_COPY_MB"] = "4"
        review = self.review_of(sh("seq 2000 | xargs truncate -s 3M"))
        self.assertIn("1999 cannot be approved", review["text"])

    def test_a_tree_that_is_too_deep_or_too_wide_is_discarded(self):
        self.patch(mock.patch("layers.workspace.review.MAX_CHANGES", 3))
        deep = "import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')\nos.chmod('.', 0)"
        for command, cause in (
            (run("python3", "-c", deep), "more than 100 deep"),
            (sh("touch a b c d"), "more than 3 files"),
        ):
            self.assertIsNone(self.review_of(command))
            self.assertRegex(self.ran["result"], f"are discarded: .*{cause}")
            self.assertEqual((snapshot(self.mirror), self.mirror.with_name("trash").exists()), ({}, False))

    @thorough
    def test_a_kill_while_the_mirror_is_made_never_shows_as_a_change(self):
        self.put("a")
        self.put("dir/b")

        def prepare():
            self.ok("task", "Go.")
            self.propose(sh("cat a dir/b"))

        for _ in self.at_each_write("kill", prepare, "approve"):
            self.cli("resolve", "not-ran")
            self.cli("deny")
            self.assertEqual((self.review_of(sh("cat a dir/b")), self.said), (None, "[exit code 0]\nold\nold\n"))


class WithNoSandbox(FolderCase):
    def setUp(self):
        super().setUp()
        self.bwrap = self.write("bin/bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")  # not executable
        os.environ.update(PATH=str(self.bwrap.parent), XAI_API_KEY="xai-0123456789")
        self.command = run(sys.executable, "-c", "import os; print('XAI_API_KEY' in os.environ); open('made', 'w')")

    @unittest.skipUnless(sys.platform == "linux", "needs Linux")
    def test_the_person_and_the_model_are_told_why_and_what_to_do(self):
        warning = "warning: the model cannot run programs: the sandbox needs bubblewrap"
        self.assertIn(warning, self.try_propose(self.command).err)
        self.assertRegex(self.model.last_prompt, "You cannot run programs.*apt install bubblewrap")
        self.assertNotIn("shell.run", self.model.last_prompt)
        self.bwrap.chmod(0o755)
        self.refused(self.command, "No permissions", "user namespaces", "MIRROR_SANDBOX=off")

    def test_with_the_sandbox_off_a_program_runs_in_the_folder_itself_but_gets_no_key(self):
        os.environ["MIRROR_SANDBOX"] = "off"
        self.assertIn("NOT sandboxed", self.propose(self.command)["text"])
        self.assertIn("| False", self.ok("approve").out)
        self.assertEqual((list(snapshot(self.work)), self.status()["pending"]), (["made"], None))


class Starting(FolderCase):
    def test_a_sandbox_that_is_killed_in_the_middle_of_its_report_ends_the_call(self):
        half = "import os, sys; os.write(int(sys.argv[2]), b'{ \"child-pid\": 1'); os.kill(os.getpid(), 9)"
        limits, pipe = program.Limits(1000, 10, 10**12, 10**9), str(self.folder / "halt")
        ran = program.Program(program.Launch(["true"], {}, [sys.executable, "-c", half], str(self.work), pipe, limits))
        self.assertTrue(ran.wait(10))
        self.assertEqual((ran.exit_code, ran.has_started), (-9, False))
