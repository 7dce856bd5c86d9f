import os

from mirrorbot import Command
from mirrorbot.plugin.commands import Result


def _post(s, command):
    s.outside()
    if command["text"] == os.environ.get("REFUSES"):
        return Result("failed", "the shop is shut", was_made=False)
    with open(os.path.join(s.settings.home, "posted"), "a", encoding="utf-8") as file:
        file.write(command["text"] + "\n")
    return Result("failed", "no answer came") if command["text"] == os.environ.get("TIMES_OUT") else "posted"


def commands(table, s):
    return {**table, "post": Command("posts a text", {"text": {"type": "string"}}, run=_post)}
