"""A draft's own mirror, as the draft layer gets it from the `draft_mirror` hook."""

import os
from contextlib import AbstractContextManager, suppress
from functools import cached_property

from . import review, table
from .folder import FOLDER, ancestors_of, named
from .mirror import syncing
from .mirror.scanning import Scan, TooMuch
from .mirroring import REVIEW, bring_up_to_date, mirror_of, sandbox_of
from .program_previews import is_switched_off
from mirrorbot import Failed, Refused
from mirrorbot.plugin import wording
from mirrorbot.plugin.commands import FollowUp
from mirrorbot.plugin.context import Approving
from mirrorbot.store import files


class DraftMirror:
    def __init__(self, s: Approving, task: str) -> None:
        self._s, self._task, self._mirror = s, task, mirror_of(s, task)

    @property
    def exists(self) -> bool:
        return self._mirror.copy.exists and self._mirror.copy.is_sound

    @property
    def has_files(self) -> bool:
        return self._mirror.copy.has_files

    @property
    def size(self) -> int | None:
        """The mirror's size in bytes, or None if there is no mirror."""
        with suppress(OSError, TooMuch):
            return Scan(self._mirror.copy.folder, lambda path: False).size
        return None

    @property
    def has_running_programs(self) -> bool:
        return any(each["exit_code"] is None for each in self._mirror.started())

    def files_and_secrets(self) -> tuple[int, str]:
        """Return how many files it would be given, and the names of the secrets that it would not."""
        try:
            count, secret = syncing.files_and_secrets(self._s.settings)
        except TooMuch as error:
            raise Refused(f"this folder cannot be mirrored: {error.cause}", error.remedy) from None
        return count, named(secret)

    def conflicts(self) -> str:
        """The names of the files that both the draft and the person have changed."""
        copy = self._mirror.copy
        both = [path for path in self._changed if path not in copy.manifest.left_out and copy.conflict(path)]
        folders = {folder for path in self._changed for folder in ancestors_of(path) if folder in copy.manifest.real}
        now_files = [
            each for each in folders if (node := copy.real.glance(each)) and node.kind != FOLDER and copy.conflict(each)
        ]
        return named(sorted(path for path in {*both, *now_files} if not self._is_a_folder_in_both(path)))

    def _is_a_folder_in_both(self, path: str) -> bool:
        copy = self._mirror.copy
        return all((node := folder.glance(path)) and node.kind == FOLDER for folder in (copy.real, copy.files))

    @cached_property
    def _changed(self) -> list[str]:
        with suppress(TooMuch):
            return self._mirror.copy.changes().paths if self.exists else []
        return []

    def why_no_programs(self) -> str | None:
        settings = self._s.settings
        if is_switched_off(settings):
            return "MIRROR_RUN is none"
        if settings.switch("MIRROR_SANDBOX") is False:
            return "MIRROR_SANDBOX is off"
        try:
            with self._as_the_workspace():
                sandbox_of(self._s)
        except Refused as error:
            return str(error)
        return None

    def bring_up_to_date(self) -> list[str]:
        """Return a note on each of the draft's changes that one of the person's has replaced."""
        files.make_own_folder(os.path.dirname(self._mirror.copy.folder))
        return bring_up_to_date(self._s, self._mirror)

    def stop_programs(self) -> None:
        with suppress(Failed):
            self._mirror.stop_all("stopped")

    def remove(self) -> None:
        self._mirror.remove()

    def review(self, preface: list[str], hints: list[str]) -> FollowUp:
        """Return the draft's review.

        If nothing can be offered, it has no command, only a remark on any work that stays in the mirror.
        `hints` are those lines of the preface that only a terminal needs.
        """
        with self._as_the_workspace():
            previews, remarks = review.of_a_draft(self._s, self._task, preface, hints) if self.exists else ([], [])
        return FollowUp({"cmd": REVIEW}, table.of_a_review()) if previews else FollowUp(None, {}, "\n".join(remarks))

    def as_text(self) -> str:
        """Return all the draft's changes as text, including those to generated files."""
        with self._as_the_workspace():
            previews, _ = review.of_a_draft(self._s, self._task, [], [], hides_the_generated=False)
            files.remove(self._mirror.copy.review_folder(self._s.scratch.pop("review").id))
        return "\n".join(map(wording.of_call, previews))

    def _as_the_workspace(self) -> AbstractContextManager[None]:
        """Switch to the workspace layer's `scratch` and `memo`, from those of the calling layer."""
        return self._s.acting_for(table.LAYER)
