"""The one way to call a model: streamed, with retries, over whichever route the server speaks."""

import hashlib
import json
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import MappingProxyType
from typing import TypeVar

from mirrorbot.data.text import brief
from mirrorbot.lib import providers
from mirrorbot.lib.errors import Failed
from mirrorbot.lib.providers import CHAT, MESSAGES, RESPONSES
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json
from mirrorbot.lib.version import __version__
from mirrorbot.model import api_errors, pace, prices, transport, usage
from mirrorbot.model.api_errors import ApiError
from mirrorbot.model.endpoint import DEFAULT_TIMEOUT, Endpoint
from mirrorbot.model.replies import Reply
from mirrorbot.model.request_form import Form
from mirrorbot.model.streaming import Display, Stream
from mirrorbot.model.wire import anthropic, chat, responses
from mirrorbot.model.wire.codec import Codec, Conversation, objects, text_of

MAX_RETRIES = 2
FIRST_PAUSE_SECONDS = 0.4
_MAY_BE_XAI = (providers.XAI, providers.ANY_OTHER)
_CODECS: Mapping[str, type[Codec]] = MappingProxyType(
    {CHAT: chat.Chat, RESPONSES: responses.Responses, MESSAGES: anthropic.Messages}
)

T = TypeVar("T")


class Client:
    def __init__(
        self, settings: Settings, warn: Callable[[str], None] = lambda text: None, cancel: threading.Event | None = None
    ) -> None:
        if settings.problem:  # the unreadable saved settings may name another server, or a limit
            raise settings.problem
        self._warn, self._has_warned, self._cancel = warn, False, cancel
        self.endpoint, self.pace = Endpoint(settings), pace.Pace(FIRST_PAUSE_SECONDS)
        self.outwaits_rate_limits = False
        """If True, a rate-limited call is retried until the timeout. This suits large unattended jobs."""
        self.prices = prices.given_in(settings)
        self._key, self._keys = self.endpoint.key(), settings.keys
        self._timeout = settings.seconds("MIRROR_TIMEOUT") or DEFAULT_TIMEOUT
        self.conversation_id = hashlib.sha256(ascii(settings.home).encode()).hexdigest()[:32]
        """One ID per home, so that the provider routes its calls to the server that holds its prompt cache."""
        self._form = Form(streams=settings.switch("MIRROR_STREAM") is not False)

    def send(
        self, body: Json, conversation: Conversation | None = None, on_text: Callable[[str], None] | None = None
    ) -> Reply:
        """Send a request in the chat form. `on_text` gets the reply's text as it arrives, for display only."""
        display = on_text and Display(on_text, self._keys, str(body["messages"]))
        with self._pricing_a_failure(body):
            reply = self._ask(self.endpoint.api(with_tools="tools" in body), body, conversation, display)
        if display:
            display.show_the_rest(text_of(reply.message.get("content")))
        return reply._replace(usage=prices.with_its_cost(self.prices, reply.usage, body))

    def measure(self, body: Json) -> Reply:
        """Send a user's own request to the chat route. The reply's cost is only what the server reports."""
        return self._ask(CHAT, body, None, None)

    def search(self, body: Json) -> tuple[Json, Json]:
        """Send a request for the provider's own web search. Return the untranslated response, and its usage."""
        codec = responses.Responses(self.endpoint.provider, None)

        def with_chat_usage(response: Json) -> Json:
            return {**response, "usage": codec.decode(response).get("usage")}

        with self._pricing_a_failure(body):
            response = self._fetch(codec.PATH, json.dumps(self._keys.scrub(body)).encode(), RESPONSES, with_chat_usage)
        reported = usage.normalise(response)
        used = prices.with_its_cost(self.prices, reported, body)
        if reported["usd"] is None and used["usd"] is not None:
            searches = sum(item.get("type") == "web_search_call" for item in objects(response.get("output")))
            used["usd"] += searches * (self.endpoint.provider.search_fee or 0)
        return response, used

    def get(self, path: str) -> Json:
        return self._fetch(path, None, self.endpoint.api(with_tools=True))

    def _fetch(self, path: str, data: bytes | None, api: str, decode: Callable[[Json], Json] = dict) -> Json:
        """Make a request that is not streamed, and return the response's JSON."""

        def attempt(deadline: float) -> Json:
            request = self._request(path, data, api)
            response = transport.exchange(request, deadline, not self.endpoint.on_loopback, self._cancel)
            return self._payload(response, decode)

        return self._with_retries(attempt, None)

    @contextmanager
    def _pricing_a_failure(self, body: Json) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            error.usage = error.usage and prices.with_its_cost(self.prices, error.usage, body)
            raise

    def _ask(self, api: str, body: Json, conversation: Conversation | None, display: Display | None) -> Reply:
        """Send a request, and resend it in another form if the server rejects this one. A rejection is not billed."""
        form = self._form
        while True:
            try:
                attempt = partial(self._attempt, api, body, form, conversation, display)
                response = self._with_retries(attempt, display)
                break
            except ApiError as error:
                other = None if error.usage or (display and display.shown) else form.after(error, body)
                if not other:
                    raise
                form = other
                self._form = Form(form.streams, form.asks_for_reasoning)  # the rest would change a measured request
        if "choices" not in response and (api != CHAT or "usage" not in response):
            what = "a chat completion" if api == CHAT else f"one of the {api} API"
            raise Failed(f"the response is not {what}: {brief(response)}; check MIRROR_BASE_URL")
        reply = Reply.of(response)
        if not self._has_warned and (warning := usage.cut_prompt(body, reply.usage)):
            self._has_warned = True
            self._warn(warning)
        return reply

    def _attempt(
        self,
        api: str,
        body: Json,
        form: Form,
        conversation: Conversation | None,
        display: Display | None,
        deadline: float,
    ) -> Json:
        codec = _CODECS[api](self.endpoint.provider, conversation)
        request = codec.encode(self._keys.scrub(form.applied_to(body)))
        if not form.asks_for_reasoning:
            request.pop("include", None)
        if form.streams and body.get("stream") is not False:
            request["stream"] = True
            if api == CHAT:
                request["stream_options"] = {"include_usage": True}
        data = json.dumps(request, separators=(",", ":")).encode()
        return self._post(self._request(codec.PATH, data, api), codec, deadline, display)

    def _with_retries(self, attempt: Callable[[float], T], display: Display | None) -> T:
        deadline = time.monotonic() + self._timeout
        retries = 0
        while True:
            try:
                self.pace.wait(self._cancel)
                outcome = attempt(deadline)
                self.pace.note_success()
                return outcome
            except (transport.NotConnected, ApiError) as error:
                if (isinstance(error, ApiError) and not error.retry) or (display and display.shown):
                    raise
                wait = getattr(error, "wait", 0)
                pause = wait or self.pace.pause_after(retries)
                pauses_all_threads = self.outwaits_rate_limits and getattr(error, "kind", "") == "rate"
                if (retries == MAX_RETRIES and not pauses_all_threads) or time.monotonic() + pause >= deadline:
                    raise
                if pauses_all_threads and time.monotonic() + self.pace.back_off(wait) >= deadline:
                    raise
            if not pauses_all_threads:
                retries += 1
                sleep = self._cancel.wait if self._cancel else time.sleep
                sleep(pause)

    def _post(self, request: urllib.request.Request, codec: Codec, deadline: float, display: Display | None) -> Json:
        stream = Stream(codec, display)
        listener = transport.Listener(stream.add, self._timeout)
        response = transport.exchange(request, deadline, not self.endpoint.on_loopback, self._cancel, listener)
        if response.is_a_stream:
            response = response._replace(body=json.dumps(stream.response()).encode())
        return self._payload(response, codec.decode)

    def _request(self, path: str, data: bytes | None, api: str) -> urllib.request.Request:
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream" if data else "application/json",
            "User-Agent": f"mirror-bot/{__version__}",  # Cloudflare has blocked urllib's own
            **({"x-grok-conv-id": self.conversation_id} if self.endpoint.provider in _MAY_BE_XAI else {}),
            **({"anthropic-version": anthropic.VERSION} if api == MESSAGES else {}),
        }
        request = urllib.request.Request(self.endpoint.url + path, data, headers)
        if self._key and api == MESSAGES:
            request.add_unredirected_header("x-api-key", self._key)
        # Other servers that offer Anthropic's API often expect the key as a bearer token.
        if self._key and not (api == MESSAGES and self.endpoint.provider is providers.ANTHROPIC):
            request.add_unredirected_header("Authorization", f"Bearer {self._key}")
        return request

    def _payload(self, response: transport.Response, decode: Callable[[Json], Json]) -> Json:
        """Return the response's JSON with any API key masked, or raise the error that it reports."""
        text = response.body.decode("utf-8-sig", "replace")
        try:
            # Serialized again, so that an echo of the key cannot hide behind escapes.
            text = self._keys.scrub(json.dumps(json.loads(text, parse_constant=lambda name: None), ensure_ascii=False))
            payload = json.loads(text)
        except (ValueError, RecursionError):
            text, payload = self._keys.scrub(text), None
        complaint = api_errors.complaint_in(payload)
        if response.status == 200 and complaint is None:
            if isinstance(payload, dict):
                return decode(payload)
            if not text.lstrip().startswith("<"):
                raise Failed(f"the response is cut off or not JSON: {brief(text)}; check MIRROR_BASE_URL or try again")
        status = api_errors.implied_status(payload) if response.status == 200 else response.status
        error = api_errors.classify(status, complaint or text, self.endpoint.key_variable, text)
        error.read_retry_headers(response.headers)
        if isinstance(payload, dict) and (billed := usage.normalise(decode(payload)))["total"]:
            error.usage, error.retry = {**billed, "failed": True}, False
        raise error
