"""Layer 3: count every token, spend fewer, and stop at a limit."""

from functools import partial

from mirrorbot import Bot, Json, hook
from mirrorbot.lib.errors import BadInput, Refused, Remedy
from mirrorbot.model import budget as sums
from mirrorbot.model.budget import TOTALS, Allowance, Budget
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.plugin.context import Context, Proposing
from mirrorbot.plugin.verbs import Verb
from mirrorbot.robot import drawing
from mirrorbot.store.records import Task

SETTINGS = ("MIRROR_BUDGET", "MIRROR_MAX_TOKENS")
COUNTS_CALLS = False
SHARED_STATE = (TOTALS,)
DEFAULT_MAX_TOKENS, DEFAULT_MAX_LONG_TOKENS = 1024, 16_384
SHORT_KEYS = (("position", "p"), ("heading", "h"), ("visited", "v"))


def fresh(s: Context) -> None:
    s.keep(TOTALS, sums.no_usage())


def compact() -> bool:
    return True


def sys(s: Proposing, compact: bool) -> str | None:
    if not s.robot:  # in real work, a model that is told to save tokens does less of the job
        return None
    visited = ", v visited" if "hidden_grid" in s.layer_names else ""
    functions = " and reusable functions" if "functions" in s.layer_names and not s.uses_tools else ""
    legend = f"left and right turn. State: p [x,y], h heading (N is +y, E is +x){visited}."
    return f"{legend}\nPart of the goal: use few tokens{functions}."


def view(seen: Json, s: Context) -> Json:
    short = dict(SHORT_KEYS)
    return {short.get(key, key): value for key, value in seen.items()}


@hook
def budget(s: Proposing) -> Allowance | None:
    """Return the budget that applies, if any. A task's own budget replaces the run's."""
    given = Budget.of(s.settings)
    task = None if s.wants_text else _root_task(s)
    raise_it = Remedy(f"give a larger {sums.FLAG}", "task budget")
    if given and given.name == sums.FLAG:
        # With no task, the flag limits only this command.
        spent = partial(_spent_on, s, task) if task else s.memo.setdefault("spent", sums.no_usage()).copy
        return Allowance(given, spent, raise_it)
    if task and task.budget:
        return Allowance(Budget.parse(task.budget, sums.FLAG), partial(_spent_on, s, task), raise_it)
    return given and Allowance(given, partial(_spent_in_the_run, s), sums.way_out(s.settings))


def _root_task(s: Context) -> Task | None:
    """Return the current task or, if that was delegated, the task that the person gave."""
    return s.current_task and s.history.root_of(s.current_task)


def _spent_on(s: Context, task: Task) -> Json:
    with s.history.frozen() as history:
        return sums.together(each.usage for each in map(history.task, history.family(task.id)) if each and each.usage)


def _spent_in_the_run(s: Context) -> Json:
    return dict(s.history.meta("shared state", {}).get(TOTALS) or sums.no_usage())


def before_ask(s: Proposing, tag: str) -> None:
    if allowance := budget(s):
        allowance.limit.require_room(allowance.spent(), allowance.way_out)


def body(request: Json, s: Proposing) -> Json:
    usual = DEFAULT_MAX_LONG_TOKENS if s.expects_long_replies else DEFAULT_MAX_TOKENS
    cap = s.settings.number("MIRROR_MAX_TOKENS", 1, 10_000_000) or usual
    if cap != int(cap):
        raise BadInput(f"MIRROR_MAX_TOKENS must be a whole number, not {cap}")
    return {**request, Endpoint(s.settings).output_cap_name: int(cap)}


def usage(s: Context, used: Json, tag: str) -> None:
    totals = s.state[TOTALS]
    sums.add(totals, used)
    sums.add(s.scratch.setdefault("this_item", sums.no_usage()), used)
    sums.add(s.memo.setdefault("spent", sums.no_usage()), used)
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
    if s.caller or (s.signature()["via"] == "drive" and not s.robot):  # no model was asked, or the card showed the cost
        return line
    first, newline, rest = line.partition("\n")
    return f"{first}, {_cost(s)}{goal_extra(s)}{newline}{rest}"


def _cost(s: Context) -> str:
    """Return the dollars spent on this step and its task. Empty without a task, so the robot's line stays short."""
    task, step = _root_task(s), s.item.get("tokens", {})
    if not (task and task.text and step.get("usd")) or s.item.get("by") == "person":
        return ""
    return f"{sums.in_words(step, 'usd')} this step and {sums.in_words(_spent_on(s, task), 'usd')} this task, "


def goal_extra(s: Context) -> str:
    this_item = sums.in_words(s.item["tokens"], "total") if "tokens" in s.item else "unknown"
    return f"tokens {this_item}/{sums.in_words(s.state[TOTALS], 'total')}"


def status(info: Json, s: Proposing) -> Json:
    try:
        limit = allowance.limit if (allowance := budget(s)) else None
    except BadInput as error:  # `propose` refuses it; `status` and `deny` must still work
        info["notice"], limit = str(error), None
    scope = " for this task" if limit and limit.name == sums.FLAG else ""
    shown = limit and {"limit": limit.limit, "of": limit.key, "summary": f"{limit}{scope}"}
    task = s.current_task
    of_the_task = {"task_tokens": _with_summary(_spent_on(s, task))} if task and task.text else {}
    return {**info, "tokens": _with_summary(s.state[TOTALS]), **of_the_task, "budget": shown}


def cli() -> list[Verb]:
    return [Verb("look", "draw the world, the robot and the pending path", {}, _look)]


def _look(bot: Bot) -> str:
    return drawing.draw(bot.scene())


def _with_summary(totals: Json) -> Json:
    return {**totals, "summary": f"{sums.in_words(totals, 'total')}, cost {sums.in_words(totals, 'usd')}"}
