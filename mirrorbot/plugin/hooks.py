"""Layers and their hooks: every hook, declared once, and the five rules by which the layers' answers combine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from types import MappingProxyType, ModuleType
from typing import Any, NamedTuple, TypeVar

from mirrorbot.lib.errors import Broken, MirrorError, as_broken
from mirrorbot.plugin.commands import Command, Draft, FollowUp

F = TypeVar("F", bound=Callable[..., Any])
_MARK = "mirror_hook"


class Hook(NamedTuple):
    rule: str
    arguments: tuple[str, ...]
    answers: tuple[type, ...] = (object,)


# A layer's function with one of these names is a hook.
FOUND_BY_NAME: Mapping[str, Hook] = MappingProxyType(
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
# These also need `@hook`, and so will any new one. A user's helper can therefore never become a hook by accident.
MARKED: Mapping[str, Hook] = MappingProxyType(
    {
        "choose_home": Hook("notify", ("settings",)),
        "adopt_folder": Hook("first", ("settings", "for_good"), (bool,)),
        "other_homes": Hook("collect", ("settings",), (str,)),
        "allows_agents": Hook("first", (), (bool,)),
        "robot_wanted": Hook("collect", ("settings",), (bool,)),
        "has_motor": Hook("first", ("s",), (bool,)),
        "rights": Hook("collect", ("settings",), (dict,)),
        "budget": Hook("first", ("s",)),
        "checkup": Hook("collect", ("s",), (list,)),
        "find_command": Hook("first", ("s", "name"), (Command,)),
        "follow_up": Hook("first", ("s",), (FollowUp,)),
        "after_item": Hook("notify", ("s",)),
        "task_ended": Hook("notify", ("s", "task")),
        "about_task": Hook("collect", ("s", "task"), (dict,)),
        "next_command": Hook("first", ("s",), (dict,)),
        "draft": Hook("first", ("s",), (Draft,)),
        "draft_mirror": Hook("first", ("s", "task")),
        "transfers": Hook("first", ("s",)),
        "mirror_programs": Hook("first", ("s",)),
        "screen": Hook("first", ("s",)),
        "proposer": Hook("first", ("s",)),
        "after_reset": Hook("notify", ("s", "before")),
    }
)
HOOKS: Mapping[str, Hook] = MappingProxyType({**FOUND_BY_NAME, **MARKED})


def hook(function: F) -> F:
    """Mark a layer's function as the hook of its name."""
    setattr(function, _MARK, True)
    return function


def is_marked(value: object) -> bool:
    return getattr(value, _MARK, None) is True


class Handler(NamedTuple):
    function: Callable[..., Any]
    context_at: int | None
    """The position of `s` among its arguments, if it takes one."""


@dataclass(frozen=True)
class Layer:
    """A module of hooks. The core's own are named in parentheses, and are not listed in the status."""

    name: str
    module: ModuleType
    handlers: Mapping[str, Handler] = field(default_factory=dict)
    commands: Mapping[str, Command] = field(default_factory=dict)
    """Its `@command` functions."""
    path: str = ""
    """Its file, if MIRROR_LAYERS names one."""
    warnings: tuple[str, ...] = ()

    @property
    def settings(self) -> Sequence[str]:
        return tuple(getattr(self.module, "SETTINGS", ()))

    @property
    def shared_state(self) -> Sequence[str]:
        """Its keys of the state that a team has in common."""
        return tuple(getattr(self.module, "SHARED_STATE", ()))

    @property
    def shares_memo(self) -> bool:
        return getattr(self.module, "SHARED_MEMO", False) is True

    @property
    def counts_calls(self) -> bool:
        """Whether its hooks may keep a count of calls, as a limit does. Unless it says otherwise, that is assumed."""
        return getattr(self.module, "COUNTS_CALLS", True) is not False

    def ask(self, name: str, s: Any, *arguments: Any) -> Any:
        """Call one of its hooks. `arguments` are the declared ones, without `s`."""
        declared, (function, context_at) = HOOKS[name], self.handlers[name]
        if context_at is not None:
            arguments = (*arguments[:context_at], s, *arguments[context_at:])
        blame = f"layer {self.name}: hook {name}"
        with s.acting_for(self.name) if s else nullcontext():
            answer = guarded(blame, function, *arguments)
        if isinstance(answer, declared.answers) or (answer is None and declared.rule != "pipeline"):
            return answer
        wanted = " or ".join(kind.__name__ for kind in declared.answers)
        raise Broken(f"{blame} must return {wanted}, not {type(answer).__name__}")


def guarded(blame: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Run a layer's code, so that a bug in it is reported under the layer's name."""
    try:
        return function(*arguments, **keywords)
    except MirrorError:
        raise
    except (Exception, SystemExit) as error:
        raise as_broken(error, f"{blame} failed:") from error


def having(layers: Sequence[Layer], name: str) -> Iterator[Layer]:
    return (layer for layer in layers if name in layer.handlers)


def call(layers: Sequence[Layer], name: str, s: Any, *arguments: Any) -> Any:
    """Call a hook on every layer, by its rule. `s` is None for one that is called before any home is open."""
    rule = HOOKS[name].rule
    if rule == "pipeline":
        value = arguments[0]
        for layer in having(layers, name):
            value = layer.ask(name, s, value, *arguments[1:])
        return value
    every_answer = (layer.ask(name, s, *arguments) for layer in having(layers, name))
    answers = (answer for answer in every_answer if answer is not None)
    if rule == "first":
        return next(answers, None)
    if rule == "veto":
        return next((answer for answer in answers if answer not in (True, "")), None)
    return list(answers)  # collect; notify is the same, with nobody reading the answers


def notify_all(layers: Sequence[Layer], name: str, s: Any, *arguments: Any) -> list[MirrorError]:
    """Call a hook on every layer, even if some of them fail. Return the errors instead of raising them."""
    errors = []
    for layer in having(layers, name):
        try:
            layer.ask(name, s, *arguments)
        except MirrorError as error:
            errors.append(error)
    return errors
