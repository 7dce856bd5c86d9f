"""What the settings say about the browser."""

import os
import shutil
import sys
from typing import NamedTuple

from mirrorbot import Finding
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.settings import Settings

DEFAULT_TIMEOUT = 10
PROGRAMS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge"),
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


class Setup(NamedTuple):
    program: str
    is_headed: bool
    timeout: float
    """Seconds for which an element is awaited."""


def read(settings: Settings) -> Setup:
    chosen = settings.get("MIRROR_BROWSER") or "off"
    if chosen.lower() == "off":
        raise BadInput("the browser is off; set MIRROR_BROWSER=on")
    if sys.platform == "win32":
        raise BadInput("MIRROR_BROWSER needs Linux or macOS; on Windows, use a browser's MCP server")
    if (is_headed := chosen.lower() == "headed") and not has_a_screen(settings):
        raise BadInput("MIRROR_BROWSER=headed needs a screen, and DISPLAY is not set; use MIRROR_BROWSER=on")
    timeout = settings.seconds("MIRROR_BROWSER_TIMEOUT") or DEFAULT_TIMEOUT
    return Setup(_program(settings, chosen), is_headed, timeout)


def checkup(settings: Settings, is_on: bool) -> Finding:
    try:
        program = read(settings).program if is_on else _program(settings, "on")
    except BadInput as error:
        return Finding("browser", "the model cannot use one", str(error), is_needed=is_on)
    return Finding("browser", program if is_on else f"{program}, which MIRROR_BROWSER=on gives to the model")


def has_a_screen(settings: Settings) -> bool:
    return sys.platform == "darwin" or bool(settings.get("DISPLAY") or settings.get("WAYLAND_DISPLAY"))


def _program(settings: Settings, chosen: str) -> str:
    is_any = chosen.lower() in ("on", "headed")
    for name in PROGRAMS if is_any else [settings.locate(chosen) if os.sep in chosen else chosen]:
        if found := shutil.which(name, path=settings.get("PATH")):
            return found
    if is_any:
        raise BadInput("no Chromium or Chrome was found; `apt install chromium`, or set MIRROR_BROWSER to its path")
    raise BadInput(f"MIRROR_BROWSER must be on, headed, off or a program's path, and {brief(chosen, 200)} is none")
