"""One Bot's browser: started on first use, and kept until the Bot closes."""

import os
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from . import masking, outline, reader
from .chromium import TRANSFERS, Chromium
from .elements import Element
from .pipe import Gone, Rejected, Silent
from .setup import Setup
from .tabs import GROUP, Frame, Tabs
from mirrorbot import Json
from mirrorbot.data.text import clip, show
from mirrorbot.lib.errors import Failed
from mirrorbot.lib.settings import Settings

LONGEST_OUTLINE, OUTLINE_AFTER_AN_ACTION = 200_000, 4000  # characters
READING_TRIES = 3


class Sight(NamedTuple):
    """What the page shows."""

    url: str
    title: str
    lines: list[str]


class Browser:
    def __init__(self, setup: Setup, settings: Settings, profile: str) -> None:
        self.setup = setup
        self._settings, self._profile = settings, profile
        self._origin = ""
        self._last_seen = Sight("", "", [])
        self._password_fields: set[tuple[str, int]] = set()
        self.passwords = set(settings.secrets.values())
        """The secrets, and all that were typed or seen. A page may show one in clear later, or put it in an address."""
        self.form_errors: set[str] = set()
        """The words with which forms were refused. Unlike a banner, they count again if they are still there."""
        self.transfers = os.path.join(profile, TRANSFERS)
        self.uploads: dict[tuple[str, int], list[str]] = {}
        """By the field's document and number: the copies that it holds."""
        self._start()

    @property
    def origin(self) -> str:
        """Where the last call left it. Empty if no page is open."""
        return self._origin if self.tabs.open and not self.pipe.fate else ""

    @property
    def page(self) -> str:
        """Differs for each browser and for each popup."""
        return "".join(tab.id for tab in self.tabs.open[-1:])

    def close(self, politely: bool = True) -> None:
        self._origin = ""
        self._chromium.close(politely)

    def restart_with_a_window(self) -> None:
        self._chromium.close()
        self.setup = self.setup._replace(is_headed=True)
        self._start()

    def nodes(self, frames: list[Frame]) -> list[outline.Node]:
        for frame in frames:
            with suppress(Rejected):
                document = Element.document(self.pipe, frame)
                document.ask("drawEverything")
                self.passwords.update(document.ask("passwords"))
        return reader.Reader(self.pipe, frames, self._password_fields).nodes()

    def look(self, only_where: bool = False) -> Sight:
        for _ in range(READING_TRIES):
            with suppress(Rejected):
                frames = self.tabs.frames()
                self._origin = frames[0].origin
                title = Element.document(self.pipe, frames[0]).ask("title")
                sight = Sight(frames[0].url, title, [] if only_where else outline.lines(self.nodes(frames)))
                for session in {frame.session for frame in frames}:
                    self.pipe.send("Runtime.releaseObjectGroup", session, objectGroup=GROUP)
                return sight
            self.tabs.settle()
        return Sight("", "", ["[the page keeps changing]"])

    def describe(self, sight: Sight, in_full: bool = False, only_news: bool = False) -> str:
        before, self._last_seen = self._last_seen, sight
        lines, heading = sight.lines, f"The page is {show(clip(sight.title, 200))} at {self.masked(sight.url)[:500]}"
        if only_news and before[:2] == sight[:2]:
            old, new = Counter(before.lines), Counter(lines)
            lines, gone = list((new - old).elements()), (old - new).total()
            heading = "Changed on the page:" if lines else "Nothing new is on the page."
            lines += [f"[{gone - len(lines)} other lines are gone]"] if gone > len(lines) else []
        # Masked before it is cut, since half a password would no longer be found.
        text, limit = self.masked("\n".join([heading, *lines])), LONGEST_OUTLINE if in_full else OUTLINE_AFTER_AN_ACTION
        advice = "" if in_full else "; browser.read gives them"
        return text if len(text) <= limit else f"{text[:limit]}\n[{len(text) - limit} more characters{advice}]"

    def complaint(self, sight: Sight) -> str:
        """The page's own word on a failure: its alert, or else the first text that is new."""
        old, lines = set(self._last_seen.lines), [line.strip() for line in sight.lines]
        in_alerts = [line for above, line in pairwise(lines) if above.startswith("alert ")]
        news = [line.strip() for line in sight.lines if line not in old]
        texts = (line.removeprefix("text ") for line in (*in_alerts, *news) if line.startswith("text "))
        return clip(self.masked(next(texts, "")), 200)

    def facts(self, sight: Sight) -> Json:
        return {"url": self.masked(sight.url)[:500], "title": self.masked(sight.title)[:200]}

    def gives_a_password_away(self, node: outline.Node) -> bool:
        words = f"{node.name} {node.detail}"
        return (node.frame.document, node.number) in self._password_fields or self.masked(words) != words

    def masked(self, text: str) -> str:
        return masking.masked(text, self.passwords)

    def _start(self) -> None:
        self._chromium = Chromium(self.setup, self._settings, self._profile)
        self.pipe = self._chromium.pipe
        try:
            self.tabs = Tabs(self.pipe, self.setup.timeout)
        except (Gone, Rejected) as error:
            self._chromium.close(politely=False)
            raise Failed(f"{self.setup.program} cannot be driven: {error}; use a current Chromium") from error


def go_to(browser: Browser, url: str, viewport: list[int] | None = None) -> None:
    tabs = browser.tabs
    session = (tabs.current if tabs.open else tabs.new()).session
    tabs.resize(viewport)
    with suppress(Silent):  # `settle` names the request that has no answer
        if error := browser.pipe.call("Page.navigate", session, url=url).get("errorText"):
            tabs.wake.fail(f"{url} cannot be opened as a page: {error}")
    tabs.settle()
