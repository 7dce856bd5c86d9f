"""How the desktop's calls are shown, and whether what was shown still holds."""

import base64
import os
import zlib
from typing import Any

from . import setup
from .display import Display, key_named
from .pictures import SCREEN, Box, Picture
from mirrorbot import Failed, Json, Preview, Refused
from mirrorbot.data.text import clip, first_line, show
from mirrorbot.plugin.commands import READS
from mirrorbot.plugin.context import Context
from mirrorbot.store import files
from mirrorbot.store.records import PICTURE

DESKTOP = "desktop"  # the name of the screen's own program, and of its folder
SHOWN_SIZE = (360, 180)  # the area around a click that the person is shown
AIM_SIZE = (120, 30)  # the area around a click that the item's earlier calls must leave unchanged
NAME, _SEEN = "mirror.program", "mirror.seen"  # in a call's record
CHANGED = "that part of the screen has changed since it was shown"


def programs_of(s: Context) -> Any:
    """Return the workspace layer's `Programs`."""
    if not (programs := s.call("mirror_programs")):
        raise Refused("the desktop needs a workspace")
    return programs


def display_of(programs: Any) -> Display:
    return Display(programs.folder(DESKTOP))


def as_a_start(s: Context, command: Json) -> Json:
    return {"cmd": "shell.start", "name": s.item[NAME], "argv": command["argv"], "hosts": command.get("hosts", [])}


def preview(s: Context, command: Json) -> Preview:
    name, programs = command["cmd"].removeprefix("desktop."), programs_of(s)
    if name == "open":
        return _of_opening(s, command)
    effect = programs.preview_input()
    if name in ("screenshot", "read"):
        return Preview(f"show the model the desktop{', as text' if name == 'read' else ''}", effect=READS)
    if not (s.scratch.get("has opened") or display_of(programs).is_up):
        raise Refused("nothing is open on the desktop; begin with desktop.open")
    if name == "handoff":
        how = (
            "Use it on the page, and give it back there. The model sees nothing until then, and the screen afterwards."
        )
        return Preview("hand the desktop to you", f"The model says: {show(command['text'])}\n{how}", effect=effect)
    if name == "type":
        return _of_typing(command["text"])._replace(effect=effect)
    if name == "key":
        key_named(command["key"])
        return Preview(f"press {command['key']} on the desktop", effect=effect)
    at = f"({command['x']}, {command['y']})"
    if name == "scroll":
        return Preview(f"scroll {command['direction']} at {at} on the desktop", effect=effect)
    if name == "drag":
        title = f"drag from {at} to ({command['to_x']}, {command['to_y']})"
    else:
        double = "double " if command.get("double") else ""
        title = f"{double}{command.get('button', 'left')} click at {at}"
    return Preview(f"{title} on the desktop", "" if s.call("draft") else _with_a_picture(s, command), effect=effect)


def _of_opening(s: Context, command: Json) -> Preview:
    setup.require(s.settings, command["argv"][0])
    s.item[NAME], s.scratch["has opened"] = programs_of(s).free_name_for(command["argv"][0], but=DESKTOP), True
    shown: Preview = programs_of(s).preview_start(as_a_start(s, command))
    added = setup.with_browser_flags(command["argv"][:1])[1:]
    body = "\n".join([shown.body, *([f"it also gets {' '.join(added)}"] if added else [])])
    return shown._replace(title=f"on the desktop, {shown.title}", body=body)


def _of_typing(text: str) -> Preview:
    if any(each == "\0" or "\ud800" <= each <= "\udfff" for each in text):
        raise Refused("it holds a character that cannot be typed")
    words = text.removesuffix("\n")
    enter = ", then Enter" if text.endswith("\n") else ""
    if len(words) <= 80 and "\n" not in words:
        return Preview(f"type {show(words)} on the desktop{enter}")
    lines = (f"    {line}" for line in words.split("\n"))
    return Preview(f"type {show(clip(first_line(words), 40))} and more on the desktop{enter}", "\n".join(lines))


def _with_a_picture(s: Context, command: Json) -> str:
    """Save a picture of the screen around the command's points, and return a line that gives its path."""
    display, points = display_of(programs_of(s)), points_of(command)
    if s.scratch.get("has opened") or display.is_taken:
        why = "the person has the desktop" if display.is_taken else "a program is opened before it"
        raise Refused(f"this cannot be shown to the person, since {why}; take a screenshot, and then propose it")
    try:
        part = display.picture().cut(SCREEN if len(points) > 1 else SCREEN.around(*points[0], *SHOWN_SIZE))
    except Failed as error:
        raise Refused(error.cause) from None
    s.item[_SEEN] = [part.box, base64.b64encode(zlib.compress(part.rgb)).decode()]
    for point in points:
        part = part.ringed(*point)
    png = part.png()
    s.item[PICTURE] = path = os.path.join(display.clicks, f"{zlib.crc32(png):08x}.png")
    files.replace(path, [png], durably=False)
    return f"the spot is ringed in {path}"


def points_of(command: Json) -> list[tuple[int, int]]:
    return [(command[x], command[y]) for x, y in (("x", "y"), ("to_x", "to_y")) if x in command]


def looks_as_shown(s: Context, command: Json, size: tuple[int, int]) -> bool:
    if _SEEN not in s.item:
        return True
    box, packed = s.item[_SEEN]
    then, now = Picture(Box(*box), zlib.decompress(base64.b64decode(packed))), display_of(programs_of(s)).picture()
    parts = (then.box.around(*point, *size) for point in points_of(command))
    return all(now.cut(part).looks_like(then.cut(part)) for part in parts)


def recheck(s: Any, command: Json) -> str | None:
    """Return why the call can no longer run. Until the item's first call has run, the screen must look as shown."""
    try:
        programs_of(s).recheck(command.get("argv"))
        return None if s.scratch.get("has acted") or looks_as_shown(s, command, SHOWN_SIZE) else CHANGED
    except (Refused, Failed) as error:
        return str(error)


def is_confined(s: Context, command: Json) -> bool:
    """Return whether a draft may run the call unasked. A handoff needs the person, so it never may."""
    return command["cmd"] != "desktop.handoff" and bool(programs_of(s).is_confined(command))
