"""Which API a request is for, alone or in a batch's envelope."""

from typing import Any

from .anthropic_messages import Messages
from .forms import Chat, Unmeasurable
from .openai_responses import Responses
from mirrorbot import Json
from mirrorbot.data.text import brief

_ENVELOPES = ("body", "params")  # OpenAI's, and Anthropic's
_ROUTES = ("/chat/completions", "/responses", "/messages")


def named_in(recipe: Json) -> type[Chat]:
    return next((form for form in (Responses, Messages) if recipe.get("dialect") == form.NAME), Chat)


def read(record: Any, as_chat: bool = False) -> Chat:
    """Return a request in its API's form, or raise Unmeasurable.

    `as_chat` is for a candidate that was measured as a chat request, whatever it looks like.
    """
    body, envelope = body_of(record), envelope_of(record)
    if not isinstance(body, dict):
        raise Unmeasurable('it is not a JSON object with "messages"; save several requests as JSON Lines, one a line')
    if "messages" in body:
        return Messages(body) if not as_chat and (envelope == "params" or Messages.recognises(body)) else Chat(body)
    if envelope and not str(record.get("url", _ROUTES[0])).endswith(_ROUTES):
        raise Unmeasurable(f"it is for {brief(record['url'])}, which has no prompt to shorten")
    if "embed" in str(body.get("model")) or "encoding_format" in body:
        raise Unmeasurable("it asks for embeddings, which have no prompt to shorten")
    if "input" in body or isinstance(body.get("prompt"), dict):
        return Responses(body)
    raise Unmeasurable(
        'it has no "messages" or "input", so it is not a Chat Completions, Responses or Messages request'
    )


def envelope_of(record: Any) -> str | None:
    """Return the key under which a batch's line has its request, or None for a bare request."""
    return next((key for key in _ENVELOPES if isinstance(record, dict) and isinstance(record.get(key), dict)), None)


def body_of(record: Any) -> Any:
    """Return the request in a batch's line. A bare request is returned as it is."""
    return record[key] if (key := envelope_of(record)) else record


def with_body(record: Json, body: Json) -> Json:
    return {**record, key: body} if (key := envelope_of(record)) else body


def model_of(record: Any) -> str | None:
    body = body_of(record)
    return body["model"] if isinstance(body, dict) and isinstance(body.get("model"), str) else None
