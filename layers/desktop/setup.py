"""The outside programs that the desktop needs, and how each is started."""

import os
import sys

from mirrorbot import Finding, Refused
from mirrorbot.lib import bubblewrap
from mirrorbot.lib.settings import Settings

INSTALL = "`apt install xvfb openbox xdotool xclip dbus at-spi2-core xterm chromium fonts-dejavu-core`"
SERVER, RELAY = ((os.path.realpath(sys.executable), "-I", f"/tmp/desktop/{name}.py") for name in ("server", "relay"))
_NEEDED = ("Xvfb", "openbox", "xdotool", "xclip", "dbus-daemon")
_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
# Chromium's own sandbox cannot start inside ours. Its profile is in a /tmp that no other program shares.
_BROWSERS_FLAGS = (
    "--no-sandbox --test-type --no-first-run --disable-gpu --disable-background-networking --password-store=basic "
    "--force-renderer-accessibility --user-data-dir=/tmp/browser"
)
_SOCKETS, _RUNTIME = "/tmp/.X11-unix", "/tmp/run"
_VARIABLES = (
    ("DISPLAY", ":1"),
    ("XDG_RUNTIME_DIR", _RUNTIME),
    ("DBUS_SESSION_BUS_ADDRESS", f"unix:path={_RUNTIME}/bus"),
    ("XENVIRONMENT", "/tmp/desktop/resources"),
    ("SHELL", "/bin/sh"),
    ("ACCESSIBILITY_ENABLED", "1"),
    ("GSETTINGS_BACKEND", "memory"),
)


def require(settings: Settings, *more: str) -> None:
    """Raise Refused if a needed program is missing. Of the programs in `more`, only those in INSTALL are checked."""
    wanted = (*_NEEDED, *(name for name in more if name in ("xterm", "chromium")))
    if missing := [name for name in wanted if not bubblewrap.on_path(name, f"{settings.get('PATH')}:{os.defpath}")]:
        raise Refused(f"the desktop needs {', '.join(missing)}", INSTALL)


def checkup(settings: Settings) -> Finding:
    try:
        require(settings, "xterm", "chromium")
    except Refused as error:
        return Finding("desktop", error.cause, INSTALL)
    return Finding("desktop", "its programs are installed")


def with_browser_flags(argv: list[str]) -> list[str]:
    """Return the command line, with the flags that a browser needs in the sandbox."""
    return [argv[0], *_BROWSERS_FLAGS.split(), *argv[1:]] if os.path.basename(argv[0]) in _BROWSERS else argv


def sandbox_options(sockets: str) -> list[str]:
    """Return the bubblewrap options for a program on the desktop.

    The same folder is mounted twice. With two subfolders, a program could swap one for a link to the person's display.
    """
    inside = os.path.join(os.path.dirname(os.path.abspath(__file__)), "inside")
    options = ["--bind", sockets, _SOCKETS, "--bind", sockets, _RUNTIME, "--ro-bind", inside, "/tmp/desktop"]
    if os.getuid() == 0:  # as root, xterm fails to take ownership of its terminal
        options += ["--uid", "65534", "--gid", "65534"]
    return options + [word for name, value in _VARIABLES for word in ("--setenv", name, value)]
