"""What is to be made cheaper: one template, and a sample of the real inputs that fill it."""

import hashlib
import json
from collections import Counter
from typing import Any, Generic, NamedTuple, TypeVar

from . import dialects, sources, template
from .forms import Chat, Unmeasurable
from .template import INPUT, Matcher, Messages, Values
from mirrorbot import Json
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.tables import key_of

TEMPLATE_SAMPLE = 200
MOST_MODELS = 50
# Requests must agree on these to share a candidate. Other keys, such as `max_tokens`, stay each line's own.
SHARED_KEYS = ("model", "reasoning_effort", "tools", "response_format")

T = TypeVar("T")


class Case(NamedTuple):
    body: Json
    values: Values

    def changed(self, changes: Json) -> Json:
        """Return the request with a candidate's changes, keeping the order of its keys. None removes a key."""
        body = {**self.body, **changes}
        if "messages" in changes:
            body["messages"] = template.fill(changes["messages"], self.values)
        return {key: value for key, value in body.items() if key not in changes or value is not None}


class Workload(NamedTuple):
    body: Json
    """The request, with slots in its messages."""
    slots: list[str]
    cases: list[Case]
    """Distinct inputs, in an order that is random but the same on every run."""
    recipe: Json
    """What `output` needs to write the file again."""
    fitting: int = 0
    passed_through: int = 0
    passing_models: tuple[str, ...] = ()
    """The models of the lines that do not fit the template, and so pass through unchanged."""


class _Sample(Generic[T]):
    """The distinct things with the lowest hashes: a fair sample in constant memory."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: dict[bytes, T] = {}
        self._cutoff = b"\xff" * 9

    def offer(self, identity: Any, thing: T) -> None:
        rank = hashlib.blake2b(json.dumps(identity).encode(), digest_size=8).digest()
        if rank < self._cutoff:
            self._kept.setdefault(rank, thing)
            if len(self._kept) > self._size:
                self._cutoff = max(self._kept)
                del self._kept[self._cutoff]

    def things(self) -> list[T]:
        return [self._kept[rank] for rank in sorted(self._kept)]


def load(
    path: str, inputs: str | None, pick: int | None, wanted: int, column: str | None = None, sheet: str | None = None
) -> Workload:
    slots = [INPUT, *(["{{" + column + "}}"] if column else [])]
    is_lines, left_open = sources.is_batch(path), slots if inputs else []
    document = {} if is_lines else sources.single(path, pick, left_open)
    if is_lines or sources.is_listed(document):
        if inputs or (pick and is_lines):
            raise BadInput(f"{path} is a batch and brings its own inputs; leave out --inputs and --pick")
        return _of_batch(path, {"batch": True, "is_listed": not is_lines, "pick": pick}, wanted)
    request = dialects.read(document)
    body = request.chat
    recipe: Json = {"dialect": request.NAME, "pick": pick, "left_open": left_open, "values": {}}
    if inputs is None:
        return Workload(body, [], [Case(body, {})], {**recipe, **_shape(body, body["messages"], [])})
    named = template.placeholders(body["messages"])
    spelled_alike = (each for name in slots for each in sorted(named) if key_of(each) == key_of(name))
    slot = INPUT if INPUT in named else next(spelled_alike, INPUT)
    messages, own_values = (body["messages"], {}) if slot in named else _with_slot(body["messages"], path)
    sample: _Sample[str] = _Sample(wanted)
    for line in sources.inputs(inputs, column, sheet):
        sample.offer(line, line)
    cases = [
        Case({**body, "messages": template.fill(messages, {slot: line})}, {slot: line}) for line in sample.things()
    ]
    recipe.update(values=own_values, **_shape(body, messages, [slot]))
    return Workload({**body, "messages": messages}, [slot], cases, recipe)


def _with_slot(messages: Messages, path: str) -> tuple[Messages, Values]:
    """The messages with an input slot, and the text that the slot displaced."""
    messages = strictjson.copy({"messages": messages})["messages"]
    last: Json = next((message for message in reversed(messages) if message["role"] == "user"), {})
    parts = last["content"] if isinstance(last.get("content"), list) else []
    holders = [(last, "content"), *((part, "text") for part in reversed(parts) if isinstance(part, dict))]
    for holder, key in holders:
        if isinstance(displaced := holder.get(key), str):
            holder[key] = INPUT
            return messages, {INPUT: displaced}
    raise BadInput(f"{path} has neither {INPUT} nor a user message with text, so --inputs has nothing to fill")


class BatchShape:
    """Tells which lines of a batch fit its template."""

    def __init__(self, recipe: Json) -> None:
        self._recipe, self._matcher = recipe, Matcher(recipe["messages"], recipe["slots"])

    def case(self, record: Any) -> Case | None:
        try:
            request = dialects.read(record, as_chat="dialect" not in self._recipe)
        except Unmeasurable:
            return None
        if type(request) is not dialects.named_in(self._recipe) or _shared(request.chat) != self._recipe["shared"]:
            return None
        values = self._matcher.values(request.chat["messages"])
        return None if values is None else Case(request.chat, values)


def _shared(body: Json) -> Json:
    return {key: body[key] for key in SHARED_KEYS if key in body}


def _shape(body: Json, messages: Messages, slots: list[str]) -> Json:
    """Return the keys of a recipe that `BatchShape` needs."""
    return {"shared": _shared(body), "messages": messages, "slots": slots}


def _of_batch(path: str, recipe: Json, wanted: int) -> Workload:
    requests = _commonest_requests(path, recipe)
    messages, slots = template.derive([request.chat["messages"] for request in requests])
    recipe = {**recipe, "dialect": requests[0].NAME, **_shape(requests[0].chat, messages, slots)}
    work = fitted(path, recipe, wanted)
    if not slots and work.passed_through:
        raise BadInput(
            f"{path}: its requests have no common shape; they must share their roles and {', '.join(SHARED_KEYS)}"
        )
    return work._replace(body={**requests[0].chat, "messages": messages})


def fitted(path: str, recipe: Json, wanted: int) -> Workload:
    """Match a batch against a recipe's template, and sample the lines that fit."""
    shape, fitting, passing = BatchShape(recipe), 0, Counter[str | None]()
    sample: _Sample[Case] = _Sample(wanted)
    for _, record in sources.records(path, recipe):
        if case := shape.case(record):
            fitting += 1
            sample.offer(case.values, case)
        else:
            passing[dialects.model_of(record)] += 1
            if len(passing) > MOST_MODELS:
                raise BadInput(f"{path} names over {MOST_MODELS} models, and each would need a file; split it")
    body, models = {**recipe["shared"], "messages": recipe["messages"]}, tuple(sorted(filter(None, passing)))
    return Workload(body, recipe["slots"], sample.things(), recipe, fitting, passing.total(), models)


def _commonest_requests(path: str, recipe: Json) -> list[Chat]:
    sample: _Sample[Chat] = _Sample(TEMPLATE_SAMPLE)
    first_cause = ""
    for _, record in sources.records(path, recipe):
        try:
            request = dialects.read(record)
        except Unmeasurable as error:
            first_cause = first_cause or f"; in the first, {error}"
        else:
            sample.offer([request.chat.get("model"), request.chat["messages"]], request)
    by_shape: dict[str, list[Chat]] = {}
    for request in sample.things():
        shape = [request.NAME, _shared(request.chat), template.skeleton(request.chat["messages"])]
        by_shape.setdefault(json.dumps(shape, sort_keys=True), []).append(request)
    if not by_shape:
        raise BadInput(f"{path}: no line is a request that can be measured{first_cause}")
    return max(by_shape.values(), key=len)
