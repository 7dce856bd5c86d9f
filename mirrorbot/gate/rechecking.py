"""Whether what was shown still holds: for the item as a whole, and for each call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mirrorbot.data.text import escape, show
from mirrorbot.gate import wording
from mirrorbot.gate.items import POSE, PRIVATE, Call, Item
from mirrorbot.gate.operation import Operation
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import GateClosed, MirrorError, Refused
from mirrorbot.lib.types import Json
from mirrorbot.plugin import commands, hooks, released
from mirrorbot.robot.pose import Pose
from mirrorbot.store import history, ids

PROPOSE_AGAIN = "deny it and propose again"
_NEWEST_LAYER = "mirror.newest_layer"


def layer_stamps(s: Operation) -> Json:
    """What an item notes of the layers that it is shown under."""
    files = {"layer_files": _layer_files(s)} if _layer_files(s) else {}
    return {"layers": s.layer_names, **files, _NEWEST_LAYER: s.parts.catalogue.built_in[-1]}


def require_still_true(s: Operation, record: Json, to_run: Sequence[Call] | None = None) -> None:
    """Refuse to start an item if anything that it was shown under has changed."""
    item = Item.of(record)
    calls = item.calls if to_run is None else to_run
    reason = why_spent(record, s.store.spent) or _other_layers(s, record)
    if not reason and POSE in record and not record.get("new") and Pose.of(record[POSE]) != s.pose:
        reason = "the robot has moved since it was proposed"
    if reason := reason or (_of_batch(s, item, calls) if item.is_batch else of_call(s, calls[0])):
        advice = "skip that too, approve all of it, or deny it" if len(calls) < len(item.calls) else PROPOSE_AGAIN
        raise GateClosed(f"{item.id} cannot be approved: {reason}; {advice}")


def why_spent(record: Json, spent: ids.Spent) -> str | None:
    if spent.has(record["id"], ids.RAN):
        return "it already ran or was started, and an earlier state.json has brought it back"
    if history.STORED in record:
        return "its file in history/ is gone or has been changed"
    return "it has expired (MIRROR_TTL), or the clock was set back" if spent.has_expired(record) else None


def of_call(s: Operation, call: Call) -> str | None:
    """With the call in `s.item`: its command's own recheck, then the hooks'."""
    return _of_command(s, call) or s.call("recheck", s.item)


class UsersLimits:
    """Asks a user's hooks again before each call. They may count what has run, and at the proposal none of it had."""

    def __init__(self, s: Operation, item: Item) -> None:
        self._layers = [layer for layer in s.layers if layer.path and {"check", "hold"} & layer.handlers.keys()]
        self._may_change_the_table = any(layer.path for layer in hooks.having(s, "commands"))
        # A hook that now objects to what it let through counts proposals or asks the model. Its first answer stands.
        with s.looking_ahead():
            for call in item.calls if self._layers else ():
                s.item = as_hooks_see(item, call)
                self._layers = [layer for layer in self._layers if _still_agrees(s, layer, call)]
                s.advance(call.steps)

    def objection(self, s: Operation, call: Call) -> str | None:
        if self._may_change_the_table:
            with _leaving_no_trace(s):
                if call.name not in s.new_table():
                    return f"{escape(call.name)} is no longer a command"
        return _objection(s, call, self._layers)


def _still_agrees(s: Operation, layer: hooks.Layer, call: Call) -> bool:
    try:
        return _objection(s, call, [layer]) is None
    except MirrorError:
        return False


def as_hooks_see(item: Item, call: Call) -> Json:
    """A call in the form of an item, which is all that a hook written for lone commands knows."""
    if not item.is_batch:
        return item.record
    shared = {key: value for key, value in item.record.items() if key != "calls" and not key.startswith(PRIVATE)}
    return {**shared, **strictjson.copy({**call.held, "command": call.command}), "text": wording.of_call(call.preview)}


def command_of(s: Operation, call: Call) -> commands.Command | None:
    """The entry whose functions recheck and run a call. If it can, it is found without starting any server."""
    if not call.owner:
        return None
    layer = next((layer for layer in s.layers if layer.name == call.owner), None)
    if layer and not layer.path:
        behaviour: commands.Command = layer.module.BEHAVIOUR
        return behaviour
    if call.owner == commands.CORE:
        from mirrorbot.gate.more import MORE

        return MORE
    own = layer.commands if layer else s.parts.own_commands
    entry = own.get(call.name) or (s.table.get(call.name) if layer else None)
    if entry is None:
        where = "" if layer else ", but of the program that proposed it"
        raise GateClosed(f"{escape(call.name)} is no command here{where}; approve it there, or deny it")
    return entry


def _of_command(s: Operation, call: Call) -> str | None:
    entry = command_of(s, call)
    return s.call_command(call.owner, entry.recheck, call.command) if entry and entry.recheck else None


def _of_batch(s: Operation, item: Item, calls: Sequence[Call]) -> str | None:
    """A struck-out call changes where the later ones start, so those meet `check` and `hold` again."""
    some_are_struck = len(calls) < len(item.calls)
    s.item = whole = {**item.record, "steps": [step for call in calls for step in call.steps]}
    if reason := s.call("recheck", whole):
        return str(reason)
    with s.looking_ahead():
        for call in calls:
            s.item = as_hooks_see(item, call)
            if reason := _of_command(s, call) or (some_are_struck and _objection(s, call, s.layers)):
                return f"call {call.number}: {reason}"
            s.advance(call.steps)
    return _objection(s, None, s.layers) if some_are_struck else None


def _objection(s: Operation, call: Call | None, layers: Sequence[hooks.Layer]) -> str | None:
    """From `check`, for a call, and from `hold`. Only the answers count, not what the hooks change."""
    asked = [(layer, hook) for hook in ("check", "hold") for layer in layers if hook in layer.handlers]
    if not asked:
        return None
    with _leaving_no_trace(s):
        for layer, hook in asked:
            try:
                if hook == "hold":
                    s.item = hooks.answer_of(s, layer, hook, (s.item,))
                elif call and (reason := hooks.answer_of(s, layer, hook, (strictjson.copy(call.command),))):
                    return str(reason)
            except Refused as error:
                return str(error)
    return None


@contextmanager
def _leaving_no_trace(s: Operation) -> Iterator[None]:
    state, item, progress = s.state, s.item, s.progress()
    s.state, s.item = strictjson.copy(state), strictjson.copy(item)
    try:
        yield
    finally:
        s.state, s.item = state, item
        s.go_back_to(progress)


def _other_layers(s: Operation, record: Json) -> str | None:
    then, now = record["layers"], s.layer_names
    gained = s.parts.catalogue.gained_since(record.get(_NEWEST_LAYER, released.LAYERS[-1]))
    changes = [f"{name} is now off" for name in then if name not in now]
    changes += [f"{name} is now on" for name in now if name not in (*then, *gained)]
    if not changes and record.get("layer_files", []) != _layer_files(s):
        changes = [f"their files were {show(record.get('layer_files'))}"]
    return f"it was proposed under other layers ({', '.join(changes)})" if changes else None


def _layer_files(s: Operation) -> list[str]:
    return sorted(layer.path for layer in s.layers if layer.path)
