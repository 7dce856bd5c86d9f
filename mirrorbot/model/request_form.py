"""The form in which requests are sent, and what to change when a server rejects it."""

import re
from typing import NamedTuple

from mirrorbot.lib.types import Json
from mirrorbot.model.api_errors import ApiError

_ABOUT_STREAMING = r"(?i)\bstream(_options|ing)?\b"
_ABOUT_A_TOOLS_SCHEMA = r"Invalid arguments passed to the model|function_declarations"  # xAI's words, and Gemini's


class Form(NamedTuple):
    streams: bool
    asks_for_reasoning: bool = True
    joins_user_messages: bool = False
    loosens_tools: bool = False

    def applied_to(self, body: Json) -> Json:
        if self.joins_user_messages:
            body = {**body, "messages": _alternating(body["messages"])}
        if self.loosens_tools and "tools" in body:
            body = {**body, "tools": _loosened(body["tools"])}
        return body

    def after(self, error: ApiError, body: Json) -> "Form | None":
        """Return the form to try next, or None if no other would help."""
        said = str(error)
        if self.streams and error.status in (400, 422) and re.search(_ABOUT_STREAMING, said):
            return self._replace(streams=False)  # a stream without `stream_options` may lack the token counts
        if self.asks_for_reasoning and "Encrypted content is not supported" in said:
            return self._replace(asks_for_reasoning=False)  # OpenAI's models that do not reason
        if "roles must alternate" in said:  # some templates refuse two user messages in a row
            other = self._replace(joins_user_messages=True)
        elif re.search(_ABOUT_A_TOOLS_SCHEMA, said):
            other = self._replace(loosens_tools=True)
        else:
            return None
        return other if other.applied_to(body) != self.applied_to(body) else None


def _loosened(schema: object) -> object:
    """Return a schema without the patterns, formats and odd choices that some servers cannot compile."""

    def is_risky(key: str, rule: object) -> bool:
        if key == "enum" and isinstance(rule, list):
            return not all(isinstance(each, str) and each and "/" not in each for each in rule)
        return key in ("pattern", "format") and isinstance(rule, str)  # an argument of that name has an object

    if isinstance(schema, dict):
        return {key: _loosened(rule) for key, rule in schema.items() if not is_risky(key, rule)}
    return [_loosened(each) for each in schema] if isinstance(schema, list) else schema


def _alternating(messages: list[Json]) -> list[Json]:
    """Return the messages with each run of plain-text user messages joined into one."""
    joined: list[Json] = []
    for message in messages:
        pair = [*joined[-1:], message]
        if joined and all(each.get("role") == "user" and isinstance(each.get("content"), str) for each in pair):
            message = {**message, "content": f"{joined.pop()['content']}\n\n{message['content']}"}
        joined.append(message)
    return joined
