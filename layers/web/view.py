"""What a tab polls for: everything on the page but the entries' contents."""

import itertools
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from . import conversation, entries, remedies
from mirrorbot import Driver, Json, MirrorError, Refused, Turn
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin import controls
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import Offer
from mirrorbot.robot.layer import STATUS_KEYS
from mirrorbot.store.records import RUNNING
from mirrorbot.ui import status_text

if TYPE_CHECKING:
    from mirrorbot import Bot

_DRAWN_ELSEWHERE = ("notice", "last", "agent", "resting", *STATUS_KEYS)


def build(s: Context, info: Json, turn: Turn, count: int, asked_at: Mapping[str, float]) -> Json:
    offered, obstacle, pending = turn.offers, turn.obstacle, s.pending
    thread, has_earlier = conversation.latest(s, count)
    notices = [*_notices(s, info), *turn.errors]
    if obstacle and (isinstance(obstacle, Refused) or not any(offer.control.is_awaited for offer in offered)):
        notices.append(remedies.worded(obstacle))
    layers, *facts = status_text.facts({key: value for key, value in info.items() if key not in _DRAWN_ELSEWHERE})
    is_batch_running = bool(s.in_flight and s.in_flight.status == RUNNING and s.in_flight.is_batch)
    is_only_an_inbox = bool(thread) and not s.store.exists()  # all is from proxies, and this folder has no robot yet
    is_models = pending and pending.origin.by != "person"
    is_outdated = pending and is_models and conversation.has_words_since(s, asked_at.get(pending.id, pending.at))
    return {
        "thread": [*thread, *_cards(offered)],
        "has_earlier": has_earlier,
        "outdated": pending.id if pending and is_outdated else None,
        "subject": (s.current_task and s.current_task.text) or s.settings.workspace,
        "facts": [*facts, layers],
        "notices": list(dict.fromkeys(notices)),
        "controls": [offer.as_json() for offer in offered if not offer.row],
        "panels": _panels(offered),
        "is_resting": bool(info.get("resting")),
        "is_free": not (pending or s.in_flight),
        "can_ask": turn.can_ask and not is_only_an_inbox,
        "has_map": bool(info.get("robot", True)) and not is_only_an_inbox,
        "needs_new_run": s.agent.name == MAIN and (isinstance(obstacle, Refused) or Driver.is_at_goal(info)),
        "can_halt": any(offer.place == "brake" for offer in offered) or is_batch_running,
        "goal_reached": bool(info.get("goal_reached")),
    }


def scene(bot: "Bot", skip: Iterable[int] = ()) -> Json | None:
    with suppress(MirrorError):  # the status has a notice about a bad map
        return bot.scene(skip)
    return None


def _panels(offered: list[Offer]) -> list[Json]:
    panels: dict[str, list[Json]] = {}
    for _, together in itertools.groupby((each for each in offered if each.row), key=lambda each: id(each.row)):
        ours = list(together)
        row = ours[0].row._asdict() if ours[0].row else {}
        buttons = [each.as_json() for each in ours if each.control.label]
        panels.setdefault(row.pop("panel"), []).append({**row, "buttons": buttons})
    return [{"heading": heading, "rows": rows} for heading, rows in panels.items()]


def _cards(offered: list[Offer]) -> list[Json]:
    """One that changes gets a new name, so that no tab keeps the old words above the new buttons."""
    cards = {offer.control.about: offer.control.card for offer in offered if offer.control.card}
    contents = [{**entries.of_card(id, card), "state": "pending"} for id, card in cards.items()]
    return [{"name": controls.digest(content), "stamp": "card", "content": content} for content in contents]


def _notices(s: Context, info: Json) -> list[str]:
    notices = [text for label, text in status_text.facts(info) if label == "notice"]
    pending, as_shown = s.pending and s.pending.record, info.get("pending")
    if not (pending and isinstance(as_shown, dict) and as_shown.get("id") == pending["id"]):
        return notices
    # The card has the item's text as it was proposed. A `status` hook may have added to that since.
    known = set(pending["text"].split("\n"))
    added = [line for line in str(as_shown.get("text", "")).split("\n") if line not in known]
    return [*(text for text in notices if not text.startswith(f"{pending['id']} can only be denied")), *added]
