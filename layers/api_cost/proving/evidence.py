"""Put a candidate on trial beside the original, and decide.

Where the two differ, both are run again. An input on which the original contradicts itself is set
aside; a candidate that differs twice has missed. docs/benchmarks.md has the rates that settled this.
"""

from collections import Counter
from contextlib import suppress

from ..reading.workload import Case
from . import answers, costs, stats
from .answers import Answer
from .evaluator import Evaluator, InputRejected, Rejected
from mirrorbot import Json
from mirrorbot.data.errors import Refused
from mirrorbot.data.text import brief, clip
from mirrorbot.hints import NamedTuple
from mirrorbot.model import parallel
from mirrorbot.model.client import Reply

CALLS_PER_INPUT, MOST_CALLS_PER_INPUT = 2, 4
SAME, WAVERED, MISSED, SET_ASIDE = "same", "wavered", "missed", "set aside"
UNSTEADY_CHANCE = 0.05
PAIRS_SHOWN = 3
STEADYING = "try --temperature 0"
INPUTS_REPEATED, ENOUGH_ALIKE = 8, 4  # for `require_a_steady_original`
SHOWN_CHARACTERS = 2000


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


class Lost(Refused):
    def __init__(self, reason: str, missed: list[Case]) -> None:
        super().__init__(reason)
        self.missed = missed


def one_pair(evaluator: Evaluator, case: Case, changes: Json) -> Json:
    """The weak check: one sample each, compared by shape."""
    original, candidate = evaluator.original(case), evaluator.candidate(case, changes)
    old, new = Answer.of(original), Answer.of(candidate)
    if difference := answers.shape_difference(old, new, evaluator.body):
        raise Refused(f"the candidate is rejected: {difference}")
    pair = Pair(case, original, candidate, SAME if str(old) == str(new) else "differs")
    return {**_saving(evaluator, [pair], changes), "pairs": [pair.shown()], "agreement": None}


def require_a_steady_original(evaluator: Evaluator, cases: list[Case]) -> None:
    """Before a search, which would otherwise spend its calls on comparing with noise."""
    contradictions: list[tuple[Answer, Answer]] = []
    alike = 0
    for case in cases[:INPUTS_REPEATED]:
        with suppress(InputRejected):
            first, second = (evaluator.answer_in(evaluator.original(case, attempt)) for attempt in (0, 1))
            if answers.agree(first, second):
                alike += 1
            else:
                contradictions.append((first, second))
        if alike == ENOUGH_ALIKE:
            break
    if not contradictions:
        return
    is_all_order = all(answers.agree(first.in_order(), second.in_order()) for first, second in contradictions)
    advice = "only a list's order differs, and --unordered accepts that" if is_all_order else STEADYING
    finding = (
        f"asked twice, the original contradicts itself on {len(contradictions)} of {len(contradictions) + alike} "
        f"inputs, as in {' and '.join(brief(str(each)) for each in contradictions[0])}; {advice}"
    )
    if len(contradictions) > alike:
        raise Refused(finding)
    evaluator.progress(finding)


def trial(evaluator: Evaluator, cases: list[Case], changes: Json, min_agreement: float, strict: bool = False) -> Json:
    """The evidence for a candidate. Raises Refused, as soon as that is certain, if it falls short."""

    def is_lost(pairs: list[Pair]) -> bool:
        evaluator.progress(f"checked {len(pairs)} of {len(cases)} inputs", passing=True)
        return _why_lost(pairs, len(cases), min_agreement) is not None

    pairs = parallel.gather(
        lambda each: _run_pair(evaluator, changes, strict, *each), enumerate(cases), evaluator.jobs, is_lost
    )
    pairs = _with_stock_answers_compared(pairs)
    if reason := _why_lost(pairs, len(cases), min_agreement) or _why_suspect(pairs):
        raise Lost(reason, [pair.case for pair in pairs if pair.verdict == MISSED])
    counts = Counter(pair.verdict for pair in pairs)
    judged = len(pairs) - counts[SET_ASIDE]
    agreement = {
        "raw": _share(counts[SAME], len(pairs)),
        "adjusted": _share(judged - counts[MISSED], judged),
        "order_only": sum(pair.misses_only_the_order for pair in pairs),
        "set_aside": counts[SET_ASIDE],
        "free_text": sum(Answer.of(pair.original).is_free_text for pair in pairs),
    }
    telling_first = sorted(pairs, key=lambda pair: (pair.verdict != MISSED, pair.verdict == SAME))
    shown = [pair.shown() for pair in telling_first[:PAIRS_SHOWN]]
    return {**_saving(evaluator, pairs, changes), "pairs": shown, "agreement": agreement}


def _run_pair(evaluator: Evaluator, changes: Json, strict: bool, number: int, case: Case) -> Pair:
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
    elif expected.flaw or not as_expected(evaluator.original(case, attempt=1)):
        verdict = SET_ASIDE
    else:
        verdict = WAVERED if as_expected(evaluator.candidate(case, changes, attempt=1)) else MISSED
    return Pair(case, original, candidate, verdict)


def _with_stock_answers_compared(pairs: list[Pair]) -> list[Pair]:
    """A long text that the original gives for several inputs, but not for all, is a label after all."""
    given = [(str(Answer.of(pair.original)), str(Answer.of(pair.candidate))) for pair in pairs]
    counts = Counter(old for old, _ in given)
    return [
        pair._replace(verdict=MISSED)
        if pair.verdict == SAME
        and Answer.of(pair.original).is_free_text
        and old != new
        and 1 < counts[old] < len(pairs)
        else pair
        for pair, (old, new) in zip(pairs, given, strict=True)
    ]


def _why_lost(pairs: list[Pair], planned: int, min_agreement: float) -> str | None:
    """A reason that holds however well the remaining inputs go."""
    missed = [pair for pair in pairs if pair.verdict == MISSED]
    judged = planned - sum(pair.verdict == SET_ASIDE for pair in pairs)
    if judged <= planned / 2:
        return f"the original fails or contradicts itself too often to compare with; {STEADYING}"
    if (judged - len(missed)) / judged >= min_agreement:
        return None
    example = missed[0].shown()
    flaw = Answer.of(missed[0].candidate).flaw
    is_all_order = all(pair.misses_only_the_order for pair in missed)
    return (
        f"the candidate differs on {len(missed)} of the first {len(pairs)} inputs, so its agreement cannot reach "
        f"{min_agreement:.0%}: for {brief(example['input'])} it gave {brief(example['candidate'])}"
        f"{f' ({flaw})' if flaw else ''}, not {brief(example['original'])}"
    ) + (". Only a list's order differs; --unordered accepts that" if is_all_order else "")


def _why_suspect(pairs: list[Pair]) -> str | None:
    """Two ways to be wrong that the agreement does not see."""
    counts = Counter(pair.verdict for pair in pairs)
    if stats.chance_of_as_lopsided(counts[WAVERED], counts[SET_ASIDE]) < UNSTEADY_CHANCE:
        return (
            f"the candidate is less steady than the original: it wavered on {counts[WAVERED]} inputs, "
            f"the original on {counts[SET_ASIDE]}"
        )
    prose = [pair for pair in pairs if Answer.of(pair.original).is_free_text]
    originals = {str(Answer.of(pair.original)) for pair in prose}
    if len({str(Answer.of(pair.candidate)) for pair in prose}) == 1 < len(originals):
        return "the candidate gives one and the same answer to every input, and the original does not"
    return None


def _saving(evaluator: Evaluator, pairs: list[Pair], changes: Json) -> Json:
    answered = [pair for pair in pairs if pair.original != Reply.of({})]
    comparison = costs.compare(
        evaluator.catalog, [pair.original for pair in answered], [pair.candidate for pair in answered]
    )
    if reason := costs.why_no_saving(comparison, changes):
        raise Refused(reason)
    return comparison


def _share(hits: int, count: int) -> Json:
    return {"hits": hits, "of": count, **dict(zip(("share", "low", "high"), stats.share(hits, count), strict=True))}
