"""`mirror.py halt`. In doubt it stops too much rather than too little."""

from contextlib import ExitStack

from . import brake
from mirrorbot.errors import BadInput, Failed
from mirrorbot.settings import Settings
from mirrorbot.text import escape

HEARD_SECONDS = 0.1  # a holder slower than this may be suspended


def halt(settings: Settings) -> str:
    named = settings.get("MIRROR_DEVICE")
    here, anywhere = brake.cards_in(settings.home), brake.cards_in(settings.user_folder)
    acknowledged = _through_holders(settings, {**{c: p for c, p in anywhere.items() if c.address == named}, **here})
    acknowledged = acknowledged or _through_holders(settings, anywhere)
    if not acknowledged:
        raise BadInput("no process of yours holds a device; set MIRROR_DEVICE to send one a stop")
    if silent := [address for address, answered in acknowledged.items() if not answered]:
        raise Failed(f"{escape(', '.join(silent))} has not acknowledged the stop; cut its power if it still moves")
    return f"halted: {escape(', '.join(acknowledged))} acknowledged the stop"


def _through_holders(settings: Settings, cards: dict[brake.Card, str]) -> dict[str, bool]:
    """For each device: whether it acknowledged. The named one is stopped directly if no holder hears us."""
    named, acknowledged = settings.get("MIRROR_DEVICE"), {}
    with ExitStack() as hang_up:
        calls = {card: hang_up.enter_context(call) for card, path in cards.items() if (call := brake.pull(card, path))}
        heard = [card for card, call in calls.items() if brake.says(call, brake.HEARD, HEARD_SECONDS)]
        if named and all(card.address != named for card in heard):
            acknowledged[named] = _directly(settings, is_last_resort=not calls)
        for card, call in calls.items():
            if not acknowledged.get(card.address):
                is_awake = card in heard or brake.says(call, brake.HEARD, 2)
                acknowledged[card.address] = is_awake and brake.says(call, brake.ACKNOWLEDGED, brake.ANSWER_SECONDS)
    return acknowledged


def _directly(settings: Settings, is_last_resort: bool) -> bool:
    from .session import Session, timeout_of

    try:
        return Session(settings).stop_over_new_link(timeout_of(settings))
    except Failed:
        if is_last_resort:
            raise
        return False
