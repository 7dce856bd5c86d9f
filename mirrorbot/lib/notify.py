"""MIRROR_NOTIFY: a user's program that is run when an item becomes pending."""

import os
import shlex
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress

from mirrorbot.data.text import clip, escape
from mirrorbot.lib.settings import Settings

LONGEST_LINE = 300  # it must fit in a pipe that nobody reads


def send(settings: Settings, line: str, warn: Callable[[str], None]) -> None:
    """Start the program with `line` on its stdin, without waiting for it. If it fails, that is only a warning."""
    if not (given := settings.get("MIRROR_NOTIFY")):
        return
    try:
        is_one_path = os.path.isfile(os.path.expanduser(given))
        program, *arguments = [given] if is_one_path else shlex.split(given, posix=os.name == "posix")
        process = subprocess.Popen(
            [os.path.expanduser(program), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=settings.for_a_child(),
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        warn(f"MIRROR_NOTIFY cannot be started: {error}")
        return
    assert process.stdin
    with suppress(OSError), process.stdin:
        process.stdin.write(f"{clip(escape(settings.keys.scrub(line)), LONGEST_LINE)}\n".encode())

    def watch() -> None:
        if code := process.wait():
            warn(f"MIRROR_NOTIFY ended with exit code {code}")

    threading.Thread(target=watch, daemon=True).start()
