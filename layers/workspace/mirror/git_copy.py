"""A mirror's git folder, which is made anew from the person's whenever it no longer fits."""

import os
from contextlib import suppress
from functools import cached_property

from ..git import Git
from . import repository, scanning, syncing
from .history import History
from .manifest import COMMITS, SECRET, Manifest
from mirrorbot import Failed
from mirrorbot.lib.settings import Settings


class GitCopy:
    def __init__(self, settings: Settings, mirror: str, files: str) -> None:
        self._settings, self._mirror, self._beside_the_files = settings, mirror, os.path.join(files, ".git")
        self.problem = ""
        """Why programs get no git, although the workspace has it."""

    @cached_property
    def git(self) -> Git | None:
        """The person's repository, if programs get a copy of it."""
        try:
            return Git.of(self._settings)
        except Failed as error:
            self.problem = str(error)
            return None

    @property
    def folder(self) -> str:
        return os.path.join(self._mirror, "git") if self.git and self.git.prefix else self._beside_the_files

    def history(self, git: Git) -> History:
        return History(git, os.path.join(self._mirror, "history"))

    def update(
        self, manifest: Manifest, room: float, has_lost_changes: bool, has_offered_commits: bool, notes: list[str]
    ) -> bool:
        """Bring it up to date, and return whether the manifest has changed. Commits that wait for a review are kept."""
        known, secrets = manifest.git, manifest.left_out_as(SECRET)
        if not self.git:
            return self._remove(manifest)
        state, news = repository.State(self.git, secrets), repository.news_in(self.folder, known)
        is_waiting = any(COMMITS in paths for paths in manifest.offered.values()) or (news and news.branches)
        is_whole = os.path.isfile(os.path.join(self.folder, "HEAD")) and not os.path.islink(self.folder)
        is_current = known.get("digest") == state.digest and not (has_lost_changes or has_offered_commits)
        if is_whole and (is_waiting or is_current):
            return False
        rule = syncing.secret_rule(self._settings, self.git, secrets)
        try:
            copied = self.history(self.git).update(state.refs, rule, room)
        except Failed as error:
            self.git, self.problem = None, str(error)
            return self._remove(manifest)
        now = {"digest": state.digest, "refs": copied.refs, "staged": state.staged, "is_cut": bool(copied.shallow)}
        now.update(rest=state.rest, uncommitted=state.uncommitted)
        if is_whole and has_offered_commits and not has_lost_changes and state.has_caught_up_with(self.folder, known):
            known.update(now)
            return True
        if known and (unfinished := repository.unfinished_in(self.folder)):
            notes.append(f"the mirror's git is copied again from the person's, without its {unfinished}")
        self._replace_with(state.build(self._mirror, copied))
        manifest.git = {**now, "listing": repository.listing_of(self.folder)}
        return True

    def _replace_with(self, made: str) -> None:
        with suppress(OSError):
            scanning.unlock(None, self.folder)
        syncing.throw_away(self.folder, self._mirror)
        os.rename(made, self.folder)

    def _remove(self, manifest: Manifest) -> bool:
        """Return whether there was one."""
        known, manifest.git = manifest.git, {}
        if known:
            syncing.throw_away(self._beside_the_files, self._mirror)
        return bool(known)
