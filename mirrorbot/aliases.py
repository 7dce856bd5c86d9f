"""The import paths of 0.9.1, such as `mirrorbot.errors`. Each gives the very module that has taken its place."""

import sys
from functools import partial
from types import MappingProxyType, ModuleType

from mirrorbot.hints import Any
from mirrorbot.toplevel import imported

MODULES = MappingProxyType(
    {
        "api_errors": "model.api_errors",
        "asking": "gate.proposal",
        "budget": "model.budget",
        "child": "process.child",
        "cli": "ui.cli",
        "client": "model.client",
        "commands": "plugin.commands",
        "context": "plugin.context",
        "drawing": "world.drawing",
        "endpoint": "model.endpoint",
        "errors": "data.errors",
        "files": "disk.files",
        "hooks": "plugin.hooks",
        "items": "gate.items",
        "lines": "process.line_reader",
        "loader": "plugin.loader",
        "locks": "disk.locks",
        "logbook": "disk.logbook",
        "prompt": "model.prompt",
        "replies": "model.replies",
        "robot": "world.robot",
        "running": "gate.running",
        "scene": "world.scene",
        "schema": "data.schema",
        "settings": "data.settings",
        "state": "disk.state",
        "store": "disk.store",
        "strictjson": "data.strictjson",
        "summary": "ui.summary",
        "terminal": "ui.terminal",
        "text": "data.text",
        "transport": "model.transport",
        "usage": "model.usage",
        "verbs": "plugin.verbs",
    }
)
# For an old module's names that are not in its successor: where each is now.
MOVED = MappingProxyType(
    {
        "asking.Asking": "gate.proposal.Proposal",
        "context.Parts": "gate.parts.Parts",
        "items.from_reply": "gate.preparing.from_reply",
        "items.from_table": "gate.preparing.from_table",
        "items.make_pending": "gate.preparing.make_pending",
        "items.require_still_true": "gate.rechecking.require_still_true",
        "running.conclude": "gate.recording.conclude",
        "running.loggable_arguments": "gate.recording.loggable_arguments",
        "running.pose_fields": "gate.recording.pose_fields",
        "running.settle": "gate.resolving.settle",
        "settings.SHORTEST_SECRET": "data.keys.SHORTEST_SECRET",
    }
)


class Finder:
    """Python asks this last, so it costs nothing until an old path is imported."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        package, _, old = name.partition(".")
        if package != "mirrorbot" or old not in MODULES:
            return None
        return imported("importlib.machinery").ModuleSpec(name, self)

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        old = placeholder.__name__.partition(".")[2]
        module = sys.modules[placeholder.__name__] = imported(f"mirrorbot.{MODULES[old]}")
        vars(module)["__getattr__"] = partial(_moved, old)


def _moved(old_module: str, name: str) -> Any:
    if f"{old_module}.{name}" not in MOVED:
        raise AttributeError(f"module 'mirrorbot.{old_module}' has no attribute {name!r}")
    module, _, new_name = MOVED[f"{old_module}.{name}"].rpartition(".")
    return getattr(imported(f"mirrorbot.{module}"), new_name)
