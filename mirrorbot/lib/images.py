"""The kinds of image that models take."""

import base64
import re

from mirrorbot.lib.providers import Provider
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


def require_sendable(kind: str | None, size: int, provider: Provider) -> None:
    """Raise ValueError if the image is too large, or of a kind that the provider does not take."""
    if size > LARGEST:
        raise ValueError(f"it is over {LARGEST / 1e6} MB")
    if kind not in provider.pictures:
        raise ValueError(f"{provider.name} takes no {str(kind).upper()} images")


def as_part(data: bytes) -> Json:
    """Return an image as a part of a chat message."""
    url = f"data:image/{kind_of(data)};base64,{base64.b64encode(data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
