"""Split what requests share from what varies. A template is messages with `{{input}}` slots in them."""

import difflib
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mirrorbot import Json
from mirrorbot.lib import strictjson

Messages = list[Json]
Values = dict[str, str]

INPUT = "{{input}}"
PLACEHOLDER = re.compile(r"\{\{[^{}\n]{1,100}\}\}")
_IN_WORD = r"""[^\s"<>()\[\]{}:;,=：，。「」！？、；]"""
_TOKEN = re.compile(f"{_IN_WORD}+|.", re.DOTALL)
_SPLITS_A_WORD = re.compile(f"{_IN_WORD}{{2}}")
_STRUCTURE = ("role", "type")
_PROSE = ("content", "text")
_GAP = "\0\0"  # no token is two such characters
MAX_ALIGNED_TOKENS = 3000  # aligning is quadratic; past this, only the two ends are compared
SAME_JOB_CHARACTERS = 24  # of shared wording; a label such as "Review:" is too little
LARGE_MINORITY = 0.1


def rewrite(value: Any, change: Callable[[str, str], str]) -> Any:
    """A copy of messages with `change(key, text)` applied to every text but the roles and types."""
    return strictjson.mapped(
        value, lambda key, leaf: change(key, leaf) if isinstance(leaf, str) and key not in _STRUCTURE else leaf
    )


def texts(value: Any) -> Iterator[tuple[str, str]]:
    """The texts that `rewrite` would change, in an order that does not depend on the keys' order."""
    return ((key, text) for key, text in strictjson.texts(value) if key not in _STRUCTURE)


def placeholders(messages: Messages) -> set[str]:
    return {name for _, text in texts(messages) for name in PLACEHOLDER.findall(text)}


def fill(messages: Messages, values: Values) -> Messages:
    """Fill the slots in one pass, so that an input which itself holds `{{input}}` stays as it is."""
    filled: Messages = rewrite(messages, lambda _, text: PLACEHOLDER.sub(lambda at: values.get(at[0], at[0]), text))
    return filled


def skeleton(messages: Messages) -> Any:
    return rewrite(messages, lambda key, text: "")


class Matcher:
    """Reads the slots' values out of messages that fit a template."""

    def __init__(self, template: Messages, slots: list[str]) -> None:
        self._skeleton = skeleton(template)
        splitter = re.compile(f"({'|'.join(map(re.escape, slots))})")
        self._fields = [splitter.split(text) if slots else [text] for _, text in texts(template)]

    def values(self, messages: Messages) -> Values | None:
        if skeleton(messages) != self._skeleton:
            return None
        values: Values = {}
        for parts, (_, text) in zip(self._fields, texts(messages), strict=True):
            between = _between(parts[::2], text)
            if between is None:
                return None
            for slot, value in zip(parts[1::2], between, strict=True):
                if values.setdefault(slot, value) != value:  # a slot that comes twice has one value
                    return None
        return values


def _between(fixed: list[str], text: str) -> list[str] | None:
    """Return the text between the fixed pieces, or None unless they all occur, in order and on word boundaries."""
    if len(fixed) == 1:
        return [] if text == fixed[0] else None
    position, end = len(fixed[0]), len(text) - len(fixed[-1])
    if position > end or not text.startswith(fixed[0]) or not text.endswith(fixed[-1]):
        return None
    cuts = [position]
    for piece in fixed[1:-1]:
        start = text.find(piece, cuts[-1], end)
        if start < 0:
            return None
        cuts += [start, start + len(piece)]
    cuts.append(end)
    if any(cut and _SPLITS_A_WORD.match(text, cut - 1) for cut in cuts):
        return None
    return [text[start:stop] for start, stop in zip(cuts[::2], cuts[1::2], strict=True)]


def derive(samples: list[Messages]) -> tuple[Messages, list[str]]:
    """Return the template of messages that share one skeleton, and its slots."""
    typical = _typical(samples)
    narrow = _aligned(typical)
    if not _has_shared_wording(narrow[0]):  # perhaps there are several jobs, of which none has most of the lines
        largest = _aligned(_largest_job(samples))
        return largest if _has_shared_wording(largest[0]) else narrow
    # Lines that lack the majority's long context, but have the instructions around it, belong to the same job.
    related = [
        each for each in samples if each not in typical and _shared_at_the_ends(each, typical[0]) >= SAME_JOB_CHARACTERS
    ]
    if len(related) < 2:
        return narrow
    wide = _aligned([*typical, *related])
    lengths = zip(_fixed_lengths(narrow[0]), _fixed_lengths(wide[0]), strict=True)
    loses_a_message = any(before >= SAME_JOB_CHARACTERS > after for before, after in lengths)
    is_worth_it = not loses_a_message or len(related) >= LARGE_MINORITY * len(samples)
    return wide if is_worth_it and _has_shared_wording(wide[0]) else narrow


def _has_shared_wording(messages: Messages) -> bool:
    return sum(_fixed_lengths(messages)) >= SAME_JOB_CHARACTERS


def _fixed_lengths(messages: Messages) -> list[int]:
    return [len(PLACEHOLDER.sub("", text)) for _, text in texts(messages)]


def _largest_job(samples: list[Messages]) -> list[Messages]:
    by_opening: dict[str, list[Messages]] = {}
    for each in samples:
        by_opening.setdefault("".join(text for _, text in texts(each))[:SAME_JOB_CHARACTERS], []).append(each)
    largest = max(by_opening.values(), key=len)
    return _typical(largest) if len(largest) >= max(2 * LARGE_MINORITY * len(samples), 3) else samples


def _shared_at_the_ends(one: Messages, other: Messages) -> int:
    """Return how many characters two requests share at the starts and ends of their texts."""
    pairs = [(ours, theirs) for (_, ours), (_, theirs) in zip(texts(one), texts(other), strict=True)]
    return sum(
        min(_shared_length(ours, theirs) + _shared_length(ours[::-1], theirs[::-1]), len(ours))
        for ours, theirs in pairs
    )


def _aligned(samples: list[Messages]) -> tuple[Messages, list[str]]:
    """Return the template that fits all the samples, and its slots."""
    taken = placeholders(samples[0]).intersection(*map(placeholders, samples))
    numbered = (f"{{{{input{number}}}}}" for number in itertools.chain([""], itertools.count(2)))
    free_names = (name for name in numbered if name not in taken)
    slots: list[str] = []
    fields = []
    for column in zip(*map(texts, samples), strict=True):
        first, *rest = _fixed_pieces([text for _, text in column], column[0][0] in _PROSE)
        names = [next(free_names) for _ in rest]
        slots += names
        fields.append(first + "".join(name + piece for name, piece in zip(names, rest, strict=True)))
    return _with_texts(samples[0], iter(fields)), slots


def _with_texts(value: Any, fields: Iterator[str], key: str = "") -> Any:
    """The inverse of `texts`."""
    if isinstance(value, dict):
        members = {name: _with_texts(value[name], fields, name) for name in sorted(value)}
        return {name: members[name] for name in value}
    if isinstance(value, list):
        return [_with_texts(member, fields, key) for member in value]
    return next(fields) if isinstance(value, str) and key not in _STRUCTURE else value


def _typical(samples: list[Messages]) -> list[Messages]:
    """Leave out those that lack most of the majority's wording: one such would turn it all into a slot."""
    wordings = [
        {hash((field, *pair)) for field, (_, text) in enumerate(texts(each)) for pair in _word_pairs(text)}
        for each in samples
    ]
    counts = Counter(pair for wording in wordings for pair in wording)
    usual = {pair for pair, count in counts.items() if count > len(samples) / 2}
    kept = [each for each, wording in zip(samples, wordings, strict=True) if len(wording & usual) >= 0.6 * len(usual)]
    return kept if len(kept) > len(samples) / 2 else samples


def _word_pairs(text: str) -> Iterator[tuple[str, str]]:
    return itertools.pairwise(["", *re.split(r"[ \t\n]+", text, maxsplit=MAX_ALIGNED_TOKENS), ""])


def _fixed_pieces(variants: list[str], is_prose: bool) -> list[str]:
    pieces = variants[:1]
    for text in variants:
        if _between(pieces, text) is None:
            pieces = _generalise(pieces, text) if is_prose else ["", ""]
    return pieces


def _generalise(pieces: list[str], text: str) -> list[str]:
    """Return what is left of the fixed pieces once they must also fit `text`."""
    old = [token for piece in pieces for token in (*_TOKEN.findall(piece), _GAP)][:-1]
    new = _TOKEN.findall(text)
    head = _shared_length(old, new)
    tail = _shared_length(old[head:][::-1], new[head:][::-1])
    old_middle, new_middle = old[head : len(old) - tail], new[head : len(new) - tail]
    inner = []
    if max(len(old_middle), len(new_middle)) <= MAX_ALIGNED_TOKENS:
        blocks = difflib.SequenceMatcher(lambda token: token == " ", old_middle, new_middle).get_matching_blocks()
        inner = ["".join(old_middle[block.a : block.a + block.size]) for block in blocks]
    return ["".join(old[:head]), *filter(_is_deliberate, inner), "".join(old[len(old) - tail :])]


def _shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    return len(os.path.commonprefix([list(one), list(other)]))


def _is_deliberate(piece: str) -> bool:
    """Return whether text between two inputs is a label or a phrase, rather than a word that they share by chance."""
    words = len(re.findall(r"\w+", piece))
    return words >= 4 or (words >= 1 and any(mark in piece for mark in "\n:："))
