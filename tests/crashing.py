"""Run a program, and kill it or fill its disk at its Nth write: crashing.py kill|full N PROGRAM ARGUMENTS...

A write is a rename, a sync or a write to a file; a killed write to a file leaves half its bytes.
The line "fault" on stderr tells that the program got as far as that write.
"""

import builtins
import errno
import os
import runpy
import signal
import sys

mode, remaining = sys.argv[1], int(sys.argv[2])
real_open = builtins.open


def reach_a_write(tear=lambda: None, needs_space=True):
    global remaining
    remaining -= 1
    if remaining == 0:
        os.write(2, b"fault\n")
    if remaining == 0 or (remaining < 0 and mode == "full" and needs_space):
        tear()
        if mode == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class Fragile:
    def __init__(self, file):
        self.file = file

    def write(self, data):
        reach_a_write(tear=lambda: (self.file.write(data[: len(data) // 2]), self.file.flush()))
        return self.file.write(data)

    def writelines(self, chunks):
        self.write(b"".join(chunks))

    def __getattr__(self, name):
        return getattr(self.file, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()


def fragile_open(path, mode="r", *rest, **keywords):
    file = real_open(path, mode, *rest, **keywords)
    return Fragile(file) if mode in ("wb", "xb", "ab") else file


def counted(real):
    return lambda *arguments: (reach_a_write(needs_space=False), real(*arguments))[1]


builtins.open, os.replace, os.fsync = fragile_open, counted(os.replace), counted(lambda descriptor: None)
sys.argv = sys.argv[3:]
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
