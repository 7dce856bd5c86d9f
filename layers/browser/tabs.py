"""The open pages and their frames. A new page is the one in use, so a popup takes over until it closes."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .activity import Activity
from .pipe import Gone, Pipe, Rejected, Unresponsive
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.web_address import origin_of

GROUP = "mirror"  # the name of our isolated world in each frame, and of the group of our handles
MOST_ROUNDS = 5  # of requests that lead to timers that lead to requests
WORKER_SECONDS = 2.5  # longer than the timers that are awaited; a worker may also just be busy
_WORKERS = ("worker", "shared_worker", "service_worker")
_SETTLED = "globalThis[Symbol.for('mirror.settled')]?.()"
_TIMERS = Path(__file__).with_name("timers.js").read_text(encoding="utf-8")


class Tab(NamedTuple):
    id: str
    """Also the ID of its main frame."""
    session: str


class Frame(NamedTuple):
    id: str
    session: str
    url: str
    origin: str
    document: str
    """Differs for each document that the frame loads."""
    parent: "Frame | None"


def world_in(pipe: Pipe, frame: Frame) -> int:
    """Return the isolated world for our scripts. It shares the page's elements, but not the page's JavaScript state."""
    made = pipe.call("Page.createIsolatedWorld", frame.session, frameId=frame.id, worldName=GROUP)
    return int(made["executionContextId"])


class Tabs:
    def __init__(self, pipe: Pipe, timeout: float) -> None:
        self._pipe, self._timeout = pipe, timeout
        self.open: tuple[Tab, ...] = ()
        """The one in use is the last."""
        self.numbers: dict[str, int] = {}
        """Each tab's number, by ID. A tab keeps its number when others close."""
        self._opened_by_us: set[str] = set()
        self._listener: Callable[[str, Json, str], bool] | None = None
        self._remote: dict[str, str] = {}
        """Frames of other sites have processes and sessions of their own. This maps each to its page's session."""
        self._workers: dict[str, str] = {}
        """Each worker's ID, by session."""
        self._viewports: dict[str, list[int] | None] = {}
        self.activity = Activity(timeout)
        self.addresses: dict[str, str] = {}
        """Each tab's latest address, by ID. It is kept after the tab closes."""
        self.is_persons = False
        """Whether the person has the browser, and so answers its dialogs."""
        pipe.on_event = self._on_event
        pipe.call("Browser.setDownloadBehavior", behavior="deny", eventsEnabled=True)
        pipe.call("Target.setAutoAttach", **_attaching_to("page", "shared_worker", "service_worker"))

    @property
    def current(self) -> Tab:
        if not (tabs := self.open):
            raise Gone("its window has been closed")
        return tabs[-1]

    def reset_activity(self) -> Activity:
        """Start a new record of what the browser does, and return the one so far."""
        previous, self.activity = self.activity, Activity(self._timeout)
        return previous

    def new(self, url: str = "about:blank", **options: object) -> Tab:
        id = self._pipe.call("Target.createTarget", url=url, **options)["targetId"]
        if not self._pipe.wait_until(lambda: id in dict(self.open), 3 * self._timeout):
            raise Unresponsive("the browser opened no page")
        tab = Tab(id, dict(self.open)[id])
        self._pipe.call("Page.getFrameTree", tab.session)  # once this is answered, so is all that `_attach` sent
        self.activity.ended(id)
        self._opened_by_us.add(id)
        return tab

    @property
    def popups(self) -> list[Tab]:
        return [tab for tab in self.open if tab.id not in self._opened_by_us]

    def numbered(self, number: int) -> Tab | None:
        return next((tab for tab in self.open if self.numbers[tab.id] == number), None)

    def use(self, tab: Tab) -> None:
        def put_last() -> bool:
            self.open = tuple(sorted(self.open, key=lambda each: each == tab))
            return True

        self._pipe.wait_until(put_last, 0)  # under the pipe's lock, so that no event changes the tabs meanwhile
        self._pipe.call("Page.bringToFront", tab.session)

    @contextmanager
    def with_the_person(self) -> Iterator[None]:
        """Let the person answer dialogs and choose files in the browser's own windows."""
        try:
            self._hand_over(True)
            yield
        finally:
            self._hand_over(False)

    def _hand_over(self, is_persons: bool) -> None:
        self.is_persons = is_persons
        for session in (*dict(self.open).values(), *self._remote):
            self._pipe.send("Page.setInterceptFileChooserDialog", session, enabled=not is_persons)

    @contextmanager
    def intercepting(self, listener: Callable[[str, Json, str], bool]) -> Iterator[None]:
        """Pass each event to `listener` first. It returns True if it has handled the event."""
        self._listener = listener
        try:
            yield
        finally:
            self._listener = None

    def close(self, tab: Tab) -> None:
        """Close the tab. The request is repeated, since Chromium may drop it while the page is being replaced."""
        for _ in range(math.ceil(self._timeout)):
            with suppress(Rejected):
                self._pipe.call("Target.closeTarget", targetId=tab.id)
            if self._pipe.wait_until(lambda: tab not in self.open, 1):
                return

    def focus(self) -> None:
        """Make the page act as if it had the focus, whichever window is in front.

        This cannot be done once, when the page is attached, because that sometimes crashes the page.
        """
        self._pipe.send("Emulation.setFocusEmulationEnabled", self.current.session, enabled=True)

    def resize(self, viewport: list[int] | None) -> None:
        """Set the viewport. A recording is replayed at its own size, since a narrow window has other menus."""
        tab = self.current
        if self._viewports.get(tab.id) != viewport:
            size = {"width": viewport[0], "height": viewport[1]} if viewport else {"width": 0, "height": 0}
            self._pipe.call(
                "Emulation.setDeviceMetricsOverride", tab.session, **size, deviceScaleFactor=0, mobile=False
            )
            self._viewports = {tab.id: viewport}

    def frames(self) -> list[Frame]:
        """Return the frames of the page in use, the main one first."""
        session = self.current.session
        trees = [(session, self._pipe.call("Page.getFrameTree", session)["frameTree"])]
        for remote in [remote for remote, page in self._remote.copy().items() if page == session]:
            with suppress(Rejected):
                trees.append((remote, self._pipe.call("Page.getFrameTree", remote)["frameTree"]))
        found: dict[str, Frame] = {}
        for session, tree in trees:  # a parent was attached before its child
            if not found or tree["frame"].get("parentId") in found:
                _add_frames(found, session, tree)
        top, *inner = found.values()
        if top.url == "about:blank":  # a popup that its opener writes into has that one's origin
            said = self._pipe.call(
                "Runtime.evaluate", top.session, expression="origin", contextId=world_in(self._pipe, top)
            )
            top = top._replace(origin=origin_of(said["result"].get("value", "")))
        return [top, *inner]

    def settle(self) -> None:
        """Wait until the page has run its handlers and short timers, and their requests have been answered."""
        for _ in range(MOST_ROUNDS):
            before = self.open
            self._pipe.wait_until(self.activity.is_idle, 4 * self._timeout)
            if self.activity.fail_if_overdue():  # a page that is navigating answers nothing until the load is stopped
                self._pipe.call("Page.stopLoading", self.current.session)
                return
            with suppress(Rejected):  # it has navigated meanwhile
                self._pipe.call("Runtime.evaluate", self.current.session, expression=_SETTLED, awaitPromise=True)
                self._settle_workers()
                if self.activity.is_idle() and self.open == before:
                    return

    def _settle_workers(self) -> None:
        """Wait for the workers too: the page may have passed work to one, and may act on its answer."""
        if not self._workers:
            return
        self._pipe.wait_until(self.activity.is_idle, 4 * self._timeout)  # one that has just started loads its script
        for session in list(self._workers):
            with suppress(Rejected, Unresponsive):
                asked = _TIMERS + _SETTLED  # a shared or service worker does not say when it has loaded
                self._pipe.call("Runtime.evaluate", session, WORKER_SECONDS, expression=asked, awaitPromise=True)
        if self.activity.is_idle():
            self._pipe.call("Runtime.evaluate", self.current.session, expression=_SETTLED, awaitPromise=True)

    def _on_event(self, method: str, event: Json, session: str) -> None:
        if (listener := self._listener) and listener(method, event, session):
            return
        if method == "Page.frameNavigated" and event["frame"]["id"] in self.numbers:
            self.addresses[event["frame"]["id"]] = event["frame"]["url"]
        match method:
            case "Target.attachedToTarget":
                self._attach(event["targetInfo"], event["sessionId"], session)
            case "Target.detachedFromTarget":
                self.open = tuple(tab for tab in self.open if tab.session != event["sessionId"])
                self._remote.pop(event["sessionId"], None)
                self._workers.pop(event["sessionId"], None)
                self.activity.ended(event["targetId"])
            case "Inspector.targetCrashed" if any(tab.session == session for tab in self.open):
                self._pipe.why_gone = "the page has crashed"
            case "Page.javascriptDialogOpening" if not self.is_persons:
                self._pipe.send("Page.handleJavaScriptDialog", session, **self.activity.answer_dialog(event))
            case "Inspector.workerScriptLoaded":  # until then a worker has no timers to count
                self._pipe.send("Runtime.evaluate", session, expression=_TIMERS)
            case "Page.fileChooserOpened":
                self.activity.note("The page asks for a file, which only browser.upload gives it.")
            case "Page.windowOpen":
                self.activity.expect("popup")
            case "Browser.downloadWillBegin":
                self.activity.note(
                    f"The download of {brief(event['suggestedFilename'])} was refused; only browser.download saves one."
                )
            case _:
                self.activity.on_event(method, event, self.open[-1].id if self.open else "")

    def _attach(self, target: Json, session: str, parent: str) -> None:
        """Set up a new page, frame or worker. It is paused until then, so none of its requests or dialogs is missed."""
        kind, id = target["type"], target["targetId"]
        if kind == "page":
            self.numbers[id], self.addresses[id] = len(self.numbers) + 1, target["url"]
            self.open += (Tab(id, session),)
            self.activity.ended("popup")
            self.activity.expect(id)
        elif kind == "iframe":
            self._remote[session] = self._remote.get(parent, parent)
        if kind in ("page", "iframe"):
            self._pipe.send("Page.enable", session)
            self._pipe.send("Page.setInterceptFileChooserDialog", session, enabled=not self.is_persons)
            self._pipe.send("Page.addScriptToEvaluateOnNewDocument", session, source=_TIMERS, runImmediately=True)
            self._listen_to(session)
        elif kind in _WORKERS and id not in self._workers.values():  # a service worker comes with each of its pages
            self._workers[session] = id
            self.activity.expect(f"worker {id}")  # its first timers may be set before ours are counted
            self._listen_to(session)
        self._pipe.send("Runtime.runIfWaitingForDebugger", session)

    def _listen_to(self, session: str) -> None:
        self._pipe.send("Network.enable", session, maxTotalBufferSize=0, maxResourceBufferSize=0)
        # Chromium also pauses the kinds that are not asked for, and nobody would then let them run.
        self._pipe.send("Target.setAutoAttach", session, **_attaching_to("iframe", "worklet", *_WORKERS))


def _attaching_to(*kinds: str) -> Json:
    wanted = [{"type": kind} for kind in kinds]
    return {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True, "filter": wanted}


def _add_frames(found: dict[str, Frame], session: str, tree: Json) -> None:
    frame = tree["frame"]
    parent, url = found.get(frame.get("parentId")), frame.get("unreachableUrl") or frame["url"]
    origin = parent.origin if parent and url.startswith("about:") else origin_of(url.removeprefix("blob:"))
    url += frame.get("urlFragment", "")
    found[frame["id"]] = Frame(frame["id"], session, url, origin, frame["loaderId"], parent)
    for child in tree.get("childFrames", ()):
        _add_frames(found, session, child)
