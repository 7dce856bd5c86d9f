"""`@command`: a Python function that the model may propose."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, overload

from mirrorbot.lib.errors import BadInput
from mirrorbot.plugin.commands import EFFECTS, Preview

F = TypeVar("F", bound=Callable[..., Any])
_MARK = "mirror_command"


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
