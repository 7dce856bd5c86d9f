"""`shell.run`, and the commands for programs that keep running. What they change in the mirror goes to review.py."""

import os
import re
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager

from . import plan, review
from .folder import FOLDER, first_few, shown
from .mirror import Request, Sandbox
from .mirror.connection import Connection
from .mirror.copy import copy_limit
from .mirror.hosts import Host
from .mirror.manifest import LARGE, SECRET
from .mirror.program import TOO_MUCH_DISK, Program
from .mirror.running import WayIn
from .mirror.toolchains import ENVIRONMENTS
from .review import mirror_of
from mirrorbot import Failed, Json, Preview, Refused, Result
from mirrorbot.data.text import brief, clip
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.commands import ACTS, CHANGES, READS
from mirrorbot.plugin.context import Approving, Context

DEFAULT_TIMEOUT, IDLE_SECONDS, MAX_STARTED = 600, 30 * 60, 10
FIRST_OUTPUT_SECONDS, ANSWER_SECONDS, TICK_SECONDS = 5, 1, 0.2
LINES_LIVE, MOST_NAMED, LONGEST_WORD = 10, 10, 200
LAUNCHING = ("shell.run", "shell.start")
_TERMS, _PLACES = "mirror.terms", "mirror.places"
_UNCONFINED = "NOT sandboxed (MIRROR_SANDBOX=off): it runs with all your rights, and cannot be undone"


def why_none(s: Context) -> str | None:
    """Why no program can run here, if the person has not switched them off."""
    if is_switched_off(s.settings) or not _terms(s.settings)["sandbox"]:
        return None
    if "why no sandbox" not in s.scratch:
        s.scratch["why no sandbox"] = None
        try:
            review.sandbox_of(s)
        except Refused as error:
            s.scratch["why no sandbox"] = str(error)
    reason: str | None = s.scratch["why no sandbox"]
    return reason


def is_switched_off(settings: Settings) -> bool:
    return (settings.get("MIRROR_RUN") or "").lower() == "none"


def leaves_a_review(call: Json) -> bool:
    """Of a call's record."""
    return bool(call.get(_TERMS, {}).get("sandbox"))


# Previews


def preview(s: Context, command: Json) -> Preview:
    name, terms = command["cmd"], _terms(s.settings)
    if reason := why_none(s):
        raise Refused(reason)
    shown_as = _preview_of_a_launch(s, command, terms) if name in LAUNCHING else _preview_of_a_started_one(s, command)
    if name != "shell.expose":
        s.item[_TERMS], s.scratch["after_a_program"] = terms, True
    return shown_as


def _preview_of_a_launch(s: Context, command: Json, terms: Json) -> Preview:
    argv, hosts = command["argv"], list(map(Host.of, command.get("hosts", ())))
    if any("\0" in word or not _is_encodable(word) for word in (*argv, command.get("stdin", ""))):
        raise Refused("it holds a character that no program can be given")
    _require_allowed(s.settings, argv[0])
    is_foreseeable = not s.scratch.get("after_a_program")  # which may make the folder, or install the program
    if is_foreseeable and "/" not in argv[0] and not mirror_of(s).has_program(argv[0], terms["sandbox"]):
        raise Refused(f"the program {brief(argv[0])} is not installed")
    tree = plan.picture(s)
    cwd, secrets = tree.resolve(command.get("cwd", "")), [tree.resolve(path) for path in command.get("secrets", ())]
    if is_foreseeable and not any(
        (node := each.glance(cwd)) and node.kind == FOLDER for each in (tree, mirror_of(s).copy.files)
    ):
        raise Refused(f'there is no folder {shown(cwd)}; "cwd" is a folder of the workspace')
    for path in secrets:
        if not (path and tree.glance(path)) or plan.guard(s).is_private(path):
            raise Refused(f'there is no secret file {shown(path)}; "secrets" lists paths in the workspace')
    s.item[_PLACES] = {"cwd": cwd, "secrets": secrets}
    words, texts = _as_written(argv)
    if command["cmd"] == "shell.start":
        _require_a_free_name(s, command["name"])
    title = f"start {command['name']}: {words}" if "name" in command else f"run {words}"
    title += f" (in {shown(cwd)})" if cwd else ""
    if terms["sandbox"]:
        title += f" (it can reach {', '.join(map(str, hosts))})" if hosts and not terms["network"] else ""
        title += f" (WARNING: it gets the secret {', '.join(map(shown, secrets))})" if secrets else ""
    texts += ["its input:", *_indented(command["stdin"])] if command.get("stdin") else []
    is_contained = terms["sandbox"] and not (terms["network"] or hosts)
    return Preview(title, "\n".join([*_conditions(terms, hosts), *texts]), effect=CHANGES if is_contained else ACTS)


def _conditions(terms: Json, hosts: list[Host]) -> Iterator[str]:
    if not terms["sandbox"]:
        yield _UNCONFINED
        return
    network = (
        "it CAN use the network"
        if terms["network"]
        else "it can send to those hosts whatever it reads"
        if hosts
        else "no network"
    )
    yield f"sandboxed, in a copy of the folder: you review its changes afterwards; {network}"
    if private := [str(host) for host in hosts if host.is_private]:
        yield f"WARNING: {', '.join(private)} is on your own machine or network"


def _as_written(argv: list[str]) -> tuple[str, list[str]]:
    """Return the command on one line, and the lines of each script that cannot stand there as it was written."""
    words, texts = [], []
    for number, word in enumerate(argv):
        if "'" in word or "\n" in word or len(word) > LONGEST_WORD:
            words.append(f"<argument {number}: {clip(word.strip().partition(chr(10))[0], 40)}>")
            texts += [f"argument {number}:", *_indented(word)]
        else:
            words.append(shlex.quote(word))
    return " ".join(words), texts


def _indented(text: str) -> list[str]:
    """So that no line of it can pass for one of ours."""
    return [f"    {line}" for line in text.removesuffix("\n").split("\n")]


def _require_a_free_name(s: Context, name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise Refused(f'{brief(name)} cannot be a name; use one word, such as "dev"')
    running = {each for each, is_running in _will_be_known(s).items() if is_running}
    if name in running:
        raise Refused(f"{name} is running already; shell.stop it first, or choose another name")
    if len(running) >= MAX_STARTED:
        raise Refused(f"{MAX_STARTED} programs are running already; shell.stop one first")
    _will_be_known(s)[name] = True


def _will_be_known(s: Context) -> dict[str, bool]:
    """The started programs after the calls before this one, each with whether it is running."""
    if "programs" not in s.scratch:
        s.scratch["programs"] = {each["name"]: each["exit_code"] is None for each in mirror_of(s).started()}
    known: dict[str, bool] = s.scratch["programs"]
    return known


def _preview_of_a_started_one(s: Context, command: Json) -> Preview:
    known, name, terms = _will_be_known(s), command.get("name"), _terms(s.settings)
    if command["cmd"] == "shell.expose":
        if not any(known.values()):
            raise Refused("no program is running; shell.start the server first")
        body = "Anything on this machine can then reach it. Its pages run in your browser, outside the sandbox."
        return Preview(f"open port {command['port']} of the sandbox on your own loopback", body)
    if name not in known:
        raise Refused(f"there is no started program {brief(name)}; there is {', '.join(known) or 'none'}")
    if command["cmd"] == "shell.read":
        wait = f", waiting up to {command['wait']:g} s" if command.get("wait") else ""
        return Preview(f"read the output of {name}{wait}", effect=READS)
    if command["cmd"] == "shell.stop":
        del known[name]
        return Preview(f"stop {name}", effect=CHANGES)
    can_act = terms["network"] or not terms["sandbox"] or _has_hosts(s, name)
    title = f"type into {name}" + (", and close its input" if command.get("close") else "")
    return Preview(title, command["text"].removesuffix("\n"), effect=ACTS if can_act else CHANGES)


def _has_hosts(s: Context, name: str) -> bool:
    """One that an earlier call of this batch starts is not known yet, so it may have."""
    return next((bool(each["hosts"]) for each in mirror_of(s).started() if each["name"] == name), True)


def recheck(s: Context, command: Json) -> None:
    if is_switched_off(s.settings):
        raise Refused("MIRROR_RUN is `none` here, so no program may be run")
    if "argv" in command:
        _require_allowed(s.settings, command["argv"][0])
    if any(s.item.get(_TERMS, {key: value})[key] != value for key, value in _terms(s.settings).items()):
        raise Refused("MIRROR_SANDBOX or MIRROR_RUN_NETWORK is not as it was when this was shown")


def _require_allowed(settings: Settings, program: str) -> None:
    _timeout(settings), copy_limit(settings)  # a bad value is named before anyone approves
    listed, root = settings.entries("MIRROR_RUN") or ["any"], settings.workspace or ""
    folder, name = os.path.split(os.path.normpath(os.path.join(root, program)))
    is_projects = _terms(settings)["sandbox"] and folder in (os.path.join(root, each, "bin") for each in ENVIRONMENTS)
    hint = "; give each argument as a word of its own" if " " in program else ""
    if hint and "/" not in program:
        raise Refused(f"{brief(program)} is no program{hint}")
    if not (program and (program in listed or (is_projects and name in listed) or "any" in map(str.lower, listed))):
        raise Refused(
            f"{brief(program)} may not be run: the first word of argv must be one of {', '.join(listed)}{hint}"
        )


# Running


def run(s: Approving, command: Json) -> Result:
    name = command["cmd"]
    if name in LAUNCHING:
        return _run(s, command) if name == "shell.run" else _start(s, command)
    notes = _prepare(s, []) if name in ("shell.read", "shell.write") else []
    s.outside()
    with _supervisor(s) as supervisor:
        if name == "shell.expose":
            terms, port = _terms(s.settings), command["port"]
            is_open_already = terms["network"] or not terms["sandbox"]
            return Result(output=f"http://127.0.0.1:{port if is_open_already else supervisor.ask('expose', port=port)}")
        if name == "shell.stop":
            return _result(s, supervisor.ask("stop", name=command["name"], why="stopped"), notes)._replace(
                outcome="done"
            )
        if name == "shell.write":
            supervisor.ask("write", name=command["name"], text=command["text"], close=command.get("close", False))
        seconds = ANSWER_SECONDS if name == "shell.write" else min(command.get("wait", 0), _timeout(s.settings))
        return _result(s, _await_news(s, supervisor, command["name"], seconds), notes)


def _run(s: Approving, command: Json) -> Result:
    with _launching(s, command, _timeout(s.settings)) as (way_in, notes):
        s.on_interrupt(lambda: None)  # from here on Ctrl-C waits until there is a program to stop
        program = Program(way_in.launch)
        try:
            s.on_interrupt(lambda: program.stop("stopped by Ctrl-C"))
            program.write(command.get("stdin", "").encode(errors="surrogateescape"))
            program.write(None)
            while not program.wait(TICK_SECONDS):
                _show_live(s, program.latest(4096))
        finally:
            program.stop("stopped")
        news = {key: getattr(program, key) for key in ("exit_code", "stopped_by", "has_started")}
        refused = way_in.supervisor.ask("refused") if way_in.supervisor and command.get("hosts") else []
    return _result(s, {**news, "output": program.take_output(), "refused": refused}, notes)


def _start(s: Approving, command: Json) -> Result:
    name = command["name"]
    if any(each["name"] == name and each["exit_code"] is None for each in mirror_of(s).started()):
        return Result("failed", f"{name} is running already")
    with _launching(s, command, None) as (way_in, notes):
        assert way_in.supervisor
        about = {
            "name": name,
            "argv": command["argv"],
            "hosts": command.get("hosts", []),
            "task": s.task_id,
            "agent": s.agent.name,
        }
        way_in.supervisor.ask("start", about=about, launch=way_in.launch, idle_seconds=IDLE_SECONDS)
        if s.caller:
            s.memo.setdefault("started for a caller", []).append(name)
        if "stdin" in command:
            way_in.supervisor.ask("write", name=name, text=command["stdin"], close=False)
        return _result(s, _await_news(s, way_in.supervisor, name, FIRST_OUTPUT_SECONDS), notes)


@contextmanager
def _launching(s: Approving, command: Json, seconds: float | None) -> Iterator[tuple[WayIn, list[str]]]:
    terms, places = s.item[_TERMS], s.item.get(_PLACES, {"cwd": "", "secrets": []})
    box: Sandbox | None = review.sandbox_of(s) if terms["sandbox"] else None
    notes, hosts = _prepare(s, places["secrets"]), list(map(Host.of, command.get("hosts", ())))
    request = Request(command["argv"], places["cwd"], hosts, places["secrets"], terms["network"], seconds)
    s.outside()
    with mirror_of(s).launching(request, box, s.store.halt_pipe(s.agent.name)) as way_in:
        yield way_in, [*notes, *way_in.problems]


def _prepare(s: Approving, secrets: list[str]) -> list[str]:
    """Bring the mirror up to date. Returns what there is to say of that."""
    if not s.item[_TERMS]["sandbox"]:
        return []
    copy = mirror_of(s).copy
    known = dict(copy.manifest.left_out)
    replaced = review.update_the_mirror(s, secrets)
    s.scratch["secrets given"] = copy.secrets_among(secrets)
    notes = [f"the folder's newer {_named(replaced)} has replaced what a program had made of it"] if replaced else []
    notes += [f"git cannot be used here: {copy.git_problem}"] if copy.git_problem else []
    return [*notes, *(_on_the_left_out(s) if copy.manifest.left_out != known else ())]


def _on_the_left_out(s: Approving) -> Iterator[str]:
    copy = mirror_of(s).copy
    if hidden := [path for path in copy.left_out(SECRET) if path not in s.scratch.get("secrets given", ())]:
        yield f'left out as secret, unless a call lists it under "secrets": {_named(hidden)}'
    if large := copy.left_out(LARGE):
        yield f"too large to copy (MIRROR_COPY_MB), and so read-only: {_named(large)}"


def _named(paths: list[str]) -> str:
    return ", ".join(first_few(list(map(shown, paths)), MOST_NAMED))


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
    """A line that redraws itself, as a progress bar does, shows in its latest form."""
    lines = s.settings.keys.scrub_so_far(latest).rstrip().split("\n")[-LINES_LIVE:]
    if latest:
        s.say_how_far("\n".join(["", *(line.rstrip("\r").rpartition("\r")[2] for line in lines)]))


def _result(s: Approving, news: Json, notes: list[str]) -> Result:
    code, stopped_by, is_confined = news["exit_code"], news["stopped_by"], s.item[_TERMS]["sandbox"]
    if not news["has_started"]:
        return Result(
            "failed", f"it could not be started in the sandbox: {brief(news['output'].strip(), 300)}", was_made=False
        )
    if news["refused"]:
        notes.append(f'refused, since they are not under "hosts": {", ".join(news["refused"])}')
    if is_confined and stopped_by.startswith(TOO_MUCH_DISK):
        mirror_of(s).discard()
        notes.append("the mirror is discarded, with all changes in it")
    elif is_confined and code:
        notes += _on_the_left_out(s)
    s.scratch["has run a program"] = is_confined
    s.scratch["was stopped"] = s.scratch.get("was stopped") or stopped_by not in ("", "stopped")
    verdict = stopped_by or ("still running" if code is None else f"exit code {code}")
    lines = [f"[{note}]" for note in dict.fromkeys([verdict, *notes])]
    return Result(
        "failed" if code or stopped_by else "done", "\n".join(filter(None, [*lines, news["output"]])), keeps_end=True
    )


def _terms(settings: Settings) -> Json:
    switch = settings.switch
    return {"sandbox": switch("MIRROR_SANDBOX") is not False, "network": bool(switch("MIRROR_RUN_NETWORK"))}


def _timeout(settings: Settings) -> float:
    return settings.seconds("MIRROR_RUN_TIMEOUT") or DEFAULT_TIMEOUT


def _is_encodable(word: str) -> bool:
    try:
        os.fsencode(word)
    except UnicodeEncodeError:
        return False
    return True
