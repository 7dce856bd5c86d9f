"""A home's state and log, kept in agreement through races and crashes.

The atomic write of state.json is the only commit point. It carries the log lines that go with it,
so whoever writes next can finish an append that a crash cut short.
"""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from mirrorbot import Json, files, locks, logbook, state
from mirrorbot.errors import Broken, GateClosed

PATIENCE_SECONDS = 60


class Store:
    def __init__(self, home: str) -> None:
        self.home = home
        self.state_path = os.path.join(home, "state.json")
        self.log_path = os.path.join(home, "driver.log")

    def exists(self) -> bool:
        return os.path.lexists(self.state_path)

    def load(self) -> Json:
        record = files.load_record(self.state_path)
        if record is None:
            return state.initial()
        saved = {**state.initial(), "position": None, "heading": None, **record}  # a lost pose has no default
        if key := state.bad_key(saved):
            raise files.damaged(self.state_path, f'"{key}" is missing or impossible')
        return saved

    def glance(self) -> tuple[Json, bool]:
        """The state, and whether a live process is carrying out its started item. Never waits."""
        saved = self.load()
        if not saved["started"]:
            return saved, False
        with locks.probe(self._lock("run")) as held:
            # With the lock free, the runner either died or has just finished: look again.
            return (saved, True) if held else (self.load(), False)

    @contextmanager
    def writing(self, patient: bool = False) -> Iterator[Json]:
        """Become the only writer. Unless `patient`, give up rather than wait for a running item."""
        deadline = time.monotonic() + PATIENCE_SECONDS

        def while_busy() -> None:
            if patient:
                return
            saved, running = self.glance()
            if running:
                raise GateClosed(f"{saved['started']['item']['id']} is running; wait for it to end")
            if time.monotonic() > deadline:
                raise GateClosed(f"another command is busy in {self.home}; let it end, then try again")

        with locks.exclusive(self._lock("state"), while_busy):
            saved = self.load()
            if tail := saved.pop("log_tail", None):
                with self._writing_log():
                    logbook.finish_append(self.log_path, tail)
            yield saved

    def asking(self) -> AbstractContextManager[None]:
        def give_up() -> None:
            raise GateClosed("a command is already being asked for; `status` shows it once it is pending")

        return locks.exclusive(self._lock("ask"), give_up)

    def running(self) -> AbstractContextManager[None]:
        return locks.exclusive(self._lock("run"))

    def commit(self, new_state: Json, log_text: str) -> None:
        """Save the state and its log lines: both, or neither. Only inside `writing`."""
        if key := state.bad_key({**state.initial(), **new_state}):
            raise Broken(f'nothing was saved: a layer gave "{key}" an impossible value')
        if not log_text:
            files.save_record(self.state_path, {**new_state, "log_tail": None})
            return
        previous = files.read_bytes(self.state_path)
        with self._writing_log():
            tail = logbook.plan_append(self.log_path, log_text)
            files.save_record(self.state_path, {**new_state, "log_tail": tail})
            try:
                logbook.finish_append(self.log_path, tail)
            except OSError:
                self._undo(previous, tail["at"])
                raise

    def check_writable(self) -> None:
        """Find a full or read-only disk before money is spent. Only inside `writing`."""
        trial = self.state_path + ".tmp"
        try:
            with open(trial, "wb") as file:
                file.write(bytes(4096))
        except OSError as error:
            raise files.cannot_write(self.state_path, error) from error
        finally:
            with suppress(OSError):
                os.unlink(trial)
        if os.path.exists(self.log_path):
            with self._writing_log():
                open(self.log_path, "ab").close()

    def _undo(self, previous: bytes | None, log_size: int) -> None:
        try:
            if os.path.isfile(self.log_path) and os.path.getsize(self.log_path) > log_size:
                os.truncate(self.log_path, log_size)
            if previous is None:
                os.unlink(self.state_path)
            else:
                files.replace(self.state_path, [previous])
        except (OSError, Broken) as error:
            raise Broken(
                f"saved, but cannot write {self.log_path}; free some space and the next command adds the line"
            ) from error

    @contextmanager
    def _writing_log(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise files.cannot_write(self.log_path, error) from error

    def _lock(self, name: str) -> str:
        return os.path.join(self.home, f".mirror-{name}.lock")
