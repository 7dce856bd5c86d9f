"""Approving a new function writes a second file, so the approval is saved first and survives a crash."""

from mirrorbot.gate import recording
from mirrorbot.gate.items import Item
from mirrorbot.gate.operation import Operation
from mirrorbot.lib.errors import MirrorError
from mirrorbot.plugin.commands import Result


def approve(s: Operation) -> str:
    item = Item.of(s.item)
    s.journal.result(item, 1, Result())
    recording.ran(s, item, [Result()], False, "It is saved as a command, and has not run.")
    s.state["unfinished"].append(s.item)
    s.commit()
    _hand_over(s)
    return recording.conclude(s, f"approved {item.id}: saved {item.command['cmd']}; nothing moved")


def finish_after_a_crash(s: Operation) -> None:
    try:
        _hand_over(s)
    except MirrorError as error:
        s.warn(f"an approved function is still not saved: {error}")
    s.commit()


def _hand_over(s: Operation) -> None:
    """Hand approved definitions to their layer. One whose layer is off waits until it is on."""
    current = s.item
    for item in list(s.state["unfinished"]):
        s.item = item
        if s.call("approve_define", item["command"]) is not None or item is current:
            s.state["unfinished"].remove(item)
    s.item = current
