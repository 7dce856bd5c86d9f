"""The statistics that the evidence needs. Intervals are 95%."""

import math
import statistics

_Z = 1.959964
_STUDENT = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)


def share(hits: int, count: int) -> tuple[float, float, float]:
    """Return a proportion with Wilson's interval, which is still meaningful at 30 of 30."""
    rate, spread = hits / count, _Z * _Z / count
    centre = (rate + spread / 2) / (1 + spread)
    margin = math.sqrt(rate * (1 - rate) * spread + spread * spread / 4) / (1 + spread)
    return rate, max(centre - margin, 0), min(centre + margin, 1)


def saving(before: list[float], after: list[float]) -> tuple[float, float, float]:
    """1 - after/before over paired costs, with the ratio estimator's interval. One pair has none."""
    ratio = math.fsum(after) / math.fsum(before)
    if len(before) == 1:
        return 1 - ratio, 1 - ratio, 1 - ratio
    residuals = [new - ratio * old for old, new in zip(before, after, strict=True)]
    margin = _student(len(before) - 1) * statistics.stdev(residuals) / math.sqrt(len(before)) / statistics.fmean(before)
    return 1 - ratio, 1 - ratio - margin, min(1 - ratio + margin, 1)


def _student(freedom: int) -> float:
    return _STUDENT[freedom - 1] if freedom <= len(_STUDENT) else _Z + 2.372 / freedom + 2.823 / freedom**2


def chance_of_at_most(count: int, trials: int, rate: float) -> float:
    """The binomial's lower tail, in logarithms, since thousands of trials would overflow a float."""
    if not 0 < rate < 1:
        return float(rate == 0 or count >= trials)
    return math.fsum(
        math.exp(math.log(math.comb(trials, each)) + each * math.log(rate) + (trials - each) * math.log1p(-rate))
        for each in range(count + 1)
    )


def chance_of_as_lopsided(ours: int, theirs: int) -> float:
    """The sign test: how often a fair coin would give us this many or more."""
    return chance_of_at_most(theirs, ours + theirs, 0.5)
