"""Run small jobs on a real model, with everything approved. It needs Linux, bubblewrap and git."""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import ROOT, has_a_network, leave_the_network, print_table, unpack_the_release
from benchmarks.jobs.real import agents
from benchmarks.jobs.real.agents import Agent, Relay
from benchmarks.jobs.real.cases import HELD_OUT, TUNING, Case
from mirrorbot.lib import providers
from mirrorbot.model import ollama

AGENTS = ("v0.16.1", "json", "tools", "draft", "pi")


def attempts(name: str, agent: Agent, cases: Sequence[Case], relay: Relay, scratch: Path) -> Iterator[list[object]]:
    """Each job gets the same paths, so that the server need not read an agent's system prompt again."""
    folder, home = scratch / "work", scratch / "home"
    for case in cases:
        for each in (folder, home):
            shutil.rmtree(each, ignore_errors=True)
            each.mkdir()
        case.lay_out(folder)
        relay.requests, began = [], time.monotonic()
        words = agent(case.task, folder, home, relay)
        conversation = [
            message for request in relay.requests[-1:] for message in request.get("messages") or request["input"]
        ]
        print(json.dumps({"agent": name, "job": case.name, "sent": conversation, "words": words}), file=sys.stderr)
        is_right = case.check(folder, words)
        yield [name, case.name, "yes" if is_right else "no", len(relay.requests), f"{time.monotonic() - began:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="as for `local`, such as smollm3.gguf")
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=AGENTS)
    parser.add_argument("--pi", default=shutil.which("pi"), type=Path, help="its program")
    parser.add_argument("--api", choices=providers.APIS, default=providers.CHAT, help="the route of native calls")
    parser.add_argument("--tuning", action="store_true", help="run the jobs that prompts may be tuned on")
    parser.add_argument("--only", default="", help="a part of the jobs' names")
    options = parser.parse_args()
    if "pi" in options.agents and not options.pi:
        parser.error("install pi with `npm install @mariozechner/pi-coding-agent`, and name its program with --pi")
    if has_a_network():
        with ollama.running() as server:
            server.provide(options.model)  # which may have to fetch it
    leave_the_network()
    cases = [case for case in (TUNING if options.tuning else HELD_OUT) if options.only in case.name]
    with tempfile.TemporaryDirectory() as scratch, ollama.running() as server:
        relay = Relay(server.port, server.provide(options.model))
        contenders = {
            "v0.16.1": agents.mirror_bot(unpack_the_release(Path(scratch, "release")), MIRROR_RUN="any"),
            "json": agents.mirror_bot(ROOT, MIRROR_FORMAT="schema"),
            "tools": agents.mirror_bot(ROOT, MIRROR_FORMAT="tools", MIRROR_API=options.api),
            "draft": agents.mirror_bot(ROOT, drafts=True, MIRROR_FORMAT="tools", MIRROR_API=options.api),
            "pi": agents.pi(options.pi),
        }
        rows = (row for name in options.agents for row in attempts(name, contenders[name], cases, relay, Path(scratch)))
        print_table(["Agent", "Job", "Right", "Model calls", "Seconds"], rows)


if __name__ == "__main__":
    main()
