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
    """Record an unanswered stop, or clear the record of one. This never raises, since it is part of halting."""
    for folder in (settings.team_home, settings.user_folder):
        stops = _noted_in(folder)
        others = {each: when for each, when in stops.items() if not links.may_be_same(each, address)}
        now = others if was_answered else {**others, address: log_file.timestamp()}
        with suppress(MirrorError):
            if now != stops:
                files.make_folder(folder)
                files.save_record(os.path.join(folder, FILE), {"stops": now})


def stops(settings: Settings) -> dict[str, str]:
    """Return the time of each unanswered stop by address, for this home and for the device in MIRROR_DEVICE."""
    found = {}
    if named := links.address_in(settings):
        found = {each: when for each, when in _noted_in(settings.user_folder).items() if links.may_be_same(each, named)}
    return {**found, **_noted_in(settings.team_home)}


def _noted_in(folder: str) -> dict[str, str]:
    with suppress(MirrorError, KeyError):
        return dict((files.load_record(os.path.join(folder, FILE)) or {})["stops"])
    return {}
