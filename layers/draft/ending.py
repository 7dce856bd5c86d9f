"""The end of a draft: its programs are stopped, and all that it has changed becomes one review."""

import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from . import notes
from mirrorbot import Failed, Json, Remedy
from mirrorbot.data.text import clip, escape, first_line
from mirrorbot.plugin import wording
from mirrorbot.plugin.commands import READS, FollowUp
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import DONE, FAILED, GIVEN_UP, WITHDRAWN, Call, Kind, Result

if TYPE_CHECKING:
    from mirrorbot import Bot

SUMMARY_LINES, SUMMARY_CHARACTERS, PROGRAMS_SHOWN = 15, 1500, 3
_HARMLESS_IN_GIT = ("add", "commit", "status", "diff", "log", "show", "branch", "rev-parse")
_STILL_RUNNING = "the model changed no file after that, but a started program was still running"


def end(bot: "Bot", why: str) -> Json:
    """`why` is empty if the model has ended it."""
    try:
        return bot.leave_pending(partial(_review, why))
    except Failed:  # it has ended even if its review cannot be made
        bot.update(_stop, patient=True)
        raise


def _stop(s: Context) -> bool:
    """Return whether a started program was still running."""
    if not (own := notes.at_work(s)):
        return False
    if item := s.pending:
        s.on_commit(lambda tx: tx.discard(item, WITHDRAWN, "its draft has ended"))
    own["start"], mirror = None, notes.mirror_of(s, s.task_id)
    had_programs = bool(mirror.has_running_programs)
    mirror.stop_programs()
    return had_programs


def _review(why: str, s: Context) -> FollowUp:
    if s.pending and not notes.at_work(s):
        raise s.pending.already_pending()
    had_programs = _stop(s)
    mirror, (words, hints), own = notes.mirror_of(s, s.task_id), _last_words(s), notes.of(s) or {}
    opening = [f"WARNING: the draft is unfinished: {escape(why)}"] if why else []
    own["ending"] = own.get("ending") or [[*opening, *words, *_on_its_programs(s, had_programs)], hints]
    review: FollowUp = mirror.review(*own["ending"])
    if review.command:
        return review
    is_through = s.current_task and s.current_task.status == DONE and not review.remark
    opening = [f"the draft has ended, and has changed no file{why and f': {escape(why)}'}"]
    kept = (
        [review.remark, s.advise("its copy stays", Remedy("`draft --discard` removes it", "discard"))]
        if review.remark
        else []
    )
    remark = "\n".join([*opening, *kept, *words])
    return review._replace(remark=remark, on_saved=mirror.remove if is_through else lambda: None)


def _last_words(s: Context) -> tuple[list[str], list[str]]:
    """Return the lines, and those among them that only a terminal needs."""
    task, question = s.current_task, (notes.of(s) or {}).get("question")
    if not (text := question or (task and task.closing)):
        return [], []
    heading = "asks" if question else "has given up" if task and task.status == GIVEN_UP else "says"
    shown = clip("\n".join(text.strip().split("\n")[:SUMMARY_LINES]), SUMMARY_CHARACTERS)
    rest = [f"[`log {task.closed_by or s.agent.last_ran}` has the rest]"] if task and shown != text.strip() else []
    return [f"the model {heading}:", *wording.marked(shown, 2), *rest], rest


def _on_its_programs(s: Context, had_programs: bool) -> list[str]:
    """The latest ones with their verdicts, and what was changed after them. A mere commit would hide the tests."""
    verdicts, changed, was_cut_short = list[str](), dict[str, None](), False
    for call, result in _calls_made(s):
        if call.name in ("shell.run", "shell.start") and not (result.outcome == DONE and _only_commits(call.command)):
            verdicts.append(
                escape(f"{clip(first_line(result.output).strip('[]'), 40)}: {clip(call.preview.title, 150)}")
            )
            changed, was_cut_short = {}, result.outcome != DONE and not result.output.startswith("[exit code")
        elif call.name.startswith("file.") and call.preview.effect != READS and result.outcome == DONE:
            changed[call.command["path"]] = None
    if not verdicts:
        return ["it has run no program that could check its work"]
    *earlier, last = verdicts[-PROGRAMS_SHOWN:]
    if changed:
        since = (
            f"WARNING: changed after that program, and so not checked by it: {escape(clip(', '.join(changed), 200))}"
        )
    elif was_cut_short or had_programs:
        since = "WARNING: a program was stopped, so its changes may be half made" if was_cut_short else _STILL_RUNNING
    else:
        since = "no file was changed after that"
    return [*(f"earlier program: {each}" for each in earlier), f"last program: {last}", since]


def _calls_made(s: Context) -> Iterator[tuple[Call, Result]]:
    for event in s.history.events(Kind.ENDED, task=s.task_id, after=(notes.of(s) or {}).get("since", 0)):
        if item := s.history.item(event.item):
            yield from (
                pair for pair in zip(item.calls, item.results, strict=False) if pair[1].outcome in (DONE, FAILED)
            )


def _only_commits(command: Json) -> bool:
    """Whether it is nothing but git commands that leave the files as they are."""
    argv = command["argv"]
    if len(argv) != 3 or argv[1] not in ("-c", "-lc"):
        return argv[0] == "git" and "".join(argv[1:2]) in _HARMLESS_IN_GIT
    unquoted = re.sub(r"""'[^']*'|"[^"$`]*\"""", "x", argv[2])
    each_is_git = (
        re.fullmatch(rf"\s*git +({'|'.join(_HARMLESS_IN_GIT)})\b[^<>|&$`]*", part)
        for part in re.split(r"&&|;|\n", unquoted.strip())
    )
    return all(each_is_git)
