"""What the workspace and its mirror looked like when they last agreed. All else is worked out from that."""

import json
import os
from dataclasses import dataclass, field

from .scanning import Listing, is_folder
from mirrorbot import Json
from mirrorbot.store import files

# Why a path of the workspace is not copied.
SECRET, LARGE, UNCOPIED = "secret", "large", "uncopied"
GONE = "gone"
COMMITS = ".git"  # listed among a review's paths if it offers commits
_KEPT_BY_NAME = ("node_modules", "__pycache__", ".git")
ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
_KEPT_BY_MARKER = (*ENVIRONMENT_MARKERS, "CACHEDIR.TAG")


@dataclass
class Manifest:
    identity: str
    """The identity of the workspace's folder."""
    boot: str = ""
    """The system's boot ID, since a power cut can leave the copies half written. Empty before the first copy."""
    size: int = 0
    """The bytes that have been copied."""
    real: Listing = field(default_factory=dict)
    copy: Listing = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    stand_ins: list[str] = field(default_factory=list)
    """The empty files on which the sandbox mounts a large file, or a secret that a call has asked for."""
    offered: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each review: its paths, each with what the workspace will have there if it is applied.

    That is a node's fingerprint, GONE, the signature of a file that moves with its folder, or "" if it is not known.
    """
    git: Json = field(default_factory=dict)

    @classmethod
    def load(cls, path: str) -> "Manifest | None":
        """Return None if there is no manifest that this version can read. A mirror can always be made again."""
        try:
            return cls(**json.loads(files.read_bytes(path) or b""))
        except (ValueError, TypeError):
            return None

    def left_out_as(self, reason: str) -> list[str]:
        return sorted(path for path, why in self.left_out.items() if why == reason)

    def save(self, path: str, durably: bool) -> None:
        files.replace(path, [json.dumps(vars(self), separators=(",", ":")).encode()], durably=durably)


def this_boot() -> str:
    return os.fsdecode(files.read_bytes("/proc/sys/kernel/random/boot_id") or b"unknown").strip()


class KeptFolders:
    """Dependency and cache folders, whose changes stay in the mirror."""

    def __init__(self, manifest: Manifest, now: Listing) -> None:
        self._real, self._in_the_mirror = manifest.real, (now, manifest.copy)
        self._around: dict[str, str | None] = {"": None}

    def around(self, path: str) -> str | None:
        """Return the outermost kept folder that is this path or holds it."""
        if (found := self._around.get(path, path)) != path:
            return found
        found = self.around(path.rpartition("/")[0])
        if any(is_folder(listing, path) for listing in (self._real, *self._in_the_mirror)):
            found = self._around[path] = found or (path if self._is_one(path) else None)
        return found

    def _is_one(self, folder: str) -> bool:
        """Whether this is a kept folder.

        For a folder that the workspace has, only its markers there count, so a program cannot hide its changes by
        adding one.
        """
        listings = (self._real,) if folder in self._real else self._in_the_mirror
        is_marked = any(f"{folder}/{marker}" in listing for marker in _KEPT_BY_MARKER for listing in listings)
        return is_marked or folder.rpartition("/")[2] in _KEPT_BY_NAME
