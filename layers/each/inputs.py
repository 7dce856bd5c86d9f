"""A file, a page or piped text, in the form in which a provider takes it."""

import base64
import os
import re
import sys
from typing import NamedTuple

from .order import ASSISTANT
from mirrorbot import Json
from mirrorbot.data.text import brief, escape, first_line, show
from mirrorbot.lib import docx, images, user_files
from mirrorbot.lib.errors import BadInput, Failed
from mirrorbot.lib.fetch.page import fetch
from mirrorbot.lib.settings import Settings
from mirrorbot.model.endpoint import Endpoint

MAX_MIB = 10
PDF, DOCX = "pdf", "docx"
_SIGNATURES = (
    (rb"%PDF-\d", PDF),
    (rb"PK\x03\x04|\xd0\xcf\x11\xe0", DOCX),
)


class Input(NamedTuple):
    name: str
    text: str
    size: int
    """In bytes."""
    attachment: Json | None = None
    """The part of a message that carries a picture or a PDF."""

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
        self._root, self._mode, self._provider = root, mode, Endpoint(settings).provider
        chosen = settings.switch("MIRROR_PDF")
        self._takes_pdf = self._provider.takes_pdf if chosen is None else chosen

    def file(self, path: str) -> Input:
        return self._of(path, user_files.read_input_bytes(os.path.join(self._root, path), MAX_MIB))

    def piped(self) -> Input:
        if sys.stdin.isatty():
            raise BadInput("--include - reads piped input, and there is none")
        if len(data := sys.stdin.buffer.read(MAX_MIB * user_files.MIB + 1)) > MAX_MIB * user_files.MIB:
            raise BadInput(f"the piped input is over the limit of {MAX_MIB} MiB")
        if (piped := self._of("stdin", data)).is_empty:
            raise BadInput("the piped input is empty")
        return piped

    def _of(self, name: str, data: bytes) -> Input:
        kind = images.kind_of(data) or next((kind for signature, kind in _SIGNATURES if re.match(signature, data)), "")
        try:
            if kind and self._mode != ASSISTANT:
                raise ValueError("it is not text; --mode assistant also takes DOCX, PDF and images")
            if kind not in ("", DOCX):
                return Input(name, "", len(data), self._attachment(name, kind, data))
            text = _text_of(data, kind)
            return Input(name, text, len(text.encode(errors="replace")))
        except ValueError as error:
            raise BadInput(escape(f"{name}: {error}")) from None

    def _attachment(self, name: str, kind: str, data: bytes) -> Json:
        server = f"this server ({self._provider.name})"
        if kind == PDF and not self._takes_pdf:
            raise ValueError(
                f"{server} documents no way to send it a PDF; turn it into text, as with pdftotext, "
                "or set MIRROR_PDF=on if it takes OpenAI's form"
            )
        if kind != PDF and kind not in self._provider.pictures:
            taken = " and ".join(map(str.upper, self._provider.pictures))
            raise ValueError(f"{server} takes {f'only {taken} images' if taken else 'no images'}")
        if kind != PDF:
            return images.as_part(data)
        url = f"data:application/pdf;base64,{base64.b64encode(data).decode()}"
        return {"type": "file", "file": {"filename": escape(os.path.basename(name)), "file_data": url}}


def _text_of(data: bytes, kind: str) -> str:
    if kind == DOCX:
        return docx.text_of(data)
    if "\0" in (text := user_files.decode(data)):
        raise ValueError("it is not text")
    return text


def page(url: str, allowed: str) -> Input:
    result = fetch(url, allowed)
    if result.is_error:
        raise Failed(f"cannot fetch {brief(url, 200)}: {first_line(result.text).strip('[]')}")
    return Input(url, result.text, len(result.text))
