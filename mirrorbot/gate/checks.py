"""Turn a command into a pending item: validate it, check it, preview it, and save it."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

from mirrorbot.data.text import clip, escape, escape_lines
from mirrorbot.gate.context import Context
from mirrorbot.gate.operation import Write
from mirrorbot.gate.rechecks import as_hooks_see, layer_files_of
from mirrorbot.lib import notify, strictjson
from mirrorbot.lib.errors import Broken, GateClosed, MirrorError, Refused
from mirrorbot.lib.types import Json
from mirrorbot.model import transcript
from mirrorbot.plugin import command_schemas, commands, hooks, wording
from mirrorbot.plugin.commands import ACTS, CallRefused, Command, Draft, FollowUp, Preview, Result, Table
from mirrorbot.store import ids, pruning
from mirrorbot.store.records import BY_A_PROGRAM, OBSTACLE, Call, Item, Kind, Task, origin_of
from mirrorbot.store.transaction import Transaction, item_folder


class Candidate(NamedTuple):
    """A command that has passed its checks, and has no ID yet."""

    record: Json
    calls: tuple[Call, ...]
    is_batch: bool = False


def require_valid_settings(s: Context) -> None:
    """Raise for a bad setting. `deny` and `status` do not call this, so that a bad one cannot block them."""
    s.settings.seconds("MIRROR_TTL")
    s.settings.switch("MIRROR_ROBOT")
    transcript.limit_in(s.settings)
    pruning.limit_in(s.settings)


def has_transcript(s: Context) -> bool:
    """Return whether the model gets a transcript. With no task and only the robot, the state is all that it needs."""
    has_other_work = any(entry.offered and not entry.is_robots for entry in s.table.values())
    return bool(s.task or s.settings.get("MIRROR_GOAL") or has_other_work)


def begin_unnamed_task(s: Context) -> None:
    """Start a task with no text, since a transcript must belong to a task even if the person has given none."""
    s.switch_task(Task(ids.new(), s.agent.name, None, time.time(), subject=s.subject_for(None)))


def candidate_of_reply(s: Context, command: Json) -> Candidate:
    """Like `candidate_of`, but a layer may claim a name that is not in the table, and define it."""
    claimed = None if command_schemas.name_of(command) in s.table else s.call("parse_name", dict(command))
    if claimed is None:
        return candidate_of(s, command)
    _require_no_key(s, command)
    _check(s, command)
    defined = s.call("define", claimed)
    if defined is None:
        raise Refused(f"no active layer can define {escape(claimed)}")
    record = {"command": {"cmd": claimed}, "steps": [], "new": True, **defined}
    call = _held_call(s, 1, Command("", kind=commands.FUNCTION), record)
    return Candidate(call.record, (call,))


def with_why(candidate: Candidate, why: str) -> Candidate:
    """Add the explanation that came with a model's native calls."""
    if not why:
        return candidate
    record = {**candidate.record, "why": why}
    if not (candidate.is_batch and "why" in record["command"]):  # such a batch shows its own explanation already
        record["text"] += f"\n{wording.of_why(why, by_person=False)}"
    return candidate._replace(record=record)


def candidate_of(s: Context, command: Json) -> Candidate:
    """Validate, check, preview and hold a command, call by call."""
    command_schemas.validate(command, s.table)
    _require_no_key(s, command)
    entry = s.table[command["cmd"]]
    if entry.expand:
        return _batch(s, s.table, command, _calls_of(s, s.table, command))
    call = _call(s, entry, 1, command)
    return Candidate(call.record, (call,))


def follow_up_item(s: Context, follow_up: FollowUp, earlier: Item | None, closing: Call | None = None) -> Item:
    """Build the item that `earlier` leaves pending. The `closing` call, already checked, goes at its end."""
    assert follow_up.command
    calls = _calls_of(s, follow_up.table, follow_up.command, keeps_refused=True)
    if closing:
        calls.append(replace(closing, number=len(calls) + 1))
    candidate = _batch(s, follow_up.table, follow_up.command, calls)
    if not earlier:
        return item_of(s, candidate, s.home.via, BY_A_PROGRAM)
    inherited = {"caller": earlier.origin.caller, "stands_alone": earlier.origin.stands_alone}
    item = item_of(s, candidate, earlier.origin.via if earlier.owner else s.home.via, BY_A_PROGRAM, **inherited)
    return replace(item, owner=earlier.owner)


def item_of(s: Context, candidate: Candidate, via: str, by: str = "", **origin: Any) -> Item:
    """Make an item of a candidate: give it an ID, and record who proposed it, when, and under which layers."""
    id, now, task = ids.new(), time.time(), s.current_task
    stamps = {"id": id, "via": via, "at": now, "layers": list(s.layer_names)}
    if layer_files := layer_files_of(s):
        stamps["layer_files"] = layer_files
    if lifetime := s.settings.seconds("MIRROR_TTL"):
        stamps["expires"] = round(now + lifetime, 3)
    if by := by or ("caller" if s.caller else "person" if s.by_person else ""):
        stamps["by"] = by
    record = {"id": id, **candidate.record, **stamps}
    if not isinstance(record.get("expires", 0), int | float):
        raise Broken('nothing was saved: a layer gave "expires" an impossible value')
    calls = candidate.calls if candidate.is_batch else (replace(candidate.calls[0], record=record),)
    origin.update(
        parents=task.parents if task and s.task else [],
        newest_layer=s.home.built_in[-1] if s.home.built_in else "",
        told=list(dict.fromkeys(s.told)),
    )
    return Item(
        id,
        s.agent.name,
        s.task_id or None,
        now,
        origin_of(record, calls, candidate.is_batch, **origin),
        record=record,
        calls=calls,
        is_batch=candidate.is_batch,
        folder=item_folder(s.store.home, s.agent, id, now),
    )


def make_pending(s: Context, item: Item, also: Write | None = None, **log_fields: str) -> str:
    """Save the agent's next item, and return the text for the person."""
    task = s.current_task

    def add(tx: Transaction) -> None:
        # A parent can stop or assign a task without this agent's lock, so check the task again here.
        agent = tx.agent(s.agent.name) or s.agent
        stored = tx.task(agent.task)
        if (stored and (stored.id, stored.status)) != (task and (task.id, task.status)):
            raise GateClosed("the task changed meanwhile, so the command is dropped")
        for other in tx.open_items():
            if other.agent == item.agent and not (other.owner or other.origin.is_aside):
                raise other.already_pending()
        add_pending(tx, item, **log_fields)
        if also:
            also(tx)

    s.on_commit(add)
    s.commit()
    announce(s, item)
    return "\n".join([as_pending(item), *dict.fromkeys(s.told_with_remedies())])


def add_pending(tx: Transaction, item: Item, **log_fields: str) -> None:
    tx.add_item(item)
    if not item.owner:
        tx.update_agent(item.agent, last_proposed=item.id)
        tx.log(item.agent, {**item.origin.log_fields, "event": "proposed", "id": item.id, **log_fields})


def as_pending(item: Item) -> str:
    return f"pending {item.id}: {item.record['text']}"


def offer(s: Context, command: Json, old: Item | None, paid_by: Any = None) -> str:
    """Make a person's own command pending, replacing the `old` item if there is one."""
    require_valid_settings(s)
    s.by_person = True
    if paid_by:
        s.scratches = paid_by.context.scratches
    if s.agent.in_team and not s.current_task and has_transcript(s):
        begin_unnamed_task(s)
    try:
        candidate = candidate_of(s, command)
    except Refused as error:
        with s.on_latest_state():  # so that nothing else is saved
            record_refusal(s, command, error)
            s.commit()
        raise
    if old:
        s.on_commit(lambda tx: tx.discard(old, "replaced", None, **s.signature()))
    item = item_of(s, candidate, s.home.via, stands_alone=s.table[command["cmd"]].stands_alone)
    return make_pending(s, item, None, by="person", **({"replaces": old.id} if old else {}))


def announce(s: Context, item: Item) -> None:
    """Tell MIRROR_NOTIFY that an item is pending, unless a draft will run it without a decision."""
    if s.settings.get("MIRROR_NOTIFY") and draft_that_covers(s, item):
        return
    source = f" from {asker}" if (asker := item.source.get("from")) else ""
    notify.send(s.settings, f"pending {item.id}{source}: {item.headline}", s.warn)


def record_refusal(
    s: Context, command: object, error: MirrorError, shown: Json | None = None, bulk: Json | None = None, **more: str
) -> None:
    """Log a refused command. `shown` and `bulk` go into its event, if the page or the model should see it too."""
    name = command.get("cmd") if isinstance(command, dict) else None
    line = {"cmd": clip(name, 64) if isinstance(name, str) and name else "-", "event": "refused"}
    if s.by_person:
        line["by"] = "person"
    line.update(reason=str(error), **more)
    task = s.task_id if shown and "reply" in shown else None
    s.on_commit(
        lambda tx: tx.add_event(Kind.REFUSED, s.agent.name, shown or {}, task=task or None, bulk=bulk, line=line)
    )


def _calls_of(s: Context, table: Table, command: Json, keeps_refused: bool = False) -> list[Call]:
    """Expand a batch and check each call. With `keeps_refused`, a refused call stays in it, with an obstacle."""
    entry = table[command["cmd"]]
    assert entry.expand
    members = s.call_command(entry.layer, entry.expand, command)
    if not 0 < len(members) <= entry.max_calls:
        raise Refused(f"an item holds 1 to {entry.max_calls} calls, not {len(members)}")
    calls: list[Call] = []
    with s.rehearsing():
        for number, member in enumerate(members, 1):
            try:
                _require_member(table, member, is_last=number == len(members))
                call = _call(s, table[member["cmd"]], number, member)
            except Refused as error:
                if not keeps_refused:
                    raise CallRefused(number, command["cmd"], error) from None
                call = _refused_call(table[member["cmd"]], number, member, str(error))
            own_keys = {key: value for key, value in call.record.items() if key not in ("command", "text")}
            calls.append(replace(call, record=own_keys))
            s.world.pretend(call.steps)
    return calls


def _refused_call(entry: Command, number: int, command: Json, reason: str) -> Call:
    preview = Preview(wording.with_obstacle(commands.describe(command), escape(reason)), effect=commands.CHANGES)
    return Call(number, command, preview, entry.layer, entry.kind, {"steps": [], OBSTACLE: reason})


def _batch(s: Context, table: Table, command: Json, calls: list[Call]) -> Candidate:
    why = wording.of_why(str(command["why"]), s.by_person) if command.get("why") else ""
    text = wording.of_batch(calls, [table[call.name].noun if call.name in table else "" for call in calls], why)
    record = {"command": command, "steps": [step for call in calls for step in call.steps], "text": text}
    return Candidate(_hold(s, record, ("command", "steps")), tuple(calls), is_batch=True)


def _require_member(table: Table, command: Json, is_last: bool) -> None:
    name = command_schemas.name_of(command)
    if name in table and (table[name].expand or table[name].item.get("new")):
        raise Refused(f"{escape(name)} cannot be inside a batch", "list its calls instead")
    command_schemas.validate(command, table)
    if table[name].kind in commands.CLOSING and not is_last:
        raise Refused(f"{escape(name)} may only be the last call")


def _call(s: Context, entry: Command, number: int, command: Json) -> Call:
    _check(s, command)
    record = {"command": command, "steps": _steps_of(s, entry, command), **strictjson.copy(dict(entry.item))}
    return _held_call(s, number, entry, record)


def _steps_of(s: Context, entry: Command, command: Json) -> list[Json]:
    """A function that only has a move's name, such as one that forwards a mail, takes no steps."""
    return [] if entry.run and entry.kind != commands.MOVE else s.world.steps_of(command)


def _held_call(s: Context, number: int, entry: Command, record: Json) -> Call:
    s.item, command = record, record["command"]
    preview = _preview(s, entry, command)
    text = record.setdefault("text", wording.of_call(preview))
    held = _hold(s, record, ("command", "steps") if _steps_of(s, entry, command) else ("command",))
    if held["text"] != text or not entry.preview:
        preview = wording.as_preview(held["text"], preview)
    effect = s.world.effect_of(held)
    if effect == ACTS or (effect and record["steps"] and not entry.preview):
        preview = preview._replace(effect=effect)
    return Call(number, command, preview, entry.layer, entry.kind, held)


def _preview(s: Context, entry: Command, command: Json) -> Preview:
    if entry.preview is None:
        return Preview(commands.describe(command))
    made = s.call_command(entry.layer, entry.preview, strictjson.copy(command))
    is_valid = isinstance(made, Preview) and all(isinstance(part, str) for part in made)
    if not is_valid or made.effect not in commands.EFFECTS or made.format not in ("text", "diff"):
        name = escape(command["cmd"])
        raise Broken(f"the preview of {name} must be a mirrorbot.Preview, with a known effect and format")
    return Preview(escape(made.title), escape_lines(made.body), made.format, made.effect)


def _require_no_key(s: Context, command: Json) -> None:
    if s.settings.keys.are_in(command):  # masking the key would change the command
        raise Refused("the command holds your API key, which is never saved or passed on", "take it out")


def _check(s: Context, command: Json) -> None:
    reason = s.call("check", strictjson.copy(command))
    if reason is not None:
        raise Refused(reason)


def _hold(s: Context, record: Json, fixed: tuple[str, ...]) -> Json:
    """Pass a record through the `hold` hooks, which must leave its `fixed` keys unchanged."""
    s.item, proposed = record, strictjson.copy({key: record[key] for key in fixed})
    s.item = s.call("hold", record)
    if any(s.item.get(key) != proposed[key] for key in fixed):
        raise Broken("a layer's hold hook changed the command; it may only add to an item, or refuse it")
    if not isinstance(s.item.get("text"), str) or not s.world.are_steps(s.item.get("steps")):
        raise Broken('a layer left an item without its "text", or with "steps" that are not primitives')
    return dict(s.item)


class DryRun:
    """Puts a person's commands through the checks, and saves nothing."""

    def __init__(self, s: Context) -> None:
        s.by_person = True
        self._s = s

    def item(self, command: Json) -> Item:
        """Return the item that the command would become, or raise Refused."""
        return item_of(self._s, candidate_of(self._s, command), self._s.home.via)

    def probe(self, item: Item, call: Call) -> Result | None:
        """Ask the call's command whether it would work. Returns None if that command cannot tell."""
        if not (probe := self._s.table[call.name].probe):
            return None
        self._s.item = as_hooks_see(item, call)
        result: Result = self._s.call_command(call.layer, probe, call.command)
        return result

    def can_probe(self, call: Call) -> bool:
        return self._s.table[call.name].probe is not None


def draft_that_covers(s: Context, item: Item) -> Draft | None:
    """Return the draft under which an item may run without a decision, or None. No other code decides that.

    Only built-in layers are asked. Their commands come straight from them, since other layers can change the table.
    """
    built_in = {layer.name: layer for layer in hooks.having(s.layers, "find_command") if not layer.path}
    draft: Draft | None = hooks.call(list(built_in.values()), "draft", s)
    if not draft or (item.task, item.origin.by, item.owner) != (draft.task, "model", None) or item.record["steps"]:
        return None
    with s.leaving_no_trace():
        for call in item.calls:
            entry = built_in[call.layer].ask("find_command", s, call.name) if call.layer in built_in else None
            s.item = as_hooks_see(item, call)
            if not (entry and entry.confined and s.call_command(call.layer, entry.confined, call.command)):
                return None
    return draft
