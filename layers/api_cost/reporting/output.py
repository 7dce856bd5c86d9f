"""Write an approved candidate beside its original, which is never touched."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from ..reading import dialects, sources
from ..reading.workload import BatchShape, Case, Workload
from mirrorbot import Json
from mirrorbot.data.errors import GateClosed
from mirrorbot.data.keys import Keys
from mirrorbot.disk import files


def path_for(original: str, is_batch: bool, kind: str = "optimized") -> str:
    return f"{os.path.splitext(original)[0]}.{kind}{'.jsonl' if is_batch else '.json'}"


def plan(original: str, work: Workload, model: str) -> Json:
    """An item's keys for the files that it will write. A provider refuses a batch that mixes models."""
    is_lines = bool(work.recipe.get("batch")) and not work.recipe["is_listed"]
    set_apart: dict[str, str] = {}
    for other in (each for each in work.passing_models if each != model):
        kind = "unchanged." + re.sub(r"[^\w.-]", "_", other, flags=re.ASCII)[:60]
        is_taken = path_for(original, is_lines, kind).lower() in map(str.lower, set_apart.values())
        set_apart[other] = path_for(original, is_lines, f"{kind}.{len(set_apart)}" if is_taken else kind)
    target = path_for(original, is_lines)
    replaced = list(filter(os.path.exists, (target, *set_apart.values())))
    return {"output": target, "set_apart": set_apart, "replaced": replaced, "replaces_output": bool(replaced)}


def targets(item: Json) -> list[str]:
    return [item["output"], *item.get("set_apart", {}).values()]


def stage(item: Json, keys: Keys) -> str:
    """Write each file under another name, and return the first."""
    _require_unchanged(item)
    for target in targets(item):
        if os.path.exists(target) and target not in item.get("replaced", [target] if item["replaces_output"] else []):
            raise GateClosed(f"{target} has appeared since the report; move it away, then approve")
    try:
        for target in targets(item):
            # A lone surrogate can only stand in a JSON string, where its backslash form means the same.
            chunks = (f"{keys.scrub(text)}\n".encode(errors="backslashreplace") for text in _texts(item, target))
            files.replace(_staged(item, target), chunks)
        _require_unchanged(item)
    except BaseException:
        for target in targets(item):
            with suppress(OSError):
                os.unlink(_staged(item, target))
        raise
    return _staged(item, item["output"])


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
    shape, form = BatchShape(item["recipe"]), dialects.named_in(item["recipe"])
    for line, record in sources.records(item["file"], item["recipe"]):
        if (case := shape.case(record)) is None:
            if item.get("set_apart", {}).get(dialects.model_of(record), item["output"]) == target:
                yield line
        elif target == item["output"]:
            body = form(dialects.body_of(record)).written(case.changed(item["changes"]))
            yield json.dumps(dialects.with_body(record, body), ensure_ascii=False)
