"""Sort 30 files into folders by kind, through the reference MCP file server."""

import json
import re
import shutil

from benchmarks.harness import ROOT
from benchmarks.jobs.job import Job, as_one_or_many, job
from mirrorbot import Json

FOLDERS = (("jpg", "pictures"), ("pdf", "documents"), ("mp3", "music"), ("csv", "tables"), ("zip", "archives"))
NAMES = tuple(
    f"{stem}-2026.{ending}"
    for stem in ("spring", "summer", "autumn", "winter", "trip", "work")
    for ending, _ in FOLDERS
)


def think(messages: list[Json]) -> Json:
    names = re.findall(r"\[FILE\] (\S+)", "\n".join(message["content"] for message in messages[1:]))
    if not names:
        return {"cmd": "fs.list_directory", "args": {"path": "."}}
    homes = {name: dict(FOLDERS)[name[-3:]] for name in names}
    calls: list[Json] = [{"cmd": "fs.create_directory", "args": {"path": each}} for each in sorted(set(homes.values()))]
    calls += [
        {"cmd": "fs.move_file", "args": {"source": name, "destination": f"{homes[name]}/{name}"}} for name in names
    ]
    return as_one_or_many([*calls, {"cmd": "done", "text": f"Sorted {len(names)} files."}], messages)


def run(layers: str) -> Job:
    with job(think) as tidy:
        inbox = tidy.folder / "inbox"
        inbox.mkdir()
        for name in NAMES:
            (inbox / name).write_text(name)
        config = json.loads((ROOT / "examples/tools/files.json").read_text())
        if installed := shutil.which("mcp-server-filesystem"):
            config["mcpServers"]["fs"].update(command=installed, args=["inbox"])
        (tidy.folder / "mcp.json").write_text(json.dumps(config))
        with tidy.bot(MIRROR_LAYERS=layers) as bot:
            bot.call("tools", trust=True)
            tidy.see_through(bot, "Move each file into a folder named for its kind.")
        if not all((inbox / dict(FOLDERS)[name[-3:]] / name).exists() for name in NAMES):
            raise SystemExit("the files are not sorted")
        return tidy
