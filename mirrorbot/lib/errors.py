"""One error per exit code. A hook stops an operation by raising one of them."""

from mirrorbot.data.text import escape as _escape


class MirrorError(Exception):
    """The message is one line: the cause, then what to do next."""

    exit_code = 1
    report = ""
    """For an approval that failed: what came of each call."""
    shown_above = ""
    """The part of the message that the report shows better, on lines of its own."""
    keys: "dict[str, object] | None" = None
    """What was achieved all the same, for the `--json` object."""

    @property
    def line(self) -> str:
        """As a terminal shows it."""
        message = "; see above".join(str(self).rsplit(self.shown_above, 1)) if self.shown_above else self
        return f"{'refused' if isinstance(self, Refused) else 'error'}: {message}"


class Failed(MirrorError):
    """Something went wrong. Raised after `s.outside()`, it vouches that the outcome is known."""


class Broken(Failed):
    """A failure that vouches for nothing: a bug in a layer, or a disk that refused a write."""


class Halted(Failed):
    """A person stopped the item. The calls that had ended by then are done."""


class BadInput(MirrorError):
    """Bad usage, a bad setting or a bad input file."""

    exit_code = 2


class Refused(MirrorError):
    """A reply, an edit or a candidate was not acceptable."""

    exit_code = 3


class GateClosed(MirrorError):
    """The gate is in no state to do this: nothing pending, another id, busy or stale."""

    exit_code = 4


class OutcomeUnknown(MirrorError):
    """An effect on the outside may or may not have happened."""

    exit_code = 5


class Interrupted(MirrorError):
    """The person pressed Ctrl-C."""

    exit_code = 130


def as_mirror_error(error: BaseException) -> MirrorError:
    if isinstance(error, MirrorError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Interrupted("interrupted; `status` shows where things stand")
    return Broken(f"unexpected {type(error).__name__}: {_escape(str(error))}; MIRROR_DEBUG=1 shows where")
