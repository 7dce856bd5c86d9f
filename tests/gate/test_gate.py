"""Propose, approve and deny: nothing runs but the item that the person approved."""

from support import LEFT, RIGHT, STOP, Case, forward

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

    def test_the_model_is_not_asked_while_an_item_is_pending(self):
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

    def test_an_item_proposed_under_other_layers_can_only_be_denied(self):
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

    def test_a_reply_is_dropped_but_counted_if_things_changed_while_the_model_was_asked(self):
        self.add_layer("def usage(s, u, tag): s.state['spent'] = s.state.get('spent', 0) + u['total']")
        bot = self.bot()
        changes = {
            "the run": bot.reset,
            "the task": lambda: bot.update(lambda s: s.begin_task("new")),
            "the pending item": lambda: bot.deny(bot.offer(LEFT)["pending"]["id"]),
            "the pose": lambda: bot.approve(bot.offer(LEFT)["pending"]["id"]),
        }
        for count, (what, change) in enumerate(changes.items(), 1):
            self.model.will_say(lambda body, change=change: (change(), forward())[1])
            with self.assertRaisesRegex(errors.GateClosed, f"{what} changed"):
                bot.propose()
            self.assertEqual((self.status()["pending"], self.state()["spent"]), (None, 110 * count))
