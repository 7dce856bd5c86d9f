"""Several inputs in one request, and their answers out again. The recipe's "pack" says how."""

import re
from contextlib import suppress
from typing import Any

from . import dialects, sources, template
from .forms import Chat
from .template import Messages
from .workload import BatchShape, Case
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib import schema, strictjson, user_files
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.providers import CAP_NAMES
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.model.wire.codec import member

LARGEST = 100
LARGEST_CAP = 16_384  # tokens; many models refuse to be asked for more
TOKENS_A_NUMBER = 4  # what `"12":"",` adds to an answer
ROOM_AROUND_AN_ANSWER = 10
_EACH_LINES_OWN = ("messages", "system", "input", "instructions", "max_output_tokens", *CAP_NAMES)
_PER_CALL = ("tools", "functions", "logprobs", "prediction", "audio")
_DEFINITIONS = ("$defs", "definitions")
_ANSWER = "#/$defs/one_answer"
_INSTRUCTION = (
    "Do this separately for each numbered input below, as if it were the only one. {meaning} Reply with one JSON "
    'object from "1", "2" and so on to exactly the answer that you would give to that input alone: as JSON if the '
    "answer is JSON, and else as a string."
)


def require_packable(path: str, recipe: Json) -> None:
    if reason := why_not(path, recipe):
        raise BadInput(f"{path} cannot be packed: {reason}")


def why_not(path: str, recipe: Json) -> str | None:
    """Return why a batch cannot be packed, or None if it can."""
    if not recipe.get("batch") or not recipe["slots"]:
        return "only a batch of different inputs can be"
    texts = template.texts(recipe["messages"])
    if any(key not in ("content", "text") and slot in text for key, text in texts for slot in recipe["slots"]):
        return "its lines differ in an attachment or a tool call, and not only in text"
    if recipe["messages"][-1]["role"] != "user":
        return "its last message is not the user's"
    shape, ids = BatchShape(recipe), set[str]()
    first: Json = {}
    for _, record in sources.records(path, recipe):
        if not isinstance(id := dialects.envelope_of(record) and record.get("custom_id"), str):
            return 'each line needs a "custom_id", by which its answer is given back'
        if id in ids:
            return f"two lines have the custom_id {brief(id)}"
        ids.add(id)
        if shape.case(record):
            settings = {key: value for key, value in dialects.body_of(record).items() if key not in _EACH_LINES_OWN}
            first = first or settings
            if differing := [key for key in {**first, **settings} if first.get(key) != settings.get(key)]:
                return f"its lines differ in {brief(differing[0])}, which one call has only once"
    asked = [key for key in _PER_CALL if first.get(key)] + ([] if first.get("n") in (None, 1) else ["n"])
    return f"its answers depend on {brief(asked[0])}, which cannot be shared out" if asked else None


def plan(size: int, body: Json, kinds: set[str], form: type[Chat], endpoint: Endpoint) -> Json:
    """Return a recipe's "pack" entry. `kinds` are those of the original's answers: text, JSON or fenced JSON."""
    own = member(body, "response_format")
    wants_json = own.get("type") in ("json_schema", "json_object")
    only_kind = next(iter(kinds)) if len(kinds) == 1 else None
    kind = "JSON" if wants_json else only_kind
    named = own["json_schema"] if isinstance(own.get("json_schema"), dict) else None
    asked_by = "json_object" if form.TAKES_JSON_OBJECT and (wants_json or endpoint.schemaless_format) else None
    if named or (endpoint.json_format == "schema" and kind == "text"):
        asked_by = "json_schema"
    return {"size": size, "format": asked_by, "kind": kind, "json_schema": named}


def request(recipe: Json, cases: list[Case], changes: Json) -> Json:
    slots = recipe["slots"]
    inputs = {str(at): case.values[slots[0]] if len(slots) == 1 else case.values for at, case in enumerate(cases, 1)}
    first = cases[0].changed(changes)
    shared = {"messages": messages(recipe, strictjson.compact(inputs)), "stop": None}  # a stop would cut the object
    packed = {**first, **shared, "response_format": _format(recipe["pack"], list(inputs))}
    for name in CAP_NAMES:
        caps = [case.body.get(name) for case in cases]
        room = sum(cap + ROOM_AROUND_AN_ANSWER if type(cap) is int else LARGEST_CAP for cap in caps)
        packed[name] = first.get(name) and min(room, max(LARGEST_CAP, *(cap for cap in caps if type(cap) is int), 0))
    return {key: value for key, value in packed.items() if value is not None}


def messages(recipe: Json, inputs: str) -> Messages:
    """Return the template with its slots unfilled, followed by the inputs, so that the template can be cached."""
    *earlier, last = recipe["messages"]
    slots = recipe["slots"]
    meaning = f"{slots[0]} stands for the input." if len(slots) == 1 else f"Each input fills {' and '.join(slots)}."
    text = f"{_INSTRUCTION.format(meaning=meaning)}\n{inputs}"
    content = last.get("content") or ""
    joined = [*content, {"type": "text", "text": text}] if isinstance(content, list) else f"{content}\n\n{text}"
    return [*earlier, {**last, "content": joined}]


def answers(pack: Json, text: str | None, count: int) -> list[str | None]:
    """Return each input's answer as it would have come alone, or None where it is missing or malformed."""
    try:
        given, as_written = (
            strictjson.parse(user_files.without_fence(text or ""), numbers_as_text=each) for each in (False, True)
        )
    except strictjson.JsonError:
        given = None
    numbers = [str(number) for number in range(1, count + 1)]
    if not isinstance(given, dict) or given.keys() - numbers:  # once misnumbered, no answer can be trusted
        return [None] * count
    return [_answer(pack, given.get(each), as_written.get(each)) for each in numbers]


def _answer(pack: Json, value: Any, as_written: Any) -> str | None:
    """Return one answer as text, or None. `as_written` is the value with its numbers as text, since 4.50 is not 4.5."""
    if isinstance(value, str) and pack["kind"] in ("JSON", "fenced JSON"):
        with suppress(strictjson.JsonError):
            value = strictjson.parse(user_files.without_fence(value))
    is_json = isinstance(value, dict | list)
    if value is None or (pack["kind"] and is_json == (pack["kind"] == "text")):
        return None
    if not is_json:
        return (as_written.strip() or None) if isinstance(as_written, str) else strictjson.compact(value)
    with suppress(LookupError, TypeError, AttributeError, ArithmeticError, re.error):  # no schema, or a broken one
        if schema.problem(value, pack["json_schema"]["schema"]):
            return None
    text = strictjson.compact(value)
    return f"```json\n{text}\n```" if pack["kind"] == "fenced JSON" else text


def _format(pack: Json, numbers: list[str]) -> Json | None:
    if pack["format"] != "json_schema":
        return pack["format"] and {"type": pack["format"]}
    named = pack["json_schema"] or {"name": "answers", "strict": True, "schema": {"type": "string"}}
    one = _rerooted(member(named, "schema"))
    hoisted = {key: one.pop(key) for key in _DEFINITIONS if isinstance(one.get(key), dict)}
    if pack["json_schema"]:  # said once, since a schema is billed as prompt
        hoisted["$defs"], one = {**hoisted.get("$defs", {}), "one_answer": one}, {"$ref": _ANSWER}
    whole = {"type": "object", "properties": dict.fromkeys(numbers, one), "required": numbers}
    return {
        "type": "json_schema",
        "json_schema": {**named, "schema": {**whole, "additionalProperties": False, **hoisted}},
    }


def _rerooted(rules: Any) -> Any:
    """Return the answer's schema with its `$ref`s pointing to its new place in the pack's schema."""
    if not isinstance(rules, dict):
        return list(map(_rerooted, rules)) if isinstance(rules, list) else rules
    moved = {key: _rerooted(value) for key, value in rules.items()}
    target = rules.get("$ref")
    if isinstance(target, str) and target.startswith("#") and not target[2:].startswith(_DEFINITIONS):
        moved["$ref"] = _ANSWER + target[1:]
    return moved
