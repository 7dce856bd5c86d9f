"""Compare two answers: by shape if there is only one sample, and by value if there are many."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib import schema, strictjson
from mirrorbot.model import prompt, reasoning
from mirrorbot.model.replies import Reply
from mirrorbot.model.wire.codec import objects
from mirrorbot.robot.moves import MOVES, are_moves

LABEL_WORDS, LABEL_CHARACTERS = 6, 60
TAG_WORDS = 3  # a text with more parts than this, each of at most this many words, is a list of tags and not prose
PROSE_FIELD_WORDS = 12
STRICT_OVERLAP = 0.6
_LEADING_LABEL = re.compile(r"\W*(\w{1,20})[*_ ]*(?:[\n:：。]|\. )")  # as in "Negative: because ..."
# As in "Mood: negative. ..."
_LEADING_FIELD = re.compile(r"[^\n:：]{1,30}(?::[*_]* |：)[*_ ]*(\w+)[*_ ]*([\n。]|\. )?")
_LIST_MARK = re.compile(r"[\n,;、，]")
# Scripts with no spaces between words, each with about how many of its characters make one.
_UNSPACED = (
    (re.compile(r"[\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"), 2),  # Chinese, Japanese
    (re.compile(r"[\u0e00-\u109f\u1780-\u17ff]"), 5),  # Thai, Lao, Tibetan, Burmese, Khmer
)
_FENCE = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)


class Answer(NamedTuple):
    kind: str
    """tool calls, JSON, fenced JSON, or text."""
    value: Any
    flaw: str
    """Why it is not complete, if it is not."""

    @classmethod
    def of(cls, reply: Reply) -> "Answer":
        message = reply.message
        text = reasoning.removed_from(message["content"]).strip() if isinstance(message.get("content"), str) else ""
        flaw = "" if reply.has_ended_well else "cut off"
        calls = objects(message.get("tool_calls"))
        functions = [call.get("function") for call in calls] or [message.get("function_call")]
        if tools := [_tool_call(function) for function in functions if isinstance(function, dict)]:
            return cls("tool calls", sorted(tools, key=strictjson.compact), flaw)
        fenced = _FENCE.fullmatch(text)
        with suppress(strictjson.JsonError):
            value = strictjson.parse(fenced[1] if fenced else text)
            if isinstance(value, dict | list):
                return cls("fenced JSON" if fenced else "JSON", value, flaw)
        return cls("text", text, flaw or ("" if text else "empty"))

    def __str__(self) -> str:
        return str(self.value) if self.kind == "text" else strictjson.compact(self.value)

    @property
    def is_free_text(self) -> bool:
        """Whether some of it is prose, whose equivalence cannot be judged by comparing."""
        if self.kind == "text":
            parts = _LIST_MARK.split(self.value)
            if len(parts) > TAG_WORDS and all(words_in(part) <= TAG_WORDS for part in parts):
                return False
            return words_in(self.value) > LABEL_WORDS or len(self.value) > LABEL_CHARACTERS
        return self.kind != "tool calls" and _has_prose(self.value)

    def in_order(self) -> "Answer":
        """Return the answer with its lists sorted: those in JSON, or a label's lines or comma-separated parts."""
        if self.kind != "text":
            return self._replace(value=_sorted_within(self.value))
        parts = sorted(_label(part) for part in _LIST_MARK.split(self.value))
        return self if self.is_free_text else self._replace(value=",".join(parts))


def words_in(text: str) -> float:
    count = 0.0
    for script, characters_a_word in _UNSPACED:
        text, found = script.subn(" ", text)
        count += found / characters_a_word
    return count + sum(any(map(str.isalnum, word)) for word in text.split())


def _sorted_within(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted_within(value[key]) for key in sorted(value)}
    return sorted(map(_sorted_within, value), key=strictjson.compact) if isinstance(value, list) else value


def _tool_call(function: Json) -> Json:
    arguments = function.get("arguments")
    with suppress(strictjson.JsonError):
        arguments = strictjson.parse(arguments) if isinstance(arguments, str) else arguments
    return {"name": str(function.get("name")), "arguments": arguments}


def _has_prose(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_prose, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and words_in(value) > PROSE_FIELD_WORDS


def shape_difference(original: Answer, candidate: Answer, request: Json) -> str | None:
    """Return how the candidate's answer differs in form from the original's, or None if it does not."""
    if candidate.flaw:
        return f"its answer is {candidate.flaw}"
    if candidate.kind != original.kind:
        return f"its answer is {candidate.kind}, where the original's is {original.kind}"
    if original.kind == "tool calls":
        called = [[(call["name"], type(call["arguments"])) for call in each.value] for each in (original, candidate)]
        return None if called[0] == called[1] else "it does not call the same tool with well-formed arguments"
    if original.kind == "text":
        return None
    if _is_robot_command(original.value, request):
        return None if _is_robot_command(candidate.value, request) else "its answer is not a valid robot command"
    with suppress(LookupError, TypeError, AttributeError, ArithmeticError, re.error):  # no schema, or a broken one
        rules = request["response_format"]["json_schema"]["schema"]
        if not schema.problem(original.value, rules):
            problem = schema.problem(candidate.value, rules)
            return problem and f"its answer breaks the file's schema: {problem}"
    return _type_difference(original.value, candidate.value, "its answer")


def _is_robot_command(value: Any, request: Json) -> bool:
    name = value.get("cmd") if isinstance(value, dict) and len(value) == 1 else None
    is_function = isinstance(name, str) and name not in MOVES and name.isidentifier() and name.islower()
    invites_functions = prompt.is_ours(request["messages"]) and "function" in request["messages"][0]["content"]
    return (is_function and invites_functions) or are_moves([value])


def _type_difference(old: Any, new: Any, where: str) -> str | None:
    kinds = [schema.type_of(each).replace("integer", "number") for each in (old, new)]
    if kinds[0] != kinds[1]:
        return f"{where} is of type {kinds[1]}, not {kinds[0]}"
    differences = []
    if isinstance(old, dict):
        if old.keys() != new.keys():
            return f"{where} has the keys {brief(list(new))}, not {brief(list(old))}"
        differences = [_type_difference(old[key], new[key], f"the field {brief(key)}") for key in old]
    elif isinstance(old, list) and old:
        differences = [_type_difference(old[min(at, len(old) - 1)], each, where) for at, each in enumerate(new)]
    return next(filter(None, differences), None)


def agree(original: Answer, other: Answer, strict: bool = False) -> bool:
    """Return whether two answers agree.

    Labels, JSON fields and tool calls must be equal. Prose only has to be present or, if `strict`, in much the same
    words.
    """
    if other.kind != original.kind or (other.flaw and other != original):
        return False
    if original.kind == "tool calls":
        return schema.same(original.value, other.value)
    if original.kind != "text":
        return _same_fields(original.value, other.value, strict)
    if original.is_free_text:
        return _could_be_equivalent(original.value, other.value, strict)
    return _label(original.value) == _label(other.value)


def _label(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!。")


def _could_be_equivalent(old: str, new: str, strict: bool) -> bool:
    if (verdict := _LEADING_LABEL.match(old)) and words_in(verdict[1]) <= 2:
        first_word = re.search(r"\w+", new)
        if not first_word or _label(first_word[0]) != _label(verdict[1]):
            return False
    if (field := _LEADING_FIELD.match(old)) and field[2] and words_in(field[1]) <= 2:
        theirs = _LEADING_FIELD.match(new)
        if not theirs or _label(theirs[1].strip("_")) != _label(field[1].strip("_")):
            return False
    if words_in(new) <= 2 and len(new) < len(old) / 4:  # prose has shrunk to a label
        return False
    return not strict or likeness(old, new) >= STRICT_OVERLAP


def likeness(one: str, other: str) -> float:
    """Return a similarity from 0 to 1: the share of four-character sequences that both texts have."""
    ours, theirs = ({text[at : at + 4] for at in range(len(text))} for text in (_label(one), _label(other)))
    return len(ours & theirs) / (len(ours | theirs) or 1)


def _same_fields(old: Any, new: Any, strict: bool) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_same_fields(old[key], new[key], strict) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(_same_fields(*pair, strict) for pair in zip(old, new, strict=True))
    if isinstance(old, str) and _has_prose(old):
        return isinstance(new, str) and _could_be_equivalent(old, new, strict)
    return schema.same(old, new)
