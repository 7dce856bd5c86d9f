"""Divide the inputs between examples, search and trial. No input that shaped a candidate is used to prove it."""

import math
from typing import NamedTuple

from ..options import Options
from ..proving.evidence import CALLS_PER_INPUT, MOST_CALLS_PER_INPUT
from ..proving.standard import FEWEST_INPUTS, MOST_INPUTS
from ..reading.workload import Case, Workload
from mirrorbot.lib.errors import BadInput

MAX_EXAMPLES = 3
SEARCH_INPUTS = 20
SEARCH_CALLS = 600


def inputs_wanted(options: Options) -> int:
    return MAX_EXAMPLES + SEARCH_INPUTS + 2 * (options.samples or MOST_INPUTS)


class Plan(NamedTuple):
    examples: list[Case]
    search: list[Case]
    unseen: list[Case]
    reserve: list[Case]
    """For a more modest candidate, if the search's winner fails on the unseen ones."""
    fewest_checked: int = 0

    @classmethod
    def of(cls, work: Workload, options: Options) -> "Plan":
        if not work.slots:
            if options.search:
                raise BadInput("--search needs many inputs: give a batch file, or --inputs FILE")
            return cls(work.cases[:1], [], [], [])
        fewest = options.pack or (8 if options.search else 3)
        if len(work.cases) < fewest:
            raise BadInput(f"there are {len(work.cases)} distinct inputs, and this check needs at least {fewest}")
        if (options.samples or MOST_INPUTS) < (options.pack or 0):
            raise BadInput(f"--samples {options.samples} would not fill one pack of {options.pack}")
        shown = searched = 0 if options.pack else min(MAX_EXAMPLES, len(work.cases) // 2)
        if options.search and not options.pack:
            searched += min(SEARCH_INPUTS, (len(work.cases) - shown) // 2)
        checked = searched + (options.samples or MOST_INPUTS)
        unseen = work.cases[searched:checked]
        fewest_checked = min(len(unseen), options.samples or FEWEST_INPUTS)
        examples = work.cases[: MAX_EXAMPLES if options.pack else shown]  # packing shows them to no optimizer
        return cls(examples, work.cases[shown:searched], unseen, work.cases[checked:], fewest_checked)

    def after(self, checked: int) -> list[Case]:
        """Return the inputs for a second trial once the first has used `checked`, or none if too few are left."""
        fresh = [*self.unseen[checked:], *self.reserve][: len(self.unseen)]
        return fresh if len(fresh) >= self.fewest_checked else []

    def calls(self, per_input: int, inputs: int | None = None) -> int:
        """Return the calls that one candidate takes: the examples, the optimizer, and the check."""
        return len(self.examples) + 1 + (per_input * (len(self.unseen) if inputs is None else inputs) or 1)

    def calls_to_confirm(self, limit: int = 0) -> int:
        """Return the calls to keep back from a search: a pair for each input, and reruns for half of them.

        A generous limit allows a longer trial.
        """
        each = CALLS_PER_INPUT + 1
        return max(each * self.fewest_checked, min(each * len(self.unseen), limit // 4))

    def fewest_and_most_calls(self, options: Options) -> tuple[int, int]:
        if options.pack:
            packs = sum(math.ceil(len(self.unseen) / size) for size in options.pack_sizes)
            return self.fewest_checked + math.ceil(self.fewest_checked / options.pack), 2 * (len(self.unseen) + packs)
        if options.search:
            fewest = self.calls_to_confirm() + MOST_CALLS_PER_INPUT * len(self.search) + 5
            return fewest, max(SEARCH_CALLS, 2 * fewest) if options.max_calls is None else options.max_calls
        return self.calls(CALLS_PER_INPUT, self.fewest_checked), self.calls(MOST_CALLS_PER_INPUT)
