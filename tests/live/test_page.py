"""The page, in Chromium."""

import os
import shutil
import threading

from cost_support import CostCase
from fake_device import FakeDevice
from live_support import BROWSER_FLAGS
from playwright.sync_api import expect, sync_playwright
from support import LEFT, RIGHT, TOUR, forward
from web_support import TOKEN, WebCase


class PageCase(WebCase):
    @classmethod
    def setUpClass(cls):
        playwright = sync_playwright().start()
        cls.addClassCleanup(playwright.stop)
        cls.browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)

    def open(self, **options):
        context = self.browser.new_context(**{"viewport": {"width": 390, "height": 800}, **options})
        self.addCleanup(context.close)
        page = context.new_page()
        errors = []
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        self.addCleanup(lambda: self.assertEqual(errors, []))
        page.goto(f"http://127.0.0.1:{self.port}/?token={TOKEN}")
        expect(page.locator("#link")).to_have_text("Live")
        return page


class Deciding(PageCase):
    def setUp(self):
        super().setUp()
        self.serve()
        self.page = self.open()

    def test_a_person_finishes_the_world(self):
        self.assertNotIn("token", self.page.url)
        self.model.will_say(*TOUR)
        for _ in TOUR:
            self.page.click("#propose")
            self.page.click("#approve")
        expect(self.page.locator("#goal")).to_be_visible()
        expect(self.page.locator("#map .visited")).to_have_count(9)
        expect(self.page.locator("#tokens")).to_have_text("990")

    def test_deny_with_a_reason_by_keyboard_then_edit(self):
        self.model.will_say(forward(3), LEFT)
        self.page.click("#propose")
        expect(self.page.locator("#deny")).to_be_enabled()
        for keys in ("Enter", "Tab", *"far", "Enter", "Tab", "Enter"):
            self.page.keyboard.press(keys)
        self.page.click("#propose")
        self.page.click("summary")
        self.assertEqual(self.model.last_view["from_person"], [{"denied": "forward 3", "reason": "far"}])
        self.page.fill("#edit-text", '{"cmd":"right"}')
        self.page.click("#edit button")
        expect(self.page.locator("#item-text")).to_have_text("right")
        self.assertEqual(self.events("approved"), [])

    def test_a_stale_tab_approves_nothing(self):
        self.propose(LEFT)
        expect(self.page.locator("#item-text")).to_have_text("left")
        self.page.route("**/api/page", lambda route: route.abort())
        expect(self.page.locator("#link")).to_have_text("Offline")
        self.ok("deny")
        self.propose(forward(3))
        self.page.click("#approve")
        expect(self.page.locator("#outcome")).to_contain_text("the pending item is")
        self.assertEqual(self.pose(), (0, 0, "N"))

    def test_a_double_click_moves_once_and_asks_nothing(self):
        self.propose(forward())
        self.page.dblclick("#approve", delay=60)
        expect(self.page.locator("#propose")).to_be_enabled()
        self.assertEqual((self.pose(), len(self.model.requests)), ((0, 1, "N"), 1))

    def test_markup_stays_text(self):
        markup = '<img src=x onerror="document.title=1"><b>bold</b>'
        self.page.fill("#say-text", markup)
        self.page.click("#task")
        expect(self.page.locator("#facts")).to_contain_text(markup)
        self.propose({"cmd": "plan", "text": markup + "\u202e"})
        expect(self.page.locator("#item-text")).to_contain_text("<b>bold</b>")
        self.page.click("#approve")
        expect(self.page.locator("#facts")).to_contain_text(markup + "\\u202e")
        expect(self.page.locator("main img, main :text-is('bold')")).to_have_count(0)


class OtherCards(PageCase, CostCase):
    layers = "all"

    def test_a_cost_candidate(self):
        self.serve()
        page = self.open()
        self.pending(self.path, *self.inputs())
        expect(page.locator("#cost-report .removed").first).to_contain_text("seasoned analyst")
        expect(page.locator("#cost-report")).to_contain_text("30 of 30")
        page.click("#cost-approve")
        expect(page.locator("#outcome")).to_contain_text("wrote")
        self.assertTrue((self.folder / "ask.optimized.json").exists())

    def test_the_halt_button_works_while_approve_waits(self):
        device = FakeDevice(self)
        os.environ["MIRROR_DEVICE"] = device.on_tcp()
        device.script[0] = release = threading.Event()
        self.serve()
        page = self.open()
        self.propose(forward(2))
        page.click("#approve")
        expect(page.locator("#gate-title")).to_have_text("Running")
        page.click("#halt")
        expect(page.locator("#outcome")).to_contain_text("acknowledged")
        release.set()
        expect(page.locator("#outcome")).to_contain_text("the rest was not sent")
        self.assertEqual((len(device.units), self.pose()), (1, (0, 1, "N")))

    def test_an_unknown_outcome_with_no_other_layer(self):
        os.environ["MIRROR_LAYERS"] = "web"
        self.add_layer("def step(s, d): s.outside(); 1 / 0")
        self.serve()
        page = self.open()
        self.propose(RIGHT)
        page.click("#approve")
        page.fill("#at", "-1, 2, s")
        page.click("#ran")
        expect(page.locator("#pose")).to_have_text("(-1, 2) facing S")
        for absent in ("#talk", "#spending", "#unknown"):
            expect(page.locator(absent)).to_be_hidden()
