"""A home's state and log, kept in agreement through races, crashes and accidents.

The atomic write of state.json is the only commit point. It carries the log lines that go with it,
so whoever writes next can finish an append that a crash cut short.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from threading import get_ident
from typing import TYPE_CHECKING

from mirrorbot.lib.errors import Broken, GateClosed
from mirrorbot.lib.keys import Keys
from mirrorbot.lib.types import Json
from mirrorbot.store import files, ids, locks, logbook, own_files, state
from mirrorbot.store.history import History

if TYPE_CHECKING:
    from mirrorbot.store.waiting_room import WaitingRoom

PATIENCE_SECONDS = 60
GLANCE_SECONDS = 0.1  # `is_asking` takes the lock too, for a moment
_HALT_FILE = ".mirror-halt"
# The store's own keys in state.json. Hooks never see them.
_TAIL, _IDENTITY = "log_tail", "mirror.home"


class Overtaken(GateClosed):
    """Someone else changed the state while we believed that we held its lock."""


class _Turn:
    """One writer's hold on the state."""

    def __init__(self, lock: locks.Lock, known: bytes | None) -> None:
        self.lock = lock
        self.known = known
        """What state.json holds, unless someone got past the lock."""
        self.has_stepped_aside = False


class Store:
    def __init__(self, home: str, keys: Keys | None = None) -> None:
        self.home, self._keys = home, keys or Keys(())
        self.state_path = os.path.join(home, "state.json")
        self.log_path = os.path.join(home, "driver.log")
        self.spent = ids.Spent(os.path.join(home, ".mirror-spent"))
        self.history = History(home, self._keys)
        self._owed_path = os.path.join(home, ".mirror-log-owed")
        self.complete: Callable[[Json], Json] = lambda saved: saved
        """Adds to a state what is kept elsewhere."""
        self._identity: object = None
        self._turns: dict[int, _Turn] = {}
        self._to_protect: list[tuple[str, own_files.Group]] = [(home, own_files.OF_THE_GATE)]

    def exists(self) -> bool:
        return self._read(in_full=False)[0] is not None

    def load(self) -> Json:
        return self._read()[1]

    def outline(self) -> Json:
        """Only what state.json itself holds: a large item is not loaded."""
        return self._read(in_full=False)[1]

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
        give_up_in_time, turn, outer = self.patience(), None, self._turns.get(get_ident())
        if patient and outer and not outer.has_stepped_aside:
            raise GateClosed("one gated call cannot wait for another while calls take turns, as under your own layer")

        def while_busy() -> None:
            if not patient and turn is None:  # a writer that has to take its lock again has work to save
                self._require_idle()
                give_up_in_time()

        if self._identity is not None:
            self.outline()  # taking the lock would bring a deleted folder back
        with locks.exclusive(self._lock("state"), while_busy) as lock:
            data, saved = self._read_and_finish()
            while self._to_protect:
                own_files.protect(*self._to_protect.pop())
            if saved["started"] and not patient:  # its runner is alive if only the lock's file was deleted
                self._require_idle()
            turn = self._turns[get_ident()] = _Turn(lock, data)
            try:
                yield saved
            finally:
                del self._turns[get_ident()]
                if outer:  # a gated function has called another
                    self._turns[get_ident()] = outer

    def asking(self) -> AbstractContextManager[object]:
        glance_ends_at = time.monotonic() + GLANCE_SECONDS

        def give_up() -> None:
            if time.monotonic() > glance_ends_at:
                raise GateClosed("a command is already being asked for; `status` shows it once it is pending")

        return locks.exclusive(self._lock("ask"), give_up)

    def is_asking(self) -> bool:
        with locks.probe(self._lock("ask")) as is_held:
            return is_held

    def running(self) -> AbstractContextManager[object]:
        self._turns[get_ident()].lock.secure()  # always in this order, or two runners could wait for each other
        return locks.exclusive(self._lock("run"), self.patience())

    def running_a_batch(self) -> AbstractContextManager[object]:
        return locks.exclusive(self._lock("batch"), self.patience())

    def last_halt(self) -> bytes | None:
        """A value that changes whenever `ask_to_halt` finds a batch."""
        return files.read_bytes(os.path.join(self.home, _HALT_FILE))

    def ask_to_halt(self) -> bool:
        """Whether a batch is running, which then starts no further call. Needs no state, and never waits."""
        with locks.probe(self._lock("batch")) as is_running:
            if is_running:
                files.replace(os.path.join(self.home, _HALT_FILE), [ids.new().encode()])
        return is_running

    def commit(self, new_state: Json, log_text: str, approved: str = "") -> None:
        """Save the state, its log lines and the ID that they approve: all, or none. Only inside `writing`."""
        ours = to_save = self._keys.scrub(new_state)
        if key := state.bad_key({**state.initial(), "position": None, "heading": None, **ours}):
            raise Broken(f'nothing was saved: a layer gave "{key}" an impossible value')
        turn = self._turns[get_ident()]
        turn.lock.secure()
        previous = files.read_bytes(self.state_path)
        if previous != turn.known:
            previous, theirs = self._read_and_finish()
            to_save = (state.merge if turn.has_stepped_aside else _combined)(self._parse(turn.known), ours, theirs)
        identity = ids.new() if previous is None else self._identity
        if log_text:
            with self._writing_log():
                tail = {**logbook.plan_append(self.log_path, log_text), "id": ids.new(), "approved": approved}
                self._save_owing(data := self._encode(to_save, tail, identity), tail)
                try:
                    self._pay(tail)
                except OSError:
                    self._undo(previous, tail["at"])
                    raise
        else:
            files.replace(self.state_path, [data := self._encode(to_save, None, identity)])
        self._identity = identity
        turn.known = data if to_save is ours else self._encode(ours, None, None)

    def step_aside(self) -> None:
        """Let others write during a long wait. The next commit takes the lock again, and goes on top of theirs."""
        turn = self._turns[get_ident()]
        turn.has_stepped_aside = True
        turn.lock.release()

    @property
    def waiting_room(self) -> "WaitingRoom":
        from mirrorbot.store.waiting_room import WaitingRoom

        return WaitingRoom(self.home, self._keys)

    def check_writable(self) -> None:
        """Find a full or read-only disk before money is spent. Only inside `writing`."""
        trial = files.draft_for(self.state_path)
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

    # state.json

    def from_file(self, record: Json) -> Json:
        """A store of another kind may have an older form to read."""
        return record

    def to_file(self, saved: Json) -> Json:
        return state.with_items(saved, self.history.slim)

    def _read(self, in_full: bool = True) -> tuple[bytes | None, Json]:
        """The file and its state. A home that this Store has known may not vanish: its budget would start again."""
        known = self._identity
        data = files.read_bytes(self.state_path)
        saved = self._parse(data, in_full)
        identity = None if data is None else saved.pop(_IDENTITY, "")
        if known is not None and identity != known:
            raise Broken(f"the state in {self.home} was deleted or replaced while Mirror Bot ran; restart it")
        if identity is not None:
            self._identity = identity
        return data, self.complete(saved) if in_full else saved

    def _read_and_finish(self) -> tuple[bytes | None, Json]:
        data, saved = self._read()
        if tail := saved.pop(_TAIL, None):
            with self._writing_log():
                self._finish(tail)
        return data, saved

    def _parse(self, data: bytes | None, in_full: bool = True) -> Json:
        if data is None:
            return state.initial()
        record = self.from_file(files.parse_record(self.state_path, data))
        saved = {**state.initial(), "position": None, "heading": None, **record}  # a lost pose has no default
        if key := state.bad_key(saved):
            raise files.damaged(self.state_path, f'"{key}" is missing or impossible')
        return state.with_items(saved, self.history.whole) if in_full else saved

    def _encode(self, saved: Json, tail: Json | None, identity: object) -> bytes:
        return files.encode_record(
            self.state_path,
            {**self.to_file(saved), _TAIL: tail, **({_IDENTITY: identity} if identity else {})},
        )

    # The lines that a commit owes to the log. A rotated log cannot say whether they were written,
    # so a note with their ID stands from just before the commit until they are.

    def _save_owing(self, data: bytes, tail: Json) -> None:
        try:
            with open(self._owed_path, "w") as note:
                note.write(tail["id"])
            files.replace(self.state_path, [data])
        except (OSError, Broken):
            self._forget_debt()
            raise

    def _finish(self, tail: Json) -> None:
        if "id" not in tail:  # 0.9.1 and before left no note, and made sure that the log existed
            logbook.finish_append(self.log_path, tail, is_owed=tail["at"] == 0 and _is_empty(self.log_path))
        elif files.read_bytes(self._owed_path) == str(tail["id"]).encode():
            self._pay(tail)
        else:
            logbook.finish_append(self.log_path, tail)

    def _pay(self, tail: Json) -> None:
        logbook.finish_append(self.log_path, tail, is_owed=True)
        if tail.get("approved"):
            self.spent.add(tail["approved"], ids.RAN)
        self._forget_debt()

    def _forget_debt(self) -> None:
        with suppress(OSError):
            os.unlink(self._owed_path)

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
        self._forget_debt()

    @contextmanager
    def _writing_log(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise files.cannot_write(self.log_path, error) from error

    # Locks

    def _lock(self, name: str) -> str:
        return os.path.join(self.home, f".mirror-{name}.lock")

    def _require_idle(self) -> None:
        saved, running = self.glance()
        if running:
            raise GateClosed(f"{saved['started']['item']['id']} is running; wait for it to end")

    def patience(self) -> Callable[[], None]:
        deadline = time.monotonic() + PATIENCE_SECONDS

        def give_up_in_time() -> None:
            if time.monotonic() > deadline:
                raise GateClosed(f"another command is busy in {self.home}; let it end, then try again")

        return give_up_in_time


def _is_empty(path: str) -> bool:
    return os.path.isfile(path) and not os.path.getsize(path)


def _combined(base: Json, ours: Json, theirs: Json) -> Json:
    """Our changes on top of theirs. If they moved the gate, we may only record what has already happened."""
    ends_a_run = base["started"] and not ours["started"]
    if not ends_a_run and any(base[key] != theirs[key] for key in state.GATE_KEYS):
        raise Overtaken("state.json was changed meanwhile, and is left as it is now; read it with `status`")
    merged: Json = state.merge(base, ours, theirs)
    return merged
