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
        self._offered: Json = {"keys": [], "texts": {}}
        with suppress(MirrorError):
            self._offered = files.load_record(self._offer) or self._offered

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
        marks = {**self._offered["texts"], **{path: _fingerprint(text) for path, text in texts.items()}}
        jobs = {**self._offered.get("jobs", {}), **dict.fromkeys(texts, job)}
        files.save_record(self._offer, {"keys": keys, "texts": marks, "jobs": jobs})

    def has_written(self, root: str, path: str) -> bool:
        """Return whether the file holds what an incomplete run offered for it."""
        return path in self._offered["texts"] and self._offered["texts"][path] == _fingerprint_of_a_file(root, path)

    def is_from(self, job: str, path: str) -> bool:
        """Return whether that run had the same items. One with others would leave out the rows of a table."""
        return bool(self._offered.get("jobs", {}).get(path, job) == job)

    def forget_the_offer(self) -> None:
        """Drop the offered replies. They are in their files now, so the same command again should ask again."""
        with suppress(OSError, MirrorError):
            PaidReplies(self._replies).drop(self._offered["keys"])
            os.unlink(self._offer)
