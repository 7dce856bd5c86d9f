"""Whole jobs on the page, in Chromium."""

import os
import threading

from fake_device import FakeDevice
from folder_support import delete, move, sh, snapshot, write
from page_support import DESKTOP, PAUSE, PHONE, PageCase, approve, button, expect, say, tab_to, waiting
from support import LEFT, RIGHT, TOUR, batch, forward, talk

from benchmarks.jobs.folders import JOBS

TIDY, FIX, SUMMARISE = JOBS


class InAFolder(PageCase):
    def do_and_undo(self, job, viewport, *cards, answer=""):
        self.use_a_workspace(job.files)
        before = snapshot(self.work)
        self.model.default = lambda body: job.think(body["messages"])
        self.serve()
        page = self.open(viewport=viewport)
        self.assertNotIn("token", page.url)
        say(page, job.task)
        for number, words in enumerate(cards):
            expect(waiting(page)).to_contain_text(words)
            expect(page.locator(".approve")).to_be_in_viewport()
            self.inspect(page, f"{job.name.split()[0].lower()}-{number}")
            approve(page, words)
        expect(button(page, "Follow up")).to_be_visible()
        expect(page.locator("#world")).to_be_hidden()
        self.assertEqual((job.is_done(self.work), len(self.model.requests)), (True, len(cards) + bool(answer)))
        expect(page.locator("#thread")).to_contain_text(answer)
        button(page, "Undo the whole task").click()
        approve(page, "undo ")
        self.assertEqual(snapshot(self.work), before)
        self.inspect(page, f"{job.name.split()[0].lower()}-undone")

    def test_tidy(self):
        self.do_and_undo(TIDY, PHONE, "Approve 31 calls")

    def test_fix(self):
        self.do_and_undo(FIX, PHONE, "read prices.py", "100 - discount", answer="added instead")

    def test_summarise(self):
        self.do_and_undo(SUMMARISE, DESKTOP, "5 reads", "write summary.md")

    def test_striking_calls_out_of_two_hundred(self):
        self.use_a_workspace({f"{number}.txt": "x" for number in range(198)})
        self.serve()
        page = self.open()
        moves = (move(f"{number}.txt", "all/") for number in range(198))
        self.model.will_say(batch(*moves, write("long.md", "".join(f"line {n}\n" for n in range(200))), talk("done")))
        say(page, "Tidy.")
        expect(page.locator(".waits .call")).to_have_count(200)
        page.get_by_label("move 150.txt").uncheck()
        expect(page.locator(".waits .call").last).to_contain_text("left out too")
        expect(button(page, "Approve 198 of 200 calls")).to_be_in_viewport()
        expect(waiting(page)).not_to_contain_text("line 199")
        button(page, "Show all 203 lines").click()
        expect(page.locator(".added").last).to_have_text("+line 199")
        approve(page, "200 calls")
        expect(page.locator(".tally")).to_have_text("198 of 200 calls done, 2 skipped")
        self.assertEqual([path.name for path in self.work.glob("*.txt")], ["150.txt"])

    def test_a_programs_output_shows_live_and_its_review_has_a_call_that_cannot_be_ticked(self):
        self.use_a_workspace({"a.txt": "x\n", ".env": "hush"})
        self.serve()
        page = self.open()
        script = f"echo 'first'; echo second; {PAUSE}; echo y >> a.txt; echo z | tee .env AGENTS.md"
        self.model.will_say(batch(sh(script), talk("done")), talk("done"))
        say(page, "Change them.")
        expect(waiting(page)).to_contain_text("echo 'first'")
        page.click(".approve")
        expect(page.locator(".progress:visible")).to_contain_text("second")
        self.let_the_program_go_on()
        expect(waiting(page)).to_contain_text("review: ")
        expect(page.get_by_role("checkbox", name="edit .env")).to_be_disabled()
        self.inspect(page, "review")
        button(page, "Approve 2 of 4 changes").click()
        expect(page.get_by_text("2 of 4 calls done")).to_be_visible()
        expect(button(page, "Follow up")).to_be_visible()
        self.assertEqual([(self.work / name).read_text() for name in ("a.txt", ".env")], ["x\ny\n", "hush"])

    def test_the_persons_own_command(self):
        self.use_a_workspace({"a.txt": "x"})
        self.serve()
        page = self.open()
        page.click("#open-menu")
        button(page, "Your own command").click()
        page.select_option("#command-name", delete("")["cmd"])
        page.get_by_label("path").fill("b.txt")
        button(page, "Preview it").click()
        expect(page.locator("#editor-error")).to_contain_text("there is no b.txt")
        self.inspect(page, "editor")
        page.get_by_label("path").fill("a.txt")
        button(page, "Preview it").click()
        approve(page, "delete a.txt")
        self.assertEqual((snapshot(self.work), self.model.requests), ({}, []))


class WithTheRobot(PageCase):
    def test_a_person_finishes_the_world_and_starts_again(self):
        self.serve()
        page = self.open(viewport=DESKTOP)
        self.model.will_say(*TOUR)
        button(page, "Ask the model").click()
        for command in TOUR:
            approve(page, command["cmd"])
        expect(page.locator("#goal")).to_be_visible()
        expect(page.locator("#map .visited")).to_have_count(9)
        expect(page.locator("#facts")).to_contain_text("990")
        self.inspect(page, "goal")
        page.click("#start-again")
        page.click("#yes")
        expect(page.locator("#pose")).to_have_text("(0, 0) facing N")

    def test_the_map_draws_a_batchs_path_without_the_struck_out_calls(self):
        self.ok("task", "Go.")
        self.propose(batch(forward(2), RIGHT, forward(2)))
        self.serve()
        page = self.open()
        expect(page.locator("#map .path")).to_have_attribute("points", "0,0 0,-1 0,-2 1,-2 2,-2")
        page.get_by_label("forward 2").last.uncheck()
        expect(page.locator("#destination")).to_have_text("would end at (0, 2) facing E")
        say(page, "Not so far.")
        expect(page.locator("#thread")).to_contain_text("Not so far.")
        page.reload()
        expect(page.locator("#map .path")).to_have_attribute("points", "0,0 0,-1 0,-2")
        self.inspect(page, "path")

    def test_the_keyboard_alone(self):
        self.serve()
        page = self.open()
        self.model.will_say(batch(LEFT, forward()), batch(forward(), RIGHT), talk("done"))
        tab_to(page, "#words")
        page.keyboard.type("Go.\n")
        expect(page.locator(".deny")).to_be_enabled()
        tab_to(page, ".extras input", "Shift+Tab")
        page.keyboard.type("wrong way\n")
        expect(waiting(page)).to_contain_text("right")
        expect(waiting(page)).to_be_focused()
        tab_to(page, ".call:last-child input")
        page.keyboard.press("Space")
        expect(page.locator(".approve")).to_be_enabled()
        tab_to(page, ".approve", "Shift+Tab")
        page.keyboard.press("Enter")
        expect(button(page, "Follow up")).to_be_visible()
        self.assertEqual((self.pose(), self.events("denied")[0]["reason"]), ((0, 1, "N"), "wrong way"))


class SeveralTabs(PageCase):
    def test_thinking_shows_in_both_and_either_can_cancel(self):
        self.serve()
        phone, desk = self.open(), self.open(viewport=DESKTOP)
        self.model.will_say(self.held_reply(LEFT), talk("ask", "Where to?"), talk("done", "There."))
        say(phone, "Go.")
        expect(desk.locator("#asking")).to_contain_text("thinking")
        button(desk, "Cancel").click()
        expect(phone.locator("#problem")).to_contain_text("cancelled")
        button(phone, "Ask the model").click()
        expect(button(desk, "Answer")).to_be_visible()
        say(desk, "North.")
        expect(button(phone, "Follow up")).to_be_visible()
        desk.reload()
        expect(desk.locator("#thread")).to_have_text(phone.locator("#thread").inner_text(), use_inner_text=True)
        self.assertRegex(desk.locator("#thread").inner_text(), r"(?s)Go\..*Where to\?.*North\..*There\.")

    def test_a_reload_in_mid_call(self):
        device = FakeDevice(self)
        os.environ["MIRROR_DEVICE"] = device.on_tcp()
        device.script[1] = release = threading.Event()
        self.serve()
        page = self.open()
        self.model.will_say(batch(LEFT, RIGHT, forward()), talk("done"))
        say(page, "Go.")
        expect(page.locator(".final")).to_have_count(3)
        self.inspect(page, "device")
        page.click(".approve")
        expect(page.locator(".outcome")).to_have_text(["done", "running", "waiting"])
        page.reload()
        expect(page.locator(".outcome")).to_have_text(["done", "running", "waiting"])
        release.set()
        expect(button(page, "Follow up")).to_be_visible()
        self.assertEqual(len(device.units), 3)

    def test_a_restarted_server(self):
        self.serve()
        page = self.open()
        self.model.will_say(batch(LEFT, forward()))
        say(page, "Go.")
        page.get_by_label("left").uncheck()
        self.stop_serving()
        expect(page.locator("#connection")).to_have_text("Offline")
        page.click(".approve")
        expect(waiting(page).locator(".error")).to_contain_text("No answer")
        self.serve(port=self.port)
        expect(page.locator("#connection")).to_have_text("Live")
        approve(page, "Approve 1 of 2 calls")
        self.assertEqual(self.pose(), (0, 1, "N"))
