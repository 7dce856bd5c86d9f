"""`cost.py apply`: carry an approved change to another batch of the same shape, with no model call."""

from .reading import packs, sources, workload
from .reading.workload import Workload
from .reporting import output, report
from .slot import Slot
from mirrorbot import Bot, Json
from mirrorbot.lib.errors import BadInput, Refused
from mirrorbot.toplevel import COST_COMMAND


def apply(bot: Bot, file: str, id: str | None = None) -> str:
    path, slot = bot.settings.locate(file), Slot(bot)
    digest, layout = sources.digest(path), _layout(path)
    with slot.searching():
        earlier, work = _latest_that_fits(slot, path, layout, id)
        if "pack" in work.recipe:
            packs.require_packable(path, work.recipe)
        files = output.plan(path, work, earlier["changes"]["model"])
        item = {"file": path, "digest": digest, **files, "changes": earlier["changes"], "recipe": work.recipe}
        return slot.make_pending({**report.carried_over(earlier, work, files), **item})


def _layout(path: str) -> Json:
    is_lines = sources.is_batch(path)
    if not is_lines and not sources.is_listed(sources.single(path, None, ())):
        raise BadInput(f"{path} is one request, and apply takes a batch")
    return {"batch": True, "is_listed": not is_lines, "pick": None}


def _latest_that_fits(slot: Slot, path: str, layout: Json, id: str | None) -> tuple[Json, Workload]:
    """Return the latest approved change that fits most of the batch's lines, and the batch as it sees it.

    A line must fit completely, so a change is never put on a prompt that it was not measured with.
    """
    misfits: list[Json] = []
    nearest = ""
    for earlier in (item.record for item in slot.approved(id)):
        recipe = {**earlier["recipe"], **layout, "values": {}}
        if not recipe.get("slots") or recipe in misfits:
            continue
        if "sampling" not in earlier:
            nearest = nearest or f"{earlier['id']} was measured by a version that kept too little to carry it over"
            continue
        work = workload.fitted(path, recipe, packs.LARGEST)
        if work.fitting > work.passed_through:
            return earlier, work
        misfits.append(recipe)
        lines = work.fitting + work.passed_through
        nearest = nearest or f"only {work.fitting} of its {lines} lines have the model and prompt of {earlier['id']}"
    wanted = f"approved {id}" if id else "approval"
    cause = nearest or f"{slot.history.home} has no {wanted} that was measured on many inputs"
    raise Refused(f"no approved change fits {path}: {cause}; `{COST_COMMAND} propose` measures it afresh")
