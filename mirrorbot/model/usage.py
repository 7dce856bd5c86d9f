"""One response's usage, the same whichever way the server counts. None means unknown, never 0."""

import re
from typing import Any

from mirrorbot.lib.types import Json
from mirrorbot.model.wire.codec import member

TICKS_PER_DOLLAR = 10_000_000_000
_ABSURD = 10**18
_SURE_GAP = 400  # tokens; on short prompts the estimate is too rough


def normalise(response: Json) -> Json:
    """Return a response's usage. `completion` is as reported; `output` and `total` always include reasoning, once."""
    reported = member(response, "usage")
    prompt, completion, total = (_count(reported, f"{key}_tokens") for key in ("prompt", "completion", "total"))
    reasoning = _count(member(reported, "completion_tokens_details"), "reasoning_tokens")
    if not (prompt or completion or total):  # some servers fill the fields with zeros
        prompt = completion = total = reasoning = None
    if prompt is not None and completion is not None:
        total = _total(prompt, completion, reasoning or 0, total)
        if reasoning is None and total > prompt + completion:
            reasoning = total - prompt - completion
    model, details = response.get("model"), member(reported, "prompt_tokens_details")
    cached, written = _count(details, "cached_tokens"), _count(details, "cache_write_tokens")
    return {
        "prompt": prompt,
        "completion": completion,
        "reasoning": reasoning,
        "cached": _count(reported, "prompt_cache_hit_tokens") if cached is None else cached,  # DeepSeek's name
        **({"cache_written": written} if written else {}),
        "output": None if total is None or prompt is None else max(total - prompt, 0),
        "total": total,
        "usd": _dollars(reported),
        "model": model[:200] if isinstance(model, str) and model else None,
    }


def cut_prompt(request: Json, used: Json) -> str | None:
    """Return a warning if the server counted far fewer tokens than were sent. Some cut a prompt silently."""
    if not used["prompt"]:
        return None
    counted, sent = max(used["prompt"], used["cached"] or 0), estimate(request.get("messages"))
    fills_a_context = counted >= 256 and counted.bit_count() == 1  # contexts are sized in powers of two
    if sent - counted < _SURE_GAP or counted > sent * (0.9 if fills_a_context else 0.6):
        return None
    return (
        f"the server counted {counted} prompt tokens of about {sent} sent, so it has probably cut the prompt; "
        "give it a larger context (for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768)"
    )


def estimate(part: Any) -> int:
    """Estimate the tokens in messages: one for each short word, piece of a long word, or run of punctuation."""
    if isinstance(part, str):
        return len(re.findall(r"\w{1,6}|[^\w\s]+", part))
    if isinstance(part, dict):
        return estimate(part.get("content")) + estimate(part.get("text"))
    return sum(map(estimate, part)) if isinstance(part, list) else 0


def _total(prompt: int, completion: int, reasoning: int, reported: int | None) -> int:
    """Return the total tokens.

    xAI counts reasoning on top of `completion` and OpenAI within it; the reported total tells which.
    """
    cannot_be_within = reasoning > completion
    return max(reported or 0, prompt + completion + (reasoning if cannot_be_within else 0))


def _dollars(reported: Json) -> float | None:
    if (ticks := _count(reported, "cost_in_usd_ticks")) is not None:
        return ticks / TICKS_PER_DOLLAR
    amounts = [reported.get("cost")]
    if reported.get("is_byok"):  # with the person's own key, OpenRouter's `cost` is only its fee
        amounts.append(member(reported, "cost_details").get("upstream_inference_cost"))
    known = [each for each in amounts if isinstance(each, int | float) and not isinstance(each, bool)]
    return float(sum(known)) if known == amounts and all(0 <= each < _ABSURD for each in known) else None


def _count(container: Json, key: str) -> int | None:
    value: Any = container.get(key)
    is_count = type(value) in (int, float) and 0 <= value < _ABSURD and value == int(value)
    return int(value) if is_count else None
