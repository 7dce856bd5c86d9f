"""The desktop's commands, for the model and for a person who has taken over."""

from contextlib import suppress
from typing import Any

from . import previews, running, setup
from .pictures import SCREEN
from mirrorbot import BadInput, Bot, GateClosed, Json, Refused
from mirrorbot.lib import schema
from mirrorbot.plugin.command_schemas import closed_object
from mirrorbot.plugin.commands import Command, Table, Usage
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import Screen

LONGEST_TEXT = 50_000
_BY_HAND = ("desktop.click", "desktop.drag", "desktop.scroll", "desktop.type", "desktop.key")


def rows() -> dict[str, Usage]:
    text = {"type": "string", "minLength": 1}
    x, y = ({"type": "integer", "minimum": 0, "maximum": size - 1} for size in (SCREEN.width, SCREEN.height))
    words = {"type": "array", "items": {"type": "string"}, "minItems": 1}
    return {
        "desktop.open": Usage(
            "program", {"argv": words}, {"hosts": {"type": "array", "items": text, "maxItems": 50}},
            '"argv":["xterm"]', 'opens a graphical program, such as xterm or chromium. Optional: "hosts" '
            'that it may reach',
        ),
        "desktop.screenshot": Usage("screenshot", {}, {}, "", "shows you the screen"),
        "desktop.read": Usage(
            "read", {}, {},
            "", "gives you the windows as text, with the place of each part; the active one is in front",
        ),
        "desktop.click": Usage(
            "click", {"x": x, "y": y},
            {"button": {"type": "string", "enum": ["left", "middle", "right"]}, "double": {"type": "boolean"}},
            '"x":640,"y":400', 'clicks there. Optional: "button":"right", "double":true',
        ),
        "desktop.drag": Usage(
            "drag", {"x": x, "y": y, "to_x": x, "to_y": y}, {},
            '"x":10,"y":10,"to_x":90,"to_y":90', 'drags with the left button',
        ),
        "desktop.scroll": Usage(
            "", {"x": x, "y": y, "direction": {"type": "string", "enum": ["up", "down"]}},
            {"notches": {"type": "integer", "minimum": 1, "maximum": 50}},
            '"x":640,"y":400,"direction":"down"', 'turns the wheel there, by 5 "notches" unless you say',
        ),
        "desktop.type": Usage(
            "text", {"text": {**text, "maxLength": LONGEST_TEXT}}, {},
            '"text":"..."', 'types it where the focus is; a newline at its end presses Enter',
        ),
        "desktop.key": Usage("key", {"key": text}, {}, '"key":"Control+s"', "presses a key, such as Enter or Alt+Tab"),
        "desktop.handoff": Usage(
            "", {"text": text}, {},
            '"text":"Please log in."', 'gives the person the desktop until they are done',
        ),
    }  # fmt: skip


def _why_unavailable(s: Context) -> str | None:
    try:
        setup.require(s.settings)
        previews.programs_of(s).require_a_sandbox()
    except Refused as error:
        return str(error)
    return None


def offered(s: Context) -> Table:
    if reason := _why_unavailable(s):
        if not s.memo.get("has warned"):
            s.memo["has warned"] = True
            s.warn(f"there is no desktop: {reason}")
        return {}
    return {name: row.as_command(name, ANY_COMMAND) for name, row in rows().items()}


def instructions(s: Context) -> str | None:
    if _why_unavailable(s):
        return None
    on_clicks = " The person sees each click on the screen as it is now, so click only what is there already."
    return (
        f"The desktop is a screen of {SCREEN.width} by {SCREEN.height} pixels in the sandbox, where programs see the "
        "folder. The last desktop call of a reply shows you the screen. Never ask for a password: use desktop.handoff."
    ) + ("" if s.call("draft") else on_clicks)


def screen_of(programs: Any) -> Screen | None:
    """Return the live screen, or None if the desktop is down.

    The person's input is neither recorded nor shown to the model.
    """
    display = previews.display_of(programs)

    def use(command: Json) -> None:
        row = rows()[command["cmd"]] if command.get("cmd") in _BY_HAND else None
        shape = closed_object({"cmd": {"type": "string"}, **row.required, **row.optional}) if row else {}
        if not row or schema.problem(command, {**shape, "required": list(row.required)}):
            raise BadInput("that is not a click, drag, scroll, text or key")
        if not display.is_taken:
            raise GateClosed("take over first")
        programs.note_use()
        display.perform(command)

    def give_back(bot: Bot) -> None:
        """Return the desktop, and review what the person has saved before a change of the model's can overwrite it."""
        display.give_back()
        pending, is_busy = bot.read(lambda s: (s.pending, s.in_flight or s.call("draft")))
        if not (is_busy or (pending and pending.origin.by != "model")):
            with suppress(Refused):  # nothing has changed
                bot.call("apply", replaces=pending and pending.id)

    if not display.is_up:
        return None
    return Screen(display.is_taken, lambda: display.picture().png(), display.take, give_back, use)


ANY_COMMAND = Command(
    "", preview=previews.preview, recheck=previews.recheck, run=running.run, confined=previews.is_confined
)
