#!/usr/bin/env python3
"""Run Mirror Bot on a small open model, with no key.

local_model.py                 run `mirror.py drive` against the model; off a terminal, `propose`
local_model.py ARGUMENTS...    run `mirror.py ARGUMENTS...` instead
local_model.py serve           keep the model's server up, and print its settings
--model NAME                   135m, 360m (the default), 1.7b, or a Hugging Face OWNER/NAME
"""

import argparse
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from bot import Bot  # noqa: E402
from mirrorbot import terminal  # noqa: E402
from mirrorbot.errors import MirrorError  # noqa: E402
from scripts import ollama_server  # noqa: E402


def serve(settings: dict[str, str]) -> int:
    for name, value in settings.items():
        print(f"export {name}={value}", flush=True)
    ollama_server.say("paste those lines into another terminal; Ctrl-C stops the server")
    try:
        while True:
            time.sleep(3600)
    except KeyboardInterrupt:
        return 0


def default_verb(flags: list[str]) -> str:
    with Bot() as bot:
        can_drive = "drive" in bot.verbs() and sys.stdin.isatty() and sys.stdout.isatty()
    return "drive" if can_drive and "--json" not in flags else "propose"


def run_mirror(arguments: list[str], settings: dict[str, str]) -> int:
    command = [sys.executable, str(ROOT / "mirror.py"), *arguments]
    with subprocess.Popen(command, env={**ollama_server.without_keys(), **settings}) as child:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends Ctrl-C to the child too
        try:
            return child.wait()
        finally:
            child.terminate()


def main() -> int:
    parser = argparse.ArgumentParser(
        usage=argparse.SUPPRESS,
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--model", default=ollama_server.DEFAULT_MODEL, help=argparse.SUPPRESS)
    options, arguments = parser.parse_known_args()
    for name in ("SIGTERM", "SIGHUP"):  # leave through the `finally` blocks, which stop the server
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    try:
        ollama_server.repository_of(options.model)
        with ollama_server.running() as server:
            settings = {"MIRROR_BASE_URL": server.base_url, "MIRROR_MODEL": server.provide(options.model)}
            if arguments == ["serve"]:
                return serve(settings)
            has_verb = arguments and not arguments[0].startswith("-")
            return run_mirror(arguments if has_verb else [default_verb(arguments), *arguments], settings)
    except (MirrorError, OSError) as error:
        terminal.error(f"error: {error}")
        return getattr(error, "exit_code", 1)
    except KeyboardInterrupt:
        terminal.error("interrupted; run this again to go on")
        return 130


if __name__ == "__main__":
    sys.exit(main())
