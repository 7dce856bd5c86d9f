"""What the page costs as the history and an item grow. Needs Chromium, bubblewrap and the `playwright` package."""

import shutil
import statistics
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.harness import TOKEN, clean_environment, no_model, poll, print_table
from layers.web.server import Server
from mirrorbot import Bot, Json

RUNS = 9
BROWSER_FLAGS = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic")


@contextmanager
def serving() -> Iterator[tuple[Bot, str]]:
    with tempfile.TemporaryDirectory() as name:
        Path(name, "work").mkdir()
        places = {"MIRROR_WORKSPACE": f"{name}/work", "XDG_STATE_HOME": name, "XDG_CONFIG_HOME": name}
        env = clean_environment(MIRROR_WEB_TOKEN=TOKEN, MIRROR_BASE_URL=no_model(), **places)
        with Bot(env=env) as bot, Server(bot, "127.0.0.1", 0, []) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield bot, f"http://127.0.0.1:{server.port}"
            server.shutdown()


def polling(items: int) -> list[float]:
    with serving() as (bot, address):
        for _ in range(items):
            bot.deny(bot.offer({"cmd": "file.list"})["pending"]["id"])
        _, whole, version = poll(address, "")
        return [poll(address, version)[1], whole]


def opening(browser: Browser, command: Json, is_reviewed: bool = False) -> float:
    """Milliseconds from opening the page to the card of that command, or of the review that it leaves."""
    with serving() as (bot, address), browser.new_page(viewport={"width": 390, "height": 800}, bypass_csp=True) as page:
        bot.offer(command)
        if is_reviewed:
            bot.approve()
        times = []
        for _ in range(RUNS):
            page.goto(f"{address}/?token={TOKEN}", wait_until="commit")
            drawn = page.wait_for_function("() => document.querySelector('.approve')?.offsetTop && performance.now()")
            times.append(drawn.json_value())
    return float(statistics.median(times))


def writes(count: int) -> Json:
    calls = [{"cmd": "file.write", "path": f"{n}.txt", "text": "some words\n" * 20} for n in range(count)]
    return {"cmd": "batch", "calls": calls}


def program_that_writes(count: int) -> Json:
    return {"cmd": "shell.run", "argv": ["sh", "-c", f"for n in $(seq {count}); do seq $n $((n + 19)) > $n.txt; done"]}


def main() -> None:
    few, many = polling(50), polling(2000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=list(BROWSER_FLAGS))
        few += [opening(browser, writes(20)), opening(browser, program_that_writes(20), is_reviewed=True)]
        many += [opening(browser, writes(200)), opening(browser, program_that_writes(2000), is_reviewed=True)]
    labels = (
        "An unchanged poll's answer with its headers, after 50 and 2,000 items, bytes",
        "A changed poll's answer, bytes",
        "Opening the page on 20 and 200 writes of 20 lines, ms",
        "Opening the page on a review of 20 and 2,000 files of 20 lines, ms",
    )
    rows = [[label, f"{a:.0f}", f"{b:.0f}", f"{b / a:.2f}"] for label, a, b in zip(labels, few, many, strict=True)]
    print_table(["Measure", "First", "Second", "Ratio"], rows)


if __name__ == "__main__":
    main()
