#!/usr/bin/env python3
"""The command line: parse, call the Bot, print."""

import sys
from contextlib import nullcontext

from mirrorbot import Bot, Json
from mirrorbot.plugin.verbs import BRAKE
from mirrorbot.ui import cards, core_verbs, terminal
from mirrorbot.ui.cli import Invocation
from mirrorbot.ui.core_verbs import LOCAL, approve, gate_verbs, local, propose, resolve, status

__all__ = ("approve", "dispatch", "gate_verbs", "main", "propose", "resolve", "status")


def main(argv: list[str] | None = None) -> int:
    invocation = Invocation(argv)
    if invocation.verb == LOCAL.name and invocation.words[:1] == [BRAKE]:
        invocation.take(invocation.words)
    with invocation.reporting():
        if invocation.verb == BRAKE and not invocation.wants_help:
            from mirrorbot.ui import halting

            invocation.report = halting.halt(invocation, Bot)
        else:
            invocation.report = invocation.version() or dispatch(invocation)
    return invocation.exit_code


def dispatch(invocation: Invocation) -> Json:
    with Bot(invocation.checked_home(), via="cli") as bot:
        invocation.status = bot.status
        for warning in bot.unread_settings().values():
            terminal.warn(warning)
        verbs = core_verbs.available(invocation, bot)
        with local(invocation, bot) if verbs.get(invocation.verb or "") is LOCAL else nullcontext(None) as report:
            if report is None:
                if agent := invocation.take_the_agent(verbs.get(invocation.verb or "")):
                    bot.settings.agent = agent
                    bot.resettle()
                report = core_verbs.run(invocation, verbs, bot)
        if invocation.verb and not invocation.json:
            invocation.next_step = core_verbs.next_step(report, bot.agent)
            report = report if invocation.verb in ("show", "log", "inbox") else cards.for_the_screen(report, bot.scene)
    return report


if __name__ == "__main__":
    sys.exit(main())
