"""The end of a draft: its programs are stopped, and all that it has changed becomes one review."""

import re
from collections.abc import Iterator
from functools import partial

from . import notes
from mirrorbot import Bot, Failed, Json, Remedy
from mirrorbot.data.text import clip, escape, first_line
from mirrorbot.plugin import wording
from mirrorbot.plugin.commands import READS, FollowUp
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import DONE, FAILED, GIVEN_UP, WITHDRAWN, Call, Kind, Result

SUMMARY_LINES, SUMMARY_CHARACTERS, PROGRAMS_SHOWN = 15, 1500, 3
_HARMLESS_IN_GIT = ("add", "commit", "status", "diff", "log", "show", "branch", "rev-parse")


def end(bot: Bot, why: str) -> Json:
    """End the draft, and leave its review pending. `why` is empty if the model has ended it."""
    try:
        return bot.leave_pending(partial(_review, bot, why))
    except Failed:  # the draft must stop even if its review cannot be made
        bot.update(_stop, patient=True)
        raise


def _stop(s: Context) -> None:
    if not (own := notes.active(s)):
        return
    if item := s.pending:
        s.on_commit(lambda tx: tx.discard(item, WITHDRAWN, "its draft has ended"))
    own["start"] = None
    stop_programs(s, own)


def stop_programs(s: Context, own: Json) -> None:
    mirror = notes.mirror_of(s, s.task_id)
    own["had_programs"] = own.get("had_programs") or mirror.has_running_programs
    mirror.stop_programs()


def _review(bot: Bot, why: str, s: Context) -> FollowUp:
    if s.pending and not notes.active(s):
        raise s.pending.already_pending()
    _stop(s)
    mirror, own = notes.mirror_of(s, s.task_id), notes.of(s) or {}
    (words, hints), had_programs = _last_words(s), own.pop("had_programs", False)
    opening = [f"WARNING: the draft is unfinished: {escape(why)}"] if why else []
    own["ending"] = own.get("ending") or [[*opening, *words, *_program_summary(s, had_programs)], hints]
    review: FollowUp = mirror.review(*own["ending"])
    if review.command:
        return review
    lines = ["the draft has ended, and has changed no file" + (f": {escape(why)}" if why else "")]
    if review.remark:
        lines += [review.remark, s.advise("its copy stays", Remedy("`draft --discard` removes it", "discard"))]
    is_finished = s.current_task and s.current_task.status == DONE and not review.remark
    lines += [*words, *go_on_with_the_queue(bot, s)]
    return review._replace(remark="\n".join(lines), on_saved=mirror.remove if is_finished else lambda: None)


def go_on_with_the_queue(bot: Bot, s: Context) -> list[str]:
    """Begin any queued task, now that no review will be approved. Return the lines for the person."""
    if steer := bot.layer("steer"):
        steer.begin_the_next_task(s)
    return s.told_with_remedies()


def _last_words(s: Context) -> tuple[list[str], list[str]]:
    """Return the lines that quote the model's question or summary, and those of them that only a terminal needs."""
    task, question = s.current_task, (notes.of(s) or {}).get("question")
    if not (text := question or (task and task.closing)):
        return [], []
    heading = "asks" if question else "has given up" if task and task.status == GIVEN_UP else "says"
    shown = clip("\n".join(text.strip().split("\n")[:SUMMARY_LINES]), SUMMARY_CHARACTERS)
    rest = [f"[`log {task.closed_by or s.agent.last_ran}` has the rest]"] if task and shown != text.strip() else []
    return [f"the model {heading}:", *wording.marked(shown, 2), *rest], rest


def _program_summary(s: Context, had_programs: bool) -> list[str]:
    """Return lines on how the latest programs ended, and on what was changed after them.

    A program that only commits is left out, since it would hide the result of the tests.
    """
    verdicts, changed, was_cut_short = list[str](), dict[str, None](), False
    for call, result in _calls_made(s):
        if call.name in ("shell.run", "shell.start") and not (result.outcome == DONE and _only_commits(call.command)):
            verdicts.append(
                escape(f"{clip(first_line(result.output).strip('[]'), 40)}: {clip(call.preview.title, 150)}")
            )
            changed, was_cut_short = {}, result.outcome != DONE and not result.output.startswith("[exit code")
        elif _is_a_change_of_the_models(call) and result.outcome == DONE:
            changed[call.command["path"]] = None
    if not verdicts:
        return ["it has run no program that could check its work"]
    *earlier, last = verdicts[-PROGRAMS_SHOWN:]
    if changed:
        paths = escape(clip(", ".join(changed), 200))
        since = f"WARNING: changed after that program, and so not checked by it: {paths}"
    elif was_cut_short:
        since = "WARNING: a program was stopped, so its changes may be half made"
    elif had_programs:
        since = "the model changed no file after that, but a started program was still running"
    else:
        since = "no file was changed after that"
    return [*(f"earlier program: {each}" for each in earlier), f"last program: {last}", since]


def _calls_made(s: Context) -> Iterator[tuple[Call, Result]]:
    for event in s.history.events(Kind.ENDED, task=s.task_id, after=(notes.of(s) or {}).get("since", 0)):
        if item := s.history.item(event.item):
            yield from (
                pair for pair in zip(item.calls, item.results, strict=False) if pair[1].outcome in (DONE, FAILED)
            )


def _is_a_change_of_the_models(call: Call) -> bool:
    """The person's undo between two parts of a draft is a file command too, but it has no path."""
    return call.name.startswith("file.") and call.preview.effect != READS and "path" in call.command


def _only_commits(command: Json) -> bool:
    """Return whether the program runs nothing but git commands that leave the files unchanged."""
    argv = command["argv"]
    if len(argv) != 3 or argv[1] not in ("-c", "-lc"):
        return len(argv) > 1 and argv[0] == "git" and argv[1] in _HARMLESS_IN_GIT
    unquoted = re.sub(r"""'[^']*'|"[^"$`]*\"""", "x", argv[2])
    each_is_git = (
        re.fullmatch(rf"\s*git +({'|'.join(_HARMLESS_IN_GIT)})\b[^<>|&$`]*", part)
        for part in re.split(r"&&|;|\n", unquoted.strip())
    )
    return all(each_is_git)
