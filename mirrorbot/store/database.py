"""The SQLite file: its tables, and connections to it.

It uses a rollback journal, not a write-ahead log. So reading needs neither free space nor the right to write, and
between commands the one file is the whole database. A connection lasts for one transaction, so threads share nothing.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import quote

from mirrorbot.lib.errors import Broken, Failed, GateClosed, MirrorError
from mirrorbot.store import files, ids

FOLDER, FILE = ".mirror", "mirror.db"
FORMAT = 2
SYNCHRONOUS = "FULL"
BUSY_SECONDS = 10  # a commit takes milliseconds, so a longer wait means that a process was suspended in one

# `bulk` is an event's last column, so that reading the others never touches its pages.
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA user_version = {FORMAT};
BEGIN;
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE agents (name TEXT PRIMARY KEY, data TEXT NOT NULL, state TEXT NOT NULL);

CREATE TABLE tasks (id TEXT PRIMARY KEY, parent TEXT, status TEXT NOT NULL, data TEXT NOT NULL);
CREATE INDEX tasks_by_parent ON tasks (parent) WHERE parent IS NOT NULL;

CREATE TABLE items (
    id TEXT PRIMARY KEY, agent TEXT NOT NULL, task TEXT, at REAL NOT NULL, status TEXT NOT NULL,
    owner TEXT, digest TEXT, is_awaited INTEGER NOT NULL, mark TEXT NOT NULL, folder TEXT NOT NULL, acted_at REAL,
    version INTEGER NOT NULL, size INTEGER NOT NULL DEFAULT 0, origin TEXT NOT NULL
);
CREATE INDEX items_by_agent ON items (agent);
CREATE INDEX items_open ON items (status) WHERE status IN ('pending', 'running');
CREATE INDEX items_by_digest ON items (digest) WHERE digest IS NOT NULL;
CREATE INDEX items_by_run ON items (digest, acted_at) WHERE acted_at IS NOT NULL;
CREATE INDEX items_by_size ON items (size);

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, kind TEXT NOT NULL, agent TEXT NOT NULL, task TEXT,
    item TEXT, shown_in TEXT, is_logged INTEGER NOT NULL, data TEXT NOT NULL, bulk TEXT
);
CREATE INDEX events_by_item ON events (item) WHERE item IS NOT NULL;
CREATE INDEX events_by_task ON events (task, kind) WHERE task IS NOT NULL;
CREATE INDEX events_by_kind ON events (kind);
CREATE INDEX events_shown ON events (agent) WHERE shown_in IS NOT NULL;
CREATE INDEX events_by_conversation ON events (agent, shown_in) WHERE shown_in IS NOT NULL;
CREATE INDEX events_logged ON events (agent) WHERE is_logged;
"""


class Database:
    def __init__(self, home: str) -> None:
        self.home, self.folder = home, os.path.join(home, FOLDER)
        self.path = os.path.join(self.folder, FILE)
        self._identity: str | None = None

    def exists(self) -> bool:
        """Return whether the file exists. Raise if it has vanished, or the budget would start again unnoticed."""
        has_been_seen = bool(self._identity)  # read this first, since another thread may be creating the file
        if os.path.exists(self.path):
            return True
        if has_been_seen:
            raise self._replaced()
        return False

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a read transaction. No other connection can commit until the block ends."""
        with _connected(self.path) as db:
            db.execute("BEGIN")
            self._check(db)
            yield db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a write transaction, which the caller commits.

        Other connections wait from the commit until the block ends.
        """
        with _connected(self.path) as db:
            db.executescript(f"PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = {SYNCHRONOUS}; BEGIN IMMEDIATE")
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._check(db)
            yield db

    @contextmanager
    def creating(self, path: str) -> Iterator[sqlite3.Connection]:
        """Fill a new database in one transaction. It appears at `path` only once it is complete."""
        draft = files.draft_for(path)
        files.replace(draft, [])
        with _connected(draft) as db:
            db.executescript(f"PRAGMA journal_mode = MEMORY; PRAGMA synchronous = {SYNCHRONOUS}; {_SCHEMA}")
            db.execute("INSERT INTO meta VALUES ('identity', ?)", [json.dumps(ids.new())])
            yield db
            commit(db)
        files.remove(f"{self.path}-journal")  # a deleted database's journal would be played back into this one
        files.rename(draft, path)

    def _check(self, db: sqlite3.Connection) -> None:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise Failed(f"{self.path} has format {version}, from a newer Mirror Bot", "it is untouched, so upgrade")
        if version != FORMAT:
            raise files.damaged(self.path, "it is empty, or belongs to another program")
        (identity,) = db.execute("SELECT value FROM meta WHERE key = 'identity'").fetchone()
        if self._identity not in (None, identity):
            raise self._replaced()
        self._identity = identity

    def _replaced(self) -> Broken:
        return Broken(f"the state in {self.home} was deleted or replaced while Mirror Bot ran", "restart it")


def commit(db: sqlite3.Connection) -> None:
    """Commit. This is a function so that the fault tests can kill the process just before or after any commit."""
    db.execute("COMMIT")


@contextmanager
def _connected(path: str) -> Iterator[sqlite3.Connection]:
    uri = f"file:{quote(os.fsencode(path))}?mode=rw"  # with mode=rw, a file that was just deleted is not created again
    try:
        with closing(sqlite3.connect(uri, timeout=BUSY_SECONDS, isolation_level=None, uri=True)) as db:
            db.row_factory = sqlite3.Row
            yield db
    except sqlite3.Error as error:
        raise _explained(path, error) from error


def _explained(path: str, error: sqlite3.Error) -> MirrorError:
    if "locked" in str(error):
        return GateClosed(f"another process holds {path}, and may be suspended", "resume or end it, then try again")
    if type(error) is sqlite3.DatabaseError or "no such" in str(error):
        return files.damaged(path, str(error))
    verb = "write" if os.access(path, os.R_OK) else "read"
    return Broken(f"cannot {verb} {path}: {error}", "free some space or check the rights, then retry")
