"""A command's stdout and stderr. A failed write never stops the work, and API keys are masked."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

from mirrorbot.lib.keys import Keys


class Output:
    """A stream that notes a failed write instead of raising it."""

    def __init__(self, stream: TextIO, keys: Keys) -> None:
        self._stream, self._keys = stream, keys
        self.failure: OSError | None = None

    def write(self, text: str) -> int:
        with self._noting_failure():
            self._stream.write(self._keys.scrub(text))
        return len(text)

    def flush(self) -> None:
        with self._noting_failure():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = error
            # What is left in the buffer would fail again when Python exits, and turn the exit code into 120.
            with suppress(OSError), open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def forgiving(keys: Keys) -> Iterator[Output]:
    """Replace stdout and stderr with `Output`s within the block, and yield the one for stdout."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed, as by `>&-`; the next file that we opened would get its number
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    out, err = Output(sys.stdout, keys), Output(sys.stderr, keys)
    with redirect_stdout(cast(TextIO, out)), redirect_stderr(cast(TextIO, err)):
        try:
            yield out
        finally:
            out.flush()
            err.flush()
