"""A verb of the command line, as the core and the `cli` hook declare it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from mirrorbot.lib.errors import Broken
from mirrorbot.lib.types import Json
from mirrorbot.plugin import hooks, released
from mirrorbot.plugin.context import Context

GATE_VERBS = released.GATE_VERBS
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
    """If the handler has it from `offer`, so that a large item is not loaded a second time."""


def of_layers(s: Context) -> dict[str, Verb]:
    built_in: dict[str, Verb] = {}
    own: dict[str, Verb] = {}
    for layer in hooks.having(s, "cli"):
        for verb in _declared(hooks.answer_of(s, layer, "cli", ())):
            is_reserved = verb.name in GATE_VERBS or (verb.name in built_in and verb.name in released.LAYER_VERBS)
            if is_reserved or verb.name in own:
                raise Broken(f"a layer adds the verb {verb.name}, which is taken; rename it")
            (own if layer.path else built_in)[verb.name] = verb
    if BRAKE in own and BRAKE in built_in:  # the brake is pulled first all the same, so it keeps its button
        own[BRAKE] = own[BRAKE]._replace(controls=own[BRAKE].controls or built_in[BRAKE].controls)
    return {**built_in, **own}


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
