"""Keep the API keys out of whatever leaves the process. They are found by value, under any name."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from mirrorbot.lib import providers

OF_SEARCHES = (("brave", "BRAVE_API_KEY"), ("tavily", "TAVILY_API_KEY"))  # by the value of MIRROR_SEARCH
VARIABLES = ("MIRROR_API_KEY", *providers.KEY_VARIABLES, *dict(OF_SEARCHES).values())
SECRET = "MIRROR_SECRET_"  # the prefix of variables whose values a flow may type but never saves
MASK = "[key]"
RECOGNISABLE = 20  # this many leading characters of a key are masked even without the rest
# Local servers accept any key, so people give them ordinary words. Masking those would garble other text.
SHORTEST_SECRET = 8
_PLACEHOLDERS = ("anything", "llamafile", "lm-studio", "lmstudio", "not-needed", "placeholder")

T = TypeVar("T")


def is_secret_name(name: str) -> bool:
    return name.upper().startswith(SECRET) or name.upper().rpartition("_")[2] in ("KEY", "TOKEN", "SECRET", "PASSWORD")


class Keys:
    def __init__(self, values: Iterable[str]) -> None:
        secrets = [key for key in values if len(key) >= SHORTEST_SECRET and key.lower() not in _PLACEHOLDERS]
        spellings = {spelling for key in secrets for spelling in (key, json.dumps(key)[1:-1])}
        self._spellings = sorted(spellings, key=len, reverse=True)  # one key may begin with the other

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def scrub(self, value: T) -> T:
        """Return text, bytes or JSON with each key masked. A value that contains no key is not copied."""
        scrubbed: T = self._scrub(value) if self._spellings else value
        return scrubbed

    def scrub_so_far(self, text: str) -> str:
        """Scrub text that is still arriving. Its end is held back while it may be the start of a key."""
        starts = (size for key in self._spellings for size in range(1, len(key)) if text.endswith(key[:size]))
        end = len(text) - max(starts, default=0)
        # A key may end as a key begins. Cutting through it would leave a part that is no longer recognised.
        for key in self._spellings:
            if 0 <= (start := text.find(key, max(end - len(key) + 1, 0))) < end:
                end = start
        return self.scrub(text[:end])

    def are_in(self, value: object) -> bool:
        return self.scrub(value) != value

    def withhold(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the environment without the variables whose values contain a key."""
        return {name: value for name, value in environment.items() if not self.are_in(value)}

    def _scrub(self, value: Any) -> Any:
        if isinstance(value, dict):
            members = {self._scrub(name): self._scrub(member) for name, member in value.items()}
            return value if members == value else members
        if isinstance(value, list | tuple):
            elements = list(map(self._scrub, value))
            return value if elements == list(value) else elements
        if isinstance(value, bytes):  # Latin-1 gives each byte a character of its own
            return self._scrub(value.decode("latin-1")).encode("latin-1")
        if isinstance(value, str):
            for key in self._spellings:
                value = _masked(value, key)
        return value


def _masked(text: str, key: str) -> str:
    """Mask a key, even if only its start is there, since long texts are cut to fit a message."""
    head, tail = key[:RECOGNISABLE], key[RECOGNISABLE:]
    before, *after_each = text.split(head)
    return MASK.join([before, *(rest[len(os.path.commonprefix([rest, tail])) :] for rest in after_each)])
