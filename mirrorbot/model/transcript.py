"""A task's history, as the conversation that the model sees.

Turns are only appended, so that a server can cache all but the end of each request. When the transcript outgrows its
limit it is cut back a long way at once, and then stays the same for many turns.

A turn is either {"said": TEXT}, a person's words, or {"reply", "verdict", "outputs"}: what the model replied, if it
did, and what came of that. Each output has a `heading`, its `text`, and what `more` needs to read on.
"""

import re
from collections.abc import Callable

from mirrorbot.data.text import clip, ends
from mirrorbot.lib import strictjson
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json

DEFAULT_CONTEXT, LONGEST_OUTPUT = 60_000, 16_000
SHORT_TEXT = 200  # an output or a reply of this length is not worth shrinking
# Characters that the JSON around a message, a fence and a notice of a cut add to a request.
_PER_MESSAGE, _PER_OUTPUT, _PER_NOTICE = 35, 12, 130


def limit_in(settings: Settings) -> int:
    return int(settings.number("MIRROR_CONTEXT", 500, 100_000_000) or DEFAULT_CONTEXT)


class Transcript:
    def __init__(self, turns: list[Json] | None = None, is_abridged: bool = False) -> None:
        self.turns, self.is_abridged = turns or [], is_abridged

    @property
    def outputs(self) -> list[Json]:
        return [output for turn in self.turns for output in turn.get("outputs", ()) if output["text"]]

    def fit(self, limit: int) -> bool:
        """Shrink the oldest outputs, then drop the oldest turns. A person's words go last. Return if it had to."""
        is_over = _size(self.turns) > limit
        if is_over:
            self._abridge(limit)
        return is_over

    def _abridge(self, limit: int) -> None:
        self._drop([turn for turn in self.turns if "said" in turn], limit * 3 // 4)
        steps = [turn for turn in self.turns if "said" not in turn]
        if not steps:
            return
        *older, newest = steps
        room = limit - _size([turn for turn in self.turns if "said" in turn])
        _cut_to(newest, room * 9 // 10)
        room -= _size([newest])
        excess = _size(older) - room // 2
        for turn in older:
            excess -= _shrink(turn, excess)
        if excess > 0:
            self._drop(older, room // 4)

    def messages(self, texts: list[str | None], echo: Callable[[str], str], can_read_on: bool) -> list[Json]:
        """`texts` stand in for those of `outputs`; None withholds one. `echo` vets what the model itself wrote."""
        if not self.turns:
            return []
        shown = iter(texts)
        conversation = [_from_us("Begin. (Your earliest steps are left out.)" if self.is_abridged else "Begin.")]
        for turn in self.turns:
            if "said" in turn:
                conversation.append(_from_us(turn["said"]))
                continue
            if turn["reply"]:
                conversation.append({"role": "assistant", "content": echo(turn["reply"])})
            parts = [_output(output, next(shown) if output["text"] else "", can_read_on) for output in turn["outputs"]]
            conversation.append(_from_us("\n".join([echo(turn["verdict"]), *parts])))
        return conversation

    def _drop(self, candidates: list[Json], room: int) -> None:
        excess, dropped = _size(candidates) - room, set()
        for turn in candidates:
            if excess > 0:
                excess -= _size([turn])
                dropped.add(id(turn))
        self.turns = [turn for turn in self.turns if id(turn) not in dropped]
        self.is_abridged = self.is_abridged or bool(dropped)


def _from_us(text: str) -> Json:
    return {"role": "user", "content": text}


def _output(output: Json, text: str | None, can_read_on: bool) -> str:
    if text is None:
        return f"{output['heading']} [withheld]"
    # Longer than any fence inside, so that an output cannot end early and go on as our words or the person's.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    left_out = output["length"] - output["start"] - len(output["text"])
    head, tail = ends(text, len(text)) if left_out > 0 and output.get("keeps_end") else (text, "")
    lines = [output["heading"], *([fence, head, fence] if text else [])]
    if left_out > 0:
        end = output["start"] + len(head if tail else output["text"])
        more = strictjson.compact({"cmd": "more", "id": output["id"], "call": output["call"], "from": end})
        lines.append(f"[{left_out} more characters{f'; read on with {more}' if can_read_on else ''}]")
    return ("\n" if text else " ").join([*lines, *(["Its end:", fence, tail, fence] if tail else [])])


def cut(text: str, limit: int, output: Json) -> str:
    """A program's output keeps both of its ends, which are shown apart."""
    return "".join(ends(text, limit)) if output.get("keeps_end") else text[:limit]


def _size(turns: list[Json]) -> int:
    texts = [turn[key] for turn in turns for key in ("said", "reply", "verdict") if turn.get(key)]
    outputs = [output for turn in turns for output in turn.get("outputs", ())]
    return sum(len(text) + _PER_MESSAGE for text in texts) + sum(map(_output_size, outputs))


def _output_size(output: Json) -> int:
    is_cut = output["start"] + len(output["text"]) < output["length"]
    return len(output["heading"]) + len(output["text"]) + _PER_OUTPUT + (_PER_NOTICE if is_cut else 0)


def _shrink(turn: Json, wanted: int) -> int:
    """Take out long texts until that many characters are saved. Returns how many were."""
    saved = 0
    for output in turn["outputs"]:
        if saved < wanted and len(output["text"]) > SHORT_TEXT:
            before, output["text"] = _output_size(output), ""
            saved += before - _output_size(output)
    if saved < wanted and len(reply := turn["reply"] or "") > SHORT_TEXT:
        turn["reply"] = clip(reply, SHORT_TEXT)
        saved += len(reply) - SHORT_TEXT
    return saved


def _cut_to(turn: Json, room: int) -> None:
    """Make one turn fit. Its outputs share the room evenly, and short ones pass their share on."""
    if _size([turn]) <= room:
        return
    for key in ("reply", "verdict"):
        turn[key] = turn[key] and clip(turn[key], max(room // 5, SHORT_TEXT))
    room -= _size([{**turn, "outputs": []}])
    costs = [len(output["heading"]) + _PER_OUTPUT + _PER_NOTICE for output in turn["outputs"]]
    if sum(costs) > room:
        while costs and sum(costs) > room - 40:
            costs.pop()
        turn["verdict"] += f"\n({len(turn['outputs']) - len(costs)} later outputs are left out.)"
        del turn["outputs"][len(costs) :]
    room -= sum(costs)
    for waiting, output in zip(range(len(costs), 0, -1), sorted(turn["outputs"], key=_text_length), strict=True):
        output["text"] = cut(output["text"], max(room // waiting, 0), output)
        room -= len(output["text"])


def _text_length(output: Json) -> int:
    return len(output["text"])
