"""Many clients poll the page's server while the command line works. Linux only: it reads /proc."""

import argparse
import http.client
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import ROOT, ScriptedModel, clean_environment, completion, print_table
from bot import Bot

TOKEN = "a-token-for-the-benchmark"
POLL_SECONDS = 0.4  # as the page does


def poll(port: int, until: float) -> list[float | None]:
    """How long each request took, or None for an error."""
    times: list[float | None] = []
    version = ""
    while (began := time.monotonic()) < until:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
        try:
            connection.request("GET", f"/api/ui/view?since={version}", headers={"Authorization": f"Bearer {TOKEN}"})
            response = connection.getresponse()
            version = json.load(response).get("version")
            times.append(time.monotonic() - began if version else None)
        except (OSError, http.client.HTTPException):
            times.append(None)
        connection.close()
        time.sleep(POLL_SECONDS)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, ScriptedModel(lambda _: completion('{"cmd":"left"}')) as model:
        env = clean_environment(MIRROR_BASE_URL=model.url, MIRROR_HOME=home, MIRROR_WEB_TOKEN=TOKEN)
        command = [sys.executable, str(ROOT / "mirror.py"), "serve", "--port", "0"]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server, Bot(env=env) as bot:
            try:
                assert server.stdout
                port, until = (
                    int(re.findall(r":(\d+)/", server.stdout.readline())[0]),
                    time.monotonic() + options.seconds,
                )
                with ThreadPoolExecutor(options.clients) as pool:
                    clients = [pool.submit(poll, port, until) for _ in range(options.clients)]
                    while time.monotonic() < until:
                        bot.approve(bot.propose()["pending"]["id"])
                        time.sleep(1)
                peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0]) / 1024
            finally:
                server.terminate()
    every = [seconds for client in clients for seconds in client.result()]
    good = sorted(seconds * 1000 for seconds in every if seconds is not None)
    row = [
        options.clients,
        len(every),
        len(every) - len(good),
        f"{statistics.median(good):.0f}",
        f"{good[-1]:.0f}",
        f"{peak:.0f}",
    ]
    print_table(["Clients", "Requests", "Errors", "Median ms", "Slowest ms", "Peak MiB"], [row])


if __name__ == "__main__":
    main()
