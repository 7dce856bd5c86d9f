"""What a client is told. Some clients drop the `isError` flag, so the words themselves say whether anything ran."""

import base64
from contextlib import suppress
from pathlib import Path

from mirrorbot import Ending, Json, StillRunning, Ticket
from mirrorbot.lib import images
from mirrorbot.lib.errors import MirrorError, OutcomeUnknown
from mirrorbot.lib.mcp import failed_result
from mirrorbot.store.records import DENIED, WITHDRAWN

JOINED = "Note: this same call was already waiting as {id}. The two were joined, so it runs once at most."


def failure(text: str) -> Json:
    return {"result": failed_result(text)}


def not_offered(cause: str) -> Json:
    return failure(f"Nothing ran, and nobody was asked: {cause}")


def still_waiting(ticket: Ticket) -> Json:
    state = "Nothing has run yet. This call is" if ticket.id == ticket.first_id else "It has run. Its changes are"
    return failure(
        f"{state} waiting for a person's approval, as {ticket.id}. "
        "Call again with the same arguments to get its result; that will not run it twice."
    )


def unknown(cause: str) -> Json:
    return failure(
        f"It is unknown whether this call took effect, so do not try another way: {cause}. "
        "That is for the person to do; until then, this same call is refused."
    )


def of_error(error: MirrorError) -> Json:
    """Return the answer for a call that never reached the inbox."""
    if isinstance(error, StillRunning):
        return failure(f"This same call was approved and is running, as {error}. Call again soon to get its result.")
    return unknown(str(error)) if isinstance(error, OutcomeUnknown) else not_offered(str(error))


def of_ending(id: str, ending: Ending, home: str) -> Json:
    answer = _of_the_call(id, ending)
    for path in ending.result.images if ending.result else ():
        with suppress(OSError):  # the call has run, so the client must get its answer
            answer = _with_block(answer, _image(Path(home, path).read_bytes()))
    return with_note(answer, ending.remark) if ending.remark else answer


def _of_the_call(id: str, ending: Ending) -> Json:
    if ending.status == DENIED:
        reason = f" Their reason: {ending.text}" if ending.text else ""
        return failure(f"A person denied this call, so nothing ran.{reason}")
    if ending.status == WITHDRAWN:
        return failure(f"This call ({id}) was withdrawn, so nothing ran. {ending.text}".strip())
    if (result := ending.result) is None:
        return unknown(ending.text)
    if result.outcome == "failed" and not result.reply:
        return failure(f"The call was approved, and failed: {result.output}")
    if ending.error and result.outcome == "done":  # a user's hook raised an error after the call ran
        return failure(f"The call ran, and then failed: {ending.text}")
    # A move has no output, so use the line shown to the person, which says where the robot is now.
    # Text from a hook is meant only for the person.
    text = (result.output or ending.text.removeprefix(f"approved {id}: ")) if result.for_model else "done"
    return result.reply or {"result": {"content": [{"type": "text", "text": text}]}}


def _image(data: bytes) -> Json:
    return {"type": "image", "mimeType": f"image/{images.kind_of(data)}", "data": base64.b64encode(data).decode()}


def with_note(answer: Json, note: str) -> Json:
    return _with_block(answer, {"type": "text", "text": note})


def _with_block(answer: Json, block: Json) -> Json:
    if not isinstance(content := answer.get("result", {}).get("content"), list):
        return answer
    return {"result": {**answer["result"], "content": [*content, block]}}
