"""Read a person's input files, in whichever Unicode encoding and with whichever line ends they were saved."""

import io
import itertools
import json
import re

from mirrorbot.lib.errors import BadInput

MIB = 1024 * 1024


def encoding_of(head: bytes) -> str:
    """Return the encoding that a file's first four bytes indicate."""
    encoding = json.detect_encoding(head)
    return "utf-8-sig" if encoding == "utf-8" else encoding


def decode(data: bytes) -> str:
    """Return text with Unix line ends. If it cannot be decoded, raise ValueError with the line number."""
    try:
        return io.StringIO(data.decode(json.detect_encoding(data)), newline=None).read().lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: not UTF-8 or UTF-16 text; save it as UTF-8") from None


def decode_exactly(data: bytes) -> str:
    """Like `decode`, but keep the line ends and the byte order mark. Call it only on data that `decode` accepts."""
    encoding = json.detect_encoding(data)
    has_a_mark = encoding in ("utf-8-sig", "utf-16", "utf-32")
    return ("\ufeff" if has_a_mark else "") + data.decode(encoding)


def read_input(path: str, limit_mib: int) -> str:
    """Return the text of an input file, or raise BadInput."""
    try:
        return decode(read_input_bytes(path, limit_mib))
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from error


def read_input_bytes(path: str, limit_mib: int) -> bytes:
    try:
        with open(path, "rb") as file:
            # Read in pieces, since one large `read` allocates all that it asks for, however small the file is.
            data = b"".join(itertools.islice(iter(lambda: file.read(MIB), b""), limit_mib + 1))
    except OSError as error:
        raise cannot_read(path, error) from error
    if len(data) > limit_mib * MIB:
        raise BadInput(f"{path}: over the limit of {limit_mib} MiB")
    return data


def cannot_read(path: str, error: OSError) -> BadInput:
    return BadInput(f"cannot read {path}: {error.strerror}; check the path")


def without_fence(text: str) -> str:
    """Remove the code fence from text that was pasted from Markdown.

    Its lines are blanked, so that line numbers stay right.
    """
    return re.sub(r"(?m)^[ \t]*```\w*[ \t]*$", "", text) if text.lstrip().startswith("```") else text
