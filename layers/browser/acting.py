"""What each command does to the page. Each makes all the checks that it can before `begin`, and acts only after it."""

from contextlib import suppress
from typing import Any

from . import arriving, finding, handoff, keys, refusals, screenshots, transferring
from .activity import Activity
from .browser import Browser
from .elements import Element
from .pipe import Rejected
from .previews import ORIGIN, target_of, text_of
from .retrying import Ambiguous, Mismatch, NotDone, NotYet, Place, retry
from mirrorbot import Json
from mirrorbot.data.text import brief, clip, show
from mirrorbot.lib.web_address import origin_of
from mirrorbot.plugin.context import Approving

SCROLL_STEP = 0.8  # as a fraction of the window's height
SCROLL_TO_THE_END = 10_000_000  # pixels


class Action:
    """One call. It has a public method for each command, which running.py looks up by the command's name."""

    def __init__(self, s: Approving, browser: Browser, command: Json) -> None:
        self.s, self.browser, self.command = s, browser, command
        self.place = Place(s.item[ORIGIN], may_be_a_frame="origin" in command)
        self.picture, self.found_by = b"", ""
        self.has_quoted_the_page = self.has_typed_a_password = False

    def open(self) -> None:
        tabs = self.browser.tabs
        self.begin()
        if self.command.get("new_tab"):
            tabs.new()
        else:
            for popup in tabs.popups:
                tabs.close(popup)
        self.browser.open(self.command)

    def read(self) -> None:
        if "target" not in self.command:
            self.require_the_page()
            return
        with suppress(Ambiguous):  # several matches also show that the target has appeared
            retry(self.browser, self._find)

    def click(self) -> None:
        element, point = self._reachable()
        if "checked" not in self.command or element.ask("isChecked") != self.command["checked"]:
            self._click(element, point)

    def _click(self, element: Element, point: Json) -> None:
        clicks = {"hover": 0, "double": 2}.get(self.command.get("mouse", ""), 1)
        self.begin()
        if not clicks:
            self._input("Input.dispatchMouseEvent", type="mouseMoved", **point)
            self.browser.tabs.settle()
            return
        before = element.ask("watch", True)
        self._input_without_waiting("Input.dispatchMouseEvent", type="mouseMoved", **point)
        for count in range(1, clicks + 1):
            self._input("Input.dispatchMouseEvent", type="mousePressed", button="left", clickCount=count, **point)
            with suppress(Rejected):  # leaving a field often shows a message, which moves the button
                if "problem" not in (moved := element.aim()):
                    point = moved
            self._input("Input.dispatchMouseEvent", type="mouseReleased", button="left", clickCount=count, **point)
        press = self._noted(element, may_submit=True).get("press", "hit")
        if press == "missed":
            raise NotDone(f"{self._target} moved or was covered just as it was to be clicked")
        if not press:
            self.browser.tabs.activity.fail(f"the click was made, but {self._target} was not seen to get it")
        self._require_no_refusal(before)

    def type(self) -> None:
        self._fill(text_of(self.s.settings, self.command))

    def select(self) -> None:
        self._fill(self.command["option"])

    def press(self) -> None:
        self.browser.tabs.focus()
        element = retry(self.browser, self._focused)
        self.begin()
        before, key = element.ask("watch", False), keys.parse(self.command["key"])["key"]
        self._press(self.command["key"])
        self._noted(element, may_submit=key == "Enter")
        if key == "Enter" or (key == " " and before["isButton"]):
            self._require_no_refusal({**before, "submits": before["submits"] or before["isInAForm"]})

    def back(self) -> None:
        self.require_the_page()
        tabs, pipe = self.browser.tabs, self.browser.pipe
        visited = pipe.call("Page.getNavigationHistory", tabs.current.session)
        earlier = [each for each in visited["entries"][: visited["currentIndex"]] if each["url"].startswith("http")]
        if not earlier and len(tabs.open) == 1:
            raise NotDone("there is no earlier page")
        self.begin()
        if earlier:
            tabs.activity.expect(f"start {tabs.current.id}")
            pipe.call("Page.navigateToHistoryEntry", tabs.current.session, entryId=earlier[-1]["id"])
        else:
            tabs.close(tabs.current)
        tabs.settle()

    def screenshot(self) -> None:
        self.require_the_page()
        self.picture = screenshots.take(self.browser)
        self.browser.tabs.activity.note("This is a picture of the page, with any password covered.")

    def scroll(self) -> None:
        """Scroll with the mouse wheel, so that the part of the page under the pointer moves."""
        self.require_the_page()
        page = Element.document(self.browser.pipe, self.browser.tabs.frames()[0])
        point = self._reachable()[1] if "target" in self.command else page.ask("view")
        self.begin()
        if direction := self.command.get("direction", None if "target" in self.command else "down"):
            step = page.ask("view")["height"] * SCROLL_STEP
            distance = {"down": step, "up": -step, "bottom": SCROLL_TO_THE_END, "top": -SCROLL_TO_THE_END}[direction]
            self._input(
                "Input.dispatchMouseEvent", type="mouseWheel", x=point["x"], y=point["y"], deltaX=0, deltaY=distance
            )
        with suppress(Rejected):
            page.ask("drawn")
            self.browser.tabs.settle()
            view = page.ask("view")
            self.browser.tabs.activity.note(
                f"The window starts {view['top']:.0f} pixels down a page of {view['whole']}."
            )

    def tabs(self) -> None:
        tabs, lines = self.browser.tabs, []
        for tab in sorted(tabs.open, key=lambda each: tabs.numbers[each.id]):
            with suppress(Rejected):
                about = self.browser.pipe.call("Target.getTargetInfo", targetId=tab.id)["targetInfo"]
                title, url = (clip(self.browser.masked(about[key]), 200) for key in ("title", "url"))
                in_use = " (in use)" if tab == tabs.current else ""
                lines.append(f"tab {tabs.numbers[tab.id]}{in_use}: {show(title)} at {url}")
        tabs.activity.note("\n".join(lines))

    def tab(self) -> None:
        tabs = self.browser.tabs
        if not (tab := tabs.numbered(self.command["number"])):
            raise NotDone(f"there is no tab {self.command['number']}; browser.tabs lists them")
        if (origin := origin_of(tabs.addresses[tab.id])) not in ("", self.place.origin):
            raise NotDone(f"tab {self.command['number']} is on {origin}, not on {self.place.origin}")
        self.begin()
        tabs.use(tab)

    def upload(self) -> None:
        name, data = self._files.to_send()
        self.browser.tabs.focus()
        element = retry(self.browser, self._find)
        if field := element.find("fileField"):
            self.begin()
        else:
            element, point = self._reachable()
            field = transferring.field_opened_by(self.browser, element, lambda: self._click(element, point))
        if not field:
            self.browser.tabs.activity.fail(f"{self._target} was clicked, but it asked for no file")
            return
        count = transferring.put(self.browser, field, name, data)
        self.browser.tabs.settle()
        among = f", of {count} files" if count > 1 else ""
        self.browser.tabs.activity.note(f"The field has {show(name)}{among}.")

    def download(self) -> None:
        element, point = self._reachable()
        download = transferring.Download(self.browser, self._files.largest)
        with download.allowed():
            self._click(element, point)
            data = download.wait_for_file(self.s.say_how_far)
        if data is not None:
            self.browser.tabs.activity.note(f"Saved {download.name} as {self._files.receive(data)}.")

    def handoff(self) -> None:
        url = self.require_the_page()
        self.begin()
        handoff.hand_over(self.s, self.browser, url, self.command["text"])

    def require_arrival(self) -> None:
        """Fail the call if a recorded step does not lead where it led before: the site has probably objected."""
        activity = self.browser.tabs.activity
        if "leads_to" in self.command and not activity.failure:
            try:
                retry(self.browser, lambda: arriving.require(self.browser, self.command["leads_to"]))
                self.browser.tabs.settle()
            except NotYet as error:
                activity.fail(str(error))

    def begin(self) -> None:
        """Mark the point after which the call may have had an effect, and start to track what it causes."""
        self.s.outside()
        reply = self.command.get("reply", "" if self.command.get("accept") else None)
        # Requests that a page makes by itself while it loads cannot fail the call.
        is_opening = self.command["cmd"] == "browser.open"
        activity = Activity(self.browser.setup.timeout, "" if is_opening else self.place.origin, reply)
        activity.notes = self.browser.tabs.activity.notes
        self.browser.tabs.activity = activity

    def require_the_page(self) -> str:
        """Wait until the page is on the origin that was shown, and return its address."""
        return retry(self.browser, lambda: self.place.frames(self.browser))[0].url

    @property
    def _files(self) -> Any:
        """The workspace layer's `Transfers`."""
        return self.s.call("transfers")

    @property
    def _target(self) -> str:
        return target_of(self.command)

    def _find(self) -> Element:
        element, self.found_by = finding.element(self.browser, self.place, self.command)
        return element

    def _reachable(self, text: str | None = None) -> tuple[Element, Json]:
        """Wait until a person could use the target, and return it with the point to click.

        Given a `text`, also wait until the target accepts it, since a list's options may arrive late.
        """

        def attempt() -> tuple[Element, Json]:
            element = self._find()
            if problem := (point := element.aim()).get("problem"):
                raise NotYet(f"{self._target} {problem}")
            require_accepts_text(element, self.command, text)
            return element, point

        self.browser.tabs.focus()
        return retry(self.browser, attempt)

    def _fill(self, text: str) -> None:
        element, point = self._reachable(text)
        if (is_checked := element.ask("isChecked")) is not None:
            if is_checked != element.ask("meansChecked", text):
                self._click(element, point)
            return
        if element.ask("isPassword"):
            self.browser.passwords.add(text)
            self.has_typed_a_password = True
        self.begin()
        if is_to_be_typed := element.ask("fill", text):
            if not element.ask("hasFocus"):
                raise NotDone(f"{self._target} passes the focus on, so the text would go elsewhere")
            if text:
                self._input("Input.insertText", text=text)
            else:
                self._press("Delete")
        self.browser.tabs.settle()
        with suppress(Rejected):
            if "option" in self.command and (chosen := element.ask("chosenOfSeveral")) is not None:
                self.browser.tabs.activity.note(f"Now chosen in {self._target}: {brief(chosen, 500)}.")
            if is_to_be_typed and text.strip() and element.ask("isEmpty"):
                self.browser.tabs.activity.note(f"The page has emptied {self._target} again.")

    def _require_no_refusal(self, before: Json) -> None:
        activity = self.browser.tabs.activity
        if activity.failure or self.command.get("ignore_alerts"):
            return
        if refusal := refusals.found(self.browser, self.place.origin, before):
            activity.fail(f"the form was refused; the page says {refusal.words}")
            self.has_quoted_the_page = True
            if refusal.is_certain:
                activity.writes, activity.was_turned_down = 0, True

    def _focused(self) -> Element:
        frames = self.place.frames(self.browser)
        documents = [Element.document(self.browser.pipe, frame) for frame in frames]
        element = next(filter(None, (each.find("focused") for each in reversed(documents))), None)
        element = element or documents[0].find("body")  # Tab has gone past the last control
        if not element or element.frame.origin != self.place.origin:
            where = f"a frame of {element.frame.origin or 'no site'}" if element else "nothing"
            raise NotYet(f"the key would go to {where}, not to {self.place.origin}")
        return element

    def _press(self, key: str) -> None:
        event = keys.parse(key)
        self._input("Input.dispatchKeyEvent", type="keyDown" if event["text"] else "rawKeyDown", **event)
        self._input_without_waiting("Input.dispatchKeyEvent", type="keyUp", **event)

    def _input_without_waiting(self, method: str, **event: object) -> None:
        self.browser.pipe.send(method, self.browser.tabs.current.session, **event)

    def _input(self, method: str, **event: object) -> None:
        with suppress(Rejected):  # the input may close the popup that receives it
            self.browser.pipe.call(method, self.browser.tabs.current.session, **event)

    def _noted(self, element: Element, may_submit: bool) -> Json:
        """Let the page settle, and return what `watch` saw. That is empty if the input led to another page."""
        self.browser.tabs.settle()
        noted: Json = {}
        with suppress(Rejected):
            noted = element.ask("noted")
        if may_submit and noted.get("invalid") and not self.browser.tabs.activity.writes:
            raise NotDone(f"the browser did not send the form, because of {noted['invalid']}")
        return noted


def require_accepts_text(element: Element, command: Json, text: str | None) -> None:
    if text is not None and (problem := element.ask("objection", text, "option" in command)):
        raise Mismatch(f"{target_of(command)} {problem}")
