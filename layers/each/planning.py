"""Decide which items to ask about and where their answers go, and report every problem before any call is paid for."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from . import offer, variables
from .composing import Composer
from .inputs import Unreadable
from .kept_answers import ANY_JOB, AnswerCache
from .options import Options
from .variables import Item
from mirrorbot import Bot
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput, Refused
from mirrorbot.lib.tables import key_of
from mirrorbot.model import usage

MOST_NAMED = 5
EXISTS = "its output exists"
_NOT_TEXT = (
    *(".doc", ".docx", ".xls", ".xlsx", ".pptx", ".odt", ".ods", ".pdf"),
    *(".png", ".jpg", ".jpeg", ".gif", ".webp"),
)


class Work(NamedTuple):
    """An item, and the plan for it."""

    item: Item
    destination: str = ""
    """A path relative to the folder, or "" for stdout."""
    skipped: str = ""
    """Why it is not asked about."""
    tokens: int = 0
    found_there: tuple[int, int] | None = None
    """The `stamp` of the destination, before the calls."""


def stamp(root: str, destination: str) -> tuple[int, int] | None:
    """Return the file's modification time and size, or None if it is not there."""
    try:
        found = os.lstat(os.path.join(root, destination))
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size


class Planner:
    def __init__(self, bot: Bot, root: str, options: Options, composer: Composer, cache: AnswerCache, job: str) -> None:
        self._dry_run, self._root, self._options, self._composer = bot.dry_run(), root, options, composer
        self._job_that_wrote = lru_cache(1)(partial(cache.job_that_wrote, root))  # with --into, each row asks the same
        self._job = job
        self._problems: dict[str, None] = {}
        self._in_the_workspace = bot.settings.from_the_workspace

    def plan(self, items: list[Item]) -> list[Work]:
        works = []
        for item in items:
            with self._noting_problems():
                works.append(Work(item, self._destination(item)))
        works = self._skip_outputs(works)
        self._check_destinations(works)
        for at, work in enumerate(works):
            with self._noting_problems():
                works[at] = self._checked(work, is_first=at == 0)
        if problems := list(self._problems):
            more = len(problems) - MOST_NAMED
            raise BadInput(". ".join(problems[:MOST_NAMED]) + (f". And {more:,} more" if more > 0 else ""))
        return works

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self._problems[str(error)] = None

    def _destination(self, item: Item) -> str:
        if not self._options.dst:
            return ""
        for name in variables.names_in(self._options.dst):
            if name != "SRC_EXT" and not self._composer.filled(f"${{{name}}}", item).strip():
                raise BadInput(f"{item.label} has no value for ${{{brief(name)[1:-1]}}}, which --dst needs")
        path = self._composer.filled(self._options.dst, item)
        whole = os.path.join(self._root, os.path.expanduser(path) if self._options.dst.startswith("~") else path)
        if "\0" in path or path.endswith("/") or os.path.isdir(whole):
            raise BadInput(f"the destination {brief(path, 200)} is not a file name; end --dst as in 'out/${{ROW}}.txt'")
        if path.lower().endswith(_NOT_TEXT):
            raise BadInput(f"answers are plain text, which {brief(path, 200)} would not be; end --dst in .txt or .md")
        if (path := os.path.relpath(os.path.realpath(whole), self._root)).split(os.sep)[0] == os.pardir:
            raise BadInput(f"the destination {brief(os.path.normpath(path), 200)} is outside the folder")
        return path

    def _skip_outputs(self, works: list[Work]) -> list[Work]:
        """Skip items that are another's output, as in a second run of `--each "*.md" --dst '${SRC_NAME}.fr.md'`."""
        outputs = {work.destination for work in works if work.destination != work.item.file} - {""}
        return [work._replace(skipped="it is an output") if work.item.file in outputs else work for work in works]

    def _check_destinations(self, works: list[Work]) -> None:
        """With `--into` all items must have the same destination, and otherwise each must have its own."""
        if not self._options.dst:
            return
        if self._options.into:
            if len({work.destination for work in works}) > 1:
                self._problems["with --into, --dst names one file, so it cannot differ from row to row"] = None
            return
        taken: dict[str, Work] = {}
        for work in works:
            if not work.skipped and (first := taken.setdefault(work.destination, work)) is not work:
                advice = "such as ${ROW}" if variables.names_in(self._options.dst) else "in braces and single quotes"
                problem = (
                    f"{first.item.label} and {work.item.label} would both go to {brief(work.destination, 200)}; "
                    f"give --dst a variable that differs, {advice}"
                )
                self._problems[problem] = None
                return

    @cached_property
    def _input_path(self) -> str:
        return os.path.realpath(os.path.join(self._root, os.path.expanduser((self._options.each or "").strip())))

    def _is_the_input_table(self, work: Work) -> bool:
        """Whether the destination is the CSV file that the rows come from, of which only empty cells get filled."""
        is_a_row = work.item.cells is not None and work.destination.lower().endswith((".csv", ".tsv"))
        return is_a_row and self._input_path == os.path.join(self._root, work.destination)

    def _checked(self, work: Work, is_first: bool) -> Work:
        item, options = work.item, self._options
        if work.skipped:
            return work
        work = work._replace(found_there=stamp(self._root, work.destination) if work.destination else None)
        writer = work.found_there and self._job_that_wrote(work.destination)
        if writer and work.destination == item.file:
            return work._replace(skipped="it holds its answer already")
        carries_on = writer in (self._job, ANY_JOB)  # a job with other items would leave out rows of the table
        only_adds = options.into and (carries_on or self._is_the_input_table(work))
        if work.found_there and not (options.overwrite or only_adds):
            return work._replace(skipped=EXISTS)
        if work.destination and (is_first or not options.into):
            self.require_writable(work.destination)
        if options.into and (item.cells or {}).get(key_of(options.into), "").strip():
            return work._replace(skipped=f"the column {brief(options.into)} is filled there already")
        if _are_empty(item, options.text):
            return work._replace(skipped="the cells that the prompt names are empty")
        if any(_are_empty(item, include) for include in options.include):
            return work._replace(skipped="the cells that --include names are empty")
        try:
            own = self._composer.own_inputs(item, offline=True)
        except Unreadable as error:  # a real run reports it when its turn comes, without a model call
            return work._replace(skipped=str(error)) if options.dry_run else work
        text = self._composer.text(item, own)
        if why_empty := [each.why_empty for each in own if each.name == item.file and each.is_empty]:
            return work._replace(skipped=why_empty[0])
        return work._replace(tokens=usage.estimate(text) if options.dry_run else 0)

    def require_writable(self, path: str, text: str = "") -> None:
        """Check the path with a dry run of a write, so that the gate's own rules decide."""
        try:
            self._dry_run.item(offer.write(self._in_the_workspace(path), text))
        except Refused as error:
            raise BadInput(f"--dst: {error}") from None


def _are_empty(item: Item, template: str) -> bool:
    """Return whether the template names cells of this row, and all of those are empty."""
    names = variables.of_the_content(template) if item.cells is not None else []
    return bool(names) and not any(variables.filled(f"${{{name}}}", item, "").strip() for name in names)
