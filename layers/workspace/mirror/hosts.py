"""Work out how the proxy reaches each host that a call lists."""

import base64
import socket
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from .network import Route
from mirrorbot import Json, Refused
from mirrorbot.lib.fetch import addresses
from mirrorbot.lib.hosts import WEB_PORTS, Host
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.web_address import WebAddress


def routes_to(hosts: Iterable[Host], settings: Settings) -> tuple[dict[str, Route], list[str]]:
    """Return the routes by host and port, and what is wrong with the hosts that have none.

    A name is looked up once, here, so that it cannot later be pointed at another address.
    """
    routes, problems = {}, []
    for host in hosts:
        try:
            direct: Route | None = None
            for place in (host._replace(port=port) for port in ([host.port] if host.port else WEB_PORTS)):
                if via := _own_proxy(place, settings):
                    routes[str(place)] = {"via": via}
                else:
                    routes[str(place)] = direct = direct or _direct(place, settings)
        except Refused as error:
            problems.append(str(error))
    return routes, problems


def _direct(host: Host, settings: Settings) -> Route:
    if host.literal:
        return {"addresses": ["127.0.0.1", "::1"] if host.name == "localhost" else [host.name]}
    try:
        found = [str(each[4][0]) for each in socket.getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)]
    except OSError as error:
        raise Refused(f"{host.name} cannot be looked up: {error.strerror}") from None
    is_trusted = addresses.is_listed(
        WebAddress("http", host.name, host.port or 0, "/"), settings.get("MIRROR_FETCH") or ""
    )
    if not (is_trusted or all(map(addresses.is_public, found))):
        raise Refused(f"{host.name} is not a public address; the person can list it in MIRROR_FETCH if it is theirs")
    return {"addresses": sorted(found, key=lambda address: ":" in address)}


def _own_proxy(host: Host, settings: Settings) -> Json | None:
    """Return the person's own proxy, if their settings name one for this host."""
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]  # slow to import

    def setting(name: str) -> str:
        return settings.get(name) or settings.get(name.upper()) or ""

    url = setting("http_proxy" if host.port == 80 else "https_proxy") or setting("all_proxy")
    if not url or host.is_loopback or proxy_bypass_environment(str(host), {"no": setting("no_proxy")}):
        return None
    try:
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        if proxy.scheme != "http" or not proxy.hostname:
            raise ValueError
        login = f"{unquote(proxy.username or '')}:{unquote(proxy.password or '')}".encode()
        credentials = f"Basic {base64.b64encode(login).decode()}" if proxy.username else ""
        return {"host": proxy.hostname, "port": proxy.port or 80, "credentials": credentials}
    except ValueError:
        raise Refused(f"{host.name} cannot be reached: the person's proxy setting is not an http:// address") from None
