"""Making and removing an agent's home. Each is one rename, so no crash leaves half of one."""

import os
import re
import shutil
from contextlib import ExitStack, suppress

from . import members, memory
from .members import Member
from mirrorbot.data.text import brief, clip, counted, escape
from mirrorbot.gate.parts import Parts
from mirrorbot.gate.running import in_doubt
from mirrorbot.lib.errors import BadInput, Failed, GateClosed, MirrorError
from mirrorbot.lib.settings import MAIN
from mirrorbot.store import agents, files, ids, state
from mirrorbot.store.store import Store

LONGEST_NAME, LONGEST_ABOUT = 32, 1000
WORKERS_KEPT = 32  # of those that are through, for their logs and their undo


def create(parts: Parts, name: str, about: str) -> None:
    home = parts.settings.team_home
    if not re.fullmatch(rf"[^\W_][\w-]{{0,{LONGEST_NAME - 1}}}", name):
        raise BadInput(
            f"a name is 1 to {LONGEST_NAME} letters, digits, _ and -, from a letter or digit on; not {brief(name)}"
        )
    if name.casefold() == MAIN or agents.is_a_worker(name.casefold()):
        raise BadInput(f"{name} is taken: {MAIN} is this home itself, and {agents.WORKER} starts each worker's name")
    if len(about) > LONGEST_ABOUT:
        raise BadInput(f"--about takes up to {LONGEST_ABOUT:,} characters, not {len(about):,}")
    with agents.turn_at(home, "roster"):
        if taken := [each for each in agents.names(home) if each.casefold() == name.casefold()]:
            raise BadInput(f"the name {taken[0]} is taken; choose another")
        _make(parts, name, memory.tidied(about))


def new_worker(parts: Parts) -> str:
    home = parts.settings.team_home
    with agents.turn_at(home, "roster"):
        numbers = re.findall(rf"(?m)^{agents.WORKER}([0-9]+)$", "\n".join(os.listdir(agents.path(home))))
        name = f"{agents.WORKER}{max(map(int, numbers), default=0) + 1}"
        _make(parts, name, "")
        workers = [member for each, member in members.everyone(parts).items() if agents.is_a_worker(each)]
        for worker in [each for each in workers if each.taken and each.is_free and not each.endings][:-WORKERS_KEPT]:
            with suppress(MirrorError):
                _clear_away(home, worker.name)
    return name


def what_would_be_lost(parts: Parts, name: str) -> list[str]:
    try:
        member = Member.of(parts.of_agent(name))
    except MirrorError:
        return ["whatever its damaged home holds"]
    kept, notes = member.parts.store.history, memory.notes_in(member.state)
    losses = (
        (notes, f"its memory ({counted(len(notes), 'note')})"),
        (member.is_open, f"its open task ({clip(escape(member.task.get('text', '')), 60)})"),
        (member.state["pending"], "the item that waits for you"),
        (member.at_work(), f"{counted(len(member.at_work()), 'task')} that it has delegated"),
        (kept.names_with_copies(), f"the undo of {counted(len(kept.names_with_copies()), 'item')}"),
        (True, f"its conversation and its log ({counted(len(kept.names()), 'decision')})"),
    )
    return [words for there_is, words in losses if there_is]


def remove(parts: Parts, name: str) -> None:
    theirs = parts.of_agent(name)
    parts.catch_up()  # its last closing words
    with ExitStack() as while_removing:
        with suppress(Failed):  # a damaged home may go
            Member.of(theirs)
            if started := while_removing.enter_context(theirs.store.writing())["started"]:
                raise GateClosed(f"{name} cannot be removed yet: {in_doubt(started['item'])}")
        try:
            theirs.robot.hand_back()
        except Failed as error:
            raise GateClosed(
                f"where the robot is would be lost with {name}; `reset` first, or mend this: {error}"
            ) from None
        _clear_away(parts.settings.team_home, name)


def _make(parts: Parts, name: str, about: str) -> None:
    home = parts.settings.team_home
    files.make_own_folder(agents.path(home))
    draft = agents.path(home, ".mirror-new")
    shutil.rmtree(draft, ignore_errors=True)
    with (store := Store(draft)).writing():  # a home with a state cannot come back by accident once it is removed
        store.commit(state.initial(), "")
    files.save_record(os.path.join(draft, agents.CARD), {"about": parts.settings.keys.scrub(about)}, indent=2)
    files.rename(draft, agents.path(home, name))


def _clear_away(home: str, name: str) -> None:
    files.rename(agents.path(home, name), gone := agents.path(home, f".mirror-gone-{ids.new()}"))
    shutil.rmtree(gone, ignore_errors=True)
