"""`web.search`: what the person is shown. search_services.py asks the service."""

from .search_settings import PROVIDER, service_in
from mirrorbot import Json, Preview, Refused, Result
from mirrorbot.data.text import show
from mirrorbot.plugin.commands import READS
from mirrorbot.plugin.context import Approving, Context

LONGEST_QUERY = 400  # characters, as Brave allows
_SHOWN = "mirror.search"  # in a call's record: the service that it was shown with


def preview(s: Context, command: Json) -> Preview:
    if not (service := service_in(s.settings)):
        raise Refused("no search is set up; see MIRROR_SEARCH")
    if not command["query"].strip():
        raise Refused("the query is empty")
    s.item[_SHOWN] = service.url
    cost = "; it is a paid request" if service.kind == PROVIDER else ""
    return Preview(f"search the web for {show(command['query'])} (it goes to {service}{cost})", effect=READS)


def recheck(s: Context, command: Json) -> None:
    if not ((service := service_in(s.settings)) and service.url == s.item[_SHOWN]):
        raise Refused("the search service is not the one that was shown; see MIRROR_SEARCH")


def run(s: Approving, command: Json) -> Result:
    from . import search_services  # the HTTP client is slow to import

    service = service_in(s.settings)
    assert service
    return Result(output=search_services.ask(s, service, command["query"]))
