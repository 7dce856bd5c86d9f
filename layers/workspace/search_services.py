"""The four search services. Each is a function from a query to what was found, and raises Failed with the cause."""

import html
import json
import re
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from .search_settings import BRAVE, PROVIDER, SEARXNG, TAVILY, Service
from mirrorbot import Failed, Interrupted, Json
from mirrorbot.data.text import brief, clip, sendable
from mirrorbot.lib.version import __version__
from mirrorbot.model import transport
from mirrorbot.model.endpoint import is_loopback
from mirrorbot.model.model_calls import ModelCalls
from mirrorbot.model.wire.codec import member, objects, text_of
from mirrorbot.plugin.context import Approving

MOST_RESULTS, LONGEST_SNIPPET, LONGEST_SUMMARY, SECONDS = 10, 500, 4000, 30
TAG, MOST_TOKENS = "search", 4096
_INSTRUCTIONS = "Search the web for the user's words. Say in a few sentences what the best pages say, and cite each."


class Hit(NamedTuple):
    title: str
    url: str
    snippet: str = ""


class Found(NamedTuple):
    hits: Sequence[Hit]
    remark: str = ""


def ask(s: Approving, service: Service, query: str) -> str:
    """Return the text for the model."""
    services: Mapping[str, Callable[[Approving, Service, str], Found]] = {
        SEARXNG: _searxng,
        BRAVE: _brave,
        TAVILY: _tavily,
        PROVIDER: _provider,
    }
    hits, remark = services[service.kind](s, service, sendable(query))
    by_address: dict[str, Hit] = {}
    for hit in (each._replace(url=each.url.replace(" ", "%20")) for each in hits):
        if re.fullmatch(r"https?://\S{1,2000}", hit.url):
            by_address.setdefault(hit.url, hit)
    listed = [
        "\n   ".join(
            filter(None, [f"{number}. {_in_a_line(hit.title) or '(no title)'}", hit.url, _in_a_line(hit.snippet)])
        )
        for number, hit in enumerate(list(by_address.values())[:MOST_RESULTS], 1)
    ]
    return "\n".join(filter(None, [*(listed or ["No results."]), remark]))


def _in_a_line(text: str) -> str:
    return clip(" ".join(text.split()), LONGEST_SNIPPET)


def _hits(results: object, snippet: str) -> list[Hit]:
    return [Hit(*(text_of(each.get(key)) for key in ("title", "url", snippet))) for each in objects(results)]


def _searxng(s: Approving, service: Service, query: str) -> Found:
    status, answer = _exchange(s, service, f"/search?{urlencode({'q': query, 'format': 'json'})}", {})
    if status == 403:
        raise Failed(f"{service} has JSON switched off", "add json to search.formats in its settings.yml")
    _require_an_answer(service, status, answer, "results")
    hits, silent = _hits(answer["results"], "content"), answer.get("unresponsive_engines")
    boxes = [*objects(answer.get("answers")), *objects(answer.get("infoboxes"))]
    said = [_in_a_line(text_of(box.get("answer") or box.get("content"))) for box in boxes[:MOST_RESULTS]]
    remark = "\n".join(f"{service.name} adds: {each}" for each in said if each)
    if silent and not (hits or remark):
        raise Failed(f"{service} found nothing, and these of its engines did not answer: {brief(silent, 300)}")
    return Found(hits, remark)


def _brave(s: Approving, service: Service, query: str) -> Found:
    """Ask Brave. Its titles and snippets are HTML, and with no results it leaves `web` out."""
    headers = {"X-Subscription-Token": s.settings.get(service.key_variable) or ""}
    wanted = urlencode({"q": query, "count": MOST_RESULTS, "text_decorations": "false"})
    status, answer = _exchange(s, service, f"/res/v1/web/search?{wanted}", headers)
    is_a_bad_key = member(answer, "error").get("code") == "SUBSCRIPTION_TOKEN_INVALID"
    _require_an_answer(service, 401 if is_a_bad_key else status, answer, "query")
    hits = _hits(member(answer, "web").get("results"), "description")
    return Found([Hit(html.unescape(title), url, html.unescape(snippet)) for title, url, snippet in hits])


def _tavily(s: Approving, service: Service, query: str) -> Found:
    headers = {"Authorization": f"Bearer {s.settings.get(service.key_variable)}", "Content-Type": "application/json"}
    body = json.dumps({"query": query, "max_results": MOST_RESULTS}).encode()
    status, answer = _exchange(s, service, "/search", headers, body)
    _require_an_answer(service, status, answer, "results")
    return Found(_hits(answer["results"], "content"))


def _provider(s: Approving, service: Service, query: str) -> Found:
    """Ask the model's provider, in a request without the conversation. It gives a summary instead of snippets."""
    s.outside()
    s.on_interrupt((cancel := threading.Event()).set)
    calls = ModelCalls(s.for_a_paid_call(), s.warn, cancel)
    body = {
        "model": s.settings.model,
        "input": [{"role": "system", "content": _INSTRUCTIONS}, {"role": "user", "content": query}],
        "tools": [{"type": "web_search"}],
        "max_output_tokens": MOST_TOKENS,
        "store": False,
    }
    try:
        items = objects(calls.search(body, TAG).get("output"))
    except Interrupted as error:
        raise Failed(error.cause) from None
    parts = [part for item in items if item.get("type") == "message" for part in objects(item.get("content"))]
    hits = list(_cited_in(parts))
    if not hits and not any(item.get("type") == "web_search_call" for item in items):
        raise Failed(f"{s.settings.model} answered without searching", "set MIRROR_SEARCH to another service")
    summary = clip(" ".join(text_of(part.get("text")) for part in parts).strip(), LONGEST_SUMMARY)
    return Found(hits, summary and f"What the searching model made of it: {summary}")


def _cited_in(parts: list[Json]) -> Iterator[Hit]:
    """Yield the cited pages. xAI gives a citation's number as its title, which is dropped."""
    for citation in (each for part in parts for each in objects(part.get("annotations"))):
        title = text_of(citation.get("title"))
        yield Hit("" if title.isdecimal() else title, text_of(citation.get("url")))


def _exchange(
    s: Approving, service: Service, path: str, headers: dict[str, str], body: bytes | None = None
) -> tuple[int, Json]:
    """Return the status, and the answer if that is a JSON object."""
    usual = {"Accept": "application/json", "User-Agent": f"mirror-bot/{__version__}"}
    request = urllib.request.Request(service.url + path, body, {**usual, **headers})
    is_local = is_loopback(urlsplit(service.url).hostname or "")
    s.outside()
    try:
        response = transport.exchange(request, time.monotonic() + SECONDS, use_proxy=not is_local)
    except Failed as error:  # its message would speak of a model's server
        reason = getattr(error.__cause__, "reason", error.__cause__)
        raise Failed(f"no answer from {service}: {brief(str(reason) or 'it took too long', 200)}") from error
    try:
        answer = json.loads(response.body)
    except (ValueError, RecursionError):
        answer = None
    return response.status, answer if isinstance(answer, dict) else {}


def _require_an_answer(service: Service, status: int, answer: Json, key: str) -> None:
    said = member(answer, "error").get("detail") or member(answer, "detail").get("error")
    details = f" ({brief(said, 200)})" if said else ""
    if status in (401, 403) and service.key_variable:
        raise Failed(f"{service.name} has refused the key{details}", f"check {service.key_variable}")
    if status == 429:
        raise Failed(f"{service} limits how often it may be asked{details}", "wait, and search again")
    if status in (402, 432, 433):
        raise Failed(f"the plan's limit at {service.name} is reached{details}")
    if status != 200:
        raise Failed(f"{service} answered with HTTP {status}{details}")
    if key not in answer:
        raise Failed(f"the answer from {service} is not a list of results", "check the address")
