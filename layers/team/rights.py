"""A worker has no more rights than its parent had, even if it is run later, by a process with other settings."""

from mirrorbot import BadInput, Json, Remedy
from mirrorbot.data.text import escape
from mirrorbot.plugin.commands import FUNCTION, Table
from mirrorbot.plugin.context import Context, Proposing

_ALWAYS_ALLOWED = ("remember", "forget", "wait", "more")


def for_a_worker(s: Proposing) -> Json:
    return {"commands": [name for name in s.table if not _lacks(s, name)], **_rights_from_settings(s)}


def narrowed(table: Table, s: Context) -> Table:
    return {name: entry for name, entry in table.items() if entry.kind == FUNCTION or not _lacks(s, name)}


def objection(s: Proposing, name: str) -> str | None:
    """Return why a worker may not use a command.

    This covers a user's own commands, which are added after `narrowed` has run. A function counts as a move.
    """
    if _inherited(s) and _lacks(s, "forward" if name not in s.table or s.table[name].kind == FUNCTION else name):
        return f"{escape(name)} is not yours to use, since the agent that gave you the task lacks it"
    return None


def require_for_a_model_call(s: Context) -> None:
    if s.current_task and s.current_task.parents and not s.task:
        raise BadInput(f"the task of {s.agent.name} is over", Remedy("follow up with `say --reopen TEXT`", "task"))
    if reason := wider_setting(s):
        raise BadInput(reason, "run it with its parent's settings, or stop its task")


def wider_setting(s: Context) -> str | None:
    if not (then := _inherited(s)):
        return None
    now = _rights_from_settings(s)
    wider = [name for name, entries in now["allowed"].items() if set(entries) - set(then["allowed"].get(name, ()))]
    if set(then["layer_files"]) - set(now["layer_files"]):  # a layer that is now missing may have set limits
        wider.append("MIRROR_LAYERS")
    return f"{s.agent.name} would have more rights than its parent, whose {wider[0]} was another" if wider else None


def _inherited(s: Context) -> Json | None:
    """The parent's rights, while a delegated task is open."""
    return s.current_task.delegation.get("rights") if s.current_task and s.task else None


def _lacks(s: Context, name: str) -> bool:
    inherited = _inherited(s)
    return bool(inherited and name not in (*inherited["commands"], *_ALWAYS_ALLOWED))


def _rights_from_settings(s: Context) -> Json:
    allowed = {name: entries for rights in s.call("rights", s.settings) for name, entries in rights.items()}
    return s.settings.keys.scrub({"allowed": allowed, "layer_files": [layer.path for layer in s.layers if layer.path]})
