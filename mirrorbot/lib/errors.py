"""One error for each exit code. A hook stops an operation by raising one of them."""

import errno
from typing import NamedTuple

from mirrorbot.data.text import clip, escape


class Remedy(NamedTuple):
    """What to do next, in the command line's words."""

    words: str
    action: str = ""
    """A name for advice that fits only a terminal. Other front ends look their own words up by it."""


class MirrorError(Exception):
    """The base of all our errors. As text it is one line: the cause, then the remedy."""

    exit_code = 1
    report = ""
    """For an approval that failed: the result of each call."""
    shown_above = ""
    """The part of the cause that the report already shows. A terminal prints "see above" in its place."""
    other_ways: tuple[str, ...] = ()
    """Further remedies, each a line of its own on a terminal."""
    keys: dict[str, object] | None = None
    """What was achieved despite the error, for the `--json` object."""

    def __init__(self, cause: object = "", remedy: Remedy | str = "") -> None:
        super().__init__(cause)
        self.cause = str(cause)
        self.remedy = remedy if isinstance(remedy, Remedy) else Remedy(remedy)

    def __str__(self) -> str:
        return with_remedy(self.cause, self.remedy.words)

    @property
    def line(self) -> str:
        """The error as a terminal shows it."""
        message = str(self)
        if self.shown_above:
            message = "; see above".join(message.rsplit(self.shown_above, 1))
        return f"{'refused' if isinstance(self, Refused) else 'error'}: {message}"


class Failed(MirrorError):
    """Something went wrong. Raised after `s.outside()`, it says that the outcome is known."""


class Broken(Failed):
    """A failure that says nothing about the outcome: a bug in a layer, or a disk that refused a write."""


class Halted(Failed):
    """A person stopped the item. The calls that had ended by then are done."""


class BadInput(MirrorError):
    """Bad usage, a bad setting or a bad input file."""

    exit_code = 2


class Refused(MirrorError):
    """A reply, an edit or a candidate was not acceptable."""

    exit_code = 3


class GateClosed(MirrorError):
    """The gate cannot do this now: nothing is pending, the ID does not match, or the item is busy or stale."""

    exit_code = 4


class NothingToDecide(GateClosed):
    """Nothing is pending in this home. Its inbox may still have items from elsewhere."""


class OutcomeUnknown(MirrorError):
    """An effect on the outside may or may not have happened."""

    exit_code = 5


class Interrupted(MirrorError):
    """The person pressed Ctrl-C."""

    exit_code = 130


LOOK_FIRST = Remedy("read it with `status` first", "look")
GIVE_A_TASK = Remedy("give one with `task TEXT`", "task")
SHOW_THE_TRACEBACK = Remedy("MIRROR_DEBUG=1 shows where")


def with_remedy(cause: str, remedy: str) -> str:
    return f"{cause}; {remedy}" if remedy else cause


def as_mirror_error(error: BaseException) -> MirrorError:
    if isinstance(error, MirrorError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Interrupted("interrupted", Remedy("`status` shows where things stand", "look"))
    return as_broken(error, "unexpected")


def as_broken(error: BaseException, opening: str) -> Broken:
    """Word an exception that nobody has expected. A full disk can strike anywhere, and is not a bug."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Broken(f"cannot write: {error.strerror}", "free some space, then retry")
    return Broken(f"{opening} {clip(escape(f'{type(error).__name__}: {error}'), 300)}", SHOW_THE_TRACEBACK)


class UnreadableFile(ValueError):
    """What is wrong with a file, in words for people. The caller knows the file's name, and raises its own error."""
