"""The methods of `Bot`, as a person's own program calls them."""

import os
from concurrent.futures import ThreadPoolExecutor

from support import LEFT, RIGHT, Case, HeldReply, forward

from mirrorbot.lib import errors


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


class Threads(Case):
    def test_no_update_is_lost(self):
        def count(s):
            s.state["count"] = s.state.get("count", 0) + 1

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.bot().update, [count] * 40))
        self.assertEqual(self.state()["count"], 40)

    def test_only_one_asks_the_model(self):
        bot = self.bot()
        self.model.will_say(held := HeldReply(forward()))
        with ThreadPoolExecutor() as pool:
            asking = pool.submit(bot.propose)
            self.assertTrue(held.asked.wait(20))
            self.assertRaisesRegex(errors.GateClosed, "being asked", bot.propose)
            held.released.set()
        self.assertEqual(asking.result()["pending"]["command"], forward())

    def test_only_one_of_eight_approvals_runs(self):
        bot = self.bot()
        id = bot.offer(forward())["pending"]["id"]
        with ThreadPoolExecutor(8) as pool:
            approvals = [pool.submit(bot.approve, id) for _ in range(8)]
        self.assertEqual(sum(approval.exception() is None for approval in approvals), 1)
        self.assertEqual(self.pose(), (0, 1, "N"))
