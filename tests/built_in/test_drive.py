"""`drive`, through a real pseudo-terminal."""

from shop import ShopCase, note, notes
from support import LEFT, RIGHT, TOUR, Case, HeldReply, batch, finish, forward, posix_only, talk
from terminal_session import Terminal

DECIDE, PAUSED = "[a]pprove  [d]eny  [e]dit  [s]ay  [q]uit", "[p]ropose"


@posix_only
class DriveCase(Case):
    def drive(self, replies, *exchanges, program="tests/quick_keys.py", **env):
        """Start `drive` with these replies scripted, and play the exchanges: each a text to wait for, and keys."""
        self.model.will_say(*replies)
        return Terminal(self, "drive", program=program, **env).play(*exchanges)


class Driving(DriveCase):
    layers = "hidden_grid,token_budget,steer"

    def test_a_person_drives_the_robot_to_the_goal(self):
        terminal = self.drive(TOUR, *[(DECIDE, "a")] * 9)
        self.assertEqual((terminal.exit_code(), len(self.model.requests)), (0, 9))
        for text in (" 1  #  *  .  .  #", "tokens 110", "goal reached, tokens 110/990"):
            self.assertIn(text, terminal.screen)

    def test_only_a_deliberate_key_approves(self):
        terminal = self.drive([held := HeldReply(forward()), LEFT], program="mirror.py")
        held.asked.wait(20)
        terminal.type("a")
        terminal.expect("asking")
        held.released.set()
        terminal.expect(DECIDE)
        for keys in ("\n", *"and", "\x1b[A", "a\n"):
            terminal.type(keys)
            terminal.wait_until_read()
        terminal.expect("ignored")
        self.assertEqual(self.events("approved"), [])
        terminal.type("a")
        terminal.expect("approved")
        terminal.type("a")  # a double tap, or the first repeat of a held key
        terminal.expect(DECIDE)
        terminal.type("q")
        self.assertEqual((terminal.exit_code(), len(self.events("approved"))), (0, 1))

    def test_the_keys_deny_send_a_message_and_edit(self):
        editor = self.write("editor", """sed -i -e 's/oops/"right"/' -e 's/"left"/oops/' "$1\"""")
        terminal = self.drive(
            [forward(3), LEFT, LEFT],
            *((DECIDE, "d"), ("reason", "too far\n"), (DECIDE, "s"), ("say (", "hello\n")),
            *((DECIDE, "e"), ("not valid JSON", ""), (DECIDE, "e"), (": right", "")),
            *((DECIDE, "a"), (DECIDE, "d"), ("reason", "\x04"), (DECIDE, "q")),
            VISUAL=f"sh {editor}",
        )
        self.assertEqual((terminal.exit_code(), self.pose()), (0, (0, 0, "E")))
        self.assertIn(b"too far", self.model.requests[1].data)
        self.assertIn(b"hello", self.model.requests[2].data)

    def test_it_waits_after_a_refusal_and_resumes_after_ctrl_c(self):
        terminal = self.drive(["nonsense", RIGHT])
        terminal.expect(PAUSED)
        self.assertEqual(len(self.model.requests), 1)
        terminal.type("p")
        terminal.expect(DECIDE)
        terminal.type("\x03")
        self.assertEqual(terminal.exit_code(), 130)
        again = self.drive([], (DECIDE, "a"), MIRROR_BUDGET="220")
        self.assertEqual((again.exit_code(), self.pose(), len(self.model.requests)), (3, (0, 0, "E"), 2))

    def test_a_question_is_answered_and_the_tasks_outcome_sets_the_exit_code(self):
        for name, code in (("done", 0), ("give_up", 1)):
            self.ok("task", "Tidy up")
            replies = [{"cmd": "ask", "text": "where?"}, {"cmd": name, "text": "so"}]
            terminal = self.drive(replies, ("where?", ""), ("your answer", "here\n"))
            self.assertEqual((terminal.exit_code(), self.model.last_view["from_person"]), (code, [{"says": "here"}]))

    def test_keys_work_with_caps_lock_on(self):
        terminal = self.drive([LEFT, LEFT], (DECIDE, "A"), (DECIDE, "Q"))
        self.assertEqual((terminal.exit_code(), self.pose()), (0, (0, 0, "W")))

    def test_it_needs_a_terminal(self):
        self.assert_fails(finish(self.spawn("drive")), 2, "terminal")
        self.assertEqual(self.model.requests, [])


class Batches(ShopCase, DriveCase):
    def test_calls_can_be_struck_out_and_a_batch_shows_its_progress_and_results(self):
        terminal = self.drive(
            [batch(note("a"), note("b"), note("slow"), talk("done")), notes("fails", "z")],
            *(("[x] strike out", "x"), ("to strike out", "9\n"), ("numbered 1 to 4", "")),
            *(("to strike out", "1\n"), ("[x] strike out", "x"), ("to strike out", "2\n"), ("runs 1 of the 4", "")),
            *(("[x] strike out", "x"), ("to strike out", "none\n")),
            *(("[x] strike out", "x"), ("to strike out", "2\n"), ("2 - (struck out) note text=b", "")),
            *(("runs 2 of the 4 calls", ""), (DECIDE, "a"), ("running call 3 of 4", "")),
        )
        self.write("home/go", "")
        for text in ("2 of 4 calls done, 2 skipped", "| noted slow", DECIDE):
            terminal.expect(text)
        terminal.type("a")
        for text in ("out of paper", "2 not-run note text=z", PAUSED):
            terminal.expect(text)
        self.assertEqual(self.receipts(), ["a", "slow", "fails"])
        self.assertIn("through the terminal, 2 of 4 calls done, 2 skipped: 4 calls", self.ok("log").out)

    def test_with_a_goal_and_no_task_a_refused_reply_is_asked_for_again_unless_it_is_the_last_word(self):
        self.ok("task", "--clear")
        self.drive(["nonsense", note("a")], (DECIDE, "q"), MIRROR_GOAL="Keep the books.").exit_code()
        self.ok("deny")
        self.drive(["All done."], (PAUSED, "q"), MIRROR_GOAL="Keep the books.", MIRROR_FORMAT="tools").exit_code()
        self.assertEqual(len(self.model.requests), 3)

    def test_a_long_item_opens_in_the_pager_and_a_finished_task_can_be_followed_up(self):
        long = batch(note("line\n" * 300 + "the end"), talk("done"))
        terminal = self.drive(
            [long], ("more lines", ""), ("[v]iew  ", "v"), ("the end", ""), (DECIDE, "a"), PAGER="cat"
        )
        self.assertEqual(terminal.exit_code(), 0)
        again = self.drive([note("b")], ("follows up", "s"), ("say (", "one more\n"), (DECIDE, "q"))
        self.assertEqual((again.exit_code(), self.status()["task"]["outcome"]), (0, None))
