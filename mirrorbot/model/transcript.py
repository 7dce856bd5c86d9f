"""A task's history in a form that belongs to no provider, and how it is abridged.

Turns are only appended, so that each request begins with the one before and a server can cache it. When the transcript
outgrows its limit it is cut back a long way at once, and then stays the same for many turns.
"""

from typing import TypedDict

from mirrorbot.data.text import clip, ends
from mirrorbot.lib import providers, strictjson
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json

LONGEST_OUTPUT = 16_000
SHORT_TEXT = 200  # an output or a reply of this length is not worth shrinking
MOST_IMAGES, MOST_IMAGE_BYTES = 20, 14_000_000  # in one request
MOST_SCREENSHOTS, SCREENSHOTS_KEPT = 6, 2  # above MOST_SCREENSHOTS, only the latest SCREENSHOTS_KEPT stay
# Characters that the JSON around a message, a fence and a notice of a cut add to a request.
_PER_MESSAGE, _PER_OUTPUT, _PER_NOTICE = 35, 12, 130
_PER_IMAGE = 6000  # characters that take about as many tokens


class Output(TypedDict, total=False):
    heading: str
    text: str
    """The part that the model gets."""
    whole: str
    """The whole output, if `text` is cut. It is only for the `view` hooks, and is not stored."""
    label: str
    failed: bool
    number: int
    """Which call of its turn it answers."""
    id: str
    call: int
    start: int
    length: int
    """For `more`: the item's ID, the call's number, the offset of `text` and the whole output's length."""
    keeps_end: bool
    images: list[Json]
    """Each with its `path` and its `bytes`."""
    has_lost_images: bool
    is_a_screenshot: bool


class Native(TypedDict, total=False):
    """A reply as tool calls."""

    text: str
    calls: list[Json]
    """Each with its command's `name`, its `arguments`, our `result` in words, and `is_error`."""
    remark: str
    """What follows the last result."""
    is_expanded: bool
    """Whether its one call was expanded into several, as a flow is."""
    received: Json
    """The `source` that wrote it, its calls' `ids`, and its `opaque` parts with their `size`."""


class Turn(TypedDict, total=False):
    """One entry of a transcript, stored as JSON. There are three kinds, which have `said`, `state` or `verdict`."""

    said: str
    """A person's words."""

    state: Json | None
    """The state as a request sent it, which may be only the changes."""
    heard: list[Json]
    """The person's messages that went with it."""
    under: int
    """The fingerprint of the layers at the time."""

    verdict: str
    """A step's outcome, as a sentence for the model."""
    reply: str | None
    """The model's command, as JSON."""
    native: Native
    outputs: list[Output]
    is_robots: bool


def limit_in(settings: Settings, has_work: bool = True) -> int:
    """Return the transcript's limit in characters.

    The robot's is small: its past is of little use, and is paid for at every step.
    """
    usual = settings.provider.context if has_work else providers.SMALL_CONTEXT
    return int(settings.number("MIRROR_CONTEXT", 500, 100_000_000) or usual)


class Transcript:
    def __init__(self, turns: list[Turn] | None = None, is_abridged: bool = False) -> None:
        self.turns, self.is_abridged = turns or [], is_abridged
        self.through = 0
        """The ID of the last event in it."""
        self.has_stale_reasoning = False
        """Whether the server has just rejected the reasoning in it."""
        self.last_state: Json | None = None
        """The whole state that the model knows from these turns."""

    @property
    def outputs(self) -> list[Output]:
        return [output for output in _outputs_of(self.turns) if output["text"]]

    @property
    def has_steps(self) -> bool:
        return any("verdict" in turn for turn in self.turns)

    def fit(self, limit: int) -> bool:
        """Make the transcript fit, and return whether that changed it.

        The oldest outputs are shrunk first, then the oldest turns are dropped. A person's words are dropped last.
        """
        screenshots = [each for each in _outputs_of(self.turns) if each.get("is_a_screenshot") and each.get("images")]
        stale = screenshots[:-SCREENSHOTS_KEPT] if len(screenshots) > MOST_SCREENSHOTS else []
        for output in stale:
            _drop_images(output)
        if is_over := _size(self.turns) > limit or _has_too_many_images(self.turns):
            self._abridge(limit)
        elif stale:
            self.forget_states()
        return is_over or bool(stale)

    def limit_after_an_overflow(self) -> int:
        """Return a new limit: at most half of what the model rejected, and less than what it last accepted."""
        last_sent = max((at for at, turn in enumerate(self.turns) if "state" in turn), default=0)
        return min(_size(self.turns) // 2, max(_size(self.turns[:last_sent]) * 3 // 4, LONGEST_OUTPUT))

    def forget_states(self) -> None:
        """Drop the states, so that the next request sends the whole state. The person's messages are kept."""
        self.turns = [each for turn in self.turns for each in (said_in(turn) if "state" in turn else [turn])]
        self.last_state = None

    def forget_reasoning(self) -> None:
        for turn in self.turns:
            turn.get("native", {}).get("received", {}).pop("opaque", None)

    def _abridge(self, limit: int) -> None:
        self.forget_states()
        self._drop([turn for turn in self.turns if "said" in turn], limit * 3 // 4)
        steps = [turn for turn in self.turns if "said" not in turn]
        if not steps:
            return
        *older, newest = steps
        for output in _outputs_of(older):
            _drop_images(output)
        for output in reversed(newest["outputs"]):
            if _has_too_many_images([newest]) or len(_images_of([newest])) * _PER_IMAGE > limit // 2:
                _drop_images(output)
        room = limit - _size([turn for turn in self.turns if "said" in turn])
        _cut_to(newest, room * 9 // 10)
        room -= _size([newest])
        excess = _size(older) - room // 2
        for turn in older:
            excess -= _shrink(turn, excess)
        if excess > 0:
            self._drop(older, room // 4)

    def _drop(self, candidates: list[Turn], room: int) -> None:
        """Drop the oldest of the candidates until the rest of them fit in `room`."""
        excess, dropped = _size(candidates) - room, set()
        for turn in candidates:
            if excess > 0:
                excess -= _size([turn])
                dropped.add(id(turn))
        self.turns = [turn for turn in self.turns if id(turn) not in dropped]
        self.is_abridged = self.is_abridged or bool(dropped)


def said_in(turn: Turn) -> list[Turn]:
    """Return the messages of a state's turn as turns of their own. A bare denial is in the transcript already."""
    said = [(each.get("denied"), each.get("says") or each.get("reason")) for each in turn["heard"]]
    return [
        {"said": f"The person {f'denied {clip(str(denied), 40)}, saying' if denied else 'says'}: {words}"}
        for denied, words in said
        if words
    ]


def cut(text: str, limit: int, output: Output) -> str:
    """Cut a text to `limit` characters. A program's output keeps both of its ends, which are shown separately."""
    return "".join(ends(text, limit)) if output.get("keeps_end") else text[:limit]


def _outputs_of(turns: list[Turn]) -> list[Output]:
    return [output for turn in turns for output in turn.get("outputs", ())]


def _images_of(turns: list[Turn]) -> list[Json]:
    return [image for output in _outputs_of(turns) for image in output.get("images", ())]


def _has_too_many_images(turns: list[Turn]) -> bool:
    images = _images_of(turns)
    return len(images) > MOST_IMAGES or sum(image["bytes"] for image in images) > MOST_IMAGE_BYTES


def _drop_images(output: Output) -> None:
    if output.pop("images", None):
        output["has_lost_images"] = True


def _size(turns: list[Turn]) -> int:
    texts = [text for turn in turns for text in (turn.get("said"), turn.get("verdict")) if text]
    texts += [
        strictjson.compact([turn["state"], turn["heard"]]) for turn in turns if turn.get("state") or turn.get("heard")
    ]
    replies = sum(map(_reply_size, turns))
    return sum(len(text) + _PER_MESSAGE for text in texts) + replies + sum(map(_output_size, _outputs_of(turns)))


def _reply_size(turn: Turn) -> int:
    """Return a reply's size. Opaque reasoning counts half, since it is encoded and so longer than its tokens."""
    native = turn.get("native", {})
    results = sum(len(call["result"]) + _PER_MESSAGE for call in native.get("calls", ())[1:])
    arguments = sum(len(strictjson.compact(call["arguments"])) for call in native.get("calls", ()))
    size = max(len(turn.get("reply") or ""), arguments, native.get("received", {}).get("size", 0) // 2)
    return (size + _PER_MESSAGE if size else 0) + results


def _output_size(output: Output) -> int:
    is_cut = output["start"] + len(output["text"]) < output["length"]
    extras = _PER_OUTPUT + (_PER_NOTICE if is_cut else 0) + _PER_IMAGE * len(output.get("images", ()))
    return len(output["heading"]) + len(output["text"]) + extras


def _shrink(turn: Turn, wanted: int) -> int:
    """Remove long texts from a turn until `wanted` characters are saved, and return how many were saved."""
    before, saved = _size([turn]), 0
    for output in turn["outputs"]:
        if saved < wanted and len(output["text"]) > SHORT_TEXT:
            whole, output["text"] = _output_size(output), ""
            saved += whole - _output_size(output)
    if saved < wanted and _reply_size(turn) > SHORT_TEXT + _PER_MESSAGE:
        _clip_the_reply(turn, SHORT_TEXT)
    return before - _size([turn])


def _clip_the_reply(turn: Turn, length: int) -> None:
    """Shorten a reply. A partial tool call is invalid, so from then on the reply is only quoted."""
    turn.pop("native", None)
    turn["reply"] = turn["reply"] and clip(turn["reply"], length)


def _cut_to(turn: Turn, room: int) -> None:
    """Make one turn fit. Its outputs share the room evenly, and short ones pass their share on."""
    if _size([turn]) <= room:
        return
    if _reply_size(turn) > (longest := max(room // 5, SHORT_TEXT)):
        _clip_the_reply(turn, longest)
    turn["verdict"] = clip(turn["verdict"], longest)
    room -= _size([{**turn, "outputs": []}])
    costs = [_output_size({**output, "text": ""}) for output in turn["outputs"]]
    if sum(costs) > room:
        while costs and sum(costs) > room - 40:
            costs.pop()
        turn["verdict"] += f"\n({len(turn['outputs']) - len(costs)} later outputs are left out.)"
        turn.pop("native", None)
        del turn["outputs"][len(costs) :]
    room -= sum(costs)
    shortest_first = sorted(turn["outputs"], key=lambda output: len(output["text"]))
    for done, output in enumerate(shortest_first):
        share = room // (len(shortest_first) - done)
        output["text"] = cut(output["text"], max(share, 0), output)
        room -= len(output["text"])
