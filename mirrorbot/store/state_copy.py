"""state.json, in which 0.16 and earlier kept the state. It is now only a copy, so that those versions still run."""

import json
import os
import re
import zlib

from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json
from mirrorbot.store import files, log_file
from mirrorbot.store.database import FOLDER
from mirrorbot.store.queries import History
from mirrorbot.store.records import Agent

STATE = "state.json"
COPY_OF = "mirror.copy_of"  # in a state.json that is a copy: the database's identity
_CHECKSUM = "mirror.checksum"  # in that copy: of all its other keys
CHANGED_COPY = os.path.join(FOLDER, "changed-state.json")
_START_OF_A_STATE = rb'\W*format": ?1\b'


def write(history: History) -> None:
    """Write state.json, so that an older tag still runs in this folder. Another program's file is never replaced."""
    path = os.path.join(history.home, STATE)
    if copy := content(history):
        there = files.read_bytes(path)
        if there != copy and (not there or re.match(_START_OF_A_STATE, there)):
            if there and is_changed(history.home):
                files.replace(os.path.join(history.home, CHANGED_COPY), [there])
            files.replace(path, [copy], durably=False)


def content(history: History) -> bytes | None:
    """Return the bytes of the copy, or None if the main agent has no state yet."""
    snapshot = history.snapshot(Agent(MAIN, ""))
    agent, task = snapshot.agent, snapshot.task
    if not (agent.serial and "position" in snapshot.shared_state):
        return None
    shown = task and task.text and {"text": task.text, "outcome": None if task.is_open else task.status}
    gate: Json = {"run": agent.run, "last_id": agent.last_proposed, "pending": None, "started": None, "unfinished": []}
    keys = {**snapshot.shared_state, **snapshot.own_state, **gate, "task": shown or None}
    copy = {"format": 1, **keys, COPY_OF: history.meta("identity")}
    return json.dumps({**copy, _CHECKSUM: _checksum_of(copy)}).encode() + b"\n"


def is_changed(home: str) -> bool:
    """Whether an older version, or a person, has written to the copy."""
    saved = files.load_or_empty(os.path.join(home, STATE))
    return _CHECKSUM in saved and saved.pop(_CHECKSUM) != _checksum_of(saved)


def has_state(home: str) -> bool:
    """Return whether the home has a state.json of ours. One that belongs to another program does not count."""
    try:
        with open(os.path.join(home, STATE), "rb") as file:
            data = file.read()
    except OSError as error:
        return isinstance(error, PermissionError) and os.path.exists(os.path.join(home, log_file.FILE))
    try:
        return isinstance(saved := json.loads(data), dict) and "format" in saved
    except ValueError:  # it is damaged, so judge by its start and by whether our log is there
        return bool(re.match(_START_OF_A_STATE, data)) or os.path.exists(os.path.join(home, log_file.FILE))


def require_no_foreign_state(home: str) -> None:
    """Raise if the home has another program's state.json. Call it before the main agent's first write."""
    files.load_record(os.path.join(home, STATE))


def _checksum_of(state: Json) -> int:
    return zlib.crc32(json.dumps(state, sort_keys=True).encode())
