"""The reasons why a call cannot be made, and a retry loop for those that may go away."""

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
    """The obstacle may go away by itself, so the attempt is worth repeating."""


class Mismatch(NotYet):
    """Something is there, but it is not what the call needs."""


class Ambiguous(NotDone):
    """More than one element matches the target."""


class Place(NamedTuple):
    """Where a call may run."""

    origin: str
    may_be_a_frame: bool
    """Only a call that names its origin may reach into a frame on a page of another origin."""

    def frames(self, browser: Browser) -> list[Frame]:
        """Return all of the page's frames. Raises NotYet unless the page is on this origin."""
        frames = browser.tabs.frames()
        eligible = frames if self.may_be_a_frame else frames[:1]
        if not any(frame.origin == self.origin for frame in eligible):
            raise NotYet(f"the page is on {frames[0].origin or clip(frames[0].url, 100)}, not on {self.origin}")
        return frames


def retry(browser: Browser, attempt: Callable[[], T], deadline: float | None = None) -> T:
    """Repeat `attempt` until it returns, or until the deadline, which is the browser's timeout by default."""
    deadline = deadline or time.monotonic() + browser.setup.timeout
    while True:
        try:
            return attempt()
        except (NotYet, Rejected) as error:
            if time.monotonic() > deadline:
                raise error if isinstance(error, NotYet) else NotYet(f"the page keeps changing: {error}") from None
        browser.pipe.wait_until(lambda: False, LOOK_AGAIN_SECONDS)
