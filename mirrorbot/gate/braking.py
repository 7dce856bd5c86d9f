"""`halt` always brakes: whichever layers are on, and before a user's verb of that name runs."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from types import ModuleType
from typing import Any

from mirrorbot.lib.errors import BadInput, MirrorError
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin import hooks, loader, verbs
from mirrorbot.plugin.verbs import Verb
from mirrorbot.store import agents
from mirrorbot.store.store import Store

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

    def pull(self, bots: Iterable[Any], all_verbs: Callable[[], Mapping[str, Verb]], run: Callable[[Verb], str]) -> str:
        """Brake first. Only then are the user's verbs looked at, since their code may be slow or broken."""
        said, failures = [], []
        for bot in bots:
            for brake in (_end_batch, self.verb.handler if self.verb else _no_device):
                try:
                    said.append(hooks.guarded(f"verb {verbs.BRAKE}", brake, bot))
                except MirrorError as error:
                    failures.append(error)
        if own := self._users_verb(all_verbs):
            said.append(run(own))
        for failure in failures:
            # BadInput means that there is no device of ours, which is no fault if there was something else to stop.
            if not (isinstance(failure, BadInput) and (own or any(said))):
                raise failure
        return "\n".join(dict.fromkeys(filter(None, said)))

    def _users_verb(self, all_verbs: Callable[[], Mapping[str, Verb]]) -> Verb | None:
        try:
            found = all_verbs().get(verbs.BRAKE)
        except MirrorError as error:
            self._warn(str(error))
            return None
        return None if found == self.verb else found


def _end_batch(bot: Any) -> str:
    team_home = bot.settings.team_home
    homes = [agents.home_of(team_home, name) for name in (MAIN, *agents.names(team_home))]
    return "\n".join(
        f"halted: the batch in {home} starts no further call" for home in homes if Store(home).ask_to_halt()
    )


def _no_device(bot: Any) -> str:
    raise BadInput("no batch is running, and the device layer is not installed")
