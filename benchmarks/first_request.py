"""How soon a task's first request arrives and how large it is, beside Codex CLI. It needs bubblewrap and GNU time."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import ROOT, ScriptedModel, clean_environment, leave_the_network, print_table
from mirrorbot import Json

TASK, ROUNDS = "Fix the failing test.", 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--codex", default=shutil.which("codex"), help="its program, from `npm install @openai/codex`")
    parser.add_argument("--files", type=int, default=30, help="in the folder")
    options = parser.parse_args()
    leave_the_network()
    arrivals: list[tuple[float, int]] = []

    def turn_down(request: Json) -> int:
        arrivals.append((time.perf_counter(), len(model.last_request)))
        return 400

    with tempfile.TemporaryDirectory() as scratch, ScriptedModel(turn_down) as model:
        folder, home = Path(scratch, "work"), Path(scratch, "home")
        for number in range(options.files):
            (folder / "src").mkdir(parents=True, exist_ok=True)
            (folder / f"src/module_{number}.py").write_text("x = 1\n")
        home.mkdir()
        env = clean_environment(MIRROR_PROVIDER="openai", MIRROR_BASE_URL=model.url)
        env.update(dict.fromkeys(("HOME", "CODEX_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"), str(home)))
        commands = {"Mirror Bot": [sys.executable, "-S", str(ROOT / "mirror.py"), "do", TASK]}
        if options.codex:
            server = f'model_providers.own={{name="own",base_url={json.dumps(model.url)},wire_api="responses"}}'
            chosen = ["-c", server, "-c", 'model_provider="own"', "-m", "gpt-6.1-sol"]
            commands["Codex CLI"] = [options.codex, "exec", "--skip-git-repo-check", *chosen, TASK]
        runs: dict[str, list[tuple[float, int, float]]] = {name: [] for name in commands}
        for _ in range(ROUNDS):
            for name, command in commands.items():
                arrivals.clear()
                began = time.perf_counter()
                done = subprocess.run(
                    ["time", "-f", "%M", *command], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True
                )
                if not arrivals:
                    raise SystemExit(f"{name} sent no request: {done.stderr.decode()[-500:]}")
                runs[name].append((arrivals[0][0] - began, arrivals[0][1], int(done.stderr.split()[-1]) / 1024))
    medians = {name: [statistics.median(column) for column in zip(*each, strict=True)] for name, each in runs.items()}
    last = list(medians.values())[-1][0]
    print_table(
        ["Agent", "ms to the first request", "Ratio", "Its bytes", "MiB"],
        (
            [name, f"{s * 1000:.0f}", f"{s / last:.2f}", f"{size:,.0f}", f"{mib:.0f}"]
            for name, (s, size, mib) in medians.items()
        ),
    )


if __name__ == "__main__":
    main()
