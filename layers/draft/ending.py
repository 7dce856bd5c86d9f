"""The end of a draft: its programs are stopped, and all that it has changed becomes one review."""

from functools import partial
from typing import TYPE_CHECKING

from . import notes
from mirrorbot import Failed, Json
from mirrorbot.data.text import clip, escape
from mirrorbot.plugin import wording
from mirrorbot.plugin.commands import FollowUp
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import DONE, GIVEN_UP, WITHDRAWN

if TYPE_CHECKING:
    from mirrorbot import Bot

SUMMARY_LINES, SUMMARY_CHARACTERS = 15, 1500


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
    mirror, words = notes.mirror_of(s, s.task_id), _last_words(s)
    opening = [f"WARNING: the draft is unfinished: {escape(why)}"] if why else []
    review: FollowUp = mirror.review([*opening, *words, *_on_its_programs(notes.of(s) or {}, had_programs)])
    if review.command:
        return review
    is_done = s.current_task and s.current_task.status == DONE
    remark = f"the draft has ended, and has changed no file{why and f': {escape(why)}'}"
    return review._replace(remark="\n".join([remark, *words]), on_saved=mirror.remove if is_done else lambda: None)


def _last_words(s: Context) -> list[str]:
    task, question = s.current_task, (notes.of(s) or {}).get("question")
    if not (text := question or (task and task.closing)):
        return []
    heading = "asks" if question else "has given up" if task and task.status == GIVEN_UP else "says"
    shown = clip("\n".join(text.strip().split("\n")[:SUMMARY_LINES]), SUMMARY_CHARACTERS)
    rest = [f"[`log {task.closed_by or s.agent.last_ran}` has the rest]"] if task and shown != text.strip() else []
    return [f"the model {heading}:", *wording.marked(shown, 2), *rest]


def _on_its_programs(own: Json, had_programs: bool) -> list[str]:
    if not own.get("programs"):
        return ["it has run no program"]
    *earlier, last = map(escape, own["programs"])
    if changed := own["changed_since"]:
        since = (
            f"WARNING: changed after that program, and so not checked by it: {escape(clip(', '.join(changed), 200))}"
        )
    elif had_programs:
        since = "the model changed no file after that, but a started program was still running"
    else:
        since = "no file was changed after that"
    return [*(f"earlier program: {each}" for each in earlier), f"last program: {last}", since]
