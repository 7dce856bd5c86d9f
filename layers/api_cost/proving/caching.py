"""How much of each prompt a provider reads from its cache, once the traffic is steady.

A cache holds a prompt's start, up to the first text that differs between requests. docs/cost.md has the rules.
"""

import hashlib
import os
import re
from collections.abc import Iterator

from ..reading import template
from ..reading.forms import CACHE_MARK
from mirrorbot import Json
from mirrorbot.data import strictjson
from mirrorbot.hints import NamedTuple

USUAL_RATE = 0.1
ENOUGH_CALLS = 6  # to believe the server's own counts; in fewer, a cache may not have warmed yet
FEWEST_BYTES_A_TOKEN = 3
ATTACHMENT_BYTES = 3000  # a picture's tokens have nothing to do with the length of its data


class Rule(NamedTuple):
    models: str
    shortest: int
    """In tokens. A shorter prefix is not cached at all."""
    read: float | None
    """The cached rate, as a multiple of the input price."""
    step: int = 1
    needs_a_mark: bool = False


RULES = (
    Rule("grok", 0, 0.25),
    Rule("gpt-4o|o1|o3-mini", 1024, 0.5, 128),
    Rule(r"gpt-4\.1|o[34]", 1024, 0.25, 128),
    Rule(r"gpt-6\.[1-9]", 1024, 0.05),
    Rule(r"gpt-5\.[6-9]|gpt-6", 1024, 0.1),
    Rule("gpt-5", 1024, 0.1, 128),
    Rule("claude-(haiku-4.5|opus-4.[56])", 4096, 0.1, needs_a_mark=True),
    Rule(r"claude-(?!sonnet-5(?![-.]\d\b))\w+-5", 512, 0.1, needs_a_mark=True),
    Rule("claude", 1024, 0.1, needs_a_mark=True),
    Rule(r"gemini-2\.5", 2048, 0.1),
    Rule("gemini-[3-9]", 4096, 0.1),
    Rule("deepseek", 0, 0.033),
    Rule("", 1024, None),
)


class Sent(NamedTuple):
    request: Json
    usage: Json


def rule_for(model: str | None) -> Rule:
    name = (model or "").lower().rpartition("/")[2].removeprefix("ft:")
    return next(rule for rule in RULES if re.match(rule.models, name))


def cached_tokens(originals: list[Sent], candidates: list[Sent]) -> tuple[list[float], list[float]]:
    """For each call of either arm. The rules decide, unless the server has shown what it really does."""
    old, new = shared_tokens(originals), shared_tokens(candidates)
    if len(candidates) == 1 and not template.placeholders(candidates[0].request["messages"]):
        new = [min(new[0], old[0])]  # one request does not show what varies, and moving that does not make it fixed
    old_hits, new_hits = _best_hit_ratio(originals, old), _best_hit_ratio(candidates, new)
    if old_hits is None or new_hits is None:
        return _by_the_rules(originals, old), _by_the_rules(candidates, new)
    # The original is credited with any hit that it could have had too: a cache that happens to be warm is no saving.
    shortest = min(rule_for(originals[0].usage["model"]).shortest, min(new) / 2)
    return (
        [tokens * max(old_hits, new_hits if tokens >= shortest else 0) for tokens in old],
        [tokens * new_hits for tokens in new],
    )


def shared_tokens(arm: list[Sent]) -> list[float]:
    """How many tokens at the start of each prompt another request has too."""
    prompts = [b"".join(_pieces(each.request)) for each in arm]
    in_order = sorted(set(prompts))
    shared = dict.fromkeys(in_order, 0 if len(in_order) > 1 else _before_the_input(arm[0].request))
    for pair in zip(in_order, in_order[1:], strict=False):  # once sorted, each shares most with a neighbour
        length = len(os.path.commonprefix(pair))
        shared.update({prompt: max(shared[prompt], length) for prompt in pair})
    return [_tokens_in(each, len(prompt), shared[prompt]) for each, prompt in zip(arm, prompts, strict=True)]


def predicted_tokens(arm: list[Sent]) -> list[float]:
    return _by_the_rules(arm, shared_tokens(arm))


def _tokens_in(sent: Sent, length: int, shared: int) -> float:
    if rule_for(sent.usage["model"]).needs_a_mark:
        shared = max((end for end in _marked_ends(sent.request) if end <= shared), default=0)
    prompt: int = sent.usage["prompt"] or 0
    # Counted from the end, since a server may put text of its own in front.
    return shared and prompt - min(prompt * (length - shared) / length, (length - shared) / FEWEST_BYTES_A_TOKEN)


def _by_the_rules(arm: list[Sent], prefixes: list[float]) -> list[float]:
    rules = (rule_for(each.usage["model"]) for each in arm)
    return [
        tokens - tokens % rule.step if tokens >= rule.shortest else 0
        for rule, tokens in zip(rules, prefixes, strict=True)
    ]


def _best_hit_ratio(arm: list[Sent], prefixes: list[float]) -> float | None:
    counts = [each.usage["cached"] for each in arm]
    # Marks are not sent along the chat route, so its misses say nothing of the provider's own.
    is_unmarked = rule_for(arm[0].usage["model"]).needs_a_mark and not any(counts)
    if len(arm) < ENOUGH_CALLS or None in counts or is_unmarked:
        return None
    return max((min(count / tokens, 1) for count, tokens in zip(counts, prefixes, strict=True) if tokens), default=0)


def _pieces(request: Json) -> Iterator[bytes]:
    return (piece for piece, _ in _pieces_and_marks(request))


def _pieces_and_marks(request: Json) -> Iterator[tuple[bytes, bool]]:
    """The prompt, in the order in which a model reads it."""
    yield _encoded([request.get("tools"), request.get("response_format")]), False
    for message in request["messages"]:
        content = message.get("content")
        yield _encoded([message["role"], message.get("tool_calls")]), False
        for part in content if isinstance(content, list) else [content or ""]:
            text = part.get("text") if isinstance(part, dict) else part
            piece = text.encode(errors="replace") if isinstance(text, str) else _stand_in(part)
            yield piece, isinstance(part, dict) and CACHE_MARK in part
        yield b"", CACHE_MARK in message


def _marked_ends(request: Json) -> Iterator[int]:
    end = 0
    for piece, is_marked in _pieces_and_marks(request):
        end += len(piece)
        if is_marked:
            yield end


def _before_the_input(request: Json) -> int:
    """A lone request is taken to vary from its first placeholder, or else from its last user message."""
    prompt, messages = b"".join(_pieces(request)), request["messages"]
    if names := template.placeholders(messages):
        return min(max(prompt.find(name.encode(errors="replace")), 0) for name in names)
    last = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=0)
    return sum(map(len, _pieces({**request, "messages": messages[:last]})))


def _stand_in(attachment: object) -> bytes:
    return hashlib.shake_128(_encoded(attachment)).digest(ATTACHMENT_BYTES)


def _encoded(value: object) -> bytes:
    return strictjson.compact(value).encode(errors="replace")
