"""The verb `halt` on the command line."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import Any

from mirrorbot.lib.errors import MirrorError
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json
from mirrorbot.plugin import brake
from mirrorbot.plugin.hooks import guarded
from mirrorbot.plugin.verbs import BRAKE, Verb
from mirrorbot.ui import terminal
from mirrorbot.ui.cli import Invocation


def halt(invocation: Invocation, make_bot: Callable[..., Any]) -> Json:
    """The brake comes before the user's layers are even loaded, and before the flags are judged."""
    try:
        os.getcwd()
    except FileNotFoundError:
        os.chdir(os.sep)
    with ExitStack() as closing:

        @cache
        def with_layers() -> Any:
            bot = closing.enter_context(make_bot(invocation.home, via="cli"))
            invocation.status = bot.status
            return bot

        def run_own(verb: Verb) -> str:
            invocation.take_flag("--agent", verb)  # a brake is for all of them
            guarded_verb = verb._replace(handler=partial(guarded, f"verb {BRAKE}", verb.handler))
            return str(invocation.run(guarded_verb, with_layers()) or "")

        bots, info = _bare_bots(invocation, make_bot), {}
        result = brake.halt(bots, lambda: with_layers().verbs(), run_own, terminal.warn)
        with suppress(MirrorError):
            info = invocation.status()
    return {**info, "result": result}


def _bare_bots(invocation: Invocation, make_bot: Callable[..., Any]) -> Iterator[Any]:
    """One for each home in which something may be running. The first is braked before any layer is loaded."""
    variables = Settings(os.environ, with_saved=True).variables
    yield (plain := make_bot(invocation.home, env={**variables, "MIRROR_LAYERS": "none"}, via="cli"))
    # A built-in layer may choose another home, as a workspace does.
    with suppress(MirrorError):
        settled = make_bot(invocation.home, env={**variables, "MIRROR_LAYERS": "all"}, via="cli")
        if settled.home != plain.home:
            yield settled
