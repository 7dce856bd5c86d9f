"""One Bot's browser: started on first use, and kept until the Bot closes."""

import os
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from . import masking, outline, reader
from .chromium import TRANSFERS, Chromium
from .elements import Element
from .pipe import Gone, Rejected, Unresponsive
from .setup import Setup
from .tabs import GROUP, Frame, Tabs
from mirrorbot import Json
from mirrorbot.data.text import clip, show
from mirrorbot.lib.errors import Failed
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.web_address import WebAddress

LONGEST_OUTLINE, OUTLINE_AFTER_AN_ACTION = 200_000, 4000  # characters
READING_TRIES = 3


class Snapshot(NamedTuple):
    """What the page shows."""

    url: str
    title: str
    lines: list[str]


class Browser:
    def __init__(self, setup: Setup, settings: Settings, profile: str) -> None:
        self.setup = setup
        self._settings, self._profile = settings, profile
        self._origin = ""
        self._last_seen = Snapshot("", "", [])
        self._password_fields: set[tuple[str, int]] = set()
        self.passwords = set(settings.secrets.values())
        """The secrets, and every password that was typed or seen. A page may later repeat one in its text or URL."""
        self.form_errors: set[str] = set()
        """The messages with which forms were refused. Unlike a banner, one counts again if it is still shown."""
        self.transfers = os.path.join(profile, TRANSFERS)
        self.uploads: dict[tuple[str, int], list[str]] = {}
        """The paths of the copies that each file field holds, by the field's document and node number."""
        self._start()

    @property
    def origin(self) -> str:
        """The origin on which the last call left the browser, or "" if no page is open."""
        return self._origin if self.tabs.open and not self.pipe.why_gone else ""

    @property
    def page(self) -> str:
        """The ID of the page in use, which differs for each browser and each popup."""
        return "".join(tab.id for tab in self.tabs.open[-1:])

    def close(self, politely: bool = True) -> None:
        self._origin = ""
        self._chromium.close(politely)

    def restart_with_a_window(self) -> None:
        self._chromium.close()
        self.setup = self.setup._replace(is_headed=True)
        self._start()

    def open(self, command: Json) -> None:
        """Go to the address of a `browser.open`.

        Chromium keeps the page, with all that was typed, if only the part after a `#` differs. That suits a jump to an
        anchor, but not a call that asks for the same address again, or for the page `afresh`.
        """
        url, viewport = str(WebAddress.of(command["url"])), command.get("viewport")
        if "#" in url and (command.get("afresh") or url == self._last_seen.url):
            go_to(self, "about:blank", viewport)  # a reload might send a form again
        go_to(self, url, viewport)

    def nodes(self, frames: list[Frame]) -> list[outline.Node]:
        """Read the frames for an outline, and remember any password that their fields hold."""
        for frame in frames:
            with suppress(Rejected):
                document = Element.document(self.pipe, frame)
                document.ask("drawEverything")
                self.passwords.update(document.ask("passwords"))
        return reader.Reader(self.pipe, frames, self._password_fields).nodes()

    def look(self, only_where: bool = False) -> Snapshot:
        """Read the page in use. With `only_where`, read just its address and title."""
        for _ in range(READING_TRIES):
            with suppress(Rejected):
                frames = self.tabs.frames()
                self._origin = frames[0].origin
                title = Element.document(self.pipe, frames[0]).ask("title")
                snapshot = Snapshot(frames[0].url, title, [] if only_where else outline.lines(self.nodes(frames)))
                for session in {frame.session for frame in frames}:
                    self.pipe.send("Runtime.releaseObjectGroup", session, objectGroup=GROUP)
                return snapshot
            self.tabs.settle()
        return Snapshot("", "", ["[the page keeps changing]"])

    def describe(self, snapshot: Snapshot, in_full: bool = False, only_news: bool = False) -> str:
        """Return the outline for the model. With `only_news`, list just what has changed since the last one."""
        before, self._last_seen = self._last_seen, snapshot
        lines = snapshot.lines
        heading = f"The page is {show(clip(snapshot.title, 200))} at {self.masked(snapshot.url)[:500]}"
        if only_news and (before.url, before.title) == (snapshot.url, snapshot.title):
            old, new = Counter(before.lines), Counter(lines)
            lines, gone = list((new - old).elements()), (old - new).total()
            heading = "Changed on the page:" if lines else "Nothing new is on the page."
            if gone > len(lines):
                lines.append(f"[{gone - len(lines)} other lines are gone]")
        # Masked before it is cut, since half a password would no longer be found.
        text, limit = self.masked("\n".join([heading, *lines])), LONGEST_OUTLINE if in_full else OUTLINE_AFTER_AN_ACTION
        advice = "" if in_full else "; browser.read gives them"
        return text if len(text) <= limit else f"{text[:limit]}\n[{len(text) - limit} more characters{advice}]"

    def complaint(self, snapshot: Snapshot) -> str:
        """Return what the page says about a failure: the text of its alert, or else the first text that is new."""
        old, lines = set(self._last_seen.lines), [line.strip() for line in snapshot.lines]
        in_alerts = [line for above, line in pairwise(lines) if above.startswith("alert ")]
        news = [line.strip() for line in snapshot.lines if line not in old]
        texts = (line.removeprefix("text ") for line in (*in_alerts, *news) if line.startswith("text "))
        return clip(self.masked(next(texts, "")), 200)

    def facts(self, snapshot: Snapshot) -> Json:
        return {"url": self.masked(snapshot.url)[:500], "title": self.masked(snapshot.title)[:200]}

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
    with suppress(Unresponsive):  # `settle` names the request that has no answer
        if error := browser.pipe.call("Page.navigate", session, url=url).get("errorText"):
            tabs.activity.fail(f"{url} cannot be opened as a page: {error}")
    tabs.settle()
