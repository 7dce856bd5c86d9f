"""Which folder is the workspace, and where its home is. Nothing inside a folder has a say in that."""

import json
import os
import zlib
from contextlib import suppress

from mirrorbot.lib.settings import Settings
from mirrorbot.store import files

_MARKER = "workspace.json"


def settle(settings: Settings) -> None:
    """MIRROR_WORKSPACE names a workspace. Otherwise the current folder is one, if `do` has been used there."""
    if settings.wrapped:
        return
    if named := settings.get("MIRROR_WORKSPACE"):
        folder = os.path.realpath(settings.locate(named))
        settings.workspace, settings.home = folder, settings.named_home or _own_home(settings, folder)
    elif (
        not settings.is_proxy
        and settings.folder
        and (home := _home_used_by_do(settings))
        and settings.named_home in (None, home)
    ):
        settings.workspace, settings.home = settings.folder, home


def adopt(settings: Settings, for_good: bool) -> None:
    """Work in the current folder, unless a workspace is named. `for_good`: plain verbs there will mean it too."""
    from .guard import require_usable

    if not settings.get("MIRROR_WORKSPACE"):
        require_usable(settings.folder, settings.named_home)
        home = settings.named_home or _home_used_by_do(settings) or _own_home(settings, settings.folder)
        if for_good:
            _remember(settings, home)
        settings.workspace, settings.home = settings.folder, home


def _remember(settings: Settings, home: str) -> None:
    own_home = _own_home(settings, settings.folder)
    files.make_folder(own_home)
    files.save_record(os.path.join(own_home, _MARKER), {"folder": settings.folder, "home": home})


def _home_used_by_do(settings: Settings) -> str | None:
    with (
        suppress(OSError, ValueError, LookupError),
        open(os.path.join(_own_home(settings, settings.folder), _MARKER)) as file,
    ):
        marker = json.load(file)
        return str(marker["home"]) if marker["folder"] == settings.folder else None
    return None


def _own_home(settings: Settings, folder: str) -> str:
    path = os.fsencode(folder)
    name = "".join(filter(str.isalnum, os.path.basename(folder)))[:30]
    return os.path.join(settings.state_folder, "workspaces", f"{name}-{zlib.crc32(path):08x}{zlib.adler32(path):08x}")
