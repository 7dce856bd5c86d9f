"""How long `stop` takes to reach a device in mid-move, from the start of `halt` or from Ctrl-C."""

import signal
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import ROOT, clean_environment, print_table
from benchmarks.outside_device import RecordingDevice
from bot import Bot

ROUNDS = 20
UNIT_SECONDS = 0.6
MIRROR = (sys.executable, str(ROOT / "mirror.py"))


def one_halt(by_ctrl_c: bool) -> tuple[float, int]:
    """The delay in milliseconds, and the units that arrived after the stop."""
    with tempfile.TemporaryDirectory() as home, RecordingDevice(lambda _: UNIT_SECONDS) as device:
        elsewhere = clean_environment(MIRROR_HOME=home, XDG_CONFIG_HOME=home)  # so no real robot is halted
        env = {**elsewhere, "MIRROR_DEVICE": device.address}
        with Bot(env=env) as bot:
            item = bot.offer({"cmd": "forward", "n": 2})["pending"]
        with subprocess.Popen([*MIRROR, "approve", item["id"]], env=env, stderr=subprocess.DEVNULL) as runner:
            while not device.units and runner.poll() is None:
                time.sleep(0.005)
            began = time.perf_counter()
            if by_ctrl_c:
                runner.send_signal(signal.SIGINT)
            else:
                subprocess.run([*MIRROR, "halt"], env=elsewhere, capture_output=True, check=True)
        stopped = next(moment for moment, request in device.received if request["cmd"] == "stop")
        return (stopped - began) * 1000, sum(moment > stopped for moment, _ in device.received)


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # in a background job, children would ignore it
    rows = []
    for label, by_ctrl_c in (("`mirror.py halt`, start-up included", False), ("Ctrl-C", True)):
        delays, late = zip(*(one_halt(by_ctrl_c) for _ in range(ROUNDS)), strict=True)
        rows.append([label, f"{statistics.median(delays):.0f}", f"{max(delays):.0f}", sum(late)])
    print_table(["Halt by", "Median ms", "Slowest ms", "Units sent after the stop"], rows)


if __name__ == "__main__":
    main()
