"""One job of ten steps, beside Codex CLI, pi and opencode, with no network. It needs bubblewrap and GNU time."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import ROOT, ScriptedModel, clean_environment, leave_the_network, print_table
from mirrorbot import Json

TASK, MODEL, STEPS, FILES = "Read the first ten modules.", "gpt-6.1-sol", 10, 30
AS_A_DRAFT = f"""import sys; sys.path.insert(0, {str(ROOT)!r})
from bot import Bot
with Bot() as bot:
    bot.approve(bot.call("draft", text={TASK!r})["pending"]["id"])
    bot.propose()"""


class Run(NamedTuple):
    ms_to_the_first: float
    ms_a_step: float
    first_bytes: float
    all_bytes: float
    mib: float


def call_for(request: Json, path: str) -> Json:
    """`cat PATH`, with whichever of these tools the agent has."""
    if "tools" not in request:  # Codex has the model call its tools from a script
        script = f"text(await tools.exec_command({json.dumps({'cmd': f'cat {path}'})}))"
        return {"type": "custom_tool_call", "name": "exec", "input": script}
    by_name: dict[str, Json] = {
        "shell_run": {"argv": ["cat", path]},
        "bash": {"command": f"cat {path}"},
    }
    name, tool = next((tool["name"], tool) for tool in request["tools"] if tool.get("name") in by_name)
    arguments = {**dict.fromkeys(tool["parameters"].get("required", ()), "Read it"), **by_name[name]}
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}


def as_a_stream(item: Json) -> bytes:
    response = {"id": "r", "object": "response", "created_at": 1, "model": MODEL, "status": "in_progress", "output": []}
    usage = {"input_tokens": 20_000, "output_tokens": 20, "total_tokens": 20_020}
    empty = {key: value[:0] for key, value in item.items() if key in ("content", "arguments", "input")}
    events: list[Json] = [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, **empty}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {
            "type": "response.completed",
            "response": {**response, "status": "completed", "output": [item], "usage": usage},
        },
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()


class Script:
    """It goes on to the next file only once the request has the last one's text."""

    def __init__(self) -> None:
        self.model = ScriptedModel(self._answer)
        self.steps: list[tuple[float, int]] = []
        self.all_bytes = 0

    def _answer(self, request: Json) -> bytes | int:
        arrived, size, step = time.perf_counter(), len(self.model.last_request), len(self.steps)
        self.all_bytes += size
        words = [{"type": "output_text", "text": "Done.", "annotations": []}]
        item: Json = {"type": "message", "role": "assistant", "content": words}
        if request.get("tools") or request["input"][0].get("tools"):  # opencode also asks for a title
            if step and f"value_{step - 1} = " not in json.dumps(request["input"]):
                return 400
            self.steps.append((arrived, size))
            item = {**call_for(request, f"src/module_{step}.py"), "call_id": f"call_{step}"} if step < STEPS else item
        return as_a_stream({**item, "id": f"item_{step}", "status": "completed"})

    def run(self, command: list[str], folder: Path, env: dict[str, str]) -> Run:
        self.steps, self.all_bytes, began = [], 0, time.perf_counter()
        timed = ["time", "-f", "%M", *command]
        ran = subprocess.run(timed, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
        if len(self.steps) != STEPS + 1:
            raise SystemExit(f"{command[0]} made {len(self.steps)} steps: {(ran.stdout + ran.stderr).decode()[-1000:]}")
        (first, size), gaps = self.steps[0], [later[0] - earlier[0] for earlier, later in pairwise(self.steps)]
        mib = int(ran.stderr.split()[-1]) / 1024
        return Run((first - began) * 1000, statistics.median(gaps) * 1000, size, self.all_bytes, mib)


def environment(home: Path, url: str) -> dict[str, str]:
    """Make a home for one agent, and return the variables that lead it there and to the scripted server."""
    for_pi = {"baseUrl": url, "api": "openai-responses", "apiKey": "none", "models": [{"id": MODEL}]}
    for_opencode = {"npm": "@ai-sdk/openai", "options": {"baseURL": url, "apiKey": "none"}, "models": {MODEL: {}}}
    home.mkdir()
    (home / "models.json").write_text(json.dumps({"providers": {"own": for_pi}}))
    (home / "opencode.json").write_text(json.dumps({"provider": {"own": for_opencode}, "autoupdate": False}))
    env = clean_environment(MIRROR_PROVIDER="openai", MIRROR_BASE_URL=url)
    env.update(OPENCODE_CONFIG=str(home / "opencode.json"), OPENCODE_DISABLE_MODELS_FETCH="1")
    env.update(dict.fromkeys(("HOME", "CODEX_HOME", "PI_CODING_AGENT_DIR"), str(home)))
    env.update({f"XDG_{kind}_HOME": str(home / kind) for kind in ("CONFIG", "STATE", "DATA", "CACHE")})
    return env


def command_lines(url: str) -> dict[str, list[str]]:
    """Return the command line of each agent that is on the PATH."""
    server = f'model_providers.own={{name="own",base_url={json.dumps(url)},wire_api="responses"}}'
    commands = {
        "Mirror Bot": [sys.executable, "-S", "-c", AS_A_DRAFT],
        "Codex CLI": ["codex", "exec", "-c", server, "-c", 'model_provider="own"', "-m", MODEL, TASK],
        "pi": ["pi", "--offline", "--provider", "own", "--model", MODEL, "--print", TASK],
        "opencode": ["opencode", "run", "-m", f"own/{MODEL}", TASK],
    }
    return {name: command for name, command in commands.items() if shutil.which(command[0])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    leave_the_network()
    with tempfile.TemporaryDirectory() as scratch, (script := Script()).model as model:
        folder = Path(scratch, "work")
        (folder / "src").mkdir(parents=True)
        for number in range(FILES):
            (folder / f"src/module_{number}.py").write_text(f"value_{number} = {number}\n")
        subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
        commands = command_lines(model.url)
        envs = {name: {**environment(Path(scratch, name), model.url), "PWD": str(folder)} for name in commands}
        runs = [[script.run(commands[name], folder, envs[name]) for name in commands] for _ in range(rounds + 1)]
    by_agent = zip(*runs[1:], strict=True)  # in the first round, each makes its caches
    medians = [[f"{statistics.median(column):,.0f}" for column in zip(*each, strict=True)] for each in by_agent]
    print_table(
        ["Agent", "ms to the first request", "ms a step", "Bytes in the first request", "Bytes in all", "MiB"],
        ([name, *row] for name, row in zip(commands, medians, strict=True)),
    )


if __name__ == "__main__":
    main()
