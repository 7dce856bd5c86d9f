"""A second Ctrl-C gives up, but the second hang-up of a closed terminal does not."""

import signal
from contextlib import ExitStack

from support import Case, posix_only

from mirrorbot.lib import signals


@posix_only
class Diverted(Case):
    def gives_up_when_sent_twice(self, number):
        """The listener ends the diversion, as the gate does, and the second signal comes before it returns."""

        def listener():
            diversion.close()
            signal.raise_signal(number)

        self.addCleanup(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, signal.SIG_DFL))
        with signals.ending_as_on_ctrl_c(), ExitStack() as diversion:
            diversion.enter_context(signals.diverted(listener))
            try:
                signal.raise_signal(number)
            except KeyboardInterrupt:
                return True
        return False

    def test_a_second_ctrl_c_gives_up(self):
        self.assertTrue(self.gives_up_when_sent_twice(signal.SIGINT))

    def test_a_second_hang_up_does_not_however_soon_it_comes(self):
        self.assertFalse(self.gives_up_when_sent_twice(signal.SIGHUP))
        self.assertEqual(signal.getsignal(signal.SIGHUP), signal.SIG_DFL)
