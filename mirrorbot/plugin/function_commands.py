"""`@command` turns a function into a command: its annotations give the schema, and its docstring the prompt line."""

import enum
import inspect
import json
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, overload

from mirrorbot.lib import images, schema
from mirrorbot.lib.errors import BadInput, Broken, Failed, MirrorError
from mirrorbot.lib.schema_summary import sketch
from mirrorbot.lib.types import Json
from mirrorbot.plugin import previews
from mirrorbot.plugin.commands import ACTS, EFFECTS, Command, Preview, Result, Table
from mirrorbot.plugin.context import Approving, Context

_SIMPLE_TYPES = ((str, "string"), (int, "integer"), (float, "number"), (bool, "boolean"), (type(None), "null"))
_SIGNATURE = "mirror.signature"
_MARK = "mirror_command"

F = TypeVar("F", bound=Callable[..., Any])


class Options(NamedTuple):
    effect: str | None = None
    preview: Callable[..., Preview | str] | None = None


@overload
def command(function: F, /) -> F: ...
@overload
def command(*, effect: str | None = None, preview: Callable[..., Preview | str] | None = None) -> Callable[[F], F]: ...
def command(function: Any = None, /, *, effect: Any = None, preview: Any = None) -> Any:
    """Mark a function, which stays callable as it is. `preview` takes the same arguments, and describes the call."""
    if effect not in (None, *EFFECTS):
        raise BadInput(f"@command: effect must be one of {', '.join(EFFECTS)}, not {effect!r}")
    if not all(each is None or callable(each) for each in (function, preview)):
        raise BadInput("@command takes a function, and perhaps effect=... and preview=FUNCTION")

    def mark(function: F) -> F:
        setattr(function, _MARK, Options(effect, preview))
        return function

    return mark(function) if function else mark


def options_of(value: object) -> Options | None:
    options = getattr(value, _MARK, None) if callable(value) else None
    return options if isinstance(options, Options) else None


def marked_in(module: types.ModuleType) -> list[Callable[..., Any]]:
    return list(dict.fromkeys(filter(options_of, vars(module).values())))


def table_of(functions: Iterable[Callable[..., Any]], layer: str) -> Table:
    table: Table = {}
    for function in functions:
        name = getattr(function, "__name__", "")
        if not callable(function) or not name.isidentifier():
            raise BadInput(f"a command must be a function with a name, not {function!r}")
        if name in table:
            raise BadInput(f"the command name {name} is taken; rename the function")
        try:
            table[name] = _OwnCommand(name, function).entry(layer)
        except (TypeError, NameError) as error:
            raise BadInput(f"the command {name} cannot be offered: {error}") from error
    return table


class _OwnCommand:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name, self._function, self._options = name, function, options_of(function) or Options()
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise TypeError("it must be a plain function, with no async or yield")
        self._parameters = inspect.signature(function).parameters
        self._types = typing.get_type_hints(function)
        self._rules = {key: self._rule_for(parameter) for key, parameter in self._parameters.items()}
        self._defaults = {key: each.default for key, each in self._parameters.items() if each.default is not each.empty}
        shape = "".join(
            f',"{key}"{"?" if key in self._defaults else ""}:{sketch(rule)}' for key, rule in self._rules.items()
        )
        self._summary = " ".join((inspect.getdoc(function) or "").split())
        hint = " (? marks an optional key)" if self._defaults else ""
        self._line = f'{{"cmd":"{name}"{shape}}} {self._summary}'.strip() + hint
        # Approval compares this with the function it finds then. Defaults count, since they affect what runs.
        plain_defaults = {key: _plain(value) for key, value in self._defaults.items()}
        self._fingerprint = shape + json.dumps(plain_defaults, default=lambda value: type(value).__name__)

    def entry(self, layer: str) -> Command:
        return Command(
            self._line,
            self._rules,
            description=self._summary,
            item={_SIGNATURE: self._fingerprint},
            optional=tuple(self._defaults),
            preview=self._preview,
            recheck=self._recheck,
            run=self._run,
            layer=layer,
        )

    def _rule_for(self, parameter: inspect.Parameter) -> Json:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) or parameter.name == "cmd":
            raise TypeError(f"its parameter {parameter} must be one that can be named, and not cmd")
        if parameter.name not in self._types:
            raise TypeError(f"its parameter {parameter.name} needs an annotation, as in {parameter.name}: str")
        return _schema_of(self._types[parameter.name])

    def _arguments(self, command: Json) -> Json:
        return {key: _as_annotated(value, self._types[key]) for key, value in command.items() if key != "cmd"}

    def _preview(self, s: Context, command: Json) -> Preview:
        effect, describe = self._options
        if describe is None:
            given = {key: value for key, value in command.items() if key != "cmd"}
            return previews.of_arguments(self._name, given, effect or ACTS)
        described = describe(**{**self._defaults, **self._arguments(command)})
        if isinstance(described, str):
            described = Preview(*described.split("\n", 1))
        return described._replace(effect=effect or described.effect)

    def _recheck(self, s: Context, command: Json) -> str | None:
        return None if s.item.get(_SIGNATURE) == self._fingerprint else f"the parameters of {self._name} have changed"

    def _run(self, s: Approving, command: Json) -> Result | str:
        arguments = self._arguments(command)
        s.outside()
        try:
            value = self._function(**arguments)
        except MirrorError as error:
            if isinstance(error, Failed):
                raise
            raise Broken(f"{self._name} raised {type(error).__name__}: {error}") from error
        if isinstance(value, bytes) and (kind := images.kind_of(value)) and not s.caller:
            return s.with_images(Result(output=f"[a {kind.upper()} image of {len(value)} bytes]"), [value])
        return _as_text(value)


def _schema_of(annotation: Any) -> Json:
    origin, members = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if annotation in (typing.Any, object):
        return {}
    if name := next((name for kind, name in _SIMPLE_TYPES if annotation is kind), None):
        return {"type": name}
    if origin is typing.Literal or isinstance(annotation, enum.EnumMeta):
        values = [_plain(value) for value in members or annotation]
        kinds = {schema.type_of(value) for value in values}
        return {**({"type": kinds.pop()} if len(kinds) == 1 else {}), "enum": values}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_schema_of(member) for member in members]}
    if origin in (list, Sequence):
        return {"type": "array", "items": _schema_of(members[0] if members else Any)}
    if origin in (dict, Mapping) and members[:1] in ((), (str,)):
        return {"type": "object", "additionalProperties": _schema_of(members[1]) if members else True}
    raise TypeError(f"{annotation} is not JSON; use str, int, float, bool, list, dict, Literal, an Enum or a union")


def _as_annotated(value: Any, annotation: Any) -> Any:
    """Return the value with Enum members in place of their plain values, wherever the annotation has an Enum."""
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, enum.EnumMeta):
        return annotation(value)
    if origin in (typing.Union, types.UnionType):
        return _as_annotated(value, next(each for each in members if not schema.problem(value, _schema_of(each))))
    if isinstance(value, list) and members:
        return [_as_annotated(each, members[0]) for each in value]
    if isinstance(value, dict) and members:
        return {key: _as_annotated(each, members[1]) for key, each in value.items()}
    return value


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, enum.Enum) else value


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError):  # the call has run, so an odd value must not make its outcome unknown
        return repr(value)
