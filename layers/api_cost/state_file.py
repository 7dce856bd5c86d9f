"""The optimizer's own state, which holds the candidate that waits and what has been spent."""

import os

from mirrorbot import Json
from mirrorbot.lib.settings import Settings
from mirrorbot.model import budget
from mirrorbot.store import files, own_files, state
from mirrorbot.store.store import Store


class SlotStore(Store):
    """cost_state.json is its state. Its log, history and locks are in the folder cost_state.json.d."""

    WHOSE = "the cost optimizer"

    def __init__(self, settings: Settings) -> None:
        named = settings.get("MIRROR_COST")
        path = settings.locate(named) if named else os.path.join(settings.home, "cost_state.json")
        super().__init__(f"{path}.d", settings.keys)
        self.state_path = path
        if not named:
            self._to_protect = [(settings.home, own_files.OF_THE_COST_OPTIMIZER)]

    def status(self) -> Json:
        saved = self.load()
        if pending := saved["pending"]:
            from . import items

            pending = items.as_candidate(pending)
        return {"pending": pending, "spent": saved.get("spent") or budget.no_usage()}

    def from_file(self, record: Json) -> Json:
        from . import items

        for key, needed in (("pending", items.KEYS), ("approved", ("staged", "output")), ("spent", budget.no_usage())):
            part = record.get(key)
            if part is not None and not (isinstance(part, dict) and all(name in part for name in needed)):
                raise files.damaged(self.state_path, f'"{key}" is incomplete')
        if (pending := record.get("pending")) and "command" not in pending:  # 0.9.1 had no core keys here
            record["pending"] = {"via": "cli", "layers": [], **items.of_candidate(pending)}
        return {**state.initial(), **record}

    def to_file(self, saved: Json) -> Json:
        """However large the candidate is, this one file holds all of it."""
        return saved
