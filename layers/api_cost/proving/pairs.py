"""Run the original and a candidate on one input, and say whether they agree.

Where the two differ, both are run again. An input on which the original contradicts itself is set
aside; a candidate that differs twice has missed.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ..reading.workload import Case
from . import answers
from .answers import Answer
from .evaluator import Evaluator, InputRejected, Rejected
from mirrorbot import Json
from mirrorbot.data.text import clip
from mirrorbot.model.replies import Reply

SAME, WAVERED, MISSED, SET_ASIDE = "same", "wavered", "missed", "set aside"
SHOWN_CHARACTERS = 2000
CLEARLY_CLOSER = 0.1


class Pair(NamedTuple):
    case: Case
    original: Reply
    candidate: Reply
    verdict: str

    @property
    def misses_only_the_order(self) -> bool:
        old, new = Answer.of(self.original), Answer.of(self.candidate)
        return self.verdict == MISSED and not answers.agree(old, new) and answers.agree(old.in_order(), new.in_order())

    def shown(self) -> Json:
        return {
            "input": clip(" | ".join(self.case.values.values()), SHOWN_CHARACTERS),
            "original": clip(str(Answer.of(self.original)), SHOWN_CHARACTERS),
            "candidate": clip(str(Answer.of(self.candidate)), SHOWN_CHARACTERS),
            "verdict": self.verdict,
        }


def run_pair(evaluator: Evaluator, changes: Json, strict: bool, number: int, case: Case) -> Pair:
    if number % 2:  # the arms take turns to go first, so that neither is always the warm one
        with suppress(Rejected):  # judged below, once we know whether the input is to blame
            evaluator.candidate(case, changes)
    try:
        original = evaluator.original(case)
    except InputRejected:
        return Pair(case, Reply.of({}), Reply.of({}), SET_ASIDE)
    candidate, expected = evaluator.candidate(case, changes), evaluator.answer_in(original)

    def as_expected(reply: Reply) -> bool:
        return answers.agree(expected, evaluator.answer_in(reply), strict)

    if expected.value != "" and as_expected(candidate):
        verdict = SAME
    elif expected.value == "" or not as_expected(evaluator.original(case, attempt=1)):
        verdict = SET_ASIDE
    else:
        verdict = WAVERED if as_expected(evaluator.candidate(case, changes, attempt=1)) else MISSED
    return Pair(case, original, candidate, verdict)


def with_stock_answers_compared(pairs: list[Pair]) -> list[Pair]:
    """Return the pairs with stock answers compared exactly.

    A long text that the original gives for several inputs, but not for all, is really a label.
    """
    originals = [str(Answer.of(pair.original)) for pair in pairs]
    counts = Counter(originals)
    return _with_prose_judged(
        pairs, lambda at, given: given != originals[at] and 1 < counts[originals[at]] < len(pairs)
    )


def with_swaps_noticed(pairs: list[Pair]) -> list[Pair]:
    """Return the pairs with swapped answers marked as missed.

    Prose that is clearly closer to a neighbour's answer than to its own went to the wrong input, which happens in
    packs.
    """
    originals = [str(Answer.of(pair.original)) for pair in pairs]

    def is_swapped(at: int, given: str) -> bool:
        best = max(answers.likeness(each, given) for each in originals[max(at - 1, 0) : at + 2])
        return best > answers.likeness(originals[at], given) + CLEARLY_CLOSER

    return _with_prose_judged(pairs, is_swapped)


def _with_prose_judged(pairs: list[Pair], is_wrong: Callable[[int, str], bool]) -> list[Pair]:
    """Mark agreeing prose as missed where `is_wrong` says so. That gets the pair's index and the candidate's text."""
    return [
        pair._replace(verdict=MISSED)
        if pair.verdict == SAME
        and Answer.of(pair.original).is_free_text
        and is_wrong(at, str(Answer.of(pair.candidate)))
        else pair
        for at, pair in enumerate(pairs)
    ]
