"""Move a prompt's varying text to its end, so that a provider can cache the rest."""

from ..proving import caching
from ..proving.caching import Sent
from ..proving.evaluator import Evaluator
from ..reading.template import PLACEHOLDER, Messages
from ..reading.workload import Case
from . import sections
from mirrorbot import Json
from mirrorbot.model.replies import Reply

WORTH_A_TRIAL = 0.05  # of the prompt's cost


def candidate(evaluator: Evaluator, examples: list[tuple[Case, Reply]], best: Json) -> Json | None:
    """Return the `best` changes with the varying text last, or None if the provider's cache would save too little."""
    changes = {**best, "messages": varying_last({**evaluator.body, **best}["messages"])}
    usages = [{**reply.usage, "model": best.get("model") or reply.usage["model"]} for _, reply in examples]

    def cached(under: Json) -> float:
        requests = (evaluator.request(case, under) for case, _ in examples)
        return sum(caching.predicted_tokens(list(map(Sent, requests, usages))))

    rate = evaluator.catalog.cached_rate(usages[0]["model"], any(usage["cached"] for usage in usages))
    spared = (cached(changes) - cached(best)) * (1 - rate)
    return changes if spared > WORTH_A_TRIAL * sum(usage["prompt"] or 0 for usage in usages) else None


def varying_last(messages: Messages) -> Messages:
    messages = list(map(_as_one_text, messages))
    if messages[-1]["role"] != "user" or not isinstance(messages[-1].get("content"), str):
        return messages
    moved: list[str] = []
    reordered: Messages = []
    for message in messages:
        sentences = sections.sentences_of(message)
        moving = _varying(sentences)
        fixed = "".join(each for at, each in enumerate(sentences) if at not in moving).strip()
        if moving:
            moved.append("".join(sentences[at] for at in sorted(moving)).strip())
        if message is messages[-1]:
            reordered.append({**message, "content": "\n\n".join(filter(None, [fixed, *moved]))})
        elif fixed or not moving:
            reordered.append({**message, "content": fixed} if moving else message)
    return reordered


def _as_one_text(message: Json) -> Json:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    is_plain = all(isinstance(part, dict) and part.keys() == {"type", "text"} for part in parts)
    return {**message, "content": "\n".join(str(part["text"]) for part in parts)} if parts and is_plain else message


def _varying(sentences: list[str]) -> set[int]:
    """Return the indexes of the sentences with a slot, and of the labels, tags and fences around them."""
    moving = {at for at, each in enumerate(sentences) if PLACEHOLDER.search(each)}
    for at in sorted(moving):
        for step in (-1, 1):
            beside = at + step
            while 0 <= beside < len(sentences) and _is_frame(sentences[beside].strip(), is_before=step < 0):
                moving.add(beside)
                beside += step
    return moving


def _is_frame(sentence: str, is_before: bool) -> bool:
    is_tag = sentence.startswith(("</", "```", '"""', "---")) or (is_before and sentence.startswith(("<", "#")))
    return is_tag or (sentence.endswith((":", "：")) and (is_before or " " not in sentence))
