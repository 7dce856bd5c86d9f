"""Files that other tools run or obey without asking, later and outside any sandbox. A review lists them first."""

import os
import re
from contextlib import suppress
from fnmatch import translate

from .git import Git
from .guard import holds
from mirrorbot import Failed

_BY_WHOM = (
    (
        "git",
        ".husky .githooks .pre-commit-config.yaml lefthook*.y*ml .lefthook*.y*ml .gitconfig .gitmodules .gitattributes",
    ),
    ("your shell", ".envrc .bashrc .bash_profile .zshrc .zprofile .profile .mise.toml mise.toml .ripgreprc"),
    ("editors", ".vscode .idea .zed .devcontainer *.code-workspace .dir-locals.el .exrc .nvim.lua .vimrc"),
    ("agents", "agents.md claude.md gemini.md .claude .codex .cursor .cursorrules .agents .mcp.json"),
    ("CI", ".github .gitlab-ci.yml .circleci .buildkite .forgejo .gitea .travis.yml jenkinsfile azure-pipelines.yml"),
    ("Python", "*.pth sitecustomize.py usercustomize.py"),
    ("package managers", ".npmrc .yarnrc* .pnpmfile.cjs .cargo"),
)
_PATTERNS = tuple((whom, re.compile("|".join(map(translate, names.split())))) for whom, names in _BY_WHOM)


class Flags:
    def __init__(self, root: str, git: Git | None) -> None:
        self._by_name: dict[str, str | None] = {}
        hooks: list[str] = []
        with suppress(Failed, OSError):  # a hook may be a link to a script of the project's
            hooks = [git.hooks_folder, *map(os.path.realpath, git.hooks())] if git else []
        self._hooks = [os.path.relpath(path, root) for path in hooks if holds(root, path) and path != root]

    def of(self, path: str) -> str | None:
        """Return the tools that run or obey this path, if any."""
        if any(holds(hook, path) for hook in self._hooks):
            return "git"
        if "node_modules/" in path:  # many packages ship such files by accident, and nothing obeys them there
            return None
        return next(filter(None, map(self._of_name, path.casefold().split("/"))), None)

    def _of_name(self, name: str) -> str | None:
        if name not in self._by_name:
            self._by_name[name] = next((whom for whom, pattern in _PATTERNS if pattern.match(name)), None)
        return self._by_name[name]
