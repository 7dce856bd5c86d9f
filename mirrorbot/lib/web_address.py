"""An http or https address, in one normal form, so that what a person reads is where a request goes."""

from typing import NamedTuple
from urllib.parse import SplitResult, quote, urlsplit

from mirrorbot.data.text import brief
from mirrorbot.lib.errors import Refused

LONGEST_URL = 2000
_LEFT_AS_IT_IS = "/?&=%:@!$'()*+,;~[]"


class WebAddress(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str
    """It includes the query."""
    fragment: str = ""

    @classmethod
    def of(cls, url: str) -> "WebAddress":
        try:
            parts = urlsplit(url)
            host = ascii_host(parts)
            is_plain = url.isprintable() and "\\" not in url and "@" not in parts.netloc and " " not in parts.netloc
            if parts.scheme not in ("http", "https") or not host or not is_plain or len(url) > LONGEST_URL:
                raise ValueError
            path = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), _LEFT_AS_IT_IS)
            port = parts.port or _default_port(parts.scheme)
            return cls(parts.scheme, host, port, path, quote(parts.fragment, _LEFT_AS_IT_IS))
        except ValueError:
            raise Refused(f"{brief(url, 200)} is not a plain http or https address, with no user name in it") from None

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _default_port(self.scheme) else f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def __str__(self) -> str:
        return self.origin + self.path + (f"#{self.fragment}" if self.fragment else "")


def ascii_host(parts: SplitResult) -> str:
    """Return a URL's host in ASCII, without a final dot. Raises ValueError if it cannot be encoded."""
    return (parts.hostname or "").rstrip(".").encode("idna").decode()


def _default_port(scheme: str) -> int:
    return 443 if scheme == "https" else 80


def origin_of(url: str) -> str:
    """Return the origin of an untrusted URL of any length, or "" unless it is http or https."""
    try:
        parts = urlsplit(url)
        return WebAddress.of(f"{parts.scheme}://{parts.netloc}").origin
    except (Refused, ValueError):
        return ""
