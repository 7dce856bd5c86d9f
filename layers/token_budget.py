"""Layer 3: count every token, spend fewer, and stop at a limit."""

from typing import TYPE_CHECKING

from mirrorbot import Json, hook
from mirrorbot.lib.errors import BadInput, Refused
from mirrorbot.lib.settings import Settings
from mirrorbot.model import budget as sums
from mirrorbot.model.budget import TOTALS, Budget
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.plugin.context import Context, Proposing
from mirrorbot.plugin.verbs import Verb
from mirrorbot.robot import drawing

if TYPE_CHECKING:
    from mirrorbot import Bot

SETTINGS = ("MIRROR_BUDGET", "MIRROR_MAX_TOKENS")
COUNTS_CALLS = False
SHARED_STATE = (TOTALS,)
DEFAULT_MAX_TOKENS, DEFAULT_MAX_LONG_TOKENS = 1024, 16_384
SHORT_KEYS = (("position", "p"), ("heading", "h"), ("visited", "v"))


def fresh(s: Context) -> None:
    s.keep(TOTALS, sums.no_usage())


def compact() -> bool:
    return True


def sys(s: Proposing, compact: bool) -> str:
    if not s.robot:
        return "Part of the goal: use few tokens."
    visited = ", v visited" if "hidden_grid" in s.layer_names else ""
    functions = " and reusable functions" if "functions" in s.layer_names else ""
    legend = f"left and right turn. State: p [x,y], h heading (N is +y, E is +x){visited}."
    return f"{legend}\nPart of the goal: use few tokens{functions}."


def view(seen: Json, s: Context) -> Json:
    short = dict(SHORT_KEYS)
    return {short.get(key, key): value for key, value in seen.items()}


@hook
def budget(settings: Settings) -> Budget | None:
    return Budget.of(settings)


def before_ask(s: Context, tag: str) -> None:
    if limit := Budget.of(s.settings):
        limit.require_room(s.state[TOTALS], sums.way_out(s.settings))


def body(request: Json, s: Proposing) -> Json:
    usual = DEFAULT_MAX_LONG_TOKENS if s.expects_long_replies else DEFAULT_MAX_TOKENS
    cap = s.settings.number("MIRROR_MAX_TOKENS", 1, 10_000_000) or usual
    if cap != int(cap):
        raise BadInput(f"MIRROR_MAX_TOKENS must be a whole number, not {cap}")
    return {**request, Endpoint(s.settings).output_cap_name: int(cap)}


def usage(s: Context, used: Json, tag: str) -> None:
    sums.add(s.state[TOTALS], used)
    totals = s.state[TOTALS]
    sums.add(s.scratch.setdefault("this_item", sums.no_usage()), used)
    fields = {
        **{key: used[key] for key in ("prompt", "completion", "total")},
        "running_total": totals["total"],
        **{key: used[key] for key in ("reasoning", "cached")},
        "usd": None if used["usd"] is None else sums.dollars(used["usd"]),
        "model": used["model"],
    }
    marker = "running total incomplete" if "total" in totals["incomplete"] else ""
    s.log("tokens", marker, **{key: "unknown" if value is None else value for key, value in fields.items()})


def parse_name(reply: Json) -> None:
    if reply["cmd"] == "look":
        raise Refused("look is for the person, not for the model")


def hold(item: Json, s: Context) -> Json:
    if s.in_batch or s.caller:
        return item
    return {**item, "tokens": _with_summary(s.scratch.get("this_item") or sums.no_usage())}


def result(line: str, s: Context, command: Json) -> str:
    if s.caller:  # no model of ours was asked
        return line
    first, newline, rest = line.partition("\n")
    return f"{first}, {goal_extra(s)}{newline}{rest}"


def goal_extra(s: Context) -> str:
    this_item = sums.in_words(s.item["tokens"], "total") if "tokens" in s.item else "unknown"
    return f"tokens {this_item}/{sums.in_words(s.state[TOTALS], 'total')}"


def status(info: Json, s: Context) -> Json:
    try:
        limit = Budget.of(s.settings)
    except BadInput as error:  # `propose` refuses it; `status` and `deny` must still work
        info["notice"], limit = str(error), None
    shown = limit and {"limit": limit.limit, "of": limit.key, "summary": str(limit)}
    return {**info, "tokens": _with_summary(s.state[TOTALS]), "budget": shown}


def cli() -> list[Verb]:
    return [Verb("look", "draw the world, the robot and the pending path", {}, _look)]


def _look(bot: "Bot") -> str:
    return drawing.draw(bot.scene())


def _with_summary(totals: Json) -> Json:
    return {**totals, "summary": f"{sums.in_words(totals, 'total')}, cost {sums.in_words(totals, 'usd')}"}
