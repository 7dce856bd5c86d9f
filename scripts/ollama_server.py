"""The older name of `mirrorbot.ollama`."""

import sys

from mirrorbot import ollama

sys.modules[__name__] = ollama
