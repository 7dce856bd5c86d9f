"""What differs between servers, in one table. docs/providers.md gives the reasons."""

from typing import NamedTuple
from urllib.parse import urlsplit

OLD_CAP, NEW_CAP = CAP_NAMES = ("max_tokens", "max_completion_tokens")
CHAT, RESPONSES, MESSAGES = APIS = ("chat", "responses", "messages")
LARGE_CONTEXT, SMALL_CONTEXT = 400_000, 60_000  # characters of transcript


class Provider(NamedTuple):
    name: str
    """In lower case it is the value of MIRROR_PROVIDER, if it has a `url`."""
    hosts: tuple[str, ...] = ()
    """Its domains, which include their subdomains. Only a hosted provider has any."""
    url: str = ""
    key_variable: str = ""
    model: str = ""
    api: str = CHAT
    """The route for native tool calls."""
    json_format: str = "json"
    cap_name: str = OLD_CAP
    takes_json_object: bool = True
    narrow_schemas: bool = False
    """It takes only the subset of JSON Schema that `narrow_schema` writes."""
    pictures: tuple[str, ...] = ("png", "jpeg", "gif", "webp")
    takes_pdf: bool = False
    """Whether its chat route accepts a PDF as a `file` part."""
    port: int | None = None
    """The usual port of a server on the person's own machine, by which it is recognised."""
    context: int = LARGE_CONTEXT
    search_fee: float | None = None
    """Dollars for one use of its built-in web search, on top of the tokens. None if it has no such search."""


XAI = Provider(
    "xAI", ("x.ai",), "https://api.x.ai/v1", "XAI_API_KEY", "grok-4.3", RESPONSES,
    pictures=("png", "jpeg"), search_fee=0.005,
)  # fmt: skip
OPENAI = Provider(
    "OpenAI", ("api.openai.com",), "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-6.1-sol", RESPONSES,
    cap_name=NEW_CAP, narrow_schemas=True, takes_pdf=True, search_fee=0.01,
)  # fmt: skip
AZURE = Provider(
    "Azure", ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
    api=RESPONSES, cap_name=NEW_CAP, narrow_schemas=True,
)  # fmt: skip
ANTHROPIC = Provider(
    "Anthropic", ("api.anthropic.com",), "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "claude-sonnet-5-5",
    MESSAGES, "schema", takes_json_object=False, narrow_schemas=True,
)  # fmt: skip
GEMINI = Provider(
    "Gemini", ("generativelanguage.googleapis.com",), "https://generativelanguage.googleapis.com/v1beta/openai",
    "GEMINI_API_KEY", "gemini-flash-latest",
)  # fmt: skip
OPENROUTER = Provider(
    "OpenRouter", ("openrouter.ai",), "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "x-ai/grok-4.3",
    takes_pdf=True,
)  # fmt: skip
GROQ = Provider(
    "Groq", ("api.groq.com",), "https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b",
    cap_name=NEW_CAP, narrow_schemas=True,
)  # fmt: skip
DEEPSEEK = Provider(
    "DeepSeek", ("api.deepseek.com",), "https://api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek-flash", pictures=()
)
OLLAMA = Provider(
    "Ollama", url="http://127.0.0.1:11434/v1", model="qwen3", json_format="schema", port=11434, context=SMALL_CONTEXT
)
LM_STUDIO = Provider("LM Studio", json_format="schema", takes_json_object=False, port=1234, context=SMALL_CONTEXT)
PROVIDERS = (XAI, OPENAI, AZURE, ANTHROPIC, GEMINI, OPENROUTER, GROQ, DEEPSEEK, OLLAMA, LM_STUDIO)
ANY_OTHER = Provider("llama.cpp, vLLM or any other", json_format="schema")

NAMES = tuple(each.name.lower() for each in PROVIDERS if each.url)
KEY_VARIABLES = tuple(each.key_variable for each in PROVIDERS if each.key_variable)
REPORT_THEIR_COST = (XAI, OPENROUTER)
_KEY_PREFIXES = (
    (XAI, "xai-"),
    (OPENAI, "sk-proj-"),
    (ANTHROPIC, "sk-ant-"),
    (GEMINI, "AIza"),
    (OPENROUTER, "sk-or-"),
    (GROQ, "gsk_"),
)


def prefixes_of_others(provider: Provider) -> tuple[str, ...]:
    """Return how the keys of the other providers begin."""
    return tuple(prefix for owner, prefix in _KEY_PREFIXES if owner is not provider)


def belongs_to_another(model: str, provider: Provider) -> bool:
    """Whether a model's name shows that this hosted provider cannot have it."""
    makers = {"grok": XAI, "gpt": OPENAI, "claude": ANTHROPIC, "gemini": GEMINI}
    return bool(provider.key_variable) and makers.get(model.partition("-")[0], provider) is not provider


def named(name: str | None) -> Provider | None:
    return next((each for each in PROVIDERS if each.url and each.name.lower() == (name or "").lower()), None)


def hosting(host: str) -> Provider | None:
    name = f".{host.rstrip('.')}"
    return next((each for each in PROVIDERS for known in each.hosts if name.endswith(f".{known}")), None)


def choose(name: str | None, url: str | None) -> Provider:
    """Return the provider that MIRROR_PROVIDER and MIRROR_BASE_URL mean. `Endpoint` reports a bad value later."""
    if not url:
        return named(name) or XAI
    try:
        host, port = urlsplit(url).hostname or "", urlsplit(url).port
    except ValueError:
        return ANY_OTHER
    by_port = next((each for each in PROVIDERS if port and each.port == port), ANY_OTHER)
    return hosting(host) or named(name) or by_port
