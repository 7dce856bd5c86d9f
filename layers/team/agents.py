"""Making and removing agents. Each has a row in the database, and a folder for its log and its other files."""

import os
import re

from . import memory, tasks
from mirrorbot import BadInput, GateClosed
from mirrorbot.data.text import brief, clip, counted, escape
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin.context import Context
from mirrorbot.store import files
from mirrorbot.store.queries import History
from mirrorbot.store.records import AGENTS_FOLDER, PENDING, WORKER, Agent, Kind
from mirrorbot.store.transaction import Transaction

LONGEST_NAME, LONGEST_ABOUT = 32, 1000
WORKERS_KEPT = 32  # finished workers. The items of an older one stay in the history, and can still be undone.
_WORKERS_MADE = "workers made"


def named(history: History) -> dict[str, Agent]:
    """Return the agents that a person created, by name."""
    return {name: agent for name, agent in history.agents().items() if agent.is_named}


def create(s: Context, name: str, about: str) -> None:
    if not re.fullmatch(rf"[^\W_][\w-]{{0,{LONGEST_NAME - 1}}}", name):
        raise BadInput(
            f"a name is 1 to {LONGEST_NAME} letters, digits, _ and -, from a letter or digit on; not {brief(name)}"
        )
    if name.casefold() == MAIN or name.casefold().startswith(WORKER):
        raise BadInput(f"{name} is taken: {MAIN} is this home itself, and {WORKER} starts each worker's name")
    if len(about) > LONGEST_ABOUT:
        raise BadInput(f"--about takes up to {LONGEST_ABOUT:,} characters, not {len(about):,}")
    with s.store.lock("agents"):
        if taken := [each for each in s.history.agents() if each.casefold() == name.casefold()]:
            raise BadInput(f"the name {taken[0]} is taken", "choose another")
        agent = _with_an_empty_folder(s, name, memory.tidied(about))
        with s.store.transaction() as tx:
            tx.add_agent(agent)


def add_worker(s: Context) -> str:
    """Return a new worker's name. It is saved with the next commit; until then the caller must hold the turn lock."""
    numbers = [int(name.removeprefix(WORKER)) for name, agent in s.history.agents().items() if agent.is_worker]
    number = max(*numbers, s.history.meta(_WORKERS_MADE, 0), s.scratch.get(_WORKERS_MADE, 0)) + 1
    s.scratch[_WORKERS_MADE] = number
    worker = _with_an_empty_folder(s, f"{WORKER}{number}", "")

    def add(tx: Transaction) -> None:
        _retire_old_workers(tx)
        tx.add_agent(worker)
        tx.set_meta(_WORKERS_MADE, number)

    s.on_commit(add)
    return worker.name


def what_would_be_lost(history: History, agent: Agent) -> list[str]:
    notes, task = memory.notes_in(history.state_of(agent.name)), history.task(agent.task)
    delegated = tasks.unfinished_children(history, agent.task or "")
    undos = {event.item for event in history.events(Kind.CHANGES, agent=agent.name) if event.has_bulk}
    losses = (
        (notes, f"its memory ({counted(len(notes), 'note')})"),
        (task and task.text and task.is_open, f"its open task ({clip(escape(task and task.text or ''), 60)})"),
        (any(item.agent == agent.name for item in history.open_items()), "the item that waits for you"),
        (delegated, f"{counted(len(delegated), 'task')} that it has delegated"),
        (undos, f"the undo of {counted(len(undos), 'item')}"),
        (True, "its conversation and its log"),
    )
    return [words for there_is, words in losses if there_is]


def remove(s: Context, agent: Agent) -> None:
    with s.store.lock("agents"):
        with s.store.agent_lock(agent), s.store.transaction() as tx:
            for item in tx.open_items():
                if item.agent == agent.name and item.status != PENDING and item.mark:
                    doubt = item.in_doubt()
                    raise GateClosed(f"{agent.name} cannot be removed yet: {doubt.cause}", doubt.remedy)
            task = tx.task((tx.agent(agent.name) or agent).task)
            if task and task.is_open:
                tasks.withdraw_parents_wait(tx, task)
            tx.remove_agent(agent.name, with_history=True)
        s.store.halt_programs(agent.name)
        files.remove(os.path.join(s.store.home, agent.folder))


def _with_an_empty_folder(s: Context, name: str, about: str) -> Agent:
    """Return a new agent, and empty its folder, where a crash may have left the files of a removed namesake."""
    agent = Agent(name, f"{AGENTS_FOLDER}/{name}", about)
    files.make_folder(s.store.home)
    files.make_own_folder(os.path.join(s.store.home, AGENTS_FOLDER))
    files.remove(folder := os.path.join(s.store.home, agent.folder))
    files.make_folder(folder)
    return agent


def _retire_old_workers(tx: Transaction) -> None:
    finished = [agent for name, agent in tx.agents().items() if agent.is_worker and tasks.is_free(tx, name)]
    for worker in finished[:-WORKERS_KEPT]:
        if not tasks.unfinished_children(tx, worker.task or ""):
            tx.remove_agent(worker.name, with_history=False)
            files.remove(os.path.join(tx.home, worker.folder, "browser-profile"))
