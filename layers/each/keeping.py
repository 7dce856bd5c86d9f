"""Where a job's answers wait until they have been delivered."""

import hashlib
import json
import os
import time
from contextlib import suppress

from mirrorbot.data.settings import Settings
from mirrorbot.disk import files

FOLDER, DAYS_KEPT = ".mirror-answers", 30


def name_for(*identity: object) -> str:
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:24]


def path_of(settings: Settings, name: str) -> str:
    return os.path.join(settings.home, FOLDER, f"{os.path.basename(name)}.jsonl")


def make_room(settings: Settings) -> None:
    """The answers of jobs that nobody came back to are removed."""
    folder = os.path.join(settings.home, FOLDER)
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
    except OSError as error:
        raise files.cannot_write(folder, error) from error
    for name in os.listdir(folder):
        with suppress(OSError):
            if os.path.getmtime(path := os.path.join(folder, name)) < time.time() - DAYS_KEPT * 86_400:
                os.unlink(path)


def forget(settings: Settings, name: str) -> None:
    with suppress(OSError):
        os.unlink(path_of(settings, name))
