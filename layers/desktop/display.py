"""The client of inside/server.py. Any program on the desktop could pose as that server, so no answer is trusted."""

import json
import os
import re
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .pictures import SCREEN, Picture
from mirrorbot import Failed, Json, Refused
from mirrorbot.data.text import brief
from mirrorbot.store import files

PATIENCE_SECONDS, SCREEN_BYTES, LONGEST_TEXT = 20, 4 * SCREEN.width * SCREEN.height, 200_000
REACTION_SECONDS, QUIET_SECONDS, MOST_SETTLING_SECONDS = 1.5, 0.4, 3
_BUTTONS = (("left", "1"), ("middle", "2"), ("right", "3"), ("up", "4"), ("down", "5"))
_MODIFIERS = (("ctrl", "ctrl"), ("control", "ctrl"), ("shift", "shift"), ("alt", "alt"), ("super", "super"))
_KEYS = "Return Tab Escape BackSpace Delete Insert Home End Page_Up Page_Down Up Down Left Right space Menu"
_OTHER_NAMES = (("enter", "Return"), ("esc", "Escape"), ("del", "Delete"))


class Display:
    def __init__(self, folder: str) -> None:
        self.sockets, self.clicks = os.path.join(folder, "sockets"), os.path.join(folder, "clicks")
        self._folder, self._taken, self._unseen = folder, os.path.join(folder, "taken"), os.path.join(folder, "unseen")

    def make_folders(self) -> None:
        """Create empty folders for a new desktop."""
        files.remove(self._folder)
        for folder in (self._folder, self.sockets, self.clicks):
            os.mkdir(folder, 0o700)

    @property
    def is_up(self) -> bool:
        with suppress(OSError), self._connected():
            return True
        return False

    @property
    def is_taken(self) -> bool:
        """Whether the person has taken over. The marker file is out of every program's reach."""
        return os.path.exists(self._taken)

    def take(self) -> None:
        for mark in (self._unseen, self._taken):
            files.replace(mark, [], durably=False)

    def give_back(self) -> None:
        files.remove(self._taken)

    @property
    def is_unseen(self) -> bool:
        """Whether the person has taken over at any time since the model last saw the screen."""
        return os.path.exists(self._unseen)

    def note_as_seen(self) -> None:
        if not self.is_taken:
            files.remove(self._unseen)

    def picture(self) -> Picture:
        if len(pixels := self._ask("pixels")) != SCREEN_BYTES:
            raise Failed("the desktop gives no picture")
        return Picture.of_the_screen(pixels)

    def settled_picture(self) -> Picture:
        """Return a picture once the screen has stopped changing, or the time limit has passed."""
        deadline, latest = time.monotonic() + MOST_SETTLING_SECONDS, self.picture()
        while time.monotonic() < deadline:
            time.sleep(QUIET_SECONDS)
            before, latest = latest, self.picture()
            if latest.looks_like(before):
                break
        return latest

    def text_of(self, what: str) -> str:
        """Return the server's answer to `windows` or `tree`."""
        return self._ask(what)[:LONGEST_TEXT].decode(errors="replace")

    def perform(self, command: Json) -> None:
        """Click, drag, scroll, press a key or type."""
        if command["cmd"] != "desktop.type":
            self._ask("xdotool", *map(str, _xdotool_arguments(command)))
            return
        was_taken = self.is_taken
        self._ask("type", command["text"].removesuffix("\n"))
        if command["text"].endswith("\n"):
            self.settled_picture()  # a dialog ignores Enter until it has checked what was typed
            if self.is_taken and not was_taken:
                raise Failed("the text was typed, but not Enter, since the person has taken over")
            self._ask("xdotool", "key", "Return")

    def await_a_change(self, before: Picture) -> None:
        """Wait briefly for the screen to change, since a program may be slow to react to a click or a key."""
        deadline = time.monotonic() + REACTION_SECONDS
        while self.picture().looks_like(before) and time.monotonic() < deadline:
            time.sleep(QUIET_SECONDS / 3)

    def _ask(self, do: str, *arguments: str) -> bytes:
        deadline, answer = time.monotonic() + PATIENCE_SECONDS, bytearray()
        try:
            with self._connected() as line:
                line.sendall(json.dumps([do, *arguments]).encode() + b"\n")
                while len(answer) <= SCREEN_BYTES and time.monotonic() < deadline and (more := line.recv(1 << 20)):
                    answer += more
        except TimeoutError:
            raise Failed("the desktop does not answer") from None
        except OSError:
            answer.clear()
        if not answer.startswith(b"+"):
            raise Failed(answer[1:400].decode(errors="replace") or "the desktop has ended")
        return bytes(answer[1:])

    def _connected(self) -> socket.socket:
        """Connect through a descriptor, so that a symlink in its place cannot lead to a socket of the person's."""
        place = os.open(os.path.join(self.sockets, "control"), os.O_PATH | os.O_NOFOLLOW)
        line = socket.socket(socket.AF_UNIX)
        try:
            line.settimeout(PATIENCE_SECONDS)
            line.connect(f"/proc/self/fd/{place}")
        except OSError:
            line.close()
            raise
        finally:
            os.close(place)
        return line


def _xdotool_arguments(command: Json) -> Sequence[Any]:
    if command["cmd"] == "desktop.key":
        return "key", key_named(command["key"])
    x, y, buttons = command["x"], command["y"], dict(_BUTTONS)
    there, pause = ("mousemove", x, y, "sleep", 0.05), ("sleep", 0.1)
    if command["cmd"] == "desktop.drag":  # go through the midpoint, since programs do not see one jump as a drag
        to = command["to_x"], command["to_y"]
        middle = ("mousemove", (x + to[0]) // 2, (y + to[1]) // 2)
        return *there, "mousedown", 1, *pause, *middle, *pause, "mousemove", *to, *pause, "mouseup", 1
    if command["cmd"] == "desktop.scroll":
        return *there, "click", "--repeat", command.get("notches", 5), "--delay", 30, buttons[command["direction"]]
    count = 2 if command.get("double") else 1
    return *there, "click", "--repeat", count, "--delay", 60, buttons[command.get("button", "left")]


def key_named(text: str) -> str:
    """Return X's name for a key such as `Control+S`, `Enter` or `ArrowUp`. Raise Refused if it is unknown."""
    *modifiers, key = re.split(r"\+(?=.)", text)
    known = {name.lower().replace("_", ""): name for name in (*_KEYS.split(), *(f"F{n}" for n in range(1, 13)))}
    name = {**known, **dict(_OTHER_NAMES)}.get(key.lower().replace("_", "").removeprefix("arrow"))
    if len(key) == 1 and " " <= key <= "~":
        name = hex(ord(key.lower() if modifiers else key))
    held = [dict(_MODIFIERS).get(each.lower(), "") for each in modifiers]
    if not (name and all(held)):
        raise Refused(f"there is no key {brief(text)}; name one as in Enter, F5, PageDown or Control+s, or type text")
    return "+".join([*held, name])
