"""Which server is asked, in which form, and which key it may be given."""

import ipaddress
from urllib.parse import urlsplit

from mirrorbot import toplevel
from mirrorbot.lib import providers
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.settings import FROM_LOCAL, Settings
from mirrorbot.lib.types import Json

TOOLS = "tools"
FORMATS = ("json", "schema", "text", TOOLS)
ANY_KEY = "MIRROR_API_KEY"
DEFAULT_TIMEOUT = 300


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_plain_ascii(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


class Endpoint:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.provider = settings, settings.provider
        self._named = providers.named(settings.choice("MIRROR_PROVIDER", providers.NAMES))
        self.url = (settings.get("MIRROR_BASE_URL") or self.provider.url).rstrip("/")
        for route in ("/chat/completions", "/responses", "/messages"):
            self.url = self.url.removesuffix(route)
        try:
            parts = urlsplit(self.url)
            self.host = parts.hostname or ""
            self.host.encode("idna")
            is_valid = self.host and parts.scheme in ("http", "https") and parts.port != 0
        except ValueError:
            is_valid = False
        if is_valid and self.provider is providers.AZURE and (parts.query or not parts.path.endswith("/openai/v1")):
            raise BadInput(
                f"Azure is reached by its v1 route: set MIRROR_BASE_URL=https://{self.host}/openai/v1, "
                "and MIRROR_MODEL to the deployment's name"
            )
        # The value is not echoed: a key pasted into the wrong variable must not reach a message.
        if not is_valid or not _is_plain_ascii(self.url) or parts.query or parts.fragment or "@" in parts.netloc:
            raise BadInput(
                "MIRROR_BASE_URL must look like https://host/v1 or http://127.0.0.1:11434/v1, "
                "with no user, password or query"
            )
        if self._named and self._named is not self.provider:
            raise BadInput(
                f"the provider is {self._named.name}, but MIRROR_BASE_URL is an address of {self.provider.name}",
                "unset one of them; `config` shows where each comes from",
            )
        self.encrypted = parts.scheme == "https"
        self.on_loopback = is_loopback(self.host)
        self.is_hosted = providers.hosting(self.host) is not None
        self.is_xai = self.provider is providers.XAI

    @property
    def chosen_format(self) -> str | None:
        return self._settings.choice("MIRROR_FORMAT", FORMATS)

    @property
    def wants_tools(self) -> bool:
        """Whether to use native tool calls for work other than driving the robot."""
        if self.chosen_format:
            return self.chosen_format == TOOLS
        return bool(self.provider.hosts) or self._settings.model_has_tools

    @property
    def json_format(self) -> str:
        """How a request asks for one JSON object."""
        chosen = self.chosen_format
        return chosen if chosen and chosen != TOOLS else self.provider.json_format

    @property
    def schemaless_format(self) -> Json:
        """The request keys that ask for JSON of any shape. Empty if the server has no such mode."""
        wanted = self.json_format == "json" or (self.json_format == "schema" and self.provider.takes_json_object)
        return {"response_format": {"type": "json_object"}} if wanted else {}

    def api(self, with_tools: bool) -> str:
        usual = self.provider.api if with_tools else providers.CHAT
        return self._settings.choice("MIRROR_API", providers.APIS) or usual

    @property
    def model_source(self) -> str:
        """Identifies the server, route and model. Opaque reasoning is sent back only to the source that wrote it."""
        return f"{self.url} {self.api(with_tools=True)} {self._settings.model}"

    @property
    def output_cap_name(self) -> str:
        return self._settings.choice("MIRROR_CAP_NAME", providers.CAP_NAMES) or self.provider.cap_name

    @property
    def key_variable(self) -> str:
        """The name of the variable for this server's key.

        A provider's own key goes only to that provider or to loopback.
        """
        usual = self.provider.key_variable
        if self.on_loopback and not self._named:
            usual = providers.XAI.key_variable
        if self._named and self.is_hosted:  # MIRROR_API_KEY may have been exported for quite another server
            any_key = self._settings.get(ANY_KEY)
            may_be_ours = any_key and not any_key.startswith(providers.prefixes_of_others(self._named))
            return ANY_KEY if may_be_ours and not self._settings.get(usual) else usual
        may_use_it = usual and (self.is_hosted or (self.on_loopback and self._settings.get(usual)))
        return usual if may_use_it and not self._settings.get(ANY_KEY) else ANY_KEY

    def key(self) -> str | None:
        is_local_model = self._settings.source_of("MIRROR_BASE_URL") == FROM_LOCAL
        key = None if is_local_model else self._settings.get(self.key_variable)
        if key is None:
            if self.is_hosted:
                raise self._no_key()
            return None
        if not _is_plain_ascii(key):
            raise BadInput(f"{self.key_variable} has a space or an invisible character in it; paste it again")
        if not (self.encrypted or self.on_loopback):
            raise BadInput(
                f"{self.key_variable} is not sent to {self.host} over plain HTTP; "
                "use https in MIRROR_BASE_URL, or unset the key"
            )
        return key

    def _no_key(self) -> BadInput:
        program = "mirror-bot" if toplevel.IS_INSTALLED else "python3 mirror.py"
        others = [each for each in providers.PROVIDERS if each.url and each is not self.provider]
        if keyed := next((each for each in others if self._settings.get(each.key_variable)), None):
            elsewhere = f"To use your {keyed.key_variable}: {program} config set provider {keyed.name.lower()}"
        else:
            names = "|".join(each.name.lower() for each in others)
            elsewhere = f"For another provider: {program} config set provider {names}"
        error = BadInput(f"{self.key_variable} is not set", f"export it to use {self.provider.name}")
        error.other_ways = (elsewhere, f'With no key, on a small model on this machine: {program} local do "TEXT"')
        return error
