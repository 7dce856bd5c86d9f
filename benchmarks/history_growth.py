"""Whether `status`, `approve` and a poll of the page slow down as a workspace's history grows."""

import statistics
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.harness import ROOT, TOKEN, clean_environment, measure, no_model, poll, print_table
from layers.web.server import Server
from mirrorbot import Bot
from mirrorbot.store import database

SIZES, ROUNDS, ITEMS_A_TASK = (1000, 100_000), 31, 20


@contextmanager
def home_with(events: int) -> Iterator[tuple[Bot, dict[str, str], str]]:
    """Yield its Bot, its environment and its page's address. Each of its items has overwritten one file."""
    with tempfile.TemporaryDirectory() as name:
        Path(name, "work").mkdir()
        places = {"MIRROR_WORKSPACE": f"{name}/work", "XDG_STATE_HOME": name, "XDG_CONFIG_HOME": name}
        env = clean_environment(MIRROR_WEB_TOKEN=TOKEN, MIRROR_BASE_URL=no_model(), **places)
        with Bot(env=env, via="cli") as bot, Server(bot, "127.0.0.1", 0, []) as server:
            while sum(event.id for event in bot.read(lambda s: s.history.events(last=1))) < events:
                bot.call("task", text="Write it again.")
                for _ in range(ITEMS_A_TASK):
                    bot.approve(offer_a_write(bot))
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield bot, env, f"http://127.0.0.1:{server.port}"
            server.shutdown()


def offer_a_write(bot: Bot) -> str:
    return str(bot.offer({"cmd": "file.write", "path": "a.txt", "text": "some words\n"})["pending"]["id"])


def main() -> None:
    database.SYNCHRONOUS = "OFF"  # for filling the homes. The timed commands are processes of their own.
    seconds = defaultdict[str, dict[int, list[float]]](lambda: defaultdict(list))
    with ExitStack() as stack:
        homes = {size: stack.enter_context(home_with(size)) for size in SIZES}
        for _ in range(ROUNDS):  # interleaved, so that a busy moment hits both alike
            for size, (bot, env, address) in homes.items():
                offer_a_write(bot)
                for verb in ("status", "approve"):
                    seconds[f"`{verb}`"][size].append(
                        measure([sys.executable, ROOT / "mirror.py", verb], env, ROOT).seconds
                    )
                changed, _, version = poll(address, "")
                seconds["A poll of the page, after a change"][size].append(changed)
                seconds["A poll of the page, with none"][size].append(poll(address, version)[0])
    medians = {label: [statistics.median(by_size[size]) * 1000 for size in SIZES] for label, by_size in seconds.items()}
    print_table(
        ["ms", *(f"{size:,} events" for size in SIZES), "Ratio"],
        ([label, f"{few:.0f}", f"{many:.0f}", f"{many / few:.2f}"] for label, (few, many) in medians.items()),
    )


if __name__ == "__main__":
    main()
