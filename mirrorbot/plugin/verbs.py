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
    """`controls(s)`: each `Control` by which the page offers it now. Without this, it is for the terminal alone."""


class Report(NamedTuple):
    """For a handler that has more to give than text."""

    text: str
    keys: Json
    """For the `--json` object. A `next_step` among them is the terminal's hint."""
    status: Json | None = None
    """The status to report, if the handler has one already or means another agent's."""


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
    """Of two verbs with one name, the later layer's wins."""
    verbs: dict[str, Verb] = {}
    for layer in hooks.having(layers, "cli"):
        for verb in _declared(layer.ask("cli", s)):
            earlier = verbs.get(verb.name)
            keeps_its_button = earlier and earlier.is_brake and not verb.controls  # since it still brakes first
            verbs[verb.name] = verb._replace(controls=earlier.controls) if earlier and keeps_its_button else verb
    return verbs


def _declared(answer: Any) -> list[Verb]:
    """What a `cli` hook returned: nothing, one verb or several."""
    is_one = isinstance(answer, dict) or (answer and isinstance(answer[0], str))
    return [_as_verb(given) for given in ([answer] if is_one else answer or ())]


def _as_verb(given: Any) -> Verb:
    try:
        verb = Verb(**given) if isinstance(given, dict) else Verb(*given)
        return verb._replace(arguments=dict(verb.arguments))
    except (TypeError, ValueError) as error:
        raise Broken("a layer's cli hook must give each verb a name, help, arguments and handler") from error
