"""A mirror's files: making them, keeping them up to date, and finding what programs have changed."""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ..folder import LARGEST_HASHED, Folder, ancestors_of, named
from ..git import Git
from ..guard import Guard
from . import repository, scanning, syncing
from .git_copy import GitCopy
from .manifest import COMMITS, GONE, LARGE, SECRET, KeptFolders, Manifest, this_boot
from .repository import GitNews
from .scanning import Listing, Scan
from .syncing import Copier
from mirrorbot.lib import git as git_files
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.user_files import MIB
from mirrorbot.store import files
from mirrorbot.store.folder_identity import are_same, identity_of
from mirrorbot.store.secret_files import Secrets, starts_with_a_key

DEFAULT_COPY_MB = 4096
_ANY_BOOT = "any"


def copy_limit(settings: Settings) -> int:
    return int((settings.number("MIRROR_COPY_MB", 0.001, 100_000_000) or DEFAULT_COPY_MB) * MIB)


class Changes(NamedTuple):
    """How the mirror differs from what it was given."""

    paths: list[str]
    """The changed paths, sorted. A path may turn out to have the same content as before."""
    now: Listing
    before: Listing
    kept: dict[str, str]
    """The changed paths that lie in a dependency or cache folder, each with that folder."""
    git: GitNews | None


class Copy:
    """A mirror's files. Use it only under the agent's lock, and in a team only with the turn at the files."""

    def __init__(self, settings: Settings, folder: str, outlasts_a_restart: bool = False) -> None:
        """With `outlasts_a_restart`, every update is synced to disk, so the copy can be trusted after a reboot."""
        self._settings, self.folder = settings, folder
        self._boot = _ANY_BOOT if outlasts_a_restart else this_boot()
        self.real, self.files = Folder(settings.workspace or ""), Folder(os.path.join(folder, "files"))
        self._manifest_path, self._busy_path = os.path.join(folder, "manifest.json"), os.path.join(folder, "busy")
        self._fingerprints_path = os.path.join(folder, "fingerprints.json")
        self.git_copy, self._moved_to = GitCopy(settings, folder, self.files.root), dict[str, str]()

    @cached_property
    def manifest(self) -> Manifest:
        found, identity = Manifest.load(self._manifest_path), identity_of(self.real.root)
        is_ours = found and are_same(found.identity, identity) and os.path.isdir(self.files.root)
        return found if found and is_ours else Manifest(identity)

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        """What the workspace's files held when a draft got them, by signature. It is large, so it is kept apart."""
        return dict(json.loads(files.read_bytes(self._fingerprints_path) or b"{}"))

    @property
    def exists(self) -> bool:
        return bool(self.manifest.boot)

    @property
    def has_files(self) -> bool:
        """A quick approximation of `exists`, which does not read the manifest."""
        return os.path.isdir(self.files.root)

    @property
    def is_sound(self) -> bool:
        """Whether whatever differs from the manifest is the work of a program, and not of a crash.

        While an update is under way, a file lists the paths that it may have left half made.
        """
        return self.manifest.boot == self._boot and not os.path.exists(self._busy_path)

    @property
    def git(self) -> Git | None:
        return self.git_copy.git

    def secrets_among(self, names: Iterable[str]) -> list[str]:
        """Return the left-out secrets that have these paths, or lie in these folders."""
        starts = tuple(os.path.join(name, "") for name in names)
        return [path for path in self.manifest.left_out_as(SECRET) if f"{path}/".startswith(starts)]

    def keeps(self, path: str) -> bool:
        """Whether it has this path in a dependency or cache folder, and the workspace has no later version."""
        if not os.path.lexists(os.path.join(self.files.root, path)):  # quicker than loading the manifest
            return False
        if path in self.manifest.real and not self.is_sound:  # its copy may be half made
            return False
        on_the_way = [*ancestors_of(path), path][1:]
        files_and_links = (each for each in on_the_way if not scanning.is_folder(self.manifest.copy, each))
        return bool(KeptFolders(self.manifest, {}).around(path)) and not any(map(self.conflict, files_and_links))

    def review_folder(self, review: str) -> str:
        """Return the folder that holds the bytes that a review offers, out of the programs' reach."""
        return os.path.join(self.folder, "reviews", review)

    # From the workspace to the mirror

    def update(
        self,
        open_reviews: Callable[[], Collection[str]],
        secrets: Iterable[str],
        is_in_use: bool,
        progress: Callable[[str], None],
    ) -> list[str]:
        """Bring in the workspace's changes. Return a note on each change of a program's that is lost as a result."""
        if not self.exists:
            self.clear()
        manifest, guard, rule = self.manifest, Guard(self._settings), Secrets(self.real.root, self._settings)
        scan, large = syncing.scan_workspace(self.real.root, guard, self._room())
        manifest.size = scan.size - sum(scan.large[path] for path in large)

        # Three kinds of path are copied again: those that have changed in the workspace, those whose change a review
        # has not applied, and those that a crash may have left half made.
        stale = self._stale(scan, large)
        decided = self._take_decided(open_reviews)
        rejected = self._settle(decided, scan.listing, stale, rule)
        stale |= syncing.linked_as_secrets(scan, rule) - manifest.left_out.keys()
        doubtful, notes = self._doubtful(), list[str]()
        if manifest.boot != self._boot and (lost := sorted(doubtful - stale - rejected)):
            notes.append(f"changes that no review had shown before the restart are discarded: {named(lost)}")
        spared = self._spare_new_files(stale, scan.listing, doubtful, notes)
        paths = (stale | rejected | doubtful) - spared

        if has_work := bool(paths or spared or decided or secrets or manifest.stand_ins or not self.is_sound):
            files.replace(self._busy_path, [json.dumps(list(paths)).encode()], durably=False)
            copier = Copier(self.real, self.files, manifest, guard, self._settings)
            copier.fingerprints = self._fingerprints if self._boot == _ANY_BOOT else None
            copier.bring(paths, scan, large, progress)
            if copier.fingerprints:
                files.replace(self._fingerprints_path, [json.dumps(copier.fingerprints).encode()])
            self._place_stand_ins(copier, secrets, is_in_use)
            if replaced := sorted(set(copier.replaced) - doubtful):
                notes.append(f"the folder's version has replaced what a program had made of {named(replaced)}")
        if self.git_copy.update(manifest, self._room(), bool(rejected), COMMITS in decided, notes) or has_work:
            self._save_as_sound()
        syncing.empty_the_trash(self.folder, is_in_use)
        return notes

    def prepare_as_it_is(self, secrets: Iterable[str], is_in_use: bool) -> None:
        """Use this instead of `update` for a program that must not see what has changed in the workspace."""
        if not self.manifest.git:
            self.git_copy.git = None
        if secrets or self.manifest.stand_ins:
            copier = Copier(self.real, self.files, self.manifest, Guard(self._settings), self._settings)
            self._place_stand_ins(copier, secrets, is_in_use)
            self._save()

    def mounts_for(self, secrets: Iterable[str]) -> dict[str, str]:
        """Map each workspace file that is mounted instead of copied to its place in the mirror."""
        return {path: self._moved_to.get(path, path) for path in self._to_mount(secrets)}

    def clear(self) -> None:
        """Empty the mirror, apart from what reviews offer. No program may be running."""
        files.make_own_folder(self.folder)
        files.remove(self._manifest_path)
        for name in set(os.listdir(self.folder)) - {".gitignore", "reviews", "supervisor", "trash"}:
            with suppress(OSError):
                scanning.unlock(None, os.path.join(self.folder, name))
            syncing.throw_away(os.path.join(self.folder, name), self.folder)
        syncing.empty_the_trash(self.folder, is_in_use=False)
        for name in ("files", "home"):
            os.mkdir(os.path.join(self.folder, name))
        self.manifest = Manifest(identity_of(self.real.root))

    def _room(self) -> float:
        return min(copy_limit(self._settings), (shutil.disk_usage(self.folder).free + self.manifest.size) / 2)

    def _to_mount(self, secrets: Iterable[str]) -> list[str]:
        return [*self.manifest.left_out_as(LARGE), *self.secrets_among(secrets)]

    def _place_stand_ins(self, copier: Copier, secrets: Iterable[str], is_in_use: bool) -> None:
        self._moved_to = copier.place_stand_ins(set(self._to_mount(secrets)), is_in_use)

    def _stale(self, scan: Scan, large: set[str]) -> set[str]:
        """Return the paths that have changed in the workspace, or that have become or ceased to be too large.

        A file that was only saved again, with the same bytes, does not replace a program's work on it.
        """
        to_mount, mounted = large - set(self.manifest.left_out_as(SECRET)), set(self.manifest.left_out_as(LARGE))
        stale, copied = scanning.differing(scan.listing, self.manifest.real), self.manifest.copy
        worked_on = (path for path in stale & copied.keys() if self._signature(self.files, path) != copied[path])
        return (stale - {path for path in worked_on if not self.conflict(path)}) | (to_mount ^ mounted)

    def _spare_new_files(self, stale: set[str], real: Listing, doubtful: set[str], notes: list[str]) -> set[str]:
        """Return the folders that the workspace has lost, but that hold a draft's new files. They become its own."""
        manifest = self.manifest
        gone = {path for path in stale - real.keys() if scanning.is_folder(manifest.real, path)}
        if self._boot != _ANY_BOOT or not gone:
            return set()
        changes, replaced = self.changes(), {path for path in stale - gone if not scanning.is_folder(real, path)}
        new = (path for path in changes.paths if path in changes.now and path not in manifest.real)
        surviving = (path for path in new if path not in doubtful and replaced.isdisjoint(ancestors_of(path)))
        orphans = [path for path in surviving if not gone.isdisjoint(ancestors_of(path))]
        spared = {folder for path in orphans for folder in ancestors_of(path)} & gone
        for folder in spared:
            del manifest.real[folder]
            manifest.copy.pop(folder, None)
        if orphans:
            notes.append(f"a folder that has been moved or deleted stays in the draft, to hold {named(orphans)}")
        return spared

    def _doubtful(self) -> set[str]:
        """Return the paths that a killed update was copying; or after a restart, all that differ from the manifest."""
        if self.manifest.boot == self._boot:
            return set(json.loads(files.read_bytes(self._busy_path) or b"[]"))
        return set(self.changes().paths) if self.exists else set()

    def _save_as_sound(self) -> None:
        self.manifest.boot = self._boot
        if self._boot == _ANY_BOOT:
            os.sync()
        self._save()
        files.remove(self._busy_path)

    def _take_decided(self, open_reviews: Callable[[], Collection[str]]) -> dict[str, str]:
        """Forget the reviews that no longer wait, and return all that they offered."""
        offered, reviews = self.manifest.offered, os.path.join(self.folder, "reviews")
        known = {*offered, *(os.listdir(reviews) if os.path.isdir(reviews) else ())}
        decided = known - set(open_reviews()) if known else set()
        for review in decided:
            files.remove(self.review_folder(review))
        return {
            path: mark for review in list(offered) if review in decided for path, mark in offered.pop(review).items()
        }

    def _settle(self, decided: Mapping[str, str], real: Listing, stale: set[str], secrets: Secrets) -> set[str]:
        """Return the paths whose changes were not applied, and remove those that were applied from `stale`."""
        manifest, rejected = self.manifest, set()
        for path, expected in decided.items():
            if path in stale and self._is_as_offered(path, expected, real):
                if path in real and self._is_secret(path, secrets):
                    continue  # bringing it in again leaves it out
                stale.remove(path)  # a started program may have changed it again since
                if path in real:
                    manifest.real[path] = real[path]
                else:
                    manifest.real.pop(path, None)
            elif path not in stale and path != COMMITS and self._signature(self.files, path) == manifest.copy.get(path):
                rejected.add(path)  # if a program has changed it again, that is for the next review
        # A folder that comes back needs its dependency folders too, which no review has listed.
        folders = tuple(f"{path}/" for path in rejected if scanning.is_folder(real, path) and path not in manifest.copy)
        if folders:
            rejected.update(path for path in real if path.startswith(folders) and path not in manifest.copy)
        return rejected

    def _is_secret(self, path: str, secrets: Secrets) -> bool:
        content = git_files.read(os.path.join(self.real.root, path), LARGEST_HASHED)
        looks_secret = secrets.by_name(path) or starts_with_a_key(content)
        return (looks_secret and not syncing.is_from_a_package(path, secrets)) or self._settings.keys.are_in(content)

    def _is_as_offered(self, path: str, expected: str, real: Listing) -> bool:
        if path in self.manifest.stand_ins or not expected:
            return False
        if path not in real or expected == GONE:
            return path not in real and expected == GONE
        with suppress(OSError):
            return expected == str(real[path]) or bool((node := self.real.node(path)) and node.fingerprint == expected)
        return False

    # From the mirror to a review

    def changes(self, within: str | None = None) -> Changes:
        """Return what programs have changed.

        With `within`, return everything at or beneath that path that may differ from the workspace, in dependency
        folders too.
        """
        manifest = self.manifest
        now = Scan(self.files.root, lambda path: path.rpartition("/")[2] == ".git", unlocks=True).listing
        if manifest.git:
            now.pop(".git", None)
        if within is not None:
            start, visible = os.path.join(within, ""), manifest.real.keys() - manifest.left_out.keys()
            paths = [path for path in {*now, *visible} - set(manifest.stand_ins) if f"{path}/".startswith(start)]
            return Changes(sorted(paths), now, manifest.real, {}, None)
        folders, changed = KeptFolders(manifest, now), scanning.differing(now, manifest.copy)
        kept = {path: folder for path in changed if (folder := folders.around(path))}
        news = repository.news_in(self.git_copy.folder, manifest.git) if self.git else None
        return Changes(sorted(changed - kept.keys()), now, dict(manifest.copy), kept, news)

    def conflict(self, path: str) -> str | None:
        """Why a program's change cannot be made to this path of the workspace."""
        if path in self.manifest.left_out:
            return "the folder has a file of that name, which the program was not given"
        return None if self._is_as_copied(path) else "it was changed in the folder meanwhile"

    def _is_as_copied(self, path: str) -> bool:
        """Whether the workspace still has what the mirror got, even if it was written again, as by `git stash pop`."""
        now, then = self._signature(self.real, path), self.manifest.real.get(path)
        if now == then or now is None or then is None:
            return now == then
        if now < 0 and then < 0:  # folders
            return True
        with suppress(OSError):
            node = self.real.node(path) if str(then) in self._fingerprints else None
            return bool(node and node.fingerprint == self._fingerprints[str(then)])
        return False

    def note_seen(self, changes: Changes, still_open: Collection[str], review: str, offered: Mapping[str, str]) -> None:
        """Record the changes as reviewed, so that the next review starts here.

        The next update reverts whatever this review offers and the person does not apply.
        """
        self._accept({*changes.paths, *changes.kept}.difference(still_open), changes.now)
        if changes.git:
            self.manifest.git["listing"] = changes.git.listing
        if offered:
            self.manifest.offered[review] = dict(offered)
        if changes.paths or changes.kept or changes.git:
            self._save()

    def _save(self) -> None:
        self.manifest.save(self._manifest_path, durably=self._boot == _ANY_BOOT)

    def _accept(self, paths: Iterable[str], now: Listing) -> None:
        for path in paths:
            if path in now:
                self.manifest.copy[path] = now[path]
            else:
                self.manifest.copy.pop(path, None)

    @staticmethod
    def _signature(folder: Folder, path: str) -> int | None:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError), folder.at(path) as (parent, name):
            return scanning.signature(os.stat(name, dir_fd=parent, follow_symlinks=False))
        return None
