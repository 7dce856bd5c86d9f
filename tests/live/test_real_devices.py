"""The two example devices: the firmware under MicroPython, and MiniGrid."""

import os
import pty
import random
import subprocess
import threading
import tty

from live_support import Case, RealModelCase
from minigrid.utils.baby_ai_bot import BabyAIBot
from support import LEFT, RIGHT, ROOT, STOP, finish, forward, wait_for

from examples.device import minigrid_device
from mirrorbot.lib.errors import Failed

FAKE_MACHINE = """
import os
class Pin:
    IN = OUT = PULL_UP = 0
    def __init__(self, number, *_): self.number = number
    def value(self, level=None):
        if level is None: return "bump" not in os.listdir()
        with open("pins", "a") as log: log.write("%d" % level + ("\\n" if self.number == 5 else ""))
"""
LEVELS = (
    "MiniGrid-Empty-Random-6x6-v0",
    "MiniGrid-DoorKey-8x8-v0",
    "MiniGrid-FourRooms-v0",
    "MiniGrid-LavaGapS7-v0",
    "BabyAI-PickupLoc-v0",
)


class Firmware(Case):
    layers = "device"

    def setUp(self):
        super().setUp()
        self.write("machine.py", FAKE_MACHINE)
        self.write(
            "main.py", (ROOT / "examples/device/rover.py").read_text().replace("CELL_MS = 400", "CELL_MS = 1500")
        )
        board_end, our_end = pty.openpty()
        self.line = our_end
        tty.setraw(our_end)
        board = subprocess.Popen(["micropython", "main.py"], cwd=self.folder, stdin=board_end, stdout=board_end)
        self.addCleanup(lambda: (board.kill(), board.wait(), os.close(board_end), os.close(our_end)))
        os.environ["MIRROR_DEVICE"] = f"serial:{os.ttyname(our_end)}"

    def pins(self):
        return (self.folder / "pins").read_text().split()

    def test_the_motors_follow_approved_moves(self):
        self.do(forward(), LEFT, RIGHT)
        self.assertEqual(self.pins(), ["0000", "1010", "0000", "0110", "0000", "1001", "0000"])
        self.write("bump", "")
        self.assertIn("bumper", self.do(forward(3))["result"])
        self.assertEqual((self.pose(), len(self.pins())), ((0, 1, "N"), 7))

    def test_the_motors_stop_on_time_whatever_arrives(self):
        self.do(LEFT)
        flood = b'{"id":"h","cmd":"hello"}\n' * 2000  # nobody reads the replies
        for count, noise in enumerate((b"\xf0", b'\n{"id":"","cmd":"left"}\n{"id":[],"cmd":[]}\n', flood), 1):
            os.write(self.line, b'\n\xff{"id":"a.0","cmd":"left"}\n')
            wait_for(lambda count=count: len(self.pins()) == 2 + 2 * count)
            threading.Thread(target=os.write, args=(self.line, noise), daemon=True).start()
            wait_for(lambda count=count: self.pins()[2 + 2 * count :] == ["0000"], seconds=3)

    def test_halt_is_read_during_a_move(self):
        self.propose(forward(3))
        runner = self.spawn("approve")
        wait_for(lambda: "1010" in self.pins())
        self.ok("halt")
        self.assert_fails(finish(runner), 1, "halted", "stopped part-way")
        self.assertEqual(self.pins(), ["0000", "1010", "0000"])


class MiniGridCase(Case):
    layers = "functions,token_budget,steer,device"

    def start(self, name, seed):
        self.new_home()
        level = minigrid_device.Level(name, seed)
        server = minigrid_device.Server(level, 0)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        os.environ["MIRROR_DEVICE"] = f"tcp://127.0.0.1:{server.server_address[1]}"
        self.world = level.world
        self.origin = tuple(self.world.agent_pos), self.world.agent_dir
        return level

    def their_pose(self):
        """MiniGrid's own pose, turned so that its start is (0, 0) facing N."""
        (x0, y0), start = self.origin
        right, down = self.world.agent_pos[0] - x0, self.world.agent_pos[1] - y0
        ahead_x, ahead_y = ((1, 0), (0, 1), (-1, 0), (0, -1))[start]
        heading = "NESW"[(self.world.agent_dir - start) % 4]
        return down * ahead_x - right * ahead_y, right * ahead_x + down * ahead_y, heading


class MiniGrid(MiniGridCase):
    def test_the_poses_match_after_each_of_a_thousand_commands(self):
        chance = random.Random(9)
        commands = [
            LEFT,
            RIGHT,
            STOP,
            *map(forward, (1, 2, 3)),
            *({"cmd": name} for name in ("pickup", "drop", "toggle")),
        ]
        for name in LEVELS:
            level = None
            for number in range(200):
                if level is None or level.over:
                    level, bot = self.start(name, number), self.bot()
                self.model.will_say(chance.choice(commands))
                try:
                    bot.approve(bot.propose()["pending"]["id"])
                except Failed:
                    self.assertTrue(level.over)
                self.assertEqual(self.pose(), self.their_pose(), (name, number))

    def test_the_bundled_solver_finishes_a_babyai_level_through_the_gate(self):
        level = self.start("BabyAI-UnlockPickup-v0", 1)
        solver = BabyAIBot(self.world)

        def next_command(body):
            action = solver.replan().name
            return forward() if action == "forward" else {"cmd": action}

        for _ in range(100):
            if (report := self.do(next_command))["goal_reached"]:
                break
        self.assertTrue(level.solved and report["goal_reached"])
        self.assertIn(self.world.mission, self.model.last_prompt)
        self.assertIn("toggle", {line["cmd"] for line in self.events("approved")})

    def test_the_example_runs_as_a_program(self):
        process = self.spawn("--port", 0, program="examples/device/minigrid_device.py")
        os.environ["MIRROR_DEVICE"] = (
            next(line for line in process.stdout if "export" in line).strip().partition("=")[2]
        )
        self.assertIn("just ahead", self.do(LEFT)["device"]["see"])


class RealModel(MiniGridCase, RealModelCase):
    layers = "stuck_fix,device"

    def test_a_real_model_moves_the_agent(self):
        self.start("MiniGrid-Empty-8x8-v0", 0)
        poses = set()
        for _ in range(8):
            self.ok("approve", self.propose_until_valid()["id"])
            self.assertEqual(self.pose(), self.their_pose())
            poses.add(self.pose())
        self.assertNotEqual(poses, {(0, 0, "N")})
