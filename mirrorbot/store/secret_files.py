"""The one rule for which files are secret: keys and credentials by their usual names and places, and private keys."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import translate
from functools import cached_property

from mirrorbot.lib import git
from mirrorbot.lib.settings import Settings
from mirrorbot.store.moved_secrets import MovedSecrets, earlier_paths, is_in_any, is_within

HEAD_BYTES, MOST_NAMES_SEARCHED = 4096, 200_000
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


class Secrets:
    """Recognizes the secret files of one folder. A file that an approved call moved is also judged by its old paths."""

    def __init__(self, root: str, settings: Settings) -> None:
        self._root, self.moved = root, MovedSecrets(root, settings)
        self._top = settings.workspace if settings.workspace and settings.subfolder else root
        """Where links are looked for. `prompt` has a subfolder of the workspace as its root if it is run there."""

    def by_name(self, path: str) -> bool:
        """Return whether a path is secret, judging only by its present and its earlier names."""
        whole = os.path.normpath(os.path.join(self._root, path))
        return any(is_secret_path(each, self._root) for each in (whole, *earlier_paths(whole, self.moved.origins)))

    def origin_of(self, path: str) -> str:
        """Return the absolute path that a file had before any approved move."""
        whole = os.path.join(self._root, path)
        return [whole, *earlier_paths(whole, self.moved.origins)][-1]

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

    def was_secret(self, whole: str) -> bool:
        """Return whether a secret has been at an absolute path, from which it was moved on, or moved back."""
        earlier = earlier_paths(whole, self.moved.former_origins)
        if any(is_secret_path(each, self._root) for each in earlier):
            return True
        return bool(self._former_targets) and is_in_any(whole, self._former_targets)

    def live_targets(self) -> list[str]:
        """Return the absolute paths that links with a secret's name lead to now."""
        targets = (os.path.realpath(link) for link in _links_beneath(self._top) if self.target_of(link))
        return [target for target in targets if not is_within(self._top, target)]

    @cached_property
    def _cut_off(self) -> list[str]:
        return [path for path in self.moved.cut_off.all if path.startswith(f"{self._top}/")]

    @cached_property
    def _former_targets(self) -> set[str]:
        paths = (*self.moved.cut_off.all.values(), *self.moved.former_cut_off.all)
        return {path for path in paths if path.startswith(f"{self._top}/")}

    @cached_property
    def _starts_of_targets(self) -> tuple[str, ...]:
        return tuple(f"{target}/" for target in (*self.live_targets(), *self._cut_off))
