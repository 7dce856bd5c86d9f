"""The kinds of image that models take."""

import base64
import re

from mirrorbot.lib.types import Json

LARGEST = 3_750_000  # bytes; in base64 that is the 5 MB which Anthropic allows
_SIGNATURES = (
    ("png", rb"\x89PNG\r\n"),
    ("jpeg", rb"\xff\xd8\xff"),
    ("gif", rb"GIF8[79]a"),
    ("webp", rb"(?s)RIFF....WEBP"),
)


def kind_of(data: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES if re.match(signature, data)), None)


def as_part(data: bytes) -> Json:
    """Return it as a part of a chat message."""
    url = f"data:image/{kind_of(data)};base64,{base64.b64encode(data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
