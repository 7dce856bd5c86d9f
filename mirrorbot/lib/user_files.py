"""Read the files that a person hands us, as people save them."""

import io
import itertools
import json
import re

from mirrorbot.lib.errors import BadInput

MIB = 1024 * 1024


def encoding_of(head: bytes) -> str:
    """The encoding that a file's first four bytes give away."""
    encoding = json.detect_encoding(head)
    return "utf-8-sig" if encoding == "utf-8" else encoding


def decode(data: bytes) -> str:
    """Text with plain line ends. Raises ValueError, naming the line, rather than guess."""
    try:
        return io.StringIO(data.decode(json.detect_encoding(data)), newline=None).read().lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: not UTF-8 or UTF-16 text; save it as UTF-8") from None


def decode_exactly(data: bytes) -> str:
    """What `decode` has accepted, with its own line ends and its byte order mark."""
    encoding = json.detect_encoding(data)
    has_a_mark = encoding in ("utf-8-sig", "utf-16", "utf-32")
    return ("\ufeff" if has_a_mark else "") + data.decode(encoding)


def read_input(path: str, limit_mib: int) -> str:
    """The text of a file that the person handed us."""
    try:
        return decode(read_input_bytes(path, limit_mib))
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from error


def read_input_bytes(path: str, limit_mib: int) -> bytes:
    try:
        with open(path, "rb") as file:
            # In pieces, since one `read` sets aside room for all that it is asked for, however small the file.
            data = b"".join(itertools.islice(iter(lambda: file.read(MIB), b""), limit_mib + 1))
    except OSError as error:
        raise cannot_read(path, error) from error
    if len(data) > limit_mib * MIB:
        raise BadInput(f"{path}: over the limit of {limit_mib} MiB")
    return data


def cannot_read(path: str, error: OSError) -> BadInput:
    return BadInput(f"cannot read {path}: {error.strerror}; check the path")


def without_fence(text: str) -> str:
    """A file pasted from Markdown. The fence's lines are blanked, so that line numbers stay true."""
    return re.sub(r"(?m)^[ \t]*```\w*[ \t]*$", "", text) if text.lstrip().startswith("```") else text
