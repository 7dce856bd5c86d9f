"""A file, a page or piped text, in the form in which a provider takes it."""

import base64
import os
import select
import stat
import sys
from contextlib import suppress
from typing import NamedTuple

from .options import ASSISTANT
from mirrorbot import Json
from mirrorbot.data.text import brief, escape, first_line, show
from mirrorbot.lib import documents, images, pdf, user_files
from mirrorbot.lib.errors import BadInput, Failed
from mirrorbot.lib.fetch.page import fetch
from mirrorbot.lib.settings import Settings
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.ui import terminal

MAX_MIB, PATIENCE_SECONDS = 10, 2
PIPED = "stdin"


class Unreadable(BadInput):
    """A document that is damaged or locked. As one of many items, it does not hold up the others."""


class Input(NamedTuple):
    name: str
    text: str
    size: int
    """In bytes."""
    attachment: Json | None = None
    """The part of a message that carries a picture or a PDF."""
    why_empty: str = "it is empty"

    @property
    def is_empty(self) -> bool:
        return not (self.attachment or self.text.strip())

    @property
    def labelled(self) -> str:
        if self.attachment:
            return f"<file name={show(self.name)}>(attached)</file>"
        return f"<file name={show(self.name)}>\n{self.text.removesuffix(chr(10))}\n</file>"


class Reader:
    def __init__(self, settings: Settings, root: str, mode: str) -> None:
        self._settings, self._root, self._mode, self._provider = settings, root, mode, Endpoint(settings).provider
        chosen = settings.switch("MIRROR_PDF")
        self._attaches_pdf = mode == ASSISTANT and (self._provider.takes_pdf if chosen is None else chosen)

    def file(self, path: str, is_an_item: bool = False) -> Input:
        # A document may be far larger than its text, and the limit on a call counts only what is sent.
        data = user_files.read_input_bytes(os.path.join(self._root, path), documents.LARGEST_FILE // user_files.MIB)
        return self._of(path, data, is_an_item)

    def piped(self) -> Input:
        if sys.stdin.isatty():
            raise BadInput("--include - reads piped input, and there is none")
        if os.name == "posix" and has_a_pipe() and not select.select([sys.stdin], [], [], PATIENCE_SECONDS)[0]:
            terminal.progress("waiting for the piped input; if there is none, add </dev/null to the command")
        if len(data := sys.stdin.buffer.read(MAX_MIB * user_files.MIB + 1)) > MAX_MIB * user_files.MIB:
            raise BadInput(f"the piped input is over the limit of {MAX_MIB} MiB")
        return self._of(PIPED, data)

    def _of(self, name: str, data: bytes, is_an_item: bool = False) -> Input:
        try:
            if image := images.kind_of(data):
                return Input(name, "", len(data), self._image(image, data))
            if (kind := documents.kind_of(data)) == documents.PDF and self._attaches_pdf:
                return Input(name, "", len(data), _as_a_file_part(name, data))
            if kind:
                documents.require_readable(kind, len(data), self._settings)
                return self._document(name, data, is_an_item)
            if "\0" in (text := user_files.decode(data)):
                raise ValueError("it is not text")
            return Input(name, text, len(text.encode(errors="replace")))
        except ValueError as error:
            raise BadInput(escape(f"{name}: {error}")) from None

    def _document(self, name: str, data: bytes, is_an_item: bool) -> Input:
        try:
            text = documents.text_of(data, self._settings)
        except ValueError as error:
            if is_an_item and isinstance(error, pdf.NoText):
                return Input(name, "", 0, why_empty=str(error))
            raise (Unreadable if is_an_item else BadInput)(escape(f"{name}: {error}")) from None
        return Input(name, text, len(text.encode(errors="replace")))

    def _image(self, kind: str, data: bytes) -> Json:
        if self._mode != ASSISTANT:
            raise ValueError("it is not text; --mode assistant also takes images")
        if kind not in self._provider.pictures:
            taken = " and ".join(map(str.upper, self._provider.pictures))
            what = f"only {taken} images" if taken else "no images"
            raise ValueError(f"this server ({self._provider.name}) takes {what}")
        return images.as_part(data)


def has_a_pipe() -> bool:
    """Whether stdin is a pipe or a file, rather than a terminal or /dev/null."""
    with suppress(OSError, ValueError):
        return not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
    return False


def _as_a_file_part(name: str, data: bytes) -> Json:
    url = f"data:application/pdf;base64,{base64.b64encode(data).decode()}"
    return {"type": "file", "file": {"filename": escape(os.path.basename(name)), "file_data": url}}


def page(url: str, allowed: str, settings: Settings) -> Input:
    result = fetch(url, allowed, read_document=lambda data: documents.text_of(data, settings))
    if result.is_error:
        raise Failed(f"cannot fetch {brief(url, 200)}: {first_line(result.text).strip('[]')}")
    return Input(url, result.text, len(result.text))
