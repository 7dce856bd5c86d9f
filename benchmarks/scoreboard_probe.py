"""The scoreboard's own layer: it seeds each call, and counts whether or not token_budget is on."""

from mirrorbot import Json
from mirrorbot.plugin.context import Context

SETTINGS = ("MIRROR_SEED",)


def fresh(s: Context) -> None:
    s.keep("score", {"calls": 0, "tokens": 0})


def body(b: Json, s: Context) -> Json:
    return {**b, "seed": 1000 * int(s.settings.get("MIRROR_SEED") or 0) + s.state["score"]["calls"] + 1}


def usage(s: Context, u: Json, tag: str) -> None:
    s.state["score"]["calls"] += 1
    s.state["score"]["tokens"] += u["total"] or 0


def status(info: Json, s: Context) -> Json:
    return {**info, "score": s.state["score"]}
