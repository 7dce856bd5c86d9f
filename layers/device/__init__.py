"""Layer 9: mirror approved moves onto a real device. With MIRROR_DEVICE unset it changes nothing."""

import re
import time
from dataclasses import replace

from . import halting, links, unanswered
from .session import HALTED, Session
from mirrorbot import Bot, Command, Control, Failed, Json, Preview, Remedy, Verb, hook
from mirrorbot.data.text import clip, escape
from mirrorbot.lib.errors import Halted
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.commands import FUNCTION, MOVE, Table
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.robot.moves import MOVES
from mirrorbot.robot.pose import Pose

SETTINGS = ("MIRROR_DEVICE", "MIRROR_DEVICE_TIMEOUT")
SHARED_STATE, SHARED_MEMO, COUNTS_CALLS = ("device",), True, False

MAX_TEXT = 1000
MAX_COMMANDS = 16


@hook
def rights(settings: Settings) -> dict[str, list[str]]:
    return {"MIRROR_DEVICE": settings.entries("MIRROR_DEVICE")}


@hook
def after_reset(s: Context, before: Json) -> None:
    """Tell the person where to put the robot, since a reset moves it only on the map."""
    if (_address(s) or "device" in before) and Pose.of(before) != s.pose:
        s.tell(f"the real robot was last at {Pose.of(before)}; put it at {s.pose} before you approve a move")


@hook
def has_motor(s: Context) -> bool:
    return bool(_address(s))


@hook
def find_command(s: Context, name: str) -> Command:
    return _OWN_COMMAND


def fresh(s: Context) -> None:
    if _address(s):
        s.keep("device", {"see": "", "done": False})


def commands(table: Table, s: Context) -> Table:
    if not (_address(s) and s.robot):
        return table
    hello = s.scratch["hello"] = _session(s).greet()
    listed = hello["commands"] if isinstance(hello.get("commands"), list) else []
    for name in listed[:MAX_COMMANDS]:
        is_valid = isinstance(name, str) and re.fullmatch(r"[A-Za-z][\w-]{0,31}", name, re.ASCII)
        if is_valid and name not in ("hello", "look") and (name not in table or table[name].kind == FUNCTION):
            table[name] = replace(_OWN_COMMAND, signature=f'{{"cmd":"{name}"}}')
        elif not (is_valid and name in MOVES):
            s.warn(f"the device's command {clip(str(name), 40)} is not offered: its name is taken or not plain")
    return table


def goal(task_text: str, s: Context, compact: bool) -> str:
    return task_text if s.task else _text(s, s.scratch.get("hello", {}), "goal") or task_text


def view(seen: Json, s: Context) -> Json:
    if "hello" not in s.scratch:
        return seen
    now, after_last_move = _text(s, s.scratch["hello"], "see"), s.state["device"]["see"]
    if now and after_last_move not in ("", now):
        seen["saw_after_last_move"] = after_last_move
    return {**seen, "see": now or after_last_move} if now or after_last_move else seen


def hold(item: Json, s: Context) -> Json:
    if not _address(s) or item.get("new"):
        return item
    if item["steps"] or item.get("on_device"):
        s.scratch["is_used"] = True
    if s.in_batch:  # the device is named once, for the whole batch
        return item
    item["device"] = {"address": _address(s), "name": _text(s, s.scratch.get("hello", {}), "name", 60)}
    if s.scratch.get("is_used"):
        item["text"] += f"\non the real device {_label(item['device'])}"
        if unanswered.stops(s.settings):
            item["text"] += "\nWARNING: a stop has not been acknowledged, so the robot may not be where the map has it"
        end, trail = s.preview(item["steps"])
        if trail.fenced:
            item["text"] += (
                f"\nthe fence will shorten this move, to end at {end}; "
                "to lift it, leave hidden_grid out of MIRROR_LAYERS or give it your MIRROR_MAP"
            )
    return item


def recheck(s: Context, item: Json) -> str | None:
    return _what_changed(s, item, is_needed=bool(item["steps"]))


def step(s: Approving, command: Json) -> bool | None:
    if not _address(s):
        return None
    if not (moved := _carry_out(s, command)) and command["cmd"] != "stop" and not s.scratch["was_halted"]:
        what = "move forward" if command["cmd"] == "forward" else f"turn {command['cmd']}"
        # What follows was approved for the place that this unit should have reached.
        if s.in_batch or len(s.item["steps"]) != 1:
            s.end_after_this_unit(Failed(f"the device could not {what}, so nothing more was sent"))
        else:
            s.tell(f"the device could not {what}, so the move ended there")
    return moved


@hook
def after_item(s: Approving) -> None:
    if see := s.scratch.get("see"):
        s.tell(f"the device sees: {escape(see)}")
    if s.scratch.get("done") and not s.state["device"]["done"]:
        s.state["device"]["done"] = True
        s.reach_goal()


def status(info: Json, s: Context) -> Json:
    if stops := unanswered.stops(s.settings):
        notices = (f"{escape(address)} did not acknowledge the stop of {when}" for address, when in stops.items())
        remedy = Remedy("cut its power if it still moves, then say `confirm-stop`", "confirm-stop")
        info = {**info, "notice": "\n".join(s.advise(notice, remedy) for notice in notices)}
    if not _address(s):
        return info
    saved = s.state["device"]
    summary = f"{_address(s)}, which last saw: {saved['see']}" if saved["see"] else _address(s)
    device = {"address": _address(s), "see": saved["see"], "summary": summary}
    return {**info, "device": device, "goal_reached": saved["done"] or info.get("goal_reached", False)}


def cli() -> list[Verb]:
    return [
        Verb("halt", "stop the device, a draft or a program now", {}, _halt, is_brake=True, controls=_halt_button),
        Verb(
            "confirm-stop",
            "say that a device which ignored a stop stands still",
            {},
            _confirm,
            controls=_confirm_button,
        ),
    ]


def close(s: Context) -> None:
    if session := s.memo.pop("session", None):
        session.close()


def _halt(bot: Bot) -> str:
    return halting.halt(bot.settings)


def _halt_button(s: Context) -> list[Control]:
    item = s.pending or s.in_flight
    return [Control("Halt")] if _address(s) or (item and "device" in item.record) else []


def _confirm(bot: Bot) -> str:
    stops = unanswered.stops(bot.settings)
    for address in stops:
        unanswered.note(bot.settings, address, was_answered=True)
    return f"noted: {escape(', '.join(stops))} stands still" if stops else "no stop is unacknowledged"


def _confirm_button(s: Context) -> list[Control]:
    devices = escape(", ".join(unanswered.stops(s.settings)))
    card = (Preview(f"{devices} has not acknowledged a stop", "Cut its power if it still moves."),)
    return [Control("It stands still", about="unanswered-stop", card=card)] if devices else []


def _what_changed(s: Context, item: Json, is_needed: bool) -> str | None:
    """Return how the device differs from the one that was shown. It is greeted only if the item needs it."""
    shown = item.get("device", {"address": None})
    if item.get("new") or not (shown["address"] or _address(s)):
        return None
    if shown["address"] != _address(s):
        then, now = (escape(address or "no device") for address in (shown["address"], _address(s)))
        return f"it was proposed for {then}, and MIRROR_DEVICE now names {now}"
    session = _session(s)
    s.scratch.setdefault("began", time.time() if s.lasting else s.settings.made_at)
    if s.scratch.setdefault("halts", session.halts) != session.halts and s.in_batch:
        return "the device was halted"  # any halt since the first recheck is meant for this item
    if is_needed and "name" not in s.scratch:
        s.scratch["name"] = _text(s, session.greet(), "name", 60)
    if s.scratch.get("name", shown["name"]) != shown["name"]:
        return f"it was proposed for {_label(shown)}, and the device there now calls itself {escape(s.scratch['name'])}"
    return None


def _recheck_own_command(s: Context, command: Json) -> str | None:
    return _what_changed(s, s.item, is_needed=True)


def _run_own_command(s: Approving, command: Json) -> None:
    _carry_out(s, command)


_OWN_COMMAND = Command("", item={"on_device": True}, kind=MOVE, recheck=_recheck_own_command, run=_run_own_command)


def _carry_out(s: Approving, command: Json) -> bool:
    """Send one unit and wait for it. Returns whether the device moved."""
    session = _session(s)
    if not s.scratch.get("is_moving"):
        if "name" not in s.scratch:  # the recheck did not greet it, since these steps come from a layer's `run`
            session.greet()
        session.require_no_halt_since(s.scratch["began"])
        s.scratch["is_moving"] = True
        s.until_item_ends.enter_context(session.moving())
        s.on_interrupt(session.halt_in_background)
    reply = session.send_unit({"id": f"{s.item['id']}.{s.units_done}", **command}, s.scratch["halts"], s.outside)
    if "see" in reply:
        s.scratch["see"] = s.state["device"]["see"] = _text(s, reply, "see")
    s.scratch["done"] = s.scratch.get("done") or reply.get("done") in (True, 1)
    halted = s.scratch["was_halted"] = session.halts != s.scratch["halts"]
    if not reply["ok"]:
        cause = escape(_text(s, reply, "error", 200) or "no reason given")
        raise Failed(f"{'halted; ' if halted else ''}the device reports: {cause}; the robot is taken to be at {s.pose}")
    if halted:
        s.end_after_this_unit(Halted(HALTED) if reply.get("moved", True) else Failed(HALTED))
    return bool(reply.get("moved", True))


def _address(s: Context) -> str | None:
    return links.address_in(s.settings)


def _session(s: Context) -> Session:
    session: Session = s.memo.get("session") or s.memo.setdefault("session", Session(s.settings))
    return session


def _label(device: Json) -> str:
    return escape(f"{device['name']} at {device['address']}" if device["name"] else device["address"])


def _text(s: Context, reply: Json, key: str, limit: int = MAX_TEXT) -> str:
    value = reply.get(key)
    return "" if value is None else clip(s.settings.keys.scrub(str(value)), limit)
