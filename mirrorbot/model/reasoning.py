"""Some servers leave a model's reasoning at the start of its reply, between tags. It is never part of the answer."""

import json
import re

_TAGS = (
    ("<think>", "</think>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
    ("<|channel>thought", "<channel|>"),
)
# A prompt may also ask for these, and then they are part of the answer.
_PLAIN_TAGS = tuple((f"<{name}>", f"</{name}>") for name in ("thinking", "thought", "reasoning"))
# Some templates open the block in the prompt, so that only its end is in the reply. It comes after a sentence or on
# a line of its own, or before an empty line or JSON. Anywhere else the answer is talking about the tag.
_LONE_END = r"(?m)(?:^|(?<=[.!?])\s?)</think>(?=[\s\w]|$)|</think>(?=\n\n|\s*[{\[])"


def removed_from(text: str, prompt: str = "") -> str:
    """Return the text without its leading reasoning. The result is empty if the reasoning never ended."""
    if (answer := _after_the_blocks(text, prompt)) != text:
        return answer
    end = None if "</think>" in prompt or "</think>" not in text or _is_json(text) else re.search(_LONE_END, text)
    return text[end.end() :].lstrip() if end and "<think>" not in text[: end.start()] else text


def removed_so_far(text: str, prompt: str) -> str:
    """Like `removed_from`, for text that is still arriving. Text that may be the start of a tag is held back."""
    answer = _after_the_blocks(text, prompt)
    return "" if any(opening.startswith(answer.lstrip()) for opening, _ in (*_TAGS, *_PLAIN_TAGS)) else answer


def _after_the_blocks(text: str, prompt: str) -> str:
    tags = [*_TAGS, *(pair for pair in _PLAIN_TAGS if pair[0] not in prompt)]
    while closing := next((end for opening, end in tags if text.lstrip().startswith(opening)), None):
        text = text.partition(closing)[2].lstrip()
    return text


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
