"""Layer 9: mirror approved moves onto a real device. With MIRROR_DEVICE unset it changes nothing."""

import re
import time
from typing import TYPE_CHECKING

from mirrorbot import Json
from mirrorbot.commands import PRIMITIVES, Command, Table
from mirrorbot.context import Context
from mirrorbot.errors import Failed
from mirrorbot.text import clip, escape
from mirrorbot.verbs import Verb

if TYPE_CHECKING:
    from .session import Session
    from mirrorbot import Bot

SETTINGS = ("MIRROR_DEVICE", "MIRROR_DEVICE_TIMEOUT")
MAX_TEXT = 1000
MAX_COMMANDS = 16


def fresh(s: Context) -> None:
    if _address(s):
        s.keep("device", {"see": "", "done": False})


def commands(table: Table, s: Context) -> Table:
    if not (_address(s) and s.robot):
        return table
    hello = s.scratch["hello"] = _session(s).greet()
    listed = hello["commands"] if isinstance(hello.get("commands"), list) else []
    for name in listed[:MAX_COMMANDS]:
        is_sound = isinstance(name, str) and re.fullmatch(r"[A-Za-z][\w-]{0,31}", name, re.ASCII)
        if is_sound and name not in ("hello", "look") and (name not in table or table[name].item.get("function")):
            table[name] = Command(f'{{"cmd":"{name}"}}', item={"on_device": True})
        elif not (is_sound and name in PRIMITIVES):
            s.warn(f"the device's command {clip(str(name), 40)} is not offered: its name is taken or not plain")
    return table


def goal(g: str, s: Context, compact: bool) -> str:
    return g if s.task else _text(s, s.scratch.get("hello", {}), "goal") or g


def view(v: Json, s: Context) -> Json:
    if "hello" not in s.scratch:
        return v
    now, after_last_move = _text(s, s.scratch["hello"], "see"), s.state["device"]["see"]
    if now and after_last_move not in ("", now):
        v["saw_after_last_move"] = after_last_move
    return {**v, "see": now or after_last_move} if now or after_last_move else v


def hold(item: Json, s: Context) -> Json:
    if not _address(s) or item.get("new"):
        return item
    item["device"] = {"address": _address(s), "name": _text(s, s.scratch.get("hello", {}), "name", 60)}
    if _acts_on_device(item):
        item["text"] += f"\non the real device {_label(item['device'])}"
        end, trail = s.preview(item["steps"])
        if trail.fenced:
            item["text"] += (
                f"\nthe fence will shorten this move, to end at {end}; "
                "to lift it, leave hidden_grid out of MIRROR_LAYERS or give it your MIRROR_MAP"
            )
    return item


def recheck(s: Context, item: Json) -> str | None:
    shown = item.get("device", {"address": None})
    if item.get("new") or not (shown["address"] or _address(s)):
        return None
    if shown["address"] != _address(s):
        then, now = (escape(address or "no device") for address in (shown["address"], _address(s)))
        return f"it was proposed for {then}, and MIRROR_DEVICE now names {now}"
    session = _session(s)
    s.scratch["halts"] = session.halts  # any halt from here on is meant for this item
    s.scratch["began"] = time.time() if s.lasting else s.settings.made_at
    if _acts_on_device(item) and (name := _text(s, session.greet(), "name", 60)) != shown["name"]:
        return f"it was proposed for {_label(shown)}, and the device there now calls itself {escape(name)}"
    return None


def run(s: Context, d: Json) -> str | None:
    if not s.item.get("on_device"):
        return None
    _carry_out(s, d)
    return "done"


def step(s: Context, d: Json) -> bool | None:
    return _carry_out(s, d) if _address(s) else None


def after_approve(s: Context) -> None:
    if see := s.scratch.get("see"):
        s.tell(f"the device sees: {escape(see)}")
    if s.scratch.get("done") and not s.state["device"]["done"]:
        s.state["device"]["done"] = True
        s.reach_goal()


def status(info: Json, s: Context) -> Json:
    if not _address(s):
        return info
    saved = s.state["device"]
    summary = f"{_address(s)}, which last saw: {saved['see']}" if saved["see"] else _address(s)
    device = {"address": _address(s), "see": saved["see"], "summary": summary}
    return {**info, "device": device, "goal_reached": saved["done"] or info.get("goal_reached", False)}


def cli() -> list[Verb]:
    return [Verb("halt", "stop the device now, without approval", {}, _halt, is_brake=True)]


def close(s: Context) -> None:
    if session := s.memo.pop("session", None):
        session.close()


def _halt(bot: "Bot") -> str:
    from . import halting

    return halting.halt(bot.settings)


def _carry_out(s: Context, command: Json) -> bool:
    """Send one unit and wait for it. Returns whether the device moved."""
    session = _session(s)
    if not s.went_outside:
        if not _acts_on_device(s.item):  # steps that a layer's `run` has only now revealed
            session.greet()
        session.require_no_halt_since(s.scratch["began"])
        s.until_item_ends.enter_context(session.moving())
    reply = session.send_unit({"id": f"{s.item['id']}.{s.units_done}", **command}, s.scratch["halts"], s.outside)
    if "see" in reply:
        s.scratch["see"] = s.state["device"]["see"] = _text(s, reply, "see")
    s.scratch["done"] = s.scratch.get("done") or reply.get("done") in (True, 1)
    halted = session.halts != s.scratch["halts"]
    if not reply["ok"]:
        cause = escape(_text(s, reply, "error", 200) or "no reason given")
        raise Failed(f"{'halted; ' if halted else ''}the device reports: {cause}; the robot is taken to be at {s.pose}")
    if halted:
        from .session import HALTED

        s.end_after_this_unit(Failed(HALTED))
    return bool(reply.get("moved", True))


def _address(s: Context) -> str | None:
    return s.settings.keys.scrub(s.settings.get("MIRROR_DEVICE"))


def _session(s: Context) -> "Session":
    from .session import Session

    session: Session = s.memo.get("session") or s.memo.setdefault("session", Session(s.settings))
    return session


def _acts_on_device(item: Json) -> bool:
    return bool(item["steps"] or item.get("on_device"))


def _label(device: Json) -> str:
    return escape(f"{device['name']} at {device['address']}" if device["name"] else device["address"])


def _text(s: Context, reply: Json, key: str, limit: int = MAX_TEXT) -> str:
    value = reply.get(key)
    return "" if value is None else clip(s.settings.without_keys(str(value)), limit)
