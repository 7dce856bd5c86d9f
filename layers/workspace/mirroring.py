"""The workspace's mirror, as one operation uses it."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from .caching import cached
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


def active_draft(s: Context) -> Draft | None:
    """Return the active draft, if any.

    While there is one, the agent's file commands and programs work in its mirror.
    """
    found: Draft | None = None if s.caller else s.call("draft")
    return found


def mirror_of(s: Context, draft: str | None = None) -> Mirror:
    """Return the active draft's mirror, or the shared one if there is no draft.

    With a task's ID as `draft`, return the mirror of that task's draft, whether or not it is active.
    """
    if not draft:
        active = active_draft(s)
        draft = active.task if active else None
    return cached(s.scratch, f"mirror {draft}", lambda: Mirror(s.settings, draft))


def folder_in_use(s: Context) -> Folder:
    """Return the folder that file commands work in."""
    return mirror_of(s).copy.files if active_draft(s) else Folder(s.settings.workspace or "")


def sandbox_of(s: Context) -> Sandbox:
    """Return the sandbox, which is tried out only once. Raises Refused if it does not work."""
    return cached(s.memo, "sandbox", lambda: Sandbox(s.settings))


def update_the_mirror(s: Approving, secrets: list[str] | None = None, decided: str = "") -> list[str]:
    """Update the mirror, and return a note on any work of the programs' that is lost.

    `decided` is an item that counts as decided, although that is not yet committed.
    """

    def open_reviews() -> list[str]:
        items = (item for item in s.history.open_items() if item.status in (PENDING, RUNNING) and item.id != decided)
        return [
            s.history.complete(item).record.get(REVIEW_ID, "")
            for item in items
            if item.origin.log_fields["cmd"] == REVIEW
        ]

    mirror = mirror_of(s)
    if active_draft(s):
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
    """Update the mirror if programs are running, so that they see an approved change at once, and lose a denied one."""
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
