"""Which `shell.*` calls may be proposed, and how they are shown."""

import os
import re
import shlex
from collections.abc import Iterator

from . import plan
from .caching import cached
from .folder import FOLDER, shown
from .mirror.copy import copy_limit
from .mirror.toolchains import ENVIRONMENTS
from .mirroring import active_draft, mirror_of, sandbox_of
from .tree import Tree
from mirrorbot import Json, Preview, Refused
from mirrorbot.data.text import brief, clip, first_line
from mirrorbot.lib.hosts import WEB_PORTS, Host
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.commands import ACTS, CHANGES, READS
from mirrorbot.plugin.context import Context

DEFAULT_TIMEOUT, MAX_STARTED, LONGEST_WORD = 600, 10, 200
LAUNCHING = ("shell.run", "shell.start")
# In a call's record: the settings that it was shown under; and its `cwd` and `secrets`, with their links resolved.
TERMS, PLACES = "mirror.terms", "mirror.places"
_UNCONFINED = "NOT sandboxed (MIRROR_SANDBOX=off): it runs with all your rights, and cannot be undone"


def why_none(s: Context) -> str | None:
    """Why no program can run here, if the person has not switched them off."""
    if is_switched_off(s.settings) or not terms_in(s)["sandbox"]:
        return None
    if (draft := active_draft(s)) and not draft.has_programs:
        return "this draft was started with no working sandbox"
    return cached(s.scratch, "why no sandbox", lambda: _why_no_sandbox(s))


def _why_no_sandbox(s: Context) -> str | None:
    try:
        sandbox_of(s)
    except Refused as error:
        return str(error)
    return None


def is_switched_off(settings: Settings) -> bool:
    return (settings.get("MIRROR_RUN") or "").lower() == "none"


def leaves_a_review(call: Json) -> bool:
    """Whether the call with this record ran in the sandbox, so that a review follows it."""
    return bool(call.get(TERMS, {}).get("sandbox"))


def preview(s: Context, command: Json) -> Preview:
    name, terms = command["cmd"], terms_in(s)
    if reason := why_none(s):
        raise Refused(reason)
    shown_as = preview_of_a_launch(s, command, terms) if name in LAUNCHING else _preview_of_a_started_one(s, command)
    if name != "shell.expose":
        s.item[TERMS], s.scratch["after_a_program"] = terms, True
    return shown_as


def preview_of_a_launch(s: Context, command: Json, terms: Json) -> Preview:
    argv, hosts = command["argv"], list(map(Host.of, command.get("hosts", ())))
    if any("\0" in word or not _is_encodable(word) for word in (*argv, command.get("stdin", ""))):
        raise Refused("it holds a character that no program can be given")
    require_allowed(s, argv[0])
    is_foreseeable = not s.scratch.get("after_a_program")  # an earlier program may make the folder, or install this one
    if is_foreseeable and "/" not in argv[0] and not mirror_of(s).has_program(argv[0], terms["sandbox"]):
        raise Refused(f"the program {brief(argv[0])} is not installed")
    tree = plan.batch_tree(s)
    real = Tree(s.settings.workspace or "") if active_draft(s) else tree
    cwd, secrets = tree.resolve(command.get("cwd", "")), [real.resolve(path) for path in command.get("secrets", ())]
    if is_foreseeable and not any(
        (node := each.glance(cwd)) and node.kind == FOLDER for each in (tree, mirror_of(s).copy.files)
    ):
        raise Refused(f'there is no folder {shown(cwd)}; "cwd" is a folder of the workspace')
    for path in secrets:
        if not (path and real.glance(path)) or plan.guard(s).is_private(path):
            raise Refused(f'there is no secret file {shown(path)}; "secrets" lists paths in the workspace')
    s.item[PLACES] = {"cwd": cwd, "secrets": secrets}
    words, texts = _as_written(argv)
    if command["cmd"] == "shell.start":
        _require_a_free_name(s, command["name"])
    title = f"start {command['name']}: {words}" if "name" in command else f"run {words}"
    if cwd:
        title += f" (in {shown(cwd)})"
    if terms["sandbox"] and hosts and not terms["network"]:
        title += f" (it can reach {', '.join(map(str, hosts))})"
    if terms["sandbox"] and secrets:
        title += f" (WARNING: it gets the secret {', '.join(map(shown, secrets))})"
    if command.get("stdin"):
        texts += ["its input:", *_indented(command["stdin"])]
    is_contained = terms["sandbox"] and not (terms["network"] or hosts)
    return Preview(title, "\n".join([*_conditions(terms, hosts), *texts]), effect=CHANGES if is_contained else ACTS)


def _conditions(terms: Json, hosts: list[Host]) -> Iterator[str]:
    if not terms["sandbox"]:
        yield _UNCONFINED
        return
    network = "it can send to those hosts whatever it reads" if hosts else "no network"
    if terms["network"]:
        network = "it CAN use the network"
    yield f"sandboxed, in a copy of the folder: you review its changes afterwards; {network}"
    if private := [str(host) for host in hosts if host.is_private]:
        yield f"WARNING: {', '.join(private)} is on your own machine or network"


def _as_written(argv: list[str]) -> tuple[str, list[str]]:
    """Return the command on one line, and separately the lines of each argument that cannot be shown there verbatim."""
    words, texts = [], []
    for number, word in enumerate(argv):
        if "'" in word or "\n" in word or len(word) > LONGEST_WORD:
            words.append(f"<argument {number}: {clip(first_line(word.strip()), 40)}>")
            texts += [f"argument {number}:", *_indented(word)]
        else:
            words.append(shlex.quote(word))
    return " ".join(words), texts


def _indented(text: str) -> list[str]:
    """Indent a text, so that no line of it can pass for one of ours."""
    return [f"    {line}" for line in text.removesuffix("\n").split("\n")]


def _require_a_free_name(s: Context, name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise Refused(f'{brief(name)} cannot be a name; use one word, such as "dev"')
    running = {each for each, is_running in will_be_known(s).items() if is_running}
    if name in running:
        raise Refused(f"{name} is running already; shell.stop it first, or choose another name")
    if len(running) >= MAX_STARTED:
        raise Refused(f"{MAX_STARTED} programs are running already; shell.stop one first")
    will_be_known(s)[name] = True


def will_be_known(s: Context) -> dict[str, bool]:
    """The started programs after the calls before this one, each with whether it is running."""
    return cached(
        s.scratch, "programs", lambda: {each["name"]: each["exit_code"] is None for each in mirror_of(s).started()}
    )


def _preview_of_a_started_one(s: Context, command: Json) -> Preview:
    known, name, terms = will_be_known(s), command.get("name"), terms_in(s)
    if command["cmd"] == "shell.expose":
        if not any(known.values()):
            raise Refused("no program is running; shell.start the server first")
        body = (
            "Anything on this machine can then reach it. Its pages run in your browser, outside the sandbox.\n"
            "It serves the mirror, which gets your own edits with the next approved change or program."
        )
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


def with_a_warning_on_stopping(item: Json, s: Context) -> Json:
    """Warn if an item ends the task while programs are running, since that stops them."""
    last = item["command"].get("calls", [item["command"]])[-1] if item["command"]["cmd"] in ("batch", "done") else {}
    if last.get("cmd") != "done" or not (running := [name for name, is_on in will_be_known(s).items() if is_on]):
        return item
    return plan.with_warning(item, f"the end of the task stops {', '.join(running)}")


def _has_hosts(s: Context, name: str) -> bool:
    """Whether a started program can reach any host. Assume so if an earlier call of this batch starts it."""
    return next((bool(each["hosts"]) for each in mirror_of(s).started() if each["name"] == name), True)


def is_confined(s: Context, command: Json) -> bool:
    """Whether the call stays within what the draft allows.

    Programs share a loopback and the files, so no call does while any started program has a secret or another host.
    """
    draft = active_draft(s)
    allowed = set(map(Host.of, draft.hosts if draft else ()))
    allowed |= {host._replace(port=port) for host in allowed if not host.port for port in WEB_PORTS}
    return command["cmd"] != "shell.expose" and all(
        not program.get("secrets") and allowed.issuperset(map(Host.of, program.get("hosts", ())))
        for program in (command, *mirror_of(s).started())
    )


def recheck(s: Context, command: Json) -> None:
    if is_switched_off(s.settings):
        raise Refused("MIRROR_RUN is `none` here, so no program may be run")
    if "argv" in command:
        require_allowed(s, command["argv"][0])
    terms = terms_in(s)
    if s.item.get(TERMS, terms) != terms:
        raise Refused("MIRROR_SANDBOX or MIRROR_RUN_NETWORK is not as it was when this was shown")


def require_allowed(s: Context, program: str) -> None:
    settings = s.settings
    for read in (timeout_in, copy_limit):  # so that a bad value is named before anyone approves
        read(settings)
    listed, root = settings.entries("MIRROR_RUN") or ["any"], settings.workspace or ""
    folder, name = os.path.split(os.path.normpath(os.path.join(root, program)))
    is_projects = terms_in(s)["sandbox"] and folder in (os.path.join(root, each, "bin") for each in ENVIRONMENTS)
    hint = "; give each argument as a word of its own" if " " in program else ""
    if not program or (hint and "/" not in program):
        raise Refused(f"{brief(program)} is not a program{hint}")
    if not (program in listed or (is_projects and name in listed) or "any" in map(str.lower, listed)):
        raise Refused(
            f"{brief(program)} may not be run: the first word of argv must be one of {', '.join(listed)}{hint}"
        )


def terms_in(s: Context) -> Json:
    """Return whether programs are sandboxed and have the network. In a draft, no setting changes that."""
    if active_draft(s):
        return {"sandbox": True, "network": False}
    switch = s.settings.switch
    return {"sandbox": switch("MIRROR_SANDBOX") is not False, "network": bool(switch("MIRROR_RUN_NETWORK"))}


def timeout_in(settings: Settings) -> float:
    return settings.seconds("MIRROR_RUN_TIMEOUT") or DEFAULT_TIMEOUT


def _is_encodable(word: str) -> bool:
    try:
        os.fsencode(word)
    except UnicodeEncodeError:
        return False
    return True
