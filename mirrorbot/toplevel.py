"""Import the checkout's top level (`bot`, `layers`, `mirror`, `cost`) without depending on those names.

They are common names, and may be the user's own. Installed, ours live under `mirrorbot.top`. In a checkout they
go by their plain names, unless the user's code has taken one.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType

PRIVATE_NAME = "mirrorbot.top"
_PACKAGE = os.path.dirname(os.path.abspath(__file__))
IS_INSTALLED = os.path.isdir(os.path.join(_PACKAGE, "top"))
FOLDER = os.path.join(_PACKAGE, "top") if IS_INSTALLED else os.path.dirname(_PACKAGE)


def load(name: str) -> ModuleType:
    if not IS_INSTALLED and _is_ours(name.partition(".")[0]):
        return import_module(name)
    package = ModuleType(PRIVATE_NAME)
    package.__path__ = [FOLDER]
    sys.modules.setdefault(PRIVATE_NAME, package)
    return import_module(f"{PRIVATE_NAME}.{name}")


def _is_ours(name: str) -> bool:
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else PathFinder.find_spec(name)
    ours = os.path.realpath(os.path.join(FOLDER, name))
    return os.path.realpath((spec and spec.origin) or os.sep) in (f"{ours}.py", os.path.join(ours, "__init__.py"))


def run_mirror() -> object:
    """The installed command `mirror-bot`."""
    return load("mirror").main()


def run_cost() -> object:
    """The installed command `mirror-cost`."""
    return load("cost").main()
