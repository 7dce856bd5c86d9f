"""What the layer's hooks and verbs do where there is a workspace. Only then is this imported, with all the rest."""

import copy
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from . import (
    applying,
    controls,
    drafts,
    file_transfers,
    guard,
    homes,
    plan,
    prompt,
    review,
    search_settings,
    shared_programs,
    table,
    task_changes,
    undo,
    verbs,
)
from .mirror import Mirror, Sandbox
from .mirroring import REVIEW, active_draft, keep_the_mirror_current, started_programs, stop_programs
from .program_previews import is_switched_off, leaves_a_review, why_none, with_a_warning_on_stopping
from mirrorbot import BadInput, Failed, Finding, Json, Refused, Remedy
from mirrorbot.lib import pdf
from mirrorbot.lib.settings import MAIN, Settings
from mirrorbot.plugin.commands import FollowUp
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store.records import Task

__all__ = [
    "controls",
    "drafts",
    "prompt",
    "shared_programs",
    "started_programs",
    "stop_programs",
    "table",
    "task_changes",
    "file_transfers",
    "verbs",
]


def before_ask(s: Context, tag: str) -> None:
    if not (s.agent.last_proposed or s.memo.get("has begun")) and s.agent.name == MAIN:
        s.memo["has begun"] = True
        if notice := homes.advice_on_an_earlier_folder(s.settings):
            s.warn(notice)
    if tag != "propose":
        return
    guard.require_narrow(s.settings, s.settings.workspace or "")
    if not (s.robot or s.task or s.settings.get("MIRROR_GOAL")):
        remedy = Remedy('give one with `do "TEXT"`, or follow up with `say --reopen TEXT`', "task")
        raise BadInput("a workspace needs a task", remedy)


def instructions(s: Context) -> str:
    if (reason := why_none(s)) and not s.memo.get("has warned"):
        s.memo["has warned"] = True
        s.warn(f"the model cannot run programs: {reason}")
    return prompt.instructions(s, reason)


def checkup(s: Context) -> Iterator[Finding]:
    if is_switched_off(s.settings) or s.settings.switch("MIRROR_SANDBOX") is False:
        what = "no program runs" if is_switched_off(s.settings) else "programs run unconfined, with no review"
        yield Finding("sandbox", what, "unset MIRROR_RUN and MIRROR_SANDBOX to use it", is_needed=False)
    else:
        yield _of_the_sandbox(s.settings)
    if git := shutil.which("git", path=s.settings.get("PATH")):
        yield Finding("git", git)
    else:
        yield Finding("git", "not found, so the model cannot commit", "`apt install git`", is_needed=False)
    if reader := shutil.which("pdftotext", path=s.settings.get("PATH")):
        yield Finding("pdftotext", reader)
    else:
        yield Finding("pdftotext", "not found, so the model cannot read a PDF", pdf.INSTALL, is_needed=False)
    try:
        if service := search_settings.service_in(s.settings):
            yield Finding("search", str(service))
        elif s.settings.get("MIRROR_SEARCH"):
            yield Finding("search", "switched off")
        else:
            text = "without MIRROR_SEARCH, the model can search only in a workspace, on xAI's or OpenAI's own API"
            yield Finding("search", text, "set it to a SearXNG address, brave or tavily", is_needed=False)
    except BadInput as error:
        yield Finding("search", error.cause, error.remedy.words or "correct it, or unset it")


def _of_the_sandbox(settings: Settings) -> Finding:
    """Try the sandbox in an empty folder, since the current one may not be a workspace yet."""
    with tempfile.TemporaryDirectory() as folder:
        elsewhere = copy.copy(settings)
        elsewhere.workspace = folder
        try:
            Sandbox(elsewhere)
        except Refused as error:
            return Finding("sandbox", "the model cannot run programs", str(error))
    return Finding("sandbox", "bubblewrap works, so programs run in a mirror of the folder")


def hold(item: Json, s: Context) -> Json:
    for add in (
        undo.with_remarks,
        review.with_remarks,
        plan.with_its_cost_in_undos,
        with_a_warning_on_stopping,
        table.with_its_folder,
    ):
        item = add(item, s)
    return item


def follow_up(s: Approving) -> FollowUp | None:
    applying.end_the_run(s)
    if active_draft(s):  # its review comes at its end
        return None
    if s.outcome in ("ran", "not-ran"):
        applying.remove_temporaries(s)
        has_run_a_program = any(leaves_a_review(call.record) for call in s.approved.calls)
    else:
        has_run_a_program = s.scratch.get("has run a program", False)
    return review.follow_up(s, table.of_a_review()) if has_run_a_program else None


def after_item(s: Approving) -> None:
    if s.scratch.get("has changed the folder"):
        keep_the_mirror_current(s, s.approved.id)
    review.forget(s, s.approved.record)


def after_deny(s: Approving, command: Json) -> None:
    if command["cmd"] == REVIEW:
        keep_the_mirror_current(s, s.item["id"])
        review.forget(s, s.item)


def task_ended(s: Context, task: Task) -> None:
    """Stop the task's programs in the shared mirror. A draft stops those in its own."""
    mirror = Mirror(s.settings)
    with suppress(Failed):
        if names := [each["name"] for each in mirror.started() if each["task"] in s.history.family(task.id)]:
            mirror.stop(names, "stopped")
            s.tell(f"stopped with the task: {', '.join(names)}", Remedy("`apply` offers any last changes", "apply"))
