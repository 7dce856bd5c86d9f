"""Bring the mirror up to date with the workspace. Programs may be running in it, so nothing there is trusted."""

import fcntl
import itertools
import os
import re
import shutil
import stat
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

from ..folder import LINK, OPEN_FILE, OPEN_FOLDER, Folder, Node, ancestors_of, joined, parent_of
from ..git import Git
from ..guard import Guard
from . import scanning
from .history import SecretRule
from .manifest import LARGE, SECRET, UNCOPIED, Manifest
from .scanning import Listing, Scan, TooMuch, is_folder, signature
from mirrorbot.data.text import counted
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.user_files import MIB
from mirrorbot.store import secret_files
from mirrorbot.store.secret_files import Secrets

MAX_BOUND = 1000  # files that are mounted rather than copied
LONGEST_KEY = 4096
CLOCK_TICK = 0.01  # seconds in which two writes to a file may get the same time
_FICLONE, _ACL = 0x40049409, "system.posix_acl_access"
# What a package ships is public, and it needs files such as `cacert.pem` and `credentials.py`.
_IN_A_PACKAGE = re.compile(r"(^|/)(node_modules|site-packages)/")


def scan_workspace(root: str, guard: Guard, room: float) -> tuple[Scan, set[str]]:
    """Scan the workspace. Also return the largest files, without which the rest fits into `room` bytes."""
    scan = Scan(root, guard.is_hidden_from_programs, large=max(room, 1) / MAX_BOUND / 10)
    excess, bound = scan.size - room, set()
    for path in sorted(scan.large, key=lambda path: (-scan.large[path], path))[:MAX_BOUND]:
        if excess > 0:
            bound.add(path)
            excess -= scan.large[path]
    if excess > 0:
        raise TooMuch(
            f"it has {scan.size / MIB:,.0f} MiB, too much for a mirror of {room / MIB:,.0f} MiB, "
            f"even without its {MAX_BOUND} largest files",
            "raise MIRROR_COPY_MB, free some disk, or work in a smaller folder",
        )
    return scan, bound


def files_and_secrets(settings: Settings) -> tuple[int, list[str]]:
    """Return how many of the workspace's files a mirror would hold, and those that it would leave out as secret."""
    root, guard = settings.workspace or "", Guard(settings)
    secrets, scan = Secrets(root, settings), Scan(root, guard.is_hidden_from_programs)
    listing, links = scan.listing, set(scan.links)
    paths = [path for path in listing if not (is_folder(listing, path) or guard.is_hidden_from_programs(path))]
    own = (path for path in paths if not (_IN_A_PACKAGE.search(path) or path in links))
    found = set(filter(secrets.include, own)) | linked_as_secrets(scan, secrets)
    marks = {listing[path] for path in found}
    secret = sorted(path for path in paths if listing[path] in marks)  # with their hard links
    return len(paths) - len(secret), secret


def linked_as_secrets(scan: Scan, secrets: Secrets) -> set[str]:
    """Return the files that a link with a secret's name leads to, as in `.env -> envs/production`."""
    targets = (secrets.target_of(link) for link in scan.links if not _IN_A_PACKAGE.search(link))
    starts = tuple(f"{target}/" for target in (*targets, *secrets.cut_off_targets()) if target in scan.listing)
    found = {path for path in scan.listing if f"{path}/".startswith(starts)} if starts else set()
    return {path for path in found.difference(scan.links) if not is_folder(scan.listing, path)}


def is_from_a_package(path: str, secrets: Secrets) -> bool:
    """Whether a file is part of an installed package, and was not moved there from elsewhere."""
    return bool(_IN_A_PACKAGE.search(path) and _IN_A_PACKAGE.search(secrets.origin_of(path)))


def secret_rule(settings: Settings, git: Git, left_out: Collection[str]) -> SecretRule:
    """Return the rule that finds secrets in the history, which is the same as for the mirror's files."""
    secrets, known = Secrets(settings.workspace or "", settings), {git.prefix + path for path in left_out}

    def is_secret_now(path: str) -> bool:
        return path in known or (not _IN_A_PACKAGE.search(path) and secrets.by_name(os.path.join(git.top, path)))

    def by_path(path: str) -> bool:
        return is_secret_now(path) or secrets.was_secret(os.path.join(git.top, path))

    def by_content(data: bytes, path: str) -> bool:
        return (secret_files.starts_with_a_key(data) and not _IN_A_PACKAGE.search(path)) or settings.keys.are_in(data)

    return SecretRule(by_path, is_secret_now, by_content, [path for path in left_out if not secrets.by_name(path)])


class Copier:
    """Copies files into the mirror, and records each step in the manifest."""

    def __init__(self, real: Folder, copy: Folder, manifest: Manifest, guard: Guard, settings: Settings) -> None:
        self._real, self._copy, self._manifest, self._guard = real, copy, manifest, guard
        self._secrets, self._keys = Secrets(real.root, settings), settings.keys
        self._can_clone, self._listing, self._linked = True, Listing(), set[str]()
        self.replaced: list[str] = []
        """The files with a change of a program's that no review had shown, and that is now lost."""
        self.fingerprints: dict[str, str] | None = None
        """If it is a dictionary, it gets the fingerprint of each link and small file that is copied, by signature."""

    def bring(self, paths: Collection[str], scan: Scan, large: set[str], progress: Callable[[str], None]) -> None:
        """Make these paths in the mirror what they are in the workspace."""
        manifest, self._listing, self._linked = self._manifest, scan.listing, linked_as_secrets(scan, self._secrets)
        for path in paths:
            manifest.left_out.pop(path, None)
        self._remove([path for path in paths if path not in scan.listing])
        wanted, done = sorted((path for path in paths if path in scan.listing), key=parent_of), 0
        for parent, group in itertools.groupby(wanted, parent_of):
            with ExitStack() as folders:
                target = folders.enter_context(self._made(parent))
                try:
                    source, _ = folders.enter_context(self._real.at(joined(parent, "")))
                except (FileNotFoundError, NotADirectoryError):  # the next scan sees what has become of it
                    continue
                for path in group:
                    manifest.real[path] = scan.listing[path]
                    self._bring(source, target, path, path in scan.closed, path in large)
                    if (done := done + 1) % 500 == 0:
                        progress(f"copying to the mirror: {done:,} of {counted(len(wanted), 'file')}")

    def place_stand_ins(self, wanted: set[str], is_in_use: bool) -> dict[str, str]:
        """Make the empty files on which the `wanted` files are mounted, and return where programs have moved any.

        Old ones are removed only if no program is running, since it may have a file mounted there.
        """
        manifest, moved = self._manifest, self._moved_stand_ins()
        wanted = wanted - moved.keys()
        for path in set() if is_in_use else set(manifest.stand_ins) - wanted - moved.keys():
            manifest.stand_ins.remove(path)
            with suppress(FileNotFoundError, NotADirectoryError), self._copy.at(path) as (folder, _):
                self._clear(folder, path)
            manifest.copy.pop(path, None)
        for path in wanted:
            with self._made(parent_of(path)) as folder:
                found = _stat(folder, path)
                if not (path in manifest.stand_ins and found and signature(found) == manifest.copy.get(path)):
                    self._clear(folder, path)
                    with self._new_file(folder, path):
                        manifest.stand_ins = sorted({*manifest.stand_ins, path})
        return moved

    def _moved_stand_ins(self) -> dict[str, str]:
        """Find the stand-ins that have moved with their folders.

        They stay there, so that the review can show the move.
        """
        copy = self._manifest.copy
        gone = {copy[path]: path for path in self._manifest.stand_ins if path in copy and not self._copy.glance(path)}
        listing = Scan(self._copy.root, lambda path: False, unlocks=True).listing if gone else {}
        return {gone[each]: path for path, each in listing.items() if each in gone}

    def _remove(self, paths: list[str]) -> None:
        for path in sorted(paths):
            self._manifest.real.pop(path, None)
            self._manifest.stand_ins = [each for each in self._manifest.stand_ins if each != path]
            with suppress(FileNotFoundError, NotADirectoryError), self._copy.at(path) as (folder, _):
                self._clear(folder, path)
            self._manifest.copy.pop(path, None)

    def _bring(self, source: int, target: int, path: str, is_closed: bool, is_large: bool) -> None:
        manifest = self._manifest
        reason: str | None = UNCOPIED
        if is_folder(manifest.real, path) and not is_closed:
            return self._put_folder(target, path, scanning.mode_in(manifest.real, path))
        if not (is_closed or self._guard.is_hidden_from_programs(path)):
            with suppress(PermissionError, FileNotFoundError):
                reason = self._put_other(source, target, path, is_large)
        if reason:
            manifest.left_out[path] = reason
        if reason and path not in manifest.stand_ins and path != ".git":
            self._clear(target, path)
        elif not reason and path in manifest.stand_ins:
            manifest.stand_ins.remove(path)
        return None

    def _put_other(self, source: int, target: int, path: str, is_large: bool) -> str | None:
        """Copy anything but a folder. Return why it is left out, if it is."""
        name = path.rpartition("/")[2]
        may_be_secret = not is_from_a_package(path, self._secrets)
        found = os.stat(name, dir_fd=source, follow_symlinks=False)
        if stat.S_ISLNK(found.st_mode) or stat.S_ISFIFO(found.st_mode):
            self._clear(target, path)
            if stat.S_ISLNK(found.st_mode):
                os.symlink(leads_to := os.readlink(name, dir_fd=source), name, dir_fd=target)
                if self.fingerprints is not None:
                    self.fingerprints[str(signature(found))] = Node(LINK, mark=leads_to).fingerprint
            else:
                os.mkfifo(name, found.st_mode & 0o777, dir_fd=target)
            self._note(target, path)
            return None
        if not stat.S_ISREG(found.st_mode):
            return UNCOPIED
        if path in self._linked:
            return SECRET
        if may_be_secret and (
            self._secrets.by_name(path) or (found.st_nlink > 1 and signature(found) in self._secret_files)
        ):
            return SECRET
        # Wait for the clock to tick, so that any later write gives the file another signature.
        if 0 < (wait := found.st_ctime + CLOCK_TICK - time.time()) <= CLOCK_TICK:
            time.sleep(wait)
        file = os.open(name, OPEN_FILE, dir_fd=source)
        try:
            start = os.read(file, min(found.st_size + 1, MIB))
            if (may_be_secret and secret_files.starts_with_a_key(start)) or self._has_our_key(file, start, is_large):
                return SECRET
            if not is_large:
                self._copy_file(file, found, start, target, path)
            if self.fingerprints is not None and len(start) < MIB:
                self.fingerprints[str(signature(found))] = Node.holding(start, found.st_mode).fingerprint
        finally:
            os.close(file)
        self._manifest.real[path] = signature(found)
        return LARGE if is_large else None

    @cached_property
    def _secret_files(self) -> set[int]:
        """The signatures of the secret files, which their hard links share."""
        named = (path for path in self._listing if not _IN_A_PACKAGE.search(path) and self._secrets.by_name(path))
        return {self._listing[path] for path in (*named, *self._linked)}

    def _has_our_key(self, file: int, start: bytes, is_large: bool) -> bool:
        """Whether the file holds one of our API keys. If it is too large to copy, only its start is read."""
        if self._keys.are_in(start):
            return True
        if not self._keys or len(start) < MIB or is_large:
            return False
        offsets = itertools.count(MIB - LONGEST_KEY, MIB - LONGEST_KEY)
        return any(map(self._keys.are_in, itertools.takewhile(bool, (os.pread(file, MIB, at) for at in offsets))))

    def _copy_file(self, source: int, found: os.stat_result, start: bytes, target: int, path: str) -> None:
        with self._new_file(target, path) as copy:
            if not self._clone(source, copy):
                chunk = start
                while chunk:
                    chunk = chunk[os.write(copy, chunk) :] or (os.read(source, MIB) if len(start) == MIB else b"")
            # Without its ACL, a copy that a program makes of it would be open to its whole group.
            with suppress(OSError):
                os.setxattr(copy, _ACL, os.getxattr(source, _ACL))
            os.fchmod(copy, found.st_mode & 0o777)
            os.utime(copy, ns=(found.st_atime_ns, found.st_mtime_ns))

    def _clone(self, source: int, copy: int) -> bool:
        """Share the blocks, on a file system that can."""
        try:
            self._can_clone = self._can_clone and fcntl.ioctl(copy, _FICLONE, source) == 0
        except OSError:
            self._can_clone = False
        return self._can_clone

    @contextmanager
    def _new_file(self, folder: int, path: str) -> Iterator[int]:
        name, flags = path.rpartition("/")[2], os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            file = os.open(name, flags, 0o600, dir_fd=folder)
        except FileExistsError:
            self._clear(folder, path)
            file = os.open(name, flags, 0o600, dir_fd=folder)
        try:
            yield file
            self._manifest.copy[path] = signature(os.fstat(file))
        finally:
            os.close(file)

    def _put_folder(self, parent: int, path: str, mode: int | None) -> None:
        name, found = path.rpartition("/")[2], _stat(parent, path)
        if is_new := not (found and stat.S_ISDIR(found.st_mode)):
            self._clear(parent, path)
            os.mkdir(name, dir_fd=parent)
        elif found and found.st_mode & 0o700 != 0o700:
            scanning.unlock(parent, name)
        if is_new or mode is not None:
            folder = os.open(name, OPEN_FOLDER, dir_fd=parent)
            try:
                is_known = is_folder(self._manifest.real, path)
                os.fchmod(folder, mode or (scanning.mode_in(self._manifest.real, path) if is_known else 0o700))
            finally:
                os.close(folder)
            self._note(parent, path)

    @contextmanager
    def _made(self, path: str) -> Iterator[int]:
        """Open a folder of the mirror, which a program may have removed or replaced."""
        scanning.unlock(None, self._copy.root)
        folder = os.open(self._copy.root, OPEN_FOLDER)
        try:
            for inner in list(ancestors_of(joined(path, "")))[1:]:
                self._put_folder(folder, inner, None)
                outer, folder = folder, os.open(inner.rpartition("/")[2], OPEN_FOLDER, dir_fd=folder)
                os.close(outer)
            yield folder
        finally:
            os.close(folder)

    def _clear(self, folder: int, path: str) -> None:
        name, copy = path.rpartition("/")[2], self._manifest.copy
        if (found := _stat(folder, path)) and stat.S_ISDIR(found.st_mode):
            scanning.unlock(folder, name)
            with suppress(OSError, TooMuch):
                inside = Scan(f"/proc/self/fd/{folder}/{name}", lambda inner: inner.endswith(".git")).listing.items()
                self.replaced += [f"{path}/{inner}" for inner, now in inside if 0 <= now != copy.get(f"{path}/{inner}")]
            throw_away(name, os.path.dirname(self._copy.root), folder)
            for inner in [each for each in copy if each.startswith(f"{path}/")]:
                del copy[inner]
        elif found:
            if signature(found) != copy.get(path):
                self.replaced.append(path)
            os.unlink(name, dir_fd=folder)
        copy.pop(path, None)

    def _note(self, folder: int, path: str) -> None:
        if found := _stat(folder, path):
            self._manifest.copy[path] = signature(found)


def _stat(folder: int, path: str) -> os.stat_result | None:
    try:
        return os.stat(path.rpartition("/")[2], dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def throw_away(path: str, mirror: str, within: int | None = None) -> None:
    """Move a file or a folder into the mirror's trash, where no new program can see it."""
    os.makedirs(trash := os.path.join(mirror, "trash"), exist_ok=True)
    with suppress(FileNotFoundError):
        os.rename(path, os.path.join(tempfile.mkdtemp(dir=trash), "it"), src_dir_fd=within)


def empty_the_trash(mirror: str, is_in_use: bool) -> None:
    """Delete the trash with `rm`, since folders can be nested deeper than Python can go.

    `chmod` is used only if no program is running, since one could trick it with a link.
    """
    trash = os.path.join(mirror, "trash")
    for command in (["rm", "-rf"], *([] if is_in_use else [["chmod", "-R", "u+rwx"], ["rm", "-rf"]])):
        if os.path.exists(trash):
            program = shutil.which(command[0], path=os.defpath) or command[0]
            subprocess.run([program, *command[1:], "--", trash], env={}, stderr=subprocess.DEVNULL)
