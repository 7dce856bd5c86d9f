"""The order and the effects of hooks, tested with small layers."""

import json

from support import LEFT, Case, forward, posix_only, thorough

from mirrorbot.gate import locking
from mirrorbot.plugin.hooks import FOUND_BY_NAME

DEFINER = """
    def parse_name(c): return c["cmd"]
    def check(s, d): return "not that one" if d["cmd"] == "banned" else None
    def define(s, name):
        s.ask([{"role": "user", "content": name}], "define")
        return {"steps": [{"cmd": "left"}]}
    def approve_define(s, d):
        with open(s.settings.home + "/saved", "wb") as file:
            file.write(d["cmd"].encode())
        return True
"""
DANCE = """
    from mirrorbot.plugin.commands import Command
    def commands(table, s):
        return {**table, "dance": Command('{"cmd":"dance","beats":2}', {"beats": {"type": "integer"}})}
"""


class Order(Case):
    def test_every_hook_is_called_in_the_documented_order(self):
        trace = self.folder / "trace"
        source = [f"def _note(name):\n with open({str(trace)!r}, 'a') as file: print(name, file=file)"]
        for name, hook in FOUND_BY_NAME.items():
            answer = hook.arguments[0] if hook.rule == "pipeline" else None
            source.append(f"def {name}({', '.join(hook.arguments)}): _note({name!r}); return {answer}")
        self.add_layer("\n".join(source))
        self.add_layer(DEFINER, "definer")
        seen = set()

        def called(*arguments):
            trace.write_text("")
            self.ok(*arguments)
            seen.update(names := trace.read_text().split())
            return " ".join(name for name in names if name not in ("cli", "fresh", "status", "close"))

        asking = "commands compact sys goal view before_ask body usage"
        self.model.will_say(forward(2), {"cmd": "spin"}, "{}", LEFT)
        self.assertEqual(called("propose"), f"{asking} check hold")
        self.assertEqual(called("approve"), "recheck inside step inside step after_run result after_approve")
        self.assertEqual(called("propose"), f"{asking} parse_name check define before_ask body usage hold")
        self.assertEqual(called("approve"), "recheck approve_define result after_approve")
        called("propose")
        self.assertEqual(called("deny"), "after_deny")
        self.assertEqual(FOUND_BY_NAME.keys() - seen, {"run", "goal_extra", "echo", "person_wrote"})

    def test_the_rules_combine_layers_as_listed(self):
        for name in ("one", "two"):
            source = f"""
                def sys(s, compact): return "sys {name}"
                def goal(g, s, compact): return g + " {name}"
                def compact(): return {name == "two"}
                def check(s, d): return "{name} objects" if d["cmd"] == "left" else None
                def goal_extra(s): return "{name}"
            """
            self.add_layer(source, name)
        self.assert_fails(self.try_propose(LEFT), 3, "one objects")
        self.assertIn("on the spot", self.model.last_prompt)  # False is an answer
        self.assertTrue(self.model.last_prompt.endswith("sys one\nsys two\nTask: Explore the world. one two"))
        self.add_layer("def after_approve(s): s.reach_goal()")
        self.assertTrue(self.do(forward())["result"].endswith("\ngoal reached, one, two"))


class WhatHooksCanDo(Case):
    def test_a_new_command_is_offered_validated_and_run(self):
        self.add_layer(DANCE + "    def run(s, d): return [{'cmd': 'right'}] * d['beats']")
        self.assert_fails(self.try_propose({"cmd": "dance", "beats": "2"}), 3, "beats must be of type integer")
        self.assertIn('"dance"', self.model.last_prompt)
        self.assertIn('"beats"', json.dumps(self.model.last["response_format"]))
        self.assertEqual(self.do({"cmd": "dance", "beats": 2})["heading"], "S")

    def test_run_cannot_slip_in_other_steps(self):
        for source in (
            "    def run(s, d): return [{'cmd': 'forward', 'n': 9}]",
            "    def run(s, d): return [{'cmd': 'right'}]\n"
            "    def hold(item, s): return {**item, 'steps': [{'cmd': 'left'}]}",
            "",
        ):
            self.add_layer(DANCE + source)
            self.propose({"cmd": "dance", "beats": 1})
            self.assertEqual((self.cli("approve").code, self.pose()), (1, (0, 0, "N")))
            self.ok("deny")

    def test_without_the_four_moves_no_robot_is_mentioned(self):
        self.add_layer(DANCE.replace("**table, ", ""))
        self.assert_fails(self.try_propose(LEFT), 3, "not a command")
        self.assertNotRegex(self.model.requests[0].data.decode(), "robot|forward|position|Explore")

    def test_the_inside_and_step_hooks_can_cut_a_move_short(self):
        self.add_layer("""
            def inside(x, y, s): return y <= 2
            def step(s, d): return False if s.state["heading"] == "W" else None
            def result(r, s, d): return f"{s.trail.cells} {s.trail.cut_short} {s.trail.fenced}"
        """)
        self.assertEqual(self.do(forward(3))["result"], "[(0, 1), (0, 2)] True True")
        self.assertEqual(self.do(LEFT, forward(2))["result"], "[] True False")

    def test_hold_may_refuse_but_not_rewrite(self):
        self.add_layer("""
            def hold(item, s):
                if item["steps"][0].get("n") == 3: raise Refused("too far")
                item["command"]["n"] = 1
                return item
        """)
        self.assert_fails(self.try_propose(forward(3)), 3, "too far")
        self.assert_fails(self.try_propose(forward(2)), 1, "changed the command")

    def test_a_limit_in_hold_covers_steps_that_only_run_reveals(self):
        self.add_layer(DANCE + "    def run(s, d): return [{'cmd': 'forward', 'n': 3}]")
        self.add_layer("def hold(item, s):\n if item['steps']: raise Refused('too far')\n return item", "limit")
        self.propose({"cmd": "dance", "beats": 1})
        self.assert_fails(self.cli("approve"), 3, "too far")
        self.assertEqual(self.pose(), (0, 0, "N"))

    def test_a_layer_cannot_save_a_state_that_would_not_load(self):
        self.add_layer("def hold(item, s): return {**item, 'expires': None}")
        self.assert_fails(self.try_propose(LEFT), 1, "impossible")
        self.assertIsNone(self.status()["pending"])

    def test_one_layers_failure_does_not_cost_another_its_usage_or_hide_a_result(self):
        self.add_layer("def usage(s, u, tag): raise Refused('too dear')\ndef close(s): 1 / 0", "first")
        self.add_layer("def before_ask(s, tag): s.state['n'] = 1\ndef usage(s, u, tag): s.state['n'] = u['total']")
        self.assert_fails(self.try_propose(LEFT), 3, "too dear")
        self.assertEqual(self.state()["n"], 110)
        self.assertIn("hook close", self.ok("status").err)

    def test_a_full_disk_inside_a_hook_is_not_blamed_on_its_layer(self):
        self.add_layer("import errno\ndef check(s, d): raise OSError(errno.ENOSPC, 'No space left on device')")
        ran = self.try_propose(LEFT)
        self.assertEqual(
            (ran.code, ran.err), (1, "error: cannot write: No space left on device; free some space, then retry\n")
        )

    def test_a_definition_that_cannot_be_saved_does_not_block_the_gate(self):
        self.add_layer(DEFINER + "    def approve_define(s, d): raise BadInput('no room')")
        self.propose({"cmd": "spin"}, "{}")
        self.assert_fails(self.cli("approve"), 2, "no room")
        self.assertIn("still not saved", self.ok("reset").err)

    def test_recheck_stops_an_approval(self):
        self.add_layer("def recheck(s, item): return ''", "silent")
        self.add_layer("def recheck(s, item): return 'the map changed'")
        self.propose(LEFT)
        self.assert_fails(self.cli("approve"), 4, "the map changed")

    def test_usage_is_saved_at_once_and_the_rest_together_or_not_at_all(self):
        self.add_layer("""
            def fresh(s): s.state.setdefault("mine", {"paid": 0, "asked": 0})
            def before_ask(s, tag): s.state["mine"]["asked"] += 1
            def usage(s, u, tag): s.state["mine"]["paid"] += 1
            def after_approve(s): s.state["mine"] = None; s.log("x"); 1 / 0
        """)
        self.try_propose("nonsense")
        self.assertEqual(self.state()["mine"], {"paid": 1, "asked": 0})
        self.propose(forward())
        self.assertEqual(self.state()["mine"], {"paid": 2, "asked": 1})
        before = self.files()
        self.assert_fails(self.cli("approve"), 1, "layer mine: hook after_approve", "ZeroDivisionError")
        self.assertEqual(self.files(), before)

    def test_approve_cannot_call_the_model(self):
        self.add_layer("def after_run(s, d, before): s.ask([], 'define')")
        self.propose(LEFT)
        self.assert_fails(self.cli("approve"), 1, "only called during propose")

    def test_check_can_refuse_before_define_asks_the_model(self):
        self.add_layer(DEFINER)
        self.assert_fails(self.try_propose({"cmd": "banned"}), 3, "not that one")
        self.assertEqual(len(self.model.requests), 1)

    @posix_only
    @thorough
    def test_the_next_writer_finishes_an_approved_definition(self):
        self.add_layer(DEFINER)
        for _ in self.at_each_write("kill", lambda: self.propose({"cmd": "spin"}, "{}"), "approve"):
            self.ok("reset")
            self.assertEqual(self.files().get("saved"), b"spin" if self.events("approved") else None)
            self.assertEqual(self.bot().read(lambda s: s.state.get(locking.UNFINISHED, [])), [])

    def test_a_layers_verb_can_use_its_setting_its_memo_and_the_state(self):
        self.add_layer("""
            SETTINGS = ("MIRROR_UNIT",)
            def _add(bot, amount):
                def change(s):
                    s.memo["calls"] = s.memo.get("calls", 0) + 1
                    s.state["sum"] = s.state.get("sum", 0) + amount
                    return f"{s.state['sum']} {s.settings.get('MIRROR_UNIT')}"
                return bot.update(change)
            def cli():
                return [{"name": "add", "help": "add up", "arguments": {"amount": {"type": int}}, "handler": _add}]
            def status(info, s): return {**info, "sum": s.state.get("sum")}
            def close(s): s.warn(f"calls: {s.memo.get('calls')}")
        """)
        ran = self.ok("add", "2", MIRROR_UNIT="cm")
        self.assertEqual((ran.out, ran.err), ("2 cm\n", "warning: calls: 1\n"))
        warnings = []
        with self.bot(warn=warnings.append) as bot:
            self.assertEqual([bot.call("add", amount=1)["sum"] for _ in range(2)], [3, 4])
        self.assertEqual(warnings, ["calls: 2"])
        self.assertIn("sum: 4", self.ok("status").out)
