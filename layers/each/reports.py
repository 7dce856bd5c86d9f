"""What `prompt` tells the person: a dry run's listing, and the outcome of a run."""

from collections import Counter
from collections.abc import Callable, Iterator

from .asking import Answer, Asker
from .composing import Composer
from .planning import EXISTS, Work
from mirrorbot import Json
from mirrorbot.data.text import brief, clip, counted, escape
from mirrorbot.lib.errors import Failed, Refused
from mirrorbot.plugin.verbs import Report

MOST_ON_A_CARD = 20


def carry_on(is_fresh: bool) -> str:
    return f"{_same_command(is_fresh)} carries on from the answers that it has"


def _same_command(is_fresh: bool) -> str:
    return "the same command without --fresh" if is_fresh else "the same command"


def dry_run(works: list[Work], composer: Composer) -> Report:
    wanted = [work for work in works if not work.skipped]
    lines = [f"with every call: {escape(each.name)}" for each in composer.shared]
    for work in works:
        model = " (that model)" if work.item.picks_a_model else ""
        fate = f"skipped: {work.skipped}" if work.skipped else f"about {work.tokens:,} tokens"
        lines.append(f"{_label(work)}{model} \u2192 {escape(work.destination) or 'stdout'}  {fate}")
    total = sum(work.tokens for work in wanted)
    lines.append(
        f"dry run: {counted(len(wanted), 'call')}, about {total:,} tokens, "
        "not counting the answers or any pages, images and PDFs; nothing was asked"
    )
    listed = [{**_as_json(work), "tokens": work.tokens} for work in works]
    return Report("\n".join(lines), {"items": listed, "next_step": ""})


def nothing_to_do(works: list[Work]) -> str:
    return f"nothing to ask: {'; '.join(_skipped(works))}"


def not_models(words: list[str], model: str) -> str:
    return f"the server lists no model {brief(words[0])}, so that is a word for {model}, unlike the other items"


class Outcome:
    def __init__(self, works: list[Work], answers: list[Answer], asker: Asker, is_fresh: bool) -> None:
        self._works, self._answers, self._asker, self._is_fresh = works, answers, asker, is_fresh
        self.good = [answer for answer in answers if not answer.error]
        self._bad = [f"left out {_label(each.work)}: {escape(each.error)}" for each in answers if each.error]
        self._wanted = sum(not work.skipped for work in works)
        self.is_whole = len(self.good) == self._wanted

    @property
    def remarks(self) -> list[str]:
        """The lines for the item's card."""
        lines = [clip(line, 300) for line in self._bad[:MOST_ON_A_CARD]]
        if more := len(self._bad) - len(lines):
            lines.append(f"and {more:,} more are left out")
        return [*lines, *self._notes()]

    def _notes(self) -> Iterator[str]:
        if unasked := self._wanted - len(self._answers):
            yield f"{counted(unasked, 'item')} not asked, since the run stopped"
        yield from _skipped(self._works)
        if reused := self._asker.reused:
            yield f"{counted(reused, 'answer')} kept from an earlier run; --fresh asks again"

    def report(self, text: str, has_a_card: bool, warn: Callable[[str], None]) -> Report:
        """Return the verb's report, or raise it as an error if an answer is missing."""
        left_out = self._bad if self._wanted > 1 else []  # a lone item's error is the command's own
        for line in left_out if has_a_card else [*left_out, *self._notes()]:
            warn(line)
        by_number = {answer.work.item.number: answer for answer in self._answers}
        listed = [_as_json(work, by_number.get(work.item.number), has_a_card) for work in self._works]
        if self.is_whole:
            return Report(text, {"items": listed, **({} if has_a_card else {"next_step": ""})})
        stop, missing = self._asker.stop, self._wanted - len(self.good)
        cause = str(stop or next(each.error for each in self._answers if each.error))
        if self._wanted > 1:
            count = f"{missing:,} of {self._wanted:,} items got no answer"
            again = f"{_same_command(self._is_fresh)} asks for those again"
            cause = f"{count}: {cause}. Then {carry_on(self._is_fresh)}" if stop else f"{count}; {again}"
        error = type(stop)(cause) if isinstance(stop, Refused) else Failed(cause)
        error.report, error.keys = text, {"items": listed}
        raise error


def _skipped(works: list[Work]) -> list[str]:
    lines = []
    for reason, count in Counter(work.skipped for work in works if work.skipped).items():
        work = next(work for work in works if work.skipped == reason)
        first, advice = _label(work), "; --overwrite replaces it" if reason == EXISTS else ""
        is_one_table = work.item.cells is not None and len({each.destination for each in works}) == 1
        if advice and is_one_table and work.destination.lower().endswith((".csv", ".tsv")):
            advice += f"; to fill only its empty cells, say --each {brief(work.destination, 200)}"
        others = f" and {count - 1:,} more" if count > 1 else ""
        lines.append(f"skipped {first}{others}: {reason}{advice}")
    return lines


def _as_json(work: Work, answer: Answer | None = None, is_in_the_item: bool = False) -> Json:
    found: Json = {"item": work.item.text, "dst": work.destination or None}
    if work.skipped:
        found["skipped"] = work.skipped
    elif answer and answer.error:
        found["error"] = answer.error
    elif answer and not is_in_the_item:
        found["answer"] = answer.text
    return found


def _label(work: Work) -> str:
    return work.item.label if work.item.text or work.item.cells else "the prompt"
