"""Programs that another layer's commands start in the mirror, from the `mirror_programs` hook.

They are started programs like any other, but no setting takes them out of the sandbox or gives them the network.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count

from . import program_previews, programs, table
from .folder import explained
from .mirroring import mirror_of, sandbox_of
from .program_previews import TERMS
from mirrorbot import Failed, Json, MirrorError, Preview, Refused, Result
from mirrorbot.plugin.commands import ACTS, CHANGES
from mirrorbot.plugin.context import Approving


class Programs:
    """A `command` is written as for `shell.start`."""

    def __init__(self, s: Approving) -> None:
        self._s = s
        with s.acting_for(table.LAYER):
            self._mirror = mirror_of(s)

    def folder(self, name: str) -> str:
        """Return the path of a folder beside the mirror's files, which is removed with them."""
        return os.path.join(self._mirror.copy.folder, name)

    def has_a_folder(self, name: str) -> bool:
        return os.path.isdir(self.folder(name))

    # Before the approval

    def require_a_sandbox(self) -> None:
        with self._in_the_workspace(Refused) as s:
            if program_previews.is_switched_off(s.settings) or not program_previews.terms_in(s)["sandbox"]:
                raise Refused("it needs sandboxed programs", "unset MIRROR_RUN and MIRROR_SANDBOX")
            if reason := program_previews.why_none(s):
                raise Refused(reason)
            sandbox_of(s)

    def free_name_for(self, program: str, but: str) -> str:
        stem = re.sub(r"^\W+|[^\w.-]", "", os.path.basename(program))[:30] or "program"
        with self._in_the_workspace(Refused) as s:
            taken = {but, *program_previews.will_be_known(s)}
        return next(name for name in chain([stem], (f"{stem}-{n}" for n in count(2))) if name not in taken)

    def preview_start(self, command: Json) -> Preview:
        with self._in_the_workspace(Refused) as s:
            shown = program_previews.preview_of_a_launch(s, command, _terms())
            s.scratch["has hosts"] = s.scratch.get("has hosts") or bool(command["hosts"])
            self.preview_input()
            return shown

    def preview_input(self) -> str:
        """Mark the call as input to started programs, and return its effect."""
        with self._in_the_workspace(Refused) as s:
            s.item[TERMS] = _terms()
            s.scratch.update({"after_a_program": True, "is for the folder": True})
            can_act = s.scratch.get("has hosts") or any(each["hosts"] for each in self._mirror.started())
            return ACTS if can_act else CHANGES

    def is_confined(self, command: Json) -> bool:
        with self._in_the_workspace(Refused) as s:
            return program_previews.is_confined(s, command)

    def recheck(self, argv: Sequence[str] | None) -> None:
        self.require_a_sandbox()
        with self._in_the_workspace(Refused) as s:
            if reason := table.in_another_folder(s):
                raise Refused(reason)
            if argv:
                program_previews.require_allowed(s, argv[0])

    # After the approval

    def prepare_input(self) -> list[str]:
        """Bring the mirror up to date, and have it reviewed after this item. Return any notes for the model."""
        with self._in_the_workspace(Failed) as s:
            notes = programs.prepare(s, [])
            s.scratch["has run a program"] = True
        self.note_use()
        return notes

    def start(self, command: Json, options: Sequence[str], argv: Sequence[str]) -> None:
        """`options` are for bubblewrap. `argv` is what runs, and the command's own is what the status shows."""
        if self.is_running(command["name"]):
            raise Failed(f"{command['name']} is running already")
        what_runs = {**command, "argv": argv}
        with self._in_the_workspace(Failed) as s, programs.launching(s, what_runs, None, options) as (prepared, _):
            programs.hand_to_the_supervisor(s, command, prepared)

    def is_running(self, name: str) -> bool:
        return self._mirror.is_running(name)

    def read(self, name: str) -> Result:
        return self._as_the_shell("shell.read", name)

    def stop(self, name: str) -> Result:
        return self._as_the_shell("shell.stop", name)

    def note_use(self) -> None:
        """Reset the idle timers, so that no program is stopped for being idle."""
        if supervisor := self._mirror.supervisor():
            with supervisor:
                supervisor.ask("note_use")

    def _as_the_shell(self, cmd: str, name: str) -> Result:
        with self._in_the_workspace(Failed) as s:
            return programs.run(s, {"cmd": cmd, "name": name})

    @contextmanager
    def _in_the_workspace(self, kind: type[MirrorError]) -> Iterator[Approving]:
        with self._s.acting_for(table.LAYER), explained(kind):
            yield self._s


def _terms() -> Json:
    """Return the terms for these programs, which are always sandboxed and offline.

    With the network, they could reach the person's own display, which may listen on a socket that has no file to hide.
    """
    return {"sandbox": True, "network": False}
