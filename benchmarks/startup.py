"""Time and memory of whole commands, as ratios to a bare Python in a fresh venv."""

import argparse
import tempfile
import venv
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import ROOT, Cost, ScriptedModel, clean_environment, completion, measure, print_table

LONG_LOG_LINES = 1_000_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as name, ScriptedModel(lambda _: completion('{"cmd":"left"}')) as model:
        folder = Path(name)
        venv.create(folder / "venv", symlinks=True)
        python = folder / "venv/bin/python"
        (folder / "long").mkdir()
        (folder / "long/driver.log").write_text("2026-01-01T00:00:00Z cmd=left event=approved\n" * LONG_LOG_LINES)
        mirror = ROOT / "mirror.py"
        rows: dict[str, tuple[list[str | Path], str]] = {
            "import json": (["-c", "import json"], "import json"),
            "import json, urllib.request": (["-c", "import json, urllib.request"], "import json, urllib.request"),
            "propose": ([mirror, "propose"], "import json, urllib.request"),
            "approve": ([mirror, "approve"], "import json"),
            "propose, 1,000,000 log lines": ([mirror, "propose", "--home", "long"], "propose"),
            "approve, 1,000,000 log lines": ([mirror, "approve", "--home", "long"], "approve"),
        }
        env = clean_environment(MIRROR_BASE_URL=model.url, MIRROR_LAYERS="all")
        samples = defaultdict(list)
        for _ in range(rounds):  # interleaved, so that a busy moment hits every row alike
            for label, row in rows.items():
                samples[label].append(measure([python, *row[0]], env, folder))
    costs = {label: Cost.median(values) for label, values in samples.items()}
    print_table(
        ["Process", "ms", "MiB", "Ratio"],
        (
            [label, f"{cost.seconds * 1000:.0f}", f"{cost.mib:.0f}", _ratio(label, rows[label][1], costs)]
            for label, cost in costs.items()
        ),
    )


def _ratio(label: str, baseline: str, costs: dict[str, Cost]) -> str:
    return "" if label == baseline else f"{costs[label].seconds / costs[baseline].seconds:.2f} x `{baseline}`"


if __name__ == "__main__":
    main()
