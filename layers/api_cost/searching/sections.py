"""The sentences of a prompt, as things that a search can drop."""

import re
from collections.abc import Collection

from ..reading.template import PLACEHOLDER, Messages
from mirrorbot.data.text import clip, show

_SENTENCE_END = re.compile(r"(?<=[^\d\s][.!?] )(?=\S)|(?<=[\n。])(?!\n)")
Section = tuple[int, int]


def droppable(messages: Messages) -> list[Section]:
    return [
        (at, number)
        for at, message in enumerate(messages)
        for number, sentence in enumerate(sentences_of(message))
        if sentence.strip() and not PLACEHOLDER.search(sentence)
    ]


def without(messages: Messages, dropped: Collection[Section]) -> Messages:
    shorter = []
    for at, message in enumerate(messages):
        sentences = sentences_of(message)
        kept = [sentence for number, sentence in enumerate(sentences) if (at, number) not in dropped]
        if kept == sentences:
            shorter.append(message)
        elif text := "".join(kept).strip():
            shorter.append({**message, "content": text})
    return shorter


def named(messages: Messages, run: list[Section]) -> str:
    at, number = run[0]
    first = show(clip(sentences_of(messages[at])[number].strip(), 40))
    return first if len(run) == 1 else f"{len(run)} sentences from {first}"


def sentences_of(message: dict[str, object]) -> list[str]:
    content = message.get("content")
    is_prose = message["role"] in ("system", "developer", "user")
    return _SENTENCE_END.split(content) if is_prose and isinstance(content, str) else []
