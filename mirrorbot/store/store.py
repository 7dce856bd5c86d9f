"""A home on disk: its one database, and the locks that keep commands apart."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from mirrorbot.lib.errors import Broken, GateClosed, Remedy
from mirrorbot.lib.keys import Keys
from mirrorbot.store import database, files, ids, locks, log_file, migration, private_files, state_copy
from mirrorbot.store.database import Database
from mirrorbot.store.queries import History
from mirrorbot.store.records import PENDING, RUNNING, Agent, Item
from mirrorbot.store.transaction import Transaction

PATIENCE_SECONDS = 60
PROBE_SECONDS = 0.1  # `locks.is_held` takes a lock for a moment, so wait this long before giving up


class Store:
    """Access to one home. Constructing it touches no file, and reading creates none unless the home is migrated."""

    def __init__(self, home: str, keys: Keys) -> None:
        self.home, self._keys, self._database = home, keys, Database(home)
        self._history = History(self._database)
        note = os.path.join(self._database.folder, "log-owed")
        self._owed = log_file.OwedLines(home, note, self._history.spent)
        self._held: set[tuple[int, str]] = set()
        self._protected: set[str] = set()

    @property
    def history(self) -> History:
        if not self._database.exists() and migration.is_needed(self.home):
            self._create()
        return self._history

    def exists(self) -> bool:
        return self._database.exists() or migration.is_needed(self.home)

    def has_anything(self) -> bool:
        return self.exists() or bool(private_files.saved_work_in(self.home))

    def make_folder_of(self, item: Item) -> str:
        """Return the private folder for an item's files, which is pruned with it."""
        folder = self._history.folder_of(item)
        files.make_own_folder(os.path.dirname(folder))
        files.make_folder(folder)
        return folder

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Commit at the end of the block. Nothing slow belongs in it, since readers may have to wait."""
        if not self._database.exists():
            self._create()
        with self._database.writing() as db:
            tx, commit = Transaction(self._database, db, self._keys), ids.new()
            with self._writing_the_log():
                self._owed.write(tx.meta("latest commit"))
            yield tx
            tx.set_meta("latest commit", commit)
            with self._writing_the_log():
                self._owed.plan(commit, tx.log_lines, tx.claimed)
            database.commit(db)
            with suppress(Broken):  # only older versions read it, and the next commit writes it again
                state_copy.write(tx)
            try:
                self._owed.write(commit)
            except OSError as error:
                cause = f"saved, but cannot write {log_file.FILE} in {self.home}: {error.strerror}"
                tx.problem = Broken(cause, "free some space, and the next command adds the line")

    def check_writable(self, agent: Agent) -> None:
        """Raise if the disk is full or read-only. Call it before money is spent."""
        with self.transaction(), self._writing_the_log():
            if os.path.exists(path := os.path.join(self.home, agent.folder, log_file.FILE)):
                open(path, "ab").close()

    def move_to(self, other: "Store") -> None:
        """Move this home into one that has no database yet. The move takes effect with one rename."""
        with ExitStack() as locked:
            for agent in self.history.agents(with_queues=True).values():
                locked.enter_context(self.agent_lock(agent))
            for item in self.history.open_items():
                if item.owner and item.status in (PENDING, RUNNING):  # its owner would go on using this home
                    raise GateClosed(
                        f"the home in {self.home} cannot move while {item.id} is open", "decide it, or let it end"
                    )
            moved, copied = private_files.to_move(self.home) if self.exists() else ([], [])
            try:
                for path in (*moved, *copied, *private_files.saved_work_in(self.home)):
                    files.copy(os.path.join(self.home, path), os.path.join(other.home, path))
                if self._database.exists():
                    files.remove(draft := files.draft_for(other._database.folder))
                    files.copy(self._database.folder, draft)
                    files.remove(other._database.folder)
                    files.rename(draft, other._database.folder)
            except OSError as error:
                raise files.cannot_write(other.home, error) from error
            for path in (*moved, database.FOLDER, *([state_copy.STATE] if state_copy.has_state(self.home) else [])):
                files.remove(os.path.join(self.home, path))
        files.remove_if_empty(os.path.join(self.home, "history"))

    def _create(self) -> None:
        with self.lock("create"):
            if not self._database.exists():
                migration.create(self._database, self._keys)

    @contextmanager
    def _writing_the_log(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise files.cannot_write(error.filename or os.path.join(self.home, log_file.FILE), error) from error

    # Locks

    def lock_path(self, name: str) -> str:
        """Return the path of a file among the locks, whose private folder is made if need be."""
        self._database.exists()  # raises, rather than bring a deleted home back
        files.make_folder(self.home)
        files.make_own_folder(self._database.folder)
        return self._history.lock_path(name)

    def lock(self, name: str, while_busy: locks.WhileBusy | None = None) -> AbstractContextManager[locks.Lock]:
        """Return a lock for the whole team. By default, waiting for it fails after a minute."""
        return locks.exclusive(self.lock_path(name), while_busy or self._patience())

    @contextmanager
    def agent_lock(self, agent: Agent, patient: bool = False) -> Iterator[locks.Lock]:
        """Hold the lock on an agent's state. Unless `patient`, raise rather than wait for a running item."""
        holder, give_up_in_time = (threading.get_ident(), agent.name), self._patience()
        if patient and holder in self._held:
            raise GateClosed(
                "one gated function cannot call another: under a layer of your own, calls run one at a time"
            )

        def while_busy() -> None:
            if not patient:
                self._require_idle(agent)
                give_up_in_time()

        folder = os.path.join(self.home, agent.folder)
        files.make_folder(self.history.home)
        with locks.exclusive(os.path.join(folder, locks.STATE_LOCK), while_busy) as lock:
            self._protect(agent)
            if self._owed.exist():  # an empty transaction appends the log lines that a crash left unwritten
                with suppress(Broken), self.transaction():
                    pass
            self._held.add(holder)
            try:
                yield lock
            finally:
                self._held.discard(holder)

    def release_early(self, agent: Agent, lock: locks.Lock) -> None:
        self._held.discard((threading.get_ident(), agent.name))
        lock.release()

    def _require_idle(self, agent: Agent) -> None:
        for item in self.history.open_items():
            if item.agent == agent.name and item.status == RUNNING and not item.origin.is_aside:
                raise item.still_running()

    @contextmanager
    def running(self, id: str) -> Iterator[None]:
        """Hold an item's run lock, which makes it show as running. Without the lock, an unfinished item is unknown."""
        with self.lock(f"{id}.run") as lock:
            try:
                yield
            finally:
                lock.remove()

    def asking(self, agent: str, what: str = "ask") -> AbstractContextManager[object]:
        """Return the lock to hold during a model call, so that simultaneous proposals pay only once."""
        remedy = Remedy("`status` shows it once it is pending", "look")
        busy = GateClosed("a command is already being asked for", remedy)
        return self.lock(f"{agent}.{what}", locks.giving_up_after(PROBE_SECONDS, busy))

    def _patience(self) -> locks.WhileBusy:
        busy = GateClosed(f"another command is busy in {self.home}", "let it end, then try again")
        return locks.giving_up_after(PATIENCE_SECONDS, busy)

    # Halting needs no database. It makes a batch's lock file one byte longer, which takes no room on a full disk.
    # It also writes to each running program's named pipe, whose listener stops that program.

    @contextmanager
    def running_a_batch(self, agent: str) -> Iterator["HaltSwitch"]:
        switch = HaltSwitch(self.lock_path(f"{agent}.batch"))
        with self.lock(f"{agent}.batch"):
            yield switch

    def running_a_draft(self, agent: str) -> AbstractContextManager["HaltSwitch"]:
        return self.running_a_batch(f"{agent}.draft")

    def has_running_draft(self, agent: str | None = None) -> bool:
        return any(map(locks.is_held, self._lock_files(agent, ".draft.batch")))

    def has_work_to_halt(self) -> bool:
        """Whether any batch, draft or program is running."""
        has_a_batch = any(map(locks.is_held, self._lock_files(None, ".batch")))
        return has_a_batch or any(map(_has_a_listener, self._lock_files(None, ".halt")))

    def halt(self, agent: str | None = None) -> bool:
        """Ask one agent's running batch, or all, to start no further call. Returns whether one was running."""
        running = list(filter(locks.is_held, self._lock_files(agent, ".batch")))
        for path in running:
            try:
                os.truncate(path, os.path.getsize(path) + 1)
            except OSError as error:
                raise files.cannot_write(path, error) from error
        return bool(running)

    def halt_pipe(self, agent: str) -> str:
        """Return a new path for a named pipe. Whoever makes it and listens there is told of a halt."""
        for path in self._lock_files(agent, ".halt"):
            if not _has_a_listener(path):  # its listener was killed
                files.remove(path)
        return self.lock_path(f"{agent}.{ids.new()}.halt")

    def halt_programs(self, agent: str | None = None) -> int:
        """Tell one agent's running programs, or all, to stop. Return how many were told."""
        count = 0
        for path in self._lock_files(agent, ".halt"):
            with suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as pipe:
                count += pipe.write(b"h") or 0  # a pipe that nobody listens on cannot be opened
        return count

    def _lock_files(self, agent: str | None, ending: str) -> list[str]:
        folder = self._history.lock_path("")
        names = [name for name in (os.listdir(folder) if os.path.isdir(folder) else ()) if name.endswith(ending)]
        return [os.path.join(folder, name) for name in names if agent in (None, name.partition(".")[0])]

    def _protect(self, agent: Agent) -> None:
        if agent.name not in self._protected:
            self._protected.add(agent.name)
            if agent.in_team:
                private_files.protect(os.path.join(self.home, agent.folder), private_files.OF_AN_AGENT)
            private_files.protect(self.home, private_files.OF_THE_DATABASE)


def _has_a_listener(pipe: str) -> bool:
    try:
        os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


class HaltSwitch:
    """Tells a running batch whether `halt` was called, by watching the size of its lock file."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._size_at_start = self._size()

    @property
    def is_pressed(self) -> bool:
        return self._size() > self._size_at_start

    def _size(self) -> int:
        with suppress(OSError):
            return os.path.getsize(self._path)
        return 0
