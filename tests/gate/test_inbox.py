"""The inbox, MIRROR_NOTIFY, and a program's gated functions."""

import asyncio
import enum
import os
import shlex
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cost_support import CostCase
from support import LEFT, Case, posix_only, wait_for
from terminal_session import Terminal

from mirrorbot import BadInput, Failed, GateClosed, OutcomeUnknown, Refused


class Speed(enum.Enum):
    FAST = "fast"


class GatedFunctionCase(Case):
    layers = "all"

    def setUp(self):
        super().setUp()
        self.pool, self.ran = ThreadPoolExecutor(), []
        self.addCleanup(self.pool.shutdown)
        self.program = self.bot()

        def refund(order: str, cents: int = 5, speed: Speed | None = None) -> tuple:
            """Refund part of an order."""
            self.ran.append((order, threading.get_ident()))
            if order in ("declined", "bug"):
                raise (Failed if order == "declined" else KeyError)(order)
            return order, cents, speed

        self.refund = self.program.gate(refund)

    def waiting(self, count=1):
        """Wait until the inbox holds exactly this many items, and return their IDs."""
        return wait_for(lambda: len(ids := [each["id"] for each in self.bot().inbox()["inbox"]]) == count and ids)


class GatedFunctions(GatedFunctionCase):
    def test_it_runs_in_the_callers_thread_and_returns_its_own_value(self):
        call = self.pool.submit(lambda: (self.refund("A1", speed=Speed.FAST), threading.get_ident()))
        (id,) = self.waiting()
        self.assertIn("refund order=A1 speed=fast", self.ok("inbox").out)
        self.assertEqual((self.ran, self.status()["pending"]), ([], None))
        self.ok("approve", id)
        self.assertEqual(call.result(), (("A1", 5, Speed.FAST), self.ran[0][1]))
        self.assertEqual((self.cli("approve", id).code, self.refund.__doc__), (4, "Refund part of an order."))
        self.assertNotIn("refund", str(self.program.request()))

    def test_the_caller_gets_an_error_if_it_is_denied_fails_or_has_a_bug(self):
        for order, verb, code, error, words in (
            ("A1", ["deny", "--reason", "too much"], 0, Refused, "too much"),
            ("declined", ["approve"], 1, Failed, "declined"),
            ("bug", ["approve"], 5, OutcomeUnknown, "KeyError"),
        ):
            call = self.pool.submit(self.refund, order)
            self.assertEqual(self.cli(*verb, self.waiting()[0]).code, code)
            self.assertRaisesRegex(error, words, call.result)
        self.assertEqual([order for order, _ in self.ran], ["declined", "bug"])

    def test_it_may_have_the_name_of_one_of_the_robots_moves(self):
        def forward(mail: str) -> str:
            return f"sent {mail}"

        def stop() -> str:
            return "stopped"

        for function, arguments, expected in ((forward, ["m1"], "sent m1"), (stop, [], "stopped")):
            with self.subTest(function.__name__):
                call = self.pool.submit(self.program.gate(function), *arguments)
                self.ok("approve", *self.waiting())
                self.assertEqual(call.result(), expected)

    def test_closing_the_bot_withdraws_a_waiting_call_and_refuses_later_ones(self):
        call = self.pool.submit(self.refund, "A1")
        self.waiting()
        self.program.close()
        self.assertRaisesRegex(GateClosed, "withdrawn", call.result)
        self.assertRaisesRegex(GateClosed, "has been closed", self.refund, "late")
        self.assertEqual(self.ran, [])

    def test_bad_arguments_and_missing_annotations_are_refused_at_once(self):
        def unannotated(order): ...

        self.assertRaisesRegex(Refused, "of type integer", self.refund, "A1", "5")
        self.assertRaisesRegex(BadInput, "must be JSON", self.refund, object())
        self.assertRaisesRegex(BadInput, "annotation", self.program.gate, unannotated)
        self.assertEqual(self.program.inbox()["inbox"], [])

    def test_a_call_in_doubt_cannot_be_repeated_until_it_is_resolved_by_its_id(self):
        call = self.pool.submit(self.refund, "bug")
        (id,) = self.waiting(1)
        self.assertEqual((self.cli("approve", id).code, bool(call.exception())), (5, True))
        self.assert_fails(self.cli("resolve", "ran"), 4, f"--id {id}")
        self.assertRaises(OutcomeUnknown, self.refund, "bug")
        self.ok("resolve", "not-ran", "--id", id)
        self.pool.submit(self.refund, "bug")
        self.assertNotEqual(self.waiting(), [id])

    def test_a_denial_does_not_wait_for_the_agents_own_item(self):
        call = self.pool.submit(self.refund, "a")
        (id,) = self.waiting(1)
        self.bot().update(lambda s: self.ok("deny", id))  # with the agent's lock held
        self.assertIsInstance(call.exception(), Refused)

    def test_many_approvers_run_each_call_once(self):
        calls = [self.pool.submit(self.refund, order) for order in "ab"]
        with ThreadPoolExecutor(8) as approvers:
            tries = [approvers.submit(self.bot().approve, id) for id in self.waiting(2) * 4]
        self.assertEqual(sum(each.exception() is None for each in tries), 2)
        self.assertEqual(([each.result()[0] for each in calls], len(self.ran)), (["a", "b"], 2))
        self.assertEqual((self.bot().inbox()["in_doubt"], len(self.events("approved"))), ([], 2))

    def test_an_async_function_runs_on_its_loop_and_cancelling_withdraws_it(self):
        @self.program.gate
        async def add(a: int, more: dict[str, Any] | None = None) -> int:
            return a + 1

        async def main():
            kept, dropped = asyncio.create_task(add(1)), asyncio.create_task(add(2))
            await asyncio.to_thread(self.waiting, 2)
            dropped.cancel()
            await asyncio.to_thread(lambda: self.bot().approve(self.waiting()[0]))
            return await kept

        self.assertEqual(asyncio.run(main()), 2)

    def test_approving_a_call_whose_duplicate_has_run_meanwhile_needs_a_second_look(self):
        calls = [self.pool.submit(self.refund, "A1") for _ in range(2)]
        first, second = self.waiting(2)
        self.ok("approve", first)
        self.assert_fails(self.cli("approve", second), 4, f"has run meanwhile, as {first}")
        self.assertIn("already ran", self.ok("show", second).out)
        self.ok("approve", second)
        self.assertEqual([each.result()[0] for each in calls], ["A1", "A1"])

    def test_a_gated_function_may_call_another_and_ctrl_c_leaves_it_in_doubt(self):
        @self.program.gate
        def outer() -> None:
            self.refund("inner")
            raise KeyboardInterrupt

        call = self.pool.submit(outer)
        approving = self.pool.submit(self.bot().approve, id := self.waiting()[0])
        self.ok("approve", wait_for(lambda: set(self.waiting()) - {id}).pop())
        self.assertEqual((type(call.exception()), type(approving.exception())), (KeyboardInterrupt, OutcomeUnknown))
        self.assertEqual([each["id"] for each in self.program.inbox()["in_doubt"]], [id])

    def test_a_users_limits_hold_for_calls_that_wait_side_by_side(self):
        counting = (
            "def hold(item, s):\n    s.state['n'] = s.state.get('n', 0) + 1\n    if s.state['n'] > 2: raise Refused('')"
        )
        self.add_layer(f"{counting}\n    return item", "counts_offers")
        for limit in (
            "check(s, d): return 'enough' if s.state.get('ran') else None",
            "commands(table, s): return {} if s.state.get('ran') else table",
        ):
            self.new_home()
            self.add_layer(f"def after_run(s, d, before): s.state['ran'] = True\ndef {limit}")
            refund = self.bot().gate(self.refund.__wrapped__)
            calls = [self.pool.submit(refund, order) for order in "ab"]
            self.assertEqual([self.cli("approve", id).code for id in self.waiting(2)], [0, 4])
            self.assertCountEqual([type(each.exception()) for each in calls], [type(None), GateClosed])

    def test_the_homes_own_item_and_its_model_are_left_alone(self):
        self.ok("task", "Go.")
        own, call = self.propose(LEFT), self.pool.submit(self.refund, "secret")
        self.ok("approve", self.waiting(2)[1])
        call.result()
        self.assertEqual(self.status()["pending"], own)
        self.ok("approve")
        self.assertNotIn("secret", str(self.bot().request()))


class Notifying(Case):
    layers = "all"

    def test_the_program_gets_one_line_for_an_item_and_no_api_key(self):
        notifications = self.write("notifications", "")
        received = "sys.stdin.read() + os.environ.get('XAI_API_KEY', '')"
        script = f"import os, sys; open({str(notifications)!r}, 'a').write({received})"
        os.environ.update(MIRROR_NOTIFY=shlex.join([sys.executable, "-S", "-c", script]), XAI_API_KEY="xai-0123456789")
        id = self.propose(LEFT)["id"]
        self.assertEqual(wait_for(notifications.read_text), f"pending {id}: left\n")

    def test_a_program_that_cannot_be_started_is_reported(self):
        self.assertIn("MIRROR_NOTIFY cannot be started", self.try_propose(LEFT, MIRROR_NOTIFY="no-such-program").err)


@posix_only
class Watching(GatedFunctionCase):
    def test_a_keypress_decides_only_the_item_that_was_on_the_screen(self):
        terminal = Terminal(self, "inbox", "--watch")
        terminal.expect("nothing is waiting")
        first = self.pool.submit(self.refund, "first")
        terminal.expect("order=first")
        second = self.pool.submit(self.refund, "second")
        self.ok("deny", self.waiting(2)[0])
        terminal.expect("no longer waits")
        terminal.type("a")  # meant for the first
        terminal.expect("order=second")
        terminal.expect("[a]pprove")
        self.assertEqual((self.ran, type(first.exception())), ([], Refused))
        terminal.type("a")
        terminal.expect("approved")
        self.assertEqual(second.result()[0], "second")


class CostCandidates(CostCase):
    layers = "all"

    def test_a_cost_candidate_is_listed_shown_and_approved_by_its_id(self):
        item, own = self.pending(self.path), self.propose(LEFT)
        self.assertEqual([each["id"] for each in self.ok("inbox", "--json").json["inbox"]], [own["id"], item["id"]])
        self.assertIn("seasoned analyst", self.ok("show", item["id"]).out)
        self.assertIn("wrote", self.ok("approve", item["id"]).out)
        self.assertEqual(self.status()["pending"], own)
        self.assertRegex(self.ok("log", item["id"]).out, "(?s)approved by .*wrote .*ask.optimized.json")
        self.assert_fails(self.cli("approve", item["id"]), 4, "it was approved")

    def test_approve_without_an_id_never_takes_a_cost_candidate(self):
        item = self.pending(self.path)
        self.assert_fails(self.cli("approve"), 4, "nothing pending")
        self.ok("reset")
        self.assertEqual(self.status()["cost"]["pending"], item)
