"""A seeded campaign of faults on real processes, with an independent check after each. POSIX only."""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.faults import checker, processes
from benchmarks.faults.episode import FAULTS, Episode
from benchmarks.faults.in_a_draft import DraftEpisode
from benchmarks.faults.in_a_folder import FolderEpisode
from benchmarks.faults.in_a_mirror import MirrorEpisode
from benchmarks.faults.in_a_team import TeamEpisode
from benchmarks.faults.in_an_old_home import MigrationEpisode
from benchmarks.faults.over_a_table import FlowEpisode
from benchmarks.faults.through_a_proxy import ProxyEpisode
from benchmarks.faults.world import World
from benchmarks.harness import clean_environment, print_table

FAULTS_PER_HOME = 25
SECONDS_PER_HOME = 300
IN_A_NAMESPACE = "FAULTS_IN_A_NAMESPACE"
EPISODES = {
    "device": Episode,
    "draft": DraftEpisode,
    "flows": FlowEpisode,
    "migration": MigrationEpisode,
    "mirror": MirrorEpisode,
    "proxy": ProxyEpisode,
    "sandbox": Episode,
    "team": TeamEpisode,
    "tools": Episode,
    "workspace": FolderEpisode,
}
# Homes that start a tool server take longest, so there are fewer of them.
KINDS = (*EPISODES, "device", "device", "migration", "mirror", "sandbox", "team", "workspace")
SAFEGUARDS = ("lock", "mark", "record", "skip", "copy", "report", "runs", "mirror", "confinement", "count", "clearing")


class Stuck(BaseException):
    """No Exception, which a command that runs in this process would catch and report."""


def _play(episode: Episode) -> None:
    """A home that hangs, or that the person's part cannot make sense of, is a finding. The other homes go on."""

    def give_up(*_: object) -> None:
        raise Stuck

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(SECONDS_PER_HOME)
    try:
        episode.play(FAULTS_PER_HOME)
    except (Stuck, Exception):
        traceback.print_exc()
        episode.found.add(checker.STUCK)
    finally:
        signal.alarm(0)


def run_episode(options: argparse.Namespace, number: int) -> tuple[str, Counter[str], set[str]]:
    kind, folder = options.only or KINDS[number % len(KINDS)], Path(tempfile.mkdtemp(prefix="mirror-faults-"))
    disk, is_small = folder / "disk", IN_A_NAMESPACE in os.environ and number % 2 == 0
    for each in (disk, folder / "world"):
        each.mkdir()
    if is_small:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
    (disk / "home").mkdir()
    world = World(folder / "world")
    env = clean_environment(
        MIRROR_BASE_URL=world.model_url,
        MIRROR_WEB_TOKEN=processes.TOKEN,
        MIRROR_GOAL="Go.",
        XDG_CONFIG_HOME=str(folder),
    )
    os.environ.clear()
    os.environ.update({**env, "FAULTS_FILLER": str(disk / "filler") if is_small else ""})
    try:
        chance = random.Random(f"{options.seed} {number}")
        episode = EPISODES[kind](world, disk / "home", kind, chance)
        _play(episode)
    finally:
        world.close()
        if is_small:
            shutil.copytree(disk, folder / "copy of the disk", symlinks=True, ignore=shutil.ignore_patterns("*.halt"))
            subprocess.run(["umount", "--lazy", disk], check=True)
    if episode.found and not options.without:
        print(f"home {number} broke a promise, and is kept in {folder}: {episode.found}", file=sys.stderr)
    else:
        shutil.rmtree(folder, ignore_errors=True)
    return kind, episode.faults, episode.found


def _enter_a_namespace() -> None:
    """There a small disk can be mounted without root. Where that is not possible, each full disk is simulated."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if IN_A_NAMESPACE not in os.environ and shutil.which("unshare") and not subprocess.call([*unshare, "true"]):
        os.execvpe("unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], {**os.environ, IN_A_NAMESPACE: "1"})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=list(EPISODES), help="one kind of home")
    parser.add_argument("--without", choices=SAFEGUARDS, help="take a safeguard out; the campaign must then fail")
    options = parser.parse_args()
    _enter_a_namespace()
    processes.preload(options.without)
    workers = (os.cpu_count() or 1) * 2  # a home spends some of its time asleep
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        homes = range(-(-options.faults // FAULTS_PER_HOME))
        results = list(pool.map(partial(run_episode, options), homes))
    kinds = list(EPISODES)
    counts = {kind: sum((faults for each, faults, _ in results if each == kind), Counter[str]()) for kind in kinds}
    rows = [[fault, *(counts[kind][fault] for kind in kinds)] for fault in FAULTS]
    print_table(["Fault", *kinds], [*rows, ["all", *(counts[kind].total() for kind in kinds)]])
    broken = Counter(promise for _, _, found in results for promise in found)
    names = dict.fromkeys([*checker.PROMISES, *broken])
    print_table(["Broken promise", f"Homes, of {len(results)}"], ([name, broken[name]] for name in names))
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
