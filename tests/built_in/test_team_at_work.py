"""Agents under `serve` and `drive`: what triggers a model call, and chat."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from fake_model import USAGE, Http, Raw
from support import HeldReply, batch, posix_only, talk, wait_for
from team_support import TeamCase, delegate, done, held_command
from terminal_session import Terminal

from built_in.test_web_conversation import UiCase


def streamed(*pieces, ending=({"choices": [], "usage": USAGE}, "[DONE]")):
    """Return a streamed reply. Each piece is text to send, or an Event to wait for."""

    def act(handler):
        def send(data):
            handler.wfile.write(f"data: {data if isinstance(data, str) else json.dumps(data)}\r\n\r\n".encode())

        handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n: a comment\r\n\r\n")
        for piece in pieces:
            if isinstance(piece, str):
                send({"choices": [{"delta": {"content": piece}}]})
            else:
                piece.wait(20)
        for each in ending:
            send(each)

    return Raw(act)


class ServedCase(TeamCase, UiCase):
    def act(self, route, agent="main", **body):
        answer = self.request(f"/api/ui/{route}?{urlencode({'agent': agent})}", body)
        self.assertEqual(answer.status, 200, answer.data)

    def wait_until_idle(self):
        wait_for(lambda: not any(each.is_under_way for each in self.server.driver.by_agent.values()))

    def start(self, task, agent="main"):
        (start,) = (each for each in self.shown(agent=agent)["controls"] if each["label"] == "Start")
        self.act("press", agent, key=start["key"], text=task)
        self.wait_until_idle()

    def id_from(self, agent):
        return wait_for(lambda: self.bot(agent=agent).status()["pending"])["id"]

    def approve(self, agent):
        self.act("approve", id=self.id_from(agent))
        self.wait_until_idle()

    def press_in_a_panel(self, agent, label):
        rows = (row for panel in self.shown()["panels"] for row in panel["rows"] if row["agent"] == agent)
        self.act("press", key=next(each["key"] for row in rows for each in row["buttons"] if each["label"] == label))


class Served(ServedCase):
    def test_each_decision_triggers_one_call_and_workers_calls_run_in_parallel(self):
        both_are_asked = threading.Barrier(2)

        def once_both_are_asked(reply):
            both_are_asked.wait(20)
            return reply

        self.scripts["job"] = [batch(delegate("one", "bo"), delegate("two")), {"cmd": "wait"}, done()]
        self.scripts["one"] = [lambda _: once_both_are_asked(talk("plan")), done("first")]
        self.scripts["two"] = [lambda _: once_both_are_asked(done("second"))]
        self.serve()
        self.start("job", "ann")
        self.approve("ann")
        self.assertCountEqual(self.asked(), ["job", "one", "two"])
        self.assertCountEqual(
            [(each["from"], *each["for"]) for each in self.entries()[1:]], [("bo", "ann"), ("worker-1", "ann")]
        )
        for agent in ("worker-1", "ann", "bo", "bo", "ann"):
            self.approve(agent)
        self.assertEqual(self.asked()[3:], ["job", "one", "job"])
        self.assertEqual(self.tasks(), [(0, "ann", "done"), (1, "bo", "done"), (1, "worker-1", "done")])

    def test_the_main_agent_is_not_asked_again_after_its_wait(self):
        self.hand_out(delegate("one", "ann"), delegate("two", "bo"))
        self.proposes("ann", done())
        self.scripts["the job"] = [{"cmd": "wait"}] * 3
        self.model.requests.clear()
        self.serve()
        self.approve("ann")
        self.assertEqual(self.asked(), ["the job"])

    def test_a_restart_or_a_decision_elsewhere_makes_no_call_and_resume_does(self):
        self.hand_out(delegate("one"), delegate("two"))
        self.scripts.update({"one": [done()], "the job": [talk("plan")]})
        self.serve()
        self.assertEqual((self.shown()["thinking"], self.asked()), ([], ["the job"]))
        self.assertEqual(
            self.shown()["notices"], ["paused: worker-1, worker-2; press Resume, under \u201cDelegated work\u201d"]
        )
        self.press_in_a_panel("worker-1", "Resume")
        self.ok("approve", self.id_from("worker-1"))
        self.shown()  # the page's next poll must not start a call
        self.wait_until_idle()
        self.assertEqual(self.asked(), ["the job", "one"])

    def test_a_failing_call_stops_no_other_and_stop_cancels_a_call_in_flight(self):
        held = HeldReply(done())
        self.scripts.update(
            job=[batch(delegate("fails"), delegate("slow"), delegate("fine"))], slow=[held], fine=[done()]
        )
        self.serve()
        self.start("job")
        self.act("approve", id=self.id_from("main"))
        self.id_from("worker-3")
        wait_for(held.asked.is_set)
        self.assertIn("worker-1: the server refused", wait_for(lambda: self.shown()["other_problems"])[0])
        self.press_in_a_panel("main", "Stop")
        self.wait_until_idle()
        held.released.set()
        self.assertEqual((self.inbox(), {state for *_, state in self.tasks()}, len(self.asked())), ([], {"stopped"}, 4))

    def test_an_agents_question_is_answered_from_the_inbox(self):
        def answer(text):
            (control,) = (each for each in self.shown()["controls"] if each.get("is_typed"))
            self.assertEqual([each["waiting"] for each in self.shown()["tabs"]], [1, 1, 0])
            self.act("press", control["agent"], key=control["key"], text=text)
            self.wait_until_idle()
            self.assertIn(text, json.dumps(self.model.last))

        self.scripts["job"] = [talk("ask", "Which?"), batch(talk("plan"), talk("ask", "When?")), done()]
        self.serve()
        self.start("job", "ann")
        answer("The red one")
        self.approve("ann")
        answer("At noon")

    def test_only_a_controls_own_fields_come_from_the_browser(self):
        self.serve()
        (create,) = self.shown()["panels"][0]["rows"][-1]["buttons"]
        self.act("press", key=create["key"], values={"name": "cy", "about": "Counts.", "action": "remove"})
        self.assertIn("cy: Counts.", self.ok("agents").out)
        self.assertEqual(self.get("view", agent="../cy").status, 400)


class Chat(ServedCase):
    def test_it_streams_has_the_agents_memory_but_no_commands_and_continues_until_new(self):
        self.ok("memory", "add", "likes tea", "--agent", "ann")
        self.model.will_say(streamed("Hel", "lo\x1b[2J"), "in one piece")
        self.assertEqual(self.ok("chat", "Hi", "--agent", "ann").out, "Hello\\u001b[2J\n")
        self.assertEqual(self.ok("chat", "Again", "--agent", "ann").out, "in one piece\n")
        system, *talked = (message["content"] for message in self.model.last["messages"])
        self.assertEqual(
            (talked, "likes tea" in system, "cmd" in system), (["Hi", "Hello\x1b[2J", "Again"], True, False)
        )
        self.assertEqual((self.status()["tokens"]["total"], self.inbox()), (220, []))
        self.model.will_say("new")
        self.assertEqual(self.ok("chat", "Hi", "--new", "--agent", "ann", "--json").json["reply"], "new")
        self.assertEqual(len(self.model.last["messages"]), 2)

    def test_a_server_may_reject_stream_options_and_a_key_that_comes_in_pieces_is_masked(self):
        key = "sk-a-key-that-comes-in-two-pieces"
        self.model.will_say(
            Http(422, {"error": "stream_options: extra inputs"}), streamed(f"is {key[:9]}", key[9:], " s")
        )
        self.assertEqual(self.ok("chat", "Hi", MIRROR_API_KEY=key).out, "is [key] s\n")

    def test_a_stream_that_breaks_off_is_an_error_and_its_usage_still_counts(self):
        for ending, words in (((), "broke off"), ([{"error": {"message": "overloaded"}}], "overloaded")):
            self.model.will_say(streamed("half", ending=ending))
            self.assert_fails(self.cli("chat", "More"), 1, words)
        self.model.will_say(streamed("half", ending=[{"usage": USAGE}]))
        self.assertEqual(self.cli("chat", "More", "--json").json["tokens"]["total"], 110)

    def test_on_the_page_it_shows_as_it_comes_while_the_agents_item_runs(self):
        slow, started, released = held_command()
        self.serve()
        bot, rest = self.bot(agent="ann", commands=[slow]), threading.Event()
        with ThreadPoolExecutor() as pool:
            approving = pool.submit(bot.approve, bot.offer({"cmd": "slow"})["pending"]["id"])
            wait_for(started.is_set)
            self.model.will_say(streamed("Hel", rest, "lo"))
            (chat,) = (each for each in self.shown(agent="ann", task="chat")["controls"] if each["place"] == "box")
            self.act("press", "ann", key=chat["key"], text="Hi")
            wait_for(lambda: self.shown(agent="ann", task="chat")["speaking"] == "Hel")
            rest.set()
            wait_for(lambda: self.shown(agent="ann", task="chat")["speaking"] is None)
            self.assertEqual((bot.status()["tokens"]["total"], bool(bot.status()["running"])), (110, True))
            released.set()
        self.assertEqual(approving.result()["last"]["outcome"], "done")


@posix_only
class Driven(TeamCase):
    def start(self, *arguments):
        return Terminal(self, *arguments, program="tests/quick_keys.py")

    def test_a_job_is_split_and_every_item_is_decided_in_one_terminal(self):
        self.scripts.update(job=[delegate("part", "bo"), done()], part=[talk("ask", "Which?"), done("the red one")])
        self.ok("task", "job")
        terminal = self.start("drive")

        def approve(words):
            terminal.expect(words)
            terminal.play(("[q]uit", "a"))

        approve("delegate to bo")
        approve("from bo, for main")
        terminal.play(("your answer: ", "red\n"))
        approve("the red")
        terminal.expect("the task is done")
        self.assertEqual((terminal.exit_code(), self.asked()), (0, ["job", "part", "part", "job"]))

    def test_a_card_warns_of_a_done_that_leaves_workers_behind(self):
        self.hand_out(delegate("part", "bo"), parent="ann")
        self.proposes("ann", done())
        terminal = self.start("drive")
        terminal.expect("[q]uit")
        self.assertIn("WARNING: it closes its task without waiting for 1", terminal.screen)

    def test_the_main_agents_done_has_no_card_but_the_same_warning(self):
        self.hand_out(delegate("part", "bo"))
        self.proposes("main", done())
        self.start("drive").expect("WARNING: it closes its task without waiting for 1")

    def test_a_workers_question_that_was_passed_over_is_not_put_again(self):
        self.hand_out(delegate("part", "bo"))
        self.does("bo", talk("ask", "Which?"))
        self.proposes("bo", talk("plan", "First."))
        self.scripts["part"] = [talk("plan", "Second.")]
        self.start("drive").play(("[q]uit", "a"), ("plan: Second.", ""))

    def test_a_new_model_is_for_every_agent(self):
        self.hand_out(delegate("part", "bo"))
        self.proposes("bo", talk("plan", "First."))
        self.scripts["part"] = [talk("plan", "Second.")]
        terminal = self.start("drive").play(("[q]uit", "/"), ("> ", "model other\n"), ("the model is other", ""))
        terminal.play(("[q]uit", "a"), ("plan: Second.", ""))
        self.assertEqual(self.model.last["model"], "other")

    def test_s_follows_up_on_a_workers_finished_task(self):
        self.hand_out(delegate("part", "bo"))
        self.does("bo", done())
        self.scripts["part"] = [talk("plan", "Again.")]
        terminal = self.start("drive", "--agent", "bo").play(("s follows up on it", ""), ("[q]uit", "s"))
        terminal.play(("say (", "Shorter.\n"), ("plan: Again.", ""))
        self.assertEqual(self.model.last_view["from_person"], [{"says": "Shorter."}])

    def test_calls_stay_struck_out_while_those_of_another_item_are_struck_out(self):
        for name in ("ann", "bo"):
            self.ok("task", name, "--agent", name)
            self.proposes(name, batch(talk("remember", "kept"), talk("remember", "struck")))
        strike_and_go_to_the_next = ("[q]uit", "x"), ("goes back): ", "2\n"), ("[q]uit", "n")
        self.start("drive").play(*strike_and_go_to_the_next * 2, ("from ann", ""), ("[q]uit", "a"), ("approved", ""))
        self.assertEqual(self.ok("memory", "--agent", "ann", "--json").json["memory"], ["kept"])

    def test_resuming_the_persons_own_stopped_task_opens_the_conversation(self):
        self.ok("task", "the job")
        self.ok("tasks", "stop", id := self.ok("tasks", "--json").json["tasks"][0]["id"])
        self.start("tasks", "resume", id).expect("/help lists")
        self.assertEqual(self.tasks(), [(0, "main", "paused")])
