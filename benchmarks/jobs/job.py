"""What every job shares: a home, a scripted model whose tokens are counted, and an approver who always says yes."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.harness import ScriptedModel, clean_environment, completion
from mirrorbot import Bot, Failed, Json

CHARACTERS_A_TOKEN = 4


class Job:
    def __init__(self, folder: Path, think: Callable[[list[Json]], Json]) -> None:
        """`think` gets the messages of a request and nothing else, so a job succeeds only if they say enough."""
        self.folder, self._think = folder, think
        self.approvals = self.calls = self.tokens = 0
        self.env = clean_environment(
            MIRROR_HOME=str(folder), MIRROR_LAYERS="all", XDG_CONFIG_HOME=str(folder), XDG_STATE_HOME=str(folder)
        )

    def answer(self, request: Json) -> Json:
        reply = json.dumps(self._think(request["messages"]), separators=(",", ":"))
        sent = json.dumps([request["messages"], request.get("response_format")], separators=(",", ":"))
        used = len(sent) // CHARACTERS_A_TOKEN, len(reply) // CHARACTERS_A_TOKEN
        self.calls, self.tokens = self.calls + 1, self.tokens + sum(used)
        return completion(reply, *used)

    def bot(self, commands: tuple[Callable[..., Any], ...] = (), **settings: str) -> Bot:
        return Bot(env={**self.env, **settings}, commands=commands)

    def step(self, bot: Bot) -> Json:
        self.approvals += 1
        id = bot.propose()["pending"]["id"]
        try:
            return bot.approve(id)
        except Failed:  # as a test that fails; the model is told, and goes on
            return bot.status()

    def see_through(self, bot: Bot, task: str) -> None:
        bot.call("task", text=task)
        while not self.step(bot)["task"]["outcome"]:
            if self.approvals > 200:
                raise SystemExit(f"the job does not end: {task}")


@contextmanager
def job(think: Callable[[list[Json]], Json]) -> Iterator[Job]:
    with tempfile.TemporaryDirectory() as folder:
        started = Job(Path(folder), think)
        with ScriptedModel(started.answer) as model:
            started.env["MIRROR_BASE_URL"] = model.url
            yield started


def as_one_or_many(calls: list[Json], messages: list[Json]) -> Json:
    """A batch if one is offered; else the first of the calls that has not been made yet."""
    if '"cmd":"batch"' in messages[0]["content"]:
        return {"cmd": "batch", "why": "That is the whole job.", "calls": calls}
    made = [json.loads(message["content"]) for message in messages if message["role"] == "assistant"]
    return calls[sum(call in calls for call in made)]
