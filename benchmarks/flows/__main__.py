"""Time one recording over many rows, beside @puppeteer/replay, and watch memory. It needs Chromium and Linux."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.flows import stock
from benchmarks.harness import ROOT, ScriptedModel, clean_environment, print_table

Command = list[str | Path]
MIRROR: Command = [sys.executable, ROOT / "mirror.py"]
OFFER: Command = [*MIRROR, "flow", "run", "stock", "--rows", "parts.csv", "--execute"]


@contextmanager
def trial(count: int) -> Iterator[tuple[Path, dict[str, str]]]:
    """A folder with the flow imported. Afterwards the site must have each row, once."""
    with tempfile.TemporaryDirectory() as name, stock.Stock() as site, ScriptedModel(lambda _: 500) as model:
        folder = Path(name)
        stock.write_files(folder, site, stock.parts(count))
        env = clean_environment(MIRROR_BROWSER=f"{name}/chromium", MIRROR_BASE_URL=model.url, HOME=name)
        run([*MIRROR, "flow", "import", "stock.json"], folder, env)
        yield folder, env
        if site.saved != stock.parts(count) or model.last_request:
            raise SystemExit(f"the site got {len(site.saved)} rows, or other ones, or the model was called")


def run(command: Command, folder: Path, env: dict[str, str]) -> None:
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command[:3]} failed: {done.stderr[-1000:]}")


def seconds(count: int, is_ours: bool) -> float:
    with trial(count) as (folder, env):
        peer: Command = ["node", Path(__file__).with_name("replay.cjs"), folder, json.dumps(stock.parts(count))]
        began = time.perf_counter()
        for command in [OFFER, [*MIRROR, "approve"]] if is_ours else [peer]:
            run(command, folder, env)
        return time.perf_counter() - began


def peaks(count: int) -> tuple[float, float, float]:
    """The MiB of `approve` and of its browser, and the milliseconds a row."""
    with trial(count) as (folder, env):
        run(OFFER, folder, env)
        began, ours, browsers = time.perf_counter(), 0.0, 0.0
        process = subprocess.Popen([*MIRROR, "approve"], cwd=folder, env=env, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            ours = max(ours, _mib(process.pid, "status", "VmHWM"))
            browsers = max(browsers, sum(_mib(pid, "smaps_rollup", "Pss") for pid in _descendants(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
        return ours, browsers, (time.perf_counter() - began) / count * 1000


def _descendants(pid: int) -> Iterator[int]:
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, listing.read_text().split()):
                yield from (child, *_descendants(child))


def _mib(pid: int, file: str, key: str) -> float:
    with suppress(OSError, IndexError):  # it has just ended
        return int(Path(f"/proc/{pid}/{file}").read_text().split(f"\n{key}:")[1].split()[0]) / 1024
    return 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50, help="memory is watched at ten times that too")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    times = [[seconds(arguments.rows, is_ours) for is_ours in (True, False)] for _ in range(arguments.runs)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    print_table(
        ["Rows", "Mirror Bot", "@puppeteer/replay", "Ratio"],
        [[arguments.rows, f"{ours:.1f} s", f"{theirs:.1f} s", f"{ours / theirs:.2f}"]],
    )
    print_table(
        ["Rows", "`approve`, MiB", "Chromium, MiB", "ms a row"],
        ([count, *(f"{each:.0f}" for each in peaks(count))] for count in (arguments.rows, 10 * arguments.rows)),
    )


if __name__ == "__main__":
    main()
