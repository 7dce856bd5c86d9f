"""A web page as plain text, with its links."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

_UNSEEN = ("script", "style", "template", "svg", "noscript")
_BLOCKS = (
    "p",
    "div",
    "br",
    "tr",
    "ul",
    "ol",
    "table",
    "section",
    "article",
    "pre",
    "title",
    "blockquote",
    "dt",
    "dd",
    "hr",
)


def of(html: str, address: str) -> str:
    reader = _Reader(address)
    with suppress(AssertionError):  # what the parser raises at some malformed declarations
        reader.feed(html + "<br>")  # the tag pushes out any text at the very end
    lines = (line.rstrip() for line in "".join(reader.parts).split("\n"))
    return "\n".join(filter(None, lines))


class _Reader(HTMLParser):
    def __init__(self, address: str) -> None:
        super().__init__()
        self.parts = ["\n"]
        self._address, self._link, self._unseen, self._in_pre = address, "", 0, False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen += tag in _UNSEEN
        self._in_pre = self._in_pre or tag == "pre"
        if re.fullmatch("h[1-6]", tag):
            self.parts += ["\n", "#" * int(tag[1]) + " "]
        elif tag in (*_BLOCKS, "li"):
            self.parts += ["\n", "- "] if tag == "li" else ["\n"]
        elif tag in ("td", "th"):
            self.parts.append("| " if self.parts[-1].endswith(("\n", " ")) else " | ")
        elif tag == "img":
            self.handle_data(dict(attrs).get("alt") or "")
        elif tag == "a":
            with suppress(ValueError):
                self._link = urljoin(self._address, dict(attrs).get("href") or "about:")

    def handle_endtag(self, tag: str) -> None:
        self._unseen -= tag in _UNSEEN and self._unseen > 0
        self._in_pre = self._in_pre and tag != "pre"
        if tag == "a" and self._link.startswith(("http://", "https://")) and not self._unseen:
            self.parts.append(f" <{self._link}>")
        elif tag in (*_BLOCKS, "li") or re.fullmatch("h[1-6]", tag):
            self.parts.append("\n")
        self._link = "" if tag == "a" else self._link

    def handle_data(self, data: str) -> None:
        text = data if self._in_pre else re.sub(r"\s+", " ", data)
        text = text.lstrip() if not self._in_pre and self.parts[-1].endswith(("\n", " ")) else text
        if text and not self._unseen:
            self.parts.append(text)
