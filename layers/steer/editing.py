"""The key `e`: open the part of an item that a person is likely to change in their own editor."""

import json
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mirrorbot import BadInput, Json
from mirrorbot.lib import strictjson
from mirrorbot.plugin.commands import BATCH
from mirrorbot.ui import viewers
from mirrorbot.ui.cli import call_numbers
from mirrorbot.ui.key_loop import Card
from mirrorbot.ui.keyboard import Keyboard

_SHELLS = ("sh", "bash", "zsh", "dash")


class _Part(NamedTuple):
    text: str
    like: str
    """A path or an extension, from which the editor can tell the file type."""
    command_with: Callable[[str], Json]


class Editor:
    def __init__(self, keyboard: Keyboard) -> None:
        self._keyboard = keyboard
        self._refused: dict[tuple[str, int], str] = {}
        """The last edited text, by item and call. If it was refused, editing that call again starts from it."""

    def edit(self, card: Card, struck: Sequence[int]) -> bool:
        """Replace the item with its edited command, without the struck-out calls.

        Return False if nothing was changed.
        """
        id, whole = card.item["id"], card.item["command"]
        calls = dict(enumerate(whole["calls"] if whole["cmd"] == BATCH else [whole], 1))
        calls = {number: call for number, call in calls.items() if number not in struck}
        if struck and whole["cmd"] != BATCH:
            raise BadInput("an edit would bring back the calls that are struck out", "approve the rest, or deny it")
        if not (number := self._which(list(calls))):
            return False
        part = _part_of(calls[number])
        text = viewers.edit(self._refused.get((id, number), part.text), part.like, self._keyboard, card.bot.settings)
        if not part.text.endswith("\n"):  # most editors add one
            text = text.removesuffix("\n")
        self._refused = {(id, number): text}
        if text == part.text:
            return False
        calls[number] = part.command_with(text)
        edited = {"cmd": BATCH, "calls": list(calls.values())} if whole["cmd"] == BATCH else calls[number]
        card.bot.offer(edited, replaces=id)
        return True

    def _which(self, numbers: list[int]) -> int | None:
        if len(numbers) == 1:
            return numbers[0]
        if not (typed := self._keyboard.line("the number of the call to edit (Enter goes back): ")):
            return None
        if len(chosen := call_numbers(typed)) != 1 or chosen[0] not in numbers:
            raise BadInput("give the number of one call that is not struck out")
        return chosen[0]


def _part_of(command: Json) -> _Part:
    argv = command.get("argv")
    key = "new" if "new" in command else "text"
    if isinstance(command.get("path"), str) and isinstance(command.get(key), str):
        return _Part(command[key], command["path"], lambda text: {**command, key: text})
    if isinstance(argv, list) and all(isinstance(word, str) for word in argv):
        if len(argv) == 3 and argv[1] in ("-c", "-lc"):
            like = ".sh" if argv[0] in _SHELLS else ".txt"
            return _Part(argv[2], like, lambda text: {**command, "argv": [*argv[:2], text]})
        return _Part(shlex.join(argv), ".sh", lambda text: {**command, "argv": _words_in(text)})
    return _Part(json.dumps(command, indent=2, ensure_ascii=False), ".json", _parsed)


def _words_in(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise BadInput(f"that is not a command line: {error}", "`e` opens your text again") from None


def _parsed(text: str) -> Json:
    try:
        command: Json = strictjson.parse(text)
    except strictjson.JsonError as error:
        raise BadInput(f"that is not valid JSON: {error.cause}", "`e` opens your text again") from None
    return command
