"""`cost.py unpack`: the results of a packed batch, as if each input had been sent alone."""

import json
import os
from collections.abc import Iterable, Iterator

from .reading import packs, results, sources
from .reporting import manifest, output
from .slot import Slot
from mirrorbot import Bot, Json
from mirrorbot.data.text import brief, counted
from mirrorbot.lib.errors import BadInput
from mirrorbot.store import files
from mirrorbot.store.records import Item


def unpack(bot: Bot, file: str) -> str:
    path, slot = bot.settings.locate(file), Slot(bot)
    given = _results_by_id(path)
    approved = _packed_by(slot, path, given)
    item = approved.record
    is_listed = item["recipe"]["is_listed"]
    unpacked, retry = output.path_for(path, True, "unpacked"), output.path_for(path, not is_listed, "retry")
    if taken := next(filter(os.path.exists, (unpacked, retry)), None):
        raise BadInput(f"{taken} exists; move it away, then unpack again")
    answered: list[str] = []
    unanswered: list[Json] = []
    has_every_pack = True
    for sent_id, originals in manifest.read(slot.history.folder_of(approved)):
        has_every_pack &= sent_id in given
        lines = _lines_for(item, sent_id, originals, json.loads(given.pop(sent_id, "{}")))
        for original, line in zip(originals, lines, strict=True):
            resent = json.loads(given.pop(original["custom_id"], "{}"))  # a retry's results may be joined to these
            if line := line or (resent if results.has_succeeded(resent) else None):
                answered.append(json.dumps(line, ensure_ascii=False))
            else:
                unanswered.append(original)
    answered += given.values()  # of other batches, whose results were joined to these
    _write(unpacked, answered)
    said = f"wrote {counted(len(answered), 'result')} to {unpacked}"
    if unanswered:
        _write(retry, (json.dumps(each, ensure_ascii=False) for each in _as_a_batch(unanswered, is_listed)))
        said += f"\nwrote {counted(len(unanswered), 'request')} with no usable answer to {retry}, to send again"
    if has_every_pack or not unanswered:
        slot.let_go_of(approved)
    return said


def _results_by_id(path: str) -> dict[str, str]:
    """Return each result's line by its custom_id. The lines stay unparsed, which takes far less memory."""
    by_id: dict[str, str] = {}
    for line, record in sources.batch(path):
        if not results.is_a_result(record):
            raise BadInput(
                f'{path}: {brief(line)} is not a batch result, with a "custom_id" and a "response", "error" or "result"'
            )
        if record["custom_id"] not in by_id or results.has_succeeded(record):
            by_id[record["custom_id"]] = line
    return by_id


def _packed_by(slot: Slot, path: str, sent_ids: Iterable[str]) -> Item:
    ids = sorted(set(filter(None, map(manifest.item_behind, sent_ids))))
    if not ids:
        raise BadInput(
            f"{path} holds no result of a packed request; a retry's results need no unpacking, "
            "or can be appended to the first results and unpacked with them"
        )
    if len(ids) > 1:
        raise BadInput(f"{path} mixes the results of {' and '.join(ids[:2])}; unpack each batch by itself")
    item = next((each for each in slot.approved(ids[0]) if "pack" in each.record["recipe"]), None)
    if item is None and slot.history.find(ids[0]):
        raise BadInput(f"what the packs of {ids[0]} held was pruned when the history passed MIRROR_HISTORY_MB")
    if item is None:
        raise BadInput(f"{slot.history.home} has no record of {ids[0]}; unpack in the home where it was approved")
    return item


def _lines_for(item: Json, sent_id: str, originals: list[Json], result: Json) -> Iterator[Json | None]:
    """Yield the result for each original request, or None where there is no usable answer."""
    if manifest.item_behind(sent_id) != item["id"]:
        yield result if results.has_succeeded(result) else None
        return
    answers = packs.answers(item["recipe"]["pack"], results.text_of(result), len(originals))
    usable, place = sum(answer is not None for answer in answers), 0
    for original, answer in zip(originals, answers, strict=True):
        if answer is None:
            yield None
        else:
            yield results.for_one_input(result, original["custom_id"], answer, place, usable)
            place += 1


def _as_a_batch(requests: list[Json], is_listed: bool) -> list[Json]:
    return [{sources.LISTED: requests}] if is_listed else requests


def _write(path: str, lines: Iterable[str]) -> None:
    files.replace(path, map(output.encoded, lines))
