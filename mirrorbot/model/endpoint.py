"""Which server is asked, and which key it may be given."""

import ipaddress
from urllib.parse import urlsplit

from mirrorbot import toplevel
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json
from mirrorbot.model import providers

DEFAULT_BASE_URL = "https://api.x.ai/v1"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_plain_ascii(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


class Endpoint:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        given = settings.get("MIRROR_BASE_URL") or DEFAULT_BASE_URL
        self.url = given.rstrip("/").removesuffix("/chat/completions")
        try:
            parts = urlsplit(self.url)
            self.host = parts.hostname or ""
            self.host.encode("idna")
            sound = self.host and parts.scheme in ("http", "https") and parts.port != 0
        except ValueError:
            sound = False
        self.provider = providers.at(self.host, parts.port) if sound else providers.ANY_OTHER
        if self.provider is providers.AZURE and (parts.query or not parts.path.endswith("/openai/v1")):
            raise BadInput(
                f"Azure is reached by its v1 route: set MIRROR_BASE_URL=https://{self.host}/openai/v1, "
                "and MIRROR_MODEL to the deployment's name"
            )
        # The value is not echoed: a key pasted into the wrong variable must not reach a message.
        if not sound or not _is_plain_ascii(self.url) or parts.query or parts.fragment or "@" in parts.netloc:
            raise BadInput(
                "MIRROR_BASE_URL must look like https://host/v1 or http://127.0.0.1:11434/v1, "
                "with no user, password or query"
            )
        self.encrypted = parts.scheme == "https"
        self.on_loopback = is_loopback(self.host)
        self.is_xai = self.provider is providers.XAI

    @property
    def reply_format(self) -> str:
        return self._settings.choice("MIRROR_FORMAT", ("json", "schema", "text")) or self.provider.reply_format

    @property
    def schemaless_format(self) -> Json:
        """The part of a request that asks for JSON of any shape, if the server has one."""
        wanted = self.reply_format == "json" or (self.reply_format == "schema" and self.provider.takes_json_object)
        return {"response_format": {"type": "json_object"}} if wanted else {}

    @property
    def output_cap_name(self) -> str:
        return self._settings.choice("MIRROR_CAP_NAME", providers.CAP_NAMES) or self.provider.cap_name

    @property
    def key_variable(self) -> str:
        """The variable that holds this server's key, or should."""
        may_use_xai_key = self.is_xai or (self.on_loopback and self._settings.get("XAI_API_KEY"))
        return "XAI_API_KEY" if may_use_xai_key and not self._settings.get("MIRROR_API_KEY") else "MIRROR_API_KEY"

    def key(self) -> str | None:
        key = self._settings.get(self.key_variable)
        if key is None:
            if self.is_xai:
                keyless = (
                    "mirror-bot local"
                    if toplevel.IS_INSTALLED
                    else "python3 mirror.py local (or scripts/local_model.py)"
                )
                raise BadInput(f"XAI_API_KEY is not set; export it, or start with no key: {keyless}")
            return None
        if not _is_plain_ascii(key):
            raise BadInput(f"{self.key_variable} has a space or an invisible character in it; paste it again")
        if not (self.encrypted or self.on_loopback):
            raise BadInput(
                f"{self.key_variable} is not sent to {self.host} over plain HTTP; "
                "use https in MIRROR_BASE_URL, or unset the key"
            )
        return key
