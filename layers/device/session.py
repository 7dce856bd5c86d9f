"""One Bot's connection to the device: greet it, move it a unit at a time, and stop it from any thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from . import links, unanswered
from .brake import Brake, was_halted_since
from .wire import Wire, harmless
from mirrorbot import Json
from mirrorbot.data.text import brief, escape
from mirrorbot.lib.child import Child
from mirrorbot.lib.errors import Failed, OutcomeUnknown
from mirrorbot.lib.settings import Settings

DEFAULT_TIMEOUT = 10
LAST_STOP_SECONDS = 1
HALTED = "halted; the rest was not sent"


def timeout_of(settings: Settings) -> float:
    return settings.seconds("MIRROR_DEVICE_TIMEOUT") or DEFAULT_TIMEOUT


class Session:
    def __init__(self, settings: Settings, timeout: float | None = None) -> None:
        self._halts_heard = 0
        self._settings, self._timeout = settings, timeout or timeout_of(settings)
        self._address = links.address_in(settings) or ""
        self._wire: Wire | None = None
        self._brake: Brake | None = None
        self._moving = False
        self._hello: Json = {}
        self._greeting = threading.Lock()

    @property
    def halts(self) -> int:
        """A number that changes with every halt, even one that came while this process was suspended."""
        return self._halts_heard + (self._brake.latch.mark if self._brake else 0)

    def greet(self) -> Json:
        """Say hello, over a new link if the kept one has gone. Moves nothing."""
        with self._greeting:
            if self._moving and self._hello:  # another agent is asking; a busy device might not answer and be dropped
                return self._hello
            links.opener(self._settings, self._timeout)  # report a bad address before anything starts
            self._brake = self._brake or Brake(self._settings, self.halt)
            hello = self._wire.ask_harmless("hello", self._timeout) if self._wire else None
            if hello is None and (self._wire is None or self._wire.lost):
                self._drop_link()
                self._wire = self._open()
                hello = self._wire.ask_harmless("hello", self._timeout)
            if hello and hello["ok"]:
                self._hello = hello
                return hello
            cause = f"refuses hello: {brief(hello.get('error'), 200)}" if hello else self._why_no_reply("hello")
            self._drop_link()
            raise Failed(f"the device at {escape(self._address)} {cause}; check it and MIRROR_DEVICE")

    def require_no_halt_since(self, moment: float) -> None:
        if was_halted_since(self._settings, moment):
            raise Failed(HALTED)

    def send_unit(self, request: Json, halts_before: int, about_to_send: Callable[[], None]) -> Json:
        """Send a unit at most once, and return the reply. Raises Failed if unsent, and OutcomeUnknown if unanswered."""

        def is_halted() -> bool:
            return self.halts != halts_before

        wire = self._wire
        if wire is None or wire.lost or self._brake is None:
            raise Failed("the link to the device was lost, and the rest was not sent; check the device")
        if not is_halted():
            about_to_send()
        if not wire.send(request, is_halted, self._brake.latch.load):
            raise Failed(HALTED)
        if reply := wire.reply_to(request["id"], self._timeout):
            return reply
        cause = self._why_no_reply(request["cmd"])
        stopped = self._stop(min(self._timeout, LAST_STOP_SECONDS))
        raise OutcomeUnknown(
            f"the device {cause}, and {'then acknowledged' if stopped else 'did not acknowledge'} stop"
        )

    def halt(self) -> bool:
        """Stop the device and all later units. Returns whether it acknowledged."""
        self._halts_heard += 1
        return self._stop(self._timeout)

    def halt_in_background(self) -> None:
        """Halt from a signal handler. It uses a thread, since the interrupted one may hold the lock for sending."""
        self._halts_heard += 1
        threading.Thread(target=self._stop, args=(self._timeout,), daemon=True).start()

    @contextmanager
    def moving(self) -> Iterator[None]:
        self._moving = True
        try:
            yield
        finally:
            self._moving = False

    def close(self) -> None:
        if self._moving:  # the page's server is going down in mid-move
            self._halts_heard += 1
            self._stop(LAST_STOP_SECONDS)
        if self._brake:
            self._brake.close()
        self._drop_link()

    def _stop(self, seconds: float) -> bool:
        if not (was_answered := self._send_stop(seconds)):
            unanswered.note(self._settings, self._address, was_answered)
        return was_answered

    def _send_stop(self, seconds: float) -> bool:
        wire = self._wire
        reply = wire.ask_harmless("stop", seconds) if wire else None
        if wire is None or (reply is None and wire.lost):
            with suppress(Failed):
                return self.stop_over_new_link(seconds)
        return bool(reply and reply["ok"])

    def stop_over_new_link(self, seconds: float) -> bool:
        wire = self._open(shared=True)
        try:
            wire.send(harmless("hello"))  # every connection opens with one, but a brake does not wait for it
            reply = wire.ask_harmless("stop", seconds)
        finally:
            wire.close()
        return bool(reply and reply["ok"])

    def _open(self, shared: bool = False) -> Wire:
        try:
            link = links.opener(self._settings, self._timeout, shared)()
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise Failed(
                escape(f"cannot reach the device at {self._address}: {cause}; check it and MIRROR_DEVICE")
            ) from error
        return Wire(link, resets=isinstance(link, links.Serial))

    def _why_no_reply(self, command: str) -> str:
        if self._wire is None or self._wire.lost:
            link = self._wire.link if self._wire else None
            error_line = link.error_line() if isinstance(link, Child) else ""
            return f"dropped the link during {command}{error_line}"
        return f"did not answer {command} in {self._timeout:g} s (MIRROR_DEVICE_TIMEOUT)"

    def _drop_link(self) -> None:
        wire, self._wire = self._wire, None
        if wire:
            wire.close()
