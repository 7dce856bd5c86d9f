#!/usr/bin/env python3
"""Make each layer's tag and branch from the `Layer:` trailers in the history. Safe to repeat."""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent


class Rung(NamedTuple):
    commit: str
    tag: str
    branch: str | None
    title: str


def git(*arguments: str, stdin: str | None = None) -> str:
    done = subprocess.run(["git", "-C", str(ROOT), *arguments], input=stdin, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(f"error: git {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def commit_of(ref: str) -> str:
    found = git("for-each-ref", "--format=%(*objectname) %(objectname)", ref).split()
    return found[0] if found else ""


def rungs() -> list[Rung]:
    """Read from main where there is one, so that this also works with an old tag checked out."""
    tip = commit_of("refs/heads/main") or commit_of("refs/remotes/origin/main") or "HEAD"
    history = git("log", "--reverse", "--format=%H%x09%(trailers:key=Layer,valueonly,separator=%x20)%x09%s", tip)
    found = (re.fullmatch(r"(\w+)\t(v\d+\.\d+\.\d+)(?: ([\w-]+))?\t(.*)", line) for line in history.splitlines())
    return [Rung(*match.groups()) for match in found if match]


def make_tag(rung: Rung) -> None:
    # The tag takes its author from the commit, so it needs no git identity in this clone.
    name, email, message = git("log", "-1", "--format=%cn%n%ce%n%B", rung.commit).split("\n", 2)
    identity = ["-c", f"user.name={name}", "-c", f"user.email={email}"]
    git(*identity, "tag", "--annotate", "--cleanup=whitespace", "--file=-", rung.tag, rung.commit, stdin=message)


def mark(rung: Rung) -> bool:
    """Make what is missing. A name that points elsewhere is someone's work, and is left alone."""
    tagged = commit_of(f"refs/tags/{rung.tag}")
    if not tagged:
        make_tag(rung)
    if rung.branch and not commit_of(f"refs/heads/{rung.branch}"):
        git("branch", rung.branch, rung.commit)
    if tagged not in ("", rung.commit):
        print(f"error: {rung.tag} points at another commit; `git tag -d {rung.tag}`, then rerun", file=sys.stderr)
        return False
    print(f"{rung.tag}  {rung.commit[:7]}  {rung.branch or '(no branch)'}")
    return True


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if git("rev-parse", "--is-shallow-repository") == "true":
        sys.exit("error: this clone is shallow; run `git fetch --unshallow` first")
    ladder = rungs()
    if not ladder:
        sys.exit("error: no commit has a `Layer:` trailer")
    if [rung for rung in ladder if not mark(rung)]:
        return 1
    names = [name for rung in ladder for name in (rung.branch, rung.tag) if name]
    print("\nTo publish one release per layer:")
    print(shlex.join(["git", "push", "origin", "main", *names]))
    for rung in ladder:
        print(
            shlex.join(["gh", "release", "create", rung.tag, "--verify-tag", "--notes-from-tag", "--title", rung.title])
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
