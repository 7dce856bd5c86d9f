"""Where a candidate waits: a queue of the gate's, with one command and no layers.

So a candidate is approved, expired and audited as any item is, but it fires no hook, never gets in the robot's
way, and a bare `mirror.py approve` cannot take it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from . import candidate
from .reporting import output
from mirrorbot import Bot, Command, GateClosed, Json, Preview
from mirrorbot.lib.errors import NothingToDecide
from mirrorbot.model import budget
from mirrorbot.plugin.commands import ACTS, CHANGES
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store import locks, private_files
from mirrorbot.store.records import COST_QUEUE, DONE, UNKNOWN, Item
from mirrorbot.toplevel import COST_COMMAND

NAME = "write_cheaper"
MOST_SEARCHED = 1000  # of the earlier items, for a change to carry over


def _preview(s: Context, command: Json) -> Preview:
    return Preview(s.item["text"], s.item["report"], effect=ACTS if s.item["replaces_output"] else CHANGES)


def _write(s: Approving, command: Json) -> str:
    if "pack" in s.item["recipe"]:
        output.write_manifest(s.item, s.store.make_folder_of(s.approved), s.settings.keys)
        s.on_commit(lambda tx: tx.set_pinned(s.approved.id, True))
    output.stage(s.item, s.settings.keys)
    s.outside()
    output.put_in_place(s.item)
    return "\n".join([f"wrote {', '.join(candidate.targets(s.item))}", *s.item["afterword"]])


_WRITE = Command("", {"file": {"type": "string"}}, preview=_preview, run=_write)


class Slot:
    def __init__(self, bot: Bot) -> None:
        self._bot, self._named_home = bot, candidate.named_home(bot.settings)
        self.path, self.history = candidate.base_path(bot.settings), candidate.history_of(bot.settings)

    def show(self) -> str:
        pending, spent = candidate.status(self._bot.settings).values()
        so_far = f"spent so far: {budget.in_words(spent, 'total')} tokens, cost {budget.in_words(spent, 'usd')}"
        return _present(pending) if pending else f"nothing pending in {self.history.home}\n{so_far}"

    def approved(self, id: str | None = None) -> Iterator[Item]:
        """Return the approved items whose files were written, latest first."""
        items = (
            filter(None, [self.history.find(id)]) if id else self.history.latest_items(COST_QUEUE, MOST_SEARCHED)[::-1]
        )
        done = (self.history.complete(item) for item in items if (item.agent, item.status) == (COST_QUEUE, DONE))
        return (item for item in done if item.record)

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Hold the lock that allows one search at a time.

        Raises GateClosed if it is taken or a candidate is pending.
        """

        def give_up() -> None:
            raise GateClosed(f"another `{COST_COMMAND} propose` is running here", "wait for it")

        with locks.exclusive(self.path + ".search", give_up):
            if pending := self._queue().update(lambda s: s.pending):
                raise pending.already_pending()
            yield

    def add_spending(self, usages: list[Json]) -> None:
        def add(s: Context) -> None:
            s.state["spent"] = s.state.get("spent") or budget.no_usage()
            for usage in usages:
                budget.add(s.state["spent"], usage)

        if usages:
            self._queue().update(add)

    def let_go_of(self, packed: Item) -> None:
        """Allow a packed batch's record to be pruned, now that its results are unpacked."""
        self._queue().update(lambda s: s.on_commit(lambda tx: tx.set_pinned(packed.id, False)), patient=True)

    def make_pending(self, found: Json) -> str:
        return _present(
            self._queue(replace(_WRITE, item=found)).offer({"cmd": NAME, "file": found["output"]})["pending"]
        )

    def approve(self, id: str | None) -> str:
        with self._deciding() as queue:
            (entry,) = queue.log(queue.approve(id)["last"]["id"])
        return f"approved {entry['id']}: {entry['calls'][0]['output']}"

    def deny(self, id: str | None) -> str:
        with self._deciding() as queue:
            return f"{queue.deny(id)['result'].partition(':')[0]}: nothing was written"

    @contextmanager
    def _deciding(self) -> Iterator[Bot]:
        try:
            yield self._queue()
        except NothingToDecide as error:
            raise GateClosed(
                f"nothing pending in {self.history.home}", f"`{COST_COMMAND} propose FILE` looks for a saving"
            ) from error

    def _queue(self, command: Command = _WRITE) -> Bot:
        """Return the queue, after finishing any write that a crash interrupted.

        Only renames can be left of such a write.
        """
        folder = "." if self._named_home else f"{os.path.basename(self.path)}.d"
        queue = self._bot.queue(COST_QUEUE, folder, {NAME: command}, self._named_home)
        private_files.protect(
            self.history.home, private_files.OF_AN_AGENT if self._named_home else private_files.OF_THE_COST_OPTIMIZER
        )
        if (item := queue.read(lambda s: s.in_flight)) and item.status == UNKNOWN:
            output.put_in_place(item.record)
            queue.resolve("ran")
        return queue


def _present(item: Json) -> str:
    return f"pending {item['id']}: {item['text']}\n\n{item['report']}"
