"""The client for xAI's and any other OpenAI-compatible API."""

import hashlib
import json
import threading
import time
import urllib.request
from collections.abc import Callable
from typing import NamedTuple

from mirrorbot.data.text import brief
from mirrorbot.lib.errors import Failed, Refused
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json
from mirrorbot.lib.version import __version__
from mirrorbot.model import api_errors, pace, reasoning, streaming, transport, usage
from mirrorbot.model.endpoint import Endpoint

DEFAULT_TIMEOUT = 300
MAX_RETRIES = 2
FIRST_PAUSE_SECONDS = 0.4
_GOOD_ENDINGS = ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "tool_calls", "function_call")
_CAP = "MIRROR_MAX_TOKENS if the token budget is on, else the server's limit"


class Reply(NamedTuple):
    message: Json
    finish_reason: object
    usage: Json

    @classmethod
    def of(cls, response: Json) -> "Reply":
        choice = api_errors.first_choice(response)
        message = choice["message"] if isinstance(choice.get("message"), dict) else {}
        if isinstance(message.get("content"), list):
            message = {**message, "content": streaming.text_of(message["content"])}
        return cls(message, choice.get("finish_reason"), usage.normalise(response))

    @property
    def is_cut_off(self) -> bool:
        return str(self.finish_reason).lower() in ("length", "max_tokens")

    @property
    def has_ended_well(self) -> bool:
        """A server that gives no reason at all says nothing against it."""
        return not self.finish_reason or str(self.finish_reason).lower() in _GOOD_ENDINGS

    def answer(self, prompt: str) -> str:
        """For text that a person gets. A command is read from `text`, since it is never repaired."""
        if not (answer := reasoning.removed_from(self.text(), prompt)).strip():
            raise Refused(f"the reply is all reasoning, with no answer; raise {_CAP}, or lower MIRROR_REASONING")
        return answer

    def text(self) -> str:
        """All of its content. A field of reasoning is never read as that."""
        content = self.message.get("content")
        if self.is_cut_off:
            raise Refused(f"the reply was cut off at its token limit; raise {_CAP}")
        if self.message.get("refusal") or self.finish_reason == "content_filter":
            raise Refused(f"the model declined: {brief(self.message.get('refusal') or 'content filter')}")
        if not self.has_ended_well:
            raise Refused(f"the reply did not end normally ({brief(self.finish_reason)}), so it is not used; try again")
        if self.message.get("tool_calls"):
            raise Refused("the reply is a tool call, not one JSON object; try another MIRROR_FORMAT")
        if not isinstance(content, str) or not content.strip():
            if self.finish_reason == "stop" and (
                self.message.get("reasoning_content") or self.message.get("reasoning")
            ):
                raise Refused("the reply is empty, and its reasoning is never read as one; set MIRROR_FORMAT=text")
            raise Refused(f"the reply is empty; raise {_CAP}, or lower MIRROR_REASONING")
        return content


class Client:
    def __init__(
        self, settings: Settings, warn: Callable[[str], None] = lambda text: None, cancel: threading.Event | None = None
    ) -> None:
        self._warn, self._has_warned, self._cancel = warn, False, cancel
        self.endpoint, self.pace = Endpoint(settings), pace.Pace(FIRST_PAUSE_SECONDS)
        self.outwaits_rate_limits = False
        """Whether a rate limit is retried until the timeout, as suits many calls that nobody watches."""
        self._key = self.endpoint.key()
        self._keys, self._without_keys = settings.keys, settings.keys.scrub
        self._timeout = settings.seconds("MIRROR_TIMEOUT") or DEFAULT_TIMEOUT
        # One id per home keeps its calls on one server, where the prompt cache is.
        self._conversation = hashlib.sha256(ascii(settings.home).encode()).hexdigest()[:32]

    def chat(self, body: Json, stream: streaming.Stream | None = None) -> Reply:
        try:
            response = self._post(body, stream)
        except api_errors.ApiError as error:
            # Some models' templates refuse two user messages in a row. A refused request is not billed.
            if "roles must alternate" not in str(error) or error.usage:
                raise
            response = self._post({**body, "messages": _alternating(body["messages"])}, stream)
        if "choices" not in response and "usage" not in response:
            raise Failed(f"the response is not a chat completion: {brief(response)}; check MIRROR_BASE_URL")
        reply = Reply.of(response)
        if not self._has_warned and (warning := usage.cut_prompt(body, reply.usage)):
            self._has_warned = True
            self._warn(warning)
        return reply

    def chat_aloud(self, body: Json, on_text: Callable[[str], None]) -> Reply:
        """`on_text` gets the reply piece by piece, as it comes."""
        prompt = str(body["messages"])
        stream, body = streaming.Stream(on_text, self._keys, prompt), {**body, "stream": True}
        try:
            reply = self.chat({**body, "stream_options": {"include_usage": True}}, stream)
        except api_errors.ApiError as error:
            if "stream_options" not in str(error) or error.usage:  # a refused request is not billed
                raise
            reply = self.chat(body, stream)
        stream.tell(reasoning.removed_from(streaming.text_of(reply.message.get("content")), prompt))
        return reply

    def get(self, path: str) -> Json:
        return self._call(path, None)

    def _post(self, body: Json, stream: streaming.Stream | None) -> Json:
        data = json.dumps(self._without_keys(body), separators=(",", ":")).encode()
        return self._call("/chat/completions", data, stream)

    def _call(self, path: str, data: bytes | None, stream: streaming.Stream | None = None) -> Json:
        deadline = time.monotonic() + self._timeout
        retries = 0
        while True:
            try:
                self.pace.wait(self._cancel)
                payload = self._payload(self._exchange(self._request(path, data), deadline, stream))
                self.pace.note_success()
                return payload
            except (transport.NotConnected, api_errors.ApiError) as error:
                if (isinstance(error, api_errors.ApiError) and not error.retry) or (stream and not stream.restart()):
                    raise
                wait = getattr(error, "wait", 0)
                pause = wait or self.pace.pause_after(retries)
                is_shared = self.outwaits_rate_limits and getattr(error, "kind", "") == "rate"
                if (retries == MAX_RETRIES and not is_shared) or time.monotonic() + pause >= deadline:
                    raise
                if is_shared and time.monotonic() + self.pace.back_off(wait) >= deadline:
                    raise
            if not is_shared:
                retries += 1
                (self._cancel.wait if self._cancel else time.sleep)(pause)

    def _exchange(
        self, request: urllib.request.Request, deadline: float, stream: streaming.Stream | None
    ) -> transport.Response:
        use_proxy = not self.endpoint.on_loopback
        listener = transport.Listener(stream.add, self._timeout) if stream else None
        response = transport.exchange(request, deadline, use_proxy, self._cancel, listener)
        if stream and response.status == 200 and response.headers.get_content_type() == transport.EVENTS:
            return response._replace(body=stream.as_response())
        return response

    def _request(self, path: str, data: bytes | None) -> urllib.request.Request:
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json",
            "User-Agent": f"mirror-bot/{__version__}",  # Cloudflare has blocked urllib's own
            "x-grok-conv-id": self._conversation,
        }
        request = urllib.request.Request(self.endpoint.url + path, data, headers)
        if self._key:
            request.add_unredirected_header("Authorization", f"Bearer {self._key}")
        return request

    def _payload(self, response: transport.Response) -> Json:
        text = response.body.decode("utf-8-sig", "replace")
        try:
            # Serialized again, so that an echo of the key cannot hide behind escapes.
            text = self._without_keys(json.dumps(json.loads(text), ensure_ascii=False))
            payload = json.loads(text)
        except (ValueError, RecursionError):
            text, payload = self._without_keys(text), None
        complaint = api_errors.complaint_in(payload)
        if response.status == 200 and complaint is None:
            if isinstance(payload, dict):
                return payload
            if not text.lstrip().startswith("<"):
                raise Failed(f"the response is cut off or not JSON: {brief(text)}; check MIRROR_BASE_URL or try again")
        status = api_errors.status_within(payload) if response.status == 200 else response.status
        error = api_errors.classify(status, complaint or text, self.endpoint.key_variable, text)
        error.heed(response.headers)
        if isinstance(payload, dict) and (billed := usage.normalise(payload))["total"]:
            error.usage, error.retry = {**billed, "failed": True}, False
        raise error


def _alternating(messages: list[Json]) -> list[Json]:
    joined: list[Json] = []
    for message in messages:
        pair = [*joined[-1:], message]
        if joined and all(each.get("role") == "user" and isinstance(each.get("content"), str) for each in pair):
            message = {**message, "content": f"{joined.pop()['content']}\n\n{message['content']}"}
        joined.append(message)
    return joined
