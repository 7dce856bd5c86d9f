"""Get a context for writing: take the agent's lock, and first finish whatever a crash has left half done."""

from collections.abc import Iterator
from contextlib import contextmanager

from mirrorbot.gate.context import Context
from mirrorbot.gate.home import Home
from mirrorbot.lib.errors import MirrorError
from mirrorbot.store.records import RUNNING

# In the state: the approved functions whose files are not written yet. The approval is saved first, so that the next
# writer can finish the job.
UNFINISHED = "unfinished"


@contextmanager
def writing(home: Home, patient: bool = False, for_a_reset: bool = False) -> Iterator[Context]:
    """Yield a context that holds the agent's lock. Unless `patient`, raise rather than wait for a running item."""
    with home.locked(patient) as lock:
        s = Context(home, for_a_reset=for_a_reset)
        s.lock = lock
        if not patient and s.in_flight and s.in_flight.status == RUNNING:  # its runner's lock file was deleted
            raise s.in_flight.still_running()
        s.close_interrupted_draft_items()
        if s.state.get(UNFINISHED):
            _finish_definitions_after_a_crash(s)
        with s.until_item_ends:
            yield s


@contextmanager
def deciding(home: Home, for_a_reset: bool = False) -> Iterator[Context]:
    """Like `writing`, but raise if an item's outcome is in doubt."""
    with writing(home, for_a_reset=for_a_reset) as s:
        if s.in_flight:
            raise s.in_flight.in_doubt()
        yield s


def finish_definitions(s: Context) -> None:
    """Pass approved function definitions to their layers. If a layer is off, its definitions wait until it is on."""
    current = s.item
    for record in list(s.state[UNFINISHED]):
        s.item = record
        if s.call("approve_define", record["command"]) is not None or record["id"] == current.get("id"):
            s.state[UNFINISHED].remove(record)
    s.item = current


def _finish_definitions_after_a_crash(s: Context) -> None:
    try:
        finish_definitions(s)
    except MirrorError as error:
        s.warn(f"an approved function is still not saved: {error}")
    s.commit()
