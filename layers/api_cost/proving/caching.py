"""How much of each prompt a provider reads from its cache, once the traffic is steady.

A cache holds a prompt's start, up to the first text that differs between requests. See docs/cost-evidence.md.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..reading import template
from ..reading.forms import BREAKPOINT, CACHE_MARK
from mirrorbot import Json
from mirrorbot.lib import strictjson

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
    mark: str = ""
    """If there is one, only what comes before a part with this key is cached."""


RULES = (
    Rule(r"grok-4\.5|grok-build-latest", 0, 0.15),
    Rule(r"grok-4\.(3|20)", 0, 0.16),
    Rule("grok-(build|code)", 0, 0.2),
    Rule("grok", 0, 0.25),
    Rule(r"gpt-4o-2024-05-13|gpt-3|gpt-4(-|$)|(gpt-5[.\d]*|o[13])-pro|gpt.*-audio", 1024, 1),
    Rule("gpt-4o|o1|o3-mini", 1024, 0.5, 128),
    Rule(r"gpt-4\.1|o[34]", 1024, 0.25, 128),
    Rule(r"gpt-6\.[1-9]", 1024, 0.05, mark=BREAKPOINT),
    Rule(r"gpt-5\.[6-9]|gpt-[6-9]|(gpt-)?daybreak", 1024, 0.1, mark=BREAKPOINT),
    Rule("gpt-5|gpt-rosalind|chat-latest", 1024, 0.1, 128),
    Rule("claude-(haiku-4.5|opus-4.[56])", 4096, 0.1, mark=CACHE_MARK),
    Rule("claude-opus-4.7", 2048, 0.1, mark=CACHE_MARK),
    Rule(r"claude-(fable|mythos)-5.[1-9]\b", 512, 0.025, mark=CACHE_MARK),
    Rule(r"claude-(opus|sonnet)-5.[5-9]\b", 512, 0.05, mark=CACHE_MARK),
    Rule(r"claude-((?!sonnet)[a-z]+-5|mythos)", 512, 0.1, mark=CACHE_MARK),
    Rule("claude", 1024, 0.1, mark=CACHE_MARK),
    Rule(r"gemini-2\.5", 2048, 0.1),
    Rule("gemini-[4-9]", 4096, 0.05),
    Rule("gemini-(3|flash|pro)", 4096, 0.1),
    Rule("deepseek.*flash", 0, 0.02),
    Rule("deepseek.*pro", 0, 0.033),
    Rule("deepseek-(r1|v3$)", 0, 0.26),
    Rule("deepseek", 0, 0.1),
    Rule("", 1024, None),
)


class Sent(NamedTuple):
    request: Json
    usage: Json


def rule_for(model: str | None) -> Rule:
    name = (model or "").lower().rpartition("/")[2].removeprefix("ft:").rpartition("anthropic.")[2]
    return next(rule for rule in RULES if re.match(rule.models, name))


def cached_tokens(originals: list[Sent], candidates: list[Sent]) -> tuple[list[float], list[float]]:
    """Return the cached tokens of each call, for the originals and for the candidates.

    The rules decide, unless the server has reported enough counts of its own.
    """
    old, new = shared_tokens(originals), shared_tokens(candidates)
    old_by_rule, new_by_rule = predicted_tokens(originals), predicted_tokens(candidates)
    if len(candidates) == 1 and not template.placeholders(candidates[0].request["messages"]):
        # One request does not show what varies, so the candidate gets no more cached text than the original.
        new, new_by_rule = [min(new[0], old[0])], _by_the_rules(candidates, [min(new_by_rule[0], old[0])])
    old_hits, new_hits = _best_hit_ratio(originals, old), _best_hit_ratio(candidates, new)
    if not (_has_reliable_counts(originals) and _has_reliable_counts(candidates)):
        # A reported miss may only mean a cold cache, but a reported hit counts whatever the rules say.
        needed = rule_for(candidates[0].usage["model"]).shortest
        return (
            [max(rule, tokens * old_hits) for rule, tokens in zip(old_by_rule, old, strict=True)],
            [
                max(rule, tokens * old_hits if tokens >= needed else 0)
                for rule, tokens in zip(new_by_rule, new, strict=True)
            ],
        )
    # The original is credited with any hit that it could have had too: a cache that happens to be warm is not a saving.
    shortest = min(rule_for(originals[0].usage["model"]).shortest, min(new) / 2)
    return (
        [tokens * max(old_hits, new_hits if tokens >= shortest else 0) for tokens in old],
        [tokens * new_hits for tokens in new],
    )


def shared_tokens(arm: list[Sent], up_to_a_mark: bool = False) -> list[float]:
    """Return, for each prompt, how many tokens at its start another request has too."""
    prompts = [b"".join(_pieces(each.request)) for each in arm]
    in_order = sorted(set(prompts))
    shared = dict.fromkeys(in_order, 0 if len(in_order) > 1 else _before_the_input(arm[0].request))
    for pair in zip(in_order, in_order[1:], strict=False):  # once sorted, each shares most with a neighbour
        length = len(os.path.commonprefix(pair))
        shared.update({prompt: max(shared[prompt], length) for prompt in pair})
    return [
        _tokens_in(each, len(prompt), _marked_part(each, shared[prompt]) if up_to_a_mark else shared[prompt])
        for each, prompt in zip(arm, prompts, strict=True)
    ]


def predicted_tokens(arm: list[Sent]) -> list[float]:
    """Return how many tokens of each prompt the provider's rules would cache."""
    return _by_the_rules(arm, shared_tokens(arm, up_to_a_mark=True))


def _marked_part(sent: Sent, shared: int) -> int:
    mark = rule_for(sent.usage["model"]).mark
    return max((end for end in _marked_ends(sent.request, mark) if end <= shared), default=0) if mark else shared


def _tokens_in(sent: Sent, length: int, shared: int) -> float:
    prompt: int = sent.usage["prompt"] or 0
    if not shared:
        return 0
    # Counted from the end, since a server may put text of its own in front.
    return prompt - min(prompt * (length - shared) / length, (length - shared) / FEWEST_BYTES_A_TOKEN)


def _by_the_rules(arm: list[Sent], prefixes: list[float]) -> list[float]:
    rules = (rule_for(each.usage["model"]) for each in arm)
    return [
        tokens - tokens % rule.step if tokens >= rule.shortest else 0
        for rule, tokens in zip(rules, prefixes, strict=True)
    ]


def _has_reliable_counts(arm: list[Sent]) -> bool:
    counts = [each.usage["cached"] for each in arm]
    # Claude's cache marks are not sent on the chat route, so misses there say nothing about Anthropic's own API.
    is_unmarked = rule_for(arm[0].usage["model"]).mark == CACHE_MARK and not any(counts)
    return len(arm) >= ENOUGH_CALLS and None not in counts and not is_unmarked


def _best_hit_ratio(arm: list[Sent], prefixes: list[float]) -> float:
    ratios = ((each.usage["cached"] or 0) / tokens for each, tokens in zip(arm, prefixes, strict=True) if tokens)
    return float(min(max(ratios, default=0), 1))


def _pieces(request: Json) -> Iterator[bytes]:
    return (piece for piece, _ in _pieces_and_marks(request, ""))


def _pieces_and_marks(request: Json, mark: str) -> Iterator[tuple[bytes, bool]]:
    """Yield the prompt's pieces in the order in which a model reads them, each with whether it has the cache mark."""
    yield _encoded([request.get("tools"), request.get("response_format")]), False
    for message in request["messages"]:
        content = message.get("content")
        yield _encoded([message["role"], message.get("tool_calls")]), False
        for part in content if isinstance(content, list) else [content or ""]:
            text = part.get("text") if isinstance(part, dict) else part
            piece = text.encode(errors="replace") if isinstance(text, str) else _attachment_bytes(part)
            yield piece, isinstance(part, dict) and mark in part
        yield b"", mark in message


def _marked_ends(request: Json, mark: str) -> Iterator[int]:
    end = 0
    for piece, is_marked in _pieces_and_marks(request, mark):
        end += len(piece)
        if is_marked:
            yield end


def _before_the_input(request: Json) -> int:
    """Return the offset at which a lone request varies: its first placeholder, or else its last user message."""
    prompt, messages = b"".join(_pieces(request)), request["messages"]
    if names := template.placeholders(messages):
        return min(max(prompt.find(name.encode(errors="replace")), 0) for name in names)
    last = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=0)
    return sum(map(len, _pieces({**request, "messages": messages[:last]})))


def _attachment_bytes(attachment: object) -> bytes:
    return hashlib.shake_128(_encoded(attachment)).digest(ATTACHMENT_BYTES)


def _encoded(value: object) -> bytes:
    return strictjson.compact(value).encode(errors="replace")
