"""The one rule for which files are secret: keys and credentials by their usual names and places, and private keys."""

import glob
import os
import re
from collections import ChainMap, deque
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import translate
from functools import cached_property

from mirrorbot.lib import git
from mirrorbot.lib.settings import Settings
from mirrorbot.store import files
from mirrorbot.store.folder_identity import are_same, identity_of

HEAD_BYTES, MOVES_KEPT, MOST_NAMES_SEARCHED = 4096, 1000, 200_000
_RECORD = ".mirror-moved-secrets"
_NAMES = """
    .env .env[._-]* *.env *.env.* env.prod* env.local .envrc .flaskenv .dev.vars .netrc _netrc .authinfo .pgpass
    .git-credentials .npmrc .yarnrc.yml .pypirc .my.cnf .mylogin.cnf .htpasswd .s3cfg .boto .dockercfg .vault-token
    .vault_pass* .terraformrc .*_history .claude.json .mcp.json id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p8
    *.p12 *.pfx *.ppk *.jks *.keystore *.keytab *.kdbx *.ovpn *.tfvars *.tfvars.json *.tfstate *.tfstate.backup
    kubeconfig *.kubeconfig rclone.conf wp-config.php local.settings.json auth.json token.json token.txt logins.json
    *service[_-]account*.json *accesskeys.csv bitwarden_export* key4.db cookies.sqlite cookies.txt
"""
_DATA = r"(json|ya?ml|toml|ini|cfg|conf|properties|xml|txt|csv|enc|db)"
# `secrets.py` may hold secrets, but `secret_santa.py` and `credentials.service.ts` are code.
_BY_A_WORD = (
    r"\.?(secrets?|credentials?)([_-][^.]*|\.\w+)?"
    rf"|((.*[._ -])?((secrets?|credentials|api[_-]?keys?)([._-].*)?|passwords)|password|.*[_-]key)\.{_DATA}"
)
_NAME = re.compile("|".join([*map(translate, _NAMES.split()), _BY_A_WORD]))
_HARMLESS = re.compile(r"\.(example|sample|template|dist|pub)(\.\w+)?$|\.d\.ts$|/(i18n|locales?)/.*\.json$")
_PLACE = re.compile(
    r"/(\.(ssh|gnupg|aws|azure|kube|password-store|secrets)/|\.config/(gcloud|gh)/|\.local/share/keyrings/"
    r"|[^/]+\.git/(objects/|config$)"
    r"|(\.docker/config\.json|\.git/(modules/.*/)?config|\.m2/settings\.xml|\.gradle/gradle\.properties"
    rf"|huggingface/token|config/database\.yml|secrets/[^/.]+(\.{_DATA})?|default/(network/)?(cookies|login data))$)"
)
# In mid-line, the header counts only if key data follows, so that code which searches for keys is not secret.
_HEADER = rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----"
_PRIVATE_KEY = re.compile(
    rb"(?m)^(\xef\xbb\xbf)?[ \t]*%s|%s(\\r|\\n|\s)+[A-Za-z0-9+/]{4}" % (_HEADER, _HEADER)
    + rb"|^PuTTY-User-Key-File-|^AGE-SECRET-KEY-|^---- BEGIN SSH2 ENCRYPTED PRIVATE KEY"
)


def is_secret_path(path: str, root: str) -> bool:
    """Judge an absolute path. The folders that it shares with `root` can make it secret, but not harmless."""
    path, root = (each.replace(os.sep, "/").lower() for each in (path, root))
    if not (_NAME.fullmatch(path.rpartition("/")[2]) or _PLACE.search(path)):
        return False
    return not _HARMLESS.search(path, os.path.commonprefix([path, f"{root}/"]).rfind("/"))


def starts_with_a_key(data: bytes) -> bool:
    head = data[:HEAD_BYTES]
    return (b"KEY" in head or b"PuTTY" in head) and bool(_PRIVATE_KEY.search(head))  # a quick test before the regex


def _links_beneath(root: str) -> Iterator[str]:
    """Yield the symbolic links, nearest first, whether or not git ignores them. Those of packages are left out."""
    waiting, seen = deque([root]), 0
    while waiting and seen < MOST_NAMES_SEARCHED:
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                seen += 1
                if entry.is_symlink():
                    yield entry.path
                elif entry.is_dir() and entry.name not in (".git", "node_modules", "site-packages"):
                    waiting.append(entry.path)


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _after_a_move(path: str, folder: str, to: str) -> str:
    return to + path[len(folder) :] if _is_within(path, folder) else path


class Secrets:
    """Recognizes the secret files of one folder. A file that an approved call moved is also judged by its old path."""

    def __init__(self, root: str, settings: Settings) -> None:
        self._root, self._record = root, os.path.join(settings.team_home, _RECORD)
        self._top = settings.workspace if settings.workspace and settings.subfolder else root
        """Where links are looked for. `prompt` has a subfolder of the workspace as its root if it is run there."""
        own = files.load_or_empty(self._record)
        self._own: dict[str, str] = own.get("origins", {})
        """The original path of each moved secret, or folder that may hold one, by its new path. Both are absolute."""
        self._roots: dict[str, str] = own.get("roots", {})
        """The path of each root folder in which secrets were moved, by that folder's identity."""
        self._own_cut_off: dict[str, str] = own.get("cut_off", {})
        """What a move has cut off from a link with a secret's name: its original path, by its present one."""
        # One workspace may lie inside another, and each one's home knows only of the moves that were made there.
        records = glob.glob(os.path.join(glob.escape(settings.state_folder), "workspaces", "*", _RECORD))
        others = [
            files.load_or_empty(path) for path in records if os.path.realpath(path) != os.path.realpath(self._record)
        ]
        self._origins = ChainMap[str, str](
            self._own, {to: path for each in others for to, path in each.get("origins", {}).items()}
        )
        for identity, path in list(self._roots.items()):
            if path != root and are_same(identity, identity_of(root)):  # it has been renamed since
                self._follow(path, root)
                self._own_cut_off = {
                    _after_a_move(now, path, root): _after_a_move(first, path, root)
                    for now, first in self._own_cut_off.items()
                }
        of_all_homes = ChainMap[str, str](self._own_cut_off, *(each.get("cut_off", {}) for each in others))
        self._cut_off = {now: first for now, first in of_all_homes.items() if now.startswith(f"{self._top}/")}

    def by_name(self, path: str) -> bool:
        """Return whether a path is secret, judging only by its present and its original name."""
        whole = os.path.normpath(os.path.join(self._root, path))
        origin = self._origin_of(whole) if self._origins else whole
        return is_secret_path(whole, self._root) or (origin != whole and is_secret_path(origin, self._root))

    def origin_of(self, path: str) -> str:
        """Return the absolute path that a file had before any approved move."""
        whole = os.path.join(self._root, path)
        return self._origin_of(whole) if self._origins else whole

    def include(self, path: str) -> bool:
        """Return whether a file is secret, judging by its name, by a link's target, and by the start of its content."""
        real = os.path.realpath(os.path.join(self._root, path))
        return self.by_name(path) or self.by_name(real) or starts_with_a_key(git.read(real, HEAD_BYTES))

    def target_of(self, link: str) -> str | None:
        """Return the path that a link makes secret by its own name. A target such as `.env.example` stays harmless."""
        if not (self.by_name(link) or self.by_name(os.path.join(link, "any"))):
            return None
        target = os.path.relpath(os.path.realpath(os.path.join(self._root, link)), self._root)
        return None if _HARMLESS.search(f"/{target.lower()}") else target

    def cut_off_targets(self) -> list[str]:
        """Return the paths that such a link led to until an approved move broke it. They count as its targets still."""
        return [os.path.relpath(path, self._root) for path in self._cut_off]

    def is_behind_a_link(self, path: str) -> bool:
        """Return whether a link with a secret's name leads to this file, as in `.env -> envs/production`."""
        starts = self._starts_of_targets
        return bool(starts) and f"{os.path.realpath(os.path.join(self._root, path))}/".startswith(starts)

    def was_behind_a_link(self, whole: str) -> bool:
        """Return whether an absolute path is the original one of something that a move has cut off from such a link."""
        return any(_is_within(whole, first) for first in self._cut_off.values())

    @cached_property
    def _starts_of_targets(self) -> tuple[str, ...]:
        return tuple(f"{target}/" for target in (*self._live_targets(), *self._cut_off))

    def _live_targets(self) -> list[str]:
        targets = (os.path.realpath(link) for link in _links_beneath(self._top) if self.target_of(link))
        return [target for target in targets if not _is_within(self._top, target)]

    def note_moves(self, moves: dict[str, str]) -> None:
        """Record moves, given as {new path: old path}. Call it before making them, so that a crash cannot hide one.

        Any link may break, so every target is recorded as cut off until `settle_moves`.
        """
        if not moves:
            return
        before = dict(self._own), self._own_cut_off
        self._own_cut_off = {target: target for target in self._live_targets()} | self._cut_off | self._own_cut_off
        for to, path in moves.items():
            to, path = os.path.join(self._root, to), os.path.join(self._root, path)
            goes_behind_a_link = self._follow_targets(path, to)
            self._follow(path, to)
            if self.by_name(path) or os.path.isdir(path) or goes_behind_a_link:
                self._origins[to] = self._origin_of(path)
        if (self._own, self._own_cut_off) != before:
            self._save()

    def _follow_targets(self, path: str, to: str) -> bool:
        """Add the new paths of the targets that a move affects. Return whether it only brings something into one."""
        targets, moved = self._own_cut_off, {}
        for now, first in targets.items():
            if _is_within(now, path):
                moved[_after_a_move(now, path, to)] = first
            elif _is_within(path, now) and not self._goes_back(path, to, now):
                moved[to] = _after_a_move(path, now, first)
        is_entering = not moved and any(_is_within(to, now) for now in targets)
        targets.update(moved)
        return is_entering

    def _goes_back(self, path: str, to: str, target: str) -> bool:
        """Whether a move returns something that was brought into a link's target from outside, as an undo does."""
        origin = self._origin_of(to)
        return self._origins.get(path) == origin and not _is_within(origin, self._origin_of(target))

    def settle_moves(self, moves: dict[str, str]) -> None:
        """After the moves, forget the paths that they have left empty, and the targets that links still reach."""
        if not self._own_cut_off:
            return
        touched = tuple(os.path.join(self._root, path, "") for move in moves.items() for path in move)
        reached = tuple(f"{target}/" for target in self._live_targets())
        self._own_cut_off = {
            now: first
            for now, first in self._own_cut_off.items()
            if (os.path.lexists(now) or not f"{now}/".startswith(touched))
            and not all(f"{path}/".startswith(reached) for path in (now, first))
        }
        self._save()

    def forget(self, paths: list[str]) -> None:
        """Forget the moves to these paths once they have been undone, so that a new file there is not secret."""
        starts = tuple(os.path.join(self._root, path, "") for path in paths)
        if undone := [path for path in self._own if f"{path}/".startswith(starts) and not os.path.lexists(path)]:
            for path in undone:
                del self._own[path]
            self._save()

    def _save(self) -> None:
        roots = {**self._roots, identity_of(self._root): self._root}
        origins, cut_off = (dict(list(each.items())[-MOVES_KEPT:]) for each in (self._own, self._own_cut_off))
        files.save_record(self._record, {"origins": origins, "cut_off": cut_off, "roots": roots})

    def _follow(self, folder: str, to: str) -> None:
        inner = {path: origin for path, origin in self._origins.items() if path.startswith(f"{folder}/")}
        self._origins.update({_after_a_move(path, folder, to): origin for path, origin in inner.items()})

    def _origin_of(self, whole: str) -> str:
        start = whole
        while start not in self._origins and start != os.path.dirname(start):
            start = os.path.dirname(start)
        return self._origins.get(start, start) + whole[len(start) :]
