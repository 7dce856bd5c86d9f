"""Fetch a page with one GET, without cookies or a proxy. Each redirect is checked like the first address."""

import http.client
import re
import socket
import ssl
import string
import threading
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from typing import NamedTuple
from urllib.parse import quote, urljoin

from mirrorbot.data.text import brief, escape
from mirrorbot.lib import documents
from mirrorbot.lib.errors import Failed, Refused
from mirrorbot.lib.fetch import addresses, charsets, page_text
from mirrorbot.lib.fetch.addresses import Resolver
from mirrorbot.lib.user_files import MIB
from mirrorbot.lib.version import __version__
from mirrorbot.lib.web_address import WebAddress

MAX_BYTES, MAX_REDIRECTS, SECONDS = 2 * MIB, 5, 30
MAX_DOCUMENT_BYTES = 20 * MIB
_OF_DOCUMENTS = r"application/(x-)?(pdf|octet-stream|vnd\.openxmlformats-.*)|binary/octet-stream"
DocumentReader = Callable[[bytes], str]
Connector = Callable[[str, int], socket.socket]


def _resolve(host: str, port: int) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]


def _connect(address: str, port: int) -> socket.socket:
    return socket.create_connection((address, port), SECONDS)


class Page(NamedTuple):
    text: str
    is_error: bool
    """Whether the server answered with a status of 300 or more."""


def fetch(
    url: str,
    allowed: str,
    resolve: Resolver = _resolve,
    connect: Connector = _connect,
    read_document: DocumentReader | None = None,
) -> Page:
    """Return a page as text, or raise Failed. `read_document` converts a document, and may raise ValueError."""
    for hop in range(MAX_REDIRECTS + 1):
        try:
            target = addresses.target_of(url, allowed)
            response, body = _get(target, connect(addresses.address_of(target, allowed, resolve), target.port))
        except Refused as error:
            raise Failed(f"it redirects, and {error}" if hop else str(error)) from None
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise Failed(f"cannot fetch {brief(url, 200)}: {brief(str(error) or type(error).__name__, 200)}") from error
        if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
            text = _text_of(response, body, target, read_document)
            notes = [f"[HTTP {response.status}]"] if response.status >= 300 else []
            notes += [f"[from {target}]"] if hop else []
            return Page("\n".join([*notes, text]), is_error=response.status >= 300)
        with suppress(ValueError):
            # Headers are read as Latin-1, so that gives back the bytes that the server has sent.
            url = urljoin(str(target), quote(response.headers["Location"], string.punctuation, encoding="latin-1"))
    raise Failed(f"{brief(url, 200)} redirects more than {MAX_REDIRECTS} times")


def _get(target: WebAddress, link: socket.socket) -> tuple[http.client.HTTPResponse, bytes]:
    # A socket's timeout applies to each read, so a server that sends slowly would never reach it. A timer shuts the
    # connection down instead.
    with link, link.dup() as handle, closing(http.client.HTTPConnection(target.host, target.port)) as connection:
        is_late = threading.Event()
        deadline = threading.Timer(SECONDS, _hang_up, [handle, is_late])
        deadline.start()
        try:
            is_encrypted = target.scheme == "https"
            connection.sock = (
                ssl.create_default_context().wrap_socket(link, server_hostname=target.host) if is_encrypted else link
            )
            connection.request(
                "GET", target.path, headers={"Host": target.authority, "User-Agent": f"mirror-bot/{__version__}"}
            )
            with connection.getresponse() as response:
                promised, limit = response.length or 0, _limit_of(response)
                body = b"" if promised > limit else response.read(limit + 1)
            if max(promised, len(body)) > limit:
                raise Failed(f"{brief(str(target), 200)} is over the limit of {limit // MIB} MiB")
            if len(body) < promised or is_late.is_set():
                raise OSError("the page was cut off")
            return response, body
        except (OSError, http.client.HTTPException):
            if is_late.is_set():  # our own hanging up can show as any of these
                raise OSError(f"the page took over {SECONDS} s") from None
            raise
        finally:
            deadline.cancel()


def _limit_of(response: http.client.HTTPResponse) -> int:
    return MAX_DOCUMENT_BYTES if re.fullmatch(_OF_DOCUMENTS, response.headers.get_content_type()) else MAX_BYTES


def _text_of(response: http.client.HTTPResponse, body: bytes, target: WebAddress, read: DocumentReader | None) -> str:
    """Return a response as text. A document is recognised by its first bytes, since servers often mislabel one."""
    kind = response.headers.get_content_type()
    if (packing := response.headers.get("Content-Encoding", "identity")).lower() != "identity":
        body = _unpacked(body, packing, target, _limit_of(response))
    if read and documents.kind_of(body):
        try:
            return read(body)
        except ValueError as error:
            raise Failed(f"{brief(str(target), 200)} cannot be read: {escape(str(error))}") from None
    if not (kind.startswith("text/") or kind.endswith(("json", "xml", "javascript")) or _is_plain_text(kind, body)):
        raise Failed(f"{brief(str(target), 200)} is {brief(kind)}, not text")
    text = charsets.decode(body, response.headers.get_content_charset(), kind)
    return page_text.of(text, str(target)) if "html" in kind else text


def _is_plain_text(kind: str, body: bytes) -> bool:
    """YAML, TOML and scripts are served under many labels."""
    may_be_text = kind.startswith(("application/", "binary/")) and len(body) <= MAX_BYTES
    return may_be_text and not re.search("[\0\ufffd]", body.decode(errors="replace"))


def _unpacked(body: bytes, packing: str, target: WebAddress, limit: int) -> bytes:
    """Decompress a body. Some servers compress a page although they were asked not to."""
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # gzip or deflate
    with suppress(zlib.error):
        body = unpacker.decompress(body, limit)
    if not unpacker.eof:
        raise Failed(f"{brief(str(target), 200)} is packed as {brief(packing)}, and does not unpack within the limit")
    return body


def _hang_up(link: socket.socket, is_late: threading.Event) -> None:
    is_late.set()
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
