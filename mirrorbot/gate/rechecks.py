"""Check that what the person was shown still holds: before an item starts, and before each call of a batch."""

from collections.abc import Sequence

from mirrorbot.data.text import escape, show
from mirrorbot.gate.context import Context
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import GateClosed, MirrorError, Refused
from mirrorbot.lib.types import Json
from mirrorbot.plugin import hooks, loader, wording
from mirrorbot.plugin.hooks import Layer
from mirrorbot.store.records import BY_A_PROGRAM, PRIVATE, Call, Item

PROPOSE_AGAIN = "deny it and propose again"


def as_hooks_see(item: Item, call: Call) -> Json:
    """Return a call in the form of an item's record, since hooks written for single commands expect that form."""
    if not item.is_batch:
        return item.record
    shared = {key: value for key, value in item.record.items() if key != "calls" and not key.startswith(PRIVATE)}
    return {
        **shared,
        **strictjson.copy({**call.record, "command": call.command}),
        "text": wording.of_call(call.preview),
    }


def require_approvable(s: Context, item: Item, calls: Sequence[Call]) -> None:
    """Refuse to start an item if anything has changed since it was shown. `calls` are those that would run."""
    reason = s.history.why_spent(item) or _changed_layers(s, item)
    if not reason:
        reason = _recheck_batch(s, item, calls) if item.is_batch else recheck(s, calls[0])
    if not reason:
        return
    remedy = "skip that too, approve all of it, or deny it" if len(calls) < len(item.calls) else PROPOSE_AGAIN
    if item.origin.by == BY_A_PROGRAM and reason.startswith("call "):
        remedy = f"strike {reason.partition(':')[0]} out to apply the rest, or deny it all"
    raise GateClosed(f"{item.id} cannot be approved: {reason}", remedy)


def recheck(s: Context, call: Call) -> str | None:
    """Return why the call in `s.item` can no longer run, or None. Its command is asked first, then the hooks."""
    return _recheck_command(s, call) or s.call("recheck", s.item)


class Limits:
    """Checks each call again with the layers that count calls, since no call had run when they first saw it."""

    def __init__(self, s: Context, item: Item) -> None:
        counting = [layer for layer in s.layers if layer.counts_calls]
        self._layers = [layer for layer in counting if {"check", "hold"} & layer.handlers.keys()]
        self._may_change_the_table = any(hooks.having(counting, "commands")) and item.origin.by != BY_A_PROGRAM
        # Some hooks cannot be asked twice, because they count proposals or ask the model. Such a hook now refuses a
        # call that it has just accepted, so a trial run finds it, and it is left out.
        with s.rehearsing():
            for call in item.calls if self._layers else ():
                s.item = as_hooks_see(item, call)
                self._layers = [layer for layer in self._layers if _still_agrees(s, layer, call)]
                s.world.pretend(call.steps)

    def objection(self, s: Context, call: Call) -> str | None:
        """Return why the call in `s.item` may not run now, or None."""
        if self._may_change_the_table:
            with s.leaving_no_trace():
                if call.name not in s.new_table():
                    return f"{escape(call.name)} is no longer a command"
        return _objection(s, call, self._layers)


def _still_agrees(s: Context, layer: Layer, call: Call) -> bool:
    try:
        return _objection(s, call, [layer]) is None
    except MirrorError:
        return False


def _recheck_command(s: Context, call: Call) -> str | None:
    entry = s.command_for(call)
    return s.call_command(call.layer, entry.recheck, call.command) if entry and entry.recheck else None


def _recheck_batch(s: Context, item: Item, calls: Sequence[Call]) -> str | None:
    """Return why a batch can no longer run, or None.

    Striking out a call changes where the later ones start, so in that case they go through `check` and `hold` again.
    """
    some_are_struck = len(calls) < len(item.calls)
    s.item = {**item.record, "steps": [step for call in calls for step in call.steps]}
    if reason := s.call("recheck", s.item):
        return str(reason)
    with s.rehearsing():
        for call in calls:
            s.item = as_hooks_see(item, call)
            if reason := _recheck_command(s, call) or (some_are_struck and _objection(s, call, s.layers)):
                return f"call {call.number}: {reason}"
            s.world.pretend(call.steps)
    return _objection(s, None, s.layers) if some_are_struck else None


def _objection(s: Context, call: Call | None, layers: Sequence[Layer]) -> str | None:
    """Ask `check`, if there is a call, and `hold`. Only their answers count, not what they change."""
    asked = [(layer, hook) for hook in ("check", "hold") for layer in hooks.having(layers, hook)]
    if not asked:
        return None
    with s.leaving_no_trace():
        for layer, hook in asked:
            try:
                if hook == "hold":
                    s.item = layer.ask(hook, s, s.item)
                elif call and (reason := layer.ask(hook, s, strictjson.copy(call.command))):
                    return str(reason)
            except Refused as error:
                return str(error)
    return None


def _changed_layers(s: Context, item: Item) -> str | None:
    """Describe how the layers have changed since the proposal, or return None.

    Under `all`, the built-in layers that an upgrade has added do not count as a change.
    """
    then, now, built_in = item.record["layers"], s.layer_names, s.home.built_in
    is_older = loader.wants_all(s.settings) and item.origin.newest_layer in built_in
    gained = built_in[built_in.index(item.origin.newest_layer) + 1 :] if is_older else ()
    changes = [f"{name} is now off" for name in then if name not in now]
    changes += [f"{name} is now on" for name in now if name not in (*then, *gained)]
    if not changes and item.record.get("layer_files", []) != layer_files_of(s):
        changes = [f"their files were {show(item.record.get('layer_files'))}"]
    return f"it was proposed under other layers ({', '.join(changes)})" if changes else None


def layer_files_of(s: Context) -> list[str]:
    return sorted(layer.path for layer in s.layers if layer.path)
