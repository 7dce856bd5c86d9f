"""The steer layer: messages, edits and tasks."""

import json
import os

from fake_model import USAGE, Http
from support import LEFT, RIGHT, Case, HeldReply, batch, forward, posix_only, talk
from terminal_session import Terminal


class Messages(Case):
    layers = "steer"

    def test_a_denial_and_a_message_arrive_once(self):
        self.propose(forward(3))
        self.ok("deny", "--reason", "turn first")
        self.ok("say", "mind the cat")
        self.propose(LEFT)
        expected = [{"denied": "forward 3", "reason": "turn first"}, {"says": "mind the cat"}]
        self.assertEqual(self.model.last_view["from_person"], expected)
        self.ok("deny")
        self.do(RIGHT)
        self.assertEqual(self.model.last_view["from_person"], [{"denied": "left"}])
        self.assertNotIn("from_person", self.view())

    def test_a_message_stays_unsent_until_a_request_that_carried_it_is_answered(self):
        self.ok("say", "first")
        for failure in (Http(401, b""), Http(200, {"error": "died", "usage": USAGE})):
            self.assertEqual(self.try_propose(failure).code, 1)
        self.assertEqual(self.view()["from_person"], [{"says": "first"}])
        bot = self.bot()
        self.propose(lambda body: (bot.call("say", text="meanwhile"), LEFT)[1])
        self.assertEqual(self.status()["unsent"], ["meanwhile"])
        self.ok("reset")
        self.ok("say", "old run")
        self.try_propose(lambda body: (bot.reset(), bot.call("say", text="new run"), LEFT)[2])
        self.assertEqual(self.status()["unsent"], ["new run"])

    def test_a_reason_that_was_given_without_the_layer_never_reaches_the_model(self):
        os.environ["MIRROR_LAYERS"] = "none"
        self.propose(LEFT)
        self.ok("deny", "--reason", "secret")
        self.propose(LEFT, MIRROR_LAYERS="steer")
        self.assertNotIn(b"secret", self.model.requests[-1].data)

    @posix_only
    def test_during_a_model_call_slash_clear_must_wait_but_a_path_is_sent_as_a_message(self):
        self.model.will_say(held := HeldReply(LEFT))
        self.addCleanup(held.released.set)
        terminal = Terminal(self, "drive", program="tests/quick_keys.py")
        terminal.play(("Esc interrupts", "/clear\n"), ("/clear has to wait", "/drafts/a.txt is stale\n"))
        terminal.expect("the model gets that")
        self.assertEqual(self.status()["unsent"], ["/drafts/a.txt is stale"])

    def test_messages_are_limited_in_length_and_number(self):
        for text in (" ", "x" * 100_001):
            self.assert_fails(self.cli("say", text), 2, "1 to 100,000")
        self.assertEqual([self.cli("say", "hi").code for _ in range(21)], [0] * 20 + [2])

    def test_an_edit_is_checked_and_replaces_the_pending_item(self):
        self.assert_fails(self.cli("edit", json.dumps(LEFT)), 4, "nothing pending")
        old = self.propose(forward(3))
        for bad in ("{cmd:left}", json.dumps(forward(4)), '{"cmd":"zigzag"}', json.dumps(talk("done"))):
            self.assertEqual((self.cli("edit", bad).code, self.status()["pending"]), (3, old))
        new = self.ok("edit", json.dumps(LEFT), "--json").json["pending"]
        self.assertEqual((self.events("proposed")[-1]["by"], self.pose()), ("person", (0, 0, "N")))
        self.assertEqual((self.cli("approve", old["id"]).code, self.cli("edit", "{}", "--id", old["id"]).code), (4, 4))
        self.ok("approve", new["id"])
        self.assertEqual((self.pose(), len(self.model.requests)), ((0, 0, "W"), 1))


class Tasks(Case):
    layers = "functions,hidden_grid,token_budget,stuck_fix,batch,steer"

    def test_without_a_task_the_request_is_unchanged_and_the_layers_commands_are_refused(self):
        self.try_propose("x", MIRROR_LAYERS=self.layers.removesuffix(",steer"))
        self.assert_fails(self.try_propose(talk("done")), 3, "needs a task")
        self.assertEqual(self.try_propose({"cmd": "plan"}).code, 3)
        self.assertEqual([request.data for request in self.model.requests], [self.model.requests[0].data] * 3)

    def test_a_task_from_plan_to_done(self):
        self.ok("task", "Fetch the post")
        self.do(talk("plan", "go north"), talk("ask", "which box?"), talk("ask", "which box?"), forward(3))
        self.assertTrue(self.model.last_prompt.endswith("Task: Fetch the post"))
        self.assertIn("plan: go north\nquestion: which box?", self.ok("status").out)
        self.ok("say", "the red one")
        self.propose(talk("done"))
        self.assertEqual(self.model.last_view["plan"], "go north")
        self.assertRegex(self.conversation(), r'"n":3}\nDone. Now at \(0, 2\) facing N.\n.*"says":"the red one"')
        self.assertIsNone(self.status()["task"]["outcome"])
        task = self.ok("approve", "--json").json["task"]
        self.assertEqual((task["text"], task["outcome"]), ("Fetch the post", "done"))
        self.propose(LEFT)
        self.assertNotRegex(self.model.last_prompt, "post|give_up")

    def test_mirror_goal_overrides_the_task(self):
        self.assertIn("MIRROR_GOAL", self.ok("task", "Spin", MIRROR_GOAL="Rest").out)
        self.propose(LEFT, MIRROR_GOAL="Rest")
        self.assertEqual(self.model.last_prompt[-4:], "Rest")

    def test_answer_approves_a_lone_question_and_replies(self):
        self.ok("task", "Fetch")
        self.assert_fails(self.cli("answer", "red"), 4, "no question")
        for other in (LEFT, batch(LEFT, talk("ask"))):
            item = self.propose(other)
            self.assert_fails(self.cli("answer", "red"), 4, "not just a question")
            self.ok("deny", item["id"])
        item = self.propose(talk("ask", "which box?"))
        self.assertEqual([self.cli("answer", *words).code for words in ([" "], ["red", "--id", "000000"])], [2, 4])
        info = self.ok("answer", "red", "--id", item["id"], "--json").json
        self.assertEqual((info["pending"], info["question"], info["unsent"]), (None, None, ["red"]))

    def test_a_follow_up_reopens_a_finished_task_with_its_plan_and_its_past(self):
        self.assert_fails(self.cli("say", "more", "--reopen"), 2, "no task")
        self.ok("task", "Fetch")
        self.do(talk("plan", "go north"), talk("done", "x" * 20_000))
        self.assertEqual((self.status()["plan"], self.conversation()), (None, ""))
        self.assertIsNone(self.ok("say", "and the paper", "--reopen", "--json").json["task"]["outcome"])
        self.assertEqual(self.view()["plan"], "go north")
        self.assertIn('{"cmd":"done"', self.conversation())

    def test_a_new_task_withdraws_the_previous_tasks_item_and_says_so(self):
        self.ok("task", "one")
        id = self.propose(talk("give_up"))["id"]
        self.assertIn(f"withdrew {id}", self.ok("task", "two").out)
        self.assert_fails(self.cli("approve", id), 4, "withdrawn", "a new task has begun")
        self.assertEqual((self.status()["task"]["outcome"], len(self.events("withdrawn"))), (None, 1))
        self.ok("task", "--clear")
        self.assertIsNone(self.status()["task"])

    def test_the_hidden_world_stays_hidden(self):
        self.assertIn("wall", self.ok("task", "Reach a wall").err)
        self.assertIn("corner", self.ok("say", "try a corner").err)
        self.do(talk("plan", "follow the border\n\x1b[2J"), forward(3))
        self.propose(talk("ask", "is it 3x3?"))
        self.ok("deny")
        self.assertEqual(self.try_propose({"cmd": "hug_the_edge"}).code, 3)
        self.do(batch(forward(3), RIGHT, why="nine cells, then a boundary"))
        self.assertNotRegex(json.dumps(self.bot().request()), "border|3x3|blocked|edge|nine|boundar")
        self.assertIn("follow the border\\n\\u001b[2J", self.ok("status").out)
