"""Import the checkout's top level (`bot`, `layers`, `mirror`, `cost`) without depending on those names.

They are common names, and may be the user's own. Installed, ours live under `mirrorbot.top`. In a checkout they
go by their plain names, unless the user's code has taken one.
"""

import os
import sys
from importlib import import_module
from types import ModuleType

PRIVATE_NAME = "mirrorbot.top"
_PACKAGE = os.path.dirname(os.path.abspath(__file__))
_ENDINGS = (os.sep + "__init__.py", ".py")
IS_INSTALLED = os.path.isdir(os.path.join(_PACKAGE, "top"))
FOLDER = os.path.join(_PACKAGE, "top") if IS_INSTALLED else os.path.dirname(_PACKAGE)
COST_COMMAND = "mirror-cost" if IS_INSTALLED else "cost.py"


def load(name: str) -> ModuleType:
    if not IS_INSTALLED and _is_ours(name.partition(".")[0]):
        return import_module(name)
    package = ModuleType(PRIVATE_NAME)
    package.__path__ = [FOLDER]
    sys.modules.setdefault(PRIVATE_NAME, package)
    return import_module(f"{PRIVATE_NAME}.{name}")


def _is_ours(name: str) -> bool:
    if name in sys.modules:
        found = getattr(sys.modules[name], "__file__", None)
    else:
        spellings = (os.path.join(folder, name + ending) for folder in sys.path for ending in _ENDINGS)
        found = next(filter(os.path.isfile, spellings), None)
    ours = [os.path.join(FOLDER, name + ending) for ending in _ENDINGS]
    return found is not None and (found in ours or os.path.realpath(found) in map(os.path.realpath, ours))


def run_mirror() -> int:
    """The installed command `mirror-bot`."""
    return int(load("mirror").main())


def run_cost() -> int:
    """The installed command `mirror-cost`."""
    return int(load("cost").main())
