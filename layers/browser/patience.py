"""Why a call cannot be made, and the wait for those reasons that may pass."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from .browser import Browser
from .pipe import Rejected
from .tabs import Frame
from mirrorbot.data.text import clip

LOOK_AGAIN_SECONDS = 0.05  # no event says that a style or a shadow root has changed
T = TypeVar("T")


class NotDone(Exception):
    """The call had no effect, and this is why."""


class NotYet(NotDone):
    """It may change by itself."""


class Misfit(NotYet):
    """Something is there, but it is not what the call needs."""


class Several(NotDone):
    pass


class Place(NamedTuple):
    """Where a call may run."""

    origin: str
    may_be_a_frame: bool
    """Only a call that names its origin may reach into a frame on a page of another."""

    def frames(self, browser: Browser) -> list[Frame]:
        """All of the page's, if it is in this place."""
        frames = browser.tabs.frames()
        if not any(frame.origin == self.origin for frame in frames[: None if self.may_be_a_frame else 1]):
            raise NotYet(f"the page is on {frames[0].origin or clip(frames[0].url, 100)}, not on {self.origin}")
        return frames


def patiently(browser: Browser, attempt: Callable[[], T], deadline: float | None = None) -> T:
    deadline = deadline or time.monotonic() + browser.setup.timeout
    while True:
        try:
            return attempt()
        except (NotYet, Rejected) as error:
            if time.monotonic() > deadline:
                raise error if isinstance(error, NotYet) else NotYet(f"the page keeps changing: {error}") from None
        browser.pipe.wait_until(lambda: False, LOOK_AGAIN_SECONDS)
