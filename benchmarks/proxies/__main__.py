"""Mirror Bot's proxy beside CTRLRun and shugo, in one run. Linux only; the first run installs the peers."""

import json
import os
import re
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import print_table
from benchmarks.proxies.contenders import Contender, CtrlRun, MirrorBot, Shugo, until
from benchmarks.proxies.links import Answer

ROUNDS, CARDS, IDLE_SECONDS = 41, 100, 5


def one_round(proxy: Contender, text: str) -> list[float]:
    """Seconds: to get the call to a person, to finish it once approved, and from the person's command to the answer."""
    began = time.perf_counter()
    direct = proxy.call_directly(f"direct-{text}").result()[0] - began
    began = time.perf_counter()
    id = proxy.new_card(answer := proxy.call(text))
    before, began = time.perf_counter() - began, proxy.go_ahead(str(id))
    after = _time_of_result(proxy.after_approval(answer, text)) - began - direct
    id = proxy.new_card(answer := proxy.call(f"{text}-typed"))
    began = time.perf_counter()
    proxy.approve(str(id))
    return [before, after, before + after, _time_of_result(proxy.after_approval(answer, f"{text}-typed")) - began]


def a_retry(proxy: Contender) -> str:
    """The client times out, the person approves afterwards, and the client calls again."""
    id = proxy.new_card(proxy.call("retried"))
    proxy.give_up()
    time.sleep(0.3)
    proxy.approve(str(id))
    time.sleep(1)
    return _what_follows(proxy, "retried")


def a_retry_in_mid_call(proxy: Contender) -> str:
    """The client times out while the approved call runs, and calls again after its end."""
    _start_slowly(proxy, "slow-retried")
    proxy.give_up()
    time.sleep(3)
    return _what_follows(proxy, "slow-retried")


def a_kill(proxy: Contender) -> str:
    """The proxy is killed while the approved call runs. It is started again, and the client calls again."""
    _start_slowly(proxy, "slow-killed")
    proxy.kill()
    time.sleep(3)
    proxy.start()
    return _what_follows(proxy, "slow-killed")


def idle(proxy: Contender) -> list[str]:
    for number in range(CARDS):
        proxy.new_card(proxy.call(f"idle-{number}"))
    time.sleep(1)
    before = _activity(proxy.process.pid)
    time.sleep(IDLE_SECONDS)
    ticks, wakings = (now - then for now, then in zip(_activity(proxy.process.pid), before, strict=True))
    share = ticks / os.sysconf("SC_CLK_TCK") / IDLE_SECONDS
    return [f"{share:.0%} of a core, {wakings / IDLE_SECONDS:.0f} wakings a second", _peak(proxy)]


def _start_slowly(proxy: Contender, text: str) -> None:
    id = proxy.new_card(answer := proxy.call(text))

    def approve() -> None:
        proxy.approve(str(id))
        proxy.after_approval(answer, text)

    threading.Thread(target=approve, daemon=True).start()
    until(lambda: proxy.runs(text))


def _what_follows(proxy: Contender, text: str) -> str:
    """With a person who approves whatever is asked."""
    id = proxy.new_card(answer := proxy.call(text))
    if id:
        proxy.approve(id)
        answer = proxy.after_approval(answer, text)
    got = "the result" if '"sent"' in json.dumps(answer.result(30)[1]) else "an error"
    return f"{'a second card, then ' if id else ''}{got}; runs: {proxy.runs(text)}"


def _time_of_result(answer: Answer) -> float:
    when, message = answer.result(30)
    if '"sent"' not in json.dumps(message):
        raise SystemExit(f"no result: {message}")
    return when


def _activity(pid: int) -> tuple[int, int]:
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))
    threads = "".join(each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/status"))
    return ticks, sum(map(int, re.findall(r"\nvoluntary_ctxt_switches:\s*(\d+)", threads)))


def _peak(proxy: Contender) -> str:
    kib = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{proxy.process.pid}/status").read_text())[0]
    return f"{int(kib) / 1024:.1f}"


def main() -> None:
    with ExitStack() as closing:
        # Not in /tmp, which may be memory, where a sync costs nothing.
        folders = (Path(closing.enter_context(tempfile.TemporaryDirectory(dir=Path.home()))) for _ in range(3))
        proxies = [kind(folder) for kind, folder in zip((MirrorBot, CtrlRun, Shugo), folders, strict=True)]
        for proxy in proxies:
            closing.callback(proxy.kill)
        rounds = [[one_round(proxy, f"t{number}") for proxy in proxies] for number in range(ROUNDS)]
        columns = []
        for proxy, times in zip(proxies, zip(*rounds, strict=True), strict=True):
            medians = [f"{statistics.median(each) * 1000:.1f}" for each in zip(*times, strict=True)]
            columns.append(
                [*medians, _peak(proxy), a_retry(proxy), a_retry_in_mid_call(proxy), a_kill(proxy), *idle(proxy)]
            )
    labels = (
        *("From the call until it waits, ms", "Added once it is approved, ms", "Added in all, ms"),
        *("From typing `approve` to the answer, ms", "Peak memory, MiB"),
        *("A retry after a late approval", "A retry after a timeout in mid-call", "A retry after a kill in mid-call"),
        *(f"With {CARDS} waiting", f"Peak memory with {CARDS} waiting, MiB"),
    )
    print_table(["", *(proxy.name for proxy in proxies)], zip(labels, *columns, strict=True))


if __name__ == "__main__":
    main()
