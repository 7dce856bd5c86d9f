"""The import paths of 0.9.1, such as `mirrorbot.errors`. Each gives the very module that has taken its place."""

import sys
from functools import partial
from types import MappingProxyType, ModuleType

from mirrorbot.hints import Any
from mirrorbot.toplevel import PRIVATE_NAME, imported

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
# The same for the layers' files. A name that starts with a dot is within that layer.
IN_LAYERS = MappingProxyType(
    {
        **{
            f"api_cost.{name}": f".{job}.{name}"
            for job, names in (
                ("reading", ("sources", "template", "transcripts", "workload")),
                ("searching", ("candidates", "optimizer", "search", "sections")),
                ("proving", ("answers", "catalog", "costs", "evidence", "meter", "stats")),
                ("reporting", ("output", "report")),
            )
            for name in names
        },
        "api_cost.desk": ".slot",
        "api_cost.lab": ".proving.evaluator",
        "api_cost.parallel": "mirrorbot.model.parallel",
        "steer.keyboard": "mirrorbot.ui.keyboard",
    }
)
# For an old module's names that are not in its successor: where each is now, or what it is called there.
MOVED = MappingProxyType(
    {
        "asking.Asking": "gate.proposal.Proposal",
        "context.Parts": "gate.parts.Parts",
        "desk.Desk": "Slot",
        "items.from_reply": "gate.preparing.from_reply",
        "items.from_table": "gate.preparing.from_table",
        "items.make_pending": "gate.preparing.make_pending",
        "items.require_still_true": "gate.rechecking.require_still_true",
        "lab.Lab": "Evaluator",
        "running.conclude": "gate.recording.conclude",
        "running.loggable_arguments": "gate.recording.loggable_arguments",
        "running.pose_fields": "gate.recording.pose_fields",
        "running.settle": "gate.resolving.settle",
        "settings.SHORTEST_SECRET": "data.keys.SHORTEST_SECRET",
    }
)


def spec_of(name: str) -> Any:
    return imported("importlib.machinery").ModuleSpec(name, _Loader()) if _successor(name) else None


class _Loader:
    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        old = placeholder.__name__
        module = sys.modules[old] = imported(_successor(old))
        vars(module)["__getattr__"] = partial(_moved, old.rpartition(".")[2], module)


def _successor(name: str) -> str:
    package, _, old = name.rpartition(".")
    if package == "mirrorbot" and old in MODULES:
        return f"mirrorbot.{MODULES[old]}"
    new = IN_LAYERS.get(name.removeprefix(f"{PRIVATE_NAME}.").removeprefix("layers."), "")
    return package + new if new.startswith(".") else new


def _moved(old_module: str, successor: ModuleType, name: str) -> Any:
    if f"{old_module}.{name}" not in MOVED:
        raise AttributeError(f"module {successor.__name__!r} has no attribute {name!r}")
    module, _, new_name = MOVED[f"{old_module}.{name}"].rpartition(".")
    return getattr(imported(f"mirrorbot.{module}") if module else successor, new_name)
