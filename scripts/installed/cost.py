"""Installed as `cost`, so that `import cost` works as in a checkout. Mirror Bot itself does not need this file."""

import sys

from mirrorbot import toplevel

if __name__ == "__main__":
    sys.exit(toplevel.load("cost").main())

sys.modules[__name__] = toplevel.load("cost")
