"""A call runs at most once, and the state agrees with the log, despite races, kills and full disks."""

import json
import os
from unittest import mock

from support import LEFT, Case, HeldReply, finish, forward, posix_only, thorough, wait_for

MOTOR = """
    import os, time
    def step(s, d):
        folder = s.settings.home
        if os.environ.get("UNPLUGGED"):
            raise Failed("unplugged")
        s.outside()
        with open(f"{folder}/effects", "a") as effects:
            effects.write(f"{s.units_done}\\n")
        while os.path.exists(f"{folder}/hold"):
            time.sleep(0.005)
        if s.units_done == 1 and os.environ.get("SECOND_UNIT"):
            raise {"fails": Failed("stalled"), "breaks": KeyError("bug")}[os.environ["SECOND_UNIT"]]
        return True
    def after_run(s, d, before):
        s.state["crossed"] = s.trail.cells
"""


class DamagedFiles(Case):
    def test_a_bad_state_is_named_and_left_alone(self):
        pose = '"position":[0,0],"heading":"N"'
        for content, cause in (
            ('{"format":1,"posi', "line 1"),
            ("", "damaged"),
            ("[]", 'no "format"'),
            (f"{{{pose}}}", 'no "format"'),
            ('{"format":2}', "newer"),
            ('{"format":true}', "damaged"),
            ('{"format":1}', '"position"'),
            ('{"format":1,"position":[0,0],"heading":[]}', '"heading"'),
            (f'{{"format":1,{pose},"pending":{{"id":"a"}}}}', '"pending"'),
        ):
            (self.home / "state.json").write_text(content)
            for verb in ("status", "propose", "approve", "deny", "reset"):
                self.assert_fails(self.cli(verb), 1, "state.json", cause)
            self.assertEqual((self.home / "state.json").read_text(), content)

    def test_a_pending_command_edited_out_of_range_does_not_run(self):
        self.propose(forward(3))
        self.change_the_database("UPDATE events SET bulk = json_set(bulk, '$.record.command.n', 99)")
        self.assertEqual((self.cli("approve").code, self.state()["position"]), (1, [0, 0]))

    def test_unknown_keys_survive_in_a_file_saved_on_windows(self):
        text = json.dumps({"format": 1, "position": [4, -2], "heading": "S", "later": {"a": [1]}}, indent=1)
        (self.home / "state.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        self.do(forward())
        self.assertEqual((self.pose(), self.state()["later"]), ((4, -3, "S"), {"a": [1]}))

    def test_a_rotated_or_edited_log_gets_no_line_twice(self):
        self.ok("reset")
        (self.home / "driver.log").unlink()
        self.propose(LEFT)
        with open(self.home / "driver.log", "a") as log:
            log.write("my note")
        self.ok("deny")
        self.assertRegex("\n".join(self.log()), "^.*event=proposed.*\nmy note\n.*event=denied.*$")

    def test_an_unwritable_log_stops_the_move_and_the_spending(self):
        self.propose(forward())
        log = self.home / "driver.log"
        log.unlink()
        log.mkdir()
        self.assert_fails(self.cli("approve"), 1, "cannot write", "driver.log")
        self.assertEqual((self.pose(), self.status()["pending"]["text"]), ((0, 0, "N"), "forward 1"))

    @posix_only
    def test_a_read_only_home(self):
        self.propose(forward())
        before = self.files()
        self.folder.chmod(0o755)
        for folder in (self.home, self.database.parent):
            folder.chmod(0o555)
            self.addCleanup(folder.chmod, 0o755)
        self.database.chmod(0o444)
        if os.geteuid() == 0:  # root ignores permissions
            self.cli("approve", "none")
            for path in self.home.rglob("*"):
                os.chown(path, 65534, -1)
            os.seteuid(65534)
            self.addCleanup(os.seteuid, 0)
        self.assert_fails(self.cli("approve"), 1, "cannot write", "check the rights")
        self.assertEqual((self.pose(), self.files()), ((0, 0, "N"), before))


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

    def test_eight_proposals_pay_for_one(self):
        self.model.default = held = HeldReply(forward())
        racers = [self.spawn("propose") for _ in range(8)]
        wait_for(lambda: sum(racer.poll() is not None for racer in racers) == 7)
        self.assertIsNone(self.status()["pending"])
        held.released.set()
        self.assertEqual(sorted(finish(racer).code for racer in racers), [0] + [4] * 7)
        self.assertEqual(len(self.model.requests), 1)

    def test_eight_approvals_run_one(self):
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

    def test_a_full_disk_is_found_before_the_model_is_paid(self):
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

    def test_anything_else_is_unknown_until_resolved(self):
        self.assert_fails(self.cli("resolve", "ran"), 4, "nothing to resolve")
        self.assert_fails(self.cli("approve", SECOND_UNIT="breaks"), 5, "layer mine: hook step", "resolve")
        self.assertIn("in doubt: forward 1", self.ok("status").out)
        for verb in ("propose", "approve", "deny", "reset"):
            self.assert_fails(self.cli(verb), 5, self.item["id"])
        self.ok("resolve", "ran")
        self.assertEqual((self.pose(), self.state()["crossed"]), ((0, 2, "N"), [[0, 1], [0, 2]]))
        self.assertEqual((self.files()["effects"].split(), len(self.events("resolved"))), ([b"0", b"1"], 1))

    def test_a_failure_after_the_last_unit_never_leaves_a_lasting_doubt(self):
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
