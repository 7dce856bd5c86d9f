"""Write an approved candidate beside its original, which is never touched."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from ..candidate import targets
from ..reading import dialects, packs, sources
from ..reading.workload import BatchShape, Case, Workload
from . import manifest
from mirrorbot import Json
from mirrorbot.lib.errors import GateClosed
from mirrorbot.lib.keys import Keys
from mirrorbot.store import files


def path_for(original: str, is_batch: bool, kind: str = "optimized") -> str:
    return f"{os.path.splitext(original)[0]}.{kind}{'.jsonl' if is_batch else '.json'}"


def plan(original: str, work: Workload, model: str) -> Json:
    """Return the item's keys that name its output files. A provider refuses a batch that mixes models."""
    is_lines = bool(work.recipe.get("batch")) and not work.recipe["is_listed"]
    set_apart: dict[str, str] = {}
    for other in (each for each in work.passing_models if each != model):
        kind = "unchanged." + re.sub(r"[^\w.-]", "_", other, flags=re.ASCII)[:60]
        is_taken = path_for(original, is_lines, kind).lower() in map(str.lower, set_apart.values())
        set_apart[other] = path_for(original, is_lines, f"{kind}.{len(set_apart)}" if is_taken else kind)
    target = path_for(original, is_lines)
    replaced = list(filter(os.path.exists, (target, *set_apart.values())))
    return {"output": target, "set_apart": set_apart, "replaced": replaced, "replaces_output": bool(replaced)}


def stage(item: Json, keys: Keys) -> None:
    """Write each file under a temporary name."""
    _require_unchanged(item)
    for target in targets(item):
        if os.path.exists(target) and target not in item.get("replaced", [target] if item["replaces_output"] else []):
            raise GateClosed(f"{target} has appeared since the report; move it away, then approve")
    try:
        for target in targets(item):
            files.replace(_staged(item, target), (encoded(keys.scrub(text)) for text in _texts(item, target)))
        _require_unchanged(item)
    except BaseException:
        for target in targets(item):
            with suppress(OSError):
                os.unlink(_staged(item, target))
        raise


def write_manifest(item: Json, folder: str, keys: Keys) -> None:
    manifest.write(folder, ((record["custom_id"], keys.scrub(originals)) for record, originals in _packed(item)))


def encoded(line: str) -> bytes:
    # A lone surrogate can only occur in a JSON string, where its backslash form means the same.
    return f"{line}\n".encode(errors="backslashreplace")


def put_in_place(item: Json) -> None:
    """Give the staged files their names. After a crash it can be called again."""
    for target in targets(item):
        if os.path.exists(staged := _staged(item, target)):
            files.rename(staged, target)


def _staged(item: Json, target: str) -> str:
    return f"{target}.{item['id']}.tmp"


def _require_unchanged(item: Json) -> None:
    if not os.path.isfile(item["file"]) or sources.digest(item["file"]) != item["digest"]:
        raise GateClosed(f"{item['file']} has changed since it was measured; deny {item['id']} and propose again")


def _texts(item: Json, target: str) -> Iterator[str]:
    recipe = item["recipe"]
    if not recipe.get("batch"):
        document = sources.single(item["file"], recipe["pick"], recipe.get("left_open"))
        request = dialects.named_in(recipe)(dialects.body_of(document))
        written = request.written(Case(request.chat, recipe["values"]).changed(item["changes"]))
        yield json.dumps(dialects.with_body(document, written), indent=2, ensure_ascii=False)
    elif recipe.get("is_listed"):
        listed = list(map(json.loads, _batch_lines(item, target)))
        document = {**sources.single(item["file"], recipe["pick"], ()), sources.LISTED: listed}
        yield json.dumps(document, indent=2, ensure_ascii=False)
    else:
        yield from _batch_lines(item, target)


def _batch_lines(item: Json, target: str) -> Iterator[str]:
    if "pack" in item["recipe"] and target == item["output"]:
        yield from (json.dumps(record, ensure_ascii=False) for record, _ in _packed(item))
        return
    for line, record, case in _lines_going_to(item, target):
        if case:
            yield json.dumps(_with_request(item, record, case.changed(item["changes"])), ensure_ascii=False)
        else:
            yield line


def _lines_going_to(item: Json, target: str) -> Iterator[tuple[str, Json, Case | None]]:
    """Yield the batch's lines that go to `target`: as text, parsed, and as a case if they fit the template."""
    shape = BatchShape(item["recipe"])
    for line, record in sources.records(item["file"], item["recipe"]):
        case = shape.case(record)
        place = None if case else item.get("set_apart", {}).get(dialects.model_of(record))
        if (place or item["output"]) == target:
            yield line, record, case


def _packed(item: Json) -> Iterator[tuple[Json, list[Json]]]:
    """Yield each line to send, with the original lines that it replaces."""
    waiting: list[tuple[Json, Case]] = []
    numbers = itertools.count(1)

    def pack() -> tuple[Json, list[Json]]:
        request = packs.request(item["recipe"], [case for _, case in waiting], item["changes"])
        sent = {**_with_request(item, waiting[0][0], request), "custom_id": manifest.id_for(item, next(numbers))}
        return sent, [_with_request(item, record, case.changed(item["changes"])) for record, case in waiting]

    for _, record, case in _lines_going_to(item, item["output"]):
        if case is None:
            yield record, [record]
            continue
        waiting.append((record, case))
        if len(waiting) == item["recipe"]["pack"]["size"]:
            yield pack()
            waiting.clear()
    if waiting:
        yield pack()


def _with_request(item: Json, record: Json, request: Json) -> Json:
    """Return a batch's line with this chat request, written in the line's own API form."""
    return dialects.with_body(record, dialects.named_in(item["recipe"])(dialects.body_of(record)).written(request))
