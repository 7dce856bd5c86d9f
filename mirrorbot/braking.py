"""`halt` always brakes: whichever layers are on, and before a user's verb of that name runs."""

from collections.abc import Callable, Mapping
from functools import cached_property
from types import ModuleType

from mirrorbot import hooks, loader, verbs
from mirrorbot.errors import BadInput, MirrorError
from mirrorbot.verbs import Verb

LAYER = "device"


class Brake:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn

    @cached_property
    def _layer(self) -> hooks.Layer | None:
        return loader.load_built_in(LAYER)

    def modules(self) -> list[ModuleType]:
        return [self._layer.module] if self._layer else []

    @property
    def verb(self) -> Verb | None:
        """The built-in `halt`, unless its layer has been deleted."""
        return next((verb for module in self.modules() for verb in module.cli() if verb.is_brake), None)

    def pull(self, bot: object, all_verbs: Callable[[], Mapping[str, Verb]], run: Callable[[Verb], str]) -> str:
        """Brake first. Only then are the user's verbs looked at, since their code may be slow or broken."""
        assert self.verb
        said, failure = "", None
        try:
            said = hooks.guarded(f"layer {LAYER}: verb {verbs.BRAKE}", self.verb.handler, bot)
        except MirrorError as error:
            failure = error
        if own := self._users_verb(all_verbs):
            said = "\n".join(filter(None, [said, run(own)]))
        # BadInput means that there is no device of ours, which is no fault if the user's verb has one of its own.
        if failure and not (own and isinstance(failure, BadInput)):
            raise failure
        return said

    def _users_verb(self, all_verbs: Callable[[], Mapping[str, Verb]]) -> Verb | None:
        try:
            found = all_verbs().get(verbs.BRAKE)
        except MirrorError as error:
            self._warn(str(error))
            return None
        return None if found == self.verb else found
