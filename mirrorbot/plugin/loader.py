"""Find the layers that MIRROR_LAYERS names, and import them."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from mirrorbot import toplevel
from mirrorbot.data.text import brief, nearest
from mirrorbot.lib.errors import BadInput, Broken
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin import released
from mirrorbot.plugin.commands import Table
from mirrorbot.plugin.hooks import HOOKS, Handler, Layer, guarded

_FOLDER = os.path.join(toplevel.FOLDER, "layers")


class Catalogue(NamedTuple):
    built_in: tuple[str, ...]
    """Oldest first."""
    wants_all: bool

    @classmethod
    def of(cls, settings: Settings, built_in: tuple[str, ...]) -> "Catalogue":
        return cls(built_in, "all" in map(str.lower, _entries(settings)))

    def gained_since(self, newest: str) -> tuple[str, ...]:
        """The layers that `all` has gained since that one was the newest."""
        is_older = self.wants_all and newest in self.built_in
        return self.built_in[self.built_in.index(newest) + 1 :] if is_older else ()


def load(settings: Settings, built_in: tuple[str, ...]) -> tuple[Layer, ...]:
    names, paths = _chosen(settings, built_in)
    stems = [os.path.basename(path)[:-3] for path in paths]
    # A user's file keeps its name even if a newer built-in layer has the same one, which `all` then leaves out.
    if Catalogue.of(settings, built_in).wants_all:
        names.update(name for name in built_in if name in released.LAYERS or name not in stems)
    layers = [layer for name in built_in if name in names and (layer := load_built_in(name))]
    for stem, path in zip(stems, paths, strict=True):
        name = path if stem in (*released.LAYERS, *(layer.name for layer in layers)) else stem
        layers.append(_checked(name, guarded(f"layer {name}: import", _import_file, path), path))
    return tuple(layers)


def load_built_in(name: str) -> Layer | None:
    """None if the layer has been deleted.

    Its hooks are taken unchecked, since checking sixteen layers would slow every command. A test checks them instead.
    """
    if not _exists(name):
        return None
    module = guarded(f"layer {name}: import", toplevel.load, f"layers.{name}")
    hooks = {}
    for hook in HOOKS.keys() & vars(module).keys():
        if isinstance(function := vars(module)[hook], FunctionType):
            given = function.__code__.co_varnames[: function.__code__.co_argcount]
            hooks[hook] = Handler(function, given.index("s") if "s" in given else None)
    return Layer(name, module, hooks)


def preload(packages: list[ModuleType]) -> None:
    """Import now what would be imported on first use, when another version may have been checked out."""
    import pkgutil
    from importlib import import_module

    for package in packages:
        for found in pkgutil.iter_modules(getattr(package, "__path__", ()), f"{package.__name__}."):
            with suppress(ImportError):  # a module for another operating system
                if found.name != toplevel.PRIVATE_NAME:
                    preload([import_module(found.name)])


def declared_settings(layers: tuple[Layer, ...]) -> list[str]:
    return [name for layer in layers for name in getattr(layer.module, "SETTINGS", ())]


def owner_of(function: object, layers: tuple[Layer, ...]) -> str:
    """The name of the layer in whose code a function was written, or ""."""
    from mirrorbot.plugin.handlers import function_behind

    origin = f"{getattr(function_behind(function), '__module__', '')}."
    return next((layer.name for layer in layers if origin.startswith(f"{layer.module.__name__}.")), "")


def _entries(settings: Settings) -> list[str]:
    return settings.entries("MIRROR_LAYERS") or ["all"]


def _chosen(settings: Settings, built_in: tuple[str, ...]) -> tuple[set[str], list[str]]:
    """The built-in layers and the files that are listed by name."""
    names: set[str] = set()
    paths: list[str] = []
    for entry in _entries(settings):
        name = entry.lower()
        if name.endswith(".py"):
            paths.append(settings.locate(entry))
            if not os.path.isfile(paths[-1]):
                raise BadInput(f"MIRROR_LAYERS names {paths[-1]}, which is not a file; check the path")
        elif name in built_in:
            names.add(name)
        elif name not in ("all", "none"):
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


def _checked(layer: str, module: ModuleType, path: str) -> Layer:
    from mirrorbot.plugin import handlers

    if isinstance(getattr(module, "SETTINGS", ()), str):
        raise Broken(f'layer {layer}: SETTINGS must be a tuple of names, such as ("MIRROR_SPEED",)')
    warnings: list[str] = []
    hooks = handlers.of(layer, module, warnings.append)
    return Layer(layer, module, hooks, path, tuple(warnings), own_commands(handlers.commands_in(module), layer))


def own_commands(functions: Iterable[Callable[..., Any]], owner: str) -> Table:
    if not functions:
        return {}
    from mirrorbot.plugin.own_commands import table_of  # imports `inspect`, which is slow to load

    return table_of(functions, owner)
