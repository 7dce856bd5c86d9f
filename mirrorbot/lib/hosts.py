"""A host that a program may reach, as a call or a person writes it."""

import ipaddress
from typing import NamedTuple
from urllib.parse import urlsplit

from mirrorbot.data.text import brief
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.fetch import addresses
from mirrorbot.lib.web_address import WebAddress

WEB_PORTS = (443, 80)


class Host(NamedTuple):
    name: str
    port: int | None

    @classmethod
    def of(cls, entry: str) -> "Host":
        try:
            address = WebAddress.of(f"http://{entry}")
            if address.path != "/" or "*" in entry or "/" in entry or "#" in entry:
                raise Refused("")
        except Refused:
            raise Refused(f'{brief(entry)} is not a host; write each as in "example.org" or "localhost:8080"') from None
        return cls(address.host, urlsplit(f"//{entry}").port)

    @property
    def literal(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        """Its IP address, if that is known without resolving the name."""
        try:
            return ipaddress.ip_address("127.0.0.1" if self.name == "localhost" else self.name)
        except ValueError:
            return None

    @property
    def is_private(self) -> bool:
        return bool(self.literal) and not addresses.is_public(str(self.literal))

    @property
    def is_loopback(self) -> bool:
        return bool(self.literal and self.literal.is_loopback)

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name
