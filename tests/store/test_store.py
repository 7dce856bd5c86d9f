"""A call runs at most once, and the state agrees with the log, despite races, kills and full disks."""

import os
from unittest import mock

from support import LEFT, Case, HeldReply, finish, forward, posix_only, thorough, wait_for

from store.motor import MOTOR


class Races(Case):
    def test_a_database_that_another_thread_has_just_created_is_not_taken_for_deleted(self):
        bot, real_exists = self.bot(), os.path.exists
        writes = [lambda s: s.state.update(count=1)]

        def exists(path):
            answer = real_exists(path)
            if writes and os.path.basename(path) == "mirror.db":
                bot.update(writes.pop())  # as another thread might, before the caller acts on the answer
            return answer

        with mock.patch("os.path.exists", exists):
            self.assertEqual(bot.read(lambda s: s.state["count"]), 1)

    def test_eight_proposals_at_once_make_one_model_call(self):
        self.model.default = held = HeldReply(forward())
        racers = [self.spawn("propose") for _ in range(8)]
        wait_for(lambda: sum(racer.poll() is not None for racer in racers) == 7)
        self.assertIsNone(self.status()["pending"])
        held.released.set()
        self.assertEqual(sorted(finish(racer).code for racer in racers), [0] + [4] * 7)
        self.assertEqual(len(self.model.requests), 1)

    def test_eight_approvals_at_once_run_the_item_once(self):
        self.add_layer(MOTOR)
        self.propose(forward())
        racers = [self.spawn("approve") for _ in range(8)]
        self.assertEqual(sorted(finish(racer).code for racer in racers), [0] + [4] * 7)
        self.assertEqual((self.pose(), self.files()["effects"], len(self.events("approved"))), ((0, 1, "N"), b"0\n", 1))


@posix_only
class Faults(Case):
    def assert_log_is_whole(self):
        self.assertEqual(len(self.log()), len(set(self.log())))
        for line in self.log():
            self.assertRegex(line, r"^\S+Z cmd=[^:]*$")

    @thorough
    def test_a_move_happens_once_whatever_write_fails(self):
        for mode in ("kill", "full"):
            for ran in self.at_each_write(mode, lambda: self.propose(forward(2)), "approve"):
                self.assertNotIn("Traceback", ran.err)
                if ran.code == 1 and "saved, but" not in ran.err:
                    self.assertEqual(self.pose(), (0, 0, "N"))
                self.assertIn(self.cli("approve").code, (0, 4))
                self.assertEqual((self.pose(), len(self.events("approved"))), ((0, 2, "N"), 1))
                self.assert_log_is_whole()

    @thorough
    def test_a_proposal_has_its_line_whatever_write_is_killed(self):
        for _ in self.at_each_write("kill", lambda: self.model.will_say(LEFT), "propose"):
            was_pending = self.cli("deny").code == 0
            self.assertEqual((len(self.events("proposed")), len(self.log())), (1, 2) if was_pending else (0, 0))

    def test_a_full_disk_is_found_before_the_model_is_called(self):
        ran = next(self.at_each_write("full", lambda: None, "propose"))
        self.assert_fails(ran, 1, "No space left")
        self.assertEqual((self.model.requests, self.files()), ([], {}))

    @thorough
    def test_an_effect_never_repeats_whatever_write_is_killed(self):
        self.add_layer(MOTOR)
        codes = set()
        for _ in self.at_each_write("kill", lambda: self.propose(forward(2)), "approve"):
            codes.add(code := self.cli("approve").code)
            units = self.files().get("effects", b"").split()
            if code == 5:
                self.ok("resolve", "ran" if len(units) > self.pose()[1] else "not-ran")
            self.assertIn(units, ([], [b"0"], [b"0", b"1"]))
            self.assertEqual((self.pose(), len(self.events("approved"))), ((0, len(units), "N"), 1))
            self.assert_log_is_whole()
        self.assertEqual(codes, {0, 4, 5})


class OutsideEffects(Case):
    def setUp(self):
        super().setUp()
        self.add_layer(MOTOR)
        self.item = self.propose(forward(3))

    def test_an_error_before_the_first_effect_leaves_it_pending(self):
        self.assert_fails(self.cli("approve", UNPLUGGED="1"), 1, "unplugged")
        self.assertEqual((self.status()["pending"], self.events("approved")), (self.item, []))

    def test_failed_is_a_known_outcome(self):
        self.assert_fails(self.cli("approve", SECOND_UNIT="fails"), 1, "stalled")
        info = self.status()
        self.assertEqual((info["position"], info["pending"], info["unknown"]), ([0, 1], None, None))
        self.assertEqual(self.state()["crossed"], [[0, 1]])
        self.assertIn("outcome=failed", self.log()[-1])

    def test_any_other_error_leaves_the_outcome_unknown_until_it_is_resolved(self):
        self.assert_fails(self.cli("resolve", "ran"), 4, "nothing to resolve")
        self.assert_fails(self.cli("approve", SECOND_UNIT="breaks"), 5, "layer mine: hook step", "resolve")
        self.assertIn("in doubt: forward 1", self.ok("status").out)
        for verb in ("propose", "approve", "deny", "reset"):
            self.assert_fails(self.cli(verb), 5, self.item["id"])
        self.ok("resolve", "ran")
        self.assertEqual((self.pose(), self.state()["crossed"]), ((0, 2, "N"), [[0, 1], [0, 2]]))
        self.assertEqual((self.files()["effects"].split(), len(self.events("resolved"))), ([b"0", b"1"], 1))

    def test_a_failing_after_run_hook_causes_no_unknown_outcome_and_does_not_block_resolve(self):
        self.ok("deny")
        self.add_layer("def after_run(s, d, before): raise Failed('no report')", "reporter")
        self.propose(forward(2))
        self.assert_fails(self.cli("approve"), 1, "no report")
        self.propose(forward(2))
        self.assertEqual(self.cli("approve", SECOND_UNIT="breaks").code, 5)
        self.assertIn("no report", self.ok("resolve", "ran").err)
        self.assertEqual(self.pose(), (0, 4, "N"))

    def test_a_hook_that_fails_after_an_effect_loses_only_its_own_changes(self):
        self.ok("deny")
        self.add_layer("def step(s, d): s.state['sent'] = True", "counter")
        self.add_layer(
            "def after_run(s, d, before): s.state['half'] = s.log('half'); raise Failed('no ink')", "reporter"
        )
        os.environ["MIRROR_LAYERS"] = ",".join(sorted(os.environ["MIRROR_LAYERS"].split(",")))
        self.propose(forward())
        self.assert_fails(self.cli("approve"), 1, "no ink")
        self.assertEqual((self.state()["sent"], "half" in f"{self.state()}{self.log()}"), (True, False))

    def test_resolve_at_sets_the_pose(self):
        self.cli("approve", SECOND_UNIT="breaks")
        for bad in ("1,2", "1,2,Q", "a,2,N"):
            self.assert_fails(self.cli("resolve", "ran", "--at", bad), 2, "-1,2,N")
        self.ok("resolve", "not-ran", "--at", "-1,-2,w")
        self.assertEqual(self.pose(), (-1, -2, "W"))

    def test_running_becomes_unknown_when_the_process_dies(self):
        (self.home / "hold").touch()
        runner = self.spawn("approve")
        info = wait_for(lambda: (info := self.status())["running"] and info)
        self.assertEqual((info["running"]["id"], info["unknown"]), (self.item["id"], None))
        for arguments in (["approve"], ["propose"], ["resolve", "ran"], ["reset"]):
            self.assert_fails(self.cli(*arguments), 4, "is running")
        runner.kill()
        runner.wait()
        self.assertEqual((self.status()["running"], self.status()["unknown"]["id"]), (None, self.item["id"]))
