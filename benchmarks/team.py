"""Time four delegated tasks on the page's server against one after another, and the inbox as it grows."""

import argparse
import http.client
import json
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.harness import ROOT, ScriptedModel, clean_environment, completion, measure, print_table
from layers.team import agents
from layers.web.server import Server
from mirrorbot import Bot, Json

TOKEN, TASKS, STEPS = "a-token-for-the-benchmark", 4, 3


@contextmanager
def team(latency: float) -> Iterator[tuple[Bot, dict[str, str]]]:
    """A worker notes a plan twice, and then closes."""

    def answer(request: Json) -> Json:
        time.sleep(latency)
        steps = sum(message["role"] == "assistant" for message in request["messages"])
        return completion(json.dumps({"cmd": "plan" if steps < STEPS - 1 else "done", "text": "Fine."}), 1000)

    with tempfile.TemporaryDirectory() as folder, ScriptedModel(answer) as model:
        settings = {"MIRROR_HOME": folder, "MIRROR_BASE_URL": model.url, "MIRROR_WEB_TOKEN": TOKEN, "HOME": folder}
        with Bot(env=(env := clean_environment(MIRROR_ROBOT="off", **settings)), via="page") as bot:
            yield bot, env


def delegated(latency: float, at_once: int) -> float:
    """The seconds from the first approval to the last worker's closing. The approver decides at once."""
    with team(latency) as (bot, _env), Server(bot, "127.0.0.1", 0, []) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        bot.call("agents", action="create", name="ann")
        seconds = 0.0
        for _turn in range(TASKS // at_once):
            bot.call("task", text="Share it out")
            calls = [{"cmd": "delegate", "task": "Do a part"}] * at_once
            seconds += _through_the_page(bot, server.port, bot.offer({"cmd": "batch", "calls": calls})["pending"]["id"])
            _until(lambda: not server.asking.is_under_way)
            if bot.status()["pending"]:
                bot.deny()
        server.shutdown()
        return seconds


def _through_the_page(bot: Bot, port: int, id: str) -> float:
    def approve(id: str) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("POST", "/api/ui/approve", json.dumps({"id": id}), {"Authorization": f"Bearer {TOKEN}"})
        if (response := connection.getresponse()).status != 200:
            raise SystemExit(response.read())

    def workers_items() -> list[Json]:
        return [item for item in bot.inbox()["inbox"] if item.get("for")]

    began, left = time.perf_counter(), len(bot.status()["pending"]["calls"]) * STEPS
    approve(id)
    for _ in range(left):
        _until(workers_items)
        approve(workers_items()[0]["id"])
    seconds = time.perf_counter() - began
    if any(task["state"] != "done" for task in bot.call("tasks")["tasks"][1:]):
        raise SystemExit("a worker has not closed")
    return seconds


def _until(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.01)


def inbox_seconds(count: int) -> float:
    """Of the whole command. Each item is another agent's."""
    with team(0) as (bot, env):
        for number in range(count):
            bot.read(partial(agents.create, name=f"a{number}", about=""))
            bot.as_agent(f"a{number}").offer({"cmd": "remember", "text": "A fact."})
        if len(bot.inbox()["inbox"]) != count:
            raise SystemExit("the inbox lacks an item")
        command: list[str | Path] = [sys.executable, ROOT / "mirror.py", "inbox"]
        return statistics.median(measure(command, env, Path(bot.home)).seconds for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=1, help="in seconds")
    parser.add_argument("--items", type=int, default=100, help="the inbox is timed at ten times that too")
    arguments = parser.parse_args()
    pairs = (
        ("Four tasks: in turn, side by side", [delegated(arguments.latency, at_once) for at_once in (1, TASKS)]),
        (f"`inbox`: {arguments.items} items, ten times as many", [inbox_seconds(arguments.items * n) for n in (1, 10)]),
    )
    print_table(
        ["Measure", "First", "Second", "Ratio"],
        ([name, f"{first:.2f} s", f"{second:.2f} s", f"{second / first:.2f}"] for name, (first, second) in pairs),
    )


if __name__ == "__main__":
    main()
