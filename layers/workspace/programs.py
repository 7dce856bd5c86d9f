"""Running the `shell.*` calls. What their programs change in the mirror goes to review.py."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .folder import named, shown
from .mirror import Request, Sandbox
from .mirror.connection import Connection
from .mirror.manifest import LARGE, SECRET
from .mirror.program import HALTED, TOO_MUCH_DISK, Program
from .mirror.running import PreparedLaunch
from .mirroring import mirror_of, sandbox_of, update_the_mirror
from .program_previews import LAUNCHING, PLACES, TERMS, is_confined, preview, recheck, terms_in, timeout_in
from mirrorbot import Failed, Json, Result
from mirrorbot.data.text import brief
from mirrorbot.lib.hosts import Host
from mirrorbot.plugin.context import Approving

__all__ = ["is_confined", "preview", "recheck", "run"]

IDLE_SECONDS = 30 * 60
FIRST_OUTPUT_SECONDS, ANSWER_SECONDS, TICK_SECONDS = 5, 1, 0.2
LINES_LIVE, BY_CTRL_C = 10, "stopped by Ctrl-C"
_STYLES = re.compile(r"\x1b\[[0-9;?]*[mKGhl]")  # colours and the like, which some programs print even into a pipe


def run(s: Approving, command: Json) -> Result:
    name = command["cmd"]
    if name in LAUNCHING:
        return _run(s, command) if name == "shell.run" else _start(s, command)
    notes = prepare(s, []) if name in ("shell.read", "shell.write") else []
    s.outside()
    with _supervisor(s) as supervisor:
        if name == "shell.expose":
            terms, port = terms_in(s), command["port"]
            is_open_already = terms["network"] or not terms["sandbox"]
            return Result(output=f"http://127.0.0.1:{port if is_open_already else supervisor.ask('expose', port=port)}")
        if name == "shell.stop":
            news = supervisor.ask("stop", name=command["name"], why="stopped")
            return _result(s, news, notes)._replace(outcome="done")
        if name == "shell.write":
            supervisor.ask("write", name=command["name"], text=command["text"], close=command.get("close", False))
        seconds = ANSWER_SECONDS if name == "shell.write" else min(command.get("wait", 0), timeout_in(s.settings))
        return _result(s, _await_news(s, supervisor, command["name"], seconds), notes)


def _run(s: Approving, command: Json) -> Result:
    with launching(s, command, timeout_in(s.settings)) as (prepared, notes):
        s.on_interrupt(lambda: None)  # from here on Ctrl-C waits until there is a program to stop
        program = Program(prepared.launch)
        try:
            s.on_interrupt(lambda: program.stop(BY_CTRL_C))
            program.write(command.get("stdin", "").encode(errors="surrogateescape"))
            program.write(None)
            while not program.wait(TICK_SECONDS):
                _show_live(s, program.latest(4096))
        finally:
            program.stop("stopped")
        news = {key: getattr(program, key) for key in ("exit_code", "stopped_by", "has_started")}
        refused = prepared.supervisor.ask("refused") if prepared.supervisor and command.get("hosts") else []
    return _result(s, {**news, "output": program.take_output(), "refused": refused}, notes)


def _start(s: Approving, command: Json) -> Result:
    name = command["name"]
    if mirror_of(s).is_running(name):
        return Result("failed", f"{name} is running already")
    with launching(s, command, None) as (prepared, notes):
        supervisor = hand_to_the_supervisor(s, command, prepared)
        if "stdin" in command:
            supervisor.ask("write", name=name, text=command["stdin"], close=False)
        return _result(s, _await_news(s, supervisor, name, FIRST_OUTPUT_SECONDS), notes)


def hand_to_the_supervisor(s: Approving, command: Json, prepared: PreparedLaunch) -> Connection:
    assert prepared.supervisor
    about = {
        "name": command["name"],
        "argv": command["argv"],
        "hosts": command.get("hosts", []),
        "secrets": command.get("secrets", []),
        "task": s.task_id,
        "agent": s.agent.name,
    }
    prepared.supervisor.ask("start", about=about, launch=prepared.launch, idle_seconds=IDLE_SECONDS)
    if s.caller:
        s.memo.setdefault("started for a caller", []).append(command["name"])
    return prepared.supervisor


@contextmanager
def launching(
    s: Approving, command: Json, seconds: float | None, options: Sequence[str] = ()
) -> Iterator[tuple[PreparedLaunch, list[str]]]:
    terms, places = s.item[TERMS], s.item.get(PLACES, {"cwd": "", "secrets": []})
    box: Sandbox | None = sandbox_of(s) if terms["sandbox"] else None
    notes, hosts = prepare(s, places["secrets"]), list(map(Host.of, command.get("hosts", ())))
    request = Request(command["argv"], places["cwd"], hosts, places["secrets"], terms["network"], seconds, options)
    s.outside()
    with mirror_of(s).launching(request, box, s.store.halt_pipe(s.agent.name)) as prepared:
        yield prepared, [*notes, *prepared.problems]


def prepare(s: Approving, secrets: list[str]) -> list[str]:
    """Bring the mirror up to date, and return any notes for the model on that."""
    if not s.item[TERMS]["sandbox"]:
        return []
    copy = mirror_of(s).copy
    known = dict(copy.manifest.left_out) if copy.exists else None
    notes = update_the_mirror(s, secrets)
    s.scratch["secrets given"] = copy.secrets_among(secrets)
    if copy.git_copy.problem:
        notes.append(f"git cannot be used here: {copy.git_copy.problem}")
    if copy.manifest.left_out != known:
        notes += _on_the_left_out(s)
    return notes


def _on_the_left_out(s: Approving) -> Iterator[str]:
    copy = mirror_of(s).copy
    if hidden := [path for path in copy.manifest.left_out_as(SECRET) if path not in s.scratch.get("secrets given", ())]:
        yield f'left out as secret, unless a call lists it under "secrets": {named(hidden)}'
    if copy.git and copy.git.prefix:
        yield f"of the repository, only {shown(copy.git.prefix)} is here"
    if copy.manifest.git.get("is_cut"):
        yield "the repository is large, so git has only its latest commits here"
    if large := copy.manifest.left_out_as(LARGE):
        yield f"too large to copy (MIRROR_COPY_MB), and so read-only: {named(large)}"


def _supervisor(s: Approving) -> Connection:
    if supervisor := mirror_of(s).supervisor():
        return supervisor
    raise Failed("no started program is running any more")


def _await_news(s: Approving, supervisor: Connection, name: str, seconds: float) -> Json:
    deadline, interrupts = time.monotonic() + seconds, list[None]()
    s.on_interrupt(lambda: interrupts.append(None))
    while not interrupts and (left := deadline - time.monotonic()) > 0:
        if (so_far := supervisor.ask("wait", name=name, seconds=min(left, 2 * TICK_SECONDS)))["is_settled"]:
            break
        _show_live(s, so_far["latest"])
    return dict(supervisor.ask("read", name=name))


def _show_live(s: Approving, latest: str) -> None:
    """Show the last lines of the output. A line that redraws itself, like a progress bar, shows in its latest form."""
    lines = s.settings.keys.scrub_so_far(_STYLES.sub("", latest)).rstrip().split("\n")[-LINES_LIVE:]
    if latest:
        s.say_how_far("\n".join(["", *(line.rstrip("\r").rpartition("\r")[2] for line in lines)]))


def _result(s: Approving, news: Json, notes: list[str]) -> Result:
    code, stopped_by, is_sandboxed = news["exit_code"], news["stopped_by"], s.item[TERMS]["sandbox"]
    if not news["has_started"]:
        return Result(
            "failed", f"it could not be started in the sandbox: {brief(news['output'].strip(), 300)}", was_made=False
        )
    if news["refused"]:
        notes.append(f'refused, since they are not under "hosts": {", ".join(news["refused"])}')
    if is_sandboxed and stopped_by.startswith(TOO_MUCH_DISK):
        mirror_of(s).discard()
        notes.append("the mirror is discarded, with all changes in it")
    elif is_sandboxed and ((code and not stopped_by) or "No such file" in news["output"]):
        notes += _on_the_left_out(s)
    s.scratch["has run a program"] = is_sandboxed
    s.scratch["was stopped"] = s.scratch.get("was stopped") or stopped_by not in ("", "stopped")
    verdict = stopped_by or ("still running" if code is None else f"exit code {code}")
    lines = [f"[{note}]" for note in dict.fromkeys([verdict, *notes])]
    return Result(
        "failed" if code or stopped_by else "done",
        "\n".join(filter(None, [*lines, _STYLES.sub("", news["output"])])),
        keeps_end=True,
        facts={"stopped": True} if stopped_by in (BY_CTRL_C, HALTED) else {},
    )
