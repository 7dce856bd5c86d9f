"""A stop that a device has not acknowledged. It stays in the status until a person says that the device stands still.

It is noted in the home, and in the user's own folder for a `halt` that was typed somewhere else.
"""

import os
from contextlib import suppress

from . import links
from mirrorbot.lib.errors import MirrorError
from mirrorbot.lib.settings import Settings
from mirrorbot.store import files, log_file

FILE = ".mirror-unanswered-stops"


def note(settings: Settings, address: str, was_answered: bool) -> None:
    """Never raises, since it is part of a brake."""
    for folder in (settings.team_home, settings.user_folder):
        stops = _noted_in(folder)
        others = {each: when for each, when in stops.items() if not _is_same(each, address)}
        now = others if was_answered else {**others, address: log_file.timestamp()}
        with suppress(MirrorError):
            if now != stops:
                files.make_folder(folder)
                files.save_record(os.path.join(folder, FILE), {"stops": now})


def stops(settings: Settings) -> dict[str, str]:
    """The time of each, by the device's address: those of this home, and of the device that MIRROR_DEVICE names."""
    named = settings.keys.scrub(settings.get("MIRROR_DEVICE"))
    elsewhere = _noted_in(settings.user_folder).items() if named else ()
    return {**{each: when for each, when in elsewhere if _is_same(each, named or "")}, **_noted_in(settings.team_home)}


def _noted_in(folder: str) -> dict[str, str]:
    with suppress(MirrorError, KeyError):
        return dict((files.load_record(os.path.join(folder, FILE)) or {})["stops"])
    return {}


def _is_same(one: str, other: str) -> bool:
    return links.may_be_same(one, other)
