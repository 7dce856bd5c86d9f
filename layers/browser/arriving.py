"""Check that a recorded step led where it did in the recording. Numbers may differ, as each row gets its own."""

import re
from urllib.parse import unquote, urlsplit

from .browser import Browser
from .retrying import NotYet
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.web_address import origin_of


def require(browser: Browser, expected: Json) -> None:
    if not browser.tabs.activity.has_navigated:
        raise NotYet(f"it was done, but the page stayed, where the recording went on to {expected['url']}")
    url, title, _ = browser.look(only_where=True)
    if origin_of(url) != origin_of(expected["url"]) or not _is_like(_path(url), _path(expected["url"])):
        raise NotYet(f"it led to {brief(title)} at {url.partition('?')[0]}, and in the recording to {expected['url']}")
    if expected["title"] and _pattern(title) != _pattern(expected["title"]):
        raise NotYet(
            f"it led to a page titled {brief(title, 100)}, and in the recording to {brief(expected['title'], 100)}"
        )


def _path(url: str) -> list[str]:
    return unquote(urlsplit(url).path).rstrip("/").split("/")[1:]


def _is_like(path: list[str], recorded: list[str]) -> bool:
    """Return whether the paths match. A recorded part matches anything if it is `*`, or has a digit as an ID does."""
    if len(path) != len(recorded):
        return False
    return all(
        _pattern(ours) == _pattern(theirs) or theirs == "*" or re.search(r"\d", theirs)
        for ours, theirs in zip(path, recorded, strict=True)
    )


def _pattern(text: str) -> list[str]:
    """Return the words of the text, with `#` for each that holds a digit."""
    return ["#" if re.search(r"\d", word) else word for word in re.findall(r"[^\W_]+", text.casefold())]
