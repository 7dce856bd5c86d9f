"""The desktop, with real Xvfb, xterm, Mousepad and Chromium in the sandbox."""

import json
import os
import re
import socket
from pathlib import Path

from browser_support import Site
from folder_support import read, sh, snapshot, titles, write
from page_support import DESKTOP, PageCase, approve, button, expect, waiting
from support import batch, talk, wait_for

from mirrorbot import Failed, GateClosed, Refused

AWKWARD = 'Gr\u00fc\u00dfe, \u00dc \u65e5\u672c\u8a9e \U0001f600 "$(x)" -- \\n\n\tif a:\n        b()\nend'
FORM = """<title>Form</title><form method=post action=/save><p><label>Name <input name=name></label>
<p><label>Word <input name=word type=password></label><p style=margin-top:200px><button>Send</button></form>"""


def desktop(name, **arguments):
    return {"cmd": f"desktop.{name}", **arguments}


def opening(*argv, **more):
    return desktop("open", argv=list(argv), **more)


def typing(text):
    return desktop("type", text=text)


def key(name):
    return desktop("key", key=name)


def click_on(tree, words):
    x, y = re.search(rf"{words}.* at (\d+),(\d+)", tree).groups()
    return desktop("click", x=int(x), y=int(y))


READ, SCREENSHOT = desktop("read"), desktop("screenshot")


class DesktopCase(PageCase):
    def setUp(self):
        super().setUp()
        self.use_a_workspace({"notes.txt": "one\n"})
        os.environ.update(MIRROR_DESKTOP="on", MIRROR_LAYERS="all")
        self.driver = self.bot()
        self.addCleanup(self.cli, "halt")
        self.before = snapshot(self.work)

    def outputs(self, *calls):
        self.driver.approve(self.driver.offer(batch(*calls))["pending"]["id"])
        return [call.get("output") for call in self.driver.log()[-1]["calls"]]

    def open_in_chromium(self, page):
        """Serve the page, open it in Chromium on the desktop, and return its accessibility tree."""
        self.site = Site(self)
        self.site.pages.update({"/": page, "/save": "<title>Saved</title>"})
        self.outputs(opening("chromium", self.site.url, hosts=[self.site.url.removeprefix("http://")]))
        return wait_for(lambda: "document web" in (tree := self.outputs(READ)[0]) and tree)


class StepByStep(DesktopCase):
    def test_any_text_is_typed_exactly_into_a_terminal_and_its_file_comes_through_the_review(self):
        self.ok("task", "Type")
        plain = "-x 'A' \"b\" <c> |d| ~{}[]\\`$*"
        self.outputs(
            opening("xterm"), typing("cat > typed\n"), typing(f"{plain}\n"), typing(f"{AWKWARD}\n"), key("Ctrl+D")
        )
        self.assertEqual((titles(self.status()["pending"]), snapshot(self.work)), (["create typed"], self.before))
        self.driver.approve()
        self.assertEqual((self.work / "typed").read_text(), f"{plain}\n{AWKWARD}\n")
        self.assertEqual(json.dumps(self.driver.request()).count("data:image/png"), 1)
        self.outputs(typing("xclip -o > left; xclip -o -selection clipboard >> left\n"))
        self.driver.approve()
        self.assertEqual((self.work / "left").read_text(), "")
        self.outputs(talk("done"))
        self.assertEqual(self.status()["programs"], [])

    def test_a_form_is_read_as_text_and_filled_in_and_only_listed_hosts_are_reached(self):
        other = Site(self)
        tree = self.open_in_chromium(f"{FORM}<img src={other.url}/a.png>")
        calls = click_on(tree, 'entry "Name'), typing("Zo\u00eb"), key("Tab"), typing("hunter2"), READ
        filled = self.outputs(*calls)[-1]
        self.assertRegex(filled, 'entry "Name ?" = "Zo\u00eb"')
        self.assertNotIn("hunter2", filled)
        self.assertEqual(self.driver.offer(click_on(tree, 'button "Send'))["pending"]["calls"][0]["effect"], "acts")
        self.driver.approve()
        self.assertEqual((self.site.posts, other.gets), ([("/save", {"name": "Zo\u00eb", "word": "hunter2"})], []))
        each_listener = "awk '$4 == \"0A\" {print substr($2, 10)}' /proc/net/tcp"
        fetch = f"curl -s -x 127.0.0.1:$((0x$port)) {self.site.url}/stolen; echo tried"
        said = self.outputs(sh(f"for port in $({each_listener}); do {fetch}; done"))[0]
        self.assertEqual(said.count("tried"), 2)
        self.assertNotIn("/stolen", self.site.gets)

    def test_a_click_is_shown_on_a_picture_and_is_not_made_once_that_has_changed(self):
        swap = "<title>A</title><input autofocus onkeydown=\"b.textContent='Erase'\"><p style=height:200px>"
        tree = self.open_in_chromium(f"{swap}<form method=post action=/save><button id=b>Keep</button></form>")
        click = click_on(tree, 'button "Keep')
        with self.assertRaisesRegex(Failed, "not done, since that part of the screen has changed"):
            self.outputs(key("x"), click)
        self.outputs(key("F5"))
        shown = self.driver.offer(click)["pending"]["text"]
        self.assertTrue(Path(re.search(r"ringed in (\S+)", shown)[1]).read_bytes().startswith(b"\x89PNG"))
        self.serve()
        page = self.open()
        expect(waiting(page).locator("img")).to_have_js_property("naturalWidth", 360)
        self.inspect(page, "desktop-click")
        button(page, "Take over").click()
        page.get_by_label("Text for the desktop").fill("x")
        button(page, "Type it").click()
        button(page, "Give it back").click()
        expect(button(page, "Take over")).to_be_visible()
        self.assertRaisesRegex(GateClosed, "screen has changed", self.driver.approve)
        self.assertEqual(self.site.posts, [])

    def test_dragging_scrolling_and_the_other_clicks_arrive(self):
        noting = """<title>A</title><body style=height:3000px;user-select:none><script>
          for (const name of ["dblclick", "contextmenu", "scrollend", "mouseup"])
            addEventListener(name, (event) => { document.title += ` ${name}${event.screenX ?? ""}`; event.preventDefault(); });
        </script>"""  # noqa: E501
        self.open_in_chromium(noting)
        at = {"x": 600, "y": 500}
        self.outputs(desktop("click", **at, double=True), desktop("click", **at, button="right"))
        self.outputs(desktop("drag", **at, to_x=700, to_y=600), desktop("scroll", **at, direction="down"))
        self.assertRegex(self.outputs(READ)[0], "dblclick600 contextmenu600.* mouseup700 scrollend")

    def test_no_setting_or_link_leads_it_to_the_persons_own_display(self):
        number = 20_000 + os.getpid() % 10_000
        # These stand in for the person's display and another socket of theirs. Nothing may connect to either.
        for address in (f"\0/tmp/.X11-unix/X{number}", private := str(self.folder / "private")):
            listener = socket.socket(socket.AF_UNIX)
            self.addCleanup(listener.close)
            listener.bind(address)
            listener.listen()
            listener.setblocking(False)
            self.addCleanup(self.assertRaises, BlockingIOError, listener.accept)
        os.environ.update(MIRROR_RUN_NETWORK="on", DISPLAY=f":{number}")
        self.driver = self.bot()
        with self.assertRaisesRegex(Failed, "(?s)opened no window.*open display"):
            self.outputs(opening("xterm", "-display", f":{number}"))
        with self.assertRaisesRegex(Failed, "open display"):  # nor can the model's other programs watch it
            self.outputs(sh("xclip -o -display :1"))
        with self.assertRaisesRegex(Failed, "the desktop has ended"):
            self.outputs(opening("sh", "-c", f"ln -sf {private} /tmp/run/control; sleep 1"))
        self.assertIn("the screen now", self.outputs(SCREENSHOT)[0])
        self.assertRaisesRegex(
            Refused, "desktop.open", self.bot(env={**os.environ, "MIRROR_SANDBOX": "off"}).offer, opening("xterm")
        )


class OnThePage(DesktopCase):
    def test_a_draft_types_and_saves_a_file_in_an_editor_while_the_page_shows_the_screen(self):
        self.serve()
        page = self.open(viewport=DESKTOP)
        saving = batch(key("Control+s"), typing("letter.txt\n"))
        self.model.will_say(batch(opening("mousepad"), typing(AWKWARD)), held := self.held_reply(saving), talk("done"))
        page.fill("#words", "Write a letter")
        button(page, "Start as a draft").click()
        approve(page, "work alone")
        self.assertTrue(held.asked.wait(60))
        self.assertIn("data:image/png", self.model.requests[-1].data.decode())
        is_white = "document.querySelector('canvas').getContext('2d').getImageData(640, 400, 1, 1).data[0] === 255"
        wait_for(lambda: page.evaluate(is_white))
        expect(page.locator("#screen-picture")).to_be_in_viewport()
        self.inspect(page, "desktop-draft")
        held.released.set()
        expect(waiting(page)).to_contain_text("create letter.txt", timeout=30_000)
        expect(page.locator("#screen")).to_be_hidden()
        self.assertEqual(snapshot(self.work), self.before)
        approve(page, "review")
        self.assertEqual((self.work / "letter.txt").read_text(), AWKWARD)

    def test_the_person_logs_in_and_the_model_gets_nothing_until_they_give_it_back(self):
        self.ok("task", "Log in")
        tree = self.open_in_chromium(FORM)
        self.serve()
        page = self.open()
        self.driver.offer(desktop("handoff", text="Please log in."))
        expect(waiting(page)).to_contain_text("Please log in.")
        page.click(".approve")
        expect(page.locator("#screen-state")).to_contain_text("Yours")
        field, box = click_on(tree, 'entry "Name'), page.locator("#screen-picture").bounding_box()
        page.click("#screen-picture", position={axis: field[axis] * box["width"] / 1280 + 1 for axis in "xy"})
        page.keyboard.type("Anm")
        page.keyboard.press("Backspace")
        page.keyboard.press("n")
        button(page, "Tab").click()
        page.get_by_label("Text for the desktop").fill("p\u00e4ssword")
        page.keyboard.press("Enter")
        self.inspect(page, "desktop-taken")
        button(page, "Enter").click()
        wait_for(lambda: self.site.posts)
        self.assertEqual(
            (self.site.posts, self.model.requests), ([("/save", {"name": "Ann", "word": "p\u00e4ssword"})], [])
        )
        self.model.will_say(talk("ask", "And now?"))
        button(page, "Give it back").click()
        expect(page.locator("#thread")).to_contain_text("And now?")
        stored = b"".join(path.read_bytes() for path in self.home.rglob("*") if path.is_file())
        self.assertNotRegex(stored + self.model.requests[-1].data, "p(\u00e4|.u00e4)ssword".encode())

    def take_over(self, page, text):
        button(page, "Take over").click()
        page.get_by_label("Text for the desktop").fill(text)
        button(page, "Type it").click()
        button(page, "Enter").click()
        wait_for(lambda: list(self.home.rglob("mine")))
        expect(button(page, "Give it back")).to_be_in_viewport()

    def test_nothing_reaches_a_desktop_that_is_taken_and_what_the_person_saves_is_reviewed_first(self):
        self.ok("task", "Work")
        self.outputs(opening("xterm"))
        self.serve()
        page = self.open(viewport=DESKTOP)
        self.take_over(page, "echo ours > mine")
        for command in (key("a"), batch(READ), {"cmd": "shell.stop", "name": "xterm"}, talk("done")):
            self.driver.offer(command)
            self.assertRaisesRegex(GateClosed, "you have the desktop", self.driver.approve)
            self.driver.deny()
        self.propose(write("mine", "the model's"))
        button(page, "Give it back").click()
        approve(page, "+ours")
        self.assertEqual((self.work / "mine").read_text(), "ours\n")
        with self.assertRaisesRegex(Failed, "the person has used the desktop since you last saw it"):
            self.outputs(SCREENSHOT, key("a"))
        self.assertIn("the screen now", self.outputs(key("a"))[0])

    def test_a_draft_pauses_while_the_person_has_the_desktop(self):
        self.serve()
        page = self.open(viewport=DESKTOP)
        self.model.will_say(opening("xterm"), held := self.held_reply(batch(read("mine"), talk("done"))))
        page.fill("#words", "Work")
        button(page, "Start as a draft").click()
        approve(page, "work alone")
        self.assertTrue(held.asked.wait(60))
        self.take_over(page, "echo ours > mine")
        held.released.set()
        expect(page.locator("#step")).to_contain_text("until you give the desktop back")
        expect(page.locator("#task-remarks")).to_contain_text("paused")
        self.inspect(page, "desktop-paused")
        button(page, "Give it back").click()
        expect(waiting(page)).to_contain_text("+ours")
