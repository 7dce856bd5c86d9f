"""The verbs that the command line has with no layer at all. Each calls the Bot of bot.py, which is above this room."""

from contextlib import AbstractContextManager, suppress
from typing import Any

from mirrorbot.data.text import brief
from mirrorbot.gate.home import NothingToDecide
from mirrorbot.lib.errors import BadInput, GateClosed, MirrorError
from mirrorbot.lib.types import Json
from mirrorbot.lib.version import __version__
from mirrorbot.plugin.verbs import Verb
from mirrorbot.ui import terminal
from mirrorbot.ui.cli import Invocation, call_numbers, how_to_decide


def propose(bot: Any) -> Any:
    with terminal.waiting(f"asking {bot.settings.model}"):
        return bot.propose()


def approve(bot: Any, id: str | None, skip: list[str] | None = None) -> Any:
    struck = [number for text in skip or () for number in call_numbers(text)]
    with terminal.waiting("running") as say_how_far:
        return bot.approve(id, struck, progress=say_how_far)


def status(bot: Any) -> Json:
    from mirrorbot.ui import summary

    return summary.with_text(bot.status())


def resolve(bot: Any, outcome: str, at: str | None, id: str | None = None) -> Any:
    if at is None:
        return bot.resolve(outcome, id=id)
    try:
        x, y, heading = at.split(",")
        pose = int(x), int(y), heading.strip().upper()
    except ValueError:
        raise BadInput(f"--at takes X,Y,H as in -1,2,N, not {brief(at)}") from None
    return bot.resolve(outcome, pose, id)


def gate_verbs() -> dict[str, Verb]:
    which = {"id": {"nargs": "?", "metavar": "ID", "help": "which item of the inbox; else the home's own"}}
    struck = {"--skip": {"action": "append", "metavar": "2,5-7", "help": "strike these calls of a batch out"}}
    why = {"--reason": {"metavar": "TEXT", "help": "why: for the log and, with steer, for the model"}}
    outcome: dict[str, Json] = {
        "outcome": {"choices": ("ran", "not-ran"), "help": "what became of the unit in doubt"},
        "--at": {"metavar": "X,Y,H", "help": "where the robot really is, as in -1,2,N"},
        "--id": {"help": "which item of the inbox, if not the home's own"},
    }
    verbs = (
        Verb("propose", "ask the model for one command", {}, propose),
        Verb("approve", "run the pending item", {**which, **struck}, approve),
        Verb("deny", "discard the pending item", {**which, **why}, lambda bot, **arguments: bot.deny(**arguments)),
        Verb("status", "show the pose, the pending item and the layers", {}, status),
        Verb("resolve", "settle an unknown outcome", outcome, resolve),
        Verb("reset", "start a new run; the log and saved functions stay", {}, lambda bot: bot.reset()),
    )
    return {verb.name: verb for verb in verbs}


def newer_verbs() -> dict[str, Verb]:
    """A user's verb of the same name takes the place of one of these."""
    from mirrorbot.ui import inbox_verb, looking_back

    which: dict[str, Json] = {"id": {"nargs": "?", "metavar": "ID", "help": "an item, pending or past"}}
    how_many = {"--last": {"type": int, "default": 20, "metavar": "N", "help": "how many items (%(default)s)"}}
    watch = {"--watch": {"action": "store_true", "help": "decide items as they arrive, a key each"}}
    verbs = (
        Verb("inbox", "list all that waits for you", watch, inbox_verb.inbox),
        Verb("show", "print an item in full", which, looking_back.show),
        Verb("log", "list what was shown, who decided it and what came of it", {**which, **how_many}, looking_back.log),
        LOCAL,
    )
    return {verb.name: verb for verb in verbs}


def available(invocation: Invocation, bot: Any) -> dict[str, Verb]:
    """The layers are asked for theirs only if need be, so that a broken one cannot stand in the way of `deny`."""
    if invocation.verb in (verbs := gate_verbs()):
        return verbs
    return {**verbs, **newer_verbs(), **{name: _through_call(verb) for name, verb in bot.verbs().items()}}


def run(invocation: Invocation, verbs: dict[str, Verb], bot: Any) -> Json:
    if invocation.verb is None:
        headline = f"Mirror Bot {__version__}, layers: {', '.join(bot.layers) or 'none'}"
        overview = invocation.overview(headline, verbs, "--agent NAME, " if "agents" in verbs else "")
        return {**(bot.status() if invocation.json else {}), "result": overview}
    if invocation.verb not in verbs:
        raise invocation.unknown_verb(verbs)
    try:
        return invocation.run(verbs[invocation.verb], bot)
    except NothingToDecide as error:
        raise _pointing_to_the_inbox(error, bot) from None


def _pointing_to_the_inbox(error: GateClosed, bot: Any) -> GateClosed:
    """Someone who uses a proxy is not helped by advice about this home's own item."""
    with suppress(MirrorError):
        if count := sum(map(len, bot.inbox().values())):
            return GateClosed(f"{str(error).partition(';')[0]}; `inbox` lists {count} from elsewhere, each with its ID")
    return error


def local(invocation: Invocation, bot: Any) -> AbstractContextManager[Json | None]:
    from mirrorbot.ui import local_model

    return local_model.serving(invocation, bot.settings, can_drive="drive" in bot.verbs())


LOCAL = Verb("local", "run any of these on a small open model, with no key", {"--model": {}}, local)


def _through_call(verb: Verb) -> Verb:
    return verb._replace(handler=lambda bot, **arguments: bot.call(verb.name, **arguments))


def next_step(report: Json, agent: str) -> str:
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
    if isinstance(task := report.get("task"), dict) and task.get("outcome") and report.get("robot") is False:
        return "say --reopen TEXT   (or: task TEXT)"
    return "status" if report.get("running") else "propose"
