"""How a command becomes the pending item: it is validated, checked, previewed and held, call by call."""

import time

from mirrorbot.data.text import escape, escape_lines
from mirrorbot.gate import items, rechecking, wording
from mirrorbot.gate.items import AGENT, POSE, TOLD, Call, Item
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.recording import log_item
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import Broken, Refused
from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json
from mirrorbot.plugin import commands
from mirrorbot.plugin.commands import ACTS, CHANGES, Command, Preview
from mirrorbot.robot.pose import are_primitives
from mirrorbot.store import ids

MAX_CALLS = 10_000


class CallRefused(Refused):
    def __init__(self, number: int, whole: str, reason: str) -> None:
        super().__init__(f"call {number} of the {escape(whole)}: {reason}")
        self.number, self.reason = number, reason


def from_reply(s: Operation, command: Json) -> Json:
    """As `from_table`, but a layer may claim a name that is not in the table, and define it."""
    in_table = commands.name_of(command) in s.table
    claimed = None if in_table else s.call("parse_name", dict(command))
    if claimed is None:
        return from_table(s, command)
    _require_no_key(s, command)
    _check(s, command)
    defined = s.call("define", claimed)
    if defined is None:
        raise Refused(f"no active layer can define {escape(claimed)}")
    call = _held_call(
        s, 1, Command("", kind=commands.FUNCTION), {"command": {"cmd": claimed}, "steps": [], "new": True, **defined}
    )
    return items.record_of(call.held, [call], is_batch=False)


def from_table(s: Operation, command: Json) -> Json:
    commands.validate(command, s.table)
    _require_no_key(s, command)
    entry = s.table[command["cmd"]]
    if entry.expand:
        return _batch(s, command, s.call_command(entry.owner, entry.expand, command))
    call = _call(s, 1, command)
    return items.record_of(call.held, [call], is_batch=False)


def make_pending(s: Operation, item: Json, via: str, **log_fields: str) -> str:
    """Give an item its id and save it. Returns the text for the person."""
    record = s.state["pending"] = stamped(s, item, via)
    s.state["last_id"] = record["id"]
    log_item(s, Item.of(record), "proposed", **log_fields)
    s.commit()
    notify(s, record)
    return "\n".join([f"pending {record['id']}: {item['text']}", *dict.fromkeys(s.told)])


def stamped(s: Operation, item: Json, via: str) -> Json:
    stamps = {"id": ids.new(), "via": via, "at": time.time(), **rechecking.layer_stamps(s)}
    if lifetime := s.settings.seconds("MIRROR_TTL"):
        stamps["expires"] = round(time.time() + lifetime, 3)
    told = {TOLD: list(dict.fromkeys(s.told))} if s.told else {}
    if s.settings.agent != MAIN:
        stamps[AGENT] = {"name": s.settings.agent, "for": s.state["task"].get("from", []) if s.task else []}
    if item["steps"]:
        stamps[POSE] = s.pose.as_json()
    return {"id": stamps["id"], **item, **stamps, **told}


def notify(s: Operation, record: Json) -> None:
    if s.settings.get("MIRROR_NOTIFY"):
        from mirrorbot.lib import notifying

        source = f" from {asker}" if (asker := items.source_of(record).get("from")) else ""
        notifying.notify(s.settings, f"pending {record['id']}{source}: {Item.of(record).headline}", s.warn)


def _batch(s: Operation, command: Json, members: list[Json]) -> Json:
    if not 0 < len(members) <= MAX_CALLS:
        raise Refused(f"an item holds 1 to {MAX_CALLS} calls, not {len(members)}")
    calls: list[Call] = []
    with s.looking_ahead():
        for number, member in enumerate(members, 1):
            try:
                _require_member(s, member, is_last=number == len(members))
                call = _call(s, number, member)
            except Refused as error:
                raise CallRefused(number, command["cmd"], str(error)) from None
            calls.append(call._replace(held={key: call.held[key] for key in call.held.keys() - {"command", "text"}}))
            s.advance(call.steps)
    whose = "your" if s.by_person else "the model's"
    why = f"why, in {whose} words: {escape(str(command['why']))}" if command.get("why") else ""
    steps = [step for call in calls for step in call.steps]
    whole = _hold(
        s,
        {
            "command": command,
            "steps": steps,
            "text": wording.of_batch(calls, [s.table[call.name].noun for call in calls], why),
        },
        ("command", "steps"),
    )
    whole.pop(commands.ACTS_OUTSIDE, None)
    return items.record_of(whole, calls, is_batch=True)


def _require_member(s: Operation, command: Json, is_last: bool) -> None:
    name = commands.name_of(command)
    if name in s.table and (s.table[name].expand or s.table[name].item.get("new")):
        raise Refused(f"{escape(name)} cannot be inside a batch; list its calls instead")
    commands.validate(command, s.table)
    if s.table[name].kind in (commands.LAST, commands.SUCCESS) and not is_last:
        raise Refused(f"{escape(name)} may only be the last call")


def _call(s: Operation, number: int, command: Json) -> Call:
    entry = s.table[command["cmd"]]
    _check(s, command)
    steps = [dict(command)] if command["cmd"] in commands.PRIMITIVES else []
    return _held_call(s, number, entry, {"command": command, "steps": steps, **strictjson.copy(dict(entry.item))})


def _held_call(s: Operation, number: int, entry: Command, record: Json) -> Call:
    s.item, command = record, record["command"]
    preview = _preview(s, entry, record)
    text = record.setdefault("text", wording.of_call(preview))
    held = _hold(s, record, ("command", "steps") if command["cmd"] in commands.PRIMITIVES else ("command",))
    if held["text"] != text or not entry.preview:
        preview = wording.as_preview(held["text"], preview)
    # A user's `step` hook may drive a real motor, and a layer may know that this call reaches the outside.
    has_motor = any(layer.path and "step" in layer.handlers for layer in s.layers)
    if held.pop(commands.ACTS_OUTSIDE, False) or (has_motor and held["steps"] and not held.get("new")):
        preview = preview._replace(effect=ACTS)
    return Call(number, command, preview, entry.owner or items.released_owner(dict(entry.item)), entry.kind, held)


def _preview(s: Operation, entry: Command, record: Json) -> Preview:
    command = record["command"]
    if entry.preview is None:
        return Preview(commands.describe(command), effect=CHANGES if record["steps"] else ACTS)
    made = s.call_command(entry.owner, entry.preview, strictjson.copy(command))
    is_sound = isinstance(made, Preview) and all(isinstance(part, str) for part in made)
    if not is_sound or made.effect not in commands.EFFECTS or made.format not in ("text", "diff"):
        raise Broken(
            f"the preview of {escape(command['cmd'])} must be a mirrorbot.Preview, with a known effect and format"
        )
    return Preview(escape(made.title), escape_lines(made.body), made.format, made.effect)


def _require_no_key(s: Operation, command: Json) -> None:
    if s.settings.keys.are_in(command):  # masked, it would no longer be the command that was given
        raise Refused("the command holds your API key, which is never saved or passed on; take it out")


def _check(s: Operation, command: Json) -> None:
    reason = s.call("check", strictjson.copy(command))
    if reason is not None:
        raise Refused(reason)


def _hold(s: Operation, record: Json, fixed: tuple[str, ...]) -> Json:
    s.item, proposed = record, strictjson.copy({key: record[key] for key in fixed})
    s.item = s.call("hold", record)
    if any(s.item.get(key) != proposed[key] for key in fixed):
        raise Broken("a layer's hold hook changed the command; it may only add to an item, or refuse it")
    if not isinstance(s.item.get("text"), str) or not are_primitives(s.item.get("steps")):
        raise Broken('a layer left an item without its "text", or with "steps" that are not primitives')
    return dict(s.item)
