"""The routes under /api/. Each is one call to the Bot, so a client has no way round the gate."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from mirrorbot import Asking, BadInput, Bot, Json, MirrorError
from mirrorbot.lib import schema
from mirrorbot.lib.errors import as_mirror_error
from mirrorbot.plugin.command_schemas import closed_object
from mirrorbot.plugin.verbs import BRAKE
from mirrorbot.robot.pose import is_cell
from mirrorbot.ui import status_text

HTTP_STATUS = ((1, 500), (2, 400), (3, 422), (4, 409), (5, 409))
RECENT_DECISIONS = 6


class BodyKeys(NamedTuple):
    """The keys that a route's JSON body must have, and those that it may have."""

    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


GATE = (
    ("propose", BodyKeys()),
    ("approve", BodyKeys(("id",), ("skip",))),
    ("deny", BodyKeys(("id",), ("reason",))),
    ("resolve", BodyKeys(("id", "outcome"), ("at",))),
)
VERBS = (
    ("say", BodyKeys(("text",), ("reopen",))),
    ("task", BodyKeys(("text",))),
    ("edit", BodyKeys(("id", "command"))),
    ("halt", BodyKeys()),
    ("cost-approve", BodyKeys(("id",))),
    ("cost-deny", BodyKeys(("id",))),
)


def http_status(error: MirrorError) -> int:
    return dict(HTTP_STATUS).get(error.exit_code, 500)


def require_keys(body: Any, action: BodyKeys) -> None:
    required, optional = action
    special = {
        "id": {"type": "string", "minLength": 1},
        "reason": {"type": ["string", "null"]},
        "command": {"type": ["string", "object"]},
        "skip": {"type": ["array", "null"]},
        "reopen": {"type": "boolean"},
        "is_taken": {"type": "boolean"},
        "values": {"type": "object", "additionalProperties": {"type": "string"}},
        "files": {"type": "array", "items": closed_object({"name": {"type": "string"}, "base64": {"type": "string"}})},
        "at": {"type": ["array", "null"]},
    }
    properties = {key: special.get(key, {"type": "string"}) for key in (*required, *optional)}
    rules = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    if problem := schema.problem(body, rules):
        raise BadInput(f"bad request body: {problem}")


def resolve(bot: Bot, id: str, outcome: str, at: Any = None) -> Json:
    """Resolve an unknown outcome.

    A mistyped cell outside the world is refused, since the robot would be stuck there.
    """
    if at and is_cell(at[:2]) and not bot.read(lambda s: s.inside(*at[:2])):
        raise BadInput(f"({at[0]}, {at[1]}) is outside this world; give a cell of its floor")
    return bot.resolve(outcome, at, id)


class Api:
    def __init__(self, bot: Bot, asking: Asking | None = None) -> None:
        self._bot, self._asking = bot, asking or Asking(bot)
        verbs = bot.verbs()
        self.actions = dict([*GATE, *(route for route in VERBS if route[0] in verbs)])

    def has(self, name: str) -> bool:
        """Return whether the route exists. `halt` always does, even if no layer offers it."""
        return name in self.actions or name == BRAKE

    def status(self) -> tuple[int, Json]:
        return self._answer(lambda: status_text.added_to(self._bot.status()))

    def page(self) -> tuple[int, Json]:
        """Return everything that a simple front end needs, in one response."""
        return self._answer(self._everything)

    def act(self, name: str, body: Any) -> tuple[int, Json]:
        return self._answer(lambda: self._act(name, body))

    def _everything(self) -> Json:
        info, scene = self._bot.status(), None
        with suppress(MirrorError):  # the status has a notice about a bad map
            scene = self._bot.scene() if info.get("robot", True) else None
        decisions = self._bot.decisions(RECENT_DECISIONS)
        return {"status": info, "scene": scene, "actions": list(self.actions), "decisions": decisions}

    def _act(self, name: str, body: Any) -> Json:
        require_keys(body, self.actions.get(name, BodyKeys()))
        if name == "propose":
            return self._asking.ask()
        if name == "resolve":
            return resolve(self._bot, **body)
        report: Json = getattr(self._bot, name)(**body) if name in ("approve", "deny") else self._bot.call(name, **body)
        return report

    def _answer(self, work: Callable[[], Json]) -> tuple[int, Json]:
        try:
            return 200, work()
        except Exception as error:
            known, info = as_mirror_error(error), {}
            with suppress(Exception):
                info = self._bot.status()
            return http_status(known), {**info, "error": self._bot.settings.keys.scrub(str(known))}
