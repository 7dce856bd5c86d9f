"""Import the checkout's top level (`bot`, `layers`, `mirror`, `cost`) without depending on those names.

They are common names, and may be the user's own. Installed, ours live under `mirrorbot.top`. In a checkout they
go by their plain names, unless the user's code has taken one.
"""

import atexit
import gc
import os
import sys
from types import ModuleType

PRIVATE_NAME = "mirrorbot.top"
USERS_LAYER = "mirror_layer_"  # how the names of their modules begin
_PACKAGE = os.path.dirname(os.path.abspath(__file__))
_ENDINGS = (os.sep + "__init__.py", ".py")
IS_INSTALLED = os.path.isdir(os.path.join(_PACKAGE, "top"))
FOLDER = os.path.join(_PACKAGE, "top") if IS_INSTALLED else os.path.dirname(_PACKAGE)
COST_COMMAND = "mirror-cost" if IS_INSTALLED else "cost.py"


def load(name: str) -> ModuleType:
    was_collecting = gc.isenabled()
    gc.disable()  # importing makes many objects and no garbage, so collecting would only slow it
    try:
        return _load(name)
    finally:
        if was_collecting:
            gc.enable()


def _load(name: str) -> ModuleType:
    if not IS_INSTALLED and _is_ours(name.partition(".")[0]):
        return imported(name)
    package = ModuleType(PRIVATE_NAME)
    package.__path__ = [FOLDER]
    sys.modules.setdefault(PRIVATE_NAME, package)
    return imported(f"{PRIVATE_NAME}.{name}")


def _is_ours(name: str) -> bool:
    if name in sys.modules:
        found = getattr(sys.modules[name], "__file__", None)
    else:
        spellings = (os.path.join(folder, name + ending) for folder in sys.path for ending in _ENDINGS)
        found = next(filter(os.path.isfile, spellings), None)
    ours = [os.path.join(FOLDER, name + ending) for ending in _ENDINGS]
    return found is not None and (found in ours or os.path.realpath(found) in map(os.path.realpath, ours))


def imported(name: str) -> ModuleType:
    """As `importlib.import_module`, which is slower to import than what it would load."""
    __import__(name)
    return sys.modules[name]


class OwnProcess:
    """This process, when it is one of our commands. Making it before anything else is imported saves the most.

    Collecting garbage would be a tenth of a short command's time, and taking the modules apart at exit a twentieth.
    """

    def __init__(self) -> None:
        self._exit_code: int | None = None
        self._is_shared = _is_shared()
        gc.set_threshold(50_000)
        atexit.register(self._leave)  # it runs after the threads have ended and all later exit handlers

    def ends_with(self, exit_code: int) -> int:
        self._exit_code = exit_code
        return exit_code

    def _leave(self) -> None:
        # A user's layer may have left a file open, which only Python's own way out would write to disk.
        has_a_users_layer = any(name.startswith(USERS_LAYER) for name in list(sys.modules))
        if self._exit_code is None or self._is_shared or has_a_users_layer:
            gc.freeze()
            return
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(self._exit_code)


def _is_shared() -> bool:
    """Whether another program runs our command, or has an exit handler here, as wrappers and coverage tools do."""
    script = sys._getframe()
    while script.f_back and script.f_globals.get("__name__") != "__main__":
        script = script.f_back
    return script.f_back is not None or atexit._ncallbacks() > 0


def run_mirror() -> int:
    """The installed command `mirror-bot`."""
    return OwnProcess().ends_with(load("mirror").main())


def run_cost() -> int:
    """The installed command `mirror-cost`."""
    return OwnProcess().ends_with(load("cost").main())
