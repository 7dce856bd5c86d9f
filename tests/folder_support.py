"""A workspace with a task, and short ways to write its commands."""

import os
import shutil
import socket
import stat
import unittest

from support import Case, batch, posix_only

needs_bubblewrap = unittest.skipUnless(shutil.which("bwrap") or os.environ.get("CI"), "needs bubblewrap")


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


def run(*argv, **more):
    return {"cmd": "shell.run", "argv": list(argv), **more}


def sh(script, **more):
    return run("sh", "-c", script, **more)


def start(name, script, **more):
    return {**sh(script, **more), "cmd": "shell.start", "name": name}


def titles(item):
    return [call["title"] for call in item["calls"]]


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
        self.ok("task", "Put it in order.")

    def put(self, name, content="old\n"):
        return self.write(f"work/{name}", content)

    def output(self, command):
        return self.do(command)["last"]["calls"][0]["output"]

    def refused(self, command, *words):
        self.assert_fails(self.try_propose(command), 3, *words)

    def all_of(self, *calls):
        return self.do(batch(*calls))

    def undo(self, *arguments):
        item = self.ok("undo", *arguments, "--json").json["pending"]
        self.ok("approve")
        return item

    def review_of(self, command):
        """Run a program, which may fail. Returns the review that it leaves, or None."""
        self.propose(command)
        self.ran = self.cli("approve", "--json").json
        self.said = self.ran["last"]["calls"][0]["output"]
        return self.ran["pending"]

    def applied(self, command):
        review = self.review_of(command)
        self.ok("approve", review["id"])
        return review
