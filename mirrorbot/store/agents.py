"""The homes beneath a home. Together with it they are a team, in which it is called `main`.

mirror-agents/NAME/            an agent's home, like any other
mirror-agents/NAME/agent.json  what makes it one, and says what it is for
mirror-agents/*.json           what the whole team shares
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from mirrorbot.data.text import brief, did_you_mean, escape
from mirrorbot.lib.errors import BadInput, MirrorError
from mirrorbot.lib.settings import MAIN
from mirrorbot.store import files, locks

FOLDER, CARD = "mirror-agents", "agent.json"
WORKER = "worker-"  # starts the name of each temporary one


def path(team_home: str, *names: str) -> str:
    return os.path.join(team_home, FOLDER, *names)


def may_exist(team_home: str) -> bool:
    """All that a home with no agents pays for them."""
    return os.path.isdir(path(team_home))


def home_of(team_home: str, name: str) -> str:
    return team_home if name == MAIN else path(team_home, name)


def names(team_home: str) -> list[str]:
    """Those that a person made, then the workers from the oldest on."""
    with suppress(OSError):
        found = [name for name in os.listdir(path(team_home)) if exists(team_home, name)]
        return sorted(found, key=lambda name: (len(name) if is_a_worker(name) else 0, name.casefold()))
    return []


def named(team_home: str) -> list[str]:
    """Less the temporary workers."""
    return [name for name in names(team_home) if not is_a_worker(name)]


def exists(team_home: str, name: str) -> bool:
    is_plain = name == os.path.basename(name) and not name.startswith(".")
    return is_plain and os.path.isfile(path(team_home, name, CARD))


def is_a_worker(name: str) -> bool:
    return name.startswith(WORKER)


def require(team_home: str, name: str) -> None:
    if name != MAIN and not exists(team_home, name):
        guess = did_you_mean(name, names(team_home))
        raise BadInput(escape(f"there is no agent {brief(name)} in {team_home}{guess}; `agents` lists them"))


def made_at(team_home: str, name: str) -> int:
    """Tells an agent from an earlier one of the same name."""
    with suppress(OSError):
        return os.stat(path(team_home, name, CARD)).st_mtime_ns
    return 0


def about(team_home: str, name: str) -> str:
    with suppress(MirrorError):
        return str((files.load_record(path(team_home, name, CARD)) or {}).get("about", ""))
    return ""


def move(team_home: str, to: str) -> None:
    """Copied first, since the other home may be on another disk."""
    import shutil

    draft = files.draft_for(path(to))
    try:
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(path(team_home), draft, symlinks=True)
    except OSError as error:
        raise files.cannot_write(draft, error) from error
    files.rename(draft, path(to))
    shutil.rmtree(path(team_home), ignore_errors=True)


def turn_at(team_home: str, what: str, while_busy: Callable[[], None] = lambda: None) -> AbstractContextManager[object]:
    """A lock on something that the team shares."""
    return locks.exclusive(os.path.join(team_home, f".mirror-team-{what}.lock"), while_busy)
