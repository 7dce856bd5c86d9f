"""The page when something goes wrong, or happens at a bad moment."""

import json
import os
import sys
import threading

from cost_support import CostCase
from fake_device import SILENCE, FakeDevice
from folder_support import move, read, write
from page_support import PageCase, approve, button, expect, say, waiting
from support import LEFT, RIGHT, ROOT, batch, forward, talk
from web_support import TOKEN


class Deciding(PageCase):
    def setUp(self):
        super().setUp()
        self.serve()
        self.page = self.open()

    def test_a_command_that_is_being_edited_cannot_be_approved(self):
        page = self.page
        self.propose(forward(3))
        expect(page.locator(".approve")).to_be_enabled()
        box = page.locator(".approve").bounding_box()
        button(page, "Edit").click()
        page.locator("#fields textarea").fill("1")
        for _ in range(3):
            page.keyboard.press("Escape")
            expect(page.locator("#editor-error")).to_contain_text("not been used yet")
        # Keep the dialog from reopening, so as to click on Approve in the instant while it is closed.
        page.evaluate("editor.addEventListener('close', (e) => e.stopImmediatePropagation(), true); editor.close()")
        page.mouse.click(box["x"] + box["width"] - 3, box["y"] + box["height"] - 3)
        page.evaluate("editor.showModal()")
        button(page, "Preview it").click()
        approve(page, "forward 1")
        self.assertEqual((self.pose(), len(self.events("approved"))), ((0, 1, "N"), 1))

    def test_a_stale_tab_approves_nothing_and_says_so_beside_the_button(self):
        self.ok("task", "Go.")
        self.propose(batch(*[LEFT] * 60))
        expect(waiting(self.page)).to_contain_text("60 moves")
        self.page.route("**/api/ui/view*", lambda route: route.abort())
        expect(self.page.locator("#connection")).to_have_text("Offline")
        self.ok("deny")
        self.propose(forward(3))
        self.page.click(".approve")
        expect(waiting(self.page).locator(".error")).to_contain_text("the pending item is")
        expect(waiting(self.page).locator(".error")).to_be_in_viewport()
        self.assertEqual(self.events("approved"), [])

    def test_a_double_click_does_not_approve_the_next_item(self):
        self.propose(forward())
        self.model.will_say(forward())
        # The second tap lands just as the next item appears.
        self.page.evaluate("""new MutationObserver(() => {
            window.tapped = document.querySelector(".card + .card .approve");
            tapped?.click();
        }).observe(thread, { childList: true })""")
        self.page.click(".approve")
        expect(self.page.locator(".card")).to_have_count(2)
        expect(self.page.locator(".approve")).to_be_enabled()
        self.assertEqual(self.page.evaluate("tapped?.textContent"), "Approve")
        self.assertEqual((self.pose(), len(self.model.requests)), ((0, 1, "N"), 2))

    def test_approve_is_disabled_while_every_call_is_struck_out(self):
        self.ok("task", "Go.")
        self.propose(batch(LEFT, RIGHT))
        for name in ("left", "right"):
            waiting(self.page).get_by_label(name).uncheck()
        expect(self.page.locator(".deny")).to_be_enabled()  # the cooldown is over
        expect(button(self.page, "Approve 0 of 2 calls")).to_be_disabled()
        waiting(self.page).get_by_label("left").check()
        expect(button(self.page, "Approve 1 of 2 calls")).to_be_enabled()

    def test_an_item_expires_in_front_of_the_person(self):
        self.propose(LEFT, MIRROR_TTL="3")
        expect(self.page.locator(".approve")).to_be_visible()
        expect(waiting(self.page)).to_contain_text("expired")
        expect(self.page.locator(".approve")).to_have_count(0)
        self.page.click(".deny")
        expect(self.page.locator(".card h2")).to_have_text("Denied")

    def test_a_new_task_is_asked_about_first(self):
        self.ok("task", "First.")
        self.page.fill("#words", "Second.")
        for answer, task in (("Go back", "First."), ("Start as a new task", "Second.")):
            self.page.locator("#other-uses").get_by_text("Start as a new task").click()
            expect(self.page.locator("#question")).to_contain_text("First.")
            self.page.locator("#confirm").get_by_text(answer, exact=True).click()
            expect(self.page.locator("#task")).to_have_text(task)

    def test_typing_selecting_and_scrolling_survive_updates(self):
        page, bot = self.page, self.bot()
        self.ok("task", "Go.")
        for number in range(39):
            bot.update(lambda s, number=number: s.add_to_conversation("You", f"Task t{number}."))
        page.reload()
        button(page, "Show earlier").click()
        expect(page.locator(".note")).to_have_count(40)
        page.get_by_text("Task t12.").select_text()
        place = page.get_by_text("Task t12.").bounding_box()
        self.do(LEFT, RIGHT)
        self.propose(batch(LEFT, RIGHT))
        expect(page.locator("#jump")).to_be_visible()
        self.assertEqual(page.evaluate("String(getSelection())"), "Task t12.")
        self.assertEqual(page.get_by_text("Task t12.").bounding_box(), place)
        page.click("#jump")
        waiting(page).get_by_label("left").uncheck()
        page.get_by_label("Your reason").press_sequentially("too ")
        self.ok("say", "From elsewhere.")
        expect(page.locator("#thread")).to_contain_text("From elsewhere.")
        page.keyboard.type("far")
        expect(page.get_by_label("Your reason")).to_have_value("too far")
        page.reload()
        expect(page.get_by_label("Your reason")).to_have_value("too far")
        expect(page.locator(".approve")).to_have_text("Approve 1 of 2 calls")
        button(page, "Edit").click()
        button(page, "Preview it").click()
        expect(waiting(page).locator(".title")).to_have_text(["right"])

    def test_words_in_the_box_do_not_answer_a_question_that_has_just_come(self):
        self.ok("task", "Go.")
        expect(button(self.page, "Send")).to_be_visible()
        self.page.fill("#words", "yes, go on")
        self.propose(talk("ask", "Delete it all?"))
        expect(self.page.locator("#box-remark")).to_contain_text("Answer")
        self.page.press("#words", "Enter")
        self.page.click(".deny")
        expect(self.page.locator(".card h2")).to_have_text("Denied")
        expect(self.page.locator("#words")).to_have_value("yes, go on")

    def test_a_lapsed_sign_in_and_a_wrong_token(self):
        page = self.page
        page.fill("#words", "Half a thought")
        page.context.clear_cookies()
        expect(page.locator(".sign-in .error")).to_contain_text("has lapsed")
        for token in ("wrong", f"{TOKEN} "):
            self.inspect(page, "sign-in")
            self.assertNotIn("?", page.url)
            page.get_by_label("Token").fill(token)
            button(page, "Sign in").click()
            expect(page.locator("body")).to_contain_text("not this server's" if token == "wrong" else "Live")
        expect(page.locator("#words")).to_have_value("Half a thought")


class Text(PageCase):
    def test_markup_stays_text(self):
        markup = '<img src=x onerror="document.title=1"><u>bold'
        self.use_a_workspace({markup: markup})
        self.serve()
        page = self.open()
        self.model.will_say(batch(read(markup), write("a", markup), talk("done", markup), why=markup))
        say(page, markup)
        approve(page, "3 calls")
        for part in ("#task", ".note", ".remarks", ".title", ".output", ".added", ".speech"):
            expect(page.locator(part).first).to_contain_text("<u>bold")
        expect(page.locator("body u, main img, aside img")).to_have_count(0)

    def test_joiners_are_shown_as_written_and_overrides_as_escapes(self):
        old, new, family = (
            "\u0633\u0644\u0627\u0645",
            "\u0645\u06cc\u200c\u0631\u0648\u0645",
            "\U0001f469\u200d\U0001f467",
        )
        self.use_a_workspace({old: ""})
        self.serve()
        page = self.open()
        self.model.will_say(batch(move(old, new), write("a", f"{family} \u202etxt.exe")))
        say(page, f"{new} {family} \u202e")
        expect(page.locator(".note p").last).to_have_text(f"{new} {family} \\u202e")
        expect(page.locator(".added")).to_have_text(f"+{family} \\u202etxt.exe")
        names = page.locator(".title bdi")
        expect(names).to_have_text([old, new])
        self.assertLess(names.first.bounding_box()["x"], names.last.bounding_box()["x"])


class OwnLayers(PageCase):
    def test_a_card_that_changes_is_redrawn(self):
        self.add_layer("""
            from mirrorbot import Control, Preview, Verb
            def _bill(s):
                card = (Preview("A bill"), Preview(f"pay {s.state.get('owed', 5)} euros"))
                return [Control("Pay", about="bill", card=card)]
            def cli(): return [Verb("pay", "", {}, print, controls=_bill)]
        """)
        self.serve()
        page = self.open()
        expect(page.locator(".title")).to_have_text(["pay 5 euros"])
        self.bot().update(lambda s: s.state.update(owed=5000))
        expect(page.locator(".title")).to_have_text(["pay 5000 euros"])

    def test_a_waiting_call_shows_that_the_same_one_has_run_meanwhile(self):
        def refund() -> str:
            return "refunded"

        self.serve()
        page, gated = self.open(), self.bot().gate(refund)
        for count in (1, 2):
            threading.Thread(target=gated, daemon=True).start()
            expect(waiting(page)).to_have_count(count)
        waiting(page).first.locator(".approve").click()
        expect(waiting(page)).to_have_count(1)
        page.click(".approve")
        expect(waiting(page).locator(".title")).to_contain_text("WARNING: this same call already ran")
        approve(page, "refund")

    def test_a_long_failure_shows_its_end_and_a_long_number_survives_editing(self):
        self.add_layer("""
            from mirrorbot import command
            @command
            def check(order: int) -> str:
                raise Failed("fine\\n" * 60_000 + f"no order {order}")
        """)
        self.serve()
        page = self.open()
        self.propose({"cmd": "check", "order": 12345678901234567891})
        button(page, "Edit").click()
        page.select_option("#command-name", "Any command, as JSON")
        button(page, "Preview it").click()
        approve(page, "your own")
        expect(page.locator(".output .line").last).to_have_text("no order 12345678901234567891")


class OnADevice(PageCase):
    def test_what_halt_said_stays_in_view_whatever_follows(self):
        device = FakeDevice(self)
        os.environ["MIRROR_DEVICE"] = device.on_tcp()
        device.script[0], device.stop = (release := threading.Event()), {"ok": False}
        self.serve()
        page, other = self.open(), self.open()
        self.propose(forward(2))
        page.click(".approve")
        expect(page.locator(".card h2")).to_have_text("Running")
        page.click("#halt")
        expect(page.locator(".alert")).to_contain_text("cut its power")
        release.set()
        expect(page.locator(".card[data-state=failed]")).to_contain_text("the rest was not sent")
        self.inspect(page, "halted")
        page.reload()
        for tab in (page, other):
            expect(tab.locator(".alert")).to_be_in_viewport()
        button(other, "Dismiss").click()
        expect(page.locator(".alert")).to_have_count(0)
        self.assertEqual((len(device.units), len(self.model.requests)), (1, 1))
        self.stop_serving()
        page.click("#halt")
        expect(page.locator(".alert")).to_contain_text("no answer")

    def approve_three_moves(self, fault):
        """The device answers the second move with the fault. Return the device and the page."""
        device = FakeDevice(self)
        os.environ.update(MIRROR_DEVICE=device.on_tcp(), MIRROR_DEVICE_TIMEOUT="3")
        device.script[1] = fault
        self.ok("task", "Go.")
        self.propose(batch(RIGHT, forward(), LEFT))
        self.serve()
        page = self.open(viewport={"width": 360, "height": 640})
        page.click(".approve")
        return device, page

    def test_a_device_that_is_blocked_in_mid_batch(self):
        device, page = self.approve_three_moves({"ok": False, "error": "a chair"})
        expect(page.locator(".outcome")).to_have_text(["done", "failed", "not run"])
        expect(page.locator(".card")).to_contain_text("a chair")
        self.inspect(page, "blocked")
        self.assertEqual((len(device.units), len(self.model.requests)), (2, 1))

    def test_a_device_that_falls_silent_in_mid_batch(self):
        device, page = self.approve_three_moves(SILENCE)
        expect(waiting(page).first).to_contain_text("Call 2")
        self.inspect(page, "silent")
        expect(button(page, "It did not run")).to_be_in_viewport()
        self.assertEqual(len(device.units), 2)

    def test_a_device_that_does_not_answer_the_second_halt(self):
        device, page = self.approve_three_moves(release := threading.Event())
        expect(page.locator(".outcome")).to_have_text(["done", "running", "waiting"])
        page.click("#halt")
        expect(page.locator(".alert")).to_contain_text("acknowledged the stop")
        expect(page.locator(".alert time")).to_contain_text(":")
        release.set()
        expect(page.locator(".card h2")).to_contain_text("Approved")
        device.stop = SILENCE
        page.click("#halt")
        (only_alert,) = page.locator(".alert").all_inner_texts()  # the first halt's success must be gone at once
        self.assertRegex(only_alert, "^Halting…")
        expect(page.locator(".alert")).to_contain_text("cut its power")
        expect(button(page, "It stands still")).to_be_in_viewport()
        self.inspect(page, "deaf")
        self.assertEqual(len(device.units), 2)


class SmallScreen(PageCase):
    def test_a_small_phone_with_notices_agents_and_a_floor_plan_has_room_for_the_decision(self):
        os.environ.update(MIRROR_MAP=str(ROOT / "examples/house.map"), MIRROR_ONE="1", MIRROR_TWO="2")
        self.ok("agents", "create", "ann")
        self.propose(forward())
        self.serve()
        page = self.open(viewport={"width": 360, "height": 640})
        expect(page.locator(".alert")).to_have_count(2)
        expect(page.locator(".alert").last).to_be_in_viewport(ratio=0.5)
        page.click("#pose")
        expect(page.locator("#places")).to_have_text("k kitchen, b bedroom, d front door")
        expect(page.locator("#map .open")).to_have_count(42)
        expect(waiting(page)).to_be_in_viewport(ratio=1)
        self.inspect(page, "crowded")


class UnknownOutcomes(PageCase):
    def test_a_tool_servers_warning_and_its_unknown_outcome(self):
        arguments = [str(ROOT / "tests/fake_mcp.py"), "legacy", str(self.folder)]
        servers = {"fs": {"command": sys.executable, "args": arguments, "allow": ["write"]}, "idle": {"command": "x"}}
        (self.home / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        self.cli("tools", "--trust")
        self.serve()
        page = self.open()
        self.model.will_say({"cmd": "fs.write", "args": {"text": "crash"}})
        say(page, "Write.")
        expect(page.locator("#alerts")).to_contain_text("server idle offers nothing")
        page.click(".approve")
        expect(waiting(page)).to_contain_text("fs.write text=crash\u201d was started")
        self.assertNotRegex(page.locator("main").inner_text(), "robot|`resolve")
        self.inspect(page, "unknown")
        button(page, "It did not run").click()
        expect(page.locator(".card h2")).to_have_text("Resolved: it did not run")

    def test_a_moves_unknown_outcome_and_a_pose_outside_the_world(self):
        os.environ["MIRROR_LAYERS"] = "web,hidden_grid"
        self.add_layer("def step(s, d): s.outside(); 1 / 0")
        self.serve()
        page = self.open()
        self.propose(RIGHT)
        page.click(".approve")
        page.get_by_label("Where the robot").fill("9,9,N")
        button(page, "It ran").click()
        expect(waiting(page).locator(".error")).to_contain_text("outside this world")
        page.get_by_label("Where the robot").fill("1, 2, s")
        button(page, "It ran").click()
        expect(page.locator("#pose")).to_have_text("(1, 2) facing S")
        expect(page.locator("#box")).to_be_hidden()


class CostCandidates(PageCase, CostCase):
    layers = "all"

    def test_it_names_its_file_and_its_result_stays_with_it(self):
        self.serve()
        page = self.open()
        self.pending(self.path, *self.inputs())
        expect(page.locator(".headline")).to_contain_text("ask.json")
        expect(page.locator(".removed").first).to_contain_text("seasoned analyst")
        expect(waiting(page)).to_contain_text("37 of 37")
        self.inspect(page, "cost")
        button(page, "Write the file").click()
        expect(page.locator(".card")).to_contain_text("wrote")
        page.reload()
        expect(page.locator(".card", has_text="seasoned analyst")).to_contain_text("wrote")
        self.assertTrue((self.folder / "ask.optimized.json").exists())
