"""Turn a server's complaint into a cause and a remedy.

The message counts as much as the status: xAI answers a wrong key or model with 400, and spent
credit with 403 or 429.
"""

import json
import re
import time
from contextlib import suppress
from email.message import Message
from email.utils import parsedate_to_datetime
from typing import Any

from mirrorbot.data.text import clip, escape
from mirrorbot.lib.errors import Failed
from mirrorbot.lib.types import Json

# After an error of one of these kinds, the request is adjusted and the model is asked once more.
OVERFLOW, NO_IMAGES, STALE_REASONING = "overflow", "no images", "stale reasoning"
BROKE_OFF = "the reply broke off, and the call may have been billed"
_TOO_LONG = (
    r"context.{0,20}(length|window|size|too long)|(prompt|input) (is )?too long|maximum prompt length|request_too_large"
    r"|exceed the configured limit|exceeds the maximum number of tokens|reduce the length of the messages"
    r"|exceed context limit|exceeded model token limit"
)
_ABOUT_IMAGES = r"\b(input_)?image(s|_url)?\b|\bvision\b|multi-?modal|content\b.{0,20}must be a string"
_UNKNOWN_MODEL = (
    r"model.*(not[ _]found|not exist|decommissioned)|(unknown|invalid|no such|not a valid) model"
    r"|deployment.?not.?found|no endpoints found for"
)


class ApiError(Failed):
    """An error from the API. `kind` names the cause, and `retry` is True if the same call may work in a moment."""

    def __init__(self, message: str, kind: str, retry: bool = False, status: int = 200) -> None:
        super().__init__(message)
        self.kind, self.retry, self.status = kind, retry, status
        self.wait = 0.0
        """The seconds that the server asks for before a retry."""
        self.usage: Json | None = None
        """What the failed call was billed, if the server says."""

    @property
    def blames_the_request(self) -> bool:
        return self.kind in ("request", OVERFLOW, NO_IMAGES, STALE_REASONING)

    def read_retry_headers(self, headers: Message) -> None:
        """Update `retry` and `wait` from the response's headers, the way OpenAI's SDK reads them."""
        self.retry = {"true": True, "false": False}.get(headers.get("x-should-retry", "").strip().lower(), self.retry)
        self.wait = max(self.wait, _seconds_asked_for(headers))


def _seconds_asked_for(headers: Message) -> float:
    for name, units_per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if (seconds := float(headers.get(name, "")) / units_per_second) >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    return 0


def first_choice(response: Json) -> Json:
    choices = response.get("choices")
    return choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}


def complaint_in(payload: Any) -> str | None:
    """Return the error text of a JSON body, or None. Servers use many shapes, and some send errors with HTTP 200."""
    if isinstance(payload, list) and payload:  # Gemini
        payload = payload[0]
    if not isinstance(payload, dict):
        return None
    choice = first_choice(payload)
    error = payload.get("error") or choice.get("error")
    if isinstance(error, dict):
        return _full_message(error)
    if error:
        return str(error)
    if payload.get("object") == "error" or choice.get("finish_reason") == "error":
        return str(payload.get("message", "generation failed"))
    return None


def _full_message(error: Json) -> str:
    """Return an error's message with its code, and with the upstream error that OpenRouter passes on separately."""
    text, metadata = str(error.get("message") or error), error.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):
        with suppress(TypeError, ValueError, RecursionError):
            raw = json.loads(raw)
        text += f": {complaint_in(raw) or raw}"
    code = error.get("code")
    return f"{text} [{code}]" if isinstance(code, str) and code and not code.isdecimal() else text


def implied_status(payload: Any) -> int:
    """Return the HTTP status implied by an error that came with status 200, or 200 if it implies none."""
    error = (payload.get("error") or first_choice(payload).get("error")) if isinstance(payload, dict) else None
    if isinstance(error, dict) and re.fullmatch("[45][0-9][0-9]", str(error.get("code"))):
        return int(error["code"])
    if re.search(r"(?i)rate.?limit|too many requests", str(error)):
        return 429
    return 503 if re.search(r"(?i)overload|server_error|unavailable|at capacity", str(error)) else 200


def classify(status: int, complaint: str, key_variable: str, body: str = "") -> ApiError:
    """Return the error for a status and its message. `body` is the whole response, which may have more details."""

    def says(pattern: str) -> bool:
        return re.search(pattern, complaint[:2000], re.IGNORECASE) is not None

    is_page = says(r"^\s*<")
    detail = "an HTML page" if is_page else clip(escape(" ".join(complaint[:2000].split())), 240)

    def error(kind: str, cause: str, remedy: str, retry: bool = False) -> ApiError:
        return ApiError(f"{cause} (HTTP {status}: {detail or 'no text'}); {remedy}", kind, retry, status)

    if complaint == BROKE_OFF:
        return ApiError(f"{BROKE_OFF}; try again", "failure")
    if 300 <= status < 400:
        return error("redirect", "the server redirects, which is never followed", "correct MIRROR_BASE_URL")
    blames_the_cap = says(r"max_(completion_)?tokens\W* is too large")
    is_too_long = says(_TOO_LONG) and not (is_page or blames_the_cap) and (status < 500 or says("exceed|too long"))
    is_over_the_rate = says(r"request too large.*\blimit [1-9]")  # it is over a whole minute's tokens by itself
    if status == 413 or is_over_the_rate or (is_too_long and status != 429):
        return error(OVERFLOW, "the request is too long for the model", "send less, or use a larger context")
    is_a_missing_model = says(r"model( \S+)? (not found|does not exist)")  # its name may have `vision` in it
    if says(_ABOUT_IMAGES) and not (is_page or is_a_missing_model) and status in (200, 400, 404, 415, 422, 500):
        return error(NO_IMAGES, "the model does not take that image", "choose a model that sees images")
    if status == 400 and says(r"signature|decrypt|encrypted.content|thinking\W{1,3}blocks?|different conversation"):
        return error(STALE_REASONING, "the server rejects the model's earlier reasoning", "give a new task")
    if status >= 500 or status in (408, 409):
        return error("outage", "the server failed", "try again later", retry=True)
    if is_page and status != 429:
        return error("page", "the answer is a web page, not the API", "check MIRROR_BASE_URL and any proxy")
    # Gemini says "exceeded your current quota" for every limit, and tells them apart in the details.
    quotas = " ".join(re.findall(r'"quotaId": "([^"]*)"', body))
    wait = re.search(r"retry in (\d{1,6}(?:\.\d+)?)s", complaint[:2000])
    if status == 429 and says(r"\blimit:? 0\b|\b0/0\b"):
        return error("credit", "the account's rate limit is zero", "check its plan, or choose another model")
    if status == 429 and "PerDay" in quotas:
        return error("rate", "the daily quota is used up", "wait until tomorrow, or choose another model")
    is_temporary = status == 429 and (wait or "PerMinute" in quotas)
    if not is_temporary and (status == 402 or says(r"credits?\b|spending limit|current quota|insufficient.quota")):
        return error("credit", "the account has no credit", "add credit or raise its spending limit")
    if status == 429:
        limited = error("rate", "the rate limit was hit", "wait a little and try again", retry=True)
        limited.wait = float(wait[1]) if wait else 0
        return limited
    if status == 401 or says(r"api.?key"):
        return error("key", "the API key was not accepted", f"check {key_variable}")
    if says(r"max_(completion_)?tokens") and says(
        r"(un|not )supported|unrecogni[sz]ed|unknown|instead|not permitted|\buse\b"
    ):
        remedy = "set MIRROR_CAP_NAME to the one that it takes: max_completion_tokens or max_tokens"
        return error("request", "the server rejects the name of the token cap", remedy)
    if says(r"max_(completion_)?tokens"):
        return error("request", "the server rejects the token cap", "lower MIRROR_MAX_TOKENS")
    if says(_UNKNOWN_MODEL) or (status == 404 and says(r"\bmodel\b")):
        return error("model", "the server does not know that model", "set MIRROR_MODEL to one that it lists")
    if says(r"response.?format|json.?schema|json.?object"):
        return error("request", "the server rejects the reply format", "set MIRROR_FORMAT to json, schema or text")
    if says(r"not support (tool|function)|support tool use|enable-auto-tool-choice|--jinja"):
        return error("request", "the model makes no native tool calls", "set MIRROR_FORMAT to schema or json")
    if says(r"tool_use_failed"):
        return error("request", "the model wrote a tool call that the server could not read", "try again")
    if says(r"reasoning.?effort"):
        return error("request", "the model rejects that reasoning effort", "change or unset MIRROR_REASONING")
    if status in (404, 405):
        return error(
            "path",
            "there is no API at that address",
            "check MIRROR_BASE_URL, which usually ends in /v1, and MIRROR_API",
        )
    if status == 200:
        return error("failure", "the server reported an error", "check MIRROR_BASE_URL, or try again")
    return error("request", "the server refused the request", "check any setting that it names")
