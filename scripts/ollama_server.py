"""The older name of `mirrorbot.model.ollama`."""

import sys

from mirrorbot.model import ollama

sys.modules[__name__] = ollama
