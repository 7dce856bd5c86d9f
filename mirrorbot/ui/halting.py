"""The verb `halt` on the command line."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial

from mirrorbot import Json
from mirrorbot.data.errors import MirrorError
from mirrorbot.gate.braking import Brake
from mirrorbot.hints import Any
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
    # In a workspace the home depends on which layers are on, and the process to be stopped may have had either set.
    bots = [make_bot(invocation.home, env={**os.environ, "MIRROR_LAYERS": each}, via="cli") for each in ("none", "all")]
    bare = list({bot.home: bot for bot in bots}.values())
    with ExitStack() as closing:

        @cache
        def with_layers() -> Any:
            bot = closing.enter_context(make_bot(invocation.home, via="cli"))
            invocation.status = bot.status
            return bot

        def run_own(verb: Verb) -> str:
            guarded_verb = verb._replace(handler=partial(guarded, f"verb {BRAKE}", verb.handler))
            return str(invocation.run(guarded_verb, with_layers()) or "")

        result, info = Brake(terminal.warn).pull(bare, lambda: with_layers().verbs(), run_own), {}
        with suppress(MirrorError):
            info = invocation.status()
    return {**info, "result": result}
