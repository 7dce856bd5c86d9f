"""What a tab polls for: everything on the page but the entries' contents."""

import itertools
from collections.abc import Iterable, Mapping
from contextlib import suppress

from . import conversation, entries, remedies, task_list
from .conversation import Shown
from mirrorbot import Bot, Driver, Json, MirrorError, Refused, Turn
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin import controls
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import CHAT, NEW_TASK, Offer
from mirrorbot.robot.layer import STATUS_KEYS
from mirrorbot.store.records import NO_TASK
from mirrorbot.ui import status_text

_OF_A_TASK = "The model proposes each step, and nothing runs until you approve it."
_OF_A_CHAT = "A plain conversation, with no commands. It goes on beside any task."
_DRAWN_ELSEWHERE = ("notice", "last", "agent", "resting", *STATUS_KEYS)


def build(s: Context, shown: Shown, info: Json, turn: Turn, count: int, asked_at: Mapping[str, float]) -> Json:
    offered, obstacle, pending = turn.offers, turn.obstacle, s.pending
    remarks = [offer.remark for offer in offered if offer.remark]
    thread, has_earlier = conversation.latest(s, shown, count, [(each.about, each.link) for each in remarks])
    thread += _cards(offered) if shown.is_current else []
    on_the_page = {s.shown_task, *(each["content"]["id"] if "content" in each else each["name"] for each in thread)}
    screen = s.call("screen")
    notices = [*_notices(s, info), *turn.errors]
    if obstacle and (isinstance(obstacle, Refused) or not any(offer.control.is_awaited for offer in offered)):
        notices.append(remedies.worded(obstacle))
    layers, *facts = status_text.facts({key: value for key, value in info.items() if key not in _DRAWN_ELSEWHERE})
    is_only_an_inbox = bool(thread) and not s.store.exists()  # only proxies have items; this folder has no home yet
    is_models = pending and pending.origin.by == "model"
    is_outdated = pending and is_models and conversation.has_message_since(s, asked_at.get(pending.id, pending.at))
    return {
        "conversation": _described(s, shown),
        "links": _links(s, offered),
        "task_stamp": task_list.stamp(s),
        "thread": thread,
        "has_earlier": has_earlier,
        "outdated": pending.id if pending and is_outdated else None,
        "subject": (s.current_task and s.current_task.text) or s.settings.workspace,
        "model": s.settings.model,
        "facts": [*facts, layers],
        "notices": list(dict.fromkeys(notices)),
        "controls": [_control(offer) for offer in offered if _is_for(offer, shown, on_the_page)],
        "remarks": [each._asdict() for each in remarks if each.about in on_the_page],
        "panels": _panels(offer for offer in offered if offer.row and not offer.row.is_in_sight),
        "in_sight": _panels(offer for offer in offered if offer.row and offer.row.is_in_sight),
        "screen": {"is_taken": screen.is_taken} if screen else None,
        "is_resting": bool(info.get("resting")),
        "is_free": not (pending or s.in_flight),
        "works_alone": turn.is_a_draft,
        "can_ask": turn.can_ask and not is_only_an_inbox,
        "has_map": bool(info.get("robot", True)) and not is_only_an_inbox,
        "needs_new_run": s.agent.name == MAIN and (isinstance(obstacle, Refused) or Driver.is_at_goal(info)),
        "can_halt": any(offer.place == "brake" for offer in offered) or s.store.has_work_to_halt(),
        "goal_reached": bool(info.get("goal_reached")),
    }


def scene(bot: Bot, skip: Iterable[int] = ()) -> Json | None:
    with suppress(MirrorError):  # the status has a notice about a bad map
        return bot.scene(skip, whole=True)
    return None


def _described(s: Context, shown: Shown) -> Json:
    is_earlier = bool(shown.task) and not shown.is_current
    return {
        "name": shown.name,
        "task": s.shown_task,
        "is_current": shown.is_current,
        "is_earlier": is_earlier,
        "is_new": shown.name == NEW_TASK,
        "is_talk": shown.name == CHAT,
        "welcome": _OF_A_CHAT if shown.name == CHAT else _OF_A_TASK,
    }


def _links(s: Context, offered: list[Offer]) -> Json:
    """Return the links to the conversations that the list of tasks leaves out."""
    boxes = {offer.control.about for offer in offered if offer.place == "box"}
    others = [("Chat", CHAT)] if CHAT in boxes else []
    has_a_task = bool(s.current_task and s.current_task.text)
    if has_a_task and task_list.has_anything_outside(s):
        others.append(("Outside any task", NO_TASK))
    return {
        "new_task": NEW_TASK if NEW_TASK in boxes else None,
        "others": others,
        "current": s.task_id if has_a_task else NO_TASK,
        "current_has_no_task": not has_a_task,
    }


def _is_for(offer: Offer, shown: Shown, on_the_page: set[str]) -> bool:
    about = offer.control.about
    if offer.row or offer.remark:
        return False
    if offer.place == "box":
        return about not in (NEW_TASK, CHAT) if shown.is_current else about == shown.name
    return not about or about in on_the_page


def _control(offer: Offer) -> Json:
    """Return the control as JSON. A field's initial value goes under `verbatim`, so that it is not escaped."""
    shown = offer.as_json()
    for field in shown.get("fields", ()):
        field["verbatim"] = field.pop("value")
    return shown


def _panels(offered: Iterable[Offer]) -> list[Json]:
    panels: dict[str, list[Json]] = {}
    for _, together in itertools.groupby(offered, key=lambda each: id(each.row)):
        ours = list(together)
        row = ours[0].row._asdict() if ours[0].row else {}
        buttons = [_control(each) for each in ours if each.control.label]
        panels.setdefault(row.pop("panel"), []).append({**row, "buttons": buttons})
    return [{"heading": heading, "rows": rows} for heading, rows in panels.items()]


def _cards(offered: list[Offer]) -> list[Json]:
    """Return the entries for the verbs' own cards.

    A card is named by a digest of its content, so that no tab shows an old text above new buttons.
    """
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
