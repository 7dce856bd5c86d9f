"""A name for a folder that survives renaming it, and that a new folder at the same path does not get."""

import ctypes
import os
import struct
import sys
import zlib

_AT_FDCWD, _STATX_BTIME, _BTIME_OFFSET = -100, 0x800, 80


def identity_of(folder: str) -> str:
    """Return a checksum of its path, its inode and its time of birth; or "" if it is missing.

    The device's number is left out, because it can change from one boot to the next.
    """
    try:
        return f"{zlib.crc32(os.fsencode(folder)):08x}-{os.stat(folder).st_ino:x}-{birth_of(folder):x}"
    except OSError:
        return ""


def birth_of(folder: str) -> int:
    """Return when a folder was created, in microseconds, or 0 if the file system does not record that."""
    if sys.platform == "linux":
        return _birth_on_linux(folder)
    return int(getattr(os.stat(folder), "st_birthtime", 0) * 1e6)


def are_same(one: str, other: str) -> bool:
    """Return whether two identities name the same folder.

    A rename changes the path, and some file systems give new inodes at each mount, but the time of birth survives both.
    Where there is no such time, only the path counts, since a new folder often gets the inode of a deleted one.
    """
    if not one.count("-") == other.count("-") == 2:
        return False
    (path, inode, born), (other_path, other_inode, other_born) = one.split("-"), other.split("-")
    return born == other_born and (path == other_path or (inode == other_inode and born != "0"))


def have_one_path(one: str, other: str) -> bool:
    return one.partition("-")[0] == other.partition("-")[0]


def _birth_on_linux(folder: str) -> int:
    """Read the time of birth with the statx system call, for which Python has no wrapper."""
    statx, answer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    if not statx or statx(_AT_FDCWD, os.fsencode(folder), 0, _STATX_BTIME, answer):
        return 0
    (known,) = struct.unpack_from("I", answer)
    seconds, nanoseconds = struct.unpack_from("qI", answer, _BTIME_OFFSET)
    return int(seconds * 1_000_000 + nanoseconds // 1000) if known & _STATX_BTIME else 0
