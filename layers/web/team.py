"""What a tab shows of the other agents: a link to each, and in the inbox a way to answer their questions."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from . import api
from mirrorbot import Json, MirrorError, Verb
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin import controls
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import RUNNING

if TYPE_CHECKING:
    from mirrorbot import Bot


def beside(bot: "Bot", s: Context, verbs: Mapping[str, Verb], shown: Json) -> Json:
    """Return keys for the view."""
    if not (s.has_team and s.call("allows_agents")):
        return {"agent": MAIN, "tabs": []}
    with s.history.frozen() as history:
        agents = {name: agent for name, agent in history.agents().items() if name != MAIN}
        at_work = [name for name, agent in agents.items() if (task := history.task(agent.task)) and task.is_open]
        items = [item for item in history.open_items() if item.agent in (MAIN, *agents) and not item.owner]
    answers = [answer for name in at_work for answer in _answers(bot, name, verbs)]
    askers = {item.id: item.agent for item in items if item.status != RUNNING}
    askers.update({answer["about"]: answer["agent"] for answer in answers})
    counts = Counter(askers.values())
    tabs = [
        {"name": name, "waiting": counts[name]}
        for name, agent in agents.items()
        if counts[name] or name == s.agent.name or not agent.is_worker
    ]
    return {
        "agent": s.agent.name,
        "tabs": [{"name": MAIN, "waiting": len(askers)}, *tabs] if tabs else [],
        "controls": [*shown["controls"], *(answers if s.agent.name == MAIN else ())],
        "can_halt": shown["can_halt"] or any(item.status == RUNNING and item.agent != MAIN for item in items),
    }


def _answers(bot: "Bot", name: str, verbs: Mapping[str, Verb]) -> list[Json]:
    """On its own page the box answers a question. Here a button on its card does.

    Only the verbs that take a text are asked, since asking every verb for every agent at every poll would be slow.
    """
    of_the_box = {verb: verbs[verb] for verb, action in api.VERBS if verb in verbs and "text" in action.required}
    with suppress(MirrorError):  # removed just now
        offers, _ = bot.as_agent(name).read(lambda s: controls.gather(s, of_the_box))
        answers = (offer for offer in offers if offer.control.typed and offer.control.about)
        return [{**each.as_json(), "place": each.control.about, "agent": name, "is_typed": True} for each in answers]
    return []
