"""What a tab shows of the other agents: a link to each, a count of all that waits, and a way to answer questions."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from . import api
from .conversation import is_in_the_inbox
from mirrorbot import Bot, Json, MirrorError, Verb
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin import controls
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import RUNNING, Item


def view_keys(bot: Bot, s: Context, verbs: Mapping[str, Verb], shown: Json) -> Json:
    """Return the keys that the team adds to the view, or replaces in it."""
    items = _in_the_inbox(s) if s.agent.name == MAIN else bot.as_agent(MAIN).read(_in_the_inbox)
    askers = {item.id: item.agent for item, waits in items if waits}
    is_another_running = any(item.status == RUNNING and item.agent != MAIN for item, _ in items)
    agents, answers = {}, []
    if s.has_team and s.call("allows_agents"):
        with s.history.frozen() as history:
            agents = {name: agent for name, agent in history.agents().items() if name != MAIN}
            busy = [name for name, agent in agents.items() if (task := history.task(agent.task)) and task.is_open]
        answers = [answer for name in busy for answer in _answers(bot, name, verbs)]
    askers.update({answer["about"]: answer["agent"] for answer in answers})
    counts = Counter(askers.values())
    tabs = [
        {"name": name, "waiting": counts[name]}
        for name, agent in agents.items()
        if counts[name] or name == s.agent.name or not agent.is_worker
    ]
    # A question that is still open may be older than everything that the conversation lists.
    listed = {entry["name"] for entry in shown["thread"]}
    unlisted = [{"name": answer["about"], "stamp": "asks"} for answer in answers if answer["about"] not in listed]
    is_the_inbox = s.agent.name == MAIN and shown["conversation"]["is_current"]
    return {
        "agent": s.agent.name,
        "thread": [*shown["thread"], *(unlisted if is_the_inbox else ())],
        "waiting": len(askers),
        "waiting_here": len(askers) if s.agent.name == MAIN else counts[s.agent.name],
        "tabs": [{"name": MAIN, "waiting": len(askers)}, *tabs] if tabs else [],
        "controls": [*shown["controls"], *(answers if s.agent.name == MAIN else ())],
        "can_halt": shown["can_halt"] or is_another_running,
    }


def _in_the_inbox(s: Context) -> list[tuple[Item, bool]]:
    """Return each open item, and whether it waits for the person."""
    found = []
    for home in (s.history, *s.other_histories):
        with home.frozen() as history:
            items = (item for item in history.open_items() if is_in_the_inbox(s, history, item))
            found += [(item, history.waits_for_the_person(item)) for item in items]
    return found


def _answers(bot: Bot, name: str, verbs: Mapping[str, Verb]) -> list[Json]:
    """Return the controls that answer another agent's question. They go on its card, since the box is this agent's.

    Only the verbs that take a text are asked, since asking every verb for every agent at every poll would be slow.
    """
    of_the_box = {verb: verbs[verb] for verb, action in api.VERBS if verb in verbs and "text" in action.required}
    with suppress(MirrorError):  # removed just now
        offers, _ = bot.as_agent(name).read(lambda s: controls.gather(s, of_the_box))
        answers = (
            offer for offer in offers if offer.control.typed and offer.control.about and offer.control.is_awaited
        )
        return [{**each.as_json(), "place": each.control.about, "agent": name, "is_typed": True} for each in answers]
    return []
