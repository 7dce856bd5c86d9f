"""`halt` always brakes: whichever layers are on, and before a user's verb of that name runs."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mirrorbot.data.text import counted
from mirrorbot.lib.errors import BadInput, MirrorError
from mirrorbot.plugin import hooks, loader
from mirrorbot.plugin.verbs import BRAKE, Verb
from mirrorbot.store.store import Store

LAYER = "device"


def halt(
    bots: Iterable[Any],
    all_verbs: Callable[[], Mapping[str, Verb]],
    run: Callable[[Verb], str],
    warn: Callable[[str], None],
) -> str:
    """Stop the work and the device of each bot, then run the user's own `halt`, if there is one. Return what to show.

    The user's verbs are looked at last, since their code may be slow or broken.
    """
    layer = loader.load_built_in(LAYER)
    ours = next((verb for verb in layer.module.cli() if verb.is_brake), None) if layer else None
    messages, failures = [], []
    for bot in bots:
        for brake in (_end_work, ours.handler if ours else _no_device):
            try:
                messages.append(hooks.guarded(f"verb {BRAKE}", brake, bot))
            except MirrorError as error:
                failures.append(error)
    try:
        theirs = all_verbs().get(BRAKE)
    except MirrorError as error:
        theirs = None
        warn(str(error))
    if has_own_verb := theirs and theirs != ours:
        messages.append(run(theirs))
    for failure in failures:
        # BadInput means that no device is set up. That is not an error if there was something else to stop.
        if not (isinstance(failure, BadInput) and (has_own_verb or any(messages))):
            raise failure
    return "\n".join(dict.fromkeys(filter(None, messages)))


def _end_work(bot: Any) -> str:
    store = Store(bot.settings.team_home, bot.settings.keys)
    what = "draft" if store.has_running_draft() else "batch"
    lines = [f"halted: the {what} starts no further call"] if store.halt() else []
    if programs := store.halt_programs():
        lines.append(f"halted: {counted(programs, 'program')} stopped")
    return "\n".join(lines)


def _no_device(bot: Any) -> str:
    raise BadInput("no batch is running, and the device layer is not installed")
