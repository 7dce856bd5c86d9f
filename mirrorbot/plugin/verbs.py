"""Verbs: the words of the command line, as the core and the `cli` hook declare them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mirrorbot.lib.errors import Broken
from mirrorbot.lib.types import Json
from mirrorbot.plugin import hooks
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.hooks import Layer

BRAKE = "halt"


class Verb(NamedTuple):
    name: str
    help: str
    arguments: Mapping[str, Json]
    """Each flag or positional name, with its keywords for `argparse`."""
    handler: Callable[..., Any]
    is_brake: bool = False
    """Marks the built-in `halt`, which works whatever MIRROR_LAYERS says."""
    controls: Callable[[Context], Iterable[Any]] | None = None
    """`controls(s)`: the `Control`s that the page shows for it now. Without this, the verb is only for the terminal."""


class Report(NamedTuple):
    """For a handler that has more to give than text."""

    text: str
    keys: Json
    """For the `--json` object. A `next_step` among them is the terminal's hint."""
    status: Json | None = None
    """The status to report, if the handler has one already or wants to report another agent's."""


class Finding(NamedTuple):
    """One line of `doctor`, as the `checkup` hook gives it."""

    name: str
    text: str
    remedy: str = ""
    """It is empty if all is well."""
    is_needed: bool = True
    """False if jobs can do without it."""

    @property
    def is_a_problem(self) -> bool:
        return bool(self.remedy) and self.is_needed


def of_layers(layers: Sequence[Layer], s: Context) -> dict[str, Verb]:
    """Return the layers' verbs by name. If two have the same name, the later layer's wins."""
    verbs: dict[str, Verb] = {}
    for layer in hooks.having(layers, "cli"):
        for verb in _declared(layer.ask("cli", s)):
            earlier = verbs.get(verb.name)
            if earlier and earlier.is_brake and not verb.controls:  # ours still brakes first, so its button stays
                verb = verb._replace(controls=earlier.controls)
            verbs[verb.name] = verb
    return verbs


def _declared(answer: Any) -> list[Verb]:
    """Return the verbs in a `cli` hook's answer, which may be nothing, one verb or several."""
    is_one = isinstance(answer, dict) or (answer and isinstance(answer[0], str))
    return [_as_verb(given) for given in ([answer] if is_one else answer or ())]


def _as_verb(given: Any) -> Verb:
    try:
        verb = Verb(**given) if isinstance(given, dict) else Verb(*given)
        return verb._replace(arguments=dict(verb.arguments))
    except (TypeError, ValueError) as error:
        raise Broken("a layer's cli hook must give each verb a name, help, arguments and handler") from error
