"""One entry of the conversation, as the page draws it."""

from collections.abc import Iterable, Sequence

from . import editing, remedies
from .conversation import NOTE
from mirrorbot import GateClosed, Json, Preview, Remedy, Result
from mirrorbot.lib.errors import with_remedy
from mirrorbot.plugin import commands, wording
from mirrorbot.plugin.context import Context
from mirrorbot.robot.moves import MOVES
from mirrorbot.store import files
from mirrorbot.store.log_file import timestamp
from mirrorbot.store.queries import History
from mirrorbot.store.records import (
    AS_TALK,
    BY_A_DRAFT,
    BY_A_PROGRAM,
    FOR_A_TERMINAL,
    PENDING,
    PICTURE,
    RUNNING,
    SHORT_OUTPUT,
    STAYS,
    UNKNOWN,
    Call,
    Event,
    Item,
    Kind,
)

BODIES_AT_ONCE = 50  # an entry includes the bodies of this many calls; a tab fetches the rest as it draws them


def read(s: Context, names: Iterable[str]) -> dict[str, Json | None]:
    """Return the entries by name. One that no longer exists, such as a removed agent's, is None."""
    histories = (s.history, *s.other_histories)
    found: dict[str, Json | None] = {}
    for name in names:
        if name.startswith(NOTE):
            found[name] = next(map(_note, s.history.events(id=name.removeprefix(NOTE))), None)
        else:
            found[name] = next((_item(s, each, item) for each in histories if (item := each.item(name))), None)
    return found


def whole_output(s: Context, id: str, number: int) -> str:
    results = _stored_item(s, id, number, whole_outputs=True).results
    return results[number - 1].output if results else ""


def bodies(s: Context, id: str, first: int) -> list[str]:
    """Return the next page of preview bodies, starting at call number `first`."""
    return [call.preview.body for call in _stored_item(s, id, first).calls[first - 1 :][:BODIES_AT_ONCE]]


def _stored_item(s: Context, id: str, number: int, whole_outputs: bool = False) -> Item:
    for history in (s.history, *s.other_histories):
        if (item := history.item(id, whole_outputs)) and number <= len(item.calls):
            return item
    raise GateClosed("that is no longer kept")


def picture(s: Context, path: str) -> bytes | None:
    return next(filter(None, (history.picture(path) for history in (s.history, *s.other_histories))), None)


def picture_in_a_preview(s: Context, id: str, number: int) -> bytes | None:
    path = _stored_item(s, id, number).calls[number - 1].record.get(PICTURE)
    return files.read_bytes(path) if path else None


def of_card(id: str, card: Sequence[Preview]) -> Json:
    heading, *parts = card
    return {"id": id, "headline": heading.title, "remarks": heading.body, "calls": [part._asdict() for part in parts]}


def _note(event: Event) -> Json:
    data = event.data
    text = _with_its_remedy(data.get("text", ""), data)
    return {
        "kind": data.get("kind"),
        "label": data.get("label"),
        "text": text,
        "at": event.at,
        "card": data.get("card"),
        **({"verbatim": text} if event.kind == Kind.CHAT else {}),  # for sending it again
    }


def _with_its_remedy(cause: str, saved: Json) -> str:
    return cause and with_remedy(cause, remedies.words_for(Remedy(*saved.get("remedy", [""]))))


def _item(s: Context, history: History, item: Item) -> Json:
    if not item.calls:  # pruned, or from before there was a history
        label = f"{item.decision.get('decision')}, {timestamp(item.decision.get('at', item.at))}"
        return {"kind": "logged", "label": label, "text": item.headline}
    outcomes = _outcomes(item.results, item.status == RUNNING)
    headline, remarks = _headline_and_remarks(item)
    is_a_drafts = item.status in (PENDING, UNKNOWN) and not history.waits_for_the_person(item)
    shown = {
        "kind": "item",
        "id": item.id,
        "state": RUNNING if is_a_drafts else _state(item),
        "is_review": item.origin.by == BY_A_PROGRAM,
        "is_talk": item.decision.get("by") == AS_TALK,
        "ran_alone": is_a_drafts or item.decision.get("by") == BY_A_DRAFT,
        "by": item.origin.by,
        "from": None,
        **(item.source if item.owner or item.agent != s.agent.name else {}),
        "to": item.origin.target,
        "at": item.decision.get("at"),
        "headline": headline if item.status == PENDING else headline.replace(f", {wording.UNDOABLE}", "", 1),
        "remarks": "\n".join(filter(None, [remarks, *item.origin.told])),
        "error": "" if "failed" in outcomes else _with_its_remedy(item.ending.get("error", ""), item.ending),
        "calls": [_call(call) for call in item.calls],
        "tally": wording.tally(outcomes) if item.is_batch and outcomes else "",
        "reason": item.decision.get("reason"),
        "told": item.ending.get("told") or item.decision.get("told", ""),
        "resolved": item.resolution.get("resolved"),
        "moves": bool(item.record["steps"]) and not item.record.get("new"),
    }
    for call, result, outcome in zip(shown["calls"], item.results, outcomes, strict=False):
        output = "" if call["format"] == "words" and outcome == "done" else result.output
        call.update(outcome=outcome, output=output, is_cut=len(output) == SHORT_OUTPUT, picture=result.picture)
        if result.keeps_end:
            call["keeps_end"] = True
    if shown["state"] == PENDING:
        shown.update(is_open=True, obstacle=history.why_spent(item), is_unawaited=not item.is_awaited)
        shown.update(is_editable=editing.is_editable(item), is_kept_if_denied=STAYS in item.record)
    if shown["state"] == UNKNOWN:
        shown["doubt"] = _doubt(item)
    return shown


def _doubt(item: Item) -> Json:
    """Describe the call whose outcome is unknown."""
    call = item.calls[item.mark.get("call", 1) - 1]
    unit = item.mark.get("unit", call.command)
    is_move = bool(call.steps) or unit.get("cmd") in MOVES
    what = item.mark.get("where") or (commands.describe(unit) if is_move else call.preview.title)
    return {"call": call.number, "what": what, "is_move": is_move}


def _state(item: Item) -> str:
    """Return an open item's status, a decision other than approval, or else done, failed, stopped or lost."""
    if item.status in (PENDING, RUNNING, UNKNOWN):
        return item.status
    outcomes = {result.outcome for result in item.results}
    if "not-run" in outcomes and "failed" not in outcomes:
        return "stopped"
    return "lost" if item.outcome == UNKNOWN else item.outcome or str(item.decision["decision"])


def _outcomes(results: list[Result], is_running: bool) -> list[str]:
    """Return the calls' outcomes. The store records a running call as unknown, and the later ones as not run."""
    meanwhile = {"unknown": "running", "not-run": "waiting"} if is_running else {}
    return [meanwhile.get(result.outcome, result.outcome) for result in results]


def _headline_and_remarks(item: Item) -> tuple[str, str]:
    """Return a batch's headline, and the lines of its text that do not list its calls.

    Layers may have changed those.
    """
    if not item.is_batch:
        return "", wording.of_why(str(item.record["why"]), by_person=False) if item.record.get("why") else ""
    headline, _, rest = item.record["text"].partition("\n")
    lines = rest.replace(wording.of_calls(item.calls), "", 1).split("\n")
    left_out = item.record.get(FOR_A_TERMINAL, ())
    return headline, "\n".join(line for line in lines if line and line not in left_out)


def _call(call: Call) -> Json:
    shown = {**call.preview._asdict(), "claims_success": call.kind == commands.SUCCESS}
    if call.obstacle:
        shown["is_blocked"] = True
    if PICTURE in call.record:
        shown.update(has_a_picture=True, body="")  # the body only gives the picture's path
    if call.kind in commands.TALK and call.preview.title.startswith(f"{call.name}:"):
        words = f"{call.preview.title.partition(':')[2]}\n{call.preview.body}".strip().replace("\r\n", "\n")
        shown.update(title=call.name.replace("_", " ").capitalize(), body=words, format="words")
    elif shown["body"] and call.number > BODIES_AT_ONCE:
        shown["body"] = None
    if call.preview.effect == commands.CHANGES and isinstance(path := call.command.get("path"), str):
        shown["path"] = path
    if call.preview.format == "diff" and call.preview.body:
        shown["counts"] = wording.lines_changed(call.preview.body)
    return shown
