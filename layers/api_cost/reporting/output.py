"""Write an approved candidate beside its original, which is never touched."""

import json
import os
from collections.abc import Iterator

from ..reading import sources
from ..reading.workload import BatchShape, Case
from mirrorbot import Json
from mirrorbot.data.errors import GateClosed
from mirrorbot.data.keys import Keys
from mirrorbot.disk import files


def path_for(original: str, is_batch: bool) -> str:
    return os.path.splitext(original)[0] + (".optimized.jsonl" if is_batch else ".optimized.json")


def stage(item: Json, keys: Keys) -> str:
    """Write the output under another name, and return that name."""
    staged = _staged(item, item["output"])
    _require_unchanged(item)
    if os.path.exists(item["output"]) and not item["replaces_output"]:
        raise GateClosed(f"{item['output']} has appeared since the report; move it away, then approve")
    texts = _batch_lines(item) if item["recipe"].get("batch") else [_single(item)]
    # A lone surrogate can only stand in a JSON string, where its backslash form means the same.
    files.replace(staged, (f"{keys.scrub(text)}\n".encode(errors="backslashreplace") for text in texts))
    try:
        _require_unchanged(item)
    except GateClosed:
        os.unlink(staged)
        raise
    return staged


def put_in_place(item: Json) -> list[str]:
    """Give the staged files their names, and return those. After a crash it can be called again."""
    if os.path.exists(staged := _staged(item, item["output"])):
        files.rename(staged, item["output"])
    return [item["output"]]


def _staged(item: Json, target: str) -> str:
    return f"{target}.{item['id']}.tmp"


def _require_unchanged(item: Json) -> None:
    if not os.path.isfile(item["file"]) or sources.digest(item["file"]) != item["digest"]:
        raise GateClosed(f"{item['file']} has changed since it was measured; deny {item['id']} and propose again")


def _single(item: Json) -> str:
    case = Case(sources.single(item["file"], item["recipe"]["pick"]), item["recipe"]["values"])
    return json.dumps(case.changed(item["changes"]), indent=2, ensure_ascii=False)


def _batch_lines(item: Json) -> Iterator[str]:
    shape = BatchShape(item["recipe"])
    for line, record in sources.batch(item["file"]):
        case = shape.case(record)
        if case is None:
            yield line
            continue
        body = case.changed(item["changes"])
        yield json.dumps(body if case.body is record else {**record, "body": body}, ensure_ascii=False)
