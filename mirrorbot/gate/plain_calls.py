"""Model calls whose answers are text, not commands. The hooks limit and count them like any other call."""

from functools import cached_property

from mirrorbot.gate.proposal import Proposal
from mirrorbot.lib.types import Json
from mirrorbot.model import prompt
from mirrorbot.plugin import hooks


class PlainCalls(Proposal):
    """After `begin`, any thread may use `client`. The rest is for one thread."""

    tag = "prompt"
    """What the hooks are told that the calls are for."""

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

    def most_at_once(self, wanted: int) -> int:
        """Under a budget the first call goes alone, since nothing tells yet how long the replies are."""
        return 1 if self._estimator and self._estimator.beyond_the_text is None else wanted
