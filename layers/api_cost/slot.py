"""cost_state.json: the pending candidate, its approval, and what the optimizer has spent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from mirrorbot import Json
from mirrorbot.data.errors import GateClosed
from mirrorbot.data.settings import Settings
from mirrorbot.data.text import brief
from mirrorbot.disk import files, ids, locks, state
from mirrorbot.gate import items
from mirrorbot.model import budget
from mirrorbot.ui import terminal

_ITEM_KEYS = ("id", "text", "report", "file", "digest", "output", "replaces_output", "changes", "recipe", "afterword")


class Slot:
    def __init__(self, settings: Settings) -> None:
        named = settings.get("MIRROR_COST")
        self.path = settings.locate(named) if named else os.path.join(settings.home, "cost_state.json")
        self._settings, self._keys, self._spent = settings, settings.keys, ids.Spent(self.path + ".spent")

    def status(self) -> Json:
        record = self._load()
        return {"pending": record["pending"], "spent": record["spent"]}

    def show(self) -> str:
        record = self._load()
        spent = f"spent so far: {budget.spell(record['spent'], 'total')} tokens, {budget.spell(record['spent'], 'usd')}"
        return _present(record["pending"]) if record["pending"] else f"nothing pending in {self.path}\n{spent}"

    @contextmanager
    def searching(self) -> Iterator[None]:
        def give_up() -> None:
            raise GateClosed("another `cost.py propose` is at work here; wait for it")

        with locks.exclusive(self.path + ".search", give_up):
            with self._writing() as record:
                if pending := record["pending"]:
                    raise items.already_pending(pending)
            yield

    def add_spending(self, usages: list[Json]) -> None:
        if usages:
            with self._writing() as record:
                for usage in usages:
                    budget.add(record["spent"], usage)
                self._save(record)

    def make_pending(self, item: Json) -> str:
        with self._writing() as record:
            record["last_id"] = ids.new()
            record["pending"] = {"id": record["last_id"], **item}
            self._save(record)
        from mirrorbot.process import notifying

        notifying.notify(self._settings, f"pending {record['last_id']}: {item['text']}", terminal.warn)
        return _present(record["pending"])

    def has_expired(self, item: Json) -> bool:
        return self._spent.has_expired(item)

    def approve(self, id: str | None) -> str:
        from .reporting import output

        with self._taking(id) as (record, item):
            if self.has_expired(item):
                raise GateClosed(f"{item['id']} has expired (MIRROR_TTL); deny it and propose again")
            # Staged first, so that after a crash a rename is all that is left to do.
            record["approved"] = {"staged": output.stage(item, self._keys), "output": item["output"]}
            self._save(record)
            self._finish(record)
        return "\n".join([f"approved {item['id']}: wrote {item['output']}", *item["afterword"]])

    def deny(self, id: str | None) -> str:
        with self._taking(id) as (record, item):
            self._save(record)
        return f"denied {item['id']}: nothing was written"

    @contextmanager
    def _taking(self, id: str | None) -> Iterator[tuple[Json, Json]]:
        seen = self._load()["pending"] or {}
        meant = seen.get("id") if id is None else id
        with self._writing() as record:
            item, record["pending"] = record["pending"], None
            if item is None:
                raise GateClosed(f"nothing pending in {self.path}; `cost.py propose FILE` looks for a saving")
            if not ids.names(meant or "", item["id"]):
                raise GateClosed(f"the pending candidate is {item['id']}, not {brief(meant)}; see `cost.py status`")
            yield record, item

    @contextmanager
    def _writing(self) -> Iterator[Json]:
        with locks.exclusive(self.path + ".lock"):
            record = self._load()
            if record["approved"]:
                self._finish(record)
            yield record

    def _finish(self, record: Json) -> None:
        staged, target = record["approved"]["staged"], record["approved"]["output"]
        if os.path.exists(staged):
            files.rename(staged, target)
        record["approved"] = None
        self._save(record)

    def _load(self) -> Json:
        blank = {"pending": None, "approved": None, "last_id": None, "spent": budget.no_usage()}
        record: Json = {**blank, **(files.load_record(self.path) or {})}
        for key, needed in (("pending", _ITEM_KEYS), ("approved", ("staged", "output")), ("spent", budget.no_usage())):
            part = record[key]
            if part != blank[key] and not (isinstance(part, dict) and all(name in part for name in needed)):
                raise files.damaged(self.path, f'"{key}" is incomplete')
        if record["last_id"] is not None and not state.is_id(record["last_id"]):
            raise files.damaged(self.path, '"last_id" is no id')
        return record

    def _save(self, record: Json) -> None:
        files.save_record(self.path, self._keys.scrub(record))


def _present(item: Json) -> str:
    return f"pending {item['id']}: {item['text']}\n\n{item['report']}"
