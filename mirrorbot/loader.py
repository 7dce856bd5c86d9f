"""Find the layers that MIRROR_LAYERS names, import them and check their hooks."""

import os
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

from mirrorbot import toplevel
from mirrorbot.errors import BadInput, Broken
from mirrorbot.hooks import HOOKS, Handler, Layer, guarded
from mirrorbot.settings import Settings, tidy
from mirrorbot.text import brief, nearest

_FOLDER = os.path.join(toplevel.FOLDER, "layers")
_NEAR_MISS = 0.75
# Flags of a code object. `inspect` has them by name, but importing it would slow every command.
_TAKES_STAR_ARGUMENTS = 0x04
_RUNS_LATER = 0x20 | 0x80 | 0x200  # generator, coroutine, asynchronous generator


def load(settings: Settings, built_in: tuple[str, ...]) -> tuple[Layer, ...]:
    names, paths = _chosen(settings, built_in)
    layers = [
        _checked(name, guarded(f"layer {name}: import", toplevel.load, f"layers.{name}"))
        for name in built_in
        if name in names and _exists(name)
    ]
    for path in paths:
        stem = os.path.basename(path)[:-3]
        name = path if stem in (*built_in, *(layer.name for layer in layers)) else stem
        layers.append(_checked(name, guarded(f"layer {name}: import", _import_file, path))._replace(path=path))
    return tuple(layers)


def declared_settings(layers: tuple[Layer, ...]) -> list[str]:
    return [name for layer in layers for name in getattr(layer.module, "SETTINGS", ())]


def owner_of(function: object, layers: tuple[Layer, ...]) -> str:
    """The name of the layer in whose code a function was written, or ""."""
    origin = f"{getattr(function, '__module__', '')}."
    return next((layer.name for layer in layers if origin.startswith(f"{layer.module.__name__}.")), "")


def _chosen(settings: Settings, built_in: tuple[str, ...]) -> tuple[set[str], list[str]]:
    names: set[str] = set()
    paths: list[str] = []
    entries = [entry for entry in map(tidy, (settings.get("MIRROR_LAYERS") or "").split(",")) if entry]
    for entry in entries or ["all"]:
        name = entry.lower()
        if name.endswith(".py"):
            paths.append(settings.locate(entry))
            if not os.path.isfile(paths[-1]):
                raise BadInput(f"MIRROR_LAYERS names {paths[-1]}, which is not a file; check the path")
        elif name == "all":
            names.update(built_in)
        elif name in built_in:
            names.add(name)
        elif name != "none":
            guess = nearest(name, ("all", "none", *built_in), cutoff=0)
            raise BadInput(f"MIRROR_LAYERS names {brief(entry)}, which is no layer; did you mean {guess}?")
    return names, list(dict.fromkeys(paths))


def _exists(name: str) -> bool:
    """A folder with only `__pycache__` in it, as `git checkout` leaves, is not a layer."""
    base = os.path.join(_FOLDER, name)
    return os.path.isfile(base + ".py") or os.path.isfile(os.path.join(base, "__init__.py"))


def _import_file(path: str) -> ModuleType:
    from importlib.machinery import SourceFileLoader

    class Uncached(SourceFileLoader):
        """A cached copy, dated to the second, could outlive a quick edit to a limit."""

        def get_code(self, fullname: str) -> CodeType:
            return self.source_to_code(self.get_data(path), path)

    module = ModuleType(f"mirror_layer_{os.fsencode(path).hex()}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    Uncached(module.__name__, path).exec_module(module)
    return module


def _checked(layer: str, module: ModuleType) -> Layer:
    handlers = {}
    for name, function in vars(module).items():
        if name.startswith("_") or not isinstance(_unwrapped(function), FunctionType) or _is_borrowed(function):
            continue
        if name in HOOKS:
            handlers[name] = _handler(layer, name, function)
        elif function.__module__ == module.__name__ and (meant := nearest(name, HOOKS, _NEAR_MISS)):
            raise Broken(f"layer {layer}: {name} is not a hook; rename it to {meant}, or to _{name} if it is a helper")
    if isinstance(getattr(module, "SETTINGS", ()), str):
        raise Broken(f'layer {layer}: SETTINGS must be a tuple of names, such as ("MIRROR_SPEED",)')
    return Layer(layer, module, handlers)


def _unwrapped(function: Any) -> Any:
    """A decorator such as `functools.cache` must not make a hook vanish."""
    return _unwrapped(function.__wrapped__) if hasattr(function, "__wrapped__") else function


def _is_borrowed(function: FunctionType) -> bool:
    """`from subprocess import run` does not make a `run` hook."""
    package = (function.__module__ or "").partition(".")[0]
    return package == "mirrorbot" or package in sys.stdlib_module_names


def _handler(layer: str, name: str, function: FunctionType) -> Handler:
    declared = HOOKS[name].arguments
    code = _unwrapped(function).__code__
    if code.co_flags & _RUNS_LATER:
        raise Broken(f"layer {layer}: hook {name} must be a plain function, with no async or yield")
    given = code.co_varnames[: code.co_argcount]
    if "s" not in declared and len(given) == len(declared) + 1:
        declared = (*declared, "s")
    count_fits = len(given) == len(declared) or (code.co_flags & _TAKES_STAR_ARGUMENTS and len(given) < len(declared))
    misplaced = any(ours != theirs and theirs in declared for ours, theirs in zip(declared, given, strict=False))
    if not count_fits or misplaced:
        wanted = ", ".join(HOOKS[name].arguments)
        raise Broken(f"layer {layer}: hook {name} must take ({wanted}), not ({', '.join(given)})")
    return Handler(function, declared.index("s") if "s" in declared else None)
