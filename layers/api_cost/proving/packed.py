"""The candidate that asks about several inputs at once, measured input by input like any other."""

import threading

from ..reading import packs
from ..reading.workload import Case
from .costs import SHARE
from .evaluator import Evaluator
from mirrorbot import Json
from mirrorbot.model import reasoning
from mirrorbot.model.replies import Reply
from mirrorbot.model.wire.codec import text_of


class PackingEvaluator(Evaluator):
    def __init__(self, plain: Evaluator, recipe: Json, cases: list[Case]) -> None:
        super().__init__(**vars(plain))
        self._recipe, self._cases = recipe, cases
        self._asking = threading.Lock()  # without it, two inputs of one pack would each pay for the call

    def candidate_request(self, case: Case, changes: Json) -> Json:
        return packs.request(self._recipe, self._pack_with(case), self.overrides)

    def candidate(self, case: Case, changes: Json, attempt: int = 0) -> Reply:
        pack = self._pack_with(case)
        with self._asking:
            whole = super().candidate(case, changes, attempt)
        text = reasoning.removed_from(text_of(whole.message.get("content")))
        answer = packs.answers(self._recipe["pack"], text, len(pack))[pack.index(case)]
        return Reply({"content": answer}, whole.finish_reason, {**whole.usage, SHARE: 1 / len(pack)})

    def _pack_with(self, case: Case) -> list[Case]:
        size, at = self._recipe["pack"]["size"], self._cases.index(case)
        return self._cases[at - at % size :][:size]
