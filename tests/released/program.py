"""A user's program, written for 0.9.1. It prints what it sees, less IDs. Never edit it."""

import json
import os
import re
from pathlib import Path

import mirror
from bot import Bot
from mirrorbot import errors, robot, strictjson
from mirrorbot.commands import describe
from mirrorbot.context import Context

os.environ.update(
    MIRROR_LAYERS=f"all,{Path(__file__).with_name('layer.py')}",
    MIRROR_GOAL="Go.",
    MIRROR_CAP_NAME="mine",
    MIRROR_ROBOT="mine",
    MIRROR_CONTEXT="mine",
)


def show(*values):
    print(re.sub(r"\b[0-9a-f]{6,10}\b", "ID", strictjson.compact(values)))


with Bot() as bot:
    for name, *more in (("forward", 2), ("right",), ("batch",), ("more",), ("left",)):
        try:
            item = bot.offer({"cmd": name, **dict(zip("n", more, strict=False))})["pending"]
            report = bot.approve(item["id"])
            show(describe(item["command"]), item["text"], item["calls"], report["result"], report["last"])
        except errors.Refused as error:
            show(str(error))
    show(str(robot.Pose.of(bot.status())), bot.status()["battery"], bot.read(lambda s: isinstance(s, Context)))
    show([each["event"] for each in bot.decisions()], "max_tokens" in bot.request())
    saved = json.loads(Path(bot.home, "state.json").read_text())
    show(saved["last"], saved["history"], saved["transcript"])
for verb in ("local", "show", "log", "answer"):
    mirror.main([verb])
