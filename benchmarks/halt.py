"""How long `stop` takes to reach a device in mid-move, from the start of `halt` or from Ctrl-C; and a draft to end."""

import json
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import ROOT, ScriptedModel, clean_environment, completion, print_table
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


def one_halt_of_a_draft() -> float:
    """The milliseconds until its program is stopped and its review waits."""
    reply = completion(json.dumps({"cmd": "shell.run", "argv": ["sh", "-c", "touch started; sleep 60"]}))
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel(lambda body: reply) as model:
        home, folder = Path(scratch, "home"), Path(scratch, "work")
        folder.mkdir()
        env = clean_environment(
            MIRROR_HOME=str(home), MIRROR_WORKSPACE=str(folder), MIRROR_BASE_URL=model.url, XDG_CONFIG_HOME=scratch
        )
        with Bot(env=env) as bot:
            bot.approve(bot.call("draft", text="Go.")["pending"]["id"])
        with subprocess.Popen([*MIRROR, "propose"], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as runner:
            while not list(home.glob(".mirror-drafts/*/files/started")) and runner.poll() is None:
                time.sleep(0.005)
            began = time.perf_counter()
            subprocess.run([*MIRROR, "halt"], env=env, capture_output=True, check=True)
            if b"create started" not in runner.communicate()[0]:
                raise SystemExit("the draft has left no review")
        return (time.perf_counter() - began) * 1000


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # in a background job, children would ignore it
    rows = []
    for label, by_ctrl_c in (("`mirror.py halt`, start-up included", False), ("Ctrl-C", True)):
        delays, late = zip(*(one_halt(by_ctrl_c) for _ in range(ROUNDS)), strict=True)
        rows.append([label, f"{statistics.median(delays):.0f}", f"{max(delays):.0f}", sum(late)])
    ends = [one_halt_of_a_draft() for _ in range(ROUNDS)]
    rows.append(["`halt`, until a draft's review waits", f"{statistics.median(ends):.0f}", f"{max(ends):.0f}", ""])
    print_table(["Halt by", "Median ms", "Slowest ms", "Units sent after the stop"], rows)


if __name__ == "__main__":
    main()
