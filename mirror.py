#!/usr/bin/env python3
"""The robot's command line: parse, call the Bot, print."""

import os
import sys
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import cache, partial

from mirrorbot import Bot, Json, __version__
from mirrorbot.data.errors import BadInput, GateClosed, MirrorError
from mirrorbot.data.text import brief
from mirrorbot.disk import ids
from mirrorbot.gate.braking import Brake
from mirrorbot.plugin.hooks import guarded
from mirrorbot.plugin.verbs import BRAKE, Verb
from mirrorbot.ui import cards, summary, terminal
from mirrorbot.ui.cli import Invocation, call_numbers, how_to_decide


def propose(bot: Bot) -> Json:
    with terminal.waiting(f"asking {bot.settings.model}"):
        return bot.propose()


def approve(bot: Bot, id: str | None, skip: list[str] | None = None) -> Json:
    struck = [number for text in skip or () for number in call_numbers(text)]
    with terminal.waiting("running") as say_how_far:
        return bot.approve(id, struck, progress=say_how_far)


def status(bot: Bot) -> Json:
    return summary.with_text(bot.status())


def resolve(bot: Bot, outcome: str, at: str | None) -> Json:
    if at is None:
        return bot.resolve(outcome)
    try:
        x, y, heading = at.split(",")
        pose = int(x), int(y), heading.strip().upper()
    except ValueError:
        raise BadInput(f"--at takes X,Y,H as in -1,2,N, not {brief(at)}") from None
    return bot.resolve(outcome, pose)


def gate_verbs() -> dict[str, Verb]:
    which = {"id": {"nargs": "?", "metavar": "ID", "help": "only if this is the pending item"}}
    struck = {"--skip": {"action": "append", "metavar": "2,5-7", "help": "strike these calls of a batch out"}}
    why = {"--reason": {"metavar": "TEXT", "help": "why: for the log and, with steer, for the model"}}
    outcome: dict[str, Json] = {
        "outcome": {"choices": ("ran", "not-ran"), "help": "what became of the unit in doubt"},
        "--at": {"metavar": "X,Y,H", "help": "where the robot really is, as in -1,2,N"},
    }
    verbs = (
        Verb("propose", "ask the model for one command", {}, propose),
        Verb("approve", "run the pending item", {**which, **struck}, approve),
        Verb("deny", "discard the pending item", {**which, **why}, Bot.deny),
        Verb("status", "show the pose, the pending item and the layers", {}, status),
        Verb("resolve", "settle an unknown outcome", outcome, resolve),
        Verb("reset", "start a new run; the log and saved functions stay", {}, Bot.reset),
    )
    return {verb.name: verb for verb in verbs}


def show(bot: Bot, id: str | None) -> Json:
    info = bot.status()
    in_hand = info["pending"] or info["running"] or info["unknown"]
    if id is None and not in_hand:
        raise GateClosed(f"nothing pending in {bot.home}; `show ID` shows an earlier item, and `log` lists them")
    if info["pending"] and (id is None or ids.names(id, in_hand["id"])):
        return {**info, "result": cards.pending(in_hand) + _path(bot, in_hand)}
    return log(bot, in_hand["id"] if id is None else id)


def log(bot: Bot, id: str | None, last: int = 20) -> Json:
    from mirrorbot.ui import audit_text

    entries = bot.log(id, last)
    text = audit_text.listing(entries) if id is None else audit_text.in_full(entries[-1])
    return {**bot.status(), "entries": entries, "result": text}


def newer_verbs() -> dict[str, Verb]:
    """A user's verb of the same name takes the place of one of these."""
    which: dict[str, Json] = {"id": {"nargs": "?", "metavar": "ID", "help": "an item, pending or past"}}
    how_many = {"--last": {"type": int, "default": 20, "metavar": "N", "help": "how many items (%(default)s)"}}
    verbs = (
        Verb("show", "print an item in full", which, show),
        Verb("log", "list what was shown, who decided it and what came of it", {**which, **how_many}, log),
        LOCAL,
    )
    return {verb.name: verb for verb in verbs}


def main(argv: list[str] | None = None) -> int:
    invocation = Invocation(argv)
    if invocation.verb == LOCAL.name and invocation.words[:1] == [BRAKE]:
        invocation.take(invocation.words)
    with invocation.reporting():
        if invocation.verb == BRAKE and not invocation.wants_help:
            invocation.report = _halt(invocation)
        else:
            invocation.report = invocation.version() or dispatch(invocation)
    return invocation.exit_code


def dispatch(invocation: Invocation) -> Json:
    with Bot(invocation.checked_home(), via="cli") as bot:
        invocation.status = bot.status
        for warning in bot.unread_settings().values():
            terminal.warn(warning)
        verbs = _verbs(invocation, bot)
        with local(invocation, bot) if verbs.get(invocation.verb or "") is LOCAL else nullcontext(None) as report:
            if report is None:
                report = _run_verb(invocation, verbs, bot)
        if invocation.verb and not invocation.json:
            invocation.next_step = _next_step(report)
            report = report if invocation.verb in ("show", "log") else _for_the_screen(bot, report)
    return report


def _verbs(invocation: Invocation, bot: Bot) -> dict[str, Verb]:
    """The layers are asked for theirs only if need be, so that a broken one cannot stand in the way of `deny`."""
    if invocation.verb in (verbs := gate_verbs()):
        return verbs
    return {**verbs, **newer_verbs(), **{name: _through_call(verb) for name, verb in bot.verbs().items()}}


def _run_verb(invocation: Invocation, verbs: dict[str, Verb], bot: Bot) -> Json:
    if invocation.verb is None:
        headline = f"Mirror Bot {__version__}, layers: {', '.join(bot.layers) or 'none'}"
        overview = invocation.overview(headline, verbs)
        return {**(bot.status() if invocation.json else {}), "result": overview}
    if invocation.verb not in verbs:
        raise invocation.unknown_verb(verbs)
    return invocation.run(verbs[invocation.verb], bot)


def _for_the_screen(bot: Bot, report: Json) -> Json:
    """An item or its results are folded if they are long, and a batch's path is drawn."""
    text, item = str(report["result"]), report.get("pending")
    if item and (plain := f"pending {item['id']}: {item['text']}") in text:
        text = text.replace(plain, cards.folded(cards.pending(item), "`show` prints all") + _path(bot, item))
    elif text.startswith("approved "):
        text = cards.folded(text, "`log ID` shows all")
    return {**report, "result": text}


def _path(bot: Bot, item: Json) -> str:
    if cards.count_of(item) > 1 and item["steps"]:
        from mirrorbot.world import drawing

        with suppress(BadInput):  # the status names a bad map
            return "\n" + drawing.draw(bot.scene())
    return ""


def local(invocation: Invocation, bot: Bot) -> AbstractContextManager[Json | None]:
    from mirrorbot.ui import local_model

    return local_model.serving(invocation, bot.settings, can_drive="drive" in bot.verbs())


LOCAL = Verb("local", "run any of these on a small open model, with no key", {"--model": {}}, local)


def _halt(invocation: Invocation) -> Json:
    """The brake comes before the user's layers are even loaded, and before the flags are judged."""
    try:
        os.getcwd()
    except FileNotFoundError:
        os.chdir(os.sep)
    bare = Bot(invocation.home, env={**os.environ, "MIRROR_LAYERS": "none"}, via="cli")
    with ExitStack() as closing:

        @cache
        def with_layers() -> Bot:
            bot = closing.enter_context(Bot(invocation.home, via="cli"))
            invocation.status = bot.status
            return bot

        def run_own(verb: Verb) -> str:
            guarded_verb = verb._replace(handler=partial(guarded, f"verb {BRAKE}", verb.handler))
            return str(invocation.run(guarded_verb, with_layers()) or "")

        result, info = Brake(terminal.warn).pull(bare, lambda: with_layers().verbs(), run_own), {}
        with suppress(MirrorError):
            info = invocation.status()
    return {**info, "result": result}


def _through_call(verb: Verb) -> Verb:
    return verb._replace(handler=lambda bot, **arguments: bot.call(verb.name, **arguments))


def _next_step(report: Json) -> str:
    if report.get("unknown"):
        return "resolve ran|not-ran"
    if pending := report.get("pending"):
        return how_to_decide(pending)
    return "status" if report.get("running") else "propose"


if __name__ == "__main__":
    sys.exit(main())
