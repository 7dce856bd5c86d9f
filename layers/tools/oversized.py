"""Handle an answer that is too large to hold. The call has run, so its outcome and its first text are kept."""

import json
import re
from collections.abc import Iterator

from mirrorbot.lib.mcp import MAX_MESSAGE_MIB
from mirrorbot.lib.user_files import MIB

KEPT_MIB = 1
IS_CUT = "mirror.is_cut"
_END_BYTES = 4096
_VERDICT = rb'(?<!\\)"isError"\s*:\s*(true|false)(?!\s*\}\s*(?:\]|,\s*\{))'  # not that of an element of a list
# The message's id comes before the result or after it. An id inside the result must not be mistaken for it.
_ID_FIRST = rb'^\s*\{\s*(?:"jsonrpc"\s*:\s*"2.0"\s*,\s*)?"id"\s*:\s*(\d+)'
_ID_LAST = rb'"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$'


def message_in(pieces: Iterator[bytes]) -> bytes | None:
    """Join the pieces. Past the size limit, return a shortened answer, or None if the message is not an answer."""
    data = bytearray()
    for piece in pieces:
        data += piece
        if len(data) > MAX_MESSAGE_MIB * MIB:
            return _shortened(bytes(data), pieces)
    return bytes(data)


def _shortened(start: bytes, rest: Iterator[bytes]) -> bytes | None:
    kind = re.match(rb'\s*\{[^{]*?"(result|error)"\s*:', start[:_END_BYTES])
    if not kind:
        return None
    verdicts, end = re.findall(_VERDICT, start), start[-_END_BYTES:]
    for piece in rest:
        verdicts = re.findall(_VERDICT, end + piece) or verdicts
        end = (end + piece)[-_END_BYTES:]
    id = re.search(_ID_FIRST, start) or re.search(_ID_LAST, end)
    if not id or not end.rstrip().endswith(b"}"):
        return None
    notice = f"[the result is over {MAX_MESSAGE_MIB} MiB, so it is cut to at most {KEPT_MIB} MiB of its first text]"
    content = [{"type": "text", "text": f"{notice}\n{_first_text(start) or _first_text(end)}"}]
    has_failed = kind[1] == b"error" or verdicts[-1:] == [b"true"]
    return json.dumps({"id": int(id[1]), IS_CUT: True, "result": {"content": content, "isError": has_failed}}).encode()


def _first_text(start: bytes) -> str:
    opening = re.search(rb'"(?:text|message)"\s*:\s*"', start)
    written = start[opening.end() : opening.end() + KEPT_MIB * MIB].decode(errors="ignore") if opening else ""
    end = 0
    whole_piece = re.compile(r'[^"\\]+|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]')  # so that the cut never splits an escape
    while piece := whole_piece.match(written, end):
        end = piece.end()
    return str(json.loads(f'"{written[:end]}"', strict=False)).encode(errors="ignore").decode()
