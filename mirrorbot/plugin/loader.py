"""Find the layers that MIRROR_LAYERS names, import them and check them."""

import os
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType

from mirrorbot import toplevel
from mirrorbot.data.text import brief, nearest
from mirrorbot.lib.errors import BadInput, Broken
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin import function_commands, handlers
from mirrorbot.plugin.hooks import Layer, guarded

_FOLDER = os.path.join(toplevel.FOLDER, "layers")


def load(settings: Settings, built_in: Sequence[str]) -> tuple[list[Layer], list[Layer]]:
    """Return the chosen built-in layers, in their fixed order, and the user's layers, in the order listed."""
    names, paths = _chosen(settings, built_in)
    ours = [layer for name in built_in if name in names and (layer := load_built_in(name))]
    theirs: list[Layer] = []
    for path in paths:
        stem = os.path.basename(path).removesuffix(".py")
        name = path if stem in (layer.name for layer in (*ours, *theirs)) else stem
        theirs.append(layer_of(name, guarded(f"layer {name}: import", _import_file, path), path))
    return ours, theirs


def load_built_in(name: str) -> Layer | None:
    """Return None if the layer has been deleted. `git checkout` may leave its folder, with only `__pycache__` in it."""
    base = os.path.join(_FOLDER, name)
    if not (os.path.isfile(f"{base}.py") or os.path.isfile(os.path.join(base, "__init__.py"))):
        return None
    return layer_of(name, guarded(f"layer {name}: import", toplevel.load, f"layers.{name}"))


def layer_of(name: str, module: ModuleType, path: str = "") -> Layer:
    if isinstance(getattr(module, "SETTINGS", ()), str):
        raise Broken(f'layer {name}: SETTINGS must be a tuple of names, such as ("MIRROR_SPEED",)')
    warnings: list[str] = []
    hooks = handlers.of(name, module, warnings.append)
    commands = function_commands.table_of(function_commands.marked_in(module), name)
    return Layer(name, module, hooks, commands, path, tuple(warnings))


def wants_all(settings: Settings) -> bool:
    return "all" in map(str.lower, settings.entries("MIRROR_LAYERS") or ["all"])


def preload(packages: list[ModuleType]) -> None:
    """Import every module of these packages now. By the time of its first use, another version may be checked out."""
    for package in packages:
        for found in pkgutil.iter_modules(getattr(package, "__path__", ()), f"{package.__name__}."):
            with suppress(ImportError):  # a module for another operating system
                if found.name != toplevel.PRIVATE_NAME:
                    preload([import_module(found.name)])


def name_behind(function: object, layers: Sequence[Layer]) -> str:
    """Return the name of the layer in whose code a function was written, or ""."""
    origin = f"{getattr(handlers.function_behind(function), '__module__', '')}."
    return next((layer.name for layer in layers if origin.startswith(f"{layer.module.__name__}.")), "")


def _chosen(settings: Settings, built_in: Sequence[str]) -> tuple[set[str], list[str]]:
    names = set(built_in if wants_all(settings) else ())
    paths: list[str] = []
    for entry in settings.entries("MIRROR_LAYERS"):
        name = entry.lower()
        if name.endswith(".py"):
            paths.append(settings.locate(entry))
            if not os.path.isfile(paths[-1]):
                raise BadInput(f"MIRROR_LAYERS names {paths[-1]}, which is not a file", "check the path")
        elif name in built_in:
            names.add(name)
        elif name not in ("all", "none"):
            guess = nearest(name, ("all", "none", *built_in), cutoff=0)
            raise BadInput(f"MIRROR_LAYERS names {brief(entry)}, which is not a layer", f"did you mean {guess}?")
    return names, list(dict.fromkeys(paths))


class _UncachedLoader(SourceFileLoader):
    """Always compiles the source. Cached bytecode is dated to the second, so it could miss a quick edit to a limit."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def _import_file(path: str) -> ModuleType:
    module = ModuleType(f"mirror_layer_{os.fsencode(path).hex()}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    _UncachedLoader(module.__name__, path).exec_module(module)
    return module
