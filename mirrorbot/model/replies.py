"""Read a reply as exactly one JSON object. Nothing is searched for, trimmed off or repaired."""

from mirrorbot.data.text import brief
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.types import Json

_FORMAT_ADVICE = "try MIRROR_FORMAT=schema or, if that is in force, another MIRROR_MODEL"


def one_object(text: str) -> Json:
    body = text.strip(" \t\r\n")
    try:
        value = strictjson.parse(body)
    except strictjson.JsonError as error:
        raise Refused(_why_not_json(body, error)) from None
    if not isinstance(value, dict):
        raise Refused(f"the reply is {brief(value)}, not a JSON object")
    return value


def _why_not_json(body: str, error: strictjson.JsonError) -> str:
    if body.startswith("```"):
        return f"the reply is inside a Markdown fence; {_FORMAT_ADVICE}"
    if body.startswith("<think>") or "</think>" in body:
        return f"the reply has <think> reasoning mixed into it; {_FORMAT_ADVICE}"
    if error.cause.startswith("extra data") and body.startswith("{"):
        return "the reply has more after its JSON object, and only one command is allowed"
    if not body.startswith(("{", "[")):
        return f"the reply is text, not a JSON object: {brief(body)}; {_FORMAT_ADVICE}"
    return f"the reply is not valid JSON: {error.cause}"
