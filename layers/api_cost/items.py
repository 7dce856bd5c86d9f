"""A candidate as one of the core's items, and the one command that it holds: write the files."""

import os

from mirrorbot import Json
from mirrorbot.gate.items import PRIVATE, Call, record_of
from mirrorbot.gate.operation import Operation
from mirrorbot.plugin.commands import ACTS, CHANGES, PROGRAM, TOOL, Command, Preview
from mirrorbot.store import files

NAME = "write_cheaper"
KEYS = ("id", "text", "report", "file", "digest", "output", "replaces_output", "changes", "recipe", "afterword")
_CORE_KEYS = ("command", "steps", "calls", "via", "layers")


def of_candidate(candidate: Json) -> Json:
    command = {"cmd": NAME, "file": candidate["output"]}
    preview = Preview(candidate["text"], candidate["report"], effect=ACTS if candidate["replaces_output"] else CHANGES)
    held = {**candidate, "command": command, "steps": []}
    return record_of(held, [Call(1, command, preview, PROGRAM, TOOL, held)], is_batch=False)


def as_candidate(item: Json) -> Json:
    return {key: value for key, value in item.items() if key not in _CORE_KEYS and not key.startswith(PRIVATE)}


def _write(s: Operation, command: Json) -> str:
    from .reporting import output

    output.note_the_packs(s.item, s.store.history, s.settings.keys)
    output.stage(s.item, s.settings.keys)
    s.outside()
    output.put_in_place(s.item)
    return "\n".join([f"wrote {', '.join(output.targets(s.item))}", *s.item["afterword"]])


WRITE = Command("", run=_write, owner=PROGRAM)


def finish_after_a_crash(s: Operation) -> None:
    from .reporting import output
    from mirrorbot.gate import resolving

    if begun := s.state.pop("approved", None):  # as 0.9.1 noted it
        if os.path.exists(begun["staged"]):
            files.rename(begun["staged"], begun["output"])
        s.commit()
    if started := s.state["started"]:
        output.put_in_place(started["item"])
        resolving.settle(s, "ran", None)
