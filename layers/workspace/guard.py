"""What may not be changed: git's folders, and Mirror Bot's own code, settings and state."""

import os
import sys
from contextlib import suppress

from .folder import shown
from mirrorbot import toplevel
from mirrorbot.data.text import escape
from mirrorbot.lib.errors import BadInput, Refused
from mirrorbot.lib.settings import Settings
from mirrorbot.store.private_files import PrivateFiles


def require_usable(folder: str, home: str | None) -> None:
    if os.name != "posix":
        raise BadInput("a workspace needs Linux or macOS")
    if not os.path.isdir(folder):
        raise BadInput(escape(f"the workspace {folder} is not a folder; check MIRROR_WORKSPACE"))
    if home and os.path.realpath(home) == folder:
        raise BadInput("the home cannot be the workspace itself; name another home, or none")


def require_narrow(settings: Settings, folder: str) -> None:
    """Refuse a folder that holds the user's whole home, unless MIRROR_WORKSPACE names it.

    The model gets a listing of the workspace without any approval.
    """
    if not settings.get("MIRROR_WORKSPACE") and holds(folder, users_home(settings)):
        raise BadInput(
            escape(
                f"{folder} holds your whole home, whose names would go to the model; change to the folder that the "
                f"task is about, or set MIRROR_WORKSPACE={folder} if you mean it"
            )
        )


def users_home(settings: Settings) -> str:
    return os.path.realpath(settings.get("HOME") or os.path.expanduser("~"))


def holds(folder: str, path: str) -> bool:
    """Whether `path` is `folder` or lies inside it. Case is ignored, as on a Mac's disk."""
    return os.path.join(path, "").casefold().startswith(os.path.join(folder, "").casefold())


class Guard:
    def __init__(self, settings: Settings) -> None:
        root = self._root = settings.workspace or ""
        layer_files = [entry for entry in settings.entries("MIRROR_LAYERS") if entry.endswith(".py")]
        code = [
            os.path.dirname(toplevel.__file__),
            os.path.join(toplevel.FOLDER, "layers"),
            *map(settings.locate, layer_files),
        ]
        config = [
            settings.user_folder,
            settings.state_folder,
            *map(settings.locate, filter(None, [settings.get("MIRROR_MCP")])),
        ]
        always = {"Mirror Bot's code": code, "Mirror Bot's config": config, "git's": _git_folders(root)}
        # These are guarded only if they are inside the workspace, since the workspace may be a folder inside them.
        if_inside = {"Mirror Bot's home": [settings.team_home], "Mirror Bot's code": [toplevel.FOLDER, sys.prefix]}
        self.places = {
            place: whose
            for group in (always, if_inside)
            for whose, paths in group.items()
            for path in paths
            for place in _spellings(path)
            if holds(root, place) or (group is always and holds(place, root))
        }
        """Each absolute path that is out of bounds, with whose it is."""
        self.private_files = PrivateFiles(root)
        homes = (os.path.realpath(path) for path in (settings.team_home, settings.state_folder))
        self._homes = [home for home in homes if holds(root, home)]
        self._hidden = {*self._homes, *(os.path.realpath(path) for path in (*config, *_git_folders(root)))}

    def is_private(self, path: str) -> bool:
        """Whether it is Mirror Bot's own, and may not even be read."""
        return self.private_files.holds(path) or any(
            holds(home, os.path.join(self._root, path)) for home in self._homes
        )

    def is_hidden_from_programs(self, path: str) -> bool:
        """Whether the path is git's or Mirror Bot's, and so stays out of the mirror.

        Its parent folders are not checked.
        """
        is_named = path.rpartition("/")[2] == ".git" or f"{self._root}/{path}" in self._hidden
        return is_named or self.private_files.is_one(path)

    def objection(self, path: str, with_contents: bool = False) -> str | None:
        if not path:
            return "the workspace itself cannot be changed; name something in it"
        if ".git" in path.casefold().split("/"):
            return f"{shown(path)} is git's, and cannot be changed"
        whole = os.path.join(self._root, path)
        for place, whose in self.places.items():
            if holds(place, whole) or (with_contents and holds(whole, place)):
                return f"{shown(path)} {'is' if holds(place, whole) else 'holds'} {whose}, and cannot be changed"
        return f"{shown(path)} is Mirror Bot's own, and cannot be changed" if self.private_files.holds(path) else None

    def require_free(self, path: str, with_contents: bool = False) -> None:
        if objection := self.objection(path, with_contents):
            raise Refused(objection)


def _spellings(path: str) -> set[str]:
    """Return the path's real location, and if it is a link, the link's own location too."""
    folder, name = os.path.split(path)
    return {os.path.realpath(path), os.path.join(os.path.realpath(folder), name)}


def _git_folders(root: str) -> list[str]:
    """Return `.git`, and if that is a file, the git folder that it names."""
    found = [os.path.join(root, ".git")]
    with suppress(OSError):
        if os.path.isfile(found[0]):
            with open(found[0], errors="surrogateescape") as file:
                found.append(os.path.join(root, file.readline(4096).removeprefix("gitdir:").strip()))
    return found
