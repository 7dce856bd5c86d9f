"""Who may use the page: the token, its cookie, and the host names that the server accepts."""

import hmac
import secrets
import socket
import time
from email.message import Message
from urllib.parse import urlsplit

COOKIE_SECONDS = 12 * 3600


def _split(authority: str) -> tuple[str, int | None]:
    """Return the host and port of `name:80`, `[::1]` or a whole URL. The host is empty if it is malformed."""
    try:
        parts = urlsplit(authority if "://" in authority else f"//{authority}")
        return ("", None) if "@" in parts.netloc else (parts.hostname or "", parts.port)
    except ValueError:
        return "", None


def _equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


class Access:
    def __init__(self, token: str | None, host: str, port: int, other_names: list[str]) -> None:
        self.token = token or secrets.token_urlsafe(24)
        self._port = port
        self._other_names = {_split(name) if _split(name)[0] else (name.lower(), None) for name in other_names}
        machine = socket.gethostname().lower()
        self._own_names = {"localhost", "127.0.0.1", "::1", host.lower(), machine, f"{machine}.local"}
        # Cookies ignore ports, and two robots may be served from one machine.
        self._cookie_name = f"mirror_{port}"

    def is_addressed_to_us(self, headers: Message, local_address: str) -> bool:
        """Check Host, against DNS rebinding, and Origin, against requests from another site's scripts."""
        own = {*self._own_names, local_address.removeprefix("::ffff:")}
        host = _split(headers.get("Host", ""))
        if host[0] not in own | {name for name, _ in self._other_names}:
            return False
        if "Origin" not in headers:
            return True
        name, port = origin = _split(headers["Origin"])
        return origin == host or (name in own and port == self._port) or origin in self._other_names

    def is_token(self, given: str) -> bool:
        return _equal(given, self.token)

    def has_bearer(self, headers: Message) -> bool:
        scheme, _, given = headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(given.strip())

    def has_valid_cookie(self, headers: Message) -> bool:
        signed = ((value, value.partition(".")[0]) for value in self._cookies(headers))
        return any(_equal(value, self._signed(expiry)) and int(expiry) > time.time() for value, expiry in signed)

    def has_any_cookie(self, headers: Message) -> bool:
        """Return whether the request has a cookie for this port, valid or not."""
        return bool(self._cookies(headers))

    def new_cookie(self, secure: bool) -> str:
        """Return a Set-Cookie value.

        It holds a signed expiry time, not the token, so the server enforces the expiry too.
        """
        value = self._signed(str(int(time.time()) + COOKIE_SECONDS))
        flags = f"Max-Age={COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Strict{'; Secure' if secure else ''}"
        return f"{self._cookie_name}={value}; {flags}"

    def _cookies(self, headers: Message) -> list[str]:
        pairs = (cookie.strip().partition("=") for cookie in headers.get("Cookie", "").split(";"))
        return [value for name, _, value in pairs if name == self._cookie_name]

    def _signed(self, expiry: str) -> str:
        signature = hmac.digest(self.token.encode(errors="replace"), expiry.encode(errors="replace"), "sha256")
        return f"{expiry}.{signature.hex()}"
