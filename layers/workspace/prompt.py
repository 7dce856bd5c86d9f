"""What the model is told without asking: where it works, the folder's names and sizes, and its AGENTS.md."""

import itertools
import os

from .folder import explained, shown
from .program_previews import is_switched_off
from .text import LARGEST_TEXT, Text
from .tree import Tree
from .walking import walk_in
from mirrorbot import Json
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.git import Repository
from mirrorbot.plugin.context import Context

AGENTS = "AGENTS.md"
MAX_NAMES, MAX_LOOKED_AT, LISTING_CHARACTERS, AGENTS_BYTES = 300, 3000, 10_000, 16_000
ABOUT_THE_FOLDER = (
    "You work in the person's folder, and paths are relative to it. "
    'The state lists its "files" with their sizes in bytes. Change only what the task asks for.'
)
ABOUT_THE_MIRROR = (
    "\nPrograms run in a copy of the folder, with no network but their listed hosts and with an empty /tmp. The person "
    "then reviews the files and the git commits that they have made. No file change may follow a program in one reply."
)


def instructions(s: Context, why_no_programs: str | None) -> str:
    how = ABOUT_THE_FOLDER
    if why_no_programs:
        how += f"\nYou cannot run programs here. If the task needs one, tell the person why: {why_no_programs}"
    elif not is_switched_off(s.settings) and s.settings.switch("MIRROR_SANDBOX") is not False:
        how += ABOUT_THE_MIRROR
    for name, folder in _places_of_agents_files(s.settings.workspace or ""):
        try:
            with explained(Refused):
                if text := _agents_text(Tree(folder)):
                    how += f"\n{name} says:\n{text}"
        except Refused as error:
            s.warn(f"{os.path.join(folder, AGENTS)} is not given to the model: {error}")
    return how


def _places_of_agents_files(workspace: str) -> list[tuple[str, str]]:
    """Return the folders whose AGENTS.md counts, each with its name for the model.

    They run from the repository's top down to the workspace, as far as they have the workspace's owner.
    """
    repository, folder, places = Repository.around(workspace), workspace, [(f"The folder's {AGENTS}", workspace)]
    while repository and folder != repository.top:
        folder = os.path.dirname(folder)
        if os.stat(folder).st_uid != os.stat(workspace).st_uid:
            break
        places.append((f"The repository's {os.path.relpath(folder, workspace)}/{AGENTS}", folder))
    return places[::-1]


def _agents_text(tree: Tree) -> str:
    if not tree.glance(AGENTS):
        return ""
    path = tree.resolve(AGENTS)
    if not path.lower().endswith(".md"):  # a link to CLAUDE.md is usual; one to .env would be an unapproved read
        raise Refused(f"it is a link to {shown(path)}")
    with tree.folder.open(path) as file:
        whole = Text.of(file.read(LARGEST_TEXT + 1), path)
    data = whole.plain.encode()
    text = data[:AGENTS_BYTES].decode(errors="ignore")
    if len(data) > AGENTS_BYTES:
        text = (text.rpartition("\n")[0] or text) + "\n[the rest is cut]"
    return whole.with_notice(text.strip())


def listing(s: Context) -> Json:
    walk = walk_in(s, MAX_LOOKED_AT)
    first = list(itertools.islice(walk.beneath(""), MAX_NAMES + 1))
    lengths = itertools.accumulate(len(found.path) + 10 for found in first[:MAX_NAMES])
    fitting = [found for found, length in zip(first, lengths, strict=False) if length <= LISTING_CHARACTERS]
    sizes = {f"{found.path}/" if found.is_folder else found.path: found.size for found in sorted(fitting)}
    is_whole = walk.is_complete and len(fitting) == len(first)
    return {"files": sizes, **({} if is_whole else {"more_files": "there are more, which you can list"})}
