"""The status: the gate's own keys, and what the layers add to them."""

from mirrorbot import Json, hooks
from mirrorbot.context import Context


def build(s: Context, is_running: bool, notice: str | None) -> Json:
    started = s.state["started"]
    in_flight = started and {**started["item"], "unit": started["unit"]}
    info = {
        **s.pose.as_json(),
        "layers": list(s.layer_names),
        "running": in_flight if is_running else None,
        "unknown": None if is_running else in_flight,
        "pending": s.state["pending"],
        **({"notice": notice} if notice else {}),
    }
    # Newer built-in layers come last and only fill in, so that a user's key of the same name wins.
    for layer, extend in sorted(hooks.each(s, "status"), key=lambda entry: entry[0].yields_to_users):
        before = dict(info)
        info = extend(info)
        notices = _both(before.get("notice"), info.get("notice"))
        info = {**info, **(before if layer.yields_to_users else {}), **notices}
    return s.settings.keys.scrub(info)


def _both(earlier: object, later: object) -> Json:
    """One layer's notice must not hide another's. Each has a line of its own."""
    if earlier and later:
        return {"notice": "\n".join(dict.fromkeys(f"{earlier}\n{later}".split("\n"))) if earlier != later else later}
    return {"notice": later or earlier} if later or earlier else {}
