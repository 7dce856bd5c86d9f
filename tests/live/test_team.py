"""A team on the page in Chromium, on a device, under kills, and chatting with a real model."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

from built_in.test_team_at_work import streamed
from fake_device import FakeDevice
from folder_support import write
from live_support import RealModelCase
from page_support import DESKTOP, PageCase, button, expect, say, waiting
from support import LEFT, batch, forward, talk, wait_for
from team_support import TeamCase, delegate, done


def card_from(page, asker):
    return waiting(page).filter(has=page.locator(".source", has_text=asker))


def approve_card(card):
    id = card.locator(".id").inner_text()
    card.locator(".approve").click()
    expect(waiting(card.page).filter(has_text=id)).to_have_count(0)


def go_to(page, name):
    page.locator("#tabs").get_by_role("link", name=name).click()
    expect(page.locator("#tabs [aria-current]")).to_contain_text(name)


class OnThePage(TeamCase, PageCase):
    layers = "all"

    def make_the_team(self):
        """Make no agents, since the test creates them on the page."""

    def create(self, page, name, about):
        page.get_by_label("Its name").fill(name)
        page.get_by_label("What it is for").fill(about)
        button(page, "Go ahead").click()

    def test_two_agents_a_job_split_in_a_folder_and_a_memory_after_a_restart(self):
        self.use_a_workspace({"notes.txt": "tea\n"})
        note = talk("remember", "Menus go in <b>menu/</b>.")
        self.scripts["Make the menu"] = [batch(note, delegate("Write the drinks", "bo"), delegate("Write the cakes"))]
        self.scripts["Make the menu"] += [{"cmd": "wait"}, done("Both lists are written.")]
        self.scripts["Write the drinks"] = [batch(write("menu/drinks.md", "Tea\n"), done("One drink."))]
        self.scripts["Write the cakes"] = [
            talk("ask", "With nuts?"),
            batch(write("menu/cakes.md", "Scone\n"), done("One cake.")),
        ]
        self.serve()
        page = self.open(viewport=DESKTOP)
        button(page, "More").click()
        button(page, "New agent").click()
        self.create(page, "main", "Plans the work.")
        expect(page.locator("#form-error")).to_contain_text("taken")
        self.inspect(page, "team-form")
        self.create(page, "ann", "Plans the work.")
        expect(page.locator("#menu")).to_be_hidden()
        button(page, "New agent").click()
        self.create(page, "bo", "Writes well.")
        go_to(page, "ann")
        say(page, "Make the menu")
        go_to(page, "Inbox")
        approve_card(card_from(page, "From ann"))
        expect(waiting(page)).to_have_count(2)
        self.inspect(page, "team-inbox")
        phone = self.open()
        self.inspect(phone, "team-phone")
        button(phone, "Tasks").click()
        self.inspect(phone, "team-phone-panels")
        approve_card(card_from(page, "From bo, for ann"))
        page.get_by_label("Your answer").fill("No nuts")
        button(page, "Answer").click()
        expect(card_from(page, "From worker-1, for ann")).to_contain_text("cakes.md")
        approve_card(card_from(page, "From worker-1, for ann"))
        expect(card_from(page, "From ann")).to_contain_text("Both lists")
        approve_card(card_from(page, "From ann"))
        self.assertEqual(sorted(os.listdir(self.work / "menu")), ["cakes.md", "drinks.md"])
        page.locator(".card", has_text="menu/cakes.md").get_by_role("button", name="Undo").click()
        approve_card(card_from(page, "From worker-1"))
        self.assertEqual(os.listdir(self.work / "menu"), ["drinks.md"])
        self.stop_serving()
        self.serve(port=self.port)
        go_to(page := self.open(viewport=DESKTOP), "ann")
        expect(page.locator("#panel-list")).to_contain_text(note["text"])
        self.assertEqual(len(self.model.requests), 6)
        self.model.will_say(streamed("They go ", rest := threading.Event(), "in menu/."))
        page.get_by_role("link", name="Chat").click()
        expect(page.locator("#welcome")).to_contain_text("plain conversation")
        say(page, "Where do menus go?")
        expect(page.locator("#spoken")).to_have_text("They go ")
        self.inspect(page, "team-chat")
        rest.set()
        expect(page.locator("#thread .reply")).to_contain_text("They go in menu/.")
        self.model.will_say("Still chatting.")
        expect(page.locator("#speaking")).to_be_hidden()
        say(page, "And now?")
        expect(page.locator("#thread .reply").last).to_contain_text("Still chatting.")
        button(page, "Remove").click()
        expect(page.locator("#question")).to_contain_text("its memory (1 note)")
        page.click("#yes")
        expect(page.locator("#tabs").get_by_role("link")).to_have_text(["Inbox and main", "bo"])


class OnADevice(TeamCase):
    layers = "steer,batch,device,team"

    def test_one_link_and_halt_stops_whoever_moves(self):
        device, released = FakeDevice(self), threading.Event()
        os.environ.update(MIRROR_DEVICE=device.on_tcp(), MIRROR_ROBOT="on")
        device.script[0], bot = released, self.bot()
        id = bot.as_agent("ann").offer(forward(3))["pending"]["id"]
        with ThreadPoolExecutor() as pool:
            moving = pool.submit(bot.approve, id)
            wait_for(lambda: device.units)
            heard = len(device.requests)
            stale = bot.as_agent("bo").offer(LEFT)["pending"]["id"]
            self.assertEqual(len(device.requests), heard)
            self.assert_fails(self.cli("approve", stale), 4, "another agent is moving the robot")
            self.ok("halt", "--agent", "bo")
            released.set()
            self.assertIn("halted", str(moving.exception()))
        self.assertEqual((len(device.units), self.pose()), (1, (0, 1, "N")))
        self.assert_fails(self.cli("approve", stale), 4, "the robot has moved")


class Kills(TeamCase):
    def test_a_task_is_begun_once(self):
        def prepare():
            self.make_the_team()
            self.ok("task", "the job")
            self.proposes("main", batch(delegate("one", "bo"), delegate("two")))

        for _ in self.at_each_write("kill", prepare, "approve"):
            self.cli("approve")
            self.assertEqual([state for *_, state in self.tasks()[1:]], ["paused"] * 2)
            for _, worker, _ in self.tasks()[1:]:
                self.ok("say", "The next writer finishes the log.", "--agent", worker)
            self.assertEqual(sum(path.read_text().count("by=main") for path in self.home.rglob("driver.log")), 2)

    def test_closing_words_arrive_once(self):
        def prepare():
            self.make_the_team()
            self.hand_out(delegate("one", "bo"))
            self.proposes("bo", done("the words"))

        for _ in self.at_each_write("kill", prepare, "approve", "--agent", "bo"):
            self.cli("approve", "--agent", "bo")
            self.proposes("main", done())
            self.assertEqual(self.model.requests[-1].data.count(b"the words"), 1)

    def test_the_robot_moves_once_and_all_agree_where_it_is(self):
        def prepare():
            self.make_the_team()
            self.does("ann", forward(1))
            self.proposes("bo", forward(2))

        os.environ["MIRROR_ROBOT"] = "on"
        for _ in self.at_each_write("kill", prepare, "approve", "--agent", "bo"):
            self.cli("approve", "--agent", "bo")
            self.ok("agents", "remove", "bo", "--yes")
            self.assertEqual((self.pose(), self.bot(agent="ann").status()["position"]), ((0, 3, "N"), [0, 3]))


class WithARealModel(RealModelCase):
    layers = "all"

    def test_a_chat_comes_in_pieces_is_counted_and_knows_the_memory(self):
        os.environ["MIRROR_TEMPERATURE"] = "0"
        self.ok("agents", "create", "ann")
        self.ok("memory", "add", "The person's dog is called Pixel.", "--agent", "ann")
        pieces = []
        report = self.bot(agent="ann").call("chat", text="What is my dog called?", on_text=pieces.append)
        self.assertEqual(
            ("".join(pieces), len(pieces) > 1, report["tokens"]["incomplete"]),
            (report["reply"], True, ["reasoning", "usd"]),
        )
        self.assertIn("Pixel", report["reply"])
