"""The start of a draft: the one item that says what the model may do by itself. Only a person can offer it."""

from urllib.parse import urlsplit

from . import notes
from mirrorbot import Command, Json, Preview, Refused, Result
from mirrorbot.data.text import counted, escape
from mirrorbot.lib.hosts import Host
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.plugin.commands import ACTS, READS
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store.records import UNTOLD

NAME = "draft.start"
USUAL_CALLS, MOST_CALLS, MOST_HOSTS = 40, 1000, 50
_PROMISED = "mirror.draft_start"  # in the item's record: what the preview has promised, besides the arguments


def command_for(own: Json) -> Json:
    return {"cmd": NAME, "calls": own["calls"], "hosts": own["hosts"]}


def terms_of(s: Context) -> dict[str, str]:
    """Return the settings that a start is approved for. The draft cannot go on if they change."""
    allowance = s.call("budget")
    server = urlsplit(Endpoint(s.settings).url).netloc.rpartition("@")[2]
    return {"server": server, "budget": str(allowance.limit) if allowance else "none"}


def what_differs(s: Context, terms: dict[str, str]) -> str | None:
    changed = [f"the {name} {terms[name]}, not {now}" for name, now in terms_of(s).items() if now != terms[name]]
    return escape(f"it is for {changed[0]}") if changed else None


def _preview(s: Context, command: Json) -> Preview:
    if not s.by_person or s.caller:
        raise Refused("only the person can start a draft")
    task = s.current_task
    if not (task and task.text) or task.parent or notes.active(s):
        raise Refused("a draft needs a task of the person's own, on which no draft is running")
    mirror, allowance = notes.mirror_of(s, task.id), s.call("budget")
    (count, secrets), why_no_programs = mirror.files_and_secrets(), mirror.why_no_programs()
    lost = mirror.conflicts()
    hosts = ", ".join(map(_in_words, map(Host.of, command["hosts"])))
    if allowance:
        allowance.limit.require_room(allowance.spent(), allowance.way_out)
    if why_no_programs:
        programs = f"It has the file commands only, and runs no program: {why_no_programs}."
    elif hosts:
        programs = f"Its programs run in a sandbox. They can reach, and send whatever they read to: {hosts}."
    else:
        programs = "Its programs run in a sandbox, with no network."
    money = f", or before it has cost {allowance.limit}" if allowance else ""
    lines = [
        f"It may read {counted(count, 'file')} and send them to {terms_of(s)['server']} ({s.settings.model}).",
        *([f"Left out as secret: {secrets}."] if secrets else []),
        programs,
        *([f"WARNING: you have changed {lost} too, and your version replaces the draft's."] if lost else []),
        f"It stops after {counted(command['calls'], 'model call')}{money}.",
        "Any other call waits for you. Your folder stays as it is until you approve the review.",
    ]
    s.keep_flags()
    notes.ask_for(s, command["calls"], command["hosts"])  # the task stays a draft even if this start is denied
    s.item[_PROMISED] = {"task": task.id, "terms": terms_of(s), "has_programs": not why_no_programs}
    title = "let the model go on alone in its copy" if mirror.exists else "let the model work alone in a copy"
    return Preview(f"{title} of the folder", "\n".join(lines), effect=ACTS if hosts and not why_no_programs else READS)


def _in_words(host: Host) -> str:
    return f"{host} (WARNING: on your own machine or network)" if host.is_private else str(host)


def _recheck(s: Context, command: Json) -> str | None:
    said = s.item[_PROMISED]
    return what_differs(s, said["terms"]) if said["task"] == s.task_id else "the task has changed"


def _run(s: Approving, command: Json) -> Result:
    """Start the draft.

    Copying changes none of the person's files, so after a crash the start is simply still pending.
    """
    replaced = notes.mirror_of(s, s.task_id).bring_up_to_date()
    own, said = notes.ask_for(s, command["calls"], command["hosts"]), s.item[_PROMISED]
    own.update(start=s.item["id"], terms=said["terms"], has_programs=said["has_programs"])
    own.update(calls_left=command["calls"], question=None, ending=None, since=own["since"] or s.approved.version)
    if not s.task:
        s.reopen_task()
    for note in replaced:
        s.pin(f"Note that {note}. Read those again.")
        s.tell(note)
    return Result()


COMMAND = Command(
    "",
    {
        "calls": {"type": "integer", "minimum": 1, "maximum": MOST_CALLS},
        "hosts": {"type": "array", "items": {"type": "string", "minLength": 1}, "maxItems": MOST_HOSTS},
    },
    offered=False,
    item={UNTOLD: True},
    preview=_preview,
    recheck=_recheck,
    run=_run,
)
