"""What `file.list` and `file.search` find."""

import itertools
import re
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from . import plan, text
from .folder import named, shown
from .mirror.manifest import SECRET
from .mirroring import active_draft, mirror_of
from .text import Text
from .walking import Found, Walk, walk_in
from mirrorbot import Json
from mirrorbot.data.text import clip, counted, escape, first_few
from mirrorbot.lib.bounded_regex import Matcher, TooSlow
from mirrorbot.lib.errors import Refused
from mirrorbot.lib.globs import Glob
from mirrorbot.plugin.context import Context
from mirrorbot.store import secret_files

MAX_LISTED, MAX_LOOKED_AT, MAX_HITS, SEARCH_SECONDS = 1000, 200_000, 200, 20
MOST_NAMED, LONGEST_LINE = 10, 300
_TOO_MUCH = "[the search stopped here; narrow it with a glob]"
Finder = Callable[[str], list[int]]  # where in a text the first match of each line starts


def glob_of(s: Context, command: Json) -> Glob | None:
    try:
        return Glob(command["glob"].removeprefix(s.settings.workspace)) if "glob" in command else None
    except ValueError as error:
        raise Refused(str(error)) from None


def require_a_sound_pattern(pattern: str) -> None:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise Refused(
            escape(f"that is not a regular expression ({error}); without regex, the text is literal")
        ) from None


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def listing(s: Context, start: str, glob: Glob | None) -> str:
    walk = walk_in(s, MAX_LOOKED_AT)
    wanted = (found for found in walk.beneath(start, bool(glob), glob) if _fits(glob, found.path, start))
    lines = list(map(_as_listed, sorted(itertools.islice(wanted, MAX_LISTED + 1))))
    if len(lines) > MAX_LISTED or not walk.is_complete:
        lines[MAX_LISTED:] = ["[there are more; narrow the path or the glob]"]
    return "\n".join([*lines, *_about_the_ignored(walk, glob, start)]) or "(nothing)"


def _as_listed(found: Found) -> str:
    if found.size is None:
        return _name_of(found)
    return f"{_name_of(found)} {found.size} {time.strftime('%Y-%m-%d %H:%M', time.localtime(found.modified))}"


def _fits(glob: Glob | None, path: str, start: str = "") -> bool:
    return not glob or glob.matches(path) or (bool(start) and glob.matches(path[len(start) + 1 :]))


def _name_of(found: Found) -> str:
    return shown(f"{found.path}/" if found.is_folder else found.path)


def _about_the_ignored(walk: Walk, glob: Glob | None, start: str = "") -> Iterator[str]:
    if ignored := [found for found in walk.ignored if found.is_folder or _fits(glob, found.path, start)]:
        names = ", ".join(first_few(list(map(_name_of, ignored)), MOST_NAMED))
        yield f"[left out, since git ignores them: {counted(len(ignored), 'name')}: {names}]"


def search(s: Context, command: Json) -> str:
    walk, glob = walk_in(s, MAX_LOOKED_AT), glob_of(s, command)
    secrets, deadline = plan.secrets(s), time.monotonic() + SEARCH_SECONDS
    left_out = mirror_of(s).copy.manifest.left_out_as(SECRET) if active_draft(s) else []
    secret = {path: None for path in left_out if _fits(glob, path)}
    lines, hits, searched, unreadable, stop = list[str](), 0, 0, 0, ""
    with _finder(command) as find:
        for found in walk.beneath("", glob=glob):
            if found.size is None or found.path in secret or not _fits(glob, found.path):
                continue
            try:
                is_named = secrets.by_name(found.path) or secrets.is_behind_a_link(found.path)
                if is_named or secret_files.starts_with_a_key(data := _bytes_of(walk, found)):
                    secret[found.path] = None
                    continue
                starts = find(content := composed(Text.of(data, found.path).plain))
                lines += _lines_around(starts[: MAX_HITS - hits], content, found.path, command.get("context", 0))
                hits, searched = hits + len(starts), searched + 1
            except (OSError, Refused):
                unreadable += 1
            except TooSlow:
                stop = f"[the search stopped in {shown(found.path)}, since the pattern is too slow; simplify it]"
            if stop or hits > MAX_HITS or time.monotonic() > deadline:
                stop = stop or _TOO_MUCH
                break
    notes = list(_about_the_ignored(walk, glob)) if not hits or glob else []
    if secret or unreadable:
        kinds = [f"{len(secret)} secret: {named(secret)}"] if secret else []
        kinds += [f"{unreadable} not text or too large"] if unreadable else []
        notes.append(f"[not searched: {counted(len(secret) + unreadable, 'file')} ({'; '.join(kinds)})]")
    if stop or not walk.is_complete:
        notes.append(stop or _TOO_MUCH)
    if not lines:
        has_files = searched or secret or unreadable or stop or not glob
        lines = [f"(no match in {counted(searched, 'file')})" if has_files else "(no match: no file fits the glob)"]
    return "\n".join([*lines, *notes]).removeprefix("--\n")


@contextmanager
def _finder(command: Json) -> Iterator[Finder]:
    wanted = composed(command["text"])
    if command.get("regex"):
        with closing(Matcher(2 * SEARCH_SECONDS)) as matcher:
            yield lambda content: matcher.starts(wanted, content.removesuffix("\n"), MAX_HITS + 1, re.MULTILINE)
    else:
        literal = re.compile(f"{re.escape(wanted)}.*" if not wanted.endswith("\n") else re.escape(wanted))
        yield lambda content: [each.start() for each in itertools.islice(literal.finditer(content), MAX_HITS + 1)]


def _bytes_of(walk: Walk, found: Found) -> bytes:
    text.require_small(found.size or 0, found.path)
    with walk.folder_with(found.path).open(found.path) as file:
        return file.read(text.LARGEST_TEXT + 1)


def _lines_around(starts: list[int], content: str, path: str, context: int) -> Iterator[str]:
    """Yield the matches as grep does: a line of context has dashes for colons, and `--` separates groups."""
    if not starts:
        return
    lines, columns, number, counted_to = content.removesuffix("\n").split("\n"), {}, 0, 0
    for start in starts:
        number, counted_to = number + content.count("\n", counted_to, start), start
        columns[number] = start - content.rfind("\n", 0, start) - 1
    wanted = {near for at in columns for near in range(max(at - context, 0), min(at + context + 1, len(lines)))}
    for at in sorted(wanted):
        if context and at - 1 not in wanted:
            yield "--"
        mark, line = ":" if at in columns else "-", lines[at][max(columns.get(at, 0) - 100, 0) :]
        yield f"{shown(path)}{mark}{at + 1}{mark} {clip(line, LONGEST_LINE)}"
