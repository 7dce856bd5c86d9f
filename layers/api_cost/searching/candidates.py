"""Validate a candidate before any call is spent on it. A candidate is a dict of the request keys that it changes."""

from typing import Any

from ..proving.catalog import Catalog
from ..reading import template
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.providers import NEW_CAP, OLD_CAP
from mirrorbot.model.prices import plain_name
from mirrorbot.model.wire.codec import is_system

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_TOOL_KEYS = ("tool_calls", "function_call")


def allowed_keys(body: Json, cap_name: str) -> tuple[str, ...]:
    """Return the keys that may change. A request that has a token cap keeps its name; otherwise it is `cap_name`."""
    cap = next((name for name in (NEW_CAP, OLD_CAP) if name in body), cap_name)
    return "model", "messages", cap, "reasoning_effort"


def vetted(changes: Json, body: Json, catalog: Catalog, cap_name: str = OLD_CAP) -> Json:
    """Return the changes that really change something. Raises Refused if any is not allowed."""
    keys = allowed_keys(body, cap_name)
    if extra := changes.keys() - keys:
        raise Refused(f"the candidate changes {brief(min(extra))}, but only {', '.join(keys)} may change")
    changes = {key: value for key, value in changes.items() if value != body.get(key)}
    if isinstance(changes.get("model"), str) and plain_name(changes["model"]) == plain_name(body["model"]):
        del changes["model"]
    if not changes:
        raise Refused("no saving found: the candidate changes nothing")
    if "model" in changes and not (isinstance(changes["model"], str) and catalog.allows(changes["model"])):
        raise Refused(f"the candidate's model {brief(changes['model'])} is not listed; see MIRROR_COST_MODELS")
    for cap in changes.keys() & {NEW_CAP, OLD_CAP}:
        if type(changes[cap]) is not int or changes[cap] <= 0:
            raise Refused(f"the candidate's {cap} must be a positive whole number")
    if changes.get("reasoning_effort") not in (None, *EFFORTS):
        raise Refused(f"the candidate's reasoning_effort must be one of {', '.join(EFFORTS)}")
    if "messages" in changes:
        _vet_messages(changes["messages"], body["messages"])
        # With no system text, a body for Claude suits two APIs. They disagree on where such a text goes.
        had_one, has_one = (any(map(is_system, each["messages"])) for each in (body, changes))
        if body["model"].startswith("claude") and has_one and not had_one:
            raise Refused("the candidate adds a system message, which Anthropic's own API would reject")
    return changes


def _vet_messages(new: Any, old: list[Json]) -> None:
    if not isinstance(new, list) or not new or not all(each in old or _is_well_formed(each, old) for each in new):
        raise Refused("the candidate's messages are not well formed")
    if _tool_traffic(new) != _tool_traffic(old):
        raise Refused("the candidate alters a tool call or a tool result")
    if _attachments(new) != _attachments(old):
        raise Refused("the candidate alters an image or another attachment")
    if lost := template.placeholders(old) - template.placeholders(new):
        raise Refused(f"the candidate drops the placeholder {brief(min(lost))}")
    if invented := template.placeholders(new) - template.placeholders(old):
        raise Refused(f"the candidate invents the placeholder {brief(min(invented))}")


def _is_well_formed(message: Any, old: list[Json]) -> bool:
    known_keys = {"role", "content", *(key for each in old for key in each)}
    if not isinstance(message, dict) or message.get("role") not in _ROLES or not message.keys() <= known_keys:
        return False
    content = message.get("content")
    if isinstance(content, list):
        return bool(content) and all(isinstance(part, dict) and _is_well_formed_part(part) for part in content)
    if isinstance(content, str) and content.strip():
        return True
    return content in (None, "") and any(message.get(key) for key in _TOOL_KEYS)


def _is_well_formed_part(part: Json) -> bool:
    return isinstance(part.get("text" if part.get("type") == "text" else "type"), str)


def _tool_traffic(messages: list[Json]) -> list[Any]:
    """Return the tool calls and results in order, each result with what precedes it, since nothing may come between."""
    traffic: list[Any] = []
    for previous, message in zip([{}, *messages], messages, strict=False):
        if message["role"] in ("tool", "function"):
            traffic.append((previous.get("role"), any(map(previous.get, _TOOL_KEYS)), message))
        traffic += [(message["role"], message[key]) for key in _TOOL_KEYS if message.get(key)]
    return traffic


def _attachments(messages: list[Json]) -> list[Any]:
    parts = (part for each in messages if isinstance(each.get("content"), list) for part in each["content"])
    return [part for part in parts if not (isinstance(part, dict) and part.get("type") == "text")]
