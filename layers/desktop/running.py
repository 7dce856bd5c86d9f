"""Running the desktop's calls. An item's last desktop call gives the model a screenshot."""

import time
from typing import Any

from . import setup
from .display import Display
from .previews import AIM_SIZE, CHANGED, DESKTOP, NAME, as_a_start, display_of, looks_as_shown, programs_of
from mirrorbot import Failed, Json, Remedy, Result
from mirrorbot.data.text import brief
from mirrorbot.plugin.context import Approving
from mirrorbot.store.records import FAILED, SCREENSHOT

START_SECONDS, WINDOW_SECONDS, HANDOFF_SECONDS, TICK_SECONDS = 20, 20, 15 * 60, 0.1
_TAKEN = "the person has the desktop, and has not given it back"


def run(s: Approving, command: Json) -> Result:
    name, programs = command["cmd"].removeprefix("desktop."), programs_of(s)
    display, notes = display_of(programs), [f"[{note}]" for note in programs.prepare_input()]
    s.outside()
    try:
        if not display.is_up and name in ("open", "screenshot", "read"):
            _start(programs, display)
            notes += [] if name == "open" else ["[the desktop has only just started, so it is empty]"]
        result = _do(s, name, command, display)
    except Failed as error:
        result = Result(FAILED, error.cause)
    if s.scratch.get("was interrupted"):
        return result._replace(facts={"stopped": True})
    s.scratch["has acted"] = True
    result = result._replace(output="\n".join(filter(None, [*notes, result.output])))
    has_more = any(call.number > s.call_number and call.name.startswith("desktop.") for call in s.calls_to_run)
    wants_a_picture = name == "screenshot" or result.outcome == FAILED or not (has_more or name == "read")
    return _with_a_screenshot(s, display, result) if wants_a_picture and display.is_up else result


def _do(s: Approving, name: str, command: Json, display: Display) -> Result:
    if name == "handoff":
        return _hand_off(s, display, command["text"])
    if name == "open":
        return _open(s, command, display)
    if name == "screenshot":
        return Result()
    before = display.settled_picture() if s.scratch.get("has acted") or name == "read" else display.picture()
    if name == "read":
        tree = display.text_of("tree")
        _show_to_the_model(s, display)
        return Result(output=tree or "No window is open.")
    if display.is_unseen:
        raise Failed("this was not done, since the person has used the desktop since you last saw it")
    if not display.text_of("windows"):
        raise Failed("this was not done, since no window is open")
    if not looks_as_shown(s, command, AIM_SIZE):
        raise Failed(f"this was not done, since {CHANGED}")
    display.perform(command)
    display.await_a_change(before)
    return Result()


def _show_to_the_model(s: Approving, display: Display) -> None:
    """Mark the screen as seen once the item ends. Its later calls were proposed from what the model saw before."""
    if display.is_taken:
        raise Failed(_TAKEN)
    s.until_item_ends.callback(display.note_as_seen)


def _start(programs: Any, display: Display) -> None:
    if programs.is_running(DESKTOP):  # it runs, but no longer answers
        programs.stop(DESKTOP)
    display.make_folders()
    programs.start({"name": DESKTOP, "argv": ["Xvfb"]}, setup.sandbox_options(display.sockets), setup.SERVER)
    deadline = time.monotonic() + START_SECONDS
    while not display.is_up:
        if not programs.is_running(DESKTOP) or time.monotonic() > deadline:
            raise Failed(f"the desktop did not start: {brief(programs.stop(DESKTOP).output, 500)}")
        time.sleep(TICK_SECONDS)


def _open(s: Approving, command: Json, display: Display) -> Result:
    """Start a program, and wait for its window.

    It may instead exit at once, having handed over to a running instance.
    """
    programs, name, before = programs_of(s), s.item[NAME], display.text_of("windows")
    argv = [*(setup.RELAY if command.get("hosts") else ()), *setup.with_browser_flags(command["argv"])]
    programs.start(as_a_start(s, command), setup.sandbox_options(display.sockets), argv)
    deadline = time.monotonic() + WINDOW_SECONDS
    while programs.is_running(name) and display.text_of("windows") == before and time.monotonic() < deadline:
        time.sleep(TICK_SECONDS)
    if programs.is_running(name) and display.text_of("windows") != before:
        return Result(output=f"It runs as {name}.")
    news: Result = programs.read(name)
    other_way = ", but may have used one that was open already" if before and news.outcome != FAILED else ""
    return news._replace(output=f"It has opened no window{other_way}.\n{news.output}")


def _hand_off(s: Approving, display: Display, words: str) -> Result:
    """Give the person the desktop, and wait until they give it back. A halt ends the desktop, and so this wait too."""
    deadline = time.monotonic() + HANDOFF_SECONDS
    display.take()
    s.on_interrupt(lambda: s.scratch.update({"was interrupted": True}))
    waiting = s.advise("Waiting until you give the desktop back on the page", Remedy("`serve` opens that", "look"))
    s.say_how_far(f"\n{words}\n{waiting}")
    while display.is_taken:
        if not display.is_up:
            raise Failed("the desktop has ended")
        if s.scratch.get("was interrupted"):
            display.give_back()
            raise Failed("the person has cancelled the handoff")
        if time.monotonic() > deadline:
            raise Failed(_TAKEN)
        time.sleep(TICK_SECONDS)
    return Result(output="The person has given the desktop back.")


def _with_a_screenshot(s: Approving, display: Display, result: Result) -> Result:
    """Add a screenshot to the result. If that fails, the outcome is unchanged, since the call has already run."""
    try:
        picture = display.settled_picture()
        _show_to_the_model(s, display)
    except Failed as error:
        return result._replace(output=f"{result.output}\nThere is no screenshot: {error.cause}.".strip())
    output = f"{result.output}\nThis is the screen now.".strip()
    return s.with_images(result._replace(output=output, facts={**result.facts, SCREENSHOT: True}), [picture.png()])
