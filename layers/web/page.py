"""The routes under /api/ui/, which only the page uses. All text leaves here escaped, as for a terminal."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from . import actions, api, conversation, editing, entries, remedies, task_list, team, view
from .alerts import Alerts
from .conversation import MOST_ENTRIES
from mirrorbot import Asking, BadInput, Bot, Driver, Interrupted, Json, MirrorError, Refused, Verb
from mirrorbot.data.text import brief, escape_lines
from mirrorbot.lib.errors import as_mirror_error
from mirrorbot.lib.settings import MAIN
from mirrorbot.model import listing
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.model.client import Client
from mirrorbot.plugin import controls
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import NO_TASK
from mirrorbot.ui.cli import call_numbers

Query = Mapping[str, list[str]]
USUAL_ENTRIES = 30
# A view is cached for this many times as long as it took to build, so that polling barely slows a running item.
SHARED_FOR = 4


class Page:
    def __init__(self, bot: Bot, driver: Driver) -> None:
        self._bot, self._driver, self._alerts = bot, driver, Alerts()
        self._actions = actions.Actions(driver, self._alerts)
        self._views: dict[tuple[str, str, int], tuple[float, Json]] = {}
        self._view_lock = threading.Lock()
        self._verbs: Mapping[str, Verb] = bot.verbs()
        bot.hear_warnings(self._alerts.warn)

    def can_get(self, name: str) -> bool:
        return name in ("view", "entries", "bodies", "output", "place", "task_list", "scene", "commands", "models")

    def can_post(self, name: str) -> bool:
        return any(route[0] == name for route in actions.ROUTES)

    def get(self, name: str, query: Query) -> tuple[int, Json]:
        return self._answer(lambda: getattr(self, f"_get_{name}")(self._bot_for(query), query))

    def post(self, name: str, query: Query, body: Any) -> tuple[int, Json]:
        try:
            is_for_all = name in ("halt", "dismiss")  # these must work even in the tab of a removed agent
            return self._answer(lambda: self._actions.run(self._bot_for({} if is_for_all else query), name, body))
        finally:
            self._views = {}

    def picture(self, route: str, query: Query) -> bytes | None:
        """Return the picture of a result, of a call's preview or of the screen, or None if there is none."""
        with suppress(MirrorError):
            if route == "screen":
                return actions.screen_of(self._bot_for(query)).picture()
            if route == "picture" and "name" in query:
                name, number = _text(query, "name"), _number(query, "call", 1)
                return self._bot.read(lambda s: entries.picture_in_a_preview(s, name, number))
            if route == "picture":
                return self._bot.read(lambda s: entries.picture(s, _text(query, "file")))
        return None

    def _bot_for(self, query: Query) -> Bot:
        return self._bot.as_agent(query.get("agent", [self._bot.agent])[0])

    def _get_view(self, bot: Bot, query: Query) -> Json:
        """Return the view and its version, or only the version if the tab has that one already."""
        asking, speaking = self._driver.of(bot), self._actions.speaking[bot.agent]
        is_asking, words = asking.is_under_way, speaking.text
        seen = self._shared_view(bot, _text(query, "task"), min(_number(query, "count", USUAL_ENTRIES), MOST_ENTRIES))
        is_spoken_here = speaking.is_a_chat == (_text(query, "task") == controls.CHAT)
        by_agent = self._driver.by_agent if bot.agent == MAIN else {}
        theirs = {name: each for name, each in by_agent.items() if name != MAIN}
        failed = {
            name: each.error for name, each in theirs.items() if each.error and not isinstance(each.error, Interrupted)
        }
        shown = {
            "thinking": [name for name, each in theirs.items() if each.is_under_way],
            **seen,
            "alerts": self._alerts.listed(),
            "progress": dict(self._actions.progress),
            "asking": bot.model if is_asking else None,
            "words": asking.words,
            "step": asking.step.strip("\n") if asking.step.startswith("\n") else "",  # finished steps have cards
            "speaking": words if is_spoken_here else None,
            "speaking_problem": speaking.problem if is_spoken_here else "",
            "problem": _problem(asking),
            "other_problems": [f"{name}: {remedies.worded(error)}" for name, error in failed.items()],
        }
        version = controls.digest(shown)
        return {"version": version} if query.get("since") == [version] else {"version": version, "view": shown}

    def _get_entries(self, bot: Bot, query: Query) -> Json:
        return {"entries": bot.read(lambda s: entries.read(s, query.get("name", ())))}

    def _get_bodies(self, bot: Bot, query: Query) -> Json:
        return {"bodies": bot.read(lambda s: entries.bodies(s, _text(query, "name"), _number(query, "call", 1)))}

    def _get_output(self, bot: Bot, query: Query) -> Json:
        return {"output": bot.read(lambda s: entries.whole_output(s, _text(query, "name"), _number(query, "call", 1)))}

    def _get_place(self, bot: Bot, query: Query) -> Json:
        """Return the agent and the task whose conversation has the item."""

        def look(s: Context) -> Json:
            item = s.history.find(_text(query, "name"))
            task = s.history.task(item.task if item else None)
            return {"agent": item.agent if item else MAIN, "task": task.id if task and task.text else NO_TASK}

        return bot.read(look)

    def _get_task_list(self, bot: Bot, query: Query) -> Json:
        return bot.read(lambda s: task_list.latest(s, _number(query, "count", USUAL_ENTRIES)))

    def _get_scene(self, bot: Bot, query: Query) -> Json:
        return {"scene": view.scene(bot, [n for text in query.get("skip", ()) for n in call_numbers(text)])}

    def _get_commands(self, bot: Bot, query: Query) -> Json:
        return bot.read(lambda s: editing.start(s, _text(query, "name")))

    def _get_models(self, bot: Bot, query: Query) -> Json:
        listed = listing.entries(Client(bot.read(lambda s: s.settings)))
        return {"models": sorted(each["id"].removeprefix("models/") for each in listed if listing.is_for_chat(each))}

    def _shared_view(self, bot: Bot, task: str, count: int) -> Json:
        with self._view_lock:
            views = self._views  # an action replaces this dict, so a view that was begun before it is not cached
            good_until, shown = views.get((bot.agent, task, count), (0, {}))
            if (began := time.monotonic()) >= good_until:
                shown = self._new_view(bot, task, count)
                views.clear()
                views[bot.agent, task, count] = began + (time.monotonic() - began) * (1 + SHARED_FOR), shown
            return shown

    def _new_view(self, bot: Bot, task: str, count: int) -> Json:
        def build(s: Context) -> Json:
            which, asked_at = conversation.show(s, task), self._driver.of(bot).asked_at
            shown = view.build(s, which, info, Driver.turn_in(s, self._verbs), count, asked_at)
            return {**shown, **team.view_keys(bot, s, self._verbs, shown)}

        try:
            info = bot.status()
            shown = bot.read(build)
            return {**shown, "scene": view.scene(bot) if shown["has_map"] else None}
        except Exception as error:  # alerts and Halt must still get through
            return {"failure": remedies.worded(error)}

    def _answer(self, work: Callable[[], Json]) -> tuple[int, Json]:
        try:
            status, answer = 200, work()
        except Exception as error:
            known = as_mirror_error(error)
            status, answer = api.http_status(known), {"error": remedies.worded(known)}
        return status, _escaped(self._bot.settings.keys.scrub(answer))


def _problem(asking: Asking) -> str:
    """Return why the last model call failed. A refused reply is left out, since the conversation shows it."""
    is_told = isinstance(asking.error, Refused) and not isinstance(asking.error, BudgetSpent)
    return remedies.worded(asking.error) if asking.error and not is_told else ""


def _text(query: Query, name: str) -> str:
    return query.get(name, [""])[0]


def _number(query: Query, name: str, default: int) -> int:
    text = query.get(name, [str(default)])[0]
    if not (text.isdecimal() and len(text) < 10 and int(text) > 0):
        raise BadInput(f"{name} must be a number from 1 up, not {brief(text)}")
    return int(text)


def _escaped(value: Any) -> Any:
    """Escape every string, except under a `verbatim` key: that text is edited or sent again, so it must be exact."""
    if isinstance(value, dict):
        return {key: each if key == "verbatim" else _escaped(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_escaped(each) for each in value]
    return escape_lines(value) if isinstance(value, str) else value
