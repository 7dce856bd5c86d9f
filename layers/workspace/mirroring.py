"""The workspace's mirror, as one operation uses it."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from .folder import Folder
from .mirror import Mirror, Sandbox
from .mirror.scanning import TooMuch
from mirrorbot import Failed, Json
from mirrorbot.data.text import clip, escape
from mirrorbot.plugin.commands import Draft
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store.records import PENDING, RUNNING

REVIEW = "review.changes"  # the command of a review
REVIEW_ID = "mirror.review"  # in its record: the name of its folder in the mirror


def draft_at_work(s: Context) -> Draft | None:
    """While there is one, the agent's file commands and programs work in its mirror."""
    found: Draft | None = None if s.caller else s.call("draft")
    return found


def mirror_of(s: Context, draft: str | None = None) -> Mirror:
    """`draft` is the ID of a task whose draft is meant, whether or not that is at work."""
    at_work = draft_at_work(s)
    key = f"mirror {(draft := draft or (at_work.task if at_work else None))}"
    found: Mirror = s.scratch.get(key) or s.scratch.setdefault(key, Mirror(s.settings, draft))
    return found


def folder_in_use(s: Context) -> Folder:
    """The one that file commands work in."""
    return mirror_of(s).copy.files if draft_at_work(s) else Folder(s.settings.workspace or "")


def sandbox_of(s: Context) -> Sandbox:
    """Raises Refused if none works. One that does is remembered."""
    found: Sandbox = s.memo.get("sandbox") or s.memo.setdefault("sandbox", Sandbox(s.settings))
    return found


def update_the_mirror(s: Approving, secrets: list[str] | None = None, decided: str = "") -> list[str]:
    """Return a note on any work of the programs' that is lost. The item `decided` lacks only its commit."""

    def open_reviews() -> list[str]:
        items = (item for item in s.history.open_items() if item.status in (PENDING, RUNNING) and item.id != decided)
        return [
            s.history.complete(item).record.get(REVIEW_ID, "")
            for item in items
            if item.origin.log_fields["cmd"] == REVIEW
        ]

    mirror = mirror_of(s)
    if draft_at_work(s):
        if not mirror.copy.exists:
            raise Failed("the draft's mirror is gone")
        mirror.copy.prepare_as_it_is(secrets or [], bool(mirror.started()))
        return []
    s.take_turn("files")
    s.scratch.pop("has changed the folder", None)
    if not mirror.copy.exists and mirror.started():
        mirror.discard()
    return bring_up_to_date(s, mirror, open_reviews, secrets or [])


def bring_up_to_date(
    s: Approving, mirror: Mirror, open_reviews: Callable[[], list[str]] = list, secrets: Sequence[str] = ()
) -> list[str]:
    try:
        return mirror.copy.update(open_reviews, secrets, bool(mirror.started()), s.say_how_far)
    except TooMuch as error:
        raise Failed(f"this folder cannot be mirrored: {error.cause}", error.remedy) from None


def keep_the_mirror_current(s: Approving, decided: str) -> None:
    """A program that is running sees an approved change at once, and loses a denied one."""
    if mirror_of(s).started() and mirror_of(s).copy.exists:
        try:
            for note in update_the_mirror(s, decided=decided):
                s.tell(f"in the mirror, {note}")
        except (Failed, OSError) as error:
            s.tell(escape(f"the started programs do not see this yet: {error}"))


def started_programs(s: Context) -> list[Json]:
    with suppress(Failed):
        return [_with_a_summary(each) for each in mirror_of(s).started()]
    return []


def _with_a_summary(program: Json) -> Json:
    state = "running" if program["exit_code"] is None else f"exit code {program['exit_code']}"
    state += "".join(f"; port {port} is at http://127.0.0.1:{outer}" for port, outer in program["ports"].items())
    return {**program, "summary": f"{program['name']} ({state}): {clip(' '.join(program['argv']), 60)}"}


def stop_programs(s: Context, names: list[str]) -> None:
    with suppress(Failed):
        mirror_of(s).stop(names, "stopped")
