"""What a tab shows of the other agents: a link to each, and in the inbox a way to answer their questions."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from mirrorbot import Json
from mirrorbot.gate import inbox, offers
from mirrorbot.gate.home import Home
from mirrorbot.gate.operation import Operation
from mirrorbot.gate.parts import Parts
from mirrorbot.lib.errors import MirrorError
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin import released
from mirrorbot.plugin.verbs import Verb
from mirrorbot.store import agents

# Asking every verb for its controls, in every home and at every poll, would be slow.
_SPEAKING_VERBS = tuple(name for name, required, _ in released.ROUTES if "text" in required)


def beside(s: Operation, verbs: Mapping[str, Verb], shown: Json) -> Json:
    """Keys for the view."""
    if not s.parts.may_have_a_team:
        return {"agent": MAIN, "tabs": []}
    main, is_the_inbox = s.parts.of_agent(MAIN), s.settings.agent == MAIN
    found = inbox.agents_items(main)
    waiting = [each for each in found if each.phase != inbox.RUNNING]
    of_the_box = {name: verb for name, verb in verbs.items() if name in _SPEAKING_VERBS}
    answers = [each for home in inbox.beneath(main) for each in _answers(home, of_the_box)]
    askers = {
        **{each.id: each.parts.settings.agent for each in waiting},
        **{each["about"]: each["agent"] for each in answers},
    }
    counts = Counter(askers.values())
    links = [
        {"name": name, "waiting": counts[name]}
        for name in agents.names(main.settings.home)
        if counts[name] or name == s.settings.agent or not agents.is_a_worker(name)
    ]
    with suppress(MirrorError):
        saved = main.store.outline()
        links[:0] = [{"name": MAIN, "waiting": len(askers) + bool(saved["pending"])}] if links else []
    return {
        "agent": s.settings.agent,
        "tabs": links,
        "controls": [*shown["controls"], *(answers if is_the_inbox else ())],
        "can_halt": shown["can_halt"] or len(waiting) < len(found),
    }


def _answers(home: Parts, verbs: Mapping[str, Verb]) -> Iterator[Json]:
    """On its own page the box answers a question. Here a button on its card does."""
    with suppress(MirrorError):
        task = home.store.outline().get("task")
        for offer in offers.gather(Home(home).reading(Operation), verbs)[0] if task and not task.get("outcome") else ():
            if offer.control.typed and (id := offer.control.about):
                yield {**offer.as_json(), "place": id, "agent": home.settings.agent, "is_typed": True}
