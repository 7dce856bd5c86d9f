"""Time and memory of `cost.py` as a batch grows."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.cost_planted import LONG, Plant, World
from benchmarks.harness import ROOT, ScriptedModel, clean_environment, measure, print_table


def main() -> None:
    rows, smallest = [], 0.0
    with tempfile.TemporaryDirectory() as name, ScriptedModel(World(Plant("good"), 0).answer) as model:
        folder, env = Path(name), clean_environment(MIRROR_BASE_URL=model.url, MIRROR_LAYERS="all")
        for count in (1000, 100_000):
            with (folder / "batch.jsonl").open("w") as batch:
                for number in range(count):
                    messages = [{"role": "system", "content": LONG}, {"role": "user", "content": f"text{number}"}]
                    print(
                        json.dumps({"custom_id": number, "body": {"model": "real", "messages": messages}}), file=batch
                    )
            costs = [
                measure([sys.executable, ROOT / "cost.py", *words], env, folder)
                for words in (["propose", "batch.jsonl"], ["approve"])
            ]
            peak = max(cost.mib for cost in costs)
            smallest = smallest or peak
            rows.append(
                [f"{count:,}", *(f"{cost.seconds:.1f}" for cost in costs), f"{peak:.0f}", f"{peak / smallest:.2f}"]
            )
    print_table(["Lines", "propose, s", "approve, s", "Peak MiB", "Memory ratio"], rows)


if __name__ == "__main__":
    main()
