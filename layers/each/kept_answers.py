"""Where a prompt's answers wait until they have been delivered."""

import hashlib
import json
import os
import time
from contextlib import suppress

from mirrorbot import Json
from mirrorbot.lib import user_files
from mirrorbot.lib.errors import MirrorError
from mirrorbot.lib.settings import Settings
from mirrorbot.model.paid_replies import PaidReplies
from mirrorbot.store import files

FOLDER, DAYS_KEPT = ".mirror-answers", 30
ANY_JOB = "any"


def name_for(*identity: object) -> str:
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:24]


def _fingerprint(text: str) -> str:
    return name_for(text.lstrip("\ufeff").split())


def _fingerprint_of_a_file(root: str, path: str) -> str | None:
    with suppress(MirrorError, ValueError):
        return _fingerprint(user_files.decode(files.read_bytes(os.path.join(root, path)) or b""))
    return None


def would_show(root: str, path: str, text: str) -> bool:
    """Return whether it could be told later that this text has been written. White space does not count."""
    return _fingerprint(text) != _fingerprint_of_a_file(root, path)


class AnswerCache:
    """The paid replies to one prompt, and a record of which were last offered for approval.

    It is in the state folder unless a home was named, so that jobs with and without `--dst` share it.
    """

    def __init__(self, settings: Settings, name: str) -> None:
        self.name, self._folder = name, os.path.join(settings.named_home or settings.state_folder, FOLDER)
        stem = os.path.join(self._folder, os.path.basename(name))
        self._replies, self._offer = f"{stem}.jsonl", f"{stem}.json"
        offered: Json = {}
        with suppress(MirrorError):
            offered = files.load_record(self._offer) or {}
        self._keys: list[str] = offered.get("keys", [])
        of_an_older_version = {path: {mark: ANY_JOB} for path, mark in offered.get("texts", {}).items()}
        self._marks: Json = offered.get("marks", of_an_older_version)
        """For each path, the job that offered each text, by the text's fingerprint."""

    def open(self, is_fresh: bool) -> PaidReplies:
        """Return the kept replies, after removing all expired files and, with `is_fresh`, this prompt's replies."""
        files.make_own_folder(self._folder)
        for path in (os.path.join(self._folder, name) for name in os.listdir(self._folder) if name != ".gitignore"):
            with suppress(OSError):
                if os.path.getmtime(path) < time.time() - DAYS_KEPT * 86_400 or (is_fresh and path == self._replies):
                    os.unlink(path)
        return PaidReplies(self._replies)

    def note_the_offer(self, job: str, keys: list[str], texts: dict[str, str]) -> None:
        """Record what is offered. The texts are hashed, so that the next run can tell its files from the person's."""
        for path, text in texts.items():  # this offer may be denied, so the marks of earlier ones stay
            self._marks.setdefault(path, {})[_fingerprint(text)] = job
        files.save_record(self._offer, {"keys": keys, "marks": self._marks})

    def job_that_wrote(self, root: str, path: str) -> str | None:
        """Return the job whose incomplete run offered what the file holds, or None."""
        return self._marks[path].get(_fingerprint_of_a_file(root, path)) if path in self._marks else None

    def forget_the_offer(self, job: str) -> None:
        """Drop the offered replies. They are in their files now, so the same command again should ask again."""
        of_other_jobs = {
            path: left
            for path, marks in self._marks.items()
            if (left := {mark: writer for mark, writer in marks.items() if writer not in (job, ANY_JOB)})
        }
        with suppress(OSError, MirrorError):
            PaidReplies(self._replies).drop(self._keys)
            if of_other_jobs:
                files.save_record(self._offer, {"keys": [], "marks": of_other_jobs})
            else:
                os.unlink(self._offer)
