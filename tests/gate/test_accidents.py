"""Ordinary accidents break no promise: restores, deleted files, a wrong clock, closed streams."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from unittest import mock

from built_in.test_tools import ToolsCase, write
from store.motor import MOTOR
from support import LEFT, RIGHT, ROOT, Case, finish, forward, posix_only, thorough, wait_for
from web_support import WebCase

from mirrorbot.lib import errors


class Restoring(ToolsCase):
    def test_an_earlier_database_does_not_run_a_call_again(self):
        self.configure(top={"robot": True})
        for command in (write(), forward()):
            item, earlier = self.propose(command), self.database.read_bytes()
            self.ok("approve")
            self.do(LEFT)
            self.database.write_bytes(earlier)
            (self.home / "driver.log").unlink()
            self.assert_fails(self.cli("approve", item["id"]), 4, "already ran")
            self.assertIn("already ran", self.status()["notice"])
            self.ok("deny")
        self.assertEqual((len(self.noted("calls")), self.pose()), (1, (0, 0, "N")))

    def test_an_id_from_before_a_restore_names_no_later_command(self):
        self.do(LEFT)
        shutil.copytree(self.home, self.folder / "backup")
        in_an_old_tab = self.propose(RIGHT)["id"]
        shutil.rmtree(self.home)
        shutil.copytree(self.folder / "backup", self.home)
        self.propose(forward())
        self.assertEqual((self.cli("approve", in_an_old_tab).code, self.pose()), (4, (0, 0, "W")))


@posix_only
class WhileACallRuns(Case):
    layers = "steer"

    def start(self, command):
        self.add_layer(MOTOR)
        self.item = self.propose(command)
        self.earlier = self.database.read_bytes()
        (self.home / "hold").touch()
        self.runner = self.spawn("approve")
        wait_for((self.home / "effects").exists)

    def let_it_end(self):
        (self.home / "hold").unlink()
        return finish(self.runner)

    def delete_locks(self, including_the_run_lock=True):
        for path in (
            self.home / ".mirror-state.lock",
            *(self.home.glob(".mirror/locks/*") if including_the_run_lock else ()),
        ):
            path.unlink()

    def test_a_message_sent_after_the_locks_were_deleted_is_kept(self):
        self.start(forward(3))
        self.delete_locks()
        self.ok("say", "mind the cat")
        self.assertEqual(self.let_it_end().code, 0)
        info = self.status()
        self.assertEqual((info["unsent"], info["position"], info["unknown"]), (["mind the cat"], [0, 3], None))

    def test_a_later_item_is_kept_and_the_rest_of_the_first_does_not_run(self):
        self.start(forward(3))
        self.delete_locks()
        self.ok("resolve", "ran")
        later = self.propose(LEFT)
        self.assert_fails(self.let_it_end(), 1, "resolved meanwhile", "did not run")
        self.assertEqual((self.status()["pending"], self.pose(), self.files()["effects"]), (later, (0, 1, "N"), b"0\n"))
        self.assertIn(f"id={self.item['id']} outcome=failed", self.log()[-1])

    def test_with_only_the_state_lock_deleted_it_still_counts_as_running(self):
        self.start(forward())
        self.delete_locks(including_the_run_lock=False)
        self.assert_fails(self.cli("resolve", "not-ran"), 4, "is running")
        self.assertEqual(self.let_it_end().code, 0)

    def test_a_database_restored_meanwhile_does_not_run_it_again(self):
        self.start(forward())
        self.database.write_bytes(self.earlier)
        self.assertEqual((self.let_it_end().code, self.pose()), (0, (0, 1, "N")))
        self.assertEqual((self.cli("approve", self.item["id"]).code, self.files()["effects"]), (4, b"0\n"))

    def test_of_two_approvers_who_both_hold_a_lock_one_runs(self):
        self.add_layer(MOTOR)
        self.add_layer("def recheck(s, item): s.memo.pop('meanwhile', str)()", "slow")
        item, bot = self.propose(forward()), self.bot()
        bot._home.memos["slow"] = {"meanwhile": lambda: (self.delete_locks(), self.ok("approve"))}
        self.assertRaisesRegex(errors.GateClosed, "meanwhile", bot.approve, item["id"])
        self.assertEqual((self.files()["effects"], len(self.events("approved"))), (b"0\n", 1))


class UnderServe(WebCase):
    def test_a_deleted_home_is_an_error_until_a_restart(self):
        os.environ["MIRROR_BUDGET"] = "200"
        self.do(LEFT)
        self.serve()
        shutil.rmtree(self.home)
        for recreated in (False, True):
            for answer in (self.request("/api/propose", {}), self.request("/api/page")):
                self.assertEqual(answer.status, 500)
                self.assertRegex(answer.json["error"], "deleted.*restart")
            self.assertEqual((self.home.exists(), len(self.model.requests)), (recreated, 1))
            self.ok("reset")
        self.serve()
        self.assertEqual(self.request("/api/page").status, 200)


class Clock(Case):
    def clock_moved_by(self, seconds):
        return mock.patch("time.time", return_value=time.time() + seconds)

    def test_an_expired_item_can_only_be_denied(self):
        self.propose(LEFT, MIRROR_TTL="60")
        with self.clock_moved_by(61):
            self.assert_fails(self.cli("approve"), 4, "expired")
            self.ok("deny")
        self.propose(LEFT, MIRROR_TTL="60")
        self.ok("approve")

    def test_an_item_that_was_seen_to_expire_stays_expired_if_the_clock_goes_back(self):
        for verb in ("approve", "status"):
            self.propose(LEFT, MIRROR_TTL="60")
            with self.clock_moved_by(61):
                ran = self.cli(verb)
            self.assertIn("expired", ran.out + ran.err)
            self.assert_fails(self.cli("approve"), 4, "expired")
            self.ok("deny")

    def test_a_clock_that_is_set_back_expires_only_an_item_with_a_time_limit(self):
        self.propose(LEFT, MIRROR_TTL="60")
        with self.clock_moved_by(-3600):
            self.assert_fails(self.cli("approve"), 4, "expired")
        self.ok("deny")
        self.propose(LEFT)
        with self.clock_moved_by(-3600):
            self.ok("approve")


class Files(Case):
    def test_each_line_is_logged_once_however_the_log_is_rotated(self):
        log = self.home / "driver.log"
        for rotate in (log.unlink, lambda: log.write_text("")):
            lines = []
            for _ in range(3):
                self.propose(LEFT)
                lines += self.log()
                rotate()
                self.assertEqual(self.cli("approve", "0000000000").code, 4)
                self.ok("approve")
                lines += self.log()
                rotate()
            self.assertEqual((len(lines), len(set(lines))), (6, 6))

    @posix_only
    @thorough
    def test_a_line_that_a_kill_left_out_goes_into_the_new_log(self):
        recovered = 0
        for _ in self.at_each_write("kill", lambda: self.propose(LEFT), "deny"):
            if self.status()["pending"] is None and not self.events("denied"):
                (self.home / "driver.log").unlink()
                self.ok("reset")
                recovered += len(self.events("denied"))
        self.assertGreater(recovered, 0)

    def test_a_persons_own_tmp_files_stay(self):
        os.environ["MIRROR_LAYERS"] = "functions"
        theirs = [self.write(f"home/{name}.tmp", "mine") for name in ("state.json", "functions.json")]
        self.propose({"cmd": "spin"}, {"name": "spin", "steps": [LEFT]})
        self.ok("approve")
        self.assertEqual([path.read_text() for path in theirs], ["mine", "mine"])


@posix_only
class ClosedOrFullOutput(Case):
    @thorough
    def test_approve_still_runs_once_and_its_exit_code_says_so(self):
        self.add_layer("import sys\ndef after_run(s, d, before): print('x' * 9999); print('y', file=sys.stderr)")
        os.environ.update(MIRROR_TYPO="draws a warning", PYTHONUNBUFFERED="")
        full = [">/dev/full 2>&1", "--json >/dev/full"] if os.path.exists("/dev/full") else []
        for moves, redirection in enumerate([">&-", "2>&-", "--json <&- >&- 2>&-", *full], 1):
            self.propose(forward())
            command = f"{shlex.join([sys.executable, str(ROOT / 'mirror.py')])} approve {redirection}"
            runs = [subprocess.run(["sh", "-c", command], capture_output=True, text=True) for _ in range(2)]
            self.assertEqual(([run.returncode for run in runs], self.pose()), ([0, 4], (0, moves, "N")), redirection)
            self.assertNotIn("Traceback", runs[0].stderr + runs[1].stderr)
