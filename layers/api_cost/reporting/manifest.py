"""Which lines each request of a packed batch stands for, kept with the item since the original file may not last."""

import json
import os
import re
from collections.abc import Iterable, Iterator

from mirrorbot import Json
from mirrorbot.lib import user_files
from mirrorbot.store import files
from mirrorbot.store.history import History, name_of


def id_for(item: Json, number: int) -> str:
    """The provider gives it back with the result, and so it names the item."""
    return f"pack-{item['id']}-{number}"


def item_behind(sent_id: str) -> str | None:
    found = re.fullmatch(r"pack-([0-9a-f]{10})-\d+", sent_id)
    return found[1] if found else None


def write(history: History, item: Json, sent: Iterable[tuple[str, list[Json]]]) -> None:
    files.make_folder(os.path.dirname(path := _path(history, item)))
    files.replace(path, (f"{json.dumps(each)}\n".encode() for each in sent))
    history.grew(os.path.getsize(path))


def read(history: History, item: Json) -> Iterator[tuple[str, list[Json]]]:
    """Each custom_id that was sent, with the lines that it stands for."""
    try:
        with open(path := _path(history, item), "rb") as file:
            yield from map(json.loads, file)
    except OSError as error:
        raise user_files.cannot_read(path, error) from error


def _path(history: History, item: Json) -> str:
    return os.path.join(history.copies_of(name_of(item)), "packs.jsonl")
