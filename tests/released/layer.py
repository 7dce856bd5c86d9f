"""A user's layer, written for 0.9.1. It takes names that later versions have wanted too. Never edit it."""

from mirrorbot.commands import Command
from mirrorbot.errors import Refused
from mirrorbot.text import escape

SETTINGS = ("MIRROR_CAP_NAME", "MIRROR_ROBOT", "MIRROR_CONTEXT")


def fresh(s):
    s.keep("battery", 5)
    for name in ("last", "history", "transcript"):
        s.keep(name, "mine")


def commands(table, s):
    return {**table, **{name: Command(f'{{"cmd":"{name}"}} is mine') for name in ("batch", "more")}}


def hold(item, s):
    if item["command"] == {"cmd": "right"}:
        raise Refused("never right")
    return {**item, "calls": "mine", "text": escape(item["text"]) + "!"}


def recheck(s, item):
    if item["calls"] != "mine" or len(s.preview(item["steps"])[1].cells) > s.state["battery"]:
        return "the battery is too low"
    return None


def run(s, d):
    return f"ran my {d['cmd']}" if d["cmd"] in ("batch", "more") else None


def after_run(s, d, before):
    s.state["battery"] -= len(s.trail.cells)


def status(info, s):
    return {"last": s.state["last"], **info, "battery": s.state["battery"], "history": s.state["history"]}


def preview(text):
    """A public helper, which must not become a hook."""
    raise AssertionError


def cli():
    return [(name, "mine", {}, lambda bot, name=name: f"my {name}") for name in ("local", "show", "log", "answer")]
