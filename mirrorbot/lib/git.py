"""What we need to know of a git repository, read from its files. Git is never started: its config can run programs."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

LARGEST_FILE, LARGEST_INDEX = 200_000, 200_000_000
Variables = Callable[[str], str | None]


def read(path: str, limit: int = LARGEST_FILE) -> bytes:
    """Return a file's bytes, or no bytes if it is not a readable regular file."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((found := os.stat(path)).st_mode):
            with open(path, "rb") as file:
                return file.read(min(found.st_size, limit))
    return b""


class Repository(NamedTuple):
    top: str
    folder: str
    """Its `.git` folder. In a worktree or a submodule, `.git` is a file that names this folder."""

    @classmethod
    def at(cls, top: str) -> "Repository | None":
        folder = os.path.join(top, ".git")
        if (named := read(folder)).startswith(b"gitdir:"):
            folder = os.path.join(top, os.fsdecode(named.removeprefix(b"gitdir:").strip()))
        return cls(top, folder) if os.path.exists(os.path.join(folder, "HEAD")) else None

    @classmethod
    def around(cls, path: str) -> "Repository | None":
        while not (found := cls.at(path)) and path != os.path.dirname(path):
            path = os.path.dirname(path)
        return found

    @property
    def exclude_file(self) -> str:
        return self._shared("info/exclude")

    def config(self, variables: Variables) -> dict[str, str]:
        """Return the settings by names such as `core.ignorecase`. The repository's own values win over the user's."""
        home = variables("HOME") or ""
        users = [user_file(variables, "config"), os.path.join(home, ".gitconfig")] if home else []
        return {name: value for path in (*users, self._shared("config")) for name, value in _config_in(path, home)}

    def tracked(self, config: dict[str, str]) -> Iterator[bytes]:
        """Yield the paths in its index. If the index is damaged, yield those that come before the damage."""
        index = read(os.path.join(self.folder, "index"), LARGEST_INDEX)
        if not index.startswith(b"DIRC"):
            return
        version, count = (int.from_bytes(index[at : at + 4], "big") for at in (4, 8))
        hash_size = 32 if config.get("extensions.objectformat") == "sha256" else 20
        start, path = 12, b""
        with suppress(IndexError, ValueError):
            for _ in range(count):
                flags = start + 40 + hash_size
                at = flags + (4 if index[flags] & 0x40 else 2)
                if version < 4:  # whole paths, padded to eight bytes
                    end = index.index(0, at)
                    path, start = index[at:end], start + (end - start) // 8 * 8 + 8
                else:  # how much to drop from the path before, and what to add
                    dropped = index[at] & 0x7F
                    while index[at] & 0x80:
                        at += 1
                        dropped = (dropped + 1) << 7 | index[at] & 0x7F
                    end = index.index(0, at + 1)
                    path, start = path[: len(path) - dropped] + index[at + 1 : end], end + 1
                yield path

    def _shared(self, name: str) -> str:
        """Return the path of a file that all worktrees share."""
        return os.path.join(self.folder, os.fsdecode(read(os.path.join(self.folder, "commondir")).strip()), name)


def user_file(variables: Variables, name: str) -> str:
    folder = variables("XDG_CONFIG_HOME") or os.path.join(variables("HOME") or os.devnull, ".config")
    return os.path.join(folder, "git", name)


def _config_in(path: str, home: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    section = ""
    for line in os.fsdecode(read(path)).splitlines():
        if heading := re.match(r"\s*\[([^\]]*)\]", line):
            section = heading[1].strip().lower()
        elif setting := re.match(r'\s*([\w-]+)\s*=\s*(?:"([^"]*)"|([^#;]*))', line):
            name, value = f"{section}.{setting[1].lower()}", setting[2] or (setting[3] or "").strip()
            value = os.path.join(home, value[2:]) if value.startswith("~/") else value
            if name == "include.path" and depth < 3:
                yield from _config_in(os.path.join(os.path.dirname(path), value), home, depth + 1)
            yield name, value
