"""`@command`, `Bot(commands=...)` and MIRROR_ROBOT."""

import enum
import json
import os
from typing import Literal

from support import LEFT, Case

from mirrorbot import BadInput, Failed, GateClosed, OutcomeUnknown, Preview, Refused, command


class Speed(enum.Enum):
    SLOW, FAST = "slow", "fast"


@command
def refund(order: str, cents: int, note: str = "") -> str:
    """Refund part of an order."""
    if order in ("failed", "refused", "bug"):
        raise {"failed": Failed, "refused": Refused, "bug": KeyError}[order]("no such order")
    return f"refunded {cents}{note}"


def a_refund(order="A1", **more):
    return {"cmd": "refund", "order": order, "cents": 500, **more}


class OwnCommands(Case):
    layers = "all"

    def run_once(self, function, call):
        bot = self.bot(commands=[function])
        item = bot.offer(call)["pending"]
        return item["calls"][0], bot.approve(item["id"])["last"]["calls"][0]["output"]

    def test_the_model_is_offered_it_and_sees_its_output_and_no_robot(self):
        bot = self.bot(commands=[refund])
        bot.call("task", text="Mind the corner shop.")
        self.model.will_say(a_refund())
        item = bot.propose()["pending"]
        self.assertIn(
            '{"cmd":"refund","order":string,"cents":integer,"note"?:string} Refund part of', self.model.last_prompt
        )
        self.assertNotRegex(json.dumps(self.model.last), "robot|forward|visited")
        self.assertEqual((item["text"], self.model.last["max_tokens"]), ("refund order=A1 cents=500", 16_384))
        self.assertIn("| refunded 500", bot.approve(item["id"])["result"])
        self.assertEqual(("refunded 500" in self.conversation(bot), refund("A", 1)), (True, "refunded 1"))

    def test_arguments_are_checked_against_the_annotations(self):
        def ship(to: list[str], how: Speed | None, kind: Literal[1, 2] = 1, tags: dict[str, float] | None = None):
            return {"how": how.name, "to": to}

        good, bot = {"cmd": "ship", "to": ["a"], "how": "fast"}, self.bot(commands=[ship])
        for bad in ({"to": [1]}, {"how": "warp"}, {"kind": True}, {"tags": {"a": "b"}}, {"other": 1}):
            self.assertRaises(Refused, bot.offer, {**good, **bad})
        self.assertEqual(self.run_once(ship, good)[1], '{"how": "FAST", "to": ["a"]}')

    def test_raising_failed_is_a_known_outcome_and_any_other_error_an_unknown_one(self):
        bot = self.bot(commands=[refund])
        for order, error in (("failed", Failed), ("refused", OutcomeUnknown), ("bug", OutcomeUnknown)):
            self.assertRaisesRegex(error, "no such order", bot.approve, bot.offer(a_refund(order))["pending"]["id"])
            self.assertEqual(bot.status()["last"]["outcome"], "failed" if error is Failed else "unknown")
            self.cli("resolve", "not-ran")

    def test_a_method_can_be_a_command_with_its_own_preview_and_effect(self):
        class Shop:
            @command(effect="changes", preview=lambda name, price: f"{name}\x1b costs {price}\nfrom today")
            def price(self, name: str, price: int = 3): ...

            @command(preview=lambda: Preview("patch", "-a\n+b", "diff", "reads"))
            def patch(self): ...

        call, output = self.run_once(Shop().price, {"cmd": "price", "name": "tea"})
        self.assertEqual([*call.values(), output][1:], ["tea\\u001b costs 3", "from today", "text", "changes", ""])
        self.assertEqual([*self.run_once(Shop().patch, {"cmd": "patch"})[0].values()][3:], ["diff", "reads"])

    def test_only_the_function_that_was_shown_runs(self):
        def changed(order: str, cents: int, note: str = "with interest"): ...

        changed.__name__, id = "refund", self.bot(commands=[refund]).offer(a_refund())["pending"]["id"]
        self.assertRaisesRegex(GateClosed, "have changed", self.bot(commands=[changed]).approve, id)
        self.assert_fails(self.cli("approve", id), 4, "program that proposed it")
        self.ok("deny", id)

    def test_a_function_that_cannot_be_a_command_is_refused_with_the_reason(self):
        def bare(order): ...
        def odd(when: set[int]): ...
        def loose(*orders: str): ...
        def left(): ...
        async def later(): ...

        for function, cause in (
            (bare, "annotation"),
            (odd, "not JSON"),
            (loose, "named"),
            (later, "async"),
        ):
            self.assertRaisesRegex(BadInput, f"{function.__name__}.*{cause}", self.bot, commands=[function])
        self.assertRaisesRegex(BadInput, "left is taken", self.bot(commands=[left]).request)
        self.assertRaisesRegex(BadInput, "with a name", self.bot, commands=[lambda: 1])
        self.assertRaisesRegex(BadInput, "reads, changes, acts", command, effect="writes")

    def test_a_command_in_a_layer_is_not_a_hook_even_with_a_hooks_name(self):
        self.add_layer("from mirrorbot import command\n@command\ndef check(what: str): return what")
        self.assertEqual(self.do(LEFT, {"cmd": "check", "what": "tyres"})["last"]["calls"][0]["output"], "tyres")

    def test_a_commands_hook_can_give_a_command_its_behaviour(self):
        self.add_layer("""
            from mirrorbot import Command, Preview
            def _run(s, command): s.state["rung"] = True; return "dong"
            def commands(table, s):
                stale = lambda s, command: s.settings.get("STALE")
                return {**table, "ring": Command("", preview=lambda s, c: Preview("ring it"), recheck=stale, run=_run)}
        """)
        self.model.will_say({"cmd": "ring"})
        self.assertRegex(self.ok("propose").out, "ring it\nthis cannot be undone\n$")
        self.assert_fails(self.cli("approve", STALE="no bell"), 4, "no bell")
        self.assertEqual(("| dong" in self.ok("approve").out, self.state()["rung"]), (True, True))


class Robot(Case):
    layers = "all"

    def test_on_keeps_the_robot_beside_a_programs_own_commands(self):
        os.environ["MIRROR_ROBOT"] = "on"
        self.assertIn("forward", json.dumps(self.bot(commands=[refund]).request()))

    def test_off_leaves_the_robot_out_and_then_a_task_is_needed(self):
        os.environ["MIRROR_ROBOT"] = "OFF"
        self.assertNotRegex(self.ok("status").out, "facing|visited|goal")
        self.assertEqual(self.ok("task", "Paper the wall").err, "")
        self.do({"cmd": "plan", "text": "start in a corner"})
        self.assertEqual((self.view(), self.status()["robot"]), ({"plan": "start in a corner"}, False))
        self.ok("task", "--clear")
        self.assert_fails(self.cli("propose"), 2, "MIRROR_ROBOT")

    def test_a_bad_value_stops_propose_but_not_status(self):
        self.assert_fails(self.cli("propose", MIRROR_ROBOT="maybe"), 2, "on, off")
        self.ok("status", MIRROR_ROBOT="maybe")
