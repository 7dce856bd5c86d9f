"""Run a screen, a window manager and a session bus, and drive the screen for whoever connects.

A request is one line of JSON: a name and its arguments. The answer is `+` and the result, or `-` and an error.
"""

import json
import os
import select
import socketserver
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

HERE, SOCKETS = os.path.dirname(__file__), os.environ.get("XDG_RUNTIME_DIR", "")
MOST_BY_KEYS, SECONDS, PASTE_SECONDS = 200, 15, 5
# Each program has namespaces of its own, so none can share memory with the screen. They do share a network.
XVFB = "Xvfb :1 -screen 0 1280x800x24 -fbdir /tmp -extension MIT-SHM -nolisten tcp -nolisten local -noreset -nocursor"
_input_lock = threading.Lock()


def pixels() -> bytes:
    """Read the screen from Xvfb's xwd file: 25 words and a name, then 12 bytes for each colour, then the pixels."""
    with open("/tmp/Xvfb_screen0", "rb") as file:
        head = struct.unpack(">25I", file.read(100))
        file.seek(head[0] + 12 * head[19])
        return file.read(head[5] * head[12])


def xdotool(*words: str, text: str = "") -> bytes:
    with _input_lock:
        ran = subprocess.run(["xdotool", *words], input=text.encode(), capture_output=True, timeout=SECONDS)
    if ran.stderr:
        raise OSError(ran.stderr.decode(errors="replace").strip())
    return ran.stdout


def type_text(text: str) -> bytes:
    """Type short ASCII text, and paste the rest: xdotool drops other characters, and editors indent after Enter."""
    if text.isascii() and text.isprintable() and len(text) <= MOST_BY_KEYS:
        return xdotool("type", "--file", "-", text=text)
    _paste(text)
    return b""


def _paste(text: str) -> None:
    """Paste with Shift+Insert.

    Both selections are set, since programs differ in which one that key pastes. Both are cleared afterwards, since the
    text may be a person's password.
    """
    with ExitStack() as held:
        reports = []
        for selection in ("primary", "clipboard"):
            command = ["xclip", "-quiet", "-selection", selection]
            owner = held.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE))
            held.callback(owner.kill)
            assert owner.stdin and owner.stderr
            owner.stdin.write(text.encode())
            owner.stdin.close()
            reports.append(owner.stderr.fileno())
        time.sleep(0.2)
        for report in reports:  # xclip prints a line when it is ready, and another for each paste
            os.read(report, 65536)
        xdotool("key", "shift+Insert")
        if not select.select(reports, [], [], PASTE_SECONDS)[0]:
            raise OSError("nothing was typed, since what has the focus takes no text")
        while asked := select.select(reports, [], [], 0.4)[0]:
            if not all(os.read(report, 65536) for report in asked):
                break


def windows() -> bytes:
    """Return the title of each visible window, one on a line."""
    listing = ["xdotool", "search", "--onlyvisible", "--name", ".", "getwindowname", "%@"]
    return subprocess.run(listing, capture_output=True, timeout=SECONDS).stdout


def tree() -> bytes:
    """Return the accessibility tree. It is read in another process, since a program may hang or crash the library."""
    ran = subprocess.run([sys.executable, "-I", f"{HERE}/tree.py"], capture_output=True, timeout=SECONDS)
    if ran.returncode:
        cause = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2][-150:]
        raise OSError(f"the windows cannot be read ({cause}); that needs `apt install at-spi2-core`")
    silent = (title for title in windows().splitlines() if title not in ran.stdout)
    return ran.stdout + b"".join(b'window "%s" may tell nothing more; take a screenshot\n' % title for title in silent)


class Request(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        if not (line := self.rfile.readline()):
            return
        name, *arguments = json.loads(line)
        known: dict[str, Callable[..., bytes]] = {
            "pixels": pixels,
            "xdotool": xdotool,
            "type": type_text,
            "windows": windows,
            "tree": tree,
        }
        try:
            answer = b"+" + known[name](*arguments)
        except subprocess.TimeoutExpired:
            answer = b"-a program on the desktop does not answer"
        except (OSError, ValueError) as error:
            answer = f"-{error}".encode(errors="replace")
        self.wfile.write(answer)


def _started(*command: str) -> "subprocess.Popen[bytes]":
    """Start a program, and wait for the line that it prints once it is ready."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    if not (process.stdout and process.stdout.readline()):
        raise SystemExit(f"{command[0]} has ended")
    return process


def main() -> None:
    screen = _started(*XVFB.split(), "-displayfd", "1")
    _started("dbus-daemon", "--session", "--nofork", "--print-address", f"--address=unix:path={SOCKETS}/bus")
    _started("openbox", "--sm-disable", "--config-file", f"{HERE}/openbox.xml", "--startup", "echo")
    server = socketserver.ThreadingUnixStreamServer(f"{SOCKETS}/control", Request)
    threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
    screen.wait()


if __name__ == "__main__":
    main()
