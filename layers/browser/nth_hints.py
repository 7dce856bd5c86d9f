"""Tell the person which of several alike elements an `nth` means, from the outline that the model read."""

import re
from collections.abc import Iterator

from .outline import CONTROLS
from mirrorbot.data.text import clip
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import Kind

ITEMS_SEARCHED, LINES_SEARCHED, LONGEST = 10, 5, 200
_WHOLE_PAGE_OR_CUT = r"(?m)^(The page is |\[\d+ more characters)"


def hint_for(s: Context, target: str) -> str:
    """Return where the latest outline has `target`, which is written as there, with its `nth`; or "" if unclear."""
    if "outlines" not in s.scratch:
        s.scratch["outlines"] = list(_latest_outlines(s))
    wanted = re.compile(rf"{re.escape(target)}\b")
    for outline in s.scratch["outlines"]:
        lines = [line.strip() for line in outline.split("\n")]
        if found := [at for at, line in enumerate(lines) if wanted.search(line)]:
            is_whole = bool(re.search(r"(?m)^The page is ", outline))
            return clip(_around(lines, found[0], target, is_whole), LONGEST) if len(found) == 1 else ""
    return ""


def _around(lines: list[str], at: int, target: str, is_whole: bool) -> str:
    if lines[at].startswith("row "):
        return f"last seen in the {lines[at]}"
    if not is_whole:  # in a list of changes, the line above need not be the one above on the page
        return ""
    for line in reversed(lines[max(at - LINES_SEARCHED, 0) : at]):
        if line.startswith(target.rpartition(" nth=")[0]):
            break
        if line.startswith(("text ", "heading ")) or (line.startswith(CONTROLS) and " nth=" not in line):
            return f"last seen after the {line}"
    return ""


def _latest_outlines(s: Context) -> Iterator[str]:
    """Yield the outlines, newest first, back to one of the whole page. The later ones have only the changed lines."""
    for event in reversed(s.history.events(Kind.ENDED, task=s.task_id, last=ITEMS_SEARCHED)):
        item = s.history.item(event.item, whole_outputs=True)
        for call, result in reversed(list(zip(item.calls, item.results, strict=False)) if item else []):
            if call.name.startswith("browser."):
                yield result.output
                if re.search(_WHOLE_PAGE_OR_CUT, result.output):
                    return
