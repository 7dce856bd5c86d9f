"""Files that the person sends with a message.

Each is stored as a finished item of the person's own, with the file as its output. The model then gets it like any
other output: through the `view` hooks, in parts if it is long, and within the limits on images.
"""

import os
import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from mirrorbot import BadInput, Json, Preview, Result
from mirrorbot.data.text import brief, clip, escape
from mirrorbot.lib import documents, images, user_files
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import Attachment
from mirrorbot.store import files, ids
from mirrorbot.store.records import DONE, READS, TOOL, Call, Item, Kind, origin_of
from mirrorbot.store.transaction import Transaction, item_folder

MOST_FILES = 10


class Content(NamedTuple):
    name: str
    text: str
    image: bytes = b""


def read(settings: Settings, attachments: Sequence[Attachment]) -> list[Content]:
    """Return each file's text or image. A bad file raises BadInput here, before anything is saved."""
    if len(attachments) > MOST_FILES:
        raise BadInput(f"a message takes at most {MOST_FILES} files, not {len(attachments)}")
    contents = []
    for name, data in attachments:
        try:
            contents.append(_content_of(clip(escape(name), 200), data, settings))
        except ValueError as error:
            raise BadInput(f"{brief(name)} cannot be attached: {escape(str(error))}") from None
    return contents


def _content_of(name: str, data: bytes, settings: Settings) -> Content:
    if kind := images.kind_of(data):
        images.require_sendable(kind, len(data), settings.provider)
        return Content(name, f"{name} is a {kind.upper()} image.", settings.keys.scrub(data))
    if documents.kind_of(data):
        return Content(name, documents.text_of(data, settings))
    if len(data) > documents.LARGEST_TEXT:
        raise ValueError(f"it is over the limit of {documents.LARGEST_TEXT // user_files.MIB} MiB for text")
    if b"\0" in data and user_files.encoding_of(data).startswith("utf-8"):
        raise ValueError("it is not a text, PDF, DOCX, XLSX, PNG, JPEG, GIF or WebP file")
    return Content(name, user_files.decode(data) or "(the file is empty)")


def add(s: Context, contents: Sequence[Content]) -> None:
    """Store each file as an item, in the same commit as the message."""
    if contents and not s.task_id:
        raise BadInput("a file can be attached only within a task")
    for content in contents:
        item, result = _item_for(s, content.name), Result(output=content.text)
        if content.image:
            path = f"{item.folder}/{ids.new()[:8]}.{images.kind_of(content.image)}"
            s.store.make_folder_of(item)
            files.replace(os.path.join(s.store.home, path), [content.image])
            result = result._replace(picture=path, images=(path,))
        s.on_commit(partial(_save, item, result, s.signature()))


def _item_for(s: Context, name: str) -> Item:
    id, now, command = ids.new(), time.time(), {"cmd": "attach", "file": name}
    preview = Preview(f"attach {name}", effect=READS)
    record: Json = {"id": id, "command": command, "steps": [], "text": preview.title, "by": "person"}
    record.update(via=s.signature()["via"], at=now)
    calls = (Call(1, command, preview, "", TOOL, record),)
    origin, folder = origin_of(record, calls, is_batch=False), item_folder(s.store.home, s.agent, id, now)
    return Item(id, s.agent.name, s.task_id, now, origin, DONE, folder=folder, record=record, calls=calls)


def _save(item: Item, result: Result, signature: Json, tx: Transaction) -> None:
    tx.add_item(item)
    tx.add_event(Kind.APPROVED, item.agent, {"decision": "approved", **signature}, item=item.id)
    tx.add_result(item, 1, result)
    tx.add_event(Kind.ENDED, item.agent, {}, task=item.task, item=item.id)
    tx.add_size(item.id, files.size_of_folder(tx.folder_of(item)))
    tx.log(item.agent, {**item.origin.log_fields, "by": "person", "id": item.id})
