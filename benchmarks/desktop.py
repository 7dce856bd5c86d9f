"""Time a screenshot beside `xwd | convert`, and count a form's decisions. Needs x11-apps and ImageMagick too."""

import json
import re
import statistics
import time
from collections.abc import Callable

from benchmarks.harness import print_table
from benchmarks.jobs.job import job
from mirrorbot import Bot, Json

RUNS = 20
FORM = """<title>Order</title><form onsubmit="document.title = `Sent ${item.value} ${count.value}`; return false">
<p><label>Item <input id=item></label><p><label>Count <input id=count></label><p><button>Send</button></form>"""
THEIRS = f"""import subprocess, statistics, time
def once():
    began = time.perf_counter()
    subprocess.run("xwd -root | convert xwd:- png:/tmp/screen.png", shell=True, check=True)
    return time.perf_counter() - began
print("median", statistics.median(once() for _ in range({RUNS})))"""


def think(messages: list[Json]) -> Json:
    told = json.dumps(messages[-2:])
    if "Sent Bolt 12" in told:
        note = {"cmd": "file.write", "path": "sent.txt", "text": "Sent Bolt 12\n"}
        return {"cmd": "batch", "why": "Note it.", "calls": [note, {"cmd": "done", "text": "It is sent."}]}
    if field := re.search(r"entry [^,]*Item[^,]* at (\d+),(\d+)", told):
        calls: list[Json] = [{"cmd": "desktop.click", "x": int(field[1]), "y": int(field[2])}]
        calls += [{"cmd": "desktop.type", "text": "Bolt"}, {"cmd": "desktop.key", "key": "Tab"}]
        calls += [{"cmd": "desktop.type", "text": "12\n"}]
    else:
        calls = [{"cmd": "desktop.open", "argv": ["chromium", "form.html"]}]
    return {"cmd": "batch", "why": "Fill it in.", "calls": [*calls, {"cmd": "desktop.read"}]}


def median_seconds(work: Callable[[], object]) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(RUNS))


def time_screenshots(bot: Bot) -> tuple[float, float]:
    """Both of the same screen. Theirs runs on the desktop, since nothing outside can reach that."""

    def output_of(command: Json) -> str:
        return str(bot.approve(bot.offer(command)["pending"]["id"])["last"]["calls"][0]["output"])

    output_of({"cmd": "desktop.open", "argv": ["chromium", "form.html"]})
    theirs = re.search(r"median (\S+)", output_of({"cmd": "desktop.open", "argv": ["python3", "-c", THEIRS]}))
    assert theirs
    return median_seconds(bot.read(lambda s: s.call("screen")).picture), float(theirs[1])


def main() -> None:
    with job(think) as done:
        (folder := done.folder / "work").mkdir()
        (folder / "form.html").write_text(FORM)
        with done.bot(MIRROR_WORKSPACE=str(folder), MIRROR_DESKTOP="on") as bot:
            info = bot.call("draft", text="Order 12 bolts, and keep the confirmation.", calls=5)
            while info["pending"] or info["draft"]["is_at_work"]:
                done.approvals += bool(info["pending"])
                info = bot.approve(info["pending"]["id"]) if info["pending"] else bot.propose()
            if not (folder / "sent.txt").exists():
                raise SystemExit("the form was not sent")
            try:
                ours, theirs = time_screenshots(bot)
            finally:
                bot.call("halt")
    print_table(["A form as a draft: decisions", "Model calls"], [[done.approvals, done.calls]])
    times = [f"{ours * 1000:.0f} ms", f"{theirs * 1000:.0f} ms", f"{ours / theirs:.2f}"]
    print_table(["A screenshot as PNG", "`xwd` piped to `convert`", "Ratio"], [times])


if __name__ == "__main__":
    main()
