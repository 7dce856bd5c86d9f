#!/usr/bin/env python3
"""The robot's command line: parse, call the Bot, print."""

import os
import sys

from mirrorbot import Bot, Json, __version__, summary, terminal
from mirrorbot.cli import Invocation, how_to_decide
from mirrorbot.errors import BadInput, MirrorError
from mirrorbot.text import brief
from mirrorbot.verbs import Verb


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
    with _open_bot(invocation) as bot:
        invocation.status = bot.status
        for warning in bot.unread_settings().values():
            terminal.warn(warning)
        verbs = gate_verbs()
        if invocation.verb not in verbs:
            verbs.update({name: _through_call(verb) for name, verb in bot.verbs().items()})
        if invocation.verb is None:
            headline = f"Mirror Bot {__version__}, layers: {', '.join(bot.layers) or 'none'}"
            overview = invocation.overview(headline, verbs)
            return {**(bot.status() if invocation.json else {}), "result": overview}
        if invocation.verb not in verbs:
            raise invocation.unknown_verb(verbs)
        report = invocation.run(verbs[invocation.verb], bot)
    invocation.next_step = _next_step(report)
    return report


def _open_bot(invocation: Invocation) -> Bot:
    try:
        return Bot(invocation.home, via="cli")
    except MirrorError as error:
        built_in = Bot(invocation.home, env={**os.environ, "MIRROR_LAYERS": "all"}, via="cli")
        if not any(verb.is_brake and name == invocation.verb for name, verb in built_in.verbs().items()):
            raise
        terminal.warn(str(error))
        return built_in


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
