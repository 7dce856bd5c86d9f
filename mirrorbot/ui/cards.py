"""Items as a terminal shows them: what cannot be undone stands out, and a long one is folded."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from mirrorbot.data.text import clip, escape, first_line
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.types import Json
from mirrorbot.plugin import wording
from mirrorbot.plugin.commands import ACTS, READS, Preview
from mirrorbot.plugin.wording import FINAL, of_why
from mirrorbot.robot import drawing
from mirrorbot.store.records import how_to_resolve
from mirrorbot.ui.terminal import BOLD, CYAN, DIM, GREEN, RED, YELLOW

MAX_LINES, SHORT_CARD = 200, 15
_STRUCK = "(struck out)"
_KEYS_OF_A_CALL = frozenset(("effect", "format", "title", "body"))
# Only lines of our own can match these: every line of other people's text starts with a mark.
_STYLES = (
    (rf" +\d+ - {re.escape(_STRUCK)}| +\d+ (skipped|not-run) ", DIM),
    (rf" +\d+ ! |this {FINAL}$|left alone: |[^|]*WARNING: ", YELLOW),
    (r" +\d+ (failed|unknown) ", RED),
    (r"pending [0-9a-f]+: |in all: |\[\d+ more lines", BOLD),
)


def count_of(item: Json) -> int:
    return len(_calls(item))


def plain_pending(item: Json) -> str:
    """Return a pending item as a verb's result has it."""
    return f"pending {item['id']}: {item['text']}"


def pending(item: Json, struck: Sequence[int] = ()) -> str:
    """Return a pending item with its struck-out calls marked, or with a warning if its one call cannot be undone."""
    text, calls, gone = plain_pending(item), _calls(item), set(struck)
    if len(calls) == 1 and calls[0]["effect"] == ACTS and calls[0].get("command") == item["command"]:
        return f"{text}\nthis {FINAL}"
    if not gone:
        return text
    return re.sub(
        r"(?m)^( +(\d+)) [ !] ", lambda line: f"{line[1]} - {_STRUCK} " if int(line[2]) in gone else line[0], text
    )


def asker(item: Json) -> str:
    """Return who proposed an item and for whom, as in `worker-1, for writer, for main`."""
    return escape(", for ".join([item["from"], *item.get("for", ())]))


def source(item: Json) -> str:
    """Return the lines that say where an item of the inbox comes from and where it goes."""
    remark = "" if item["awaited"] else " (no longer awaited; it would run all the same)"
    return f"from {asker(item)}{remark}" + (f"\nto {escape(item['to'])}" if item.get("to") else "")


def doubt(item: Json) -> str:
    return f"unknown outcome of {in_one_line(item)}\n  {how_to_resolve(item['id']).words}"


def in_one_line(item: Json) -> str:
    headline = clip(first_line(item["text"]), 160)
    return f"{item['id']} from {asker(item)}{'' if item['awaited'] else ', no longer awaited'}: {headline}"


def footer(item: Json, struck: Sequence[int] = ()) -> str:
    """Return the lines that must be visible when deciding, even if the top of a long item has scrolled away."""
    lines = [f"in all: {first_line(item['text'])}"] if is_long(item) else []
    if overview := item.get("overview"):
        if is_long(item):
            lines.append(overview)
    elif is_long(item) or sum(call["format"] == "diff" for call in _calls(item)) > 1:
        lines += _summary(item, struck)
    if struck:
        left, total = count_of(item) - len(struck), count_of(item)
        lines.append(
            f"struck out: {clip(', '.join(map(str, struck)), 200)}; approving runs {left} of the {total} calls"
        )
    return "".join(f"\n{line}" for line in lines)


def above_its_footer(item: Json, struck: Sequence[int] = ()) -> str:
    """Like `pending`, but without a long item's overview, which moves to the footer to stay visible."""
    text = pending(item, struck)
    return text.replace(f"\n{item['overview']}", "", 1) if item.get("overview") and is_long(item) else text


def is_long(item: Json) -> bool:
    return bool(item["text"].count("\n") > SHORT_CARD)


def _summary(item: Json, struck: Sequence[int]) -> list[str]:
    """Return a line for each call that does more than read, if any of them has a diff."""
    calls, gone = _calls(item), set(struck)
    wanted = [(at, call) for at, call in enumerate(calls, 1) if call["effect"] != READS and at not in gone]
    if not any(call["format"] == "diff" for _, call in wanted):
        return []
    return wording.changes_in_brief([(at, Preview(*(call[key] for key in Preview._fields))) for at, call in wanted])


def without_the_why(item: Json) -> Json:
    """Return the item without the model's reason, for when that is on the screen already."""
    why = of_why(str(item.get("why", "")), by_person=False)
    return {**item, "text": "\n".join(line for line in item["text"].split("\n") if line != why)}


def results(text: str) -> str:
    """Fold an approval's text, and repeat its first line at the end if it is long."""
    again = f"\nin all: {first_line(text)}" if text.count("\n") > SHORT_CARD else ""
    return folded(text, "`log ID` shows all", last=SHORT_CARD) + again


def split_off_the_follow_up(text: str) -> tuple[str, str]:
    """Split an approval's text into its results and the item that it has left pending, or "" if there is none."""
    found = re.search(r"(?m)^pending [0-9a-f]+: ", text)
    return (text[: found.start()].rstrip("\n"), text[found.start() :]) if found else (text, "")


def folded(text: str, advice: str, last: int = 0) -> str:
    """Shorten a text to MAX_LINES lines, of which `last` come from its end."""
    if (left_out := text.count("\n") + 1 - MAX_LINES) <= 1:
        return text
    head, tail = text.split("\n", MAX_LINES - last)[:-1], text.rsplit("\n", last)[1:]
    return "\n".join([*head, f"[{left_out} more lines; {advice}]", *tail])


def styles() -> Callable[[str], str]:
    """Return a function that gives the style of each line of one text, in order.

    It treats the lines from a hunk's header to the last marked line as a diff.
    """
    in_a_diff = False

    def style_of(line: str) -> str:
        nonlocal in_a_diff
        marked = re.match(r" *\| (.{0,4})", line)
        in_a_diff = bool(marked and (in_a_diff or marked[1] == "@@ -"))
        if marked and in_a_diff:
            return {"+": GREEN, "-": RED, "@": CYAN}.get(marked[1][:1], "")
        return next((style for pattern, style in _STYLES if re.match(pattern, line)), "")

    return style_of


def _calls(item: Json) -> list[Json]:
    """Return an item's calls, or none if a user's `hold` hook has put something else under that key."""
    calls = item.get("calls")
    if isinstance(calls, list) and all(isinstance(call, dict) and call.keys() >= _KEYS_OF_A_CALL for call in calls):
        return calls
    return []


def for_the_screen(verb: str, report: Json, scene: Callable[[], Json]) -> str:
    """Return a verb's result, with a long item or long results folded, and with a batch's path drawn."""
    text, item = str(report["result"]), report.get("pending")
    if verb in ("approve", "resolve"):
        before, follow_up = split_off_the_follow_up(text)
        if not follow_up:
            return results(text)
        after = folded(follow_up, "`show` prints all") + (footer(item) if item else "")
        return f"{results(before)}\n{after}"
    if item and verb not in ("show", "log", "inbox") and (plain := plain_pending(item)) in text:
        return text.replace(
            plain, folded(above_its_footer(item), "`show` prints all") + footer(item) + path_of(item, scene)
        )
    return text


def path_of(item: Json, scene: Callable[[], Json]) -> str:
    if count_of(item) > 1 and item["steps"]:
        with suppress(BadInput):  # `status` reports a bad map
            return "\n" + drawing.draw(scene())
    return ""
