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
    """Stop everything first, before the user's layers are loaded and before the flags are validated."""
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
            invocation.take_flag("--agent", verb)  # `halt` stops every agent, so the flag is ignored
            guarded_verb = verb._replace(handler=partial(guarded, f"verb {BRAKE}", verb.handler))
            return str(invocation.run(guarded_verb, with_layers()) or "")

        bots, info = _bare_bots(invocation, make_bot), {}
        result = brake.halt(bots, lambda: with_layers().verbs(), run_own, terminal.warn)
        with suppress(MirrorError):
            info = invocation.status()
    return {**info, "result": result}


def _bare_bots(invocation: Invocation, make_bot: Callable[..., Any]) -> Iterator[Any]:
    """Yield a Bot without the user's layers for each home in which something may be running.

    The first has no layers at all, so that it is halted before any is loaded.
    """
    variables = Settings(os.environ, with_saved=True).variables
    yield (plain := make_bot(invocation.home, env={**variables, "MIRROR_LAYERS": "none"}, via="cli"))
    # A built-in layer may choose another home, as a workspace does.
    with suppress(MirrorError):
        settled = make_bot(invocation.home, env={**variables, "MIRROR_LAYERS": "all"}, via="cli")
        if settled.home != plain.home:
            yield settled
