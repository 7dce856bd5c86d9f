"""A task's events as the turns of its transcript: what the model is told about each of its commands."""

from collections.abc import Sequence

from mirrorbot.data.text import brief, clip
from mirrorbot.lib import strictjson
from mirrorbot.lib.types import Json
from mirrorbot.model.transcript import LONGEST_OUTPUT, Transcript, cut
from mirrorbot.plugin.commands import CLOSING, FUNCTION, MOVE, Result, describe
from mirrorbot.store.queries import History
from mirrorbot.store.records import BY_A_PROGRAM, DEFERRED, Call, Event, Item, Kind

LONGEST_LABEL, LONGEST_QUOTE = 200, 4000
MOST_DESCRIBED = 12  # calls; further ones are named by number alone
_MEANINGS = (("skipped", "The person struck out, so leave alone:"), ("not-run", "Not run:"))
_VERDICTS = (
    ("denied", "The person denied this, and nothing ran."),
    ("replaced", "The person edited this before it ran."),
)


def transcript_of(history: History, task: str) -> tuple[Transcript, int]:
    """Return the transcript, not yet fitted to any limit, and the ID of the last event in it."""
    transcript, through = Transcript(), 0
    with history.frozen() as history:
        for event in history.events(Kind.ABRIDGED, task=task, last=1):
            transcript = Transcript(history.bulk(event), event.data["is_abridged"])
            through = event.data["through"] or event.id
        kinds = (Kind.ENDED, Kind.DISCARDED, Kind.REFUSED, Kind.SAID, Kind.REPORT)
        for event in history.events(*kinds, task=task, after=through):
            through = event.id
            if turn := _turn_of(history, event):
                transcript.turns.append(turn)
    return transcript, through


def _turn_of(history: History, event: Event) -> Json | None:
    data = event.data
    if event.kind == Kind.SAID:
        return {"said": data["text"]}
    if event.kind == Kind.REFUSED:
        return _of_a_refusal(data["reply"], data["is_command"], data["reason"])
    if event.kind == Kind.REPORT:
        return _of_a_report(data)
    verdict = dict(_VERDICTS).get(data.get("decision", ""))
    if event.kind == Kind.DISCARDED and not verdict:
        return None
    (summary,) = history.summaries([event.item or ""]).values()
    item = history.complete(summary, whole_outputs=True, until=event.id)
    if not item.calls:  # pruned
        return {"reply": None, "verdict": f"Earlier, with its details no longer kept: {item.headline}", "outputs": []}
    if item.origin.by == BY_A_PROGRAM:
        return {"reply": None, "verdict": verdict_on_a_review(item), "outputs": []}
    return _of_item(item, verdict) if verdict else _of_a_run(item)


def notice_of_a_review(item: Item) -> str:
    changes = [call for call in item.calls if call.kind not in CLOSING]
    return f"These changes go to the person for review: {_titles([clip(call.preview.title, 100) for call in changes])}."


def verdict_on_a_review(item: Item) -> str:
    """The model did not propose it, so its calls are named as the person saw them."""
    if not item.results:
        return "The person did not approve those changes, so they are discarded."
    titles: dict[str, list[str]] = {}
    for call, result in zip(item.calls, item.results, strict=True):
        failure = f" ({clip(result.output, LONGEST_LABEL)})" if result.outcome == "failed" else ""
        titles.setdefault(result.outcome, []).append(clip(call.preview.title, 2 * LONGEST_LABEL) + failure)
    applied = titles.pop("done", [])
    sentences = [f"The person reviewed those changes, and {len(applied) if titles else 'all'} are applied."]
    for outcome, named in titles.items():
        sentences.append(f"{'Left out' if outcome == 'skipped' else 'Not applied'}, and discarded: {_titles(named)}.")
    return " ".join(sentences)


def _titles(titles: list[str]) -> str:
    more = f", and {len(titles) - MOST_DESCRIBED} more" if len(titles) > MOST_DESCRIBED else ""
    return "; ".join(titles[:MOST_DESCRIBED]) + more


def _of_a_run(item: Item) -> Json:
    results, remark, pose = item.results, item.ending.get("remark", ""), item.ending.get("pose")
    pairs = list(zip(item.calls, results, strict=True))
    failed = [call for call, result in pairs if result.outcome == "failed"]
    was_whole = all(result.outcome in ("done", DEFERRED) for result in results)
    sentences = ["Done." if was_whole else f"Failed: {_named(failed, item)}." if failed else "", remark]
    for outcome, words in _MEANINGS:
        if calls := [call for call, result in pairs if result.outcome == outcome]:
            sentences.append(f"{words} {_named(calls, item)}.")
    if not was_whole and any(result.outcome == "done" for result in results):
        sentences.append("The other calls are done.")
    if pose:
        sentences.append(f"Now at {pose}.")
    outputs = [_output(item, call, result) for call, result in pairs if result.output and result.for_model]
    return _of_item(item, " ".join(filter(None, sentences)), outputs)


def _of_item(item: Item, verdict: str, outputs: Sequence[Json] = ()) -> Json:
    command, is_robots = strictjson.compact(item.command), all(call.kind in (MOVE, FUNCTION) for call in item.calls)
    turn = {"reply": command, "verdict": verdict, "outputs": list(outputs), "is_robots": is_robots}
    if item.origin.by == "person":
        turn.update(reply=None, verdict=f"The person's own command: {clip(command, LONGEST_QUOTE)}\n{verdict}")
    return turn


def _of_a_refusal(reply: str, is_command: bool, reason: str) -> Json:
    """Only a command goes back as the model's own message: a model copies the form of what it seems to have said."""
    quoted = "" if is_command or not reply else f" It began: {strictjson.compact(clip(reply, LONGEST_LABEL))}"
    return {
        "reply": clip(reply, LONGEST_QUOTE) if is_command else None,
        "verdict": f"Your reply was refused, and nothing ran: {reason}.{quoted}",
        "outputs": [],
    }


def _of_a_report(report: Json) -> Json:
    """A worker's words are a model's, so they go where outputs go: fenced off, and past the `view` hooks."""
    words = report["words"]
    output = {
        "id": report["item"],
        "call": report["call"],
        "label": f"delegate to {report['worker']}",
        "length": len(words),
        "start": 0,
        "text": words[:LONGEST_OUTPUT],
        "heading": "Its closing words:",
        "failed": report["outcome"] != "done",
    }
    verdict = f"{report['label']} {brief(report['task'], 200)}."
    return {"reply": None, "verdict": verdict, "outputs": [output] if words else []}


def label(call: Call) -> str:
    return clip(describe(call.command), LONGEST_LABEL)


def _named(calls: Sequence[Call], item: Item) -> str:
    if not item.is_batch:
        return calls[0].name
    described = [f"call {call.number} ({clip(label(call), 100)})" for call in calls[:MOST_DESCRIBED]]
    return ", ".join([*described, *(str(call.number) for call in calls[MOST_DESCRIBED:])])


def _output(item: Item, call: Call, result: Result) -> Json:
    whole = {"id": item.id, "call": call.number, "label": label(call), "length": len(result.output), "start": 0}
    what = "Error" if result.outcome == "failed" else "Output"
    output = {
        **(result.excerpt_of or whole),
        "heading": f"{what} of call {call.number}:" if item.is_batch else f"{what}:",
        "failed": result.outcome == "failed",
        **({"keeps_end": True} if result.keeps_end else {}),
    }
    return {**output, "text": cut(result.output, LONGEST_OUTPUT, output)}
