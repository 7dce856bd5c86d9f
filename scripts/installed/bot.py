"""Installed as `bot`, so that `import bot` works as in a checkout. Mirror Bot itself does not need this file."""

import sys

from mirrorbot import toplevel

sys.modules[__name__] = toplevel.load("bot")
