"""`shell.run`: a program that the person has listed, confined, with its file changes applied afterwards."""

import glob
import os
import shlex
import tempfile
import time

from . import applying, plan, sandbox, toolchains
from .folder import FOLDER, first_few, shown
from .overlay import Overlay, TooMuch
from .process import Process
from .sandbox import DIRECT, OFF, OVERLAY
from .tree import Change
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import Failed, Refused
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.commands import ACTS, CHANGES, Preview, Result
from mirrorbot.plugin.context import Approving, Context

DEFAULT_TIMEOUT, CHANGES_LISTED = 600, 40
_TERMS = "mirror.terms"
_CONFINEMENTS = (
    (OVERLAY, "sandboxed: your home is hidden, and its file changes can be undone"),
    (
        DIRECT,
        "sandboxed: your home is hidden, but no overlay works here, so its file changes cannot be undone",
    ),
    (OFF, "NOT sandboxed (MIRROR_SANDBOX=off): it runs with all your rights, and cannot be undone"),
)


def preview(s: Context, command: Json) -> Preview:
    argv, terms = command["argv"], _terms(s.settings)
    if any("\0" in word or not _is_encodable(word) for word in argv):
        raise Refused("argv holds a character that no program can be given")
    _require_listed(s.settings, argv[0])
    _timeout(s.settings)
    if terms["sandbox"] and "confinement" not in s.memo:
        s.memo["confinement"] = sandbox.best_confinement(s.settings)
    confinement = s.memo["confinement"] if terms["sandbox"] else OFF
    if "/" not in argv[0] and not _find(s.settings, argv[0], confinement):
        raise Refused(f"the program {brief(argv[0])} is not installed")
    s.item[_TERMS], s.scratch["after_a_program"] = {**terms, "confinement": confinement}, True
    network = "" if confinement == OFF else "; it CAN use the network" if terms["network"] else "; no network"
    # A word of several lines, such as a script, is easier to read below than as one line of escapes.
    quoted = shlex.join(argv)
    title, rest = (f"run {quoted}", []) if "\n" not in quoted else (f"run {shlex.quote(argv[0])} ...", [quoted])
    body = "\n".join([dict(_CONFINEMENTS)[confinement] + network, *rest])
    return Preview(title, body, effect=CHANGES if confinement == OVERLAY and not terms["network"] else ACTS)


def recheck(s: Context, command: Json) -> None:
    _require_listed(s.settings, command["argv"][0])
    _timeout(s.settings)
    if any(s.item[_TERMS][key] != value for key, value in _terms(s.settings).items()):
        raise Refused("MIRROR_SANDBOX or MIRROR_RUN_NETWORK is not as it was when this was shown")


def run(s: Approving, command: Json) -> Result:
    argv, confinement, root = command["argv"], s.item[_TERMS]["confinement"], s.settings.workspace or ""
    program, seconds = _find(s.settings, argv[0], confinement), _timeout(s.settings)
    for left_by_a_crash in glob.glob(os.path.join(glob.escape(s.settings.home), ".mirror-sandbox-*")):
        sandbox.remove(left_by_a_crash)
    s.outside()
    if confinement == OFF:
        return Process(s, [program or argv[0], *argv[1:]], s.settings.for_a_child(), seconds).result([])
    with sandbox.scratch_folders(s.settings) as scratch, tempfile.TemporaryFile() as report:
        wrapper = sandbox.command_line(s.settings, confinement, scratch, program, s.item[_TERMS]["network"])
        began = time.time_ns()
        wrapper += ["--json-status-fd", str(report.fileno()), "--"]
        process = Process(s, [*wrapper, *argv], {}, seconds, report.fileno())
        # Bubblewrap's own failure has the exit code of a failing program, but it reports no program's end.
        if not process.stopped_by and b"exit-code" not in os.pread(report.fileno(), 65536, 0):
            raise Failed(f"{brief(argv[0])} could not be started in the sandbox: {brief(process.output.strip(), 300)}")
        if confinement == DIRECT:
            return process.result([])
        if process.stopped_by:
            return process.result(["[its file changes were thrown away]"])
        try:
            overlay = Overlay(os.path.join(scratch, "upper"), root, plan.guard(s), began)
        except TooMuch as error:
            return process.result([f"[it changed {error}, so none of its changes were applied]"])._replace(
                outcome="failed"
            )
        return _apply(s, overlay, process)


def _apply(s: Approving, overlay: Overlay, process: Process) -> Result:
    objections = overlay.objections
    try:
        if overlay.changes and not objections:
            applying.apply(s, overlay.changes, lambda change: overlay.upper.open(change.path), overlay.access())
    except (OSError, Failed, Refused) as error:  # the output is worth keeping all the same
        objections = [str(getattr(error, "strerror", error))]
    if objections:
        notes = [f"[not applied: {reason}]" for reason in objections[:CHANGES_LISTED]]
        return process.result(["[none of its file changes were applied]", *notes])._replace(outcome="failed")
    lines = first_few(list(dict.fromkeys(map(_in_words, overlay.changes))), CHANGES_LISTED)
    return process.result([f"[file changes: {', '.join(lines)}]"] if lines else [])


def _in_words(change: Change) -> str:
    node = change.after or change.before
    what = "deleted" if change.after is None else "changed" if change.before else "made"
    return f"{what} {shown(change.path + ('/' if node and node.kind == FOLDER else ''))}"


def _terms(settings: Settings) -> Json:
    switch = settings.switch
    return {"sandbox": switch("MIRROR_SANDBOX") is not False, "network": bool(switch("MIRROR_RUN_NETWORK"))}


def _timeout(settings: Settings) -> float:
    return settings.seconds("MIRROR_RUN_TIMEOUT") or DEFAULT_TIMEOUT


def _require_listed(settings: Settings, program: str) -> None:
    listed = settings.entries("MIRROR_RUN")
    if not listed:
        raise Refused("MIRROR_RUN is not set here, so no program may be run")
    project = _terms(settings)["sandbox"] and toolchains.project_environment(settings.workspace or "")
    folder, name = os.path.split(os.path.normpath(os.path.join(settings.workspace or "", program)))
    is_projects = project and folder == os.path.join(project, "bin") and name in listed
    if not (program and (program in listed or is_projects or "any" in map(str.lower, listed))):
        hint = "; give each argument as a word of its own" if " " in program else ""
        raise Refused(
            f"{brief(program)} may not be run: the first word of argv must be one of {', '.join(listed)}{hint}"
        )


def _find(settings: Settings, program: str, confinement: str) -> str | None:
    path = toolchains.search_path(settings, with_project=confinement != OFF)
    return toolchains.find(program, path, settings.workspace or "")


def _is_encodable(word: str) -> bool:
    try:
        os.fsencode(word)
    except UnicodeEncodeError:
        return False
    return True
