"""Items and results in a person's words. Text that is not ours is escaped, and each of its lines is marked."""

import re
from collections import Counter
from collections.abc import Sequence

from mirrorbot.data.text import clip, counted, ends, escape, escape_lines
from mirrorbot.plugin.commands import ACTS, READS, Preview, Result
from mirrorbot.store.records import Call

MARK = "| "
UNDOABLE, FINAL, BLOCKED = "can be undone", "cannot be undone", "cannot be approved"
MAX_KINDS = 4
OUTPUT_OF_A_LONE_CALL, OUTPUT_IN_A_BATCH = 4000, 600  # characters shown after an approval


def marked(text: str, indent: int = 0) -> list[str]:
    """Return untrusted text as lines that each start with a mark, so that none can pass for one of our own."""
    return [f"{' ' * indent}{MARK}{line}" for line in escape_lines(text).split("\n")] if text else []


def of_call(preview: Preview) -> str:
    return "\n".join([preview.title, *marked(preview.body, 2)])


def as_preview(text: str, like: Preview) -> Preview:
    """The reverse of `of_call`, for a text that a `hold` hook has changed."""
    title, *rest = text.split("\n")
    return like._replace(title=title, body="\n".join(line.removeprefix(f"  {MARK}") for line in rest))


def of_batch(calls: Sequence[Call], nouns: Sequence[str], why: str) -> str:
    headline = count(calls, nouns)
    if blocked := sum(bool(call.obstacle) for call in calls):
        headline += f"; {blocked} {BLOCKED}"
    lines = [headline, why] if why else [headline]
    return "\n".join([*lines, of_calls(calls)])


def of_why(text: str, by_person: bool) -> str:
    whose = "your" if by_person else "the model's"
    return f"why, in {whose} words: {escape(' '.join(text.split()))}"


def with_obstacle(title: str, reason: str) -> str:
    return f"{title} (WARNING: this {BLOCKED}: {reason})"


def of_calls(calls: Sequence[Call]) -> str:
    def lines_of(call: Call) -> str:
        title = f" {call.number:{width}}{' !' if call.preview.effect == ACTS else '  '} {escape(call.preview.title)}"
        return "\n".join([title, *marked(call.preview.body, width + 6)])

    width = len(str(len(calls)))
    return "\n".join(map(lines_of, calls))


def count(calls: Sequence[Call], nouns: Sequence[str]) -> str:
    """Return a batch's headline, as in `30 moves, can be undone`."""
    kinds = Counter((noun, "" if noun else escape(call.name)) for call, noun in zip(calls, nouns, strict=True))
    named = [_several(*kind, times) for kind, times in kinds.most_common(MAX_KINDS)]
    if len(kinds) > MAX_KINDS:
        named.append("...")
    what = named[0] if len(kinds) == 1 else f"{len(calls)} calls ({', '.join(named)})"
    effects = Counter(call.preview.effect for call in calls)
    if effects[ACTS]:
        return f"{what}, {FINAL} (!)" if effects[ACTS] == len(calls) else f"{what}; {effects[ACTS]} marked ! {FINAL}"
    if effects[READS] == len(calls):
        return f"{what}, changes nothing"
    is_simulated = all(call.steps or call.preview.effect == READS for call in calls)  # there is no undo for moves
    return f"{what}, {'on the map only' if is_simulated else UNDOABLE}"


def _several(noun: str, name: str, times: int) -> str:
    if noun:
        return counted(times, noun)
    return f"{times} x {name}" if times > 1 else name


def changes_in_brief(calls: Sequence[tuple[int, Preview]], most: int = 10) -> list[str]:
    """Return a line for each of these numbered calls, with how many lines its diff adds and removes."""
    if not calls:
        return []
    counts = [lines_changed(each.body) if each.format == "diff" else "" for _, each in calls[:most]]
    width, digits = max(map(len, counts), default=0), len(str(calls[-1][0]))
    lines = [
        f" {count:>{width}}  {number:{digits}} {'!' if each.effect == ACTS else ' '} {clip(escape(each.title), 200)}"
        for (number, each), count in zip(calls, counts, strict=False)
    ]
    if len(calls) > most:
        lines.append(f" and {len(calls) - most:,} more")
    return lines


def lines_changed(diff: str) -> str:
    """Return how many lines a diff adds and removes, as in `+3 -1`."""
    hunks = f"\n{diff}".partition("\n@@ ")[2]
    hunks = re.sub(r"(?m)^--- .*\n\+\+\+ .*\n(?=@@ )", "", hunks)  # the headers of further files are not changes
    added, removed = hunks.count("\n+"), hunks.count("\n-")
    return f"+{added} -{removed}" if hunks else ""


def tally(outcomes: Sequence[str]) -> str:
    """Sum up a batch's outcomes, as in `27 of 30 calls done, 1 failed, 2 not run`."""
    counts = Counter(outcomes)
    others = [f"{times} {outcome.replace('-', ' ')}" for outcome, times in counts.items() if outcome != "done"]
    return ", ".join([f"{counts['done']} of {len(outcomes)} calls done", *others])


def output(result: Result, id: str, limit: int, indent: int = 0) -> list[str]:
    left = len(result.output) - limit
    notice = [f"{' ' * indent}[{left} more characters; `log {id}` shows all]"] if left > 0 else []
    if notice and (result.keeps_end or result.outcome == "failed"):  # an error's cause is usually at its end
        head, tail = ends(result.output, limit)
        return [*marked(head, indent), *notice, *marked(tail.removesuffix("\n"), indent)]
    return [*marked(result.output[:limit].removesuffix("\n"), indent), *notice]


def of_results(calls: Sequence[Call], results: Sequence[Result], id: str) -> list[str]:
    lines, width = [], len(str(len(calls)))
    for call, result in zip(calls, results, strict=True):
        lines.append(f" {call.number:{width}} {result.outcome:7} {clip(escape(call.preview.title), 200)}")
        limit = OUTPUT_OF_A_LONE_CALL if result.keeps_end or result.outcome == "failed" else OUTPUT_IN_A_BATCH
        lines += output(result, id, limit, width + 10)
    return lines
