"""What one operation adds to history/. It is written just before the state, which refers to it."""

import json
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from mirrorbot.gate.items import Item
from mirrorbot.lib import user_files
from mirrorbot.lib.errors import BadInput, Broken
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json
from mirrorbot.plugin.commands import Result
from mirrorbot.store import files, history, ids
from mirrorbot.store.state import UNDER_WAY

if TYPE_CHECKING:
    from mirrorbot.model.transcript import Transcript

# In the state: the name of the item that ran last, and where the task's transcript is, if it has one.
LAST, TRANSCRIPT = "mirror.last", "mirror.transcript"
DEFAULT_CONTEXT, DEFAULT_HISTORY_MB = 60_000, 1024
OUTPUT_IN_A_RECORD = 2000


def context_limit(settings: Settings) -> int:
    return int(settings.number("MIRROR_CONTEXT", 500, 100_000_000) or DEFAULT_CONTEXT)


def history_limit(settings: Settings) -> float:
    megabytes = settings.number("MIRROR_HISTORY_MB", 0, 10_000_000)
    return (DEFAULT_HISTORY_MB if megabytes is None else megabytes) * user_files.MIB


class Journal:
    def __init__(self, kept: history.History, settings: Settings, via: str, warn: Callable[[str], None]) -> None:
        self.history, self._settings, self._via, self._warn = kept, settings, via, warn
        self._records: dict[str, list[Json]] = {}
        self.signed: Json = {}
        """The signature of a person who decided in another process."""
        self._notes: list[Json] = []
        self.turns: list[Json] = []
        """For the transcript. They are dropped if the task has none."""

    def decided(self, item: Json, decision: str, **more: object) -> None:
        self.add(item, {"decision": decision, **self.signature(), **more, "item": self.history.slim(item)})

    def signature(self) -> Json:
        user = self._settings.get("USER") or self._settings.get("LOGNAME") or self._settings.get("USERNAME")
        return {"by": "person", "user": user, "via": self._via, **self.signed, "at": round(time.time(), 3)}

    def result(self, item: Item, number: int, result: Result) -> None:
        if len(result.output) > OUTPUT_IN_A_RECORD:
            try:
                file = f"{history.name_of(item.record)}.{number}.txt"
                self.history.save(file, result.output.encode(errors="surrogatepass"))
            except Broken as error:  # the call has been made, so a full disk must not put its outcome in doubt
                self._warn(f"only the start of an output is kept: {error}")
        record = {"call": number, "outcome": result.outcome, "output": result.output[:OUTPUT_IN_A_RECORD]}
        extras = {"picture": result.picture, "facts": dict(result.facts), "had_no_effect": not result.was_made}
        record.update((key, value) for key, value in extras.items() if value)
        self.add(
            item.record,
            {**record, "length": len(result.output), "for_model": result.for_model and not result.excerpt_of},
        )

    def note(self, kind: str, label: str, text: str = "") -> None:
        self._notes.append({"kind": kind, "label": label, "text": text})

    def write_notes(self) -> None:
        """After the commit: nothing refers to a note, and none may tell of what was not saved."""
        while self._notes:
            try:
                self.history.add_note(self._notes.pop(0))
            except Broken as error:
                self._warn(f"that is saved, but the page will not show it: {error}")

    def add(self, item: Json, record: Json) -> None:
        self._records.setdefault(history.name_of(item), []).append(record)

    def write(self, state: Json) -> None:
        """Before the commit of `state`, whose pointer to the transcript this moves on."""
        for name in list(self._records):
            self.history.append(name, self._records[name])
            del self._records[name]
        turns, self.turns = self.turns, []
        if turns and (pointer := _pointer_in(state)):
            transcript = self.transcript(pointer)
            transcript.turns += turns
            transcript.fit(pointer["limit"])
            # Two files take turns, so that the one which the saved state names is never the one being replaced.
            pointer = state[TRANSCRIPT] = {**pointer, "slot": "b" if pointer["slot"] == "a" else "a"}
            content = {"id": pointer["id"], "turns": transcript.turns, "is_abridged": transcript.is_abridged}
            self.history.save(f"transcript-{pointer['slot']}.json", files.encode_record(self.history.folder, content))

    def prune(self, state: Json) -> None:
        in_hand = [state.get("pending"), (state.get("started") or {}).get("item")]
        keep = [str(state.get(LAST)), *(history.name_of(item) for item in in_hand if item)]
        keep += [mark["name"] for mark in state.get(UNDER_WAY, {}).values()]
        keep += [name for holder in (state, *in_hand) if holder for name in holder.get(history.KEEP, ())]
        with suppress(BadInput):  # `propose` names a bad limit
            self.history.prune(history_limit(self._settings), keep)

    def pointer_for(self, state: Json) -> Json:
        """The pointer to this task's transcript, which is a new and empty one if the task is new."""
        task = state.get("task")
        subject = [self._settings.get("MIRROR_GOAL"), task.get("text") if isinstance(task, dict) else None]
        digest, pointer = zlib.crc32(json.dumps(self._settings.keys.scrub(subject)).encode()), _pointer_in(state)
        if not pointer or pointer["subject"] != digest:
            pointer = {"id": ids.new(), "subject": digest, "slot": "b" if pointer and pointer["slot"] == "b" else "a"}
        return {**pointer, "limit": context_limit(self._settings)}

    def transcript(self, pointer: Json) -> "Transcript":
        from mirrorbot.model.transcript import Transcript

        with suppress(ValueError, LookupError, TypeError):  # deleted or damaged: the task goes on without its past
            saved = json.loads(self.history.load(f"transcript-{pointer['slot']}.json") or b"")
            if saved["id"] == pointer["id"]:
                return Transcript(saved["turns"], saved["is_abridged"])
        return Transcript()


def _pointer_in(state: Json) -> Json | None:
    pointer = state.get(TRANSCRIPT)
    is_sound = isinstance(pointer, dict) and {"id", "subject", "slot"} <= pointer.keys()
    return pointer if is_sound and isinstance(pointer, dict) and type(pointer.get("limit")) is int else None
