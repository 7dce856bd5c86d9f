"""A verb of the command line, as the core and the `cli` hook declare it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mirrorbot import Json
from mirrorbot.context import Context
from mirrorbot.errors import Broken

GATE_VERBS = ("propose", "approve", "deny", "status", "resolve", "reset")


class Verb(NamedTuple):
    name: str
    help: str
    arguments: Mapping[str, Json]
    """Each flag or positional name, with its keywords for `argparse`."""
    handler: Callable[..., Any]
    is_brake: bool = False
    """It must work even when MIRROR_LAYERS cannot be loaded."""


def of_layers(s: Context) -> dict[str, Verb]:
    verbs: dict[str, Verb] = {}
    for answer in s.collect("cli"):
        is_one = isinstance(answer, dict) or (answer and isinstance(answer[0], str))
        for verb in map(_as_verb, [answer] if is_one else answer):
            if verb.name in verbs or verb.name in GATE_VERBS:
                raise Broken(f"a layer adds the verb {verb.name}, which is taken; rename it")
            verbs[verb.name] = verb
    return verbs


def _as_verb(given: Any) -> Verb:
    try:
        verb = Verb(**given) if isinstance(given, dict) else Verb(*given)
        return verb._replace(arguments=dict(verb.arguments))
    except (TypeError, ValueError) as error:
        raise Broken("a layer's cli hook must give each verb a name, help, arguments and handler") from error
