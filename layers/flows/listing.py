"""A flow as a person reads it."""

from .flow import Flow
from mirrorbot import Json
from mirrorbot.data.text import clip, counted, escape, show
from mirrorbot.lib.keys import SECRET
from mirrorbot.plugin.previews import word

_FOR_FINDING = ("target", "selectors", "in_frame", "viewport", "leads_to")


def in_one_line(saved: Flow) -> str:
    takes = f"; takes {', '.join(saved.parameters)}" if saved.parameters else ""
    about = f" ({escape(clip(saved.about, 80))})" if saved.about else ""
    return f"{saved.name}{about}: {counted(len(saved.calls), 'call')}{takes}"


def in_full(saved: Flow) -> str:
    width = len(str(len(saved.calls)))
    return "\n".join(
        [
            in_one_line(saved),
            *(f" {number:{width}} {_call(call)}" for number, call in enumerate(saved.calls, 1)),
            *(f"{name} is {word(default)} unless it is given" for name, default in saved.parameters.items()),
            *(f"{SECRET}{escape(name)} is read when you approve" for name in saved.secrets),
            *(f"not replayed: {escape(words)}" for words in saved.left_out),
        ]
    )


def _call(call: Json) -> str:
    said, arrival, hidden = [], [], {"cmd"}
    if call["cmd"].startswith("browser.") and isinstance(target := call.get("target", {}), dict):
        if target:
            said = [escape(str(target.get("role", ""))), show(target.get("name") or call.get("selectors", ""))]
        if isinstance(call.get("leads_to"), dict):
            arrival = [f"→ {escape(str(call['leads_to'].get('url')))}"]
        hidden.update(_FOR_FINDING)
        if "secret" in call:
            hidden.add("text")
    arguments = (f"{word(key)}={clip(word(value), 200)}" for key, value in call.items() if key not in hidden)
    return " ".join(filter(None, [escape(call["cmd"]), *said, *arguments, *arrival]))
