#!/usr/bin/env python3
"""The command line: parse, call the Bot, print. The verbs are in mirrorbot/ui/core_verbs.py and in the layers."""

import os
import sys
from contextlib import nullcontext

from mirrorbot import Bot, Json, MirrorError
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.verbs import BRAKE
from mirrorbot.ui import cards, config, core_verbs, halt, terminal
from mirrorbot.ui.cli import Invocation
from mirrorbot.ui.core_verbs import LOCAL


def main(argv: list[str] | None = None) -> int:
    invocation = Invocation(argv)
    if invocation.verb == LOCAL.name and invocation.words[:1] == [BRAKE]:
        invocation.take(invocation.words)
    with invocation.reporting():
        if invocation.verb == BRAKE and not invocation.wants_help:
            invocation.report = halt.halt(invocation, Bot)
        else:
            invocation.report = invocation.version() or dispatch(invocation)
    return invocation.exit_code


def dispatch(invocation: Invocation) -> Json:
    try:
        bot = Bot(invocation.checked_home(), via="cli")
    except MirrorError:
        if invocation.verb != config.NAME:
            raise
        return invocation.run(config.declared(Settings(os.environ, with_saved=True), Bot.BUILT_IN_LAYERS), None)
    with bot:
        invocation.status, invocation.debug = bot.status, bot.settings.get("MIRROR_DEBUG") or ""
        for warning in bot.unread_settings().values():
            terminal.warn(warning)
        verbs = core_verbs.available(invocation, bot, Bot.BUILT_IN_LAYERS)
        is_local = verbs.get(invocation.verb or "") is LOCAL
        with core_verbs.local(invocation, bot) if is_local else nullcontext(None) as report:
            if report is None:  # `local` may have changed `invocation.verb` to the verb that it wraps
                verb = verbs.get(invocation.verb or "")
                core_verbs.apply_flags(invocation, verb, bot.settings)
                if agent := invocation.take_flag("--agent", verb):
                    bot.settings.agent = agent
                    bot.resettle()
                report = core_verbs.run(invocation, verbs, bot)
        if invocation.verb and not invocation.json:
            invocation.next_step = core_verbs.next_step(report, bot.agent)
            report = {**report, "result": cards.for_the_screen(invocation.verb, report, bot.scene)}
    return report


if __name__ == "__main__":
    sys.exit(main())
