"""The pending item: how a command becomes one, and when it can no longer be approved."""

import time

from mirrorbot import Json, commands, ids, strictjson
from mirrorbot.context import Context
from mirrorbot.errors import Broken, GateClosed, Refused
from mirrorbot.released import LAYERS
from mirrorbot.running import loggable_arguments
from mirrorbot.text import escape, show

_NEWEST_LAYER = "mirror.newest_layer"


def from_table(s: Context, command: Json) -> Json:
    commands.validate(command, s.table)
    _check(s, command)
    steps = [dict(command)] if command["cmd"] in commands.PRIMITIVES else []
    extra = strictjson.copy(dict(s.table[command["cmd"]].item))
    return _held(s, {"command": command, "steps": steps, **extra})


def from_reply(s: Context, command: Json) -> Json:
    """As `from_table`, but a layer may claim a name that is not in the table, and define it."""
    in_table = commands.name_of(command) in s.table
    claimed = None if in_table else s.call("parse_name", dict(command))
    if claimed is None:
        return from_table(s, command)
    _check(s, command)
    defined = s.call("define", claimed)
    if defined is None:
        raise Refused(f"no active layer can define {escape(claimed)}")
    return _held(s, {"command": {"cmd": claimed}, "steps": [], "new": True, **defined})


def _check(s: Context, command: Json) -> None:
    if s.settings.keys.are_in(command):  # masked, it would no longer be the command that was given
        raise Refused("the command holds your API key, which is never saved or passed on; take it out")
    reason = s.call("check", strictjson.copy(command))
    if reason is not None:
        raise Refused(reason)


def _held(s: Context, item: Json) -> Json:
    item.setdefault("text", commands.describe(item["command"]))
    s.item, proposed = item, strictjson.copy(item)
    s.item = s.call("hold", item)
    fixed = ("command", "steps") if proposed["command"]["cmd"] in commands.PRIMITIVES else ("command",)
    if any(s.item.get(key) != proposed[key] for key in fixed):
        raise Broken("a layer's hold hook changed the command; it may only add to an item, or refuse it")
    if not isinstance(s.item.get("text"), str) or not commands.are_primitives(s.item.get("steps")):
        raise Broken('a layer left an item without its "text", or with "steps" that are not primitives')
    return dict(s.item)


def make_pending(s: Context, item: Json, via: str, **log_fields: str) -> str:
    """Give an item its id and save it. Returns the text for the person."""
    s.state["last_id"] = ids.new()
    stamps: Json = {"id": s.state["last_id"], "layers": s.layer_names, "via": via}
    stamps.update({"at": time.time(), _NEWEST_LAYER: s.catalogue.built_in[-1]})
    if _layer_files(s):
        stamps["layer_files"] = _layer_files(s)
    if lifetime := s.settings.seconds("MIRROR_TTL"):
        stamps["expires"] = round(time.time() + lifetime, 3)
    s.state["pending"] = {"id": stamps["id"], **item, **stamps}
    command = item["command"]
    s.log(command["cmd"], **loggable_arguments(command), event="proposed", id=stamps["id"], **log_fields)
    s.commit()
    return "\n".join([f"pending {stamps['id']}: {item['text']}", *s.told])


def already_pending(item: Json) -> GateClosed:
    return GateClosed(f"{item['id']} is already pending; approve or deny it first")


def require_still_true(s: Context, item: Json, spent: ids.Spent) -> None:
    """Refuse to run an item if anything that it was shown under has changed."""
    if reason := why_spent(item, spent) or _other_layers(s, item) or s.call("recheck", item):
        raise GateClosed(f"{item['id']} cannot be approved: {reason}; deny it and propose again")


def why_spent(item: Json, spent: ids.Spent) -> str | None:
    if spent.has(item["id"], ids.RAN):
        return "it already ran or was started, and an earlier state.json has brought it back"
    return "it has expired (MIRROR_TTL), or the clock was set back" if spent.has_expired(item) else None


def _other_layers(s: Context, item: Json) -> str | None:
    then, now = item["layers"], s.layer_names
    gained = s.catalogue.gained_since(item.get(_NEWEST_LAYER, LAYERS[-1]))
    changes = [f"{name} is now off" for name in then if name not in now]
    changes += [f"{name} is now on" for name in now if name not in (*then, *gained)]
    if not changes and item.get("layer_files", []) != _layer_files(s):
        changes = [f"their files were {show(item.get('layer_files'))}"]
    return f"it was proposed under other layers ({', '.join(changes)})" if changes else None


def _layer_files(s: Context) -> list[str]:
    return sorted(layer.path for layer in s.layers if layer.path)
