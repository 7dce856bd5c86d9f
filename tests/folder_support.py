"""A workspace with a task, short ways to write its commands, and ways to inspect what they leave behind."""

import os
import shutil
import socket
import stat
import struct
import subprocess
import unittest
from contextlib import suppress
from pathlib import Path

from support import Case, batch, posix_only

from mirrorbot.store.folder_identity import identity_of

needs_bubblewrap = unittest.skipUnless(shutil.which("bwrap") or os.environ.get("CI"), "needs bubblewrap")
needs_git = unittest.skipUnless(shutil.which("git"), "needs git")

WAIT_FOR_GO = "until [ -e ~/go ]; do sleep 0.01; done"  # a script stops here until the test calls `say_go`


def read(path, **more):
    return {"cmd": "file.read", "path": path, **more}


def write(path, text="new\n"):
    return {"cmd": "file.write", "path": path, "text": text}


def edit(path, old, new):
    return {"cmd": "file.edit", "path": path, "old": old, "new": new}


def move(path, to):
    return {"cmd": "file.move", "path": path, "to": to}


def delete(path):
    return {"cmd": "file.delete", "path": path}


def search(text, **more):
    return {"cmd": "file.search", "text": text, **more}


def run(*argv, **more):
    return {"cmd": "shell.run", "argv": list(argv), **more}


def sh(script, **more):
    return run("sh", "-c", script, **more)


def start(name, script, **more):
    return {**sh(script, **more), "cmd": "shell.start", "name": name}


def titles(item):
    return [call["title"] for call in item["calls"]]


def has_a_creation_time(folder):
    """Without one, a folder cannot be told from an earlier folder at the same path."""
    return not identity_of(str(folder)).endswith("-0")


def snapshot(folder):
    """Every path with its kind and mode, and its bytes or its link's target."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in (*folders, *files)):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, folder)] = oct(mode), os.readlink(path) if stat.S_ISLNK(mode) else content
    return found


def processes_of(folder):
    """Return the IDs of the processes that have this folder in their command line."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):  # the process has just ended
            if os.fsencode(folder) in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def git(folder, *arguments):
    """Run git and return its output. GIT_DIR and the like are dropped, since they name some other repository."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return subprocess.check_output(["git", *arguments], cwd=folder, env=env, text=True).strip()


def acl_shared_with(user):
    """Return a Linux ACL, as its extended attribute stores it: mode 0600, and the same access for one more user."""
    owner, named_user, group, mask, others = 0x01, 0x02, 0x04, 0x10, 0x20
    entries = ((owner, 6, -1), (named_user, 6, user), (group, 0, -1), (mask, 6, -1), (others, 0, -1))
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def look_up_as_loopback(name, port, *_, **__):
    """A stand-in for `socket.getaddrinfo` that asks no name server."""
    return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", ("127.0.0.1", port))]


@posix_only
class FolderCase(Case):
    layers = "token_budget,steer,batch,workspace"

    def setUp(self):
        super().setUp()
        self.work = self.folder / "work"
        self.work.mkdir()
        os.environ.update(MIRROR_WORKSPACE=str(self.work))
        self.mirror = self.home / ".mirror-sandbox/files"
        self.sandbox_home = self.home / ".mirror-sandbox/home"  # what a sandboxed program sees as ~
        self.ok("task", "Put it in order.")

    def put(self, name, content="old\n"):
        return self.write(f"work/{name}", content)

    def name_the_git_user(self):
        self.write("user/.gitconfig", "[user]\nname = Ann\nemail = ann@example.com\n")

    def say_go(self):
        """Let a sandboxed script continue past WAIT_FOR_GO."""
        (self.sandbox_home / "go").touch()

    def output(self, command):
        """Propose and approve one call, which must succeed, and return its output."""
        return self.do(command)["last"]["calls"][0]["output"]

    def try_do(self, command):
        """Propose a command and approve it. The approval may fail; return how it went."""
        self.propose(command)
        return self.cli("approve")

    def refused(self, command, *words):
        """Check that the model's proposal is refused with these words."""
        self.assert_fails(self.try_propose(command), 3, *words)

    def all_of(self, *calls):
        """Propose and approve the calls as one batch."""
        return self.do(batch(*calls))

    def undo(self, *arguments):
        """Ask for an undo and approve it. Return its item."""
        item = self.ok("undo", *arguments, "--json").json["pending"]
        self.ok("approve")
        return item

    def review_of(self, command):
        """Run a program, which may fail, and return the review that it leaves, or None.

        The approval's report is kept in `self.ran`, and the program's output in `self.said`.
        """
        self.propose(command)
        self.ran = self.cli("approve", "--json").json
        self.said = self.ran["last"]["calls"][0]["output"]
        return self.ran["pending"]

    def applied(self, command):
        """Like `review_of`, but also approve the review."""
        review = self.review_of(command)
        self.ok("approve", review["id"])
        return review
