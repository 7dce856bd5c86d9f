"""What only a terminal gets: a waiting indicator, a hint and colour."""

from support import LEFT, Case, HeldReply, finish, posix_only
from terminal_session import Terminal


@posix_only
class OnATerminal(Case):
    def test_indicator_then_result_then_hint(self):
        self.model.will_say(held := HeldReply(LEFT))
        terminal = Terminal(self, "propose")
        terminal.expect("asking grok-4.3")
        held.released.set()
        terminal.expect("pending")
        terminal.expect(f"approve {self.status()['pending']['id']}")

    def test_colour_unless_no_color(self):
        for no_color, coloured in (("", True), ("1", False)):
            terminal = Terminal(self, "deny", NO_COLOR=no_color)
            self.assertEqual((terminal.exit_code(), "\x1b[31m" in terminal.screen), (4, coloured))

    def test_a_pipe_gets_the_result_alone(self):
        self.model.will_say(LEFT)
        ran = finish(self.spawn("propose"))
        self.assertRegex(ran.out, r"^pending [0-9a-f]{10}: left\n$")
        self.assertEqual(ran.err, "")
