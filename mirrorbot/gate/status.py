"""What the gate reports as JSON: the status, and the entries of `log`."""

from mirrorbot.gate.context import Context
from mirrorbot.gate.home import Home
from mirrorbot.lib.errors import MirrorError
from mirrorbot.lib.settings import MAIN
from mirrorbot.lib.types import Json
from mirrorbot.plugin import hooks
from mirrorbot.store.log_file import timestamp
from mirrorbot.store.records import PENDING, PRIVATE, RUNNING, UNKNOWN, Item


def build(s: Context, just_run: Item | None = None) -> Json:
    info = {key: value for key, value in with_private_keys(s, just_run).items() if not key.startswith(PRIVATE)}
    return s.settings.keys.scrub(info)


def report(home: Home, result: str, just_run: Item | None = None) -> Json:
    """Return the status with a `result`. The work is saved by now, so nothing here may make it look failed.

    An item that has just run may be large, so it is not loaded a second time.
    """
    result = home.settings.keys.scrub(result)
    try:
        return {**build(Context(home), just_run), "result": result}
    except MirrorError as error:
        home.warn(str(error))
        return {"result": result}


def with_private_keys(s: Context, just_run: Item | None = None) -> Json:
    item, id = s.in_flight, s.agent.last_ran
    in_doubt = item if item and item.status == UNKNOWN else None
    last = as_last(in_doubt or (just_run if just_run and just_run.id == id else s.history.item(id)))
    pending = s.pending
    info: Json = {
        "layers": list(s.layer_names),
        "running": _in_flight(item) if item and not in_doubt else None,
        "unknown": _in_flight(in_doubt) if in_doubt else None,
        "pending": pending and pending.as_json(),
        "last": last,
    }
    if pending and (reason := s.history.why_spent(pending)):
        info["notice"] = f"{pending.id} can only be denied: {reason}"
    if s.agent.name != MAIN:
        info["agent"] = s.agent.name
    for layer in hooks.having(s.layers, "status"):
        earlier = info.get("notice")
        info = layer.ask("status", s, info)
        if earlier and info.get("notice") != earlier:  # one layer's notice must not hide another's
            lines = f"{earlier}\n{info.get('notice') or earlier}".split("\n")
            info["notice"] = "\n".join(dict.fromkeys(lines))
    return info


def _in_flight(item: Item) -> Json:
    number = item.mark.get("call", 1)
    units: Json = {key: item.mark[key] for key in ("units_made", "units") if key in item.mark}
    return {**item.as_json(), "call": number, "unit": item.mark.get("unit", item.calls[number - 1].command), **units}


def as_last(item: Item | None) -> Json | None:
    """Return the status's `last` entry for an item, or None if it has no results."""
    if not (item and item.results):
        return None
    calls = [
        {"command": call.command, "title": call.preview.title, "outcome": result.outcome, "output": result.short_output}
        for call, result in zip(item.calls, item.results, strict=True)
    ]
    return {"id": item.id, "outcome": item.outcome, "calls": calls}


def log_entry(item: Item) -> Json:
    """Return an item as `log` shows it. Only the headline and the decision of a pruned item are known."""
    calls = [{"command": call.command, **call.preview._asdict()} for call in item.calls]
    for call, result in zip(calls, item.results, strict=False):
        call.update(outcome=result.outcome, output=result.output)
    proposed = {"by": item.origin.by, "via": item.origin.via, "time": timestamp(item.at)}
    resolved = {key: value for key, value in item.resolution.items() if key != "line"}
    return {
        "id": item.id,
        "command": item.record.get("command"),
        "text": item.record.get("text", item.headline),
        **item.source,
        "calls": calls,
        "proposed": proposed if item.origin.via else None,
        "decision": item.decision.get("decision", PENDING),
        **{key: item.decision.get(key) for key in ("by", "user", "via", "reason")},
        **({"start": item.decision["start"]} if "start" in item.decision else {}),
        "time": timestamp(item.decision.get("at", item.at)),
        "outcome": RUNNING if item.status == RUNNING else item.outcome,
        "resolved": {**resolved, "time": timestamp(resolved["at"])} if resolved else None,
    }
