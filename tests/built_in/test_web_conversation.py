"""What the page is given to draw, and what its buttons do. tests/live has the same in a browser."""

import base64
import json
import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock
from urllib.parse import urlencode

from fake_model import Http, completion
from fake_providers import PNG
from folder_support import edit, move, read, snapshot, write
from support import LEFT, ROOT, TOUR, HeldReply, batch, forward, posix_only, talk, wait_for
from web_support import WebCase

from bot import ALL_LAYERS
from layers.web import alerts
from mirrorbot import Driver


class UiCase(WebCase):
    def setUp(self):
        super().setUp()
        self.patch(mock.patch("layers.web.page.SHARED_FOR", 0))
        self.patch(mock.patch("layers.web.actions.ANSWER_SECONDS", 60))

    def get(self, route, **query):
        return self.request(f"/api/ui/{route}?{urlencode(query, doseq=True)}")

    def post(self, route, **body):
        """Post to a route, and wait for any model call that this starts to end."""
        answer = self.request(f"/api/ui/{route}", body)
        wait_for(lambda: not self.server.asking.is_under_way)
        return answer

    def shown(self, **query):
        return self.get("view", **query).json["view"]

    def entries(self):
        names = [each["name"] for each in self.shown()["thread"]]
        found = self.get("entries", name=names).json["entries"]
        return [each.get("content", found[each["name"]]) for each in self.shown()["thread"]]

    def story(self):
        """Return the conversation in brief: each item's state, and each other entry's label and text."""
        return [each.get("state") or f"{each['label']}: {each['text']}" for each in self.entries()]

    def control(self, label):
        return next(each for each in self.shown()["controls"] if each["label"] == label)

    def press(self, label, text=""):
        answer = self.post("press", key=self.control(label)["key"], text=text)
        self.assertEqual(answer.status, 200, answer.data)
        return answer.json

    def decide(self, route, **more):
        answer = self.post(route, id=self.status()["pending"]["id"], **more)
        self.assertEqual(answer.status, 200, answer.data)


class Flow(UiCase):
    def test_each_decision_or_message_leads_to_one_call_and_all_of_it_outlasts_the_server(self):
        self.serve()
        self.model.will_say(talk("plan"), "no JSON", talk("ask"), LEFT, talk("done"), talk("give_up"))
        self.press("Start", "Go.")
        self.decide("approve")
        self.assertEqual(len(self.model.requests), 2)  # with the robot, a refused reply is not asked for again
        self.post("ask")
        self.press("Answer", "Left.")
        self.assertIsNone(self.shown()["outdated"])
        self.press("Send", "Slowly.")
        self.assertEqual(self.shown()["outdated"], self.status()["pending"]["id"])
        self.decide("deny", reason="No.")
        self.assertEqual((len(self.model.requests), self.shown()["can_ask"]), (5, False))
        self.press("Follow up", "More.")
        self.serve()
        story = self.story()
        self.assertRegex(story.pop(2), "reply was refused: .*JSON")
        self.assertEqual(
            story,
            ["Task: Go.", "done", "done", "You: Left.", "You: Slowly.", "denied", "done", "You: More.", "done"],
        )

    def test_the_model_is_not_asked_at_the_goal_or_while_its_question_is_open(self):
        self.serve()
        self.do(*TOUR[:-1])
        self.propose(TOUR[-1])
        self.decide("approve")
        self.assertTrue(self.shown()["needs_new_run"])
        self.ok("task", "Go.")
        self.propose(talk("ask"))
        self.decide("approve")
        self.assertEqual(len(self.model.requests), len(TOUR) + 1)

    def test_the_documented_api_routes_do_not_call_the_model(self):
        self.serve()
        self.assertEqual(self.request("/api/task", {"text": "Go."}).status, 200)
        self.assertEqual(self.request("/api/approve", {"id": self.propose(LEFT)["id"]}).status, 200)
        self.assertEqual((self.server.asking.is_under_way, len(self.model.requests)), (False, 1))

    def test_thinking_shows_and_can_be_cancelled(self):
        self.serve()
        self.model.will_say(held := HeldReply(LEFT))
        self.addCleanup(held.released.set)
        for _ in range(2):
            self.request("/api/ui/ask", {})
        held.asked.wait(20)
        self.assertEqual(self.shown()["asking"], "grok-4.3")
        self.post("cancel")
        self.assertIn("cancelled", self.shown()["problem"])
        self.assertEqual((self.status()["pending"], len(self.model.requests)), (None, 1))

    def test_a_task_given_while_the_model_thinks_gets_its_own_call(self):
        self.serve()
        self.model.will_say(held := HeldReply(LEFT), forward(2))
        self.request("/api/ui/ask", {})
        held.asked.wait(20)
        self.request("/api/ui/press", {"key": self.control("Start")["key"], "text": "Go."})
        held.released.set()
        self.assertEqual(wait_for(lambda: self.status()["pending"])["command"], forward(2))

    def test_an_outage_and_a_spent_budget_are_said_in_the_pages_words(self):
        os.environ["MIRROR_BUDGET"] = "500"
        self.serve()
        self.model.will_say(Http(401, b""), completion(LEFT, {"prompt_tokens": 100, "completion_tokens": 400}))
        self.post("ask")
        self.assertIn("401", self.shown()["problem"])
        self.post("ask")
        self.assertRegex(self.shown()["notices"][0], "is spent.*\u201cNew run\u201d$")
        self.decide("approve")
        self.assertEqual([self.shown()[key] for key in ("can_ask", "needs_new_run")], [False, True])
        self.post("reset")
        self.assertEqual((self.shown()["can_ask"], self.story()), (True, ["done", "New run: "]))

    def test_an_answer_goes_only_to_the_question_that_was_seen(self):
        self.add_layer("def cli(): return [('answer', '', {}, print)]")
        self.serve()
        self.ok("task", "Go.")
        self.do(talk("ask", "Keep the logs?"))
        first = self.control("Answer")["key"]
        self.do(talk("ask", "Delete the backups?"))
        self.assertEqual(self.post("press", key=first, text="yes").status, 409)
        self.assertEqual((self.post("ask").status, len(self.model.requests)), (409, 2))

    def test_an_open_question_stays_with_its_own_card_after_a_later_item(self):
        self.serve()
        self.ok("task", "Go.")
        question = self.do(talk("ask", "Keep the logs?"))["last"]["id"]
        bot = self.bot()
        bot.approve(bot.offer(LEFT)["pending"]["id"])
        (answer,) = (each for each in Driver.turn_of(bot).offers if each.control.label == "Answer")
        self.assertEqual(answer.control.about, question)

    def test_the_model_is_not_asked_after_a_halt(self):
        self.add_layer("""
            import os, time
            def after_run(s, d, before):
                open(s.settings.home + "/running", "w").close()
                while os.path.exists(s.settings.home + "/running"): time.sleep(0.005)
        """)
        self.serve()
        with ThreadPoolExecutor() as pool:
            approving = pool.submit(self.post, "approve", id=self.propose(LEFT)["id"])
            wait_for((self.home / "running").exists)
            self.post("halt")
            (self.home / "running").unlink()
        self.assertEqual((approving.result().status, len(self.model.requests)), (200, 1))

    def test_a_stale_control_does_nothing(self):
        self.serve()
        unconfirmed = self.control("Start")["key"]
        self.ok("task", "First.")
        self.assertEqual(self.post("press", key=unconfirmed, text="Second.").status, 409)
        self.assertIn("First.", self.control("Start as a new task")["confirm"])
        self.assertEqual(self.status()["task"]["text"], "First.")


class Cards(UiCase):
    def test_a_halted_batch_is_not_shown_as_done(self):
        self.add_layer("def after_run(s, d, before): s.store.halt()")
        self.serve()
        self.ok("task", "Go.")
        self.propose(batch(LEFT, LEFT))
        self.decide("approve")
        last = self.entries()[-1]
        self.assertEqual((last["state"], last["tally"]), ("stopped", "1 of 2 calls done, 1 not run"))
        self.assertEqual(len(self.model.requests), 1)

    def test_a_move_that_fails_shows_why_and_the_model_is_not_asked(self):
        for hook in ("step(s, d): s.outside();", "step(s, d): s.outside()\ndef after_run(s, d, before):"):
            self.add_layer(f"def {hook} raise Failed('too hot')")
            self.serve()
            self.propose(LEFT)
            self.decide("approve")
            last = self.entries()[-1]
            self.assertEqual((last["state"], last["error"] + last["calls"][0]["output"]), ("failed", "too hot"))
        self.assertEqual(len(self.model.requests), 2)

    def test_all_that_a_layer_says_of_an_item_is_shown_with_the_api_key_masked(self):
        os.environ["XAI_API_KEY"] = "xai-0123456789"
        self.add_layer("""
            from mirrorbot import Control, Verb
            def hold(item, s): s.tell("wet floor"); return item
            def after_deny(s, d, reason): s.tell("noted")
            def cli(): return [Verb("v", "", {}, print, controls=lambda s: [Control("xai-0123456789")])]
            def status(info, s):
                if item := info["pending"]:
                    info.update(notice=item["id"] + " is risky", pending={**item, "text": "costs 5"})
                return info
        """)
        self.serve()
        id = self.propose(LEFT)["id"]
        self.assertEqual(
            (self.shown()["notices"], self.control("[key]")["place"]), ([f"{id} is risky", "costs 5"], "menu")
        )
        self.ok("deny")
        self.assertEqual([self.entries()[0][key] for key in ("remarks", "told")], ["wet floor", "noted"])

    def test_decisions_that_an_old_version_only_logged_are_shown(self):
        shutil.copytree(ROOT / "tests/homes/v0.9.1", self.home, dirs_exist_ok=True)
        self.serve()
        self.assertRegex(self.story()[1], "^approved, .*: right$")

    def test_an_expired_item_says_so(self):
        self.serve()
        self.propose(LEFT, MIRROR_TTL="100")
        before = self.shown()["thread"]
        with mock.patch("time.time", return_value=time.time() + 101):
            self.assertNotEqual(self.shown()["thread"], before)
        self.assertIn("expired", self.entries()[0]["obstacle"])

    def test_what_a_hook_adds_to_a_batchs_text_is_shown(self):
        self.add_layer(
            'def hold(item, s): return item if s.in_batch else {**item, "text": item["text"] + "\\ncosts 5"}'
        )
        self.serve()
        self.ok("task", "Go.")
        self.propose(batch(LEFT, LEFT, why="Turn."))
        self.assertEqual(self.entries()[-1]["remarks"], "why, in the model's words: Turn.\ncosts 5")

    def test_an_unchanged_poll_is_small_and_a_changed_one_does_not_grow(self):
        self.serve()
        self.ok("task", "Go.")
        for number in range(44):
            self.bot().update(lambda s, number=number: s.add_to_conversation("You", f"t{number}"))
        first = self.get("view").json
        self.assertEqual((len(first["view"]["thread"]), first["view"]["has_earlier"]), (30, True))
        self.assertLess(len(self.get("view", since=first["version"]).data), 100)
        self.assertEqual(len(self.shown(count=60)["thread"]), 45)

    def test_a_bad_query_is_refused_and_an_unknown_entry_is_null(self):
        self.serve()
        self.ok("task", "Go.")
        for route, query in (("view", {"count": "-1"}), ("output", {"call": "x"}), ("scene", {"skip": "a"})):
            self.assertEqual(self.get(route, **query).status, 400)
        self.assertEqual(self.get("entries", name="../state.json").json["entries"], {"../state.json": None})
        self.assertEqual(self.get("entries", name="note-x").json["entries"], {"note-x": None})

    def test_a_damaged_database_is_named(self):
        self.serve()
        self.ok("task", "Go.")
        self.database.write_text("{" * 200)
        self.assertIn("mirror.db is damaged", self.shown()["failure"])


@posix_only
class InAFolder(UiCase):
    def setUp(self):
        super().setUp()
        self.use_a_workspace({"a.txt": "x" * 5000, "b.png": b"\xff\1"})
        self.ok("task", "Go.")
        self.serve()

    def test_results_stay_beside_a_large_write_and_a_failure_goes_to_the_model(self):
        self.do(read("a.txt"), write("big.txt", "line\n" * 12_000))
        self.propose(read("b.png"))
        self.model.will_say(talk("give_up"))
        self.decide("approve")
        self.assertEqual(self.story(), ["Task: Go.", "done", "done", "failed", "done"])
        self.assertTrue(self.entries()[1]["calls"][0]["is_cut"])
        self.assertEqual(self.get("output", name=self.shown()["thread"][1]["name"]).json["output"], "x" * 5000)
        self.assertIsNone(self.shown()["scene"])

    def test_approving_the_start_of_a_draft_sets_it_going(self):
        self.model.will_say(write("b"), talk("done"))
        self.press("Start as a draft", "Do it")
        self.decide("approve")
        self.assertIn("create b", self.status()["pending"]["text"])
        self.decide("approve")
        self.assertEqual(((self.work / "b").read_text(), len(self.model.requests)), ("new\n", 2))

    def test_starting_a_draft_warns_of_the_item_that_waits(self):
        self.propose(write("b"))
        self.assertEqual(
            self.control("Start as a draft")["confirm"],
            "This leaves the open task \u201cGo.\u201d. \u201cwrite b\u201d, which waits, will not run.",
        )

    def test_undo_takes_the_place_of_a_waiting_item(self):
        self.do(move("a.txt", "c.txt"))
        self.propose(talk("done"))
        self.assertIn("which is waiting", self.control("Undo")["confirm"])
        moved = (self.work / "c.txt").rename(self.work / "away")
        self.assertEqual(self.post("press", key=self.control("Undo")["key"]).status, 409)
        self.assertEqual(self.status()["pending"]["command"], talk("done"))
        moved.rename(self.work / "c.txt")
        self.press("Undo")
        self.decide("approve")
        self.assertEqual(((self.work / "a.txt").exists(), len(self.model.requests)), (True, 2))
        labels = [each["label"] for each in self.shown()["controls"]]
        self.assertIn("Redo", labels)
        self.assertEqual([label for label in labels if "Undo" in label], [])


@posix_only
class Tasks(UiCase):
    def setUp(self):
        super().setUp()
        self.use_a_workspace({"a": "one\n"})
        self.before = snapshot(self.work)
        self.first = self.begin("First")
        self.serve()

    def begin(self, text):
        self.ok("task", text)
        return self.bot().read(lambda s: s.task_id)

    def press_in(self, task, label, **more):
        key = next(each["key"] for each in self.shown(task=task)["controls"] if each["label"] == label)
        return self.post("press", key=key, task=task, **more)

    def test_each_task_has_its_own_entries_and_the_pending_item_is_in_the_current_one(self):
        self.do(write("b"), talk("done"))
        self.begin("Second")
        self.propose(write("c"))
        earlier = self.shown(task=self.first)
        self.assertEqual(
            (len(earlier["thread"]), earlier["waiting"], self.story()), (3, 1, ["Task: Second", "pending"])
        )
        rows = self.get("task_list").json["rows"]
        self.assertEqual(
            [row["facts"] for row in rows], [["waits for you", "110 tokens"], ["done", "1 file", "220 tokens"]]
        )
        self.assertEqual(self.shown(task="nope")["failure"], "there is no such task")

    def test_an_undo_takes_back_what_builds_on_it_and_nothing_else(self):
        self.do(read("a"), edit("a", "one", "two"), talk("done"))
        self.begin("Second")
        self.do(write("other"), move("a", "dir/a"), move("dir", "box"))
        self.assertEqual(self.press_in(self.first, "Undo the whole task").status, 200)
        self.assertIn("also takes back 2 later items", self.status()["pending"]["text"])
        self.decide("approve")
        (self.work / "other").unlink()
        self.assertEqual(snapshot(self.work), self.before)
        remarks = self.shown(task=self.first)["remarks"]
        self.assertEqual(
            [each["heading"] or each["text"] for each in remarks], ["Undone", "Undoes", "Undoes", "Undoes"]
        )

    def test_an_agents_item_is_undone_from_the_inbox_while_another_of_its_items_waits(self):
        self.ok("agents", "create", "ann")
        ann = self.bot(agent="ann")
        ann.approve(ann.offer(write("b"))["pending"]["id"])
        ann.offer(write("c"))
        self.press("Undo")
        self.post("approve", id=ann.status()["pending"]["id"])
        self.assertEqual(snapshot(self.work), self.before)

    def test_an_agents_open_question_stays_in_the_inbox_when_a_new_task_begins(self):
        self.ok("agents", "create", "ann")
        ann = self.bot(agent="ann")
        ann.call("task", text="Tidy up.")
        ann.approve(id := ann.offer(batch(write("b"), talk("ask")))["pending"]["id"])
        self.begin("Second")
        self.assertEqual((self.shown()["waiting"], self.story()), (1, ["Task: Second", "done"]))
        self.assertEqual((self.entries()[1]["id"], self.control("Answer")["place"]), (id, id))
        ann.call("say", text="Yes.")
        self.assertEqual((self.shown()["waiting"], self.story()), (0, ["Task: Second"]))

    def test_comments_follow_an_approval_also_when_that_ends_the_task(self):
        self.propose(batch(write("b"), talk("done")))
        self.model.will_say(talk("done"))
        self.decide("approve", comments="On b: why?")
        self.assertIn("On b: why?", self.model.requests[-1].data.decode())

    def test_a_slow_approval_is_answered_early_and_its_error_is_not_lost(self):
        self.add_layer("""
            import os, time
            def recheck(s, item):
                while not os.path.exists(s.settings.home + "/go"): time.sleep(0.005)
                return "too late"
        """)
        self.serve()
        id = self.propose(write("b"))["id"]
        with mock.patch("layers.web.actions.ANSWER_SECONDS", 0):
            self.decide("approve")
        wait_for(lambda: id in self.shown()["progress"])
        (self.home / "go").touch()
        self.assertIn("too late", wait_for(lambda: self.shown()["alerts"])[0]["text"])

    def attach(self, label, **files):
        given = [{"name": name, "base64": base64.b64encode(data).decode()} for name, data in files.items()]
        return self.press_in("", label, text="Look", files=given)

    def test_attachments_reach_the_model_through_the_view_hooks_with_the_api_key_masked(self):
        os.environ["XAI_API_KEY"] = "xai-0123456789"
        self.add_layer("""
            def view(v, s):
                for each in v.get("tool_results", ()): each["result"] = each["result"].replace("hush", "***")
                return v
        """)
        self.serve()
        for label in ("Send", "Start as a new task"):
            self.model.will_say(talk("plan"))
            self.attach(
                label, text="caf\u00e9 hush xai-0123456789\r\n".encode("utf-16"), long=b"x" * 20_000, picture=PNG
            )
            told = str(self.model.requests[-1].body["messages"])
            self.assertRegex(told, r"caf\u00e9 \*\*\* \[key\].*4000 more characters; read on.*data:image/png")
            self.assertEqual(told.count("data:image/png"), 1)
        self.assertNotIn(b"xai-0123456789", self.database.read_bytes())

    def test_a_file_that_cannot_be_read_stops_the_whole_message(self):
        for data, cause in (
            (b"\x7fELF\0\0", "is not a text"),
            (b"caf\xe9", "line 1: not UTF-8"),
            (PNG + b" " * 4_000_000, "3.75"),
        ):
            self.assertRegex(
                self.attach("Send", good=b"fine", bad=data).json["error"], f'"bad" cannot be attached.*{cause}'
            )
        self.assertIn("at most 10", self.attach("Send", **{f"f{n}": b"" for n in range(11)}).json["error"])
        self.assertEqual((self.story(), self.model.requests), (["Task: First"], []))

    def test_the_model_can_be_changed_in_mid_task(self):
        self.assertEqual(
            [self.post("use_model", name=name).status for name in ("two words", "", "other")], [400, 400, 200]
        )
        self.model.will_say(talk("done"))
        self.press("Send", "Go on")
        self.assertEqual((self.shown()["model"], self.model.requests[-1].body["model"]), ("other", "other"))


class UsersLayers(UiCase):
    def test_a_verb_is_on_the_page_only_if_it_asks_to_be(self):
        self.add_layer("""
            from mirrorbot import Control, Verb
            def to_all(s): return [Control("Greet", {"who": "all"})]
            def cli():
                return [
                    Verb("greet", "", {}, lambda bot, who: f"hello {who}", controls=to_all),
                    Verb("secret", "", {}, print),
                    Verb("broken", "", {}, print, controls=lambda s: ["a label"]),
                ]
        """)
        self.serve()
        self.press("Greet", "not an argument")
        self.assertEqual(self.story(), ["Greet: hello all"])
        self.assertIn("layer mine: the controls of verb broken", self.shown()["notices"][0])
        for path in ("/api/greet", "/api/secret", "/api/ui/secret", "/api/ui/run"):
            self.assertEqual(self.request(path, {}).status, 404)

    def test_a_remedy_names_a_button_and_a_layers_own_words_stay(self):
        self.add_layer("def check(s, d): return 'Wait until `status` says charged' if d['cmd'] == 'right' else None")
        self.serve()
        self.assertEqual(
            self.post("offer", command=talk("plan")).json["error"], "plan needs a task; write one in the box"
        )
        self.assertIn("until `status` says", self.post("offer", command={"cmd": "right"}).json["error"])
        self.assertIn("`task TEXT`", self.try_propose(talk("plan")).err)
        self.assertEqual(self.story()[-1], "The model's reply was refused: plan needs a task; write one in the box")

    def test_the_web_layers_code_names_no_other_layer_or_verb(self):
        others = {*ALL_LAYERS, *self.bot().verbs()} - {"web", "serve", "halt", "batch", "task", "edit", "diff"}
        sources = list((ROOT / "layers/web").glob("**/*.[pj][ys]"))
        self.assertEqual({path.suffix for path in sources}, {".py", ".js"})
        for path in sources:
            if path.name in ("api.py", "remedies.py"):  # their tables name routes and remedies, and need no layer
                continue
            quoted = re.findall(r"""["']([\w-]+)["']""", path.read_text(encoding="utf-8"))
            self.assertEqual(others & {*quoted}, set(), path)


class Alerts(UiCase):
    def test_warnings_and_a_failed_halt_stay_until_dismissed(self):
        self.add_layer("def after_deny(s, d, reason): s.warn('look out')")
        self.serve()
        self.propose(LEFT)
        self.decide("deny")
        halt = self.post("halt").json["alert"]
        self.assertEqual([each["kind"] for each in self.shown()["alerts"]], ["not-halted", "warning"])
        self.post("dismiss", id=halt["id"])
        self.assertEqual([each["text"] for each in self.shown()["alerts"]], ["look out"])

    def test_no_number_of_warnings_pushes_a_halt_out(self):
        shown = alerts.Alerts()
        shown.about_a_halt("failed", alerts.NOT_HALTED)
        for number in range(50):
            shown.warn(f"warning{number}")
        self.assertEqual((shown.listed()[0]["text"], len(shown.listed())), ("failed", 1 + alerts.MOST_WARNINGS))

    def test_a_notice_goes_when_it_is_stale_but_a_failed_halt_does_not(self):
        shown = alerts.Alerts()
        shown.warn("old")
        first = shown.about_a_halt("halting", alerts.HALTING)
        second = shown.about_a_halt("halting", alerts.HALTING)
        shown.about_a_halt("failed", alerts.NOT_HALTED, instead_of=second)
        shown.about_a_halt("acknowledged", alerts.HALTED, instead_of=first)
        with mock.patch("time.time", return_value=time.time() + alerts.STALE_SECONDS + 1):
            self.assertEqual([each["text"] for each in shown.listed()], ["failed", "old"])
            shown.after_any_act()
            shown.after_an_approval()
        self.assertEqual([each["text"] for each in shown.listed()], ["failed"])
        shown.about_a_halt("acknowledged", alerts.HALTED)
        shown.after_an_approval()
        self.assertEqual(shown.listed(), [])


class Editing(UiCase):
    layers = "all"

    def test_a_flow_of_file_changes_can_be_edited_and_its_undo_cannot(self):
        os.environ["MIRROR_WORKSPACE"] = str(self.write("work/a", "").parent)
        self.write("home/flows/job.json", json.dumps({"format": 1, "calls": [write("b", "new")]}))
        self.ok("flow", "run", "job", "--execute")
        self.serve()
        self.assertTrue(self.entries()[-1]["is_editable"])
        self.ok("approve")
        self.ok("undo")
        self.assertFalse(self.entries()[-1]["is_editable"])
