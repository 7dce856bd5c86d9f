"""A transcript as chat messages: with JSON in their text, or with native tool calls."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from mirrorbot.data.text import ends, sendable
from mirrorbot.lib import images, strictjson
from mirrorbot.lib.types import Json
from mirrorbot.model import more
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.model.native import Tools
from mirrorbot.model.transcript import Output, Turn, said_in
from mirrorbot.model.wire.codec import parts_of, tool_call
from mirrorbot.plugin.context import Proposing

MESSAGES_IN_VIEW = "from_person"  # in the state: what the person has said since the last request
_READABLE = ("text", "thinking", "reasoning", "reasoning_content", "summary")  # keys of opaque parts that hold text
_LONG_MEMBER = 400  # characters; an object this long in the state is not sent twice


class Shown(NamedTuple):
    """An output after the `view` hooks have seen it."""

    text: str | None
    """None if it is withheld."""
    has_images: bool = False
    is_in_the_state: bool = False
    """Whether a hook may have moved the output into the state, in another form."""


def state_to_send(state: Json, last: Json | None, even_if_unchanged: bool) -> Json | None:
    """Return the state to send, or None.

    For a long object that the model has seen before, only its changes are sent.
    """
    if last is None:
        return state if state or even_if_unchanged else None
    if state == last and not even_if_unchanged:
        return None
    to_send: Json = {}
    for key, value in state.items():
        old = last.get(key)
        if not (isinstance(value, dict) and isinstance(old, dict) and len(strictjson.compact(value)) > _LONG_MEMBER):
            to_send[key] = value
            continue
        changed = {name: member for name, member in value.items() if name not in old or old[name] != member}
        gone = [name for name in old if name not in value]
        changes: Json = {}
        if changed:
            changes[f"{key}_new_or_changed"] = changed
        if gone:
            changes[f"{key}_no_longer_listed"] = gone
        if len(strictjson.compact(changes)) < len(strictjson.compact(value)):
            to_send.update(changes or {key: "unchanged"})
        else:
            to_send[key] = value
    return to_send


class Writer:
    """Writes one request's messages. `tools` is None if commands are JSON in the text, not native calls."""

    def __init__(self, s: Proposing, tools: Tools | None, refused_images: Collection[str]) -> None:
        self._s, self._tools, self._refused_images = s, tools, refused_images
        self._source = Endpoint(s.settings).model_source
        self._shown: Iterator[Shown] = iter(())
        self._call_ids: set[str] = set()
        self._sent_before = 0
        self.messages: list[Json] = []
        self.replies: list[tuple[Json, Json | None]] = []
        """Each assistant message, with its opaque parts."""
        self.images: list[str] = []
        """The paths of the images in the messages."""
        self.remarks: list[str] = []
        """Warnings for the person, each saying why a new image is not sent."""

    def write(self, opening: str, turns: list[Turn], shown: list[Shown]) -> None:
        """Write the messages. `shown` has one entry for each output with text. The last turn is the current state."""
        self._shown = iter(shown)
        if opening:
            self._add("user", opening)
        for turn in turns:
            if "said" in turn:
                self._add("user", turn["said"])
            elif "state" in turn:
                self._add_state(turn)
                if turn is not turns[-1]:  # the person was warned when that request was sent
                    self.remarks = []
            elif self._tools and "native" in turn:
                self._add_calls(turn, self._tools)
            else:
                self._add_command(turn)

    def _add_state(self, turn: Turn) -> None:
        state, heard = turn["state"], turn["heard"]
        if not self._tools and (state is not None or heard):
            self._add("user", strictjson.compact({**(state or {}), **({MESSAGES_IN_VIEW: heard} if heard else {})}))
        elif self._tools:
            if state is not None:
                self._append_to_new_message(f"<state>{strictjson.compact(state)}</state>")
            for each in said_in(turn):
                self._add("user", each["said"])
            if self.messages[-1]["role"] == "assistant":
                self._add("user", "Go on.")
        self._sent_before = len(self.messages)

    def _append_to_new_message(self, text: str) -> None:
        """Append text to the last message, if that is new and not the model's.

        A separate message would look like the person's next turn, at which providers discard the earlier reasoning.
        """
        last = self.messages[-1] if len(self.messages) > self._sent_before else {"role": "assistant"}
        if last["role"] == "assistant":
            self._add("user", text)
        elif isinstance(last["content"], str):
            last["content"] += f"\n\n{sendable(text)}"
        else:
            last["content"][0]["text"] += f"\n\n{sendable(text)}"

    def _add_command(self, turn: Turn) -> None:
        lines, pictures, echo = [], [], self._s.echo
        if turn["reply"] and self._tools:
            lines.append(f"Earlier you proposed: {echo(turn['reply'])}")
        elif turn["reply"]:
            self._add("assistant", echo(turn["reply"]))
        lines.append(echo(turn["verdict"]))
        for output in turn["outputs"]:
            text, own = self._output(output, has_own_message=False)
            lines.append(text)
            pictures += own
        self._add("user", "\n".join(lines), pictures)

    def _add_calls(self, turn: Turn, tools: Tools) -> None:
        native, echo = turn["native"], self._s.echo
        received = native["received"] if native.get("received", {}).get("source") == self._source else {}
        ids = self._ids_for(len(native["calls"]), received.get("ids"))
        written = [native["text"], *(call["arguments"] for call in native["calls"])]
        said = strictjson.with_each_text(written, echo)
        calls = [
            tool_call(id, tools.name_of(call["name"]), sendable(strictjson.compact(arguments)))
            for id, call, arguments in zip(ids, native["calls"], said[1:], strict=True)
        ]
        message = {"role": "assistant", "content": sendable(said[0]), **({"tool_calls": calls} if calls else {})}
        self.messages.append(message)
        # What the `echo` hooks would change must not go back inside the opaque parts.
        opaque = received.get("opaque") if ids == received.get("ids") else None
        may_go_back = said == written and all(echo(text) == text for text in _readable_in(opaque))
        self.replies.append((strictjson.copy(message), opaque if may_go_back else None))
        for number, (id, call) in enumerate(zip(ids, native["calls"], strict=True), 1):
            own = [output for output in turn["outputs"] if len(ids) == 1 or output["number"] == number]
            outputs = [self._output(output, has_own_message=not native.get("is_expanded")) for output in own]
            remark = native["remark"] if number == len(ids) else ""
            lines = filter(None, [echo(call["result"]), *(text for text, _ in outputs), echo(remark)])
            self._add("tool", "\n".join(lines) or "Done.", [each for _, pictures in outputs for each in pictures])
            self.messages[-1].update(tool_call_id=id, **({"is_error": True} if call["is_error"] else {}))
        if not ids and native["remark"]:
            self._add("user", echo(native["remark"]))

    def _ids_for(self, count: int, received: list[str] | None) -> list[str]:
        """Return the received call IDs if they are usable, or else new ones.

        Another provider's IDs may break this one's rules, and some servers give none, or the same ones each time.
        """
        is_usable = received is not None and len(set(filter(None, received)) - self._call_ids) == count
        ids = received if received and is_usable else [f"c{len(self._call_ids) + each:08}" for each in range(count)]
        self._call_ids.update(ids)
        return ids

    def _output(self, output: Output, has_own_message: bool) -> tuple[str, list[Json]]:
        """Return an output's text and images. An output that has its own message needs no heading or fence."""
        text, has_images, _ = next(self._shown) if output["text"] else Shown("")
        lines = [] if has_own_message else [output["heading"]]
        if text is None:
            return " ".join([*lines, "[withheld]"]), []
        # The fence is longer than any inside, so an output cannot close it and then pose as us or as the person.
        fence = [] if has_own_message else ["`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])]
        left_out = output["length"] - output["start"] - len(output["text"])
        head, tail = ends(text, len(text)) if left_out > 0 and output.get("keeps_end") else (text, "")
        lines += [*fence, head, *fence] if text else []
        if left_out > 0:
            lines.append(
                self._notice_of_a_cut(output, left_out, output["start"] + len(head if tail else output["text"]))
            )
        lines += ["Its end:", *fence, tail, *fence] if tail else []
        pictures = [self._image(image["path"]) for image in output.get("images", ())] if has_images else []
        if output.get("has_lost_images") or (output.get("images") and not has_images):
            pictures.append("[its images are left out]")
        lines += [each for each in pictures if isinstance(each, str)]
        return ("\n" if text else " ").join(lines), [each for each in pictures if isinstance(each, dict)]

    def _notice_of_a_cut(self, output: Output, left_out: int, end: int) -> str:
        if not more.is_in(self._s.table):
            return f"[{left_out} more characters]"
        arguments = {"id": output["id"], "call": output["call"], "from": end}
        if self._tools:
            call = f"more {strictjson.compact(arguments)}"
        else:
            call = strictjson.compact({"cmd": "more", **arguments})
        return f"[{left_out} more characters; read on with {call}]"

    def _image(self, path: str) -> Json | str:
        """Return the image as a message part, or a note that says why it is not sent."""
        data, provider = self._s.history.picture(path), self._s.settings.provider
        if data is None:
            return "[its image is no longer kept]"
        if path in self._refused_images:
            return "[you cannot see this image, since the model has refused it]"
        try:
            images.require_sendable(images.kind_of(data), len(data), provider)
        except ValueError as reason:
            self.remarks.append(f"the model does not see an image, since {reason}; it is told so")
            return f"[you cannot see this image, since {reason}]"
        self.images.append(path)
        return images.as_part(data)

    def _add(self, role: str, text: str, pictures: Collection[Json] = ()) -> None:
        content = [*parts_of(sendable(text)), *pictures] if pictures else sendable(text)
        self.messages.append({"role": role, "content": content})


def _readable_in(opaque: object) -> Iterator[str]:
    return (text for key, text in strictjson.texts(opaque) if key in _READABLE)
