#!/usr/bin/env python3
"""`mirror.py local`, under its older name."""

import os
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parent.parent)

import mirror  # noqa: E402


def main() -> int:
    sys.argv[0] = os.path.relpath(mirror.__file__)  # for the hints that say what to type next
    return mirror.main(["local", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
