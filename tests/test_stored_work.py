"""Work that a release left in progress opens whole, and can be finished."""

import json
import os
import time

from built_in.test_api_cost_packing import labelled, lines_of, result
from folder_support import snapshot
from mcp_client import text_of
from stored_work import PROMPT, StoredWork
from support import posix_only, talk, thorough

from bot import ALL_LAYERS
from mirrorbot.store.folder_identity import birth_of

LATER_LAYERS = ALL_LAYERS[ALL_LAYERS.index("team") + 1 :]


def without_additions(then, now):
    """`now`, less the keys and the layers that later releases have added."""
    if isinstance(then, dict) and isinstance(now, dict):
        if "layers" in then and "layers" in now:
            now = {
                **now,
                "layers": [name for name in now["layers"] if name in then["layers"] or name not in LATER_LAYERS],
            }
        return {key: without_additions(value, now[key]) for key, value in then.items() if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(without_additions, then, now))
    return now


@posix_only
class FormatOne(StoredWork):
    def unpack_and_check(self, name):
        """Unpack a recording, check that this version reports what the old one did, and return those reports."""
        then = self.unpack(name)
        self.assertEqual(without_additions(then, self.answers_to(then)), then)
        return then

    def sent(self):
        return "\n".join(message["content"] for message in self.model.last["messages"])

    def test_a_workspace_with_three_undoable_items_and_a_long_transcript(self):
        self.unpack_and_check("workspace")
        self.ok("approve")
        self.propose(talk("done"))
        for words in ("Read the logs, then tidy up.", "Keep the notes.", "Mind the cat.", "log 4, line 500"):
            self.assertIn(words, self.sent())
        self.ok("deny")
        for _ in range(4):
            self.ok("undo")
            self.ok("approve")
        files = {name: content for name, (_, content) in snapshot(self.work).items()}
        self.assertEqual(sorted(files), [*(f"log-{at}.txt" for at in range(5)), "notes.txt", "old", "old/a.txt"])
        self.assertEqual((files["notes.txt"], files["old/a.txt"]), (b"one\r\ntwo\r\n", b"to be deleted\n"))

    def test_a_new_folder_at_the_path_of_a_workspace_inherits_nothing(self):
        self.unpack("workspace")
        self.work.rename(self.folder / "renamed")
        time.sleep(0.02)  # the clock of a file system moves in ticks
        self.work.mkdir()
        os.chdir(self.work)
        if not birth_of(str(self.work)):
            self.skipTest("this file system keeps no time of birth")
        self.assert_fails(self.cli("undo"), 2, "no workspace here", "an earlier folder at this path")

    @thorough
    def test_a_team_in_mid_delegation_with_memory_and_a_chat(self):
        os.environ["MIRROR_ROBOT"] = "off"
        self.unpack_and_check("team")
        self.ok("approve", "--agent", "ann")
        self.propose(talk("done"))
        self.assertEqual([self.sent().count(words) for words in ("There are none.", "It is written.")], [1, 1])
        self.model.will_say("Yes.")
        self.ok("chat", "Still there?", "--agent", "ann")
        self.assertRegex(self.sent(), "(?s)Prices are in euros.*Hello, I am Ann")
        self.assertIn("a.txt", snapshot(self.work))
        self.ok("undo", "--agent", "ann")
        self.ok("approve", "--agent", "ann")
        self.assertNotIn("a.txt", snapshot(self.work))

    def test_a_flow_that_stopped_at_a_row(self):
        os.environ["MIRROR_LAYERS"] = "all,./posting.py"
        self.unpack_and_check("flow")
        run = ("flow", "run", "post", "--rows", "parts.csv", "--execute")
        self.assert_fails(self.cli(*run), 3, "rows 1-2 may have gone through already", "--from-row 3")
        self.ok(*run, "--from-row", 3)
        self.ok("approve")
        self.assertEqual((self.work / "posted").read_text().split(), ["bolt", "a", "b", "c", "d"])

    def test_answers_that_are_paid_for_and_not_delivered(self):
        self.unpack_and_check("answers")
        self.model.will_say("ABOUT C")
        self.ok(*PROMPT)
        self.ok("approve")
        written = [(self.work / f"out/{name}.txt").read_text() for name in "abc"]
        self.assertEqual((written, len(self.model.requests)), (["ABOUT A", "ABOUT B", "ABOUT C"], 1))

    def test_a_proxys_undelivered_result_and_an_unknown_outcome(self):
        (in_doubt,) = self.unpack_and_check("proxy")["inbox"]["in_doubt"]
        client = self.proxy()
        self.assertEqual(text_of(client.answer(client.call("write", text="unheard"))), "wrote unheard")
        self.assertRegex(text_of(client.answer(client.call("write", text="crash"))), f"{in_doubt['id']}.*unknown")
        self.ok("resolve", "not-ran", "--id", in_doubt["id"])
        self.assertEqual((self.cli("inbox", "--json").json["in_doubt"], os.path.exists("../server/calls")), ([], False))

    def test_a_pending_cost_candidate_and_approved_packs(self):
        self.unpack_and_check("cost")
        sent = lines_of((self.work / "first.optimized.jsonl").read_text())
        results = (result(each["custom_id"], labelled(each["body"]["messages"][-1]["content"])) for each in sent)
        self.write("work/results.jsonl", "\n".join(map(json.dumps, results)))
        self.ok("unpack", "results.jsonl", program="cost.py")
        self.ok("approve", program="cost.py")
        made = [
            lines_of((self.work / name).read_text()) for name in ("results.unpacked.jsonl", "second.optimized.jsonl")
        ]
        self.assertEqual((list(map(len, made)), self.model.requests), ([32, 8], []))
