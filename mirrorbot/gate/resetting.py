"""The operation `reset`."""

from mirrorbot.gate import recording
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.shared_robot import TURN
from mirrorbot.lib.settings import MAIN
from mirrorbot.model import ledger
from mirrorbot.store import state


def start_anew(s: Operation) -> list[str]:
    """Returns what the person must do for it. The robot and the budget are the team's, so an agent's run keeps them."""
    is_main = s.settings.agent == MAIN
    if dropped := s.state["pending"]:
        recording.discarded(s, dropped, "dropped")
    turn = s.take_the_robot(is_a_new_run=True).get(TURN) if is_main else s.state.get(TURN)
    before, robot = s.state, {} if is_main else s.parts.robot.part_of(s.state)
    s.state = {**state.next_run(s.state), **robot, **({TURN: turn} if turn else {})}
    s.call("fresh")
    advice = [line for advise in s.parts.declared("reset_advice") for line in advise(s.settings, before, s.pose)]
    s.journal.note("run", "New run", "\n".join(advice))
    s.log(marker="reset", run=s.state["run"], **({"dropped": dropped["id"]} if dropped else {}))
    s.commit()
    if is_main:
        ledger.clear(s.settings)
    return advice
