"""The cycle, through the command line and the library."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from support import LEFT, RIGHT, STOP, Case, HeldReply, forward

from mirrorbot import __version__
from mirrorbot.lib import errors


class Cycle(Case):
    def test_nothing_moves_until_approved(self):
        item = self.propose(forward(2))
        self.assertEqual((item["command"], self.pose()), (forward(2), (0, 0, "N")))
        self.assertEqual(self.ok("approve").out, f"approved {item['id']}: forward 2, now at (0, 2) facing N\n")
        self.assertIsNone(self.status()["pending"])
        self.assertEqual(len(self.model.requests), 1)

    def test_turns_and_moves(self):
        self.do(RIGHT, forward(3), RIGHT, forward(1), STOP, LEFT, LEFT, LEFT, forward(1))
        self.assertEqual(self.pose(), (2, -1, "W"))
        self.assertEqual(self.model.last_view, {"position": [3, -1], "heading": "W"})

    def test_deny_discards_and_logs_the_reason(self):
        item = self.propose(forward())
        self.ok("deny", item["id"], "--reason", '-too "far"\nevent=approved')
        self.assertEqual(self.pose(), (0, 0, "N"))
        self.assertEqual(self.events("denied")[0]["reason"], '-too "far"\nevent=approved')
        self.assertEqual([len(self.log()), *(len(self.bot().decisions(count)) for count in (0, 5))], [2, 0, 1])
        self.assert_fails(self.cli("approve"), 4, "nothing pending", str(self.home))

    def test_log_lines(self):
        item = self.propose(forward(2))
        self.ok("approve")
        stamp = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ "
        self.assertRegex(self.log()[0], f"{stamp}cmd=forward n=2 event=proposed id={item['id']}$")
        self.assertRegex(
            self.log()[1], f"{stamp}cmd=forward n=2 event=approved id={item['id']} position=0,2 heading=N$"
        )

    def test_no_call_while_one_is_pending(self):
        item = self.propose(LEFT)
        self.assert_fails(self.cli("propose"), 4, item["id"], "already pending")
        self.assertEqual(len(self.model.requests), 1)

    def test_an_old_id_never_approves_a_newer_item(self):
        shown = self.propose(LEFT)
        self.ok("deny")
        newer = self.propose(forward(3))
        for verb in ("approve", "deny"):
            for stale in (shown["id"], ""):
                self.assert_fails(self.cli(verb, stale), 4, newer["id"])
        self.assertEqual(self.status()["pending"], newer)

    def test_an_item_that_arrives_while_approve_starts_must_be_named(self):
        starting = self.bot(via="cli")
        self.propose(forward(3))
        self.assertRaisesRegex(errors.GateClosed, "not named", starting.approve)

    def test_an_item_from_the_library_must_be_named(self):
        self.model.will_say(forward(3))
        item = self.bot().propose()["pending"]
        self.assert_fails(self.cli("approve"), 4, "forward 3", f"approve {item['id']}")
        self.ok("approve", item["id"])

    def test_six_or_more_digits_name_an_item(self):
        for length in (6, 9, 10):
            id = self.propose(LEFT)["id"]
            self.assertRegex(id, "^[0-9a-f]{10}$")
            for wrong in (id[:5], id + "0"):
                self.assertEqual(self.cli("approve", wrong).code, 4)
            self.ok("approve", id[:length])

    def test_an_expired_item_can_only_be_denied(self):
        self.propose(LEFT, MIRROR_TTL="60")
        with mock.patch("time.time", return_value=time.time() + 61):
            self.assert_fails(self.cli("approve"), 4, "expired")
            self.ok("deny")
        self.propose(LEFT, MIRROR_TTL="60")
        self.ok("approve")

    def test_an_item_from_other_layers_can_only_be_denied(self):
        self.propose(LEFT)
        self.add_layer("")
        self.assert_fails(self.cli("approve"), 4, "mine is now on")
        self.ok("deny")

    def test_reset_drops_layers_keys_and_keeps_the_log(self):
        self.do(forward())
        self.propose(LEFT)
        self.bot().update(lambda s: s.state.update(tokens={"total": 5}))
        before = self.log()
        info = self.ok("reset", "--json").json
        self.assertEqual((info["position"], info["pending"]), ([0, 0], None))
        self.assertNotIn("tokens", self.state())
        self.assertEqual(self.log()[:-1], before)

    def test_a_reply_to_a_changed_world_is_dropped_and_counted(self):
        self.add_layer("def usage(s, u, tag): s.state['spent'] = s.state.get('spent', 0) + u['total']")
        bot = self.bot()
        changes = {
            "the run": bot.reset,
            "the task": lambda: bot.update(lambda s: s.begin_task("new")),
            "the pending item": lambda: bot.deny(bot.offer(LEFT)["pending"]["id"]),
            "the pose": lambda: bot.approve(bot.offer(LEFT)["pending"]["id"]),
        }
        for count, (premise, change) in enumerate(changes.items(), 1):
            self.model.will_say(lambda body, change=change: (change(), forward())[1])
            with self.assertRaisesRegex(errors.GateClosed, f"{premise} changed"):
                bot.propose()
            self.assertEqual((self.status()["pending"], self.state()["spent"]), (None, 110 * count))


class CommandLine(Case):
    def test_no_verb_lists_layers_and_verbs(self):
        out = self.ok().out
        for word in ("layers: none", "propose", "approve", "deny", "status", "resolve", "reset"):
            self.assertIn(word, out)

    def test_version_and_help(self):
        self.assertEqual(self.ok("--version").out, f"mirror-bot {__version__}\n")
        self.assertIn("--reason", self.ok("deny", "--help").out)

    def test_bad_usage(self):
        self.assert_fails(self.cli("aprove"), 2, "did you mean approve")
        self.assert_fails(self.cli("reset", "--home", ""), 2, "--home is empty")
        self.assert_fails(self.cli("approve", "--yes"), 2, "--yes")
        self.assert_fails(self.cli("--json", "status"), 2, "after the verb")

    def test_json_has_one_shape_also_on_failure(self):
        core = {"position", "heading", "layers", "running", "unknown", "pending", "last"}
        self.assertEqual(self.status().keys(), core | {"result"})
        for arguments in (["approve"], ["propose"], ["nonsense"], ["resolve"]):
            self.assertEqual(self.cli(*arguments, "--json").json.keys(), core | {"error"})
        (self.home / "state.json").write_text("{")
        self.assertEqual(self.cli("status", "--json").json.keys(), {"error"})

    def test_home_flag_wins_and_reading_creates_nothing(self):
        other = self.folder / "new" / "robot"
        self.ok("status", "--home", other)
        self.assert_fails(self.cli("approve", f"--home={other}"), 4, str(other))
        self.assertFalse(other.exists())
        self.model.will_say(LEFT)
        self.ok("propose", "--home", other)
        self.assertEqual((self.files(), (other / "state.json").exists()), ({}, True))

    def test_debug_brings_the_traceback_back(self):
        self.assertIn("Traceback", self.cli("approve", MIRROR_DEBUG="1").err)

    def test_bad_settings_are_named_before_any_call(self):
        for name, value in (
            ("MIRROR_TIMEOUT", "soon"),
            ("MIRROR_TIMEOUT", "inf"),
            ("MIRROR_TTL", "-1"),
            ("MIRROR_TEMPERATURE", "nan"),
            ("MIRROR_FORMAT", "yaml"),
        ):
            self.assert_fails(self.cli("propose", **{name: value}), 2, name, value)
        self.assertEqual(self.model.requests, [])

    def test_untidy_settings_are_forgiven(self):
        self.propose(
            LEFT, MIRROR_MODEL=' "grok-4.7"\r\n', MIRROR_LAYERS=" None ,", MIRROR_TTL="", MIRROR_GOAL="'Dance'"
        )
        self.assertEqual(self.model.last["model"], "grok-4.7")
        self.assertTrue(self.model.last_prompt.endswith("Task: Dance"))

    def test_an_unread_setting_warns_and_an_unread_limit_stops(self):
        self.assertIn("did you mean MIRROR_MODEL", self.ok("status", MIRROR_MODLE="x").err)
        for name in ("MIRROR_BUDGET", "MIRROR_MAP", "MIRROR_DEVICE", "MIRROR_BUGDET", "MIRROR_MAPS"):
            self.assert_fails(self.cli("propose", **{name: "1"}), 2, name)
        self.assertEqual(self.model.requests, [])


class Library(Case):
    def test_request_is_what_propose_sends(self):
        os.environ.update(MIRROR_REASONING="low", MIRROR_TEMPERATURE="0")
        bot = self.bot()
        request = bot.request()
        self.assertEqual((self.files(), self.model.requests), ({}, []))
        self.propose(LEFT)
        self.assertEqual(self.model.last, request)
        self.assertEqual(
            (request["model"], request["reasoning_effort"], request["temperature"]), ("grok-4.3", "low", 0)
        )

    def test_offer_is_validated_and_still_needs_approval(self):
        bot = self.bot()
        first = bot.offer(LEFT)["pending"]
        for bad in (forward(9), {"cmd": "fly"}, []):
            self.assertRaises(errors.Refused, bot.offer, bad, replaces=first["id"])
        self.assertRaises(errors.GateClosed, bot.offer, RIGHT)
        self.assertRaises(errors.GateClosed, bot.offer, RIGHT, replaces="000000")
        second = bot.offer(RIGHT, replaces=first["id"])["pending"]
        self.assertEqual((self.pose(), self.events("proposed")[-1]["by"]), ((0, 0, "N"), "person"))
        self.assertEqual(bot.approve(second["id"])["heading"], "E")

    def test_update_saves_all_or_nothing(self):
        def half_done(s):
            s.state["mine"] = 2
            raise errors.Refused("no")

        bot = self.bot()
        bot.update(lambda s: s.state.update(mine=1))
        self.assertRaises(errors.Refused, bot.update, half_done)
        self.assertRaisesRegex(errors.Failed, "not JSON", bot.update, lambda s: s.state.update(mine={1, 2}))
        self.assertEqual(self.state()["mine"], 1)

    def test_scene_previews_without_moving(self):
        self.add_layer("def inside(x, y): return x == 0 and 0 <= y <= 2")
        self.propose(forward(3))
        before = self.files()
        scene = self.bot().scene()
        self.assertEqual((scene["open"], scene["path"]), ([[0, 0], [0, 1], [0, 2]], [[0, 1], [0, 2]]))
        self.assertEqual(self.files(), before)

    def test_threads_exclude_each_other(self):
        def count(s):
            s.state["count"] = s.state.get("count", 0) + 1

        bot = self.bot()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(bot.update, [count] * 40))
            self.model.will_say(held := HeldReply(forward()))
            asking = pool.submit(bot.propose)
            held.asked.wait(20)
            self.assertRaisesRegex(errors.GateClosed, "being asked", bot.propose)
            held.released.set()
            approvals = [pool.submit(bot.approve, asking.result()["pending"]["id"]) for _ in range(8)]
        self.assertEqual(sum(approval.exception() is None for approval in approvals), 1)
        self.assertEqual((self.pose(), self.state()["count"]), ((0, 1, "N"), 40))
