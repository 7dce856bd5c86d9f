"""Find the workspace and its home. No file inside a folder can influence this choice."""

import os
from contextlib import suppress

from .guard import holds, require_usable, users_home
from mirrorbot.lib.errors import Failed
from mirrorbot.lib.settings import Settings
from mirrorbot.store import files, folder_identity, migration
from mirrorbot.store.store import Store

_MARKER = "workspace.json"  # in a folder's own home: `do` has been used there, with this `home`


def choose(settings: Settings) -> None:
    """MIRROR_WORKSPACE names a workspace. Otherwise it is the nearest folder in which `do` has been used."""
    if settings.wrapped:
        return
    if named := settings.get("MIRROR_WORKSPACE"):
        folder = os.path.realpath(settings.locate(named))
        settings.workspace, settings.team_home = folder, settings.named_home or _own_home(settings, folder)
    elif not settings.is_proxy and settings.workspace != settings.folder:
        folder, home = _nearest(settings)
        if home and settings.named_home in (None, home):
            settings.workspace, settings.team_home = folder, home
            settings.subfolder = "" if folder == settings.folder else os.path.relpath(settings.folder, folder)


def _nearest(settings: Settings) -> tuple[str, str | None]:
    """Return a workspace and its home. The search ends at a folder that is a home itself, and below the user's own."""
    folder = settings.folder
    while folder and not (home := _home_used_by_do(settings, folder)):
        if Store(folder, settings.keys).has_anything() or holds(os.path.dirname(folder), users_home(settings)):
            return folder, None
        folder = os.path.dirname(folder)
    return folder, home if folder else None


def adopt(settings: Settings, for_good: bool) -> None:
    """Make the current folder the workspace, unless one is named. With `for_good`, later commands there use it too."""
    if settings.get("MIRROR_WORKSPACE"):
        return
    require_usable(settings.folder, settings.named_home)
    own_home = _own_home(settings, settings.folder)
    home = settings.named_home or _home_used_by_do(settings, settings.folder) or own_home
    if for_good:
        files.make_folder(own_home)
        files.save_record(os.path.join(own_home, _MARKER), {"folder": settings.folder, "home": home})
    settings.workspace, settings.team_home, settings.subfolder = settings.folder, home, ""


def advice_on_an_earlier_folder(settings: Settings) -> str | None:
    """Return advice on reusing the home of an earlier folder at this path, if there was one.

    A folder that was restored or cloned again counts as new, but the person may want its old home.
    """
    folder, workspaces = settings.workspace or settings.folder, os.path.join(settings.state_folder, "workspaces")
    if settings.named_home or not (folder and os.path.isdir(workspaces)):
        return None
    identity, own_home = folder_identity.identity_of(folder), _own_home(settings, folder)
    names = [name for name in os.listdir(workspaces) if folder_identity.have_one_path(name.partition("-")[2], identity)]
    paths = [*(os.path.join(workspaces, name) for name in names), migration.home_named_after(workspaces, folder)]
    homes = {os.path.realpath(path) for path in paths if os.path.isdir(path)} - {os.path.realpath(own_home)}
    if not homes:
        return None
    return (
        "an earlier folder at this path was a workspace, and this one has none of its agents, flows, spending or undo; "
        f"to go on with those, add `--home {max(homes, key=os.path.getmtime)}` to your next `do`"
    )


def _home_used_by_do(settings: Settings, folder: str) -> str | None:
    with suppress(Failed):
        if marker := files.load_record(os.path.join(_own_home(settings, folder), _MARKER)):
            return str(marker.get("home", "")) or None
    return None


def _own_home(settings: Settings, folder: str) -> str:
    """Return a folder's default home.

    Its name ends in the folder's identity, so a renamed folder finds it and a new one at the old path does not.
    """
    workspaces, identity = os.path.join(settings.state_folder, "workspaces"), folder_identity.identity_of(folder)
    name = "".join(filter(str.isalnum, os.path.basename(folder)))[:30]
    new_home = os.path.join(workspaces, f"{name}-{identity}")
    try:
        homes = sorted(os.listdir(workspaces))
    except OSError:
        return new_home
    for home in homes:
        if folder_identity.are_same(home.partition("-")[2], identity):
            path = os.path.join(workspaces, home)
            return os.path.join(workspaces, os.readlink(path)) if os.path.islink(path) else path
    return migration.workspace_home(workspaces, folder, new_home) if identity else new_home
