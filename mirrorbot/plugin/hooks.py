"""Every hook, declared once, and the five rules by which layers' answers combine."""

from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType, ModuleType
from typing import Any, NamedTuple

from mirrorbot.data.text import clip, escape
from mirrorbot.lib.errors import Broken, MirrorError
from mirrorbot.plugin import released


class Hook(NamedTuple):
    rule: str
    arguments: tuple[str, ...]
    answers: tuple[type, ...] = (object,)


HOOKS: Mapping[str, Hook] = MappingProxyType(
    {
        "fresh": Hook("notify", ("s",)),
        "commands": Hook("pipeline", ("table", "s"), (dict,)),
        "compact": Hook("first", (), (bool,)),
        "sys": Hook("collect", ("s", "compact"), (str,)),
        "goal": Hook("pipeline", ("g", "s", "compact"), (str,)),
        "view": Hook("pipeline", ("v", "s"), (dict,)),
        "echo": Hook("pipeline", ("text",), (str,)),
        "person_wrote": Hook("notify", ("s", "text")),
        "before_ask": Hook("notify", ("s", "tag")),
        "body": Hook("pipeline", ("b",), (dict,)),
        "usage": Hook("notify", ("s", "u", "tag")),
        "parse_name": Hook("first", ("c",), (str,)),
        "check": Hook("veto", ("s", "d"), (str,)),
        "define": Hook("first", ("s", "name"), (dict,)),
        "hold": Hook("pipeline", ("item", "s"), (dict,)),
        "recheck": Hook("veto", ("s", "item"), (str,)),
        "approve_define": Hook("first", ("s", "d")),
        "run": Hook("first", ("s", "d"), (list, str, bool)),
        "inside": Hook("veto", ("x", "y"), (bool,)),
        "step": Hook("first", ("s", "d"), (bool,)),
        "after_run": Hook("notify", ("s", "d", "before")),
        "result": Hook("pipeline", ("r", "s", "d"), (str,)),
        "after_approve": Hook("notify", ("s",)),
        "goal_extra": Hook("collect", ("s",), (str,)),
        "after_deny": Hook("notify", ("s", "d", "reason")),
        "status": Hook("pipeline", ("info", "s"), (dict,)),
        "cli": Hook("collect", (), (list, tuple, dict)),
        "close": Hook("notify", ("s",)),
    }
)


class Handler(NamedTuple):
    function: Callable[..., Any]
    context_at: int | None
    """Where `s` goes among its arguments, if it takes one."""


class Layer(NamedTuple):
    name: str
    module: ModuleType
    handlers: dict[str, Handler]
    path: str = ""
    """The file of a user's own layer."""
    warnings: tuple[str, ...] = ()
    commands: Mapping[str, Any] = MappingProxyType({})
    """Its `@command` functions, as entries for the table."""

    @property
    def yields_to_users(self) -> bool:
        """It is built in, and newer than names that users may have taken."""
        return not self.path and self.name not in released.LAYERS


def guarded(blame: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Run a layer's code so that a bug in it is reported under the layer's name."""
    try:
        return function(*arguments, **keywords)
    except MirrorError:
        raise
    except (Exception, SystemExit) as error:
        cause = clip(escape(f"{type(error).__name__}: {error}"), 300)
        raise Broken(f"{blame} failed: {cause}; MIRROR_DEBUG=1 shows where") from error


def call(s: Any, name: str, *arguments: Any) -> Any:
    """Call a hook on every layer by its rule. `arguments` are the declared ones, less `s`."""
    rule = HOOKS[name].rule
    if rule == "pipeline":
        value = arguments[0]
        for layer in having(s, name):
            value = answer_of(s, layer, name, (value, *arguments[1:]))
        return value
    every_answer = (answer_of(s, layer, name, arguments) for layer in having(s, name))
    answers = (answer for answer in every_answer if answer is not None)
    if rule == "first":
        return next(answers, None)
    if rule == "veto":
        return next((answer for answer in answers if answer not in (True, "")), None)
    return list(answers)  # collect; notify is the same with nobody reading


def notify_all(s: Any, name: str, *arguments: Any) -> list[MirrorError]:
    """For a hook that no layer may miss because of another: the errors are returned, not raised."""
    errors = []
    for layer in having(s, name):
        try:
            answer_of(s, layer, name, arguments)
        except MirrorError as error:
            errors.append(error)
    return errors


def having(s: Any, name: str) -> Iterator[Layer]:
    return (layer for layer in s.layers if name in layer.handlers)


def answer_of(s: Any, layer: Layer, name: str, arguments: tuple[Any, ...]) -> Any:
    hook, (function, context_at) = HOOKS[name], layer.handlers[name]
    if context_at is not None:
        arguments = (*arguments[:context_at], s, *arguments[context_at:])
    blame = f"layer {layer.name}: hook {name}"
    with s.acting_for(layer.name):
        answer = guarded(blame, function, *arguments)
    if isinstance(answer, hook.answers) or (answer is None and hook.rule != "pipeline"):
        return answer
    wanted = " or ".join(kind.__name__ for kind in hook.answers)
    raise Broken(f"{blame} must return {wanted}, not {type(answer).__name__}")
