"""The browser layer without Chromium: what is offered, shown and refused. The rest is in tests/live."""

import os

from support import LEFT, Case, batch, posix_only, talk

from layers.browser import keys, masking, refusals
from layers.browser.activity import Activity

OPEN = {"cmd": "browser.open", "url": "https://Shop.example:443/a b?q=é#top"}
SEND = {"cmd": "browser.click", "target": {"role": "button", "name": "Send"}}


@posix_only
class Offering(Case):
    layers = "all"

    def setUp(self):
        super().setUp()
        program = self.write("no-browser", "#!/bin/sh\necho 'error: no libnss3' >&2\n")
        program.chmod(0o755)
        os.environ["MIRROR_BROWSER"] = str(program)
        for name in ("DISPLAY", "WAYLAND_DISPLAY"):
            os.environ.pop(name, None)
        self.ok("task", "Order a bolt")

    def test_it_takes_the_robots_place_and_is_silent_when_off(self):
        request = self.bot().request()
        self.assertIn("begin every batch with browser.open", self.bot(via="cli").request()["messages"][0]["content"])
        self.assertNotIn('"forward"', request["messages"][0]["content"])
        self.assertIn(16_384, request.values())  # the token limit for real work; the robot's is 1,024
        os.environ["MIRROR_BROWSER"] = "Off"
        self.assertNotIn("browser", str(self.bot().request()))

    def test_each_call_is_shown_in_words_with_its_origin(self):
        field, elsewhere = {"role": "textbox", "name": "To\u202e", "nth": 2}, {"origin": "http://münchen.example:81/x"}
        calls = [
            OPEN,
            {"cmd": "browser.type", "target": field, "text": "Ada"},
            {"cmd": "browser.type", "target": field, "text": "one\ntwo"},
            {**SEND, "accept": True, **elsewhere},
            {"cmd": "browser.press", "key": "Enter", "reply": "7"},
            {"cmd": "browser.read"},
        ]
        self.assertEqual(
            self.propose(batch(*calls))["text"].split("\n")[1:],
            [
                " 1   open https://shop.example/a%20b?q=%C3%A9#top",
                ' 2 ! type "Ada" into textbox "To\\u202e" nth=2 on https://shop.example',
                ' 3 ! type this into textbox "To\\u202e" nth=2 on https://shop.example',
                "       | one",
                "       | two",
                ' 4 ! click button "Send" on http://xn--mnchen-3ya.example:81, and say OK to its question',
                ' 5 ! press Enter on https://shop.example, and answer its question with "7"',
                " 6   read the page on https://shop.example",
            ],
        )

    def test_bad_addresses_and_bad_calls_are_refused(self):
        addresses = (
            self.write("page.html", "<p>local").as_uri(),
            "javascript:alert(1)",
            "chrome://version",
            "http://a.example\\@b.example",
            "a.b",
        )
        for reply, words in (
            *(({**OPEN, "url": url}, "not a plain http or https address") for url in addresses),
            (SEND, "browser.open must come before browser.click, in one batch"),
            (batch(OPEN, {"cmd": "browser.press", "key": "Entr"}), "did you mean Enter?"),
            (batch(OPEN, {**SEND, "target": {"name": "Send"}}), '"role" is missing'),
            (batch(OPEN, talk("browser.handoff")), "needs a screen"),
        ):
            with self.subTest(reply):
                self.assert_fails(self.try_propose(reply), 3, words)

    def test_a_call_cannot_run_without_the_open_before_it_or_with_the_browser_off(self):
        self.propose(batch(OPEN, SEND, {**OPEN, "url": "https://shop.example/other"}, SEND))
        for struck in ("1", "3"):
            self.assert_fails(self.cli("approve", "--skip", struck), 4, "the browser.open before it is skipped")
        self.assert_fails(self.cli("approve", MIRROR_BROWSER=""), 2, "set MIRROR_BROWSER=on")

    def test_a_browser_that_does_not_start_leaves_the_item_pending(self):
        item = self.propose(OPEN)
        self.assert_fails(self.cli("approve"), 1, "did not start", "no libnss3")
        self.assertEqual(self.status()["pending"]["id"], item["id"])

    def test_a_bad_setting_is_named_before_the_model_is_called(self):
        self.assert_fails(self.try_propose(LEFT, MIRROR_BROWSER="on", PATH=""), 2, "apt install chromium")
        self.assert_fails(self.cli("propose", MIRROR_BROWSER="yes please"), 2, "on, headed, off or a program's path")
        self.assert_fails(self.cli("propose", MIRROR_BROWSER="headed"), 2, "needs a screen")
        self.assertEqual(self.model.requests, [])


class KeysAndMasking(Case):
    def test_key_names_are_parsed(self):
        for spelling, expected in (
            ("enter", ("Enter", "\r", 0)),
            ("Shift+Tab", ("Tab", "", 8)),
            ("Ctrl+Shift+a", ("a", "", 10)),
            ("Control++", ("+", "", 2)),
            ("+", ("+", "+", 0)),
            (" ", (" ", " ", 0)),
        ):
            self.assertEqual(tuple(map(keys.parse(spelling).get, ("key", "text", "modifiers"))), expected)

    def test_a_password_is_masked_however_a_page_spells_it(self):
        said = 'a "b~ é | a \\"b~ é | a+%22b%7E+%C3%A9 | a%20%22b~%20%C3%A9 | 12 of 123'
        self.assertEqual(masking.masked(said, ['a "b~ é', "12", ""]), "[hidden] | " * 4 + "[hidden] of 123")

    def test_an_alerts_first_telling_word_gives_its_tone(self):
        for text, tone in (
            ("The part has not been saved.", "error"),
            ("The part couldn’t be saved.", "error"),
            ("Bolt has already been added.", "error"),
            ("No changes were saved.", "error"),
            ("Account created. The user must confirm it.", "success"),
            ("Invoice no 5 was sent.", "success"),
            ("Nothing was found.", ""),
        ):
            self.assertEqual(refusals._tone({"style": "", "text": text}, []), tone, text)

    def test_only_a_write_that_gets_an_error_fails_the_call(self):
        for method, fails in (("HEAD", False), ("OPTIONS", False), ("PUT", True)):
            activity, event = Activity(1, "https://shop.example"), {"requestId": "1", "type": "Fetch"}
            request = {"method": method, "url": "https://shop.example/parts/bolt"}
            activity.on_event("Network.requestWillBeSent", {**event, "request": request}, "")
            activity.on_event("Network.responseReceived", {**event, "response": {"status": 404}}, "")
            self.assertEqual((bool(activity.failure), activity.writes), (fails, 0))
