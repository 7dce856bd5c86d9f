"""Which addresses may be fetched. A name is resolved once, and the connection goes to the address that was checked."""

import ipaddress
from collections.abc import Callable
from urllib.parse import urlsplit

from mirrorbot.data.text import brief
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.settings import tidy
from mirrorbot.lib.web_address import WebAddress, ascii_host

Resolver = Callable[[str, int], list[str]]
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")


def target_of(url: str, allowed: str) -> WebAddress:
    """Parse a URL and check that its host is allowed.

    The name is not resolved here, since even a DNS query would leak something before the approval.
    """
    target = WebAddress.of(url)._replace(fragment="")
    if not is_listed(target, allowed) and "public" not in _entries(allowed):
        raise Refused(f"{brief(target.authority)} may not be fetched; the hosts are {allowed}")
    return target


def address_of(target: WebAddress, allowed: str, resolve: Resolver) -> str:
    """Return the IP address to connect to.

    A host that the person listed may have any address. Other hosts must have only public ones.
    """
    addresses = resolve(target.host, target.port)
    if not addresses or not (is_listed(target, allowed) or all(map(is_public, addresses))):
        raise Refused(f"{brief(target.host)} is not a public address; list it in MIRROR_FETCH if it is yours")
    return min(addresses, key=lambda address: ":" in address)  # IPv4 first, since IPv6 is often set up but dead


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        # These forms carry an IPv4 address inside, which Python's own checks overlook.
        if inner := address.ipv4_mapped or address.sixtofour:
            return is_public(str(inner))
        if address not in _GLOBAL_UNICAST or address.teredo:
            return False
    return address.is_global and not address.is_multicast


def is_listed(target: WebAddress, allowed: str) -> bool:
    """Whether `allowed` names the target's host. An entry with no port allows every port."""
    for entry in _entries(allowed):
        try:
            parts = urlsplit(_as_url(entry))
            if entry != "public" and ascii_host(parts) == target.host and parts.port in (None, target.port):
                return True
        except ValueError:
            continue
    return False


def _as_url(entry: str) -> str:
    if "://" in entry:
        return entry
    is_bare_ipv6 = entry.count(":") > 1 and "[" not in entry
    return f"//[{entry}]" if is_bare_ipv6 else f"//{entry}"


def _entries(allowed: str) -> list[str]:
    return [tidy(entry).lower() for entry in allowed.split(",")]
