"""Which lines each request of a packed batch stands for, kept with the item since the original file may not last."""

import json
import os
import re
from collections.abc import Iterable, Iterator

from mirrorbot import Json
from mirrorbot.lib import user_files
from mirrorbot.store import files

FILE = "packs.jsonl"  # in the item's folder


def id_for(item: Json, number: int) -> str:
    """Return a pack's custom_id. The provider returns it with the result, which is how `unpack` finds the item."""
    return f"pack-{item['id']}-{number}"


def item_behind(sent_id: str) -> str | None:
    found = re.fullmatch(r"pack-([0-9a-f]{10})-\d+", sent_id)
    return found[1] if found else None


def write(folder: str, sent: Iterable[tuple[str, list[Json]]]) -> None:
    files.replace(os.path.join(folder, FILE), (f"{json.dumps(each)}\n".encode() for each in sent))


def read(folder: str) -> Iterator[tuple[str, list[Json]]]:
    """Each custom_id that was sent, with the lines that it stands for."""
    try:
        with open(path := os.path.join(folder, FILE), "rb") as file:
            yield from map(json.loads, file)
    except OSError as error:
        raise user_files.cannot_read(path, error) from error
