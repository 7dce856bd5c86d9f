"""A job's answers as one pending item."""

from typing import TYPE_CHECKING, NamedTuple

from mirrorbot import Bot, Json

if TYPE_CHECKING:
    from mirrorbot.model.model_calls import ModelCalls

WRITE = "prompt.write"  # expands to the writes that the verb has put in `memo`, so that they are not stored twice
JOB = "mirror.prompt"  # in an item: the names of its job and its answer cache, and whether every answer came


class Offer(NamedTuple):
    writes: list[Json]
    remarks: list[str]
    job: Json

    def make(self, bot: Bot, replaces: str | None, paid_by: "ModelCalls") -> Json:
        memo = bot.read(lambda s: s.memo)
        memo["offer"] = self
        try:
            return bot.offer({"cmd": WRITE}, replaces, paid_by=paid_by)
        finally:
            del memo["offer"]


def write(path: str, text: str) -> Json:
    return {"cmd": "file.write", "path": path, "text": text}
