"""The one rule for which files are secret: keys and credentials by their usual names and places, and private keys."""

import glob
import os
import re
from collections import ChainMap, deque
from collections.abc import Iterable, Iterator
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
        self._own_linked: list[str] = own.get("linked", [])
        """What a link with a secret's name led to until a move broke it, by each absolute path that it has had."""
        # One workspace may lie inside another, and each one's home knows only of the moves that were made there.
        records = glob.glob(os.path.join(glob.escape(settings.state_folder), "workspaces", "*", _RECORD))
        others = [
            files.load_or_empty(path) for path in records if os.path.realpath(path) != os.path.realpath(self._record)
        ]
        self._others_linked: list[str] = [path for each in others for path in each.get("linked", [])]
        self._origins = ChainMap[str, str](
            self._own, {to: path for each in others for to, path in each.get("origins", {}).items()}
        )
        for identity, path in list(self._roots.items()):
            if path != root and are_same(identity, identity_of(root)):  # it has been renamed since
                self._follow(path, root)

    def by_name(self, path: str) -> bool:
        """Return whether a path is secret, judging only by its present name and by its past."""
        whole = os.path.normpath(os.path.join(self._root, path))
        if any(_is_within(whole, linked) for linked in (*self._own_linked, *self._others_linked)):
            return True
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

    def is_behind_a_link(self, path: str) -> bool:
        """Return whether a link with a secret's name leads to this file, as in `.env -> envs/production`."""
        starts = tuple(f"{target}/" for target in self._links.values())
        return bool(starts) and f"{os.path.realpath(os.path.join(self._root, path))}/".startswith(starts)

    @cached_property
    def _links(self) -> dict[str, str]:
        """The target of each link with a secret's name. Both are absolute."""
        links = {link: os.path.realpath(link) for link in _links_beneath(self._top) if self.target_of(link)}
        return {link: target for link, target in links.items() if not _is_within(self._top, target)}

    def note_moves(self, moves: dict[str, str]) -> None:
        """Record moves, given as {new path: old path}. Call it before making them, so that a crash cannot hide one."""
        before = dict(self._own), list(self._own_linked)
        for to, path in moves.items():
            to, path = os.path.join(self._root, to), os.path.join(self._root, path)
            self._note_linked(self._targets_cut_off_by_moving(path))
            self._follow(path, to)
            if self.by_name(path) or os.path.isdir(path):
                self._origins[to] = self._origin_of(path)
        if (self._own, self._own_linked) != before:
            self._save()

    def _targets_cut_off_by_moving(self, path: str) -> Iterator[str]:
        for link, target in self._links.items():
            with suppress(OSError):
                as_written = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
                if _is_within(path, target) or any(_is_within(each, path) for each in (link, as_written, target)):
                    yield target

    def _note_linked(self, paths: Iterable[str]) -> None:
        self._own_linked = list(dict.fromkeys([*self._own_linked, *paths]))

    def forget(self, paths: list[str]) -> None:
        """Forget the moves to these paths once they have been undone, so that a new file there is not secret."""
        starts = tuple(os.path.join(self._root, path, "") for path in paths)
        known = (*self._own, *self._own_linked)
        if undone := {path for path in known if f"{path}/".startswith(starts) and not os.path.lexists(path)}:
            for path in undone:
                self._own.pop(path, None)
            self._own_linked = [path for path in self._own_linked if path not in undone]
            self._save()

    def _save(self) -> None:
        roots = {**self._roots, identity_of(self._root): self._root}
        origins = dict(list(self._own.items())[-MOVES_KEPT:])
        files.save_record(self._record, {"origins": origins, "linked": self._own_linked[-MOVES_KEPT:], "roots": roots})

    def _follow(self, folder: str, to: str) -> None:
        inner = {path: origin for path, origin in self._origins.items() if path.startswith(f"{folder}/")}
        self._origins.update({to + path[len(folder) :]: origin for path, origin in inner.items()})
        linked = (*self._own_linked, *self._others_linked)
        self._note_linked(to + path[len(folder) :] for path in linked if _is_within(path, folder))
        self._note_linked(to for path in linked if _is_within(folder, path))

    def _origin_of(self, whole: str) -> str:
        start = whole
        while start not in self._origins and start != os.path.dirname(start):
            start = os.path.dirname(start)
        return self._origins.get(start, start) + whole[len(start) :]
