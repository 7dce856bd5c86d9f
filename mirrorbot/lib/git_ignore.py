"""Apply git's ignore rules, leaving out the same files as `git ls-files --cached --others --exclude-standard`.

Git compares bytes, so patterns and paths are held as Latin-1, which gives each byte a character.
"""

import codecs
import os
import re
from functools import cached_property, reduce
from typing import NamedTuple

from mirrorbot.lib import git
from mirrorbot.lib.git import Repository

MAX_RULES = 2000
_TOKEN = r"\\.|\*+|\[[!^]?\]?(?:\[:[a-z]+:\]|\\.|[^\]\\])*\]|."
_CLASSES = (
    *(("alnum", "a-zA-Z0-9"), ("alpha", "a-zA-Z"), ("blank", r" \t"), ("cntrl", r"\x00-\x1f\x7f"), ("digit", "0-9")),
    *(("graph", "!-~"), ("lower", "a-z"), ("print", " -~"), ("punct", r"!-/:-@\[-`{-~"), ("space", r" \t\r\n")),
    *(("upper", "A-Z"), ("xdigit", "0-9a-fA-F")),
)
_NOTHING = "(?!)"


class _Rule(NamedTuple):
    depth: int
    """How many parts of a path lead to the folder that the rule is for."""
    pieces: list[re.Pattern[str] | None]
    """One for each part of a path; None stands for any folders."""
    is_for_any_name: bool
    folders_only: bool
    ignores: bool

    def matches(self, parts: list[str]) -> bool:
        if self.is_for_any_name:
            return bool(self.pieces[0] and self.pieces[0].fullmatch(parts[-1]))
        reached = {self.depth}
        for piece in self.pieces:
            if piece is None:
                reached = set(range(min(reached), len(parts) + 1))
            elif not (reached := {at + 1 for at in reached if at < len(parts) and piece.fullmatch(parts[at])}):
                return False
        return len(parts) in reached


class _Project:
    """A repository, or a plain folder. `.gitignore` files apply in both."""

    def __init__(self, repository: Repository | None, variables: git.Variables) -> None:
        self.variables, self._repository = variables, repository
        self._config = repository.config(variables) if repository else {}
        self._ignores_case = self._config.get("core.ignorecase", "").lower() in ("true", "yes", "on", "1")

    def first_rules(self) -> list[_Rule]:
        if not self._repository:
            return []
        users = self._config.get("core.excludesfile") or git.user_file(self.variables, "ignore")
        paths = (os.path.join(self._repository.top, users), self._repository.exclude_file)
        return [rule for path in paths for rule in self.rules_in(path, 0)]

    def rules_in(self, path: str, depth: int) -> list[_Rule]:
        lines = git.read(path).removeprefix(codecs.BOM_UTF8).decode("latin-1").split("\n")
        patterns = (_without_last_spaces(line.removesuffix("\r")) for line in lines if not line.startswith("#"))
        return [_rule(pattern, depth, self._ignores_case) for pattern in patterns if pattern]

    @cached_property
    def tracked(self) -> set[str]:
        """The tracked files and the folders that contain them. No rule hides these."""
        paths: set[str] = set()
        if not self._repository:
            return paths
        for found in self._repository.tracked(self._config):
            path = found.decode("latin-1")
            while path and path not in paths:
                paths.add(path)
                path = path.rpartition("/")[0]
        return paths


class Rules(NamedTuple):
    """The ignore rules that apply in one folder."""

    folder: str
    project: _Project
    parts: list[str]
    """The folder's path from the project's top."""
    rules: list[_Rule]
    is_ignored: bool = False
    """Whether the folder itself is ignored, so that only tracked files show in it."""

    @classmethod
    def of(cls, folder: str, root: str, variables: git.Variables) -> "Rules":
        """Return the rules for a folder.

        Outside a repository, they are collected from `root` down. If the folder is itself ignored, the rules above it
        are dropped: whoever asks for it wants its contents.
        """
        repository = Repository.around(folder)
        rules = cls._at_the_top(repository.top if repository else root, repository, variables)
        for name in _names_between(rules.folder, folder):
            rules = rules.inside(name)
            if rules.is_ignored:
                rules = rules._replace(rules=[], is_ignored=False)._with_gitignore()
        return rules

    @classmethod
    def from_the_top(cls, folder: str, repository: Repository) -> "Rules":
        """Return the rules for a folder without the user's global ones.

        Unlike with `of`, an ignored folder stays ignored.
        """
        rules = cls._at_the_top(repository.top, repository, lambda _: None)
        return reduce(cls.inside, _names_between(repository.top, folder), rules)

    def excludes_file(self, path: str) -> bool:
        *folders, name = path.split("/")
        rules = reduce(Rules.inside, folders, self)
        return rules._excludes([*rules.parts, _as_latin1(name)], False)

    def inside(self, name: str) -> "Rules":
        folder = os.path.join(self.folder, name)
        if repository := Repository.at(folder):
            return self._at_the_top(folder, repository, self.project.variables)
        parts = [*self.parts, _as_latin1(name)]
        return Rules(folder, self.project, parts, self.rules, self._excludes(parts, True))._with_gitignore()

    def hides(self, name: str, is_folder: bool) -> bool:
        parts = [*self.parts, _as_latin1(name)]
        return self._excludes(parts, is_folder) and "/".join(parts) not in self.project.tracked

    @classmethod
    def _at_the_top(cls, folder: str, repository: Repository | None, variables: git.Variables) -> "Rules":
        project = _Project(repository, variables)
        return cls(folder, project, [], project.first_rules())._with_gitignore()

    def _with_gitignore(self) -> "Rules":
        path = os.path.join(self.folder, ".gitignore")
        own = [] if os.path.islink(path) else self.project.rules_in(path, len(self.parts))
        return self._replace(rules=[*self.rules, *own][-MAX_RULES:]) if own else self

    def _excludes(self, parts: list[str], is_folder: bool) -> bool:
        """The last rule that matches decides."""
        fitting = (rule for rule in reversed(self.rules) if is_folder or not rule.folders_only)
        return self.is_ignored or next((rule.ignores for rule in fitting if rule.matches(parts)), False)


def escaped(path: str) -> str:
    """Return a pattern that matches only this path."""
    return re.sub(r"([\\*?\[])", r"\\\1", path.replace(os.sep, "/")).replace("\n", "?")


def _names_between(top: str, folder: str) -> list[str]:
    return os.path.relpath(folder, top).split(os.sep) if folder != top else []


def _as_latin1(name: str) -> str:
    return os.fsencode(name).decode("latin-1")


def _without_last_spaces(line: str) -> str:
    """Remove trailing spaces, except one that is escaped with a backslash."""
    stripped = line.rstrip(" ")
    backslashes = len(stripped) - len(stripped.rstrip("\\"))
    return line[: len(stripped) + 1] if backslashes % 2 else stripped


def _rule(line: str, depth: int, ignores_case: bool) -> _Rule:
    pattern = line.removeprefix("!").removesuffix("/")
    is_for_any_name = "/" not in pattern
    parts: list[list[str]] = [[]]
    for token in re.findall(_TOKEN, pattern.removeprefix("/"), re.DOTALL):
        if token in ("/", "\\/"):
            parts.append([])
        else:
            parts[-1].append(token)
    flags = re.DOTALL | re.ASCII | (re.IGNORECASE if ignores_case else 0)
    pieces = [
        None if not is_for_any_name and re.fullmatch(r"\*\*+", "".join(part)) else re.compile(_expression(part), flags)
        for part in parts
    ]
    if pieces[-1] is None:  # `folder/**` matches what is in the folder, not the folder itself
        pieces.append(re.compile(".*", flags))
    return _Rule(depth, pieces, is_for_any_name, line.endswith("/"), not line.startswith("!"))


def _expression(tokens: list[str]) -> str:
    """Return the regular expression for one part of a path.

    Each star but the last matches as little as it can and never backtracks, so that no pattern is slow.
    """
    between_stars = [""]
    for token in tokens:
        if token[0] == "*":
            between_stars.append("")
        elif token in ("[", "\\"):  # an unclosed bracket or a trailing backslash
            return _NOTHING
        elif token == "?":
            between_stars[-1] += "."
        elif token[0] == "[":
            between_stars[-1] += _set(token)
        else:
            between_stars[-1] += re.escape(token[-1])
    first, *rest = between_stars
    middle = "".join(f"(?=(?P<g{at}>.*?{fixed}))(?P=g{at})" for at, fixed in enumerate(rest[:-1]))
    return first + middle + (f".*{rest[-1]}" if rest else "")


def _set(token: str) -> str:
    is_negated = token[1] in "!^"
    members = ""
    listed = token[2:-1] if is_negated else token[1:-1]
    for name, low, high in re.findall(r"\[:([a-z]+):\]|(\\.|.)(?:-(\\.|.))?", listed, re.DOTALL):
        if name and name not in dict(_CLASSES):
            return _NOTHING
        members += dict(_CLASSES)[name] if name else re.escape(low[-1])
        if high and low[-1] <= high[-1]:
            members += f"-{re.escape(high[-1])}"
    return f"[{'^' if is_negated else ''}{members}]" if members else _NOTHING
