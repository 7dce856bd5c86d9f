"""A workspace with a task, and short ways to write its commands."""

import os
import shutil
import stat
import subprocess
import unittest

from support import Case, batch, posix_only

HAS_OVERLAYS = bool(shutil.which("bwrap")) and b"--overlay-src" in subprocess.check_output(["bwrap", "--help"])
needs_bubblewrap = unittest.skipUnless(HAS_OVERLAYS or os.environ.get("CI"), "needs bubblewrap 0.11 or later")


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


def sh(script):
    return {"cmd": "shell.run", "argv": ["sh", "-c", script]}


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


@posix_only
class FolderCase(Case):
    layers = "token_budget,steer,batch,workspace"

    def setUp(self):
        super().setUp()
        self.work = self.folder / "work"
        self.work.mkdir()
        os.environ.update(MIRROR_WORKSPACE=str(self.work), MIRROR_RUN="sh,python3")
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
