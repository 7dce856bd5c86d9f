"""Run the person's own pager and editor. Neither is started through a shell, and neither gets an API key."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence

from mirrorbot.data.text import brief
from mirrorbot.lib import user_files
from mirrorbot.lib.bubblewrap import on_path
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.settings import Settings
from mirrorbot.ui import cards, terminal
from mirrorbot.ui.keyboard import Keyboard


def page(text: str, keyboard: Keyboard, settings: Settings) -> None:
    """Show text in the pager, or print it if there is none."""
    if not (command := _command(settings, ["PAGER"], ["less", "more"])):
        terminal.write(sys.stdout, text, cards.styles())
        return
    in_colour = os.path.basename(command[0]) == "less" and terminal.has_colour(sys.stdout)
    lines = [[span] for span in terminal.styled(settings.keys.scrub(text), cards.styles())]
    data = f"{terminal.painted(lines, in_colour)}\n".encode(errors="backslashreplace")
    _run([*command, "-R"] if in_colour else command, keyboard, settings, data)


def edit(text: str, like: str, keyboard: Keyboard, settings: Settings) -> str:
    """Open text in the editor, and return it as it was saved. The file gets the same extension as the path `like`."""
    if not (command := _command(settings, ["VISUAL", "EDITOR"], ["editor", "nano", "vi"])):
        raise BadInput("no editor was found", "set EDITOR")
    ending = re.search(r"\.[A-Za-z0-9]{1,10}\Z", like)
    with tempfile.TemporaryDirectory(prefix="mirror-bot-") as folder:
        path = os.path.join(folder, f"proposed{ending[0] if ending else '.txt'}")
        with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.write(text)
        if code := _run([*command, path], keyboard, settings):
            raise BadInput(f"the editor ended with exit code {code}, so nothing is changed")
        try:
            return user_files.read_input_bytes(path, limit_mib=8).decode()
        except UnicodeDecodeError:
            raise BadInput("the editor did not save it as UTF-8, so nothing is changed") from None


def _command(settings: Settings, variables: Sequence[str], usual: Sequence[str]) -> list[str]:
    for name in variables:
        try:
            if words := shlex.split(settings.variables.get(name, "")):
                return words
        except ValueError as error:
            raise BadInput(f"{name} cannot be read: {error}") from None
    return next(([found] for name in usual if (found := on_path(name, settings.get("PATH")))), [])


def _run(command: list[str], keyboard: Keyboard, settings: Settings, data: bytes | None = None) -> int:
    try:
        with keyboard.handed_over():
            return subprocess.run(command, input=data, env=settings.for_a_child()).returncode
    except OSError as error:
        raise BadInput(f"cannot start {brief(command[0])}: {error.strerror}") from None
