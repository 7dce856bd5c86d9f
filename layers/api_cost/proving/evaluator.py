"""Send the original request or a candidate, with one input at a time."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from ..reading.forms import Chat
from ..reading.workload import Case
from .answers import Answer
from .catalog import Catalog
from .meter import Meter
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput, Failed, Refused
from mirrorbot.lib.providers import OLD_CAP
from mirrorbot.lib.settings import Settings
from mirrorbot.model.api_errors import ApiError
from mirrorbot.model.client import Client
from mirrorbot.model.replies import Reply

_NOT_XAIS = re.compile(r"gpt|chatgpt|o\d|claude|gemini|llama|mistral|deepseek|qwen", re.IGNORECASE)


class Rejected(Refused):
    """The server will not take a candidate."""


class InputRejected(Failed):
    """The server will not take the original with this input."""


@dataclass
class Evaluator:
    settings: Settings
    client: Client
    catalog: Catalog
    meter: Meter
    body: Json
    """The original's template, with the model that it is measured on."""
    jobs: int
    progress: Callable[..., None]
    overrides: Json = field(default_factory=dict)
    """What flags have set in both arms, and so in the file that is written: the model, perhaps the temperature."""
    ignores_order: bool = False
    form: type[Chat] = Chat

    @property
    def cap_name(self) -> str:
        """The name of the token cap in a candidate. In a translated request it is renamed when the request is sent."""
        return self.client.endpoint.output_cap_name if self.form is Chat else OLD_CAP

    def answer_in(self, reply: Reply) -> Answer:
        """Return a reply's answer in the form in which it is compared."""
        return Answer.of(reply).in_order() if self.ignores_order else Answer.of(reply)

    def request(self, case: Case, changes: Json) -> Json:
        return case.changed({**self.overrides, **changes})

    def candidate_request(self, case: Case, changes: Json) -> Json:
        return self.request(case, changes)

    def original(self, case: Case, attempt: int = 0) -> Reply:
        model = self.body["model"]
        # xAI still serves retired names that it does not list, so only another maker's model is refused here.
        if self.catalog.is_xai and _NOT_XAIS.match(model) and not self.catalog.price(model):
            raise _foreign(model)
        try:
            return self._ask(self.request(case, {}), attempt)
        except ApiError as error:
            if error.kind == "model":
                raise _foreign(model) from error
            if error.blames_the_request and case.values:
                raise InputRejected(f"with the input {brief(' | '.join(case.values.values()))}, {error}") from error
            raise

    def candidate(self, case: Case, changes: Json, attempt: int = 0) -> Reply:
        request = self.candidate_request(case, changes)
        if reason := self.form.objection(request):
            raise Rejected(f"the candidate cannot be written as {self.form.NAME}: {reason}")
        try:
            return self._ask(request, attempt)
        except ApiError as error:
            if error.kind == "model" or error.blames_the_request:
                raise Rejected(f"the server rejects the candidate: {str(error).rpartition(';')[0]}") from error
            raise

    def _ask(self, request: Json, attempt: int) -> Reply:
        reply = self.meter.ask(self.form.sendable(request, self.client.endpoint.output_cap_name), attempt)
        return reply._replace(usage={**reply.usage, "model": reply.usage["model"] or request["model"]})


def _foreign(model: str) -> BadInput:
    return BadInput(
        f"this server has no model {brief(model)}; name one of its own with --model, "
        "or point MIRROR_BASE_URL at that model's provider"
    )
