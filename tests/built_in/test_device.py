"""Moving a device and halting it, with a fake device on a real socket or pseudo-terminal."""

import json
import os
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
import unittest
from unittest import mock
from urllib.parse import urlencode

from fake_device import ANSWER_THEN_CUT, CUT, SILENCE, FakeDevice
from support import LEFT, RIGHT, ROOT, Case, batch, finish, forward, posix_only, talk, thorough, wait_for
from web_support import TOKEN, WebCase

from mirrorbot import Failed

TOUR = {"cmd": "tour"}  # a function that `plug_in` saves
TCGETS2 = 0x802C542A  # the ioctl with which Linux reads a serial port's settings


class DeviceCase(Case):
    layers = "functions,stuck_fix,steer,web,device"

    def setUp(self):
        super().setUp()
        self.plug_in()

    def plug_in(self):
        self.device = FakeDevice(self)
        os.environ["MIRROR_DEVICE"] = self.device.on_tcp()
        functions = {"tour": {"steps": [forward(2), RIGHT], "repeat": 2}}
        (self.home / "functions.json").write_text(json.dumps({"format": 1, "functions": functions}))

    def address_by_name(self):
        return os.environ["MIRROR_DEVICE"].replace("127.0.0.1", "localhost")


class Moving(DeviceCase):
    def test_with_no_device_set_the_layer_changes_nothing(self):
        del os.environ["MIRROR_DEVICE"]
        os.environ["MIRROR_LAYERS"] = "device"
        self.assertEqual(self.bot().request(), self.bot(env={**os.environ, "MIRROR_LAYERS": "none"}).request())
        self.assertNotIn("device", {**self.do(forward()), **self.state()})

    def test_units_go_one_at_a_time_and_the_pose_follows_the_device(self):
        item = self.propose(TOUR)
        self.assertIn("on the real device rover at tcp://", item["text"])
        self.assertEqual([request["cmd"] for request in self.device.requests], ["hello"])
        self.ok("approve")
        sent = [forward(), forward(), RIGHT] * 2
        self.assertEqual(self.device.units, [{"id": f"{item['id']}.{at}", **unit} for at, unit in enumerate(sent)])
        self.assertEqual(self.pose(), (2, 2, "S"))

    def test_a_blocked_robot_does_not_drive_on(self):
        os.environ["MIRROR_LAYERS"] += ",batch"
        self.ok("task", "Go.")
        for command, blocked in ((batch(forward(2), RIGHT, talk("done")), 1), (TOUR, 2), (batch(LEFT, forward()), 0)):
            self.device.requests.clear()
            self.device.script = {blocked: {"moved": False}}
            self.propose(command)
            self.assert_fails(self.cli("approve"), 1, "the device could not ")
            self.assertEqual((len(self.device.units), self.status()["task"]["outcome"]), (blocked + 1, None))
        self.assertRegex(self.conversation(), r"could not move forward.*moved 1 of 2, now at \(0, 1\)")
        self.device.requests.clear()
        self.device.script = {1: {"moved": False}}
        self.assertIn("so the move ended there", self.do(forward(3))["result"])
        self.assertIn("moved 1 of 3", self.conversation())

    def test_a_move_that_is_cut_off_part_way_reports_how_many_units_ran(self):
        self.ok("task", "Go.")
        self.device.script = {2: CUT, 3: CUT}
        self.propose(forward(3))
        for ran in (self.cli("approve"), self.cli("propose"), self.cli("status")):
            self.assertIn("forward 1 (unit 3 of 3)", ran.err + ran.out)
        said = "moved 2 of 3, now at (0, 2) facing N"
        self.assertIn(said, self.ok("resolve", "not-ran").out)
        self.assertIn(said, self.conversation())
        self.propose(forward(2))
        self.cli("approve")
        self.assertIn("moved 1 of 2", self.ok("resolve", "ran", "--json").json["last"]["calls"][0]["output"])

    def test_a_reset_says_where_the_robot_must_be_put(self):
        self.assertNotIn("put it", self.ok("reset").out)
        self.do(forward(2))
        self.assertIn("last at (0, 2) facing N; put it at (0, 0) facing N", self.ok("reset", MIRROR_DEVICE="").out)

    def test_an_error_ends_the_item_with_its_progress(self):
        self.device.script = {1: {"ok": False, "error": "stalled\x1b"}}
        self.propose(TOUR)
        self.assert_fails(self.cli("approve"), 1, "stalled\\u001b")
        self.assertEqual((self.pose(), len(self.device.units), self.status()["pending"]), ((0, 1, "N"), 2, None))

    def test_an_unreachable_device_spends_nothing_and_leaves_the_item_pending(self):
        item = self.propose(LEFT)
        self.device.unplug()
        self.assert_fails(self.cli("approve"), 1, "cannot reach")
        self.ok("deny", item["id"])
        self.assert_fails(self.cli("propose"), 1, "cannot reach")
        self.assertEqual(len(self.model.requests), 1)

    def test_a_malformed_address_is_refused_before_any_model_call(self):
        for bad in ("/dev/ttyUSB0", "tcp://host", "serial:", "serial:x?speed=1", "exec:", "exec:'"):
            self.assert_fails(self.cli("propose", MIRROR_DEVICE=bad), 2, "MIRROR_DEVICE must be")
        self.assertEqual(self.model.requests, [])

    def test_silence_or_a_garbled_reply_is_unknown_and_a_stop_follows(self):
        for count, plan in enumerate((SILENCE, {"moved": "perhaps"}), 1):
            self.device.script[count - 1] = plan
            self.propose(forward(3))
            self.assert_fails(self.cli("approve", MIRROR_DEVICE_TIMEOUT="0.4"), 5, "acknowledged stop")
            self.ok("resolve", "ran")
            self.assertEqual(
                (len(self.device.units), len(self.device.stops), self.pose()), (count, count, (0, count, "N"))
            )

    def test_cutting_the_link_at_any_point_never_repeats_a_unit(self):
        poses = [(0, 1, "N"), (0, 2, "N"), (0, 2, "E"), (1, 2, "E"), (2, 2, "E"), (2, 2, "S")]
        for at, pose in enumerate(poses):
            for fault in (CUT, ANSWER_THEN_CUT):
                self.new_home()
                self.plug_in()
                self.device.script = {at: fault}
                self.propose(TOUR)
                code = self.cli("approve").code
                self.assertEqual(self.cli("approve").code, 5 if code == 5 else 4)
                self.assertTrue(code == 5 or fault == ANSWER_THEN_CUT)
                self.cli("resolve", "ran" if fault == CUT else "not-ran")
                self.assertEqual((len(self.device.units), self.pose()), (at + 1, pose))

    def test_it_runs_only_on_the_device_that_was_shown(self):
        self.propose(LEFT)
        self.assert_fails(self.cli("approve", MIRROR_DEVICE=""), 4, "now names no device")
        self.device.hello = {"name": "crane"}
        self.assert_fails(self.cli("approve"), 4, "crane")
        self.ok("deny")
        self.propose(LEFT, MIRROR_DEVICE="")
        self.assert_fails(self.cli("approve"), 4, "proposed for no device")
        self.assertEqual(self.device.units, [])

    def test_the_hidden_grid_is_a_fence(self):
        os.environ["MIRROR_LAYERS"] = "all"
        self.assertRegex(self.propose(forward(3))["text"], r"fence will shorten.*\(0, 2\).*MIRROR_LAYERS")
        self.ok("approve")
        self.assertEqual(len(self.device.units), 2)
        self.assertNotIn("fence", self.propose(LEFT)["text"])

    def test_a_device_can_add_commands_set_the_goal_and_say_what_it_sees(self):
        self.device.hello.update(commands=["pickup", "done", "left", 7], goal="Get the key", see="x" * 5000)
        self.device.script = {0: {"moved": False}, 1: {"see": "a key", "done": True}}
        self.do(forward())
        self.assertEqual((len(self.model.last_view["see"]), self.model.last_prompt[-11:]), (1000, "Get the key"))
        self.assertEqual([self.try_propose(bad).code for bad in ({"cmd": "pickup", "n": 1}, forward())], [3, 3])
        report = self.do({"cmd": "pickup"})
        self.assertTrue(report["goal_reached"] and report["result"].endswith("sees: a key\ngoal reached"))
        del self.device.hello["see"]
        self.ok("task", "Rest")
        self.propose(forward())
        self.assertEqual((self.model.last_view["see"], self.model.last_prompt[-4:]), ("a key", "Rest"))


class Links(DeviceCase):
    @posix_only
    def test_a_serial_board_that_resets_is_waited_for_and_has_one_holder(self):
        self.patch(mock.patch("layers.device.wire.REPEAT_SECONDS", 0.05))
        os.environ["MIRROR_DEVICE"] = self.device.on_serial()
        self.device.deaf_for = 2
        with self.bot() as bot:
            bot.approve(bot.offer(forward(2))["pending"]["id"])
            self.assert_fails(self.cli("propose"), 1, "another process holds it")
        self.assertEqual((self.pose(), len(self.device.units)), ((0, 2, "N"), 2))

    @posix_only
    def test_a_file_that_is_not_a_serial_port_is_refused(self):
        self.assert_fails(
            self.cli("propose", MIRROR_DEVICE=f"serial:{self.write('plain', '')}"), 1, "not a serial port"
        )

    @unittest.skipUnless(sys.platform == "linux", "reads the speed back as Linux keeps it")
    def test_a_non_standard_baud_rate_is_set(self):
        import fcntl

        address = self.device.on_serial()
        os.environ["MIRROR_DEVICE"] = address.replace("9600", "250000")
        self.assertEqual(self.do(forward())["position"], [0, 1])
        with open(os.open(address.removeprefix("serial:").partition("?")[0], os.O_NOCTTY), "rb") as port:
            input_and_output_speed = struct.unpack("36x2I", fcntl.ioctl(port, TCGETS2, bytes(44)))
        self.assertEqual(input_and_output_speed, (250000, 250000))

    @posix_only
    def test_a_tcp_device_serves_one_home_at_a_time(self):
        other = {"MIRROR_HOME": str(self.folder / "other"), "MIRROR_DEVICE": self.address_by_name()}
        self.propose(LEFT, **other)
        with self.bot() as bot:
            bot.approve(bot.offer(forward())["pending"]["id"])
            self.assert_fails(self.cli("approve", **other), 1, "another process holds it", str(self.home))
            self.do(RIGHT)  # the same home's commands take turns by its lock
        self.ok("approve", **other)
        self.assertEqual([unit["cmd"] for unit in self.device.units], ["forward", "right", "left"])

    def test_the_agents_of_a_home_share_its_tcp_device(self):
        os.environ["MIRROR_LAYERS"] += ",team"
        self.ok("agents", "create", "ann")
        with self.bot() as bot:
            bot.approve(bot.offer(forward())["pending"]["id"])
            self.ok("approve", bot.as_agent("ann").offer(RIGHT)["pending"]["id"])
        self.assertEqual([unit["cmd"] for unit in self.device.units], ["forward", "right"])

    @posix_only
    def test_a_tcp_device_works_even_if_the_users_config_folder_cannot_be_made(self):
        item = self.propose(LEFT, XDG_CONFIG_HOME=str(self.write("not a folder", "")))
        self.assertIn("on the real device rover", item["text"])

    @posix_only
    def test_a_program_gets_no_shell_and_no_key(self):
        program = self.write(
            "my device.py",
            "import json, os, sys\nfor line in sys.stdin: print(json.dumps({'id': json.loads(line)['id'], 'ok': True,"
            " 'see': f\"{sys.argv[1]} {'XAI_API_KEY' in os.environ}\"}), flush=True)",
        )
        os.environ.update(MIRROR_DEVICE=f"exec:{shlex.join([sys.executable, str(program)])} $HOME", XAI_API_KEY="key")
        self.assertEqual(self.do(forward())["device"]["see"], "$HOME False")
        program.write_text("raise SystemExit('no motors')")
        self.assert_fails(self.cli("propose"), 1, "no motors")


class Halting(DeviceCase, WebCase):
    def start_tour(self, **env):
        """Approve the tour in another process, and return that process once the device is holding its second unit."""
        self.release = self.device.script[1] = threading.Event()
        self.propose(TOUR)
        runner = self.spawn("approve", **env)
        wait_for(lambda: len(self.device.units) == 2)
        return runner

    def assert_halted(self, runner):
        """Let the second unit of the tour finish, and assert that no third one is sent."""
        wait_for(lambda: self.device.stops)
        self.release.set()
        self.assert_fails(finish(runner), 1, "halted")
        self.assertEqual((len(self.device.units), self.pose(), self.status()["unknown"]), (2, (0, 2, "N"), None))

    def test_from_a_terminal_that_knows_no_device(self):
        runner = self.start_tour()
        self.assertIn("acknowledged", self.ok("halt", MIRROR_DEVICE="", MIRROR_DEVICE_TIMEOUT="bad").out)
        self.assert_halted(runner)

    def test_from_another_folder_even_with_layers_that_do_not_load(self):
        for device in (os.environ["MIRROR_DEVICE"], ""):
            self.device.requests.clear()
            self.ok("reset")
            runner = self.start_tour()
            self.ok("halt", "--home", self.folder, MIRROR_DEVICE=device, MIRROR_LAYERS="all,./absent.py")
            self.assert_halted(runner)

    def test_a_stop_acknowledged_after_the_move_is_still_reported(self):
        self.device.stop = late = threading.Event()
        runner = self.start_tour()
        halting = self.spawn("halt", MIRROR_DEVICE="")
        wait_for(lambda: self.device.stops)
        self.release.set()
        wait_for(lambda: self.status()["running"] is None)
        late.set()
        self.assertEqual((finish(halting).code, finish(runner).code), (0, 1))

    @posix_only
    def test_it_reaches_the_named_device_while_a_process_holds_another_or_is_suspended(self):
        runner, other = self.start_tour(), FakeDevice(self)
        self.ok("halt", MIRROR_DEVICE=other.on_tcp())
        runner.send_signal(signal.SIGSTOP)
        self.ok("halt")
        runner.send_signal(signal.SIGCONT)
        self.assertEqual((len(other.stops), len(self.device.stops) > 1), (1, True))
        self.assert_halted(runner)

    @posix_only
    @thorough
    def test_no_unit_follows_a_halt_wherever_the_holder_was_suspended(self):
        """The holder is the process that has the link to the device.

        Its handling of a halt is slowed here, as it may be after it resumes, so only the latch file can stop it.
        """
        for place in ("wire.Wire.reply_to", "links.Tcp.write"):  # the second comes after its last check for a halt
            self.new_home()
            self.plug_in()
            self.add_layer(f"""
                import os, signal, time
                from layers.device import links, session, wire
                def _suspending(real):
                    def suspend_at_the_second_unit(self, what, *rest):
                        if ".1" in str(what if rest else bytes(what)):
                            os.kill(os.getpid(), signal.SIGSTOP)
                        return real(self, what, *rest)
                    return suspend_at_the_second_unit
                if os.environ.get("HOLDER"):
                    {place} = _suspending({place})
                    session.Session.halt = lambda self: time.sleep(0.2)
            """)
            self.propose(TOUR)
            runner = self.spawn("approve", HOLDER="1", MIRROR_DEVICE_TIMEOUT="0.5")
            os.waitpid(runner.pid, os.WUNTRACED)
            self.ok("halt", "--home", self.folder, MIRROR_DEVICE=self.address_by_name())
            before = len(self.device.units)
            runner.send_signal(signal.SIGCONT)
            self.assertEqual((finish(runner).code in (1, 5), len(self.device.units)), (True, before), place)

    @posix_only
    def test_it_fails_if_a_suspended_process_has_lost_its_latch_file(self):
        self.patch(mock.patch("layers.device.halting.WAKING_SECONDS", 0.05))
        runner = self.start_tour()
        runner.send_signal(signal.SIGSTOP)
        os.waitpid(runner.pid, os.WUNTRACED)
        next(self.home.glob("*.latch")).unlink()
        self.assert_fails(self.cli("halt"), 1, "suspended process")
        self.assertEqual(len(self.device.stops), 1)

    def test_an_approval_that_was_still_starting_sends_nothing(self):
        item, starting = self.propose(TOUR), self.bot(via="cli")
        self.ok("local", "halt", MIRROR_LAYERS="./absent.py")
        self.assertRaisesRegex(Failed, "halted", starting.approve)
        self.assertEqual((self.device.units, self.status()["pending"]), ([], item))

    @posix_only
    def test_from_a_deleted_folder(self):
        runner, gone = self.start_tour(), self.folder / "gone"
        gone.mkdir()
        env = {**os.environ, "MIRROR_HOME": "", "MIRROR_DEVICE": ""}
        script = 'rmdir "$PWD"; "$0" "$1" status; "$0" "$1" halt'
        ran = subprocess.run(
            ["sh", "-c", script, sys.executable, ROOT / "mirror.py"], cwd=gone, env=env, capture_output=True
        )
        self.assertEqual((ran.returncode, b"folder has been deleted" in ran.stderr), (0, True))
        self.assert_halted(runner)

    def test_whatever_the_layers_the_flags_and_the_settings(self):
        clash = self.write("clash.py", "def cli(): return [('status', '', {}, print)]")
        for count, (flags, env) in enumerate(
            [
                ([], {"MIRROR_LAYERS": "none"}),
                ([], {"MIRROR_LAYERS": f"all,{clash}"}),
                (["--now", "--home", ""], {"MIRROR_DEVICE_TIMEOUT": "soon"}),
            ],
            1,
        ):
            self.assertIn("acknowledged", self.ok("halt", *flags, **env).out)
            self.bot(env={**os.environ, **env}, warn=str).call("halt")
            self.assertEqual(len(self.device.stops), 2 * count)
        self.ok("halt", "--help")
        self.assertEqual(len(self.device.stops), 6)

    def test_it_brakes_and_then_runs_a_users_verb_of_that_name(self):
        self.add_layer("def cli(): return [('halt', '', {'--how': {}}, lambda bot, how=None: f'mine, {how}')]")
        self.assertRegex(self.ok("halt", "--how", "hard").out, "^halted: .*\nmine, hard\n$")
        self.assertRegex(self.bot().call("halt")["result"], "^halted: .*\nmine, None$")
        self.assertEqual((self.ok("halt", MIRROR_DEVICE="").out, len(self.device.stops)), ("mine, None\n", 2))

    @posix_only
    @thorough
    def test_from_a_server_whose_code_was_deleted_and_that_has_many_idle_connections(self):
        copy = self.folder / "copy"
        for name in ("mirrorbot", "layers"):
            shutil.copytree(ROOT / name, copy / name)
        shutil.copy2(ROOT / "bot.py", copy)
        limit = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))\n"
        program = self.write("copy/mirror.py", limit + (ROOT / "mirror.py").read_text())
        server = self.spawn("serve", "--port", 0, program=program, MIRROR_WEB_TOKEN=TOKEN)
        self.port = int(server.stdout.readline().split(":")[2].partition("/")[0])
        shutil.rmtree(copy)
        runner = self.start_tour()
        for _ in range(260):
            self.addCleanup(socket.create_connection(("127.0.0.1", self.port)).close)
        self.assertEqual((self.request("/api/halt", {}).status, self.request("/app.js").status), (200, 200))
        self.assert_halted(runner)

    @posix_only
    def test_by_ctrl_c(self):
        runner = self.start_tour()
        runner.send_signal(signal.SIGINT)
        self.assert_halted(runner)

    def test_a_batch_names_the_device_once_numbers_its_units_across_calls_and_is_halted(self):
        os.environ.update(MIRROR_LAYERS=f"{self.layers},batch", MIRROR_GOAL="Go.")
        self.device.hello["commands"] = ["beep"]
        release = self.device.script[2] = threading.Event()
        item = self.propose(batch({"cmd": "beep"}, forward(), forward(2), LEFT))
        self.assertRegex(item["text"], r"^4 calls.*cannot be undone[^@]*! left\non the real device rover at \S+$")
        runner = self.spawn("approve")
        wait_for(lambda: len(self.device.units) == 3)
        self.ok("halt", "--home", self.folder)
        release.set()
        self.assert_fails(finish(runner), 1, "call 3", "halted")
        self.assertEqual(
            ([unit["id"][-2:] for unit in self.device.units], self.pose()), ([".0", ".1", ".2"], (0, 2, "N"))
        )

    def test_a_turn_that_the_device_completes_is_done_and_its_item_stopped(self):
        os.environ.update(MIRROR_LAYERS=f"{self.layers},batch", MIRROR_GOAL="Go.")
        self.serve()
        for command, outcomes in ((LEFT, ["done"]), (batch(LEFT, forward()), ["done", "not-run"])):
            self.device.requests.clear()
            release = self.device.script[0] = threading.Event()
            self.propose(command)
            runner = self.spawn("approve")
            wait_for(lambda: self.device.units)
            self.ok("halt")
            release.set()
            self.assert_fails(finish(runner), 1, "halted")
            last = self.status()["last"]
            self.assertEqual((last["outcome"], [call["outcome"] for call in last["calls"]]), ("stopped", outcomes))
            name = self.request("/api/ui/view").json["view"]["thread"][-1]["name"]
            entries = self.request(f"/api/ui/entries?{urlencode({'name': name})}").json["entries"]
            self.assertEqual(entries[name]["state"], "stopped")

    def test_a_stop_that_is_not_acknowledged_stays_in_the_status_until_a_person_clears_it(self):
        for home, clear in ((self.home, "confirm-stop"), (self.folder, "halt")):
            self.device.stop = SILENCE
            self.assert_fails(self.cli("halt", "--home", home, MIRROR_DEVICE_TIMEOUT="0.1"), 1, "not acknowledged")
            self.device.stop = {}
            self.assertIn("WARNING: a stop has not been acknowledged", self.propose(LEFT)["text"])
            self.assertIn("did not acknowledge the stop", self.ok("reset", "--json").json["notice"])
            self.ok(clear)
            self.assertNotIn("notice", self.status())

    def test_from_the_page(self):
        runner = self.start_tour()
        self.serve()
        self.assertEqual(self.request("/api/halt", {}).status, 200)
        self.assert_halted(runner)

    @thorough
    def test_a_unit_that_is_never_acknowledged_stays_unknown(self):
        self.device.stop = SILENCE
        runner = self.start_tour(MIRROR_DEVICE_TIMEOUT="0.5")
        self.assert_fails(self.cli("halt", MIRROR_DEVICE_TIMEOUT="0.5"), 1, "not acknowledged")
        self.assertEqual((finish(runner).code, len(self.device.units)), (5, 2))

    def test_before_the_first_unit_the_item_stays_pending(self):
        item = self.propose(TOUR)
        self.device.hello = greeting = threading.Event()
        self.change_the_database("UPDATE events SET bulk = json_replace(bulk, '$.record.device.name', '')")
        runner = self.spawn("approve")
        wait_for(lambda: len(self.device.requests) == 2)
        self.ok("halt")
        greeting.set()
        self.assert_fails(finish(runner), 1, "halted")
        self.assertEqual((self.device.units, self.status()["pending"]["id"]), ([], item["id"]))

    def test_with_nothing_running_it_opens_the_link_and_needs_no_state(self):
        self.propose(LEFT)
        before = self.files()
        self.ok("halt")
        self.assertEqual(
            (self.files(), [each["cmd"] for each in self.device.requests[1:]]), (before, ["hello", "stop"])
        )
        self.database.write_text("{" * 200)
        self.ok("halt")
        self.assert_fails(self.cli("halt", MIRROR_DEVICE=""), 2, "MIRROR_DEVICE")

    def test_an_old_halt_does_not_stop_a_later_approval(self):
        bot = self.bot()
        item = bot.offer(forward())["pending"]
        self.ok("halt")
        self.assertEqual(bot.approve(item["id"])["position"], [0, 1])
