"""Which names in a layer are hooks, and whether their signatures fit."""

import inspect
import os
import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from mirrorbot.data.text import did_you_mean, nearest
from mirrorbot.lib.errors import Broken
from mirrorbot.plugin.function_commands import options_of
from mirrorbot.plugin.hooks import FOUND_BY_NAME, HOOKS, Handler, is_marked

_NEAR_MISS = 0.75
_RUNS_LATER = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def of(layer: str, module: ModuleType, warn: Callable[[str], None]) -> dict[str, Handler]:
    """Return a layer's hooks by name. Raises Broken for a function with a misspelled name or a wrong signature."""
    handlers = {}
    for name, value in vars(module).items():
        if name.startswith("_") or not callable(value) or options_of(value):
            continue
        if isinstance(_unwrapped(value), FunctionType) and not isinstance(value, partial | MethodType):
            handler = _from_function(layer, module, name, value)
        else:
            try:
                handler = _from_other_callable(layer, module, name, value)
            except Broken as error:  # it may never have been meant as a hook, so the layer still loads
                warn(f"{error}; it is ignored")
                handler = None
        if handler:
            handlers[name] = handler
    return handlers


def function_behind(value: Any) -> Any:
    """Return the function that a partial, a bound method or a callable object ends up calling."""
    if isinstance(value, partial):
        return function_behind(value.func)
    if isinstance(value, MethodType):
        return function_behind(value.__func__)
    inner = _unwrapped(value)
    if isinstance(inner, partial | MethodType):
        return function_behind(inner)
    return inner if isinstance(inner, FunctionType) else _unwrapped(type(inner).__call__)


def _unwrapped(function: Any) -> Any:
    """Look through decorators such as `functools.cache`, which must not hide a hook."""
    return _unwrapped(function.__wrapped__) if hasattr(function, "__wrapped__") else function


def _from_function(layer: str, module: ModuleType, name: str, function: Any) -> Handler | None:
    is_its_own = function.__module__ == module.__name__
    if is_marked(function) and name not in HOOKS:
        raise Broken(f"layer {layer}: there is no hook {name}{did_you_mean(name, HOOKS)}")
    if is_marked(function) or (name in FOUND_BY_NAME and (is_its_own or not _is_borrowed(function))):
        code = _unwrapped(function).__code__
        return _fitted(layer, name, function, code.co_varnames[: code.co_argcount], code.co_flags)
    if is_its_own:
        _require_no_near_miss(layer, name)
    return None


def _from_other_callable(layer: str, module: ModuleType, name: str, value: Any) -> Handler | None:
    function = function_behind(value)
    if isinstance(value, type) or not isinstance(function, FunctionType) or _is_borrowed(function):
        return None
    poses_as_function = isinstance(value, partial) and hasattr(value, "__wrapped__")
    if not (poses_as_function or _is_own_code(layer, module, name, value)):
        return None
    if name not in FOUND_BY_NAME:
        _require_no_near_miss(layer, name)
        return None

    # After `update_wrapper`, a partial would be described by the function that it wraps.
    bare = partial(value.func, *value.args, **value.keywords) if isinstance(value, partial) else value
    try:
        parameters = inspect.signature(bare).parameters
    except ValueError as error:
        raise Broken(f"layer {layer}: hook {name} cannot be called: {error}") from error
    given = [each.name for each in parameters.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return _fitted(layer, name, value, tuple(given), function.__code__.co_flags)


def _is_borrowed(function: FunctionType) -> bool:
    """Whether a function comes from the standard library or our core: `from subprocess import run` is not a hook."""
    package = (function.__module__ or "").partition(".")[0]
    is_ours = package == "mirrorbot" and not function.__module__.startswith("mirrorbot.top.layers.")
    return is_ours or package in sys.stdlib_module_names


def _is_own_code(layer: str, module: ModuleType, name: str, value: Any) -> bool:
    """Whether a callable is the layer's own code.

    It is if it does not come from an installed library, and is either defined beside the layer's file or constructed in
    that file.
    """
    function = function_behind(value)
    if function.__module__ == module.__name__:
        return True
    source, package = os.path.realpath(function.__code__.co_filename), function.__module__.partition(".")[0]
    is_installed = bool({"site-packages", "dist-packages"} & set(source.split(os.sep)))
    is_imported = any(getattr(sys.modules.get(owner), name, None) is value for owner in (package, function.__module__))
    beside = os.path.join(os.path.dirname(os.path.realpath(module.__file__ or "")), package)
    if not is_installed and (source == f"{beside}.py" or source.startswith(beside + os.sep) or not is_imported):
        return True
    if name in FOUND_BY_NAME and not (is_installed and is_imported):
        raise Broken(f"layer {layer}: {name} is imported from {package}, so it is not a hook unless a def calls it")
    return False


def _require_no_near_miss(layer: str, name: str) -> None:
    if meant := nearest(name, FOUND_BY_NAME, _NEAR_MISS):
        raise Broken(f"layer {layer}: {name} is not a hook; rename it to {meant}, or to _{name} if it is a helper")


def _fitted(layer: str, name: str, function: Callable[..., Any], given: tuple[str, ...], flags: int) -> Handler:
    """Return the handler for a hook. Raises Broken unless its parameters match the hook's declaration."""
    declared = HOOKS[name].arguments
    if flags & _RUNS_LATER:
        raise Broken(f"layer {layer}: hook {name} must be a plain function, with no async or yield")
    if "s" not in declared and len(given) == len(declared) + 1:
        declared = (*declared, "s")
    count_fits = len(given) == len(declared) or (flags & inspect.CO_VARARGS and len(given) < len(declared))
    misplaced = any(ours != theirs and theirs in declared for ours, theirs in zip(declared, given, strict=False))
    if not count_fits or misplaced:
        wanted = ", ".join(HOOKS[name].arguments)
        raise Broken(f"layer {layer}: hook {name} must take ({wanted}), not ({', '.join(given)})")
    return Handler(function, declared.index("s") if "s" in declared else None)
