"""Run a program with a fault at its Nth write: crashing.py kill|full N PROGRAM ARGUMENTS..."""

import os
import runpy
import sys

mode, writes, *sys.argv = sys.argv[1:]
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))

from benchmarks.faults import inject  # noqa: E402

inject.arm(mode, int(writes))
runpy.run_path(sys.argv[0], run_name="__main__")
