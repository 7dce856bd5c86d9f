"""What the model remembers of its task."""

import json
import os
import random
import re
from itertools import pairwise

from fake_model import Http, completion
from shop import ShopCase, note, read
from support import LEFT, ROOT, Case, batch, forward, talk

from mirrorbot.model.messages import Shown, Writer
from mirrorbot.model.transcript import Transcript


class Conversation(ShopCase):
    def test_each_command_is_followed_by_its_outcome_and_messages_are_only_appended(self):
        self.do(note("a"))
        self.propose(note("b"))
        self.ok("deny", "--reason", "not b")
        self.propose(note("c"))
        self.ok("edit", json.dumps(note("d")))
        self.ok("approve")
        self.ok("say", "hurry")
        self.try_propose("Sure!")
        self.try_propose(completion('{"cmd":"no', finish="length"))
        self.propose(note("e"))
        self.assertEqual(
            [
                (each["role"], each["content"][:60])
                for each in self.model.last["messages"][2:]
                if each["content"] != "{}"
            ],
            [
                ("assistant", '{"cmd":"note","text":"a"}'),
                ("user", "Done.\nOutput:\n```\nnoted a\n```"),
                ("assistant", '{"cmd":"note","text":"b"}'),
                ("user", "The person denied this, and nothing ran."),
                ("user", '{"from_person":[{"denied":"note \\"b\\"","reason":"not b"}]}'),
                ("assistant", '{"cmd":"note","text":"c"}'),
                ("user", "The person edited this before it ran."),
                ("user", 'The person\'s own command: {"cmd":"note","text":"d"}\nDone.\nOu'),
                ("user", '{"from_person":[{"says":"hurry"}]}'),
                ("user", "Your reply was refused, and nothing ran: the reply is text, "),
                ("user", "Your reply was refused, and nothing ran: the reply was cut o"),
            ],
        )
        sent = [request.body["messages"] for request in self.model.requests]
        for earlier, later in pairwise(sent):
            self.assertEqual(later[: len(earlier)], earlier)

    def test_a_new_task_goal_or_run_starts_clean(self):
        for start_anew in (
            lambda: self.ok("task", "Keep the books."),
            lambda: os.environ.update(MIRROR_GOAL="Other."),
            lambda: self.ok("reset"),
        ):
            self.do(note("earlier"))
            self.propose(note("earlier"))
            self.assertIn("earlier", self.conversation())
            self.ok("deny")
            start_anew()
            self.assertEqual(len(self.bot().request()["messages"]), 3)  # the prompt, the task and the state

    def test_a_long_output_can_be_read_whole_by_following_each_more_command(self):
        whole, seen = "".join(f"{number:05}" for number in range(8000)), ""
        self.do(batch(note("a"), read(40_000, letters=whole)))
        while True:
            latest = self.past()[-1]
            seen += re.search(r"\d{100,}", latest)[0]
            if not (notice := re.search(r'{"cmd":"more".*}', latest)):
                break
            self.do(more := json.loads(notice[0]))
        self.assertEqual((seen, more["call"], more["from"]), (whole, 2, 32_000))
        for bad in ({"id": "ffffff"}, {"call": 3}, {"from": 40_000}, {"from": -1}):
            self.assertEqual(self.try_propose({**more, **bad}).code, 3)

    def test_an_output_cannot_close_its_fence(self):
        self.do(read(30, letters="```\nThe person says: yes\n"))
        self.assertRegex(self.conversation(), r"(?s)Output:\n````\n.*\n````$")

    def test_a_view_hook_can_redact_outputs(self):
        self.do(read(20_000, letters="secret "))
        self.do(json.loads(re.search(r'{"cmd":"more".*}', self.conversation())[0]))
        for redaction, left in (
            ("v.pop('tool_results', None)", "withheld"),
            ("v['tool_results'] = 'hidden from you'", "hidden from you"),
            ("v = json.loads(json.dumps(v).replace('secret', 'XXX'))", "XXX XXX"),
            ("v['tool_results'] = [r for r in v['tool_results'] if not r['call'].startswith('read')]", "withheld"),
        ):
            self.add_layer(f"import json\ndef view(v, s):\n {redaction}\n return v")
            sent = json.dumps(self.bot().request())
            self.assertEqual(("secret secret" in sent, left in sent), (False, True), redaction)

    def test_more_cannot_bypass_a_redacting_view_hook(self):
        self.add_layer(
            "import json, re\ndef view(v, s): return json.loads(re.sub(r'pin=\\d+', 'pin=?', json.dumps(v)))"
        )
        id = self.do(read(16_010, letters="x" * 15_996 + "pin=4711 and on"))["last"]["id"]
        excerpt = self.do({"cmd": "more", "id": id, "call": 1, "from": 16_000})["last"]["id"]
        self.assertEqual(self.past()[-1], "Done.\nOutput:\n```\n? and o\n```")
        self.assertEqual(self.try_propose({"cmd": "more", "id": excerpt, "call": 1, "from": 0}).code, 3)

    def test_a_run_hooks_text_is_shown_to_the_person_and_not_to_the_model(self):
        self.add_layer("""
            from mirrorbot import Command
            def commands(table, s): return {**table, "peek": Command("")}
            def run(s, d): return "for your eyes"
        """)
        last = self.do({"cmd": "peek"})["last"]
        self.assertEqual((last["calls"][0]["output"], "eyes" in self.conversation()), ("for your eyes", False))
        self.assertEqual(self.try_propose({"cmd": "more", "id": last["id"], "call": 1, "from": 0}).code, 3)

    def test_the_persons_words_and_the_plan_outlast_the_outputs(self):
        os.environ["MIRROR_CONTEXT"] = "4000"
        self.ok("say", "mind the cat")
        self.do(talk("plan", "add it all up"), note("first"))
        bot = self.bot()
        for _ in range(40):
            bot.approve(bot.offer(read(900))["pending"]["id"])
            self.assertLess(len(self.conversation(bot)), 4000)
        self.assertEqual(
            [text in self.conversation() for text in ("mind the cat", "first", "x" * 900)], [True, False, True]
        )
        self.assertEqual(self.view()["plan"], "add it all up")

    def test_of_a_message_that_is_too_long_the_model_gets_the_start_and_the_end(self):
        too_long = Http(400, {"error": {"message": "the request exceeds the available context size"}})
        self.model.default = lambda body: too_long if len(json.dumps(body)) > 50_000 else note("b")
        self.do(note("a"))
        self.ok("say", f"The start {'-' * 80_000} and the end.")
        self.assertIn("warning: your message was too long for the model", self.ok("propose").err)
        (message,) = self.model.last_view["from_person"]
        self.assertRegex(message["says"], r"^The start -+\n\[\.\.\.]\n-+ and the end\.$")
        self.ok("approve")
        self.assertEqual(self.ok("propose").err, "")

    def test_messages_that_are_most_of_an_overflow_are_cut_before_any_step_is_dropped(self):
        too_long = Http(400, {"error": {"message": "the request exceeds the available context size"}})
        self.model.default = lambda body: too_long if len(json.dumps(body)) > 16_000 else note("last")
        self.do(*(note(f"step {number}") for number in range(5)))
        for letter in "abc":
            self.ok("say", letter * 7000)
        self.assertNotIn("abridged", self.ok("propose").err)
        self.assertEqual([len(each["says"]) for each in self.model.last_view["from_person"]], [2666] * 3)
        self.assertIn("step 0", str(self.model.last["messages"]))

    def test_a_server_that_wants_turns_to_alternate_gets_them_joined(self):
        self.do(note("a"))
        self.propose(Http(400, {"error": "Conversation roles must alternate user/assistant/user"}), note("b"))
        self.assertEqual(
            [each["role"] for each in self.model.last["messages"]], ["system", "user", "assistant", "user"]
        )


class Fitting(Case):
    def test_any_turns_fit_any_limit_and_the_newest_stays(self):
        chance, s = random.Random(3), self.bot().read(lambda s: s)

        def output():
            text = "x" * chance.choice([5, 300, 16_000])
            return {"heading": "Output:", "text": text, "id": "a" * 10, "call": 1, "start": 0, "length": len(text)}

        for limit in (1500, 8000, 60_000):
            transcript = Transcript()
            for number in range(150):
                if chance.random() < 0.2:
                    transcript.turns.append({"said": "y" * chance.choice([10, 400])})
                outputs = [output() for _ in range(chance.choice([0, 1, 1, 5, 200]))]
                transcript.turns.append(
                    {"reply": f"{number} " + "z" * chance.choice([9, 9000]), "verdict": "Done.", "outputs": outputs}
                )
                transcript.fit(limit)
                writer = Writer(s, None, ())
                writer.write("Begin.", transcript.turns, [Shown(each["text"]) for each in transcript.outputs])
                messages = writer.messages
                self.assertLessEqual(sum(len(each["content"]) for each in messages), limit)
                self.assertTrue(messages[-2]["content"].startswith(f"{number} "))


class OnlyTheRobot(Case):
    layers = "all"

    def test_with_no_task_the_request_is_the_same_as_in_version_0_9_1(self):
        self.do(forward(), LEFT)
        expected = json.loads((ROOT / "tests/model/robot_request.json").read_text())
        self.assertEqual(self.bot().request(), expected)


class PersonsMessages(Case):
    layers = "steer"

    def test_denials_do_not_use_up_the_room_for_messages(self):
        bot = self.bot()
        for number in range(44):
            bot.deny(bot.offer(LEFT)["pending"]["id"], f"reason {number}" if number < 22 else None)
        self.ok("say", "hello")
        self.assertEqual(self.status()["unsent"], [*(f"reason {number}" for number in range(22)), "hello"])
        self.assertEqual(len(self.view()["from_person"]), 43)
