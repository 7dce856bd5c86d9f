"""The settings that `config set` has saved, for the user and for folders. The file is in the user's config folder."""

import os
from typing import NamedTuple

from mirrorbot.data.text import escape
from mirrorbot.lib import keys, strictjson, user_files
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.types import Json

FILE, FORMAT = "settings.json", 1
FOR_THE_USER = "saved for you"


class Saved(NamedTuple):
    user: dict[str, str]
    folders: dict[str, dict[str, str]]
    """Each folder's settings, by its real path."""

    def for_folder(self, folder: str) -> dict[str, tuple[str, str]]:
        """Return each value with its source.

        A folder's settings apply to its subfolders too, and the nearest one wins.
        """
        found = {name: (value, FOR_THE_USER) for name, value in self.user.items()}
        inside = os.path.join(os.path.realpath(folder), "") if folder else ""
        for path in sorted(self.folders, key=len):
            if inside.startswith(os.path.join(path, "")):
                found.update({name: (value, f"saved for {path}") for name, value in self.folders[path].items()})
        return found

    def as_json(self) -> Json:
        return {
            "format": FORMAT,
            "user": self.user,
            "folders": {path: own for path, own in self.folders.items() if own},
        }


def load(path: str) -> Saved:
    if not os.path.lexists(path):
        return Saved({}, {})
    try:
        record = strictjson.parse(user_files.read_input(path, limit_mib=1).strip() or "{}")
    except strictjson.JsonError as error:
        raise _damaged(path, error.cause) from None
    if not isinstance(record, dict) or record.keys() - {"format", "user", "folders"}:
        raise _damaged(path, 'it must be an object with "user" and "folders"')
    if str(version := record.get("format", FORMAT)) != str(FORMAT):
        if not isinstance(version, int):
            raise _damaged(path, f'"format" must be {FORMAT}')
        raise BadInput(escape(f"{path} was written by a newer version"), "upgrade Mirror Bot")
    folders = record.get("folders", {})
    if not isinstance(folders, dict) or not all(map(os.path.isabs, folders)):
        raise _damaged(path, '"folders" must be an object whose keys are whole paths')
    return Saved(_values(record.get("user", {}), path), {name: _values(own, path) for name, own in folders.items()})


def _values(given: object, path: str) -> dict[str, str]:
    if not isinstance(given, dict):
        raise _damaged(path, "each group of settings must be an object")
    for name, value in given.items():
        if keys.is_secret_name(name):
            raise _damaged(path, f"{name} is a secret, which comes from the environment only")
        if not name.startswith("MIRROR_"):
            raise _damaged(path, f"{name} is not the full name of a setting, as MIRROR_MODEL is")
        if type(value) not in (str, int, float):
            raise _damaged(path, f"the value of {name} must be text or a number")
    return {name: str(value) for name, value in given.items()}


def _damaged(path: str, cause: str) -> BadInput:
    return BadInput(escape(f"the settings in {path} cannot be used: {cause}"), "correct or delete that file")
