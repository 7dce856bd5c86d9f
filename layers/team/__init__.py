"""Layer 16: named agents, each with a memory, that hand work to one another. With no agent it changes nothing.

An approved `delegate` starts a task for another agent, as a child of the current task. The store reports the child's
end to its parent in the same commit that ends it, so this layer has no state of its own to keep consistent.
"""

from . import agents, delegation, memory, prompt, rights, table, tasks, verbs
from mirrorbot import Command, Json, Remedy, Verb, hook
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin.commands import Table, with_free_names
from mirrorbot.plugin.context import Context, Proposing
from mirrorbot.store.records import Task

COUNTS_CALLS = False


@hook
def allows_agents() -> bool:
    return True


def commands(so_far: Table, s: Proposing) -> Table:
    if s.settings.is_proxy or not s.has_team:
        return so_far
    return with_free_names(rights.narrowed(so_far, s), table.offered(s))


@hook
def find_command(s: Context, name: str) -> Command:
    return table.implementation_of(name)


def sys(s: Proposing, compact: bool) -> str | None:
    return prompt.for_a_task(s) if memory.is_in_use(s) else None


def view(seen: Json, s: Proposing) -> Json:
    if not s.has_team:
        return seen
    s.scratch["latest report"] = tasks.latest_report(s.history, s.task_id)
    return {**seen, **prompt.unfinished_delegations(s)}


def before_ask(s: Context, tag: str) -> None:
    if tag == "propose":
        rights.require_for_a_model_call(s)


def usage(s: Context, used: Json, tag: str) -> None:
    if tag == "propose" and "latest report" in s.scratch and not used.get("failed"):
        s.state[tasks.REPORTS_READ] = s.scratch.pop("latest report")
        s.state.pop(tasks.RESTING, None)


def check(s: Proposing, command: Json) -> str | None:
    return None if s.by_person else rights.objection(s, command["cmd"])


def hold(item: Json, s: Proposing) -> Json:
    if s.has_team and not (s.in_batch or s.caller):
        delegation.warn_if_it_closes(item, s)
    return item


def recheck(s: Context, item: Json) -> str | None:
    return None if item.get("by") == "person" else rights.wider_setting(s)


@hook
def task_ended(s: Context, task: Task) -> None:
    if task.parent and (saved := s.history.task(task.id)) and saved.is_open:  # else the parent has been told before
        s.on_commit(lambda tx: tasks.withdraw_parents_wait(tx, task))


def status(info: Json, s: Context) -> Json:
    if not s.has_team:
        return info
    with s.history.frozen() as history:
        named = list(agents.named(history))
        looks_after_others = s.agent.name == MAIN or history.children(s.task_id)
        tree = tasks.tree(history) if looks_after_others else []
        if tasks.is_waiting_for_workers(history, s.state, s.task_id):
            info["resting"] = True
    if paused := [row.agent for row in tree if row.state == tasks.PAUSED and row.agent != s.agent.name]:
        remedy = Remedy("go on with `drive`, or `propose --agent NAME`", "resume")
        info["notice"] = s.advise(f"paused: {', '.join(paused)}", remedy)
    return {**info, "team": {"agents": named, "summary": ", ".join(named)}}


def cli() -> list[Verb]:
    return verbs.declared()
