"""Run Mirror Bot on a small open model, with no key.

local                 run `drive` on the model; off a terminal, `propose`
local ARGUMENTS...    run that verb instead, as in `local propose --json`
local serve           keep the model's server up, and print its settings
--model NAME          135m, 360m (the default), 1.7b, a Hugging Face OWNER/NAME, or FILE.gguf
"""

import argparse
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from mirrorbot.lib import providers
from mirrorbot.lib.errors import BadInput, Failed
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json
from mirrorbot.model import hugging_face, ollama
from mirrorbot.ui.cli import NEED_NO_MODEL, Invocation


@contextmanager
def serving(invocation: Invocation, settings: Settings, can_drive: bool) -> Iterator[Json | None]:
    """Turn `invocation` into the command that follows `local`, and keep the server up while that runs.

    Yields a report instead if there is no such command to run.
    """
    model, words = _split_off_model(invocation.words)
    invocation.take(words)
    if invocation.verb == "local":
        raise BadInput("say `local` once")
    if invocation.verb is None and not invocation.wants_help:
        is_on_terminal = sys.stdin.isatty() and sys.stdout.isatty() and not invocation.json
        invocation.take(["drive" if can_drive and is_on_terminal else "propose", *words])
    invocation.prefix = "local " if model == ollama.DEFAULT_MODEL else f"local --model {shlex.quote(model)} "
    # Both calls raise for a bad name, before a server is started.
    if model.lower().endswith(".gguf"):
        ollama.gguf_file(model)
    else:
        ollama.repository_of(model)
    if invocation.wants_help or invocation.verb in NEED_NO_MODEL:
        yield None if invocation.verb else {"result": (__doc__ or "").strip()}
        return
    with ExitStack() as stopping:
        try:
            server = stopping.enter_context(ollama.running())
            name = server.provide(model)
            has_tools, tokens = server.abilities(name)
        except OSError as error:
            raise Failed(f"cannot set up the local model in {ollama.cache_folder()}: {error}") from error
        values = {"MIRROR_BASE_URL": server.base_url, "MIRROR_MODEL": name, "MIRROR_PROVIDER": "ollama"}
        if not settings.get("MIRROR_CONTEXT"):  # the rest of the model's context is for the prompt and the reply
            values["MIRROR_CONTEXT"] = str(min(tokens * 2, providers.SMALL_CONTEXT))
        settings.use_server(has_tools, **values)
        if has_tools:
            values["MIRROR_FORMAT"] = "tools"  # only for `serve` to print, since another process cannot know it
        yield _keep_up(values) if words == ["serve"] else None


def _split_off_model(words: list[str]) -> tuple[str, list[str]]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--model", default=ollama.DEFAULT_MODEL)
    try:
        options, rest = parser.parse_known_args(words)
    except argparse.ArgumentError as error:
        raise BadInput(str(error)) from None
    return options.model, rest


def _keep_up(values: dict[str, str]) -> Json:
    print("\n".join(f"export {name}={value}" for name, value in values.items()), flush=True)
    hugging_face.say("paste those lines into another terminal; Ctrl-C stops the server")
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(3600)
    return {"result": ""}
