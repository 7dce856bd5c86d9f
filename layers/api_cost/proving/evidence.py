"""Put a candidate on trial beside the original, and decide."""

from collections import Counter
from contextlib import suppress

from ..reading.workload import Case
from . import answers, costs, stats
from .answers import Answer
from .evaluator import Evaluator, InputRejected
from .pairs import MISSED, SAME, SET_ASIDE, WAVERED, Pair, run_pair, with_stock_answers_compared, with_swaps_noticed
from .standard import FEWEST_INPUTS, Standard
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import Refused
from mirrorbot.model import parallel
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.model.replies import Reply

CALLS_PER_INPUT, MOST_CALLS_PER_INPUT = 2, 4
UNSTEADY_CHANCE = 0.05
SUSPECT_WAVERINGS = 3  # if the candidate wavers this much more often than the original, it cannot pass early
NOISY_SHARE = 0.2
PAIRS_SHOWN = 3
INPUTS_REPEATED, ENOUGH_ALIKE = 8, 4  # for `require_a_steady_original`


class Unsteady(Refused):
    """The original cannot be compared with anything."""


class Lost(Refused):
    """The candidate failed its trial. `missed` has the inputs that it got wrong; `checked` counts those used up."""

    def __init__(self, reason: str, missed: list[Case], checked: int = 0) -> None:
        super().__init__(reason)
        self.missed, self.checked = missed, checked


def one_pair(evaluator: Evaluator, case: Case, changes: Json) -> Json:
    """Return the weak evidence of one sample from each side, compared by shape."""
    original, candidate = evaluator.original(case), evaluator.candidate(case, changes)
    old, new = Answer.of(original), Answer.of(candidate)
    if difference := answers.shape_difference(old, new, evaluator.body):
        raise Refused(f"the candidate is rejected: {difference}")
    pair = Pair(case, original, candidate, SAME if str(old) == str(new) else "differs")
    return {**_saving(evaluator, [pair], changes), "pairs": [pair.shown()], "agreement": None}


def require_a_steady_original(evaluator: Evaluator, cases: list[Case]) -> None:
    """Raise Unsteady if the original mostly contradicts itself, since a search would then only compare with noise."""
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
    advice = (
        "only a list's order differs, and --unordered accepts that" if is_all_order else _advice_on_noise(evaluator)
    )
    finding = (
        f"asked twice, the original contradicts itself on {len(contradictions)} of {len(contradictions) + alike} "
        f"inputs, as in {' and '.join(brief(str(each)) for each in contradictions[0])}; {advice}"
    )
    if len(contradictions) > alike:
        raise Unsteady(finding)
    evaluator.progress(finding)


def trial(evaluator: Evaluator, cases: list[Case], changes: Json, standard: Standard, strict: bool = False) -> Json:
    """Return the evidence for a candidate. Raises Refused as soon as it is certain to fall short."""
    pairs: list[Pair] = []

    def is_decided(so_far: list[Pair]) -> bool:
        evaluator.progress(f"checked {len(so_far)} of {len(cases)} inputs", passing=True)
        pairs[:] = with_stock_answers_compared(so_far) if standard.is_sequential else so_far
        if standard.is_sequential and len(pairs) == FEWEST_INPUTS and not _why_lost(pairs, len(cases), standard):
            comparison = _comparison(evaluator, pairs, changes)
            if comparison["saving"]["share"] <= 0:
                raise Refused(costs.why_no_saving(comparison, changes))
        # Not `pairs`: whether a long text is a stock answer can change with the inputs still to come.
        return _why_lost(so_far, len(cases), standard) is not None or _passes_early(pairs, standard)

    planned = len(cases)
    try:
        parallel.gather(
            lambda each: run_pair(evaluator, changes, strict, *each), enumerate(cases), evaluator.jobs, is_decided
        )
    except BudgetSpent:
        if not standard.is_sequential or len(pairs) < FEWEST_INPUTS:
            raise
        planned = len(pairs)
        evaluator.progress(f"the limit on calls or spending ends the check after {planned} inputs")
    pairs = with_swaps_noticed(with_stock_answers_compared(pairs))
    if reason := _why_lost(pairs, planned, standard) or _why_suspect(pairs):
        if (aside := sum(pair.verdict == SET_ASIDE for pair in pairs)) > NOISY_SHARE * len(pairs):
            reason += f". On {aside} of {len(pairs)} inputs the original was unsteady; {_advice_on_noise(evaluator)}"
        raise Lost(reason, [pair.case for pair in pairs if pair.verdict == MISSED], len(pairs) + evaluator.jobs - 1)
    misses_first = sorted(pairs, key=lambda pair: (pair.verdict != MISSED, pair.verdict == SAME))
    shown = [pair.shown() for pair in misses_first[:PAIRS_SHOWN]]
    return {**_saving(evaluator, pairs, changes), "pairs": shown, "agreement": _agreement(pairs, standard)}


def _advice_on_noise(evaluator: Evaluator) -> str:
    is_cold = evaluator.body.get("temperature") == 0
    return "it is at temperature 0 already, so ask for a narrower answer" if is_cold else "try --temperature 0"


def _agreement(pairs: list[Pair], standard: Standard) -> Json:
    counts = Counter(pair.verdict for pair in pairs)
    judged = len(pairs) - counts[SET_ASIDE]
    return {
        "raw": _share(counts[SAME], len(pairs)),
        "adjusted": _share(judged - counts[MISSED], judged),
        "order_only": sum(pair.misses_only_the_order for pair in pairs),
        "set_aside": counts[SET_ASIDE],
        "free_text": sum(Answer.of(pair.original).is_free_text for pair in pairs),
        "bad_share": 1 - standard.bad_miss_rate,
        "rules_out_bad": standard.is_shown(counts[MISSED], judged),
        "chance_if_bad": standard.chance_for_a_bad_one(counts[MISSED], judged),
    }


def _passes_early(pairs: list[Pair], standard: Standard) -> bool:
    counts = Counter(pair.verdict for pair in pairs)
    is_steady = counts[WAVERED] - counts[SET_ASIDE] < SUSPECT_WAVERINGS
    judged = len(pairs) - counts[SET_ASIDE]
    return is_steady and judged > counts[SET_ASIDE] and standard.passes_early(counts[MISSED], judged)


def _why_lost(pairs: list[Pair], planned: int, standard: Standard) -> str | None:
    """Return why the candidate fails however well the remaining inputs go, or None if it can still pass."""
    missed = [pair for pair in pairs if pair.verdict == MISSED]
    judged = planned - sum(pair.verdict == SET_ASIDE for pair in pairs)
    if judged <= planned / 2:
        return "the original fails or contradicts itself too often to compare with"
    if standard.allows(len(missed), judged):
        return None
    example = missed[0].shown()
    flaw = Answer.of(missed[0].candidate).flaw
    is_all_order = all(pair.misses_only_the_order for pair in missed)
    return (
        f"the candidate differs on {len(missed)} of the first {len(pairs)} inputs, too many to show an agreement of "
        f"{standard.min_agreement:.0%}: for {brief(example['input'])} it gave {brief(example['candidate'])}"
        f"{f' ({flaw})' if flaw else ''}, not {brief(example['original'])}"
    ) + (". Only a list's order differs; --unordered accepts that" if is_all_order else "")


def _why_suspect(pairs: list[Pair]) -> str | None:
    """Return a fault that the agreement misses, or None: unsteady answers, or one answer for every input."""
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


def _comparison(evaluator: Evaluator, pairs: list[Pair], changes: Json) -> Json:
    answered = [pair for pair in pairs if pair.original != Reply.of({})]
    requests = (
        [evaluator.request(pair.case, {}) for pair in answered],
        [evaluator.candidate_request(pair.case, changes) for pair in answered],
    )
    return costs.compare(
        evaluator.catalog, [pair.original for pair in answered], [pair.candidate for pair in answered], requests
    )


def _saving(evaluator: Evaluator, pairs: list[Pair], changes: Json) -> Json:
    comparison = _comparison(evaluator, pairs, changes)
    if reason := costs.why_no_saving(comparison, changes):
        raise Refused(reason)
    return comparison


def _share(hits: int, count: int) -> Json:
    return {"hits": hits, "of": count, **dict(zip(("share", "low", "high"), stats.share(hits, count), strict=True))}
