"""Some servers leave a model's reasoning at the start of its reply, between tags. It is never part of the answer."""

import re

_TAGS = (
    *((f"<{name}>", f"</{name}>") for name in ("think", "thinking", "thought", "reasoning")),
    ("[THINK]", "[/THINK]"),
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),
)
# Some templates open the block in the prompt, so that only its end is in the reply. A quoted tag is part of an answer.
_LONE_END = r"(?s)\A(?:(?!<think>).)*?(?:(?<![`'\" ])</think>(?![`'\"])|</think>\n)\s*"


def removed_from(text: str) -> str:
    """Nothing is left if the reasoning never ended."""
    answer = _after_the_blocks(text)
    return re.sub(_LONE_END, "", text) if answer == text and "</think>" in text else answer


def removed_so_far(text: str) -> str:
    """For text that is still arriving, which is held back while it may be the start of a tag."""
    answer = _after_the_blocks(text)
    return "" if any(opening.startswith(answer.lstrip()) for opening, _ in _TAGS) else answer


def _after_the_blocks(text: str) -> str:
    while closing := next((end for opening, end in _TAGS if text.lstrip().startswith(opening)), None):
        text = text.partition(closing)[2].lstrip()
    return text
