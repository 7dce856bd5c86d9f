"""What differs between servers, in one table. docs/providers.md gives the reasons."""

from typing import NamedTuple

OLD_CAP, NEW_CAP = CAP_NAMES = ("max_tokens", "max_completion_tokens")


class Provider(NamedTuple):
    name: str
    hosts: tuple[str, ...]
    """Each with its subdomains. `:PORT` stands for any host on that port."""
    reply_format: str = "schema"
    cap_name: str = OLD_CAP
    takes_json_object: bool = True
    narrow_schemas: bool = False
    """It takes only the subset of JSON Schema that `narrow_schema` writes."""
    pictures: tuple[str, ...] = ("png", "jpeg", "gif", "webp")
    """The kinds that its chat route takes, as `image_url` parts."""
    takes_pdf: bool = False
    """As a `file` part."""


XAI = Provider("xAI", ("x.ai",), "json", pictures=("png", "jpeg"))
AZURE = Provider(
    "Azure",
    ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
    "json",
    NEW_CAP,
    narrow_schemas=True,
)
PROVIDERS = (
    XAI,
    Provider("OpenAI", ("api.openai.com",), "json", NEW_CAP, narrow_schemas=True, takes_pdf=True),
    AZURE,
    Provider("Anthropic", ("api.anthropic.com",), takes_json_object=False, narrow_schemas=True),
    Provider("Gemini", ("generativelanguage.googleapis.com",), "json"),
    Provider("Groq", ("api.groq.com",), "json", NEW_CAP, narrow_schemas=True),
    Provider("DeepSeek", ("api.deepseek.com",), "json", pictures=()),
    Provider("OpenRouter", ("openrouter.ai",), "json", takes_pdf=True),
    Provider("LM Studio", (":1234",), takes_json_object=False),
)
ANY_OTHER = Provider("Ollama, llama.cpp, vLLM or any other", ())


def at(host: str, port: int | None) -> Provider:
    name = f".{host.rstrip('.')}"
    fitting = (each for each in PROVIDERS for known in each.hosts if name.endswith(f".{known}") or known == f":{port}")
    return next(fitting, ANY_OTHER)
