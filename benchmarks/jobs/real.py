"""The workspace's three jobs on a real model, with everything approved. `--model FILE.gguf` runs it locally."""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.harness import clean_environment, print_table
from benchmarks.jobs.folders import JOBS, FolderJob, summarising
from mirrorbot import Bot, Failed, Refused
from mirrorbot.model import ollama


def attempt(work: FolderJob, settings: dict[str, str], most_calls: int) -> list[object]:
    with tempfile.TemporaryDirectory() as name:
        work.lay_out(folder := Path(name, "work"))
        places = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME"), name)
        env = clean_environment(MIRROR_WORKSPACE=str(folder), **places, **settings)
        approvals, refusals, began = 0, 0, time.monotonic()
        with Bot(env=env) as bot:
            bot.call("task", text=work.task)
            while approvals + refusals < most_calls and not bot.status()["task"]["outcome"]:
                try:
                    item = bot.propose()["pending"]
                    approvals += 1
                    ollama.say(item["text"][:1500])
                    bot.approve(item["id"])
                except (Refused, Failed) as error:
                    refusals += isinstance(error, Refused) or not bot.status()["last"]
                    replies = [each["content"] for each in bot.request()["messages"] if each["role"] == "assistant"]
                    ollama.say(f"{error.line[:400]}\n  its last command: {''.join(replies[-1:])[:600]}")
            ending = bot.status()["task"]["outcome"] or "out of calls"
        return [
            work.name,
            "yes" if work.is_done(folder) else "no",
            ending,
            approvals,
            refusals,
            f"{time.monotonic() - began:.0f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--calls", type=int, default=5, help="the most model calls for one run")
    parser.add_argument("--only", help="a word of the job's name")
    parser.add_argument("--characters", type=int, default=10_000, help="in each of the files to summarise")
    options = parser.parse_args()
    with ollama.running() as server:
        settings = {"MIRROR_BASE_URL": server.base_url, "MIRROR_MODEL": server.provide(options.model)}
        settings.update(MIRROR_TEMPERATURE="0.3", MIRROR_MAX_TOKENS="1200", MIRROR_TIMEOUT="1800")
        jobs = (*JOBS[:-1], summarising(options.characters))
        chosen = [work for work in jobs if (options.only or "").lower() in work.name.lower()]
        rows = (attempt(work, settings, options.calls) for work in chosen for _ in range(options.runs))
        print_table(["Job", "Right", "Ended with", "Approvals", "Refusals", "Seconds"], rows)


if __name__ == "__main__":
    main()
