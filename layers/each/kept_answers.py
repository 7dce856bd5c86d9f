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


class Shelf:
    """Outside any home that was not named, since a pipe and a job with `--dst` have different ones."""

    def __init__(self, settings: Settings, name: str) -> None:
        self.name, self._folder = name, os.path.join(settings.named_home or settings.state_folder, FOLDER)
        self._replies, self._offer = (
            os.path.join(self._folder, os.path.basename(name) + end) for end in (".jsonl", ".json")
        )
        self._offered: Json = {"keys": [], "texts": {}}
        with suppress(MirrorError):
            self._offered = files.load_record(self._offer) or self._offered

    def open(self, is_fresh: bool) -> PaidReplies:
        """The answers that nobody came back for are removed."""
        files.make_own_folder(self._folder)
        for path in (os.path.join(self._folder, name) for name in os.listdir(self._folder) if name != ".gitignore"):
            with suppress(OSError):
                if os.path.getmtime(path) < time.time() - DAYS_KEPT * 86_400 or (is_fresh and path == self._replies):
                    os.unlink(path)
        return PaidReplies(self._replies)

    def note_the_offer(self, keys: list[str], texts: dict[str, str], is_whole: bool) -> None:
        """After a part has been approved, the next run must know its own work from the person's files."""
        marks = {} if is_whole else {path: name_for(text.lstrip("\ufeff").split()) for path, text in texts.items()}
        files.save_record(self._offer, {"keys": keys, "texts": {**self._offered["texts"], **marks}})

    def has_written(self, root: str, path: str) -> bool:
        with suppress(KeyError, MirrorError, ValueError):
            offered = self._offered["texts"][path]
            return bool(
                offered == name_for(user_files.decode(files.read_bytes(os.path.join(root, path)) or b"").split())
            )
        return False

    def forget_the_offer(self) -> None:
        """Its answers are in their files now, so the same command again means new ones."""
        with suppress(OSError, MirrorError):
            PaidReplies(self._replies).drop(self._offered["keys"])
            os.unlink(self._offer)
