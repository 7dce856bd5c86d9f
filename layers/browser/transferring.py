"""Uploads and downloads. Both pass through a private folder, so the browser never touches the workspace itself."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .browser import Browser
from .elements import Element
from .pipe import Rejected
from .retrying import NotDone
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.user_files import MIB
from mirrorbot.store import files, ids

STALLED = 3  # times the timeout, without a byte


class Download:
    """One download. It follows the browser's events from the click until the file is complete."""

    def __init__(self, browser: Browser, limit: int) -> None:
        self._browser, self._limit = browser, limit
        self._folder = os.path.join(browser.transfers, ids.new())
        self._first: Json = {}
        self._progress: Json = {"state": "inProgress", "receivedBytes": 0}
        self._is_too_large = False

    @contextmanager
    def allowed(self) -> Iterator[None]:
        pipe, pages = self._browser.pipe, [{"resourceType": "Document", "requestStage": "Response"}]
        files.make_folder(self._browser.transfers)
        files.make_folder(self._folder)
        with self._browser.tabs.intercepting(self._on_event):
            try:
                pipe.call(
                    "Browser.setDownloadBehavior",
                    behavior="allowAndName",
                    downloadPath=self._folder,
                    eventsEnabled=True,
                )
                pipe.call("Fetch.enable", patterns=pages)
                yield
            finally:
                self._cancel(self._first.get("guid"))
                pipe.call("Fetch.disable")
                pipe.call("Browser.setDownloadBehavior", behavior="deny", eventsEnabled=True)
                files.remove(self._folder)

    def wait_for_file(self, say_how_far: Callable[[str], None]) -> bytes | None:
        """Wait for the file and return its bytes. If there is none, fail the call and return None."""
        pipe, timeout, activity = self._browser.pipe, self._browser.setup.timeout, self._browser.tabs.activity
        if activity.failure or not pipe.wait_until(lambda: self._first, timeout):
            activity.fail("the click was made, but no download began")
            return None
        while (so_far := self._progress)["state"] == "inProgress":
            say_how_far(f"downloading: {so_far['receivedBytes'] / MIB:.1f} MiB")
            if not pipe.wait_until(lambda: self._has_moved_on_from(so_far), STALLED * timeout):
                activity.fail(f"the download of {self.name} has stalled")
                return None
        if self._is_too_large:
            activity.fail(f"{self.name} is over the limit of {self._limit // MIB} MiB")
        elif so_far["state"] != "completed":
            activity.fail(f"the download of {self.name} broke off")
        return None if activity.failure else files.read_bytes(os.path.join(self._folder, self._first["guid"]))

    @property
    def name(self) -> str:
        return brief(self._first["suggestedFilename"], 200)

    def _has_moved_on_from(self, before: Json) -> bool:
        return any(self._progress[key] != before[key] for key in ("state", "receivedBytes"))

    def _on_event(self, method: str, event: Json, session: str) -> bool:
        if method == "Fetch.requestPaused":
            self._as_an_attachment(event)
        elif method == "Browser.downloadWillBegin" and not self._first:
            self._first = event
        elif method == "Browser.downloadWillBegin":  # a further one, which is noted as refused
            self._cancel(event["guid"])
            return False
        elif method == "Browser.downloadProgress" and event["guid"] == self._first.get("guid"):
            self._progress = event
            if max(event["totalBytes"], event["receivedBytes"]) > self._limit:
                self._is_too_large = True
                self._cancel(event["guid"])
        else:
            return False
        return True

    def _as_an_attachment(self, paused: Json) -> None:
        """Mark a response as an attachment. The browser would otherwise display a PDF, a picture or a text."""
        headers = {each["name"].lower(): each for each in paused.get("responseHeaders", ())}
        is_a_page = re.search(r"html", headers.get("content-type", {"value": "html"})["value"], re.IGNORECASE)
        said = headers.pop("content-disposition", {"value": ""})["value"]
        if is_a_page or paused.get("responseStatusCode") != 200 or said.lower().startswith("attachment"):
            self._browser.pipe.send("Fetch.continueRequest", requestId=paused["requestId"])
            return
        kept = [each for each in paused["responseHeaders"] if each["name"].lower() != "content-disposition"]
        attachment = {"name": "Content-Disposition", "value": f"attachment; {said.partition(';')[2]}"}
        changed = {"responseCode": 200, "responseHeaders": [*kept, attachment]}
        self._browser.pipe.send("Fetch.continueResponse", requestId=paused["requestId"], **changed)

    def _cancel(self, guid: str | None) -> None:
        if guid:
            self._browser.pipe.send("Browser.cancelDownload", guid=guid)


def field_opened_by(browser: Browser, element: Element, click: Callable[[], None]) -> Element | None:
    """Click a button that opens a hidden file field, and return that field. No file chooser is shown."""
    opened: list[Json] = []

    def on_event(method: str, event: Json, session: str) -> bool:
        if method != "Page.fileChooserOpened":
            return False
        opened.append(event)
        return True

    with browser.tabs.intercepting(on_event):
        click()
        browser.pipe.wait_until(lambda: opened, browser.setup.timeout)
    if not (opened and opened[0].get("backendNodeId") and opened[0]["frameId"] == element.frame.id):
        return None
    return Element.numbered(browser.pipe, element.frame, opened[0]["backendNodeId"])


def put(browser: Browser, field: Element, name: str, data: bytes) -> int:
    """Give a file to the field, and return how many it now holds. A field that takes several keeps its earlier ones.

    The browser reads our copy only when the form is sent, so the copy stays until the browser closes.
    """
    folder = os.path.join(browser.transfers, ids.new())
    files.make_folder(browser.transfers)
    files.make_folder(folder)
    files.replace(path := os.path.join(folder, name), [data])
    key = field.frame.document, field.number()
    earlier = browser.uploads.get(key, []) if field.ask("takesAnotherFile") else []
    browser.uploads[key] = paths = [*earlier, path]
    try:
        field.pipe.call("DOM.setFileInputFiles", field.frame.session, files=paths, objectId=field.handle)
    except Rejected as error:
        raise NotDone(f"the field has not taken the file: {error}") from None
    return len(paths)
