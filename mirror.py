#!/usr/bin/env python3
"""The robot's command line: parse, call the Bot, print."""

import os
import sys
from contextlib import ExitStack, suppress
from functools import cache, partial

from mirrorbot import Bot, Json, __version__, summary, terminal
from mirrorbot.braking import Brake
from mirrorbot.cli import Invocation, how_to_decide
from mirrorbot.errors import BadInput, MirrorError
from mirrorbot.hooks import guarded
from mirrorbot.text import brief
from mirrorbot.verbs import BRAKE, Verb


def propose(bot: Bot) -> Json:
    with terminal.waiting(f"asking {bot.settings.model}"):
        return bot.propose()


def approve(bot: Bot, id: str | None) -> Json:
    with terminal.waiting("running"):
        return bot.approve(id)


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
    why = {"--reason": {"metavar": "TEXT", "help": "why: for the log and, with steer, for the model"}}
    outcome: dict[str, Json] = {
        "outcome": {"choices": ("ran", "not-ran"), "help": "what became of the unit in doubt"},
        "--at": {"metavar": "X,Y,H", "help": "where the robot really is, as in -1,2,N"},
    }
    verbs = (
        Verb("propose", "ask the model for one command", {}, propose),
        Verb("approve", "run the pending item", which, approve),
        Verb("deny", "discard the pending item", {**which, **why}, Bot.deny),
        Verb("status", "show the pose, the pending item and the layers", {}, status),
        Verb("resolve", "settle an unknown outcome", outcome, resolve),
        Verb("reset", "start a new run; the log and saved functions stay", {}, Bot.reset),
    )
    return {verb.name: verb for verb in verbs}


def dispatch(invocation: Invocation) -> Json:
    if invocation.verb == LOCAL.name and invocation.words[:1] == [BRAKE]:
        invocation.take(invocation.words)
    if invocation.verb == BRAKE and not invocation.wants_help and (brake := Brake(terminal.warn)).verb:
        return _halt(invocation, brake)
    with Bot(invocation.home, via="cli") as bot:
        invocation.status = bot.status
        for warning in bot.unread_settings().values():
            terminal.warn(warning)
        report = _run_verb(invocation, bot)
    if invocation.verb:
        invocation.next_step = _next_step(report)
    return report


def _run_verb(invocation: Invocation, bot: Bot) -> Json:
    verbs = gate_verbs()
    if invocation.verb not in verbs:
        verbs.update({LOCAL.name: LOCAL, **{name: _through_call(verb) for name, verb in bot.verbs().items()}})
    if invocation.verb is None:
        headline = f"Mirror Bot {__version__}, layers: {', '.join(bot.layers) or 'none'}"
        overview = invocation.overview(headline, verbs)
        return {**(bot.status() if invocation.json else {}), "result": overview}
    if invocation.verb not in verbs:
        raise invocation.unknown_verb(verbs)
    if verbs[invocation.verb] is LOCAL:
        return local(invocation, bot)
    return invocation.run(verbs[invocation.verb], bot)


def local(invocation: Invocation, bot: Bot) -> Json:
    from mirrorbot import local_model

    return local_model.run(invocation, bot.settings, "drive" in bot.verbs(), lambda: _run_verb(invocation, bot))


LOCAL = Verb("local", "run any of these on a small open model, with no key", {"--model": {}}, local)


def _halt(invocation: Invocation, brake: Brake) -> Json:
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

        result, info = brake.pull(bare, lambda: with_layers().verbs(), run_own), {}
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


def main(argv: list[str] | None = None) -> int:
    invocation = Invocation(argv)
    return invocation.finish(lambda: dispatch(invocation))


if __name__ == "__main__":
    sys.exit(main())
