"""How much agreement is proof, and when a trial may stop. docs/benchmarks.md has the rates that settled this.

With 95% asked for, a bad candidate is one that misses 10% of inputs, and a good one misses 1%. A sequential trial
ends once its results are 40 times likelier for a good one, so at most 1 bad candidate in 40 gets through that way.
"""

import math
from typing import NamedTuple

from . import stats

FEWEST_INPUTS, MOST_INPUTS = 30, 120
ODDS = 40
RARE = 0.01


class Standard(NamedTuple):
    min_agreement: float
    is_sequential: bool = False
    """If not, every input is checked, and only the share that agrees counts."""
    may_pass_early: bool = True

    @property
    def bad_miss_rate(self) -> float:
        tolerated = 1 - self.min_agreement
        return min(2 * tolerated, (1 + tolerated) / 2)

    def allows(self, misses: int, judged: int) -> bool:
        """Return whether so many misses are acceptable.

        `judged` counts all the inputs that the trial will have judged.
        """
        tolerated = 1 - self.min_agreement
        expected = tolerated * MOST_INPUTS
        # Stay half a standard deviation inside the limit. Right at it, too many bad candidates pass by luck.
        most = expected - math.sqrt(expected * self.min_agreement) / 2 if self.is_sequential else math.inf
        return (judged - misses) / judged >= self.min_agreement and misses <= max(most, 0)

    def passes_early(self, misses: int, judged: int) -> bool:
        return self.is_sequential and self.may_pass_early and judged >= FEWEST_INPUTS and self._has_odds(misses, judged)

    def chance_for_a_bad_one(self, misses: int, judged: int) -> float:
        """Return the chance that a bad candidate does at least this well."""
        return stats.chance_of_at_most(misses, judged, self.bad_miss_rate)

    def is_shown(self, misses: int, judged: int) -> bool:
        """Return whether these results rule out a bad candidate."""
        return self._has_odds(misses, judged) or self.chance_for_a_bad_one(misses, judged) <= RARE

    def _has_odds(self, misses: int, judged: int) -> bool:
        bad, good = self.bad_miss_rate, (1 - self.min_agreement) / 5
        if not 0 < bad < 1:
            return bad == 1
        return (judged - misses) * math.log((1 - good) / (1 - bad)) + misses * math.log(good / bad) >= math.log(ODDS)
