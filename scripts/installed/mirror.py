"""Installed as `mirror`, so that `import mirror` works as in a checkout. Mirror Bot itself does not need this file."""

import sys

from mirrorbot import toplevel

if __name__ == "__main__":
    sys.exit(toplevel.run_mirror())

sys.modules[__name__] = toplevel.load("mirror")
