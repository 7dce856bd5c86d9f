"""The history of the calls that have changed the workspace, and which of them have been undone."""

from collections.abc import Iterable, Iterator

from mirrorbot import Json
from mirrorbot.plugin.context import Context
from mirrorbot.store import folder_identity, ids
from mirrorbot.store.records import Event, Kind

CallKey = tuple[str, int]  # an item's ID, and the number of one of its calls


def key_of(call: Event) -> CallKey:
    return call.item or "", call.data["number"]


def items_of(calls: Iterable[Event]) -> list[str]:
    return list(dict.fromkeys(call.item or "" for call in calls))


class ChangeLog:
    """The whole team's calls that have changed the workspace, each as its event, in the order in which they ran."""

    def __init__(self, s: Context, after: int = 0) -> None:
        events = s.history.events(Kind.CHANGES, Kind.UNDONE, after=after)
        identity = folder_identity.identity_of(s.settings.workspace or "")
        completed_undos = {key_of(event) for event in events if event.kind == Kind.UNDONE}
        changes = [event for event in events if event.kind == Kind.CHANGES]
        self.at_this_path = [call for call in changes if folder_identity.have_one_path(call.data["folder"], identity)]
        """These include the calls in an earlier folder at this path, since the workspace may be a restored copy."""
        self.calls = [call for call in changes if folder_identity.are_same(call.data["folder"], identity)]
        self.undone_by: dict[CallKey, str] = {}
        """The ID of the undo, for each call that is undone."""
        for call in reversed(self.calls):  # newest first, so an undo that was itself undone is known
            if key_of(call) in completed_undos and key_of(call) not in self.undone_by:
                self.undone_by[tuple(call.data["undoes"])] = call.item or ""
        self.in_effect = [call for call in self.calls if key_of(call) not in self.undone_by]
        self.work = [call for call in self.in_effect if "undoes" not in call.data]
        """The calls in effect, without the undos, since an undo is reversed only if it is named."""

    def of_item(self, id: str) -> list[Event]:
        calls = {call.id: call for call in (*self.calls, *self.at_this_path) if ids.names(id, call.item or "")}
        return [call for _, call in sorted(calls.items())]

    def work_of_task(self, s: Context, id: str) -> list[Event]:
        """Return the work of a task and of all the tasks beneath it."""
        family = s.history.family(id)
        return [call for call in self.work if (call.task or "") in family]


def with_their_bulk(s: Context, calls: list[Event]) -> Iterator[tuple[Event, Json]]:
    """Yield each call with its saved changes. They load 1,000 at a time, to bound the memory and the writers' wait."""
    for start in range(0, len(calls), 1000):
        with s.history.frozen() as history:
            loaded = [(call, history.bulk(call) or {"changes": []}) for call in calls[start : start + 1000]]
        yield from loaded
