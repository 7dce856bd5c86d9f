"""A task's events as the turns of its transcript: what the model is told about each of its commands."""

import os
from collections.abc import Sequence
from contextlib import suppress

from mirrorbot.data.text import brief, clip
from mirrorbot.lib import images, strictjson
from mirrorbot.lib.types import Json
from mirrorbot.model.transcript import LONGEST_OUTPUT, Native, Output, Transcript, Turn, cut, said_in
from mirrorbot.plugin.commands import BATCH, CHANGES, CLOSING, FINAL_ANSWER, FUNCTION, MOVE, Result, describe
from mirrorbot.store.queries import History
from mirrorbot.store.records import BY_A_PROGRAM, DEFERRED, SCREENSHOT, STAYS, UNTOLD, Call, Event, Item, Kind

LONGEST_LABEL, LONGEST_QUOTE = 200, 4000
MOST_DESCRIBED = 12  # calls; further ones are named by number alone
_MEANINGS = (("skipped", "The person struck out, so leave alone:"), ("not-run", "Not run:"))
_RESULTS = (
    ("failed", "Failed."),
    ("skipped", "The person struck this call out, so leave it alone."),
    ("not-run", "Not run, since an earlier call failed or the person stopped it."),
    ("unknown", "It is not known whether this ran."),
)
_VERDICTS = (
    ("denied", "The person denied this, and nothing ran."),
    ("replaced", "The person edited this before it ran."),
)


def transcript_of(history: History, task: str, under: int) -> Transcript:
    """Return a task's transcript, not yet fitted to any limit. `under` is the fingerprint of the active layers."""
    transcript = Transcript()
    with history.frozen() as history:
        for event in history.events(Kind.ABRIDGED, task=task, last=1):
            transcript = Transcript(history.bulk(event), event.data["is_abridged"])
            transcript.through = event.data["through"] or event.id
        kinds = (Kind.ENDED, Kind.DISCARDED, Kind.REFUSED, Kind.SAID, Kind.REPORT, Kind.SENT, Kind.RECEIVED)
        events = history.events(*kinds, task=task, after=transcript.through)
        transcript.through = events[-1].id if events else transcript.through
        received = {event.item: event for event in events if event.kind == Kind.RECEIVED}

        def place(event: Event) -> int:
            """Sort a request and its reply before whatever happened while the model was thinking."""
            return int(received.get(event.item, event).data.get("follows", event.id))

        for event in sorted(events, key=place):
            if event.data.get("forgets_reasoning"):
                transcript.forget_reasoning()
            if event.kind == Kind.SENT and event.data["turn"]["under"] != under:
                transcript.turns += said_in(event.data["turn"])
                transcript.last_state = None
            elif event.kind == Kind.SENT:
                transcript.turns.append(event.data["turn"])
                transcript.last_state = history.bulk(event) if event.has_bulk else None
            elif event.kind != Kind.RECEIVED and (turn := _turn_of(history, event, received.get(event.item))):
                transcript.turns.append(turn)
    return transcript


def _turn_of(history: History, event: Event, received: Event | None) -> Turn | None:
    data = event.data
    if event.kind == Kind.SAID:
        return {"said": data["text"]}
    if event.kind == Kind.REFUSED:
        return _of_a_refusal(data, history.bulk(event) if event.has_bulk else None)
    if event.kind == Kind.REPORT:
        return _of_a_report(data)
    verdict = dict(_VERDICTS).get(data.get("decision", ""))
    if event.kind == Kind.DISCARDED and not verdict:
        return None
    (summary,) = history.summaries([event.item or ""]).values()
    item = history.complete(summary, whole_outputs=True, until=event.id)
    if not item.calls:  # pruned
        return {"reply": None, "verdict": f"Earlier, with its details no longer kept: {item.headline}", "outputs": []}
    if UNTOLD in item.record:
        return None
    if item.origin.by == BY_A_PROGRAM:
        return {"reply": None, "verdict": verdict_on_a_review(item), "outputs": []}
    turn = _of_item(item, verdict) if verdict else _of_a_run(history, item)
    if turn["reply"]:
        turn["native"] = _as_calls(
            item, turn["verdict"], history.bulk(received) if received and received.has_bulk else {}
        )
    return turn


def _as_calls(item: Item, verdict: str, received: Json) -> Native:
    """Return a model's item as native calls, whichever form it was proposed in."""
    command, remark = item.command, _remark(item)
    if command["cmd"] == FINAL_ANSWER and not received.get("ids"):
        remark = remark if item.outcome == "done" else verdict
        return {"text": command.get("text", ""), "calls": [], "remark": remark, "received": received}
    native: Native = {"text": str(item.record.get("why", "")), "remark": remark, "received": received}
    if item.is_batch and command["cmd"] != BATCH:  # the model made one call, which was expanded into several
        call = {**_as_written(command, is_a_tool=False), "result": verdict, "is_error": item.outcome != "done"}
        return {**native, "calls": [call], "remark": "", "is_expanded": True}
    outcomes = [result.outcome for result in item.results] or [""] * len(item.calls)
    calls = [
        {
            **_as_written(call.command, is_a_tool="tool" in call.record),
            "result": _result_in_words(call, outcome) if outcome else verdict,
            "is_error": outcome not in ("done", DEFERRED),
        }
        for call, outcome in zip(item.calls, outcomes, strict=True)
    ]
    return {**native, "calls": calls}


def _result_in_words(call: Call, outcome: str) -> str:
    is_a_question = outcome == "done" and call.name == "ask"
    return "The person has the question. Any answer follows." if is_a_question else dict(_RESULTS).get(outcome, "")


def _as_written(command: Json, is_a_tool: bool) -> Json:
    arguments = {key: value for key, value in command.items() if key != "cmd"}
    return {"name": command["cmd"], "arguments": arguments["args"] if is_a_tool and "args" in arguments else arguments}


def _remark(item: Item) -> str:
    pose = item.ending.get("pose")
    return " ".join(filter(None, [item.ending.get("remark"), pose and f"Now at {pose}."]))


def notice_of_a_review(item: Item) -> str:
    changes = [call for call in item.calls if call.kind not in CLOSING]
    return f"These changes go to the person for review: {_titles([clip(call.preview.title, 100) for call in changes])}."


def verdict_on_a_review(item: Item) -> str:
    """Return a review's outcome for the model. The model did not propose its calls, so they go by their titles."""
    if not item.results and STAYS in item.record:
        return "The person has not applied your changes yet. They are still in your copy of the folder."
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


def _of_a_run(history: History, item: Item) -> Turn:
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
    outputs = [_output(history, item, call, result) for call, result in pairs if result.output and result.for_model]
    return _of_item(item, " ".join(filter(None, sentences)), outputs)


def _of_item(item: Item, verdict: str, outputs: Sequence[Output] = ()) -> Turn:
    command, is_robots = strictjson.compact(item.command), all(call.kind in (MOVE, FUNCTION) for call in item.calls)
    turn: Turn = {"reply": command, "verdict": verdict, "outputs": list(outputs), "is_robots": is_robots}
    if item.origin.by == "person":
        if item.origin.stands_alone and all(call.preview.effect == CHANGES for call in item.calls):  # as an undo
            command += f", that is: {_titles([clip(call.preview.title, 100) for call in item.calls])}"
        turn.update({"reply": None, "verdict": f"The person's own command: {clip(command, LONGEST_QUOTE)}\n{verdict}"})
    return turn


def _of_a_refusal(refusal: Json, native: Json | None) -> Turn:
    """Return the turn for a refused reply.

    Only a command is sent back as the model's own message, since a model imitates the form of its earlier messages.
    """
    reply, is_command = refusal["reply"], refusal["is_command"]
    quoted = "" if is_command or not reply else f" It began: {strictjson.compact(clip(reply, LONGEST_LABEL))}"
    verdict = f"Your reply was refused, and nothing ran: {refusal['reason']}.{quoted}"
    turn: Turn = {"reply": clip(reply, LONGEST_QUOTE) if is_command else None, "verdict": verdict, "outputs": []}
    if native:
        culprit = native["culprit"]
        for number, call in enumerate(native["calls"], 1):
            call.update(result=verdict if number == culprit else "Not run, since the reply was refused.", is_error=True)
        turn["native"] = Native(text=native["text"], calls=native["calls"], received=native["received"], remark="")
    return turn


def _of_a_report(report: Json) -> Turn:
    """Return the turn for a worker's report. A model wrote it, so it is fenced and filtered like any output."""
    words, start = report["words"], report.get("start", 0)  # a reopened task's reports are stored one after another
    output: Output = {
        "id": report["item"],
        "call": report["call"],
        "label": f"delegate to {report['worker']}",
        "length": start + len(words),
        "start": start,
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


def _output(history: History, item: Item, call: Call, result: Result) -> Output:
    source: Json = result.excerpt_of or {
        "id": item.id,
        "call": call.number,
        "label": label(call),
        "length": len(result.output),
    }
    what = "Error" if result.outcome == "failed" else "Output"
    output = Output(
        heading=f"{what} of call {call.number}:" if item.is_batch else f"{what}:",
        label=source["label"],
        failed=result.outcome == "failed",
        number=call.number,
        id=source["id"],
        call=source["call"],
        start=source.get("start", 0),
        length=source["length"],
        keeps_end=result.keeps_end,
        images=[_image(history, path) for path in result.images],
        is_a_screenshot=bool(result.facts.get(SCREENSHOT)),
    )
    return {**output, "text": cut(result.output, LONGEST_OUTPUT, output)}


def _image(history: History, path: str) -> Json:
    """Return an image's path and size. One that is too large is never sent, so its size counts as 0."""
    size = 0
    with suppress(OSError):
        size = os.path.getsize(os.path.join(history.home, path))
    return {"path": path, "bytes": size if size <= images.LARGEST else 0}
