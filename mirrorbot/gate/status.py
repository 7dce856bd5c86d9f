"""The status: the gate's own keys, and what the layers add to them."""

from mirrorbot.gate import audit, rechecking
from mirrorbot.gate.items import PRIVATE, Item
from mirrorbot.gate.operation import Operation
from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json
from mirrorbot.plugin import hooks
from mirrorbot.store.state import RESTING


def build(s: Operation, is_running: bool = False, just_run: Item | None = None) -> Json:
    info = {key: value for key, value in with_private_keys(s, is_running).items() if not key.startswith(PRIVATE)}
    if "last" not in info:
        info["last"] = audit.last(s.store.history, s.state, is_running, just_run)
    return s.settings.keys.scrub(info)


def with_private_keys(s: Operation, is_running: bool = False) -> Json:
    pending, started = s.state["pending"], s.state["started"]
    in_flight = started and {
        **Item.of(started["item"]).public(),
        "unit": started["unit"],
        "call": started.get("call", 1),
        **{key: started[key] for key in ("units_made", "units") if key in started},
    }
    why_spent = pending and rechecking.why_spent(pending, s.store.spent)
    info = {
        **s.pose.as_json(),
        "layers": list(s.layer_names),
        "running": in_flight if is_running else None,
        "unknown": None if is_running else in_flight,
        "pending": pending and Item.of(pending).public(),
        **({"notice": f"{pending['id']} can only be denied: {why_spent}"} if why_spent else {}),
        **({"agent": s.settings.agent} if s.settings.agent != MAIN else {}),
        **({"resting": True} if s.state.get(RESTING) else {}),
        **({} if s.robot else {"robot": False}),
    }
    # Newer built-in layers come last and only fill in, so that a user's key of the same name wins.
    for layer in sorted(hooks.having(s, "status"), key=lambda layer: layer.yields_to_users):
        before = dict(info)
        info = hooks.answer_of(s, layer, "status", (info,))
        notices = _both(before.get("notice"), info.get("notice"))
        info = {**info, **(before if layer.yields_to_users else {}), **notices}
    return info


def _both(earlier: object, later: object) -> Json:
    """One layer's notice must not hide another's. Each has a line of its own."""
    if earlier and later:
        return {"notice": "\n".join(dict.fromkeys(f"{earlier}\n{later}".split("\n"))) if earlier != later else later}
    return {"notice": later or earlier} if later or earlier else {}


def is_at_goal(info: Json) -> bool:
    """The robot has done what there was to do, so a front end asks the model no further."""
    task = info.get("task")
    has_task = isinstance(task, dict) and not task.get("outcome")
    return bool(info.get("goal_reached") and not has_task and info.get("robot", True))
