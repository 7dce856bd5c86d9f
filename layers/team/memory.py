"""An agent's notes. They are part of its state, so a change is saved in the same commit as its approval."""

from mirrorbot import Json
from mirrorbot.data.text import brief, escape
from mirrorbot.lib.errors import Refused
from mirrorbot.plugin.commands import CHANGES, Preview, Result
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import KEPT

MOST_NOTES, LONGEST_NOTE, MOST_CHARACTERS = 50, 1000, 10_000
NOTE = "mirror.note"  # in a call's item: the text to keep or to forget


def notes_in(state: Json) -> list[str]:
    return list(state.get(KEPT, {}).get("memory", ()))


def is_in_use(s: Context) -> bool:
    """The main agent's notes outlast the team."""
    return s.has_team or bool(notes_in(s.state))


def save(s: Context, notes: list[str]) -> None:
    s.state.setdefault(KEPT, {})["memory"] = notes


def is_full(notes: list[str]) -> bool:
    return len(notes) >= MOST_NOTES or sum(map(len, notes)) > MOST_CHARACTERS - LONGEST_NOTE


def tidied(text: str) -> str:
    """Put the text on one line, so that a note cannot pass for several notes or for a part of the prompt."""
    return " ".join(text.split())


def require_room(notes: list[str], note: str) -> None:
    if not 0 < len(note) <= LONGEST_NOTE:
        raise Refused(f"a note has 1 to {LONGEST_NOTE:,} characters, not {len(note):,}")
    if note in notes:
        raise Refused(f"that is note {notes.index(note) + 1} already")
    if len(notes) >= MOST_NOTES or sum(map(len, notes)) + len(note) > MOST_CHARACTERS:
        raise Refused(
            f"the memory is full, at {MOST_NOTES} notes or {MOST_CHARACTERS:,} characters, so that is not kept; "
            "forget a note first"
        )


def numbered(notes: list[str], number: int) -> str:
    if not 1 <= number <= len(notes):
        raise Refused(f"there is no note {number}; the memory has {len(notes)}")
    return notes[number - 1]


def require_a_memory(s: Context) -> None:
    if s.agent.is_worker:
        raise Refused("a temporary worker has no memory")


# The commands `remember` and `forget`. In a batch the numbers stay those that the model was shown.


def preview(s: Context, command: Json) -> Preview:
    require_a_memory(s)
    is_new = command["cmd"] == "remember"
    note = s.item[NOTE] = tidied(command["text"]) if is_new else numbered(notes_in(s.state), command["number"])
    _change(s.scratch.setdefault("notes", notes_in(s.state)), is_new, note)
    title = f"remember, for every later task: {note}" if is_new else f"forget note {command['number']}: {note}"
    return Preview(escape(title), effect=CHANGES)


def recheck(s: Context, command: Json) -> str | None:
    notes = s.scratch.setdefault("notes", notes_in(s.state)) if s.is_rehearsal else notes_in(s.state)
    try:
        _change(notes, command["cmd"] == "remember", s.item[NOTE])
    except Refused as error:
        return str(error)
    return None


def run(s: Context, command: Json) -> Result:
    _change(notes := notes_in(s.state), command["cmd"] == "remember", s.item[NOTE])
    save(s, notes)
    return Result()


def _change(notes: list[str], is_new: bool, note: str) -> None:
    if is_new:
        require_room(notes, note)
        notes.append(note)
    elif note in notes:
        notes.remove(note)
    else:
        raise Refused(f"the note {brief(note)} has been changed or forgotten")
