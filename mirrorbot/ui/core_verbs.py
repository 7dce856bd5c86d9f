"""The verbs that the command line has with no layer at all. Each calls the Bot of bot.py, which it cannot import."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from mirrorbot.data.text import brief
from mirrorbot.lib import providers
from mirrorbot.lib.errors import BadInput, GateClosed, MirrorError, NothingToDecide
from mirrorbot.lib.settings import FROM_A_FLAG, FROM_LOCAL, Settings
from mirrorbot.lib.types import Json
from mirrorbot.lib.version import __version__
from mirrorbot.model.budget import Budget
from mirrorbot.plugin.verbs import Verb
from mirrorbot.store import ids
from mirrorbot.ui import cards, config, log_text, status_text, terminal
from mirrorbot.ui.cli import JOBS, NEED_NO_MODEL, Invocation, call_numbers, how_to_decide
from mirrorbot.ui.key_loop import Watch
from mirrorbot.ui.keyboard import Keyboard, require_a_terminal


def propose(bot: Any) -> Any:
    with terminal.asking(bot.model) as on_text:
        return bot.propose(on_text=on_text, progress=terminal.step)


def approve(bot: Any, id: str | None, skip: list[str] | None = None) -> Any:
    struck = [number for text in skip or () for number in call_numbers(text)]
    with terminal.waiting("running") as say_how_far:
        return bot.approve(id, struck, progress=say_how_far)


def resolve(bot: Any, outcome: str, at: str | None, id: str | None = None) -> Any:
    if at is None:
        return bot.resolve(outcome, id=id)
    try:
        x, y, heading = at.split(",")
        pose = int(x), int(y), heading.strip().upper()
    except ValueError:
        raise BadInput(f"--at takes X,Y,H as in -1,2,N, not {brief(at)}") from None
    return bot.resolve(outcome, pose, id)


def inbox(bot: Any, watch: bool = False) -> Json:
    if watch:
        require_a_terminal("--watch", "in a script, use `inbox --json`, approve and deny")
        bot.stay("watch")
        with Keyboard() as keyboard:
            Watch(bot, keyboard).run()
    listing, info = bot.inbox(), bot.status()
    lines = [*map(cards.in_one_line, listing["inbox"]), *map(cards.doubt, listing["in_doubt"])]
    return {**info, **listing, "result": "\n".join(lines) or f"nothing is waiting\n{info.get('notice', '')}".strip()}


def show(bot: Any, id: str | None) -> Json:
    info = bot.status()
    current = info["pending"] or info["running"] or info["unknown"]
    if id is None and not current:
        raise NothingToDecide(f"nothing pending in {bot.home}", "`show ID` shows an earlier item, and `log` lists them")
    if info["pending"] and (id is None or ids.names(id, current["id"])):
        return {**info, "result": cards.pending(current) + cards.path_of(current, bot.scene)}
    if id and (item := next((each for each in bot.inbox()["inbox"] if ids.names(id, each["id"])), None)):
        return {**info, "result": f"{cards.source(item)}\n{cards.pending(item)}"}
    return log(bot, current["id"] if id is None else id)


def log(bot: Any, id: str | None, last: int = 20) -> Json:
    entries = bot.log(id, last)
    text = log_text.listing(entries) if id is None else log_text.in_full(entries[-1])
    return {**bot.status(), "entries": entries, "result": text}


def local(invocation: Invocation, bot: Any) -> AbstractContextManager[Json | None]:
    from mirrorbot.ui import local_model  # it imports the HTTP client, which is slow to load

    return local_model.serving(invocation, bot.settings, can_drive="drive" in bot.verbs())


def doctor(bot: Any, call: bool) -> Json:
    from mirrorbot.ui import doctor  # it imports the HTTP client, which is slow to load

    return doctor.doctor(bot, call)


LOCAL = Verb("local", "run any of these on a small open model, with no key", {"--model": {}}, local)


def declared(settings: Settings, built_in: Sequence[str]) -> dict[str, Verb]:
    which = {"id": {"nargs": "?", "metavar": "ID", "help": "which item of the inbox; else the home's own"}}
    struck = {"--skip": {"action": "append", "metavar": "2,5-7", "help": "strike these calls of a batch out"}}
    why = {"--reason": {"metavar": "TEXT", "help": "why: for the log and, with steer, for the model"}}
    outcome: dict[str, Json] = {
        "outcome": {"choices": ("ran", "not-ran"), "help": "what became of the unit in doubt"},
        "--at": {"metavar": "X,Y,H", "help": "where the robot really is, as in -1,2,N"},
        "--id": {"help": "which item of the inbox, if not the home's own"},
    }
    any_item: dict[str, Json] = {"id": {"nargs": "?", "metavar": "ID", "help": "an item, pending or past"}}
    how_many = {"--last": {"type": int, "default": 20, "metavar": "N", "help": "how many items (%(default)s)"}}
    watch = {"--watch": {"action": "store_true", "help": "decide items as they arrive, a key each"}}
    paid = {"--call": {"action": "store_true", "help": "also make one small paid call"}}
    verbs = (
        Verb("propose", "ask the model for one command", {}, propose),
        Verb("approve", "run the pending item", {**which, **struck}, approve),
        Verb("deny", "discard the pending item", {**which, **why}, lambda bot, **arguments: bot.deny(**arguments)),
        Verb(
            "status",
            "show the pose, the pending item and the layers",
            {},
            lambda bot: status_text.added_to(bot.status()),
        ),
        Verb("resolve", "settle an unknown outcome", outcome, resolve),
        Verb("reset", "start a new run; the log and saved functions stay", {}, lambda bot: bot.reset()),
        Verb("inbox", "list all that waits for you", watch, inbox),
        Verb("show", "print an item in full", any_item, show),
        Verb("log", "list what was shown, who decided it and what came of it", {**any_item, **how_many}, log),
        config.declared(settings, built_in),
        Verb("doctor", "check the key, the model and the outside programs", paid, doctor),
        LOCAL,
    )
    return {verb.name: verb for verb in verbs}


def available(invocation: Invocation, bot: Any, built_in: Sequence[str]) -> dict[str, Verb]:
    """Return the core's verbs and the layers', which win over them.

    A broken `cli` hook is only a warning for a core verb, so that it cannot block `deny`.
    """
    verbs = declared(bot.settings, built_in)
    try:
        return {**verbs, **{name: _through_call(verb) for name, verb in bot.verbs().items()}}
    except MirrorError as error:
        if invocation.verb not in verbs:
            raise
        terminal.warn(str(error))
        return verbs


def _through_call(verb: Verb) -> Verb:
    return verb._replace(handler=lambda bot, **arguments: bot.call(verb.name, **arguments))


def apply_flags(invocation: Invocation, verb: Verb | None, settings: Settings) -> None:
    """Apply `--model`, `--provider` and `--budget`, which go with any verb that has no flag of that name itself."""
    if invocation.verb not in NEED_NO_MODEL:
        invocation.general_flags = {
            "--model": "the model, in place of MIRROR_MODEL",
            "--provider": ", ".join(providers.NAMES),
            "--budget": "a limit for this task, in tokens (50k) or dollars (0.50usd)",
        }
    for name in ("model", "provider", "budget"):
        if value := invocation.take_flag(f"--{name}", verb):
            if name == "provider" and settings.source_of("MIRROR_PROVIDER") == FROM_LOCAL:
                raise BadInput("`local` is its own provider", "leave one of them out")
            settings.override(FROM_A_FLAG, **{f"MIRROR_{name.upper()}": value})
    # These raise for a bad value, before it can be stored with a task.
    if "MIRROR_PROVIDER" in settings.model_flags:
        settings.choice("MIRROR_PROVIDER", providers.NAMES)
    if settings.task_budget:
        Budget.of(settings)
        if invocation.verb in NEED_NO_MODEL and invocation.verb not in ("task", "say", "answer", config.NAME):
            raise BadInput(
                f"{invocation.verb} asks no model, so --budget would be lost", "give it to `do` or `propose`"
            )


def run(invocation: Invocation, verbs: dict[str, Verb], bot: Any) -> Json:
    if invocation.verb is None:
        headline = f"Mirror Bot {__version__}, layers: {', '.join(bot.layers) or 'none'}"
        flags = "--model NAME, --provider NAME, --budget AMOUNT,\n" + ("--agent NAME, " if "agents" in verbs else "")
        overview = invocation.overview(headline, verbs, flags, JOBS)
        return {**(bot.status() if invocation.json else {}), "result": overview}
    if invocation.verb not in verbs:
        raise invocation.unknown_verb(verbs)
    try:
        return invocation.run(verbs[invocation.verb], bot)
    except NothingToDecide as error:
        raise _pointing_to_the_inbox(error, bot) from None


def _pointing_to_the_inbox(error: GateClosed, bot: Any) -> GateClosed:
    """Point to the inbox if it has items. Advice about this home's own item would not help someone who uses a proxy."""
    with suppress(MirrorError):
        if count := sum(map(len, bot.inbox().values())):
            return GateClosed(error.cause, f"`inbox` lists {count} from elsewhere, each with its ID")
    return error


def next_step(report: Json, agent: str) -> str:
    """Return the command to suggest after a verb's report, or ""."""
    if isinstance(report.get("next_step"), str):
        return str(report["next_step"])
    if "in_doubt" in report:
        return "inbox --watch   (or: show ID, approve ID, deny ID)" if report["inbox"] else ""
    if pending := report.get("pending"):
        return how_to_decide(pending)
    if report.get("agent", agent) != agent or report.get("resting"):
        return "drive   (or: tasks, inbox)"
    if report.get("unknown"):
        return "resolve ran|not-ran"
    if isinstance(draft := report.get("draft"), dict) and draft.get("is_at_work"):
        return "propose"
    if isinstance(task := report.get("task"), dict) and task.get("outcome") and report.get("robot") is False:
        return "say --reopen TEXT   (or: task TEXT)"
    return "status" if report.get("running") else "propose"
