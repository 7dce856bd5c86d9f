"""Which search service the settings name."""

from types import MappingProxyType
from typing import NamedTuple
from urllib.parse import urlsplit

from mirrorbot import BadInput
from mirrorbot.lib import keys, providers
from mirrorbot.lib.settings import Settings
from mirrorbot.model.endpoint import Endpoint, is_loopback

SEARXNG, BRAVE, TAVILY, PROVIDER = "searxng", "brave", "tavily", "provider"
_ADDRESSES = MappingProxyType({BRAVE: "https://api.search.brave.com", TAVILY: "https://api.tavily.com"})


class Service(NamedTuple):
    kind: str
    url: str
    name: str

    @property
    def key_variable(self) -> str:
        return dict(keys.OF_SEARCHES).get(self.kind, "")

    def __str__(self) -> str:
        return f"{self.name} at {urlsplit(self.url).netloc}"


def service_in(settings: Settings) -> Service | None:
    """Return the search service, or None if `web.search` is not offered. Raises BadInput for a bad setting."""
    chosen = settings.get("MIRROR_SEARCH") or (PROVIDER if _is_the_default(settings) else "none")
    kind = chosen.lower()
    if kind == "none":
        return None
    if kind == PROVIDER:
        if settings.provider.search_fee is None:
            raise BadInput(
                "only xAI and OpenAI have a search of their own", "set MIRROR_SEARCH to another, or unset it"
            )
        return Service(PROVIDER, Endpoint(settings).url, settings.provider.name)
    if kind not in _ADDRESSES:
        problem = (
            "MIRROR_SEARCH must be brave, tavily, provider, none, or a SearXNG's address such as http://127.0.0.1:8888"
        )
        return Service(SEARXNG, _address(chosen, problem).removesuffix("/search"), "SearXNG")
    given = settings.get("MIRROR_SEARCH_URL") or _ADDRESSES[kind]
    service = Service(kind, _address(given, "MIRROR_SEARCH_URL must look like https://host"), kind.capitalize())
    _require_a_key(settings, service)
    return service


def _is_the_default(settings: Settings) -> bool:
    """Whether to use the provider's search when none is named.

    A gateway may not pass such a request on, and a proxy's client pays for its own searches, so neither gets it.
    """
    has_the_web = settings.workspace and (settings.get("MIRROR_FETCH") or "").lower() != "none"
    is_wanted = has_the_web and not settings.is_proxy and settings.provider.search_fee is not None
    return bool(is_wanted and providers.hosting(Endpoint(settings).host))


def _address(text: str, problem: str) -> str:
    """Return a checked URL. The error does not repeat the value, since it may be a key in the wrong variable."""
    try:
        parts = urlsplit(text)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not text.isascii() or set(text) & set("?#@ "):
        raise BadInput(f"{problem}, with no user, password or query")
    return text.rstrip("/")


def _require_a_key(settings: Settings, service: Service) -> None:
    key, address = settings.get(service.key_variable), urlsplit(service.url)
    if not key:
        raise BadInput(f"{service.key_variable} is not set", f"export it to search with {service.name}")
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise BadInput(f"{service.key_variable} has a space or an invisible character in it; paste it again")
    if address.scheme != "https" and not is_loopback(address.hostname or ""):
        raise BadInput(f"{service.key_variable} is not sent over plain HTTP", "use https in MIRROR_SEARCH_URL")
