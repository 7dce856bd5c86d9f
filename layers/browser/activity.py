"""Track the loads, requests and dialogs that a call causes, so that it ends when they do, not after a fixed time."""

import time

from mirrorbot import Json
from mirrorbot.data.text import brief, clip
from mirrorbot.lib.web_address import origin_of

MOST_NOTES = 10
# Some things never report their end, such as a long poll or an advert. So each has a time after which it is ignored.
DEFAULT_WAIT_SECONDS = 1
MAY_HAVE_GONE_THROUGH = "it may have gone through"
_GATEWAY_TIMEOUTS = (504, 524)
_NEVER_SENT = ("REFUSED", "NAME_NOT_RESOLVED", "UNREACHABLE", "DISCONNECTED", "BLOCKED", "_CERT_", "UNSAFE_PORT")
_AWAITED_KINDS = ("Document", "XHR", "Fetch", "Script")


class Activity:
    def __init__(self, timeout: float, origin: str = "", reply: str | None = None) -> None:
        self._load_seconds, self._answer_seconds, self._origin = timeout / 2, 3 * timeout, origin
        self._due: dict[str, float] = {}
        """The deadline of each thing that is under way. A key is a request's ID, the ID of a frame that is loading,
        `start ID` for one that is about to, `worker ID` or `popup`.
        """
        self._vital: dict[str, str] = {}
        """The method and address of each request whose answer says whether the call worked, by ID."""
        self.reply = reply
        """The answer to the page's next question. None dismisses it."""
        self.notes: list[str] = []
        self.alerts: list[str] = []
        """What the page has said in `alert()` boxes."""
        self.failure = ""
        """Why the call has not worked."""
        self.doubt = ""
        """Why it is not known whether the site has taken a write."""
        self.has_navigated = False
        self.writes = 0
        """Requests other than reads that went out, less those that the site refused."""
        self.was_turned_down = False
        """Whether the site refused a write, or we dismissed its question."""

    @property
    def has_sent(self) -> bool:
        """Whether the site may have received something. A navigation counts, since a form can be sent with GET."""
        return self.writes > 0 or (self.has_navigated and not self.was_turned_down)

    def is_idle(self) -> bool:
        return max(self._due.copy().values(), default=0) <= time.monotonic()

    def fail_if_overdue(self) -> bool:
        """Fail the call if a vital request has gone unanswered for too long, and return whether one has."""
        late = [what for id, what in self._vital.copy().items() if 0 < self._due.get(id, 0) <= time.monotonic()]
        for what in late:
            self._lose(what, f"got no answer in {self._answer_seconds:g} s")
        return bool(late)

    def fail(self, why: str) -> None:
        self.failure = self.failure or why

    def _lose(self, request: str, how: str) -> None:
        self.fail(f"{request} {how}")
        if not request.startswith("GET "):
            self.doubt = self.doubt or f"{request} {how}"

    def note(self, text: str) -> None:
        if len(self.notes) < MOST_NOTES:
            self.notes.append(text)

    def expect(self, what: str, seconds: float = DEFAULT_WAIT_SECONDS) -> None:
        self._due[what] = time.monotonic() + seconds

    def ended(self, what: str) -> None:
        self._due.pop(what, None)

    def on_event(self, method: str, event: Json, tab: str) -> None:
        """`tab` is the ID of the main frame of the page in use."""
        frame, request = event.get("frameId", ""), event.get("requestId", "")
        match method:
            case "Page.frameRequestedNavigation" if event["disposition"] == "currentTab":
                self.expect(f"start {frame}")
            case "Page.frameStartedLoading":
                self.ended(f"start {frame}")
                self.expect(frame, self._load_seconds)
            case "Page.frameStoppedLoading":
                self.ended(frame)
            case "Page.frameDetached" if event["reason"] == "remove":
                self.ended(frame)
            case "Page.navigatedWithinDocument":
                self.ended(f"start {frame}")
                self.has_navigated = True
            case "Page.frameNavigated":
                self.has_navigated = True
            case "Network.requestWillBeSent" if event.get("type") in _AWAITED_KINDS:
                self._sent(event, is_the_page=event["type"] == "Document" and frame == tab)
            case "Network.responseReceived" if request in self._due:
                self._answered(event)
            case "Network.loadingFinished":
                self.ended(request)
            case "Network.loadingFailed":
                self.ended(request)
                if (what := self._vital.pop(request, None)) and not event.get("canceled"):
                    if any(sign in event["errorText"] for sign in _NEVER_SENT):
                        self.fail(f"{what} failed: {event['errorText']}")
                    else:
                        self._lose(what, f"failed: {event['errorText']}")

    def answer_dialog(self, dialog: Json) -> Json:
        """Return the answer to a dialog. The person has not seen the question, so it is no unless the call says yes."""
        words = brief(dialog["message"], 500)
        if dialog["type"] == "alert":
            self.alerts.append(dialog["message"])
        if dialog["type"] in ("alert", "beforeunload"):
            self.note(f"The page said {words}." if dialog["type"] == "alert" else "The page warned of unsaved changes.")
            return {"accept": True}
        reply, self.reply = self.reply, None
        if reply is None:
            self.fail(f'the page asked {words}, and was told no; to say OK, give the call "accept":true')
            self.was_turned_down = True
            return {"accept": False}
        self.note(f"The page asked {words}, and was told OK.")
        return {"accept": True, "promptText": reply or dialog.get("defaultPrompt", "")}

    def _sent(self, event: Json, is_the_page: bool) -> None:
        request, method, url = event["requestId"], event["request"]["method"], event["request"]["url"]
        if event["type"] == "Document":
            self.ended(f"start {event.get('frameId')}")
        is_a_write = method not in ("GET", "HEAD", "OPTIONS")
        is_our_write = is_a_write and self._origin and origin_of(url) == self._origin
        if is_the_page or is_our_write:
            self._vital[request] = f"{method} {clip(url.partition('?')[0], 200)}"
        if is_a_write and "redirectResponse" not in event:
            self.writes += 1
        self.expect(request, self._answer_seconds if request in self._vital else self._load_seconds)

    def _answered(self, event: Json) -> None:
        self.expect(event["requestId"])
        if event["type"] == "Document":
            self.expect(event["frameId"], self._load_seconds)
        what, status = self._vital.pop(event["requestId"], None), event["response"]["status"]
        if not what or status < 400:
            return
        is_a_write, answer = not what.startswith("GET "), f"was answered with HTTP {status}"
        if status in _GATEWAY_TIMEOUTS:
            self._lose(what, answer)
            return
        self.fail(f"{what} {answer}")
        if is_a_write and status >= 500:
            self.note(f"After a server's error, {MAY_HAVE_GONE_THROUGH} all the same: look before you repeat it.")
        elif is_a_write:
            self.writes -= 1
            self.was_turned_down = True
