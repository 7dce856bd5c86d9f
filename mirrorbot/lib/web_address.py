"""An http or https address, in one normal form, so that what a person reads is where a request goes."""

from typing import NamedTuple
from urllib.parse import quote, urlsplit

from mirrorbot.data.text import brief
from mirrorbot.lib.errors import Refused

LONGEST_URL = 2000
_LEFT_AS_IT_IS = "/?&=%:@!$'()*+,;~[]"


class WebAddress(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str
    """With the query."""
    fragment: str = ""

    @classmethod
    def of(cls, url: str) -> "WebAddress":
        try:
            parts = urlsplit(url)
            host = (parts.hostname or "").rstrip(".").encode("idna").decode()
            is_plain = url.isprintable() and "\\" not in url and "@" not in parts.netloc and " " not in parts.netloc
            if parts.scheme not in ("http", "https") or not host or not is_plain or len(url) > LONGEST_URL:
                raise ValueError
            path = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), _LEFT_AS_IT_IS)
            port = parts.port or (443 if parts.scheme == "https" else 80)
            return cls(parts.scheme, host, port, path, quote(parts.fragment, _LEFT_AS_IT_IS))
        except ValueError:
            raise Refused(f"{brief(url, 200)} is not a plain http or https address, with no user name in it") from None

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == (443 if self.scheme == "https" else 80) else f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def __str__(self) -> str:
        return self.origin + self.path + (f"#{self.fragment}" if self.fragment else "")


def origin_of(url: str) -> str:
    """Of an address that a page chose, which may be of any length or kind. Empty unless it is http or https."""
    try:
        parts = urlsplit(url)
        return WebAddress.of(f"{parts.scheme}://{parts.netloc}").origin
    except (Refused, ValueError):
        return ""
