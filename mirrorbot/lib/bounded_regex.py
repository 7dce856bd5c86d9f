"""Match other people's regular expressions, in bounded time.

Some patterns take longer than a lifetime on some texts. Python cannot interrupt a match, and no other thread runs
meanwhile, not even the one that would halt a robot. So matching is done by a process that ends itself in time.
"""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress

SECONDS_FOR_ONE, SECONDS_FOR_ALL = 1, 5
_MATCHER = f"""
import faulthandler, json, re, sys
for line in sys.stdin:
    pattern, text, flags, most = json.loads(line)
    faulthandler.dump_traceback_later({SECONDS_FOR_ONE} + len(text) / 1e6, exit=True)
    search, starts, at = re.compile(pattern, flags).search, [], 0
    while len(starts) < most and (found := search(text, at)):
        starts.append(found.start())
        if not (at := text.find(chr(10), found.start()) + 1):
            break
    print(starts, flush=True)
    faulthandler.cancel_dump_traceback_later()
"""


def reads_the_same_everywhere(pattern: str) -> bool:
    """Whether a pattern uses only syntax that means the same in Python and JavaScript."""
    rest = re.sub(r"\\(?:[dDwWsSbBtnrfv]|x[0-9a-fA-F]{2}|u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|[^0-9A-Za-z])", "x", pattern)
    if re.search(r"\\|\(\?[^:=!]|\[\^?\]|\[[^\]]*\[|\{,|&&|--|\|\||~~|[*+?}]\+", rest):
        return False
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return True


def may_differ_on(pattern: str, text: str) -> bool:
    """Whether another language might match this text differently.

    Beyond printable ASCII, languages disagree on what `\\w`, `.` and `$` match, and on how long an emoji is.
    """
    if text.isascii() and text.isprintable():
        return False
    return bool(re.search(r"\\[dDwWsSbB]|(?<!\\)\.|\[\^|\(\?!", pattern)) or max(text) > "\uffff"


class TooSlow(Exception):
    pass


class Matcher:
    """A process that matches patterns. It raises TooSlow if one match, or all of them together, take too long."""

    def __init__(self, seconds: float = SECONDS_FOR_ALL) -> None:
        self._deadline = time.monotonic() + seconds
        pipe, command = subprocess.PIPE, [sys.executable, "-I", "-S", "-c", _MATCHER]
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=_minimal_environment()
        )

    def finds(self, pattern: str, text: str) -> bool:
        return bool(self.starts(pattern, text, 1))

    def starts(self, pattern: str, text: str, most: int, flags: int = 0) -> list[int]:
        """Return where the first match in each line starts."""
        re.compile(pattern)  # raise re.error here, or an invalid pattern would be reported as too slow
        assert self._process.stdin and self._process.stdout
        answer = b""
        with suppress(OSError):
            self._process.stdin.write(json.dumps([pattern, text, flags, most]).encode() + b"\n")
            self._process.stdin.flush()
            answer = self._process.stdout.readline()
        if not answer or time.monotonic() > self._deadline:
            raise TooSlow
        return list(json.loads(answer))

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _minimal_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "SYSTEMROOT") if name in os.environ}
