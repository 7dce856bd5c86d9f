"""The page's drafts, reviews, tasks, attachments, programs and chats, in Chromium."""

import os
import random
import struct
import threading
import zlib

from built_in.test_team_at_work import streamed
from fake_model import completion
from folder_support import edit, read, sh, snapshot, start, write
from mcp_client import Client
from page_support import DESKTOP, PAUSE, PageCase, approve, button, expect, say, tab_to, waiting
from support import batch, talk, wait_for

PRICES = "def total(price, discount):\n    return price * (100 + discount) / 100\n\n\nTAX = 0.2\n"


def noise(side):
    """A PNG that does not compress."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    chance = random.Random(1)
    pixels = zlib.compress(b"".join(b"\0" + chance.randbytes(3 * side) for _ in range(side)), 1)
    head = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


class FolderPageCase(PageCase):
    def setUp(self):
        super().setUp()
        self.use_a_workspace({"prices.py": PRICES, "notes.txt": "one\n"})
        self.before = snapshot(self.work)

    def last_request(self):
        return self.model.requests[-1].data.decode()

    def new_task(self, page, text):
        page.get_by_role("link", name="New task").click()
        expect(page.locator("#words")).to_be_focused()
        page.keyboard.type(text)


class Drafts(FolderPageCase):
    def test_one_is_started_watched_commented_on_applied_and_undone_on_a_phone(self):
        self.serve()
        page = self.open(has_touch=True, is_mobile=True)
        fix = edit("prices.py", "100 + discount", "100 - discount")
        check = sh(f"echo checking; {PAUSE}; echo '{{}}' > package-lock.json; echo 2 passed")
        summary = talk("done", "The discount was **added**. It is now taken off.")
        self.model.will_say(read("prices.py"), batch(fix, write("NEWS.md", "Fixed.\n")), check, summary)
        self.new_task(page, "Fix the discount")
        self.inspect(page, "new-task")
        button(page, "Start as a draft").tap()
        expect(waiting(page)).to_contain_text("work alone in a copy")
        page.tap(".approve")
        expect(page.locator("#step")).to_contain_text("checking")
        expect(page.locator("#task-remarks")).to_contain_text("37 model calls")
        expect(button(page, "Stop, and review")).to_be_in_viewport()
        self.let_the_program_go_on()
        expect(waiting(page).locator(".files .title")).to_have_count(3)
        expect(waiting(page).locator(".remarks strong")).to_have_text("added")
        self.inspect(page, "draft-review")

        waiting(page).locator(".added", has_text="100 - discount").tap()
        page.get_by_label("Your comment").fill("Round it to cents")
        self.inspect(page, "comment")
        button(page, "Keep it").tap()
        button(page, "Comment on create NEWS.md").tap()
        page.get_by_label("Your comment").fill("Say what was fixed")
        page.keyboard.press("Escape")
        expect(page.locator(".own-comment")).to_have_count(2)
        page.reload()
        expect(waiting(page).locator(".notice")).to_contain_text("your 2 comments. Deny keeps the draft")
        self.model.will_say(batch(edit("prices.py", "return price *", "return round(price *"), talk("done")))
        page.tap(".deny")
        approve(page, "go on alone")
        expect(waiting(page)).to_contain_text("round(price")
        self.assertRegex(
            self.last_request(), r"On NEWS.md: Say what.*On prices.py, line 2 .{3,6}return price.*: Round it to cents"
        )
        self.assertEqual(snapshot(self.work), self.before)

        button(page, "Show all changes").tap()
        expect(page.locator("#reader .added", has_text="{}")).to_be_visible()
        self.inspect(page, "all-changes")
        button(page, "Close").tap()
        page.get_by_role("checkbox", name="package-lock.json").uncheck()
        approve(page, "Approve 2 of 3 changes")
        self.assertEqual(sorted(snapshot(self.work)), ["NEWS.md", "notes.txt", "prices.py"])
        button(page, "Undo the whole task").tap()
        approve(page, "undo ")
        expect(page.locator(".card h2", has_text="Undone")).to_have_count(1)
        self.assertEqual(snapshot(self.work), self.before)
        button(page, "Tasks").tap()
        expect(page.locator("#task-list")).to_contain_text("done · undone · 550 tokens")
        self.inspect(page, "task-list")

    def test_stop_leads_to_the_review_which_the_keyboard_alone_can_comment_on_and_approve(self):
        self.serve()
        page = self.open(viewport=DESKTOP)
        self.model.will_say(batch(read("notes.txt"), write("new.txt", "two\n")), held := self.held_reply(talk("done")))

        def press(selector, key="Tab"):
            expect(page.locator(selector).first).to_be_enabled()
            tab_to(page, selector, key, most_presses=25)
            page.keyboard.press("Enter")

        press("#new-task")
        expect(page.locator("#words")).to_be_focused()
        page.keyboard.type("Count on")
        press("#other-uses button")
        press(".approve")
        self.assertTrue(held.asked.wait(20))
        expect(page.locator(".card.alone")).to_contain_text("Done in the draft")
        press("#task-controls button")
        expect(waiting(page)).to_contain_text("you stopped it")
        self.inspect(page, "draft-stopped")
        press(".waits .comment")
        page.keyboard.type("Why two?")
        page.keyboard.press("Shift+Tab")
        page.keyboard.press("End")
        press("#comment .primary")
        expect(page.locator(".commented")).to_have_text("+two")
        press(".approve", "Shift+Tab")
        expect(page.locator(".note.words").last).to_contain_text('On new.txt, line 1 ("two"): Why two?')
        expect(waiting(page)).to_contain_text("work alone")
        self.assertEqual((self.work / "new.txt").read_text(), "two\n")


class Reviews(FolderPageCase):
    def test_comments_on_a_card_that_is_decided_elsewhere_move_into_the_box_and_stay_with_their_task(self):
        self.ok("task", "Count on")
        self.do(sh("seq 70 > new.txt"))
        self.serve()
        page = self.open()
        expect(waiting(page).locator(".notice")).to_have_text("Deny discards these changes.")
        waiting(page).locator(".added").nth(30).scroll_into_view_if_needed()
        on_top = "(node) => { const { x, y } = node.getBoundingClientRect(); return document.elementFromPoint(x + 9, y + 9) === node; }"  # noqa: E501
        self.assertTrue(page.locator(".approve").evaluate(on_top))
        button(page, "Comment on create new.txt").click()
        page.keyboard.type("Too long")
        button(page, "Keep it").click()
        self.ok("approve")
        expect(page.locator("#words")).to_have_value("On new.txt: Too long")
        expect(page.locator("#box-remark")).to_contain_text("not sent")
        page.goto("about:blank")
        self.ok("task", "Something else")
        page.go_back()
        expect(page.locator("#thread")).to_contain_text("Something else")
        expect(page.locator("#words")).to_have_value("")
        button(page, "Tasks").click()
        page.get_by_role("link", name="Count on").click()
        expect(page.locator("#words")).to_have_value("On new.txt: Too long")

    def test_comments_that_an_outdated_tab_fails_to_send_move_into_the_box(self):
        self.ok("task", "Count on")
        self.propose(write("new.txt"))
        self.serve()
        page = self.open()
        page.click(".comment")
        page.keyboard.type("Too long")
        button(page, "Keep it").click()
        expect(waiting(page).locator(".notice")).to_contain_text("1 comment")
        page.route("**/api/ui/approve*", lambda route: (self.ok("deny"), route.continue_()))
        page.click(".approve")
        expect(page.locator(".card .error")).to_contain_text("it was denied")
        expect(page.locator("#words")).to_have_value("On new.txt: Too long")

    def test_any_diff_of_a_long_review_can_be_reached(self):
        bot = self.bot()
        bot.approve(bot.offer(sh("for n in $(seq 100 399); do echo line $n > $n.txt; done"))["pending"]["id"])
        self.serve()
        page = self.open()
        expect(page.locator(".change")).to_have_count(20)
        button(page, "Show all 300 changes").click()
        page.get_by_role("checkbox", name="create 398.txt").uncheck()
        button(page, "+1 -0: go to change 300").click()
        expect(page.locator(".added", has_text="line 399")).to_be_in_viewport()
        approve(page, "Approve 299 of 300 changes")
        self.assertEqual([(self.work / f"{n}.txt").exists() for n in (398, 399)], [False, True])


class Tasks(FolderPageCase):
    def test_each_is_its_own_conversation_and_an_old_one_can_be_undone_and_continued(self):
        self.ok("task", "First job")
        self.do(write("first.txt"), read("notes.txt"), edit("notes.txt", "one", "two"), talk("done"))
        self.ok("task", "Second job")
        self.do(read("notes.txt"), edit("notes.txt", "two", "three"), *(write(f"{n}.txt") for n in range(30)))
        self.serve()
        page = self.open(viewport=DESKTOP)
        expect(page.locator("#task-list .muted")).to_contain_text(["open · 31 files", "done · 2 files · 440 tokens"])
        page.get_by_role("link", name="First job").click()
        expect(page.locator("#task-remarks")).to_have_text("This is an earlier task.")
        expect(page.locator(".entry")).to_have_count(5)
        button(page, "Undo the whole task").click()
        expect(waiting(page)).to_contain_text("also takes back 1 later item")
        expect(waiting(page).locator(".comment").first).to_be_attached()
        expect(waiting(page).locator(".comment:visible")).to_have_count(0)  # a comment would go to the current task
        approve(page, "in full")
        self.assertEqual(((self.work / "notes.txt").read_text(), (self.work / "first.txt").exists()), ("one\n", False))
        undone = page.locator(".card", has_text="write first.txt")
        expect(undone.locator("h2")).to_have_text("Undone")
        expect(page.locator("#thread")).not_to_contain_text("can be undone")
        self.inspect(page, "earlier-task")
        undone.get_by_role("link").click()
        undo = page.locator(".card:focus")
        expect(undo).to_contain_text("Undoes")
        undo.get_by_role("link").first.click()
        expect(page.locator(".card:focus")).to_contain_text("+three")  # in the other task, and far up
        page.get_by_role("link", name="First job").click()
        expect(page.locator("#task-remarks")).to_have_text("This is an earlier task.")
        self.model.will_say(talk("done", "Back again."))
        page.fill("#words", "Once more")
        page.press("#words", "Enter")
        page.click("#yes")
        expect(page.locator(".talk").last).to_contain_text("Back again.")
        self.assertRegex(self.last_request(), "First job.*Once more")

    def test_a_message_sent_while_done_waits_is_answered(self):
        self.serve()
        page = self.open()
        self.model.will_say(batch(write("a"), talk("done")), talk("done", "It is a."))
        say(page, "Write it")
        expect(waiting(page)).to_contain_text("write a")
        say(page, "Which name?")
        approve(page, "2 calls")
        expect(page.locator(".talk")).to_contain_text("It is a.")
        self.assertIn("Which name?", self.last_request())

    def test_a_withdrawn_card_says_why_and_a_batch_shows_its_last_result(self):
        self.ok("task", "First")
        self.do(batch(*(write(f"{n}") for n in range(9)), read("notes.txt")))
        self.propose(write("b"))
        self.serve()
        page = self.open(viewport=DESKTOP)
        expect(page.locator(".output .line")).to_have_text("one")
        self.new_task(page, "Second\n")
        expect(page.locator("#question")).to_contain_text("will not run")
        self.model.will_say(talk("done"))
        page.click("#yes")
        expect(page.locator(".talk")).to_be_visible()
        page.get_by_role("link", name="First").click()
        expect(page.locator("[data-state=withdrawn]")).to_contain_text("Nothing ran, since a new task has begun.")

    def test_a_batch_is_edited_call_by_call_and_a_reload_loses_nothing(self):
        self.ok("task", "Go")
        self.propose(batch(write("a", "one\r\ntwo\r\n"), write("b"), write("c", "soft\u00adhyphen")))
        self.serve()
        page = self.open()
        page.get_by_role("checkbox", name="write b").uncheck()
        button(page, "Edit").click()
        first = page.locator("#fields details").first.get_by_label("text")
        first.fill("one\n2\n")
        page.reload()
        expect(first).to_have_value("one\n2\n")
        self.inspect(page, "batch-editor")
        button(page, "Preview it").click()
        approve(page, "your own")
        made = {path.name: path.read_bytes() for path in self.work.glob("?")}
        self.assertEqual(made, {"a": b"one\r\n2\r\n", "c": "soft\u00adhyphen".encode()})


class StreamsAndAttachments(FolderPageCase):
    def setUp(self):
        super().setUp()
        os.environ["MIRROR_FORMAT"] = "tools"
        self.serve()
        self.page = self.open()

    def test_a_stream_that_breaks_leaves_no_answer_and_can_be_asked_again(self):
        page = self.page
        self.model.default = streamed("Half a", rest := threading.Event(), ending=())
        say(page, "Look")
        expect(page.locator("#streamed")).to_have_text("Half a")
        rest.set()
        expect(page.locator("#problem")).not_to_be_empty(timeout=60_000)
        expect(page.locator("main")).not_to_contain_text("Half a")
        self.inspect(page, "broken-stream")
        self.model.will_say(completion("Whole."))
        button(page, "Ask the model").click()
        expect(page.locator(".talk")).to_contain_text("Whole.")

    def test_files_go_with_a_message_to_the_model_that_was_chosen(self):
        page = self.page
        self.model.listings["/v1/models"] = completion("")._replace(body={"data": [{"id": "small"}, {"id": "tts-1"}]})
        page.locator("#welcome .choose-model").click()
        expect(page.locator("#model-list option")).to_have_text(["grok-4.3", "small"])
        page.select_option("#model-list", "small")
        self.inspect(page, "model")
        button(page, "Use it").click()
        files = {"a.csv": "\ufeffcafé;2\r\n".encode(), "photo.png": noise(1200), "a.bin": b"\x7fELF\0\0\1"}
        types = {"photo.png": "image/png"}
        chosen = [{"name": name, "mimeType": types.get(name, ""), "buffer": data} for name, data in files.items()]
        page.set_input_files("#chooser", chosen)
        page.fill("#words", "What is this?")
        page.press("#words", "Enter")
        expect(page.locator("#box-error")).to_contain_text('"a.bin" cannot be attached')
        self.inspect(page, "attaching")
        button(page, "Remove a.bin").click()
        self.model.will_say(completion("Noise."))
        say(page, "What is this?")
        expect(page.locator(".talk")).to_contain_text("Noise.")
        expect(page.get_by_alt_text("Picture from: attach photo.png")).to_have_js_property("naturalWidth", 1200)
        self.assertEqual(self.model.requests[-1].body["model"], "small")
        self.assertRegex(str(self.model.requests[-1].body["messages"]), "café;2.*data:image/jpeg;base64")
        self.assertEqual(snapshot(self.work), self.before)


class Programs(FolderPageCase):
    def test_live_output_shows_its_end_and_programs_are_ended_by_stop_and_by_halt(self):
        self.serve()
        page = self.open(viewport={"width": 360, "height": 560})
        self.model.will_say(start("server", "echo up; sleep 60"), sh("seq 1 500; echo the end; sleep 60"))
        say(page, "Run them")
        approve(page, "echo up")
        expect(waiting(page)).to_contain_text("seq 1 500")
        page.click(".approve")
        expect(page.locator(".progress:visible")).to_contain_text("500\nthe end")
        expect(page.locator(".progress:visible")).to_be_in_viewport(ratio=1)
        expect(page.locator("#inline-panels")).to_contain_text("server (running)")
        self.inspect(page, "programs")
        page.locator("#inline-panels").get_by_role("button", name="Stop").click()
        expect(page.locator("#inline-panels")).to_be_hidden()
        page.click("#halt")
        expect(page.locator(".alert")).to_contain_text("1 program stopped")
        expect(page.locator("[data-state=failed]")).to_contain_text("stopped by halt")
        self.assertEqual(len(self.model.requests), 2)


class Proxied(FolderPageCase):
    def test_calls_are_counted_on_every_tab_run_side_by_side_are_listed_in_run_order_and_can_be_undone(self):
        self.ok("agents", "create", "ann")
        self.serve()
        page, other, client = self.open(viewport=DESKTOP), self.open(), Client(self)
        other.get_by_role("link", name="ann").click()
        client.call("file_write", path="a.txt", text="x")
        expect(waiting(page)).to_have_count(1)
        slow = client.call("shell_run", argv=["sh", "-c", "echo begun; sleep 60"])
        expect(other.locator("#tabs .count")).to_contain_text("2")
        expect(other).to_have_title("(2) Waiting for you · Mirror Bot")
        expect(waiting(page)).to_have_count(2)
        waiting(page).last.locator(".approve").click()
        expect(page.locator(".progress:visible")).to_contain_text("begun")
        expect(waiting(page).locator(".approve")).to_be_enabled()
        page.click("#halt")
        client.answer(slow)
        approve(page, "write a.txt")
        expect(page.locator(".title")).to_contain_text(["sh -c", "write a.txt"])
        button(page, "Undo").click()
        approve(page, "remove a.txt")
        wait_for(lambda: snapshot(self.work) == self.before)


class Chat(PageCase):
    def setUp(self):
        super().setUp()
        self.ok("agents", "create", "ann")

    def test_it_is_separate_from_the_task_and_a_message_without_a_reply_can_be_sent_again(self):
        self.ok("task", "Go.")
        self.propose(talk("ask", "Delete it all?"))
        self.serve()
        page = self.open(viewport=DESKTOP)
        page.get_by_role("link", name="Chat").click()
        expect(page.locator("#welcome")).to_be_visible()
        page.reload()
        self.model.will_say(completion("")._replace(status=400), streamed("Well", rest := threading.Event()), "Yes.")
        self.addCleanup(rest.set)
        say(page, "Is it\u00ad safe?")
        expect(page.locator("#speaking-problem")).to_contain_text("400")
        self.inspect(page, "chat-failed")
        button(page, "Retry").click()
        expect(page.locator("#spoken")).to_have_text("Well")
        page.click("#hush")
        expect(page.locator(".unanswered")).to_have_count(2)
        button(page, "Retry").last.click()
        expect(page.locator(".reply")).to_be_in_viewport()
        self.assertEqual(
            self.model.requests[-1].body["messages"][1:], [{"role": "user", "content": "Is it\u00ad safe?"}]
        )
        page.click("#jump")
        expect(waiting(page)).to_contain_text("Delete it all?")

    def test_editing_a_note_keeps_its_soft_hyphen(self):
        self.ok("memory", "add", "Tee\u00adkanne")
        self.serve()
        page = self.open(viewport=DESKTOP)
        button(page, "Edit").click()
        page.get_by_label("The note").press("End")
        page.keyboard.type("n")
        button(page, "Go ahead").click()
        expect(page.locator("#panel-list")).to_contain_text("kannen")
        self.assertEqual(self.ok("memory", "--json").json["memory"], ["Tee\u00adkannen"])
