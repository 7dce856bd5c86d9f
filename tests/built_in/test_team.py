"""Agents, their memory and delegation, with each model call made by hand. See also test_team_at_work.py."""

import contextlib
import json
import os
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from folder_support import read, write
from support import LEFT, RIGHT, Case, HeldReply, batch, forward, posix_only, talk, wait_for
from team_support import TeamCase, delegate, done, held_command

from layers.workspace import changing
from mirrorbot import BadInput, Broken, GateClosed, Refused

WAIT = {"cmd": "wait"}


def remember(text):
    return talk("remember", text)


def forget(number):
    return {"cmd": "forget", "number": number}


class WithNoAgents(Case):
    layers = "all"

    def test_the_request_and_the_home_are_unchanged(self):
        self.ok("task", "Go")
        others = ",".join(name for name in self.bot().layers if name != "team")
        self.assertEqual(self.bot().request(), self.bot(env={**os.environ, "MIRROR_LAYERS": others}).request())
        self.do(forward())
        self.ok("reset")
        self.assertFalse((self.home / "mirror-agents").exists())
        self.assert_fails(self.try_propose(remember("x")), 3, "is not a command")

    def test_a_users_own_agent_flag_stays_theirs(self):
        self.add_layer('def cli():\n    return "hello", "", {"--agent": {}}, lambda bot, agent: f"hello {agent}"')
        self.assertEqual(self.ok("hello", "--agent", "smith").out, "hello smith\n")


class Agents(TeamCase):
    def test_each_has_its_own_task_and_is_told_about_the_others(self):
        self.assertEqual(self.ok("agents").out, "ann: Plans the work.\nbo: Writes well.\n")
        self.ok("task", "--agent", "ann", "Plan")
        self.assertEqual((self.status()["task"], self.bot(agent="ann").status()["task"]["text"]), (None, "Plan"))
        self.assertRegex(self.sent_to("ann"), 'You are ann. Plans the work.\nAgent bo: "Writes well."')

    def test_a_bad_or_taken_name_is_refused(self):
        for name in ("ANN", "main", "worker-7", "../up", "a b", "", ".x", "x" * 33):
            with self.subTest(name):
                self.assert_fails(self.cli("agents", "create", name), 2)

    def test_the_agent_flag_needs_an_agent_that_exists_and_the_team_layer(self):
        self.assertRaises(BadInput, self.bot, agent="nobody")
        self.assert_fails(self.cli("status", "--agent", "anne"), 2, "no agent", "ann")
        self.assert_fails(self.cli("status", "--agent", "../mirror-agents/ann"), 2, "no agent")
        self.assert_fails(self.cli("status", "--agent"), 2, "needs a name")
        self.assert_fails(self.cli("status", "--agent", "ann", MIRROR_LAYERS="steer"), 2, "the team layer")

    def test_removing_says_what_would_be_lost_and_its_parent_is_told(self):
        self.ok("memory", "add", "a fact", "--agent", "bo")
        self.hand_out(delegate("write", "bo"))
        with mock.patch("sys.stdin") as stdin:
            stdin.isatty.return_value = False
            self.assert_fails(self.cli("agents", "remove", "bo"), 2, "memory (1 note)", "task (write)", "--yes")
            stdin.isatty.return_value, stdin.readline.return_value = True, "\n"
            self.assertEqual(self.cli("agents", "remove", "bo").code, 4)
            stdin.readline.return_value = "y\n"
            self.ok("agents", "remove", "bo")
        self.assertIn('bo no longer has the task "write"', self.sent_to("main"))
        self.ok("agents", "create", "bo")
        self.assertEqual(
            (self.tasks()[1], self.ok("memory", "--agent", "bo", "--json").json["memory"]), ((1, "bo", "dropped"), [])
        )

    def test_a_reply_cannot_bring_a_removed_agent_back(self):
        self.ok("task", "Plan", "--agent", "ann")
        self.assertTrue((self.home / "mirror-agents/ann").exists())
        self.model.will_say(held := HeldReply(done()))
        with ThreadPoolExecutor() as pool:
            asking = pool.submit(self.bot(agent="ann").propose)
            wait_for(held.asked.is_set)
            self.bot().call("agents", action="remove", name="ann", yes=True)
            held.released.set()
            self.assertRaises(Broken, asking.result)
        self.assertFalse((self.home / "mirror-agents/ann").exists())

    def test_one_inbox_says_who_asks_and_for_whom_and_an_id_is_found_anywhere(self):
        self.hand_out(delegate("plan", "ann"))
        self.does("ann", delegate("write", "bo"))
        id = self.proposes("bo", talk("plan", "first this"))
        self.assertEqual(self.ok("inbox").out, f"{id} from bo, for ann, for main: plan: first this\n")
        self.assertIn("from bo, for ann", self.ok("show", id).out)
        self.assert_fails(self.cli("approve"), 4, "`inbox` lists 1")
        self.assert_fails(self.cli("approve", id, "--agent", "ann"), 4)
        self.ok("deny", id[:6], "--reason", "no plans")
        self.assertIn("no plans", self.sent_to("bo"))
        self.assertIn("proposed by bo", self.ok("log", id).out)
        self.assert_fails(self.cli("approve", id), 4, "it was denied")


class ByTheIdOfAnotherAgentsItem(TeamCase):
    def setUp(self):
        super().setUp()
        self.ok("task", "mine")
        self.ok("task", "hers", "--agent", "ann")

    def unsent(self):
        return {name: self.bot(agent=name).status()["unsent"] for name in ("main", "ann")}

    def waiting(self):
        return [each["id"] for each in self.inbox()]

    def test_an_answer_goes_to_that_agent(self):
        self.ok("answer", "yes", "--id", self.proposes("ann", talk("ask")))
        self.assertEqual((self.unsent(), self.waiting()), ({"main": [], "ann": ["yes"]}, []))

    def test_an_answer_leaves_the_main_agents_question_waiting(self):
        mine = self.proposes("main", talk("ask", "Delete the backups?"))
        self.ok("answer", "yes", "--id", self.proposes("ann", talk("ask", "In English?")))
        self.assertEqual((self.unsent(), self.waiting()), ({"main": [], "ann": ["yes"]}, [mine]))

    def test_an_answer_approves_nothing_but_a_question(self):
        mine, hers = self.proposes("main", talk("ask")), self.proposes("ann", remember("x"))
        self.assert_fails(self.cli("answer", "no", "--id", hers), 4, f"{hers} is not just a question")
        self.assertCountEqual(self.waiting(), [mine, hers])

    def test_an_edit_replaces_that_item(self):
        self.ok("edit", json.dumps(remember("better")), "--id", self.proposes("ann", remember("x")))
        self.assertEqual(self.bot(agent="ann").status()["pending"]["command"], remember("better"))


class Memory(TeamCase):
    def notes(self):
        return self.ok("memory", "--agent", "ann", "--json").json["memory"]

    def test_it_changes_only_with_approval_outlasts_a_reset_and_is_private(self):
        self.ok("deny", self.proposes("ann", remember("planted")))
        self.does("ann", remember("likes\n2. tea"))
        self.ok("reset", "--agent", "ann")
        self.assertIn("Your memory:\n1. likes 2. tea", self.sent_to("ann"))
        self.hand_out(delegate("write", "bo"), delegate("count"), parent="ann")
        for other in ("main", "bo", "worker-1"):
            self.assertNotIn("likes", self.sent_to(other))
        self.assertIn("has no memory", self.refusal("worker-1", remember("x")))

    def test_the_main_agents_notes_outlast_the_last_other_agent(self):
        self.ok("memory", "add", "Prices are in euros.")
        for name in ("ann", "bo"):
            self.ok("agents", "remove", name, "--yes")
        self.ok("task", "the job")
        self.assertIn("Your memory:\n1. Prices are in euros.", self.sent_to("main"))

    def test_in_a_batch_the_numbers_are_those_that_were_shown(self):
        for note in "abc":
            self.ok("memory", "add", note, "--agent", "ann")
        self.ok("task", "Tidy", "--agent", "ann")
        self.does("ann", batch(forget(1), forget(2), remember("d")))
        self.assertEqual(self.notes(), ["c", "d"])
        id = self.proposes("ann", forget(1))
        self.ok("memory", "edit", "1", "the", "person's", "--agent", "ann")
        self.assert_fails(self.cli("approve", id), 4, "has been changed")
        self.ok("memory", "forget", "2", "--agent", "ann")
        self.assertEqual(self.notes(), ["the person's"])

    def test_bad_arguments_to_the_verb_are_refused(self):
        self.ok("memory", "add", "the only note", "--agent", "ann")
        for words in (["forget", "2"], ["forget"], ["edit", "x", "y"], ["add", " "]):
            self.assert_fails(self.cli("memory", *words, "--agent", "ann"), 2)

    def test_when_it_is_full_the_model_is_told_and_nothing_is_dropped(self):
        self.ok("task", "Learn", "--agent", "ann")
        self.does("ann", batch(*(remember(f"fact {number}") for number in range(50))))
        self.assertIn("the memory is full", self.refusal("ann", remember("one more")))
        self.assertRegex(self.sent_to("ann"), "(?s)Your memory, which is full.*refused.*the memory is full")
        id = self.proposes("ann", batch(forget(1), remember("one more")))
        self.assert_fails(self.cli("approve", id, "--skip", "1"), 4, "the memory is full")
        self.assertEqual((len(self.notes()), self.notes()[0]), (50, "fact 0"))


class Delegating(TeamCase):
    def test_a_workers_report_reaches_the_parent_once_as_an_output(self):
        report = self.hand_out(delegate("write", "bo"), delegate("count"))
        self.assertTrue(report["resting"])
        self.assertIn("paused: bo, worker-1; go on with", self.ok("inbox").out)
        self.assertEqual(
            self.tasks(),
            [(0, "main", "waits for its workers"), *((1, name, "paused") for name in ("bo", "worker-1"))],
        )
        self.does("worker-1", done("seven ``` geese"))
        self.assertNotIn("resting", self.status())
        self.does("main", talk("plan"))
        self.assertEqual(self.sent_to("main").count("````\nseven ``` geese\n````"), 1)
        self.assertEqual(self.view()["at_work"], {"bo": "write"})
        self.ok("say", "count again", "--reopen", "--agent", "worker-1")
        self.does("worker-1", talk("give_up", "they flew off"))
        self.assertRegex(self.sent_to("main"), "(?s)seven.*worker-1 has given up.*they flew off")
        self.assertEqual(len(self.model.requests), 4)

    def test_the_parent_can_read_the_rest_of_a_long_report(self):
        id = self.hand_out(delegate("write", "bo"))["last"]["id"]
        self.does("bo", done("x" * 16_000 + "the end"))
        self.does("main", more := {"cmd": "more", "id": id, "call": 1, "from": 16_000})
        self.assertRegex(self.sent_to("main"), f"(?s){json.dumps(more, separators=(',', ':'))}.*the end")

    def test_a_second_report_leaves_the_first_as_it_was(self):
        id = self.hand_out(delegate("write", "bo"))["last"]["id"]
        self.does("bo", done("x" * 16_000 + "first end"))
        self.ok("say", "again", "--reopen", "--agent", "bo")
        self.does("bo", done("y" * 16_000 + "second end"))
        sent = self.sent_to("main")
        self.assertEqual([sent.count(f"\n{letter * 16_000}\n") for letter in "xy"], [1, 1])
        starts = map(int, re.findall(r'"from":(\d+)', sent))
        rests = [self.does("main", {"cmd": "more", "id": id, "call": 1, "from": start}) for start in starts]
        self.assertEqual(
            [each["last"]["calls"][0]["output"].split("\n")[0] for each in rests], ["first end", "second end"]
        )

    def test_a_report_outlasts_a_reset_of_its_worker(self):
        self.hand_out(delegate("write", "bo"))
        self.does("bo", done("the text"))
        self.ok("reset", "--agent", "bo")
        self.assertEqual((self.tasks()[1], self.sent_to("main").count("the text")), ((1, "bo", "done"), 1))

    def test_a_circle_a_busy_agent_and_the_limits_are_refused(self):
        self.hand_out(delegate("plan", "ann"))
        self.does("ann", delegate("write", "bo"))
        for parent, command, words in (
            ("bo", delegate("x", "ann"), "a circle"),
            ("bo", delegate("x", "main"), "a circle"),
            ("bo", delegate("x", "bo"), "a circle"),
            ("main", delegate("x", "bo"), "busy"),
            ("main", delegate("x", "cy"), "no agent"),
            ("main", batch(*[delegate("x")] * 7), "at most 8"),
        ):
            self.assertIn(words, self.refusal(parent, command))
        self.does("bo", delegate("count"))
        self.assertIn("3 deep", self.refusal("worker-1", delegate("x")))
        self.assertIn("nothing to wait for", self.refusal("worker-1", WAIT))

    def test_two_parents_cannot_have_one_agent(self):
        for parent in ("main", "ann"):
            self.ok("task", "the job", "--agent", parent)
        first, second = (self.proposes(parent, delegate("write", "bo")) for parent in ("main", "ann"))
        self.ok("approve", first)
        self.assert_fails(self.cli("approve", second), 4, "bo is busy")

    def test_a_wait_is_withdrawn_when_a_worker_finishes_and_an_early_done_gets_a_warning(self):
        self.hand_out(delegate("write", "bo"), delegate("count"))
        self.proposes("main", WAIT)
        self.does("bo", done())
        self.assertEqual((self.inbox(), len(self.events("withdrawn"))), ([], 1))
        self.model.will_say(done())
        self.assertIn("WARNING: it closes its task without waiting for 1", self.ok("propose").out)

    def test_stopping_withdraws_the_items_of_the_whole_branch_and_resuming_continues_it(self):
        self.hand_out(delegate("plan", "ann"), delegate("other"))
        self.does("ann", delegate("write", "bo"))
        stopped, kept = self.proposes("bo", done()), self.proposes("worker-1", done())
        self.assertEqual(self.ok("tasks", "stop", "ann").out, "stopped ann, bo\n")
        self.assertEqual([each["id"] for each in self.inbox()], [kept])
        self.assert_fails(self.cli("approve", stopped), 4, "withdrawn")
        self.assert_fails(self.cli("propose", "--agent", "bo"), 2, "is over")
        self.assertIn("ann was stopped", self.sent_to("main"))
        self.assert_fails(self.cli("tasks", "resume", "bo"), 4, "ann, who gave that task, is stopped too")
        self.ok("tasks", "resume", self.ok("tasks", "--json").json["tasks"][1]["id"])
        self.does("bo", done("the text"))
        self.does("ann", done("the plan"))
        self.assertEqual([self.sent_to("main").count(words) for words in ("the text", "the plan")], [0, 1])
        self.assert_fails(self.cli("tasks", "stop", "ann"), 4, "over already")
        self.assert_fails(self.cli("tasks", "stop", "ffffff"), 2, "names no task")

    def test_an_unsent_message_stays_with_a_stopped_task(self):
        self.ok("task", "first")
        self.ok("say", "not the ledger")
        self.ok("tasks", "stop", "main")
        self.assertIn(
            'your message stays with the task before, unsent: "not the ledger"', self.ok("task", "second").out
        )
        self.assertEqual(self.sent_to("main").count("not the ledger"), 0)
        self.ok("tasks", "resume", self.ok("tasks", "--json").json["tasks"][0]["id"])
        self.assertEqual(self.sent_to("main").count("The person says: not the ledger"), 1)

    def test_a_new_task_for_a_stopped_worker_leaves_its_parents_wait_pending(self):
        self.hand_out(delegate("write", "bo"), delegate("count"), parent="ann")
        self.ok("tasks", "stop", "bo")
        id = self.proposes("ann", {"cmd": "wait"})
        self.ok("task", "another", "--agent", "bo")
        self.assertEqual([item["id"] for item in self.inbox()], [id])

    def test_a_parents_new_task_or_reset_stops_its_workers(self):
        for worker, ending in (("worker-1", ("task", "another")), ("worker-2", ("reset",))):
            self.hand_out(delegate("count"))
            self.proposes(worker, done())
            self.ok(*ending)
            self.assertEqual((self.inbox(), "resting" in self.status()), ([], False))

    def test_a_parent_is_told_if_a_resumed_worker_is_lost(self):
        self.hand_out(delegate("write", "bo"))
        for verb in ("stop", "resume"):
            self.ok("tasks", verb, "bo")
        self.assertTrue(self.does("main", WAIT)["resting"])
        self.ok("reset", "--agent", "bo")
        self.assertEqual(self.tasks(), [(0, "main", "paused"), (1, "bo", "dropped")])

    def test_a_workers_item_is_refused_if_the_mcp_config_has_changed_since_it_was_delegated(self):
        os.environ["MIRROR_LAYERS"] += ",tools"
        self.hand_out(delegate("count"))
        id = self.proposes("worker-1", done())
        self.write(self.home / "mcp.json", '{"mcpServers": {"fs": {"command": "false"}}}')
        self.assert_fails(self.cli("approve", id), 4, "whose MCP config was another")

    def test_a_worker_gets_its_task_and_not_the_goal(self):
        os.environ["MIRROR_GOAL"] = "the whole"
        self.does("main", delegate("a part"))
        self.does("worker-1", done("the answer"))
        self.assertEqual(self.asked(), ["the whole", "a part"])
        self.assertIn("the answer", self.sent_to("main"))

    def test_a_new_flag_for_the_parent_reaches_its_workers(self):
        self.ok("task", "the job", "--model", "first")
        self.does("main", delegate("part", "bo"))
        self.ok("say", "Go on.", "--model", "second")
        self.assertEqual((self.bot().model, self.bot(agent="bo").model), ("second", "second"))

    def test_only_the_latest_finished_workers_are_kept(self):
        self.patch(mock.patch("layers.team.agents.WORKERS_KEPT", 1))
        self.hand_out(delegate("open"))
        for number in range(2, 6):
            self.does("main", delegate("count"))
            self.does(f"worker-{number}", done())
        codes = [self.cli("status", "--agent", f"worker-{number}").code for number in range(1, 6)]
        self.assertEqual(codes, [0, 2, 2, 0, 0])


class WhatIsShared(TeamCase):
    def test_all_agents_spend_from_one_budget(self):
        self.hand_out(delegate("write", "bo"), delegate("count"))
        self.does("bo", done())
        self.ok("agents", "remove", "bo", "--yes")
        self.model.will_say("Hello")
        self.ok("chat", "Hi", "--agent", "ann")
        self.ok("reset", "--agent", "ann")
        os.environ["MIRROR_BUDGET"] = "300"
        for command in (("propose",), ("propose", "--agent", "worker-1"), ("chat", "Hi", "--agent", "ann")):
            self.assert_fails(self.cli(*command), 3, "330 of 300")
        self.ok("reset")
        self.assertEqual(self.bot(agent="ann").status()["tokens"]["total"], 0)

    def test_a_call_in_flight_in_another_process_counts_against_the_budget(self):
        os.environ["MIRROR_BUDGET"] = "3000"
        self.model.will_say(held := HeldReply("Hello"), "Hello")
        first = self.spawn("chat", "word " * 1500, "--agent", "ann")
        wait_for(held.asked.is_set)
        self.assert_fails(self.cli("chat", "word " * 1500, "--agent", "bo"), 3, "for calls in flight")
        first.kill()
        first.wait()
        held.released.set()
        self.ok("chat", "word " * 1500, "--agent", "bo")

    def test_the_lock_of_an_agent_named_reserved_is_not_taken_for_a_call_in_flight(self):
        self.ok("agents", "create", "reserved")
        self.ok("task", "Plan", "--agent", "reserved")
        os.environ["MIRROR_BUDGET"] = "50k"
        self.assertEqual(self.does("reserved", done())["task"]["outcome"], "done")

    def test_all_agents_move_one_robot(self):
        os.environ.update(MIRROR_ROBOT="on", MIRROR_LAYERS="hidden_grid,team")
        stale = self.proposes("main", forward(1))
        self.does("ann", forward(1))
        self.does("bo", RIGHT)
        self.assert_fails(self.cli("approve", stale), 4, "the robot has moved")
        self.ok("deny")
        self.does("main", forward(1))
        self.ok("reset", "--agent", "ann")
        self.ok("agents", "remove", "bo", "--yes")
        info = self.bot(agent="ann").status()
        self.assertEqual((info["position"], info["heading"], info["visited"]), ([1, 1], "E", [[0, 0], [0, 1], [1, 1]]))
        self.ok("reset")
        self.assertEqual(self.bot(agent="ann").status()["visited"], [[0, 0]])

    def test_a_move_whose_outcome_is_unknown_blocks_other_agents_moves_and_nothing_else(self):
        os.environ["MIRROR_ROBOT"] = "on"
        self.add_layer('def step(s, d):\n    s.outside()\n    if d["cmd"] == "forward":\n        raise OSError("cut")')
        doubt, waiting = self.proposes("ann", forward(1)), self.proposes("bo", LEFT)
        self.assert_fails(self.cli("approve", doubt), 5, f"--id {doubt}")
        self.assert_fails(self.cli("approve", waiting), 4, f"{doubt} of ann")
        self.does("main", remember("other work"))
        self.assert_fails(self.cli("agents", "remove", "ann", "--yes"), 4, "cannot be removed yet")
        self.ok("resolve", "ran", "--id", doubt)
        self.assertEqual(self.pose(), (0, 1, "N"))
        self.ok("agents", "remove", "ann", "--yes")
        self.assertEqual(self.pose(), (0, 1, "N"))

    def test_a_move_during_another_agents_model_call_drops_its_reply_only_if_that_moves_too(self):
        def after_a_turn(reply):
            bot.approve(bot.offer(LEFT)["pending"]["id"])
            return reply

        os.environ["MIRROR_ROBOT"] = "on"
        bot = self.bot(agent="ann")
        self.model.will_say(lambda _: after_a_turn(forward()), lambda _: after_a_turn(remember("x")))
        self.assert_fails(self.cli("propose", "--agent", "bo"), 4, "the pose changed")
        self.ok("propose", "--agent", "bo")

    def test_halt_ends_any_agents_batch(self):
        slow, started, released = held_command()
        bot = self.bot(agent="ann", commands=[slow])
        id = bot.offer(batch({"cmd": "slow"}, {"cmd": "slow"}))["pending"]["id"]
        with ThreadPoolExecutor() as pool:
            running = pool.submit(bot.approve, id)
            wait_for(started.is_set)
            self.ok("halt", "--agent", "bo")
            released.set()
            self.assertIn("halted before call 2", str(running.exception()))

    def test_a_worker_cannot_use_a_gated_function_that_its_parent_lacked(self):
        def refund() -> str:
            "Pays."
            return "paid"

        self.hand_out(delegate("count"))
        self.model.will_say({"cmd": "refund"})
        with self.assertRaisesRegex(Refused, "gave you the task lacks it"):
            self.bot(agent="worker-1", commands=[refund]).propose()


@posix_only
class InAFolder(TeamCase):
    def setUp(self):
        super().setUp()
        self.work = self.write("work/a.txt", "old\n").parent
        self.host = f"127.0.0.1:{self.model.server_port}"
        os.environ.update(MIRROR_WORKSPACE=str(self.work), MIRROR_FETCH=self.host)
        self.hand_out(delegate("one"), delegate("two"))

    def test_of_two_changes_to_one_file_the_second_is_stale_even_at_the_same_instant(self):
        def slowly(*arguments):
            """Give the other approval time to get this far too, which the lock must prevent."""
            with contextlib.suppress(threading.BrokenBarrierError):
                both_are_past_their_checks.wait(0.3)
            return run(*arguments)

        run, both_are_past_their_checks, bot = changing.run, threading.Barrier(2), self.bot()
        self.patch(mock.patch.object(changing, "run", slowly))
        ids = [self.proposes(name, write("a.txt", name)) for name in ("worker-1", "worker-2")]
        with ThreadPoolExecutor() as pool:
            errors = [each.exception() for each in [pool.submit(bot.approve, id) for id in ids]]
        self.assertCountEqual(map(type, errors), [type(None), GateClosed])
        winner = errors.index(None)
        self.assertEqual((self.work / "a.txt").read_text(), f"worker-{winner + 1}")
        self.ok("deny", ids[1 - winner])
        self.ok("approve", self.ok("undo", ids[winner], "--json").json["pending"]["id"])
        self.assertEqual((self.work / "a.txt").read_text(), "old\n")

    def test_a_worker_never_has_more_rights_than_its_parent_had(self):
        (elsewhere := self.folder / "elsewhere").mkdir()
        id = self.proposes("worker-1", read("a.txt"))
        self.addCleanup((other := socket.create_server(("127.0.0.1", 0))).close)
        two_hosts = f"{self.host},127.0.0.1:{other.getsockname()[1]}"
        for name, value in (("RUN", "python3"), ("FETCH", two_hosts), ("WORKSPACE", str(elsewhere))):
            wider = {f"MIRROR_{name}": value}
            self.assert_fails(self.cli("propose", "--agent", "worker-2", **wider), 2, "more rights than its parent")
            self.assert_fails(self.cli("approve", id, **wider), 4)
        self.ok("approve", id, MIRROR_FETCH="none")
        os.environ["MIRROR_ROBOT"] = "on"
        self.assertIn('"forward" is not a command', self.refusal("worker-2", forward()))

    def test_agents_that_were_made_in_a_folder_go_with_it_when_it_becomes_a_workspace(self):
        del os.environ["MIRROR_HOME"], os.environ["MIRROR_WORKSPACE"]
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.work)
        self.make_the_team()
        self.ok("memory", "add", "a fact", "--agent", "ann")
        self.model.will_say("Hello", done())
        self.ok("chat", "Hi", "--agent", "ann")
        self.assert_fails(self.cli("prompt", "Hi", MIRROR_BUDGET="100"), 3, "110 of 100")
        self.ok("do", "Look", "--agent", "ann")
        self.assertEqual(("a fact" in self.model.last_prompt, (self.work / "mirror-agents").exists()), (True, False))

    def test_a_home_inside_the_folder_keeps_its_memories_from_other_agents(self):
        self.home = self.work / "home"
        os.environ["MIRROR_HOME"] = str(self.home)
        self.make_the_team()
        self.ok("task", "Look", "--agent", "bo")
        for command in (read("home/mirror-agents/ann/state.json"), write("home/mirror-agents/ann/agent.json", "")):
            self.assertIn("Mirror Bot's home", self.refusal("bo", command))
