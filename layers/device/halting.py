"""`mirror.py halt`. In doubt it stops too much rather than too little."""

from contextlib import ExitStack

from . import brake, latch, links, unanswered
from .session import DEFAULT_TIMEOUT, Session, timeout_of
from mirrorbot.data.text import escape
from mirrorbot.lib.errors import BadInput, Failed, MirrorError
from mirrorbot.lib.settings import Settings

HEARD_SECONDS = 0.1  # a holder slower than this may be suspended
WAKING_SECONDS = 2


def halt(settings: Settings) -> str:
    brake.note_halt(settings)
    named = brake.address_in(settings)
    here, anywhere = brake.cards_in(settings.team_home), brake.cards_in(settings.user_folder)
    meant = {
        **{card: path for card, path in anywhere.items() if named and links.may_be_same(card.address, named)},
        **here,
    }
    try:
        acknowledged = _through_holders(settings, named, meant) or _through_holders(settings, None, anywhere)
    except BadInput:  # MIRROR_DEVICE is no address, so which device was meant is unknown
        if not (acknowledged := _through_holders(settings, None, anywhere)):
            raise
    except Failed:  # it cannot be reached, or its holder cannot
        for address in {card.address for card in meant} or filter(None, [named]):
            unanswered.note(settings, address, was_answered=False)
        raise
    for address, was_answered in acknowledged.items():
        unanswered.note(settings, address, was_answered)
    if not acknowledged:
        raise BadInput("nothing is running, and no process of yours holds a device; set MIRROR_DEVICE to stop one")
    if silent := [address for address, answered in acknowledged.items() if not answered]:
        raise Failed(f"{escape(', '.join(silent))} has not acknowledged the stop; cut its power if it still moves")
    return f"halted: {escape(', '.join(acknowledged))} acknowledged the stop"


def _through_holders(settings: Settings, named: str | None, cards: dict[brake.Card, str]) -> dict[str, bool]:
    """For each device: whether it acknowledged. The named one is stopped directly if no holder hears us."""
    acknowledged = {}
    with ExitStack() as hang_up:
        calls = {card: hang_up.enter_context(call) for card, path in cards.items() if (call := brake.pull(card, path))}
        heard = [card for card, call in calls.items() if brake.says(call, brake.HEARD, HEARD_SECONDS)]
        unheard = [card for card in cards if card not in heard]
        unlatched = [card for card in unheard if not latch.trip(cards[card] + brake.LATCH) and card in calls]
        if named and not any(links.may_be_same(card.address, named) for card in heard):
            acknowledged[named] = _directly(settings, is_last_resort=not calls)
        for card, call in calls.items():
            # A second copy of an `exec:` program is not the one that is moving.
            is_same = named and links.may_be_same(card.address, named) and not named.lower().startswith("exec:")
            if card in unlatched or not (is_same and acknowledged.get(named or "")):
                is_awake = card in heard or brake.says(call, brake.HEARD, WAKING_SECONDS)
                if card in unlatched and not is_awake:
                    raise Failed(f"a suspended process may still move {escape(card.address)}; end it, do not resume it")
                answered = is_awake and brake.says(call, brake.ACKNOWLEDGED, brake.ANSWER_SECONDS)
                acknowledged[card.address] = answered or bool(is_same and acknowledged.get(card.address))
    return acknowledged


def _directly(settings: Settings, is_last_resort: bool) -> bool:
    try:
        timeout = timeout_of(settings)
    except BadInput:
        timeout = DEFAULT_TIMEOUT
    try:
        return Session(settings, timeout).stop_over_new_link(timeout)
    except MirrorError:
        if is_last_resort:
            raise
        return False
