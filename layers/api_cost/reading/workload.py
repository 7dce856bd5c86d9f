"""What is to be made cheaper: one template, and a sample of the real inputs that fill it."""

import hashlib
import json
from collections import Counter
from typing import Any, Generic, NamedTuple, TypeVar

from . import sources, template
from .template import Matcher, Messages, Values
from mirrorbot import Json
from mirrorbot.data import strictjson
from mirrorbot.data.errors import BadInput

INPUT = "{{input}}"
TEMPLATE_SAMPLE = 200
# Requests must agree on these to share a candidate. Other keys, such as `max_tokens`, stay each line's own.
SHARED_KEYS = ("model", "reasoning_effort", "tools", "response_format")

T = TypeVar("T")


class Case(NamedTuple):
    body: Json
    values: Values

    def changed(self, changes: Json) -> Json:
        """The request under a candidate, with its own keys in their order. None removes a key."""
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
                del self._kept[(cutoff := max(self._kept))]
                self._cutoff = cutoff

    def things(self) -> list[T]:
        return [self._kept[rank] for rank in sorted(self._kept)]


def load(path: str, inputs: str | None, pick: int | None, wanted: int, column: str | None = None) -> Workload:
    if sources.is_batch(path):
        if inputs or pick:
            raise BadInput(f"{path} is a batch and brings its own inputs; leave out --inputs and --pick")
        return _of_batch(path, wanted)
    body = sources.single(path, pick)
    if inputs is None:
        return Workload(body, [], [Case(body, {})], {"pick": pick, "values": {}})
    messages, own_values = _with_slot(body["messages"], path)
    sample: _Sample[str] = _Sample(wanted)
    for line in sources.inputs(inputs, column):
        sample.offer(line, line)
    cases = [
        Case({**body, "messages": template.fill(messages, {INPUT: line})}, {INPUT: line}) for line in sample.things()
    ]
    return Workload({**body, "messages": messages}, [INPUT], cases, {"pick": pick, "values": own_values})


def _with_slot(messages: Messages, path: str) -> tuple[Messages, Values]:
    """The messages with an input slot, and the text that the slot displaced."""
    if INPUT in template.placeholders(messages):
        return messages, {}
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
        self._shared = recipe["shared"]
        self._matcher = Matcher(recipe["messages"], recipe["slots"])

    def case(self, record: Any) -> Case | None:
        body = sources.body_of(record)
        if sources.why_not_a_request(body) or _shared(body) != self._shared:
            return None
        values = self._matcher.values(body["messages"])
        return None if values is None else Case(body, values)


def _shared(body: Json) -> Json:
    return {key: body[key] for key in SHARED_KEYS if key in body}


def _of_batch(path: str, wanted: int) -> Workload:
    bodies = _commonest_bodies(path)
    messages, slots = template.derive([body["messages"] for body in bodies])
    recipe = {"batch": True, "shared": _shared(bodies[0]), "messages": messages, "slots": slots}
    shape, counts = BatchShape(recipe), Counter[bool]()
    sample: _Sample[Case] = _Sample(wanted)
    for _, record in sources.batch(path):
        case = shape.case(record)
        counts[case is not None] += 1
        if case:
            sample.offer(case.values, case)
    if not slots and counts[False]:
        raise BadInput(
            f"{path}: its requests have no common shape; they must share their roles and {', '.join(SHARED_KEYS)}"
        )
    return Workload({**bodies[0], "messages": messages}, slots, sample.things(), recipe, counts[True], counts[False])


def _commonest_bodies(path: str) -> list[Json]:
    sample: _Sample[Json] = _Sample(TEMPLATE_SAMPLE)
    first_cause = None
    for _, record in sources.batch(path):
        body = sources.body_of(record)
        if cause := sources.why_not_a_request(body):
            first_cause = first_cause or cause
        else:
            sample.offer([body.get("model"), body["messages"]], body)
    by_shape: dict[str, list[Json]] = {}
    for body in sample.things():
        shape = json.dumps([_shared(body), template.skeleton(body["messages"])], sort_keys=True)
        by_shape.setdefault(shape, []).append(body)
    if not by_shape:
        raise BadInput(f"{path}: no line is a chat request; in the first, {first_cause}")
    return max(by_shape.values(), key=len)
