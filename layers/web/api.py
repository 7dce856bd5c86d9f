"""The routes under /api/. Each is one call to the Bot, so the page has no way round the gate."""

from collections.abc import Callable
from contextlib import suppress

from mirrorbot import Json
from mirrorbot.data import schema
from mirrorbot.data.errors import BadInput, MirrorError
from mirrorbot.hints import TYPE_CHECKING, Any, NamedTuple
from mirrorbot.plugin.verbs import BRAKE
from mirrorbot.ui import summary
from mirrorbot.ui.cli import as_mirror_error

if TYPE_CHECKING:
    from mirrorbot import Bot

HTTP_STATUS = ((1, 500), (2, 400), (3, 422), (4, 409), (5, 409))
RECENT_DECISIONS = 6


class Action(NamedTuple):
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


GATE = (
    ("propose", Action()),
    ("approve", Action(("id",), ("skip",))),
    ("deny", Action(("id",), ("reason",))),
    ("resolve", Action(("id", "outcome"), ("at",))),
)
# Named one by one: a verb such as `tools --trust` must stay out of a browser's reach.
OF_LAYERS = (
    ("say", Action(("text",), ("reopen",))),
    ("task", Action(("text",))),
    ("edit", Action(("id", "command"))),
    ("halt", Action()),
    ("cost-approve", Action(("id",))),
    ("cost-deny", Action(("id",))),
)


class Api:
    def __init__(self, bot: "Bot") -> None:
        self._bot = bot
        verbs = bot.verbs()
        self.actions = dict([*GATE, *(entry for entry in OF_LAYERS if entry[0] in verbs)])

    def has(self, name: str) -> bool:
        """The brake works even where the page does not offer it."""
        return name in self.actions or name == BRAKE

    def status(self) -> tuple[int, Json]:
        return self._answer(lambda: summary.with_text(self._bot.status()))

    def page(self) -> tuple[int, Json]:
        """All that the page draws, in one request."""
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
        action = self.actions.get(name, Action())
        special = {
            "id": {"type": "string", "minLength": 1},
            "reason": {"type": ["string", "null"]},
            "command": {"type": ["string", "object"]},
            "skip": {"type": ["array", "null"]},
            "reopen": {"type": "boolean"},
            "at": {"type": ["array", "null"]},
        }
        properties = {key: special.get(key, {"type": "string"}) for key in (*action.required, *action.optional)}
        rules = {"type": "object", "properties": properties, "required": action.required, "additionalProperties": False}
        if problem := schema.problem(body, rules):
            raise BadInput(f"bad request body: {problem}")
        report: Json = getattr(self._bot, name)(**body) if name in dict(GATE) else self._bot.call(name, **body)
        return report

    def _answer(self, work: Callable[[], Json]) -> tuple[int, Json]:
        try:
            return 200, work()
        except Exception as error:
            known, info = as_mirror_error(error), {}
            with suppress(Exception):
                info = self._bot.status()
            return dict(HTTP_STATUS).get(known.exit_code, 500), {
                **info,
                "error": self._bot.settings.without_keys(str(known)),
            }
