"""history/: what is too bulky for state.json and the log.

    TIME-ID.jsonl          an item's decision and results, only appended to
    TIME-ID.item-CRC.json  the item itself, if it is large
    TIME-ID.N.txt          the whole output of call N, if it is long
    TIME-ID.CRC.png        a picture that one of its calls took
    TIME-ID.copies/        what it takes to undo the item's file changes
    TIME-ID.note.json      what happened between items, such as a person's message
    transcript-a.json, transcript-b.json

Each is written before the state that refers to it, so a crash leaves at worst a record that nothing refers to.
"""

import json
import os
import re
import time
import zlib
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress

from mirrorbot.lib.keys import Keys
from mirrorbot.lib.types import Json
from mirrorbot.store import files, ids

BULKY_CHARACTERS = 4000
STORED = "mirror.stored"
KEEP = "mirror.keep"  # in the state or an item: the names of items whose files are not pruned
RECORDS, NOTE = ".jsonl", ".note.json"
_OUR_FILE = r"(\d{8}T\d{9}-[0-9a-f]+)\.(jsonl|note\.json|item-[0-9a-f]{8}\.json|\d+\.txt|[0-9a-f]{8}\.png|copies)"
_CALLS_DEPTH = 3  # in an item's file: the record, the item, its list of calls
_BLOCK = 4096  # what even a small file takes up
_PRUNED_TO = 0.9  # of the limit, so that the folder is not listed again at once


def name_of(item: Json) -> str:
    """It starts with the time of the proposal, so that names sort from oldest to newest."""
    seconds, milliseconds = divmod(int(min(max(item.get("at", 0), 0), 1e10) * 1000), 1000)
    digits = "".join(filter("0123456789abcdef".__contains__, item["id"][:20])) or "0"
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(seconds))}{milliseconds:03}-{digits}"


def is_bulky(value: Json) -> bool:
    """A long list tells, without spelling out what may be megabytes."""
    lists = [each for each in value.values() if isinstance(each, list)]
    return any(len(each) > BULKY_CHARACTERS for each in lists) or len(json.dumps(value, default=str)) > BULKY_CHARACTERS


class History:
    def __init__(self, home: str, keys: Keys) -> None:
        self._keys, self._grown = keys, 0
        usual = os.path.join(home, "history")
        self.folder = os.path.join(home, ".mirror-history") if os.path.isfile(usual) else usual  # a user's own file

    def slim(self, item: Json) -> Json:
        """The item if it is small; else a stand-in for it, which older versions can deny but not approve."""
        if not is_bulky(item):
            return item
        record, crc = {"item": self._keys.scrub(item)}, 0
        for piece in files.record_in_pieces(self.folder, record, _CALLS_DEPTH):
            crc = zlib.crc32(piece, crc)
        file = f"{name_of(item)}.item-{crc:08x}.json"
        if not os.path.exists(self._path(file)):
            self._write(file, files.record_in_pieces(self.folder, record, _CALLS_DEPTH))
        return {
            **{key: item[key] for key in ("id", "via", "at") if key in item},
            "command": {"cmd": item["command"]["cmd"]},
            "steps": [],
            "text": f"a large item, kept in history/{file}",
            "layers": ["a newer Mirror Bot"],
            STORED: file,
        }

    def whole(self, item: Json) -> Json:
        """Undo `slim`. The stand-in stays if its file is gone or has been changed."""
        file = item.get(STORED)
        data = self.load(file) if isinstance(file, str) else None
        if data is None or not str(file).endswith(f"-{zlib.crc32(data):08x}.json"):
            return item
        text, data = data.decode(), None  # or both would be held beside the item
        return dict(json.loads(text)["item"])

    def append(self, name: str, records: list[Json]) -> None:
        path = self._path(name + RECORDS)
        # Each record starts a line, so that one which a crash cut short cannot spoil the next.
        data = "".join(f"\n{json.dumps(record)}" for record in self._keys.scrub(records)).encode()
        files.make_own_folder(self.folder)
        try:
            with open(path, "ab", opener=files.private) as file:
                self._grown += len(data) + (0 if file.tell() else _BLOCK)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise files.cannot_write(path, error) from error

    def records(self, name: str) -> list[Json]:
        found = []
        for line in (self.load(name + RECORDS) or b"").splitlines():
            with suppress(ValueError):
                found.append(json.loads(line))
        return [record for record in found if isinstance(record, dict)]

    def save(self, file: str, data: bytes) -> None:
        self._write(file, [self._keys.scrub(data)])

    def _write(self, file: str, pieces: Iterable[bytes]) -> None:
        files.make_own_folder(self.folder)
        is_new = not os.path.exists(path := self._path(file))
        files.replace(path, pieces)
        self._grown += os.path.getsize(path) + _BLOCK if is_new else 0

    def load(self, file: str) -> bytes | None:
        return files.read_bytes(self._path(file))

    def keep_picture(self, item: Json, png: bytes) -> str:
        """Returns its file's name."""
        file = f"{name_of(item)}.{zlib.crc32(png):08x}.png"
        self.save(file, png)
        return file

    def picture(self, file: str) -> bytes | None:
        return self.load(file) if re.fullmatch(_OUR_FILE, file) and file.endswith(".png") else None

    def names(self, id: str | None = None) -> list[str]:
        """The names of all decided items, oldest first. With `id`, only those that it names."""
        decided = sorted(found[1] for found in self._our_files() if found[2] == "jsonl")
        return [name for name in decided if id is None or ids.names(id, name.partition("-")[2])]

    def add_note(self, note: Json) -> None:
        stamp = {"id": ids.new(), "at": time.time()}
        self.save(name_of(stamp) + NOTE, json.dumps(self._keys.scrub({**note, **stamp})).encode())

    def items_and_notes(self) -> list[str]:
        """The file of each, oldest first."""
        return sorted(found[0] for found in self._our_files() if found[0].endswith((RECORDS, NOTE)))

    def copies_of(self, name: str) -> str:
        """A folder for the item's own use, which is pruned with it. Say by how much it `grew`."""
        return self._path(f"{name}.copies")

    def grew(self, size: int) -> None:
        self._grown += size + _BLOCK

    def names_with_copies(self) -> list[str]:
        return sorted(found[1] for found in self._our_files() if found[2] == "copies")

    def prune(self, limit: float, keep: Collection[str]) -> None:
        """Remove the oldest items past the limit. A running total saves listing the folder each time."""
        if not self._grown:
            return
        counter, grown, self._grown = self._path(".mirror-size"), self._grown, 0
        total = float("inf")
        with suppress(OSError, ValueError), open(counter) as file:
            total = float(file.read()) + grown
        with suppress(OSError):
            total = total if total <= limit else self._remove_oldest(limit, keep)
            with open(counter, "w") as file:
                file.write(str(total))

    def _remove_oldest(self, limit: float, keep: Collection[str]) -> int:
        ours, sizes = self._our_files(), Counter[str]()
        for found in ours:
            sizes[found[1]] += sum(os.lstat(path).st_size + _BLOCK for path in self._paths_in(found))
        total, doomed = sizes.total(), set()
        for name in sorted(sizes) if total > limit else ():
            if total > limit * _PRUNED_TO and name not in keep:
                doomed.add(name)
                total -= sizes[name]
        for found in ours:
            if found[1] in doomed:
                for path in self._paths_in(found):
                    os.unlink(path)
                if found[2] == "copies":
                    os.rmdir(self._path(found[0]))
        return total

    def _paths_in(self, found: re.Match[str]) -> list[str]:
        path = self._path(found[0])
        return [os.path.join(path, file) for file in os.listdir(path)] if found[2] == "copies" else [path]

    def _our_files(self) -> list[re.Match[str]]:
        listed = os.listdir(self.folder) if os.path.isdir(self.folder) else []
        return [found for file in listed if (found := re.fullmatch(_OUR_FILE, file))]

    def _path(self, file: str) -> str:
        return os.path.join(self.folder, os.path.basename(file))
