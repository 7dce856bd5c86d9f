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
    named = links.address_in(settings)
    here, anywhere = brake.contacts_in(settings.team_home), brake.contacts_in(settings.user_folder)
    meant = {contact: path for contact, path in anywhere.items() if named and links.may_be_same(contact.address, named)}
    meant.update(here)
    try:
        acknowledged = _through_holders(settings, named, meant) or _through_holders(settings, None, anywhere)
    except BadInput:  # MIRROR_DEVICE is not an address, so which device was meant is unknown
        if not (acknowledged := _through_holders(settings, None, anywhere)):
            raise
    except Failed:  # the device or its holder cannot be reached
        for address in {contact.address for contact in meant} or filter(None, [named]):
            unanswered.note(settings, address, was_answered=False)
        raise
    for address, was_answered in acknowledged.items():
        unanswered.note(settings, address, was_answered)
    if not acknowledged:
        raise BadInput("nothing is running, and no process of yours holds a device; set MIRROR_DEVICE to stop one")
    if silent := [address for address, answered in acknowledged.items() if not answered]:
        raise Failed(f"{escape(', '.join(silent))} has not acknowledged the stop; cut its power if it still moves")
    return f"halted: {escape(', '.join(acknowledged))} acknowledged the stop"


def _through_holders(settings: Settings, named: str | None, contacts: dict[brake.Contact, str]) -> dict[str, bool]:
    """Return whether each device acknowledged the stop. The named one is stopped directly if no holder answers."""
    acknowledged = {}
    with ExitStack() as hang_up:
        calls = {
            contact: hang_up.enter_context(call)
            for contact, path in contacts.items()
            if (call := brake.request_halt(contact, path))
        }
        heard = [contact for contact, call in calls.items() if brake.says(call, brake.HEARD, HEARD_SECONDS)]
        unlatched = []  # holders that are alive and silent, and that the latch cannot hold back
        for contact, path in contacts.items():
            if contact not in heard and not latch.trip(path + brake.LATCH) and contact in calls:
                unlatched.append(contact)
        if named and not any(links.may_be_same(contact.address, named) for contact in heard):
            acknowledged[named] = _directly(settings, is_last_resort=not calls)
        for contact, call in calls.items():
            # Stopping an `exec:` device directly starts a second copy, which is not the one that is moving.
            is_same = named and links.may_be_same(contact.address, named) and not named.lower().startswith("exec:")
            if contact in unlatched or not (is_same and acknowledged.get(named or "")):
                is_awake = contact in heard or brake.says(call, brake.HEARD, WAKING_SECONDS)
                if contact in unlatched and not is_awake:
                    raise Failed(
                        f"a suspended process may still move {escape(contact.address)}; end it, do not resume it"
                    )
                answered = is_awake and brake.says(call, brake.ACKNOWLEDGED, brake.ANSWER_SECONDS)
                acknowledged[contact.address] = answered or bool(is_same and acknowledged.get(contact.address))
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
