"""The three ways to reach a device. Each is a stream of bytes that can be read, written and closed."""

import os
import re
import select
import shlex
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Protocol
from urllib.parse import urlsplit

from mirrorbot.data.text import brief
from mirrorbot.lib.child import Child
from mirrorbot.lib.errors import BadInput, Broken
from mirrorbot.lib.settings import Settings
from mirrorbot.store import locks

if sys.platform != "win32":
    import fcntl
    import termios

DEFAULT_BAUD = 115200
# From the systems' headers, since `termios` lacks them. _TERMIOS2 is the flags, the special characters and the speeds.
_TCGETS2, _TCSETS2, _CBAUD, _BOTHER, _TERMIOS2 = 0x802C542A, 0x402C542B, 0o10017, 0o10000, "4I20s2I"
_IOSSIOSPEED = 0x80085402


class Link(Protocol):
    def read(self) -> bytes: ...
    def write(self, data: memoryview) -> None: ...
    def close(self) -> None: ...


def address_in(settings: Settings) -> str | None:
    """Return MIRROR_DEVICE with API keys masked, since an `exec:` command could hold one and the address is saved."""
    return settings.keys.scrub(settings.get("MIRROR_DEVICE"))


def opener(settings: Settings, timeout: float, shared: bool = False) -> Callable[[], Link]:
    """Check MIRROR_DEVICE. The function returned opens the link, or raises OSError."""
    address = address_in(settings) or ""
    kind, _, rest = address.partition(":")
    with suppress(ValueError):
        if (
            kind.lower() == "serial"
            and (serial := re.fullmatch(r"(.+?)(?:\?baud=(\d{1,8}))?", rest))
            and "?" not in serial[1]
        ):
            return lambda: Serial(settings.locate(serial[1]), int(serial[2] or DEFAULT_BAUD), timeout, shared)
        if kind.lower() == "tcp" and (parts := urlsplit(address)).hostname and (port := parts.port):
            return lambda: Tcp(parts.hostname or "", port, timeout, None if shared else settings)
        if kind.lower() == "exec" and (command := shlex.split(rest, posix=os.name == "posix")):
            return lambda: Child(command, settings.for_a_child(), settings.locate("."))
    raise BadInput(f"MIRROR_DEVICE must be serial:PATH[?baud=N], tcp://HOST:PORT or exec:COMMAND, not {brief(address)}")


def may_be_same(one: str, other: str) -> bool:
    """Whether two spellings of MIRROR_DEVICE may name one device."""
    with suppress(OSError, ValueError):
        first, second = urlsplit(one), urlsplit(other)
        if first.scheme == second.scheme == "serial":
            return os.path.realpath(first.path) == os.path.realpath(second.path) or not os.path.isabs(first.path)
        if first.scheme == second.scheme == "tcp" and first.port == second.port and first.hostname != second.hostname:
            ours, theirs = (_addresses_of(each.hostname or "", each.port or 0) for each in (first, second))
            return not set(ours).isdisjoint(theirs)
    return one.lower().rstrip("/") == other.lower().rstrip("/")


class Tcp:
    def __init__(self, host: str, port: int, timeout: float, holder: Settings | None) -> None:
        with ExitStack() as claims:
            if holder:  # claim it before connecting, since some devices drop a link when another one opens
                _claim(claims, holder, host, port)
            self._socket = socket.create_connection((host, port), timeout)
            self._claims = claims.pop_all()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # `stop` must not wait behind a move

    def read(self) -> bytes:
        while True:
            with suppress(TimeoutError):  # the timeout is for writes; a link may idle
                return self._socket.recv(65536)

    def write(self, data: memoryview) -> None:
        self._socket.sendall(data)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        self._claims.close()


def _claim(claims: ExitStack, holder: Settings, host: str, port: int) -> None:
    """Lock the device for this home. The processes of one home may share it, since they already take turns."""
    home = os.path.realpath(holder.team_home)
    for address in _addresses_of(host, port):
        path = os.path.join(holder.user_folder, "devices", f"{address}-{port}.lock".replace(":", "."))
        with suppress(Broken):  # an account with no folder of its own can still drive
            if (other := claims.enter_context(locks.shared_under(path, home))) != home:
                raise OSError(f"another process holds it, for the home {other}")


def _addresses_of(host: str, port: int) -> list[str]:
    """Resolve the host, since two homes may use different names for one device."""
    return sorted({str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)})


def _can_set_any_speed() -> bool:
    is_usual_linux = sys.platform == "linux" and os.uname().machine.startswith(("x86", "i686", "arm", "aarch", "riscv"))
    return is_usual_linux or sys.platform == "darwin"


class Serial:
    def __init__(self, path: str, baud: int, timeout: float, shared: bool) -> None:
        if sys.platform == "win32":
            raise BadInput("serial: needs Linux or macOS; use exec: with a small bridge program")
        is_standard = hasattr(termios, f"B{baud}")
        if not baud or not (is_standard or _can_set_any_speed()):
            raise BadInput(f"MIRROR_DEVICE: this system has no baud rate {baud}")
        self._timeout = timeout
        self._port = open(os.open(path, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK), "r+b", buffering=0)  # noqa: SIM115
        try:
            self._set_up(getattr(termios, f"B{baud}", termios.B9600), shared)
        except (OSError, termios.error) as error:
            self._port.close()
            raise OSError(
                "another process holds it" if isinstance(error, BlockingIOError) else "not a serial port"
            ) from error
        if not is_standard:
            self._set_odd_speed(baud)

    def _set_odd_speed(self, baud: int) -> None:
        """Set a baud rate that has no name in `termios`, such as the 250000 of many printer boards."""
        try:
            if sys.platform == "darwin":
                fcntl.ioctl(self._port, _IOSSIOSPEED, struct.pack("L", baud))
            else:
                fields = list(struct.unpack(_TERMIOS2, fcntl.ioctl(self._port, _TCGETS2, bytes(44))))
                fields[2], fields[-2], fields[-1] = fields[2] & ~_CBAUD | _BOTHER, baud, baud
                fcntl.ioctl(self._port, _TCSETS2, struct.pack(_TERMIOS2, *fields))
        except OSError as error:
            self._port.close()
            raise OSError(f"the port cannot run at {baud} baud") from error

    def _set_up(self, speed: int, shared: bool) -> None:
        if not shared:  # two readers would steal each other's replies
            fcntl.flock(self._port, fcntl.LOCK_EX | fcntl.LOCK_NB)
        special = termios.tcgetattr(self._port)[6]
        special[termios.VMIN], special[termios.VTIME] = 1, 0
        # Raw 8N1, and without HUPCL, which would reset many boards after every command.
        control = termios.CS8 | termios.CREAD | termios.CLOCAL
        termios.tcsetattr(self._port, termios.TCSANOW, [0, 0, control, 0, speed, speed, special])
        if not shared:
            termios.tcflush(self._port, termios.TCIFLUSH)

    def read(self) -> bytes:
        while True:  # wakes now and then to notice that the port was closed
            if select.select([self._port], [], [], 0.05)[0] and (data := self._port.read(4096)) is not None:
                return data

    def write(self, data: memoryview) -> None:
        while data:
            if not select.select([], [self._port], [], self._timeout)[1]:
                raise TimeoutError
            data = data[self._port.write(data) or 0 :]

    def close(self) -> None:
        with suppress(OSError, ValueError):  # a reader still in select() would keep the lock a moment longer
            fcntl.flock(self._port, fcntl.LOCK_UN)
        self._port.close()
