"""Model calls whose answers are text, not commands. The hooks limit and count them like any other call."""

import math
from functools import cached_property

from mirrorbot import Json
from mirrorbot.gate.proposal import Proposal
from mirrorbot.model import ledger, prompt
from mirrorbot.model.budget import Budget
from mirrorbot.plugin import hooks


class PlainCalls(Proposal):
    """After `begin`, any thread may use `client`. The rest is for one thread."""

    tag = "prompt"
    """What the hooks are told that the calls are for."""
    _dearest = 0.0

    @property
    def robot(self) -> bool:
        return False

    @property
    def expects_long_replies(self) -> bool:
        return True

    @cached_property
    def has_limits(self) -> bool:
        """Whether what a call has cost can decide if the next is made."""
        return bool(self._budget or any(layer.path for layer in hooks.having(self, "before_ask")))

    def request(self, messages: list[Json], model: str) -> Json:
        return prompt.body_for_text(self, messages, model)

    def require_leave(self) -> None:
        self.call("before_ask", self.tag)

    def count(self, usages: list[Json]) -> None:
        self._count(usages, self.tag)
        if self._budget:
            self._dearest = max(self._dearest, *(usage[self._budget.key] or 0 for usage in usages))

    def most_at_once(self, wanted: int) -> int:
        """So few that, if each costs what the dearest has, only the last can pass the budget."""
        if not self._budget or not self._dearest:
            return 1 if self._budget else wanted
        left = self._budget.limit - (ledger.totals(self.settings, self.state)[self._budget.key] or 0)
        return max(min(wanted, math.ceil(left / self._dearest)), 1)

    @cached_property
    def _budget(self) -> Budget | None:
        return Budget.of(self.settings)
