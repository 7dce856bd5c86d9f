"""Layer 16: named agents, each with a memory, that hand work to one another. With no agent it changes nothing.

An agent is a home beneath this one, so it has a gate, a task and a transcript like any other. An approved `delegate`
only notes the task in its giver's state, and an approved closing only notes the words in its worker's. handing_over.py
then carries each across, and may be run any number of times.
"""

from typing import TYPE_CHECKING, Any

from mirrorbot import Json
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin.commands import Table, behaviour_in
from mirrorbot.plugin.context import Approving, Context, Proposing
from mirrorbot.robot.pose import Pose
from mirrorbot.store import agents
from mirrorbot.store.state import RESTING

if TYPE_CHECKING:
    from mirrorbot import Verb
    from mirrorbot.gate.parts import Parts

# In the state. members.py describes the first two.
GIVEN, ASSIGNMENT = "mirror.given", "mirror.assignment"
UNREAD = "mirror.unread"  # how many closings have come that the model has not yet been sent
__getattr__ = behaviour_in(f"{__name__}.table")


def has_agents(s: Context) -> bool:
    return bool(agents.names(s.settings.team_home))


def is_delegated(s: Context) -> bool:
    return ASSIGNMENT in s.state and s.state[ASSIGNMENT]["id"] == (s.state.get("task") or {}).get("id")


def commands(table: Table, s: Any) -> Table:
    if s.settings.is_proxy or not has_agents(s):
        return table
    from . import inheriting
    from .table import offered

    s.scratch["is_on"] = True
    return {**(inheriting.narrowed(table, s) if is_delegated(s) and s.task else table), **offered(s)}


def sys(s: Proposing, compact: bool) -> str | None:
    if "is_on" not in s.scratch:
        return None
    from . import briefing

    return briefing.for_a_task(s)


def view(seen: Json, s: Any) -> Json:
    if not s.state.get(GIVEN):
        return seen
    from . import briefing

    s.scratch["read"] = s.state.get(UNREAD, 0)
    return {**seen, **briefing.who_is_at_work(s)}


def before_ask(s: Any, tag: str) -> None:
    if tag == "propose" and is_delegated(s):
        from . import inheriting

        inheriting.require_leave_to_think(s)


def usage(s: Context, used: Json, tag: str) -> None:
    if tag == "propose" and "read" in s.scratch and not used.get("failed"):
        s.state[UNREAD] = max(s.state.get(UNREAD, 0) - s.scratch.pop("read"), 0)
        s.state.pop(RESTING, None)


def check(s: Any, command: Json) -> str | None:
    if not (is_delegated(s) and s.task) or s.by_person or s.caller:
        return None
    from . import inheriting

    return inheriting.objection(s, command["cmd"])


def hold(item: Json, s: Any) -> Json:
    if s.in_batch or not (s.state.get(GIVEN) or "delegated" in s.scratch):
        return item
    from . import delegating

    delegating.warn_if_it_closes(item, s)
    return item


def recheck(s: Any, item: Json) -> str | None:
    if not (is_delegated(s) and s.task) or item.get("by") == "person" or s.caller:
        return None
    from . import inheriting

    return inheriting.wider_setting(s)


def after_run(s: Approving, command: Json, before: Pose) -> None:
    if is_delegated(s) and not s.task and s.state["task"].get("closing") == command.get("text", False):
        from . import members

        members.note_the_ending(s)


def status(info: Json, s: Any) -> Json:
    if not (names := agents.names(s.settings.team_home)):
        return info
    from . import tasks

    named = [name for name in names if not agents.is_a_worker(name)]
    looks_after_others = s.settings.agent == MAIN or s.state.get(GIVEN)
    if looks_after_others and (paused := tasks.paused_beside(s.parts)):
        info["notice"] = f"paused: {', '.join(paused)}; go on with `drive`, or `propose --agent NAME`"
    return {**info, "team": {"agents": named, "summary": ", ".join(named)}}


def cli() -> list["Verb"]:
    from . import verbs

    return verbs.declared()


def catch_up(parts: "Parts") -> None:
    from . import handing_over

    handing_over.catch_up(parts)


def woken_by(parts: "Parts", id: str) -> list[str]:
    from .members import Member

    return Member.of(parts).woken_by(id)
