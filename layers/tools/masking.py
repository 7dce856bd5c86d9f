"""Show a config entry on one line, and mask whatever looks like a secret."""

import re
import shlex

from .expanding import Server
from mirrorbot.data.text import escape

MASK = "***"
_SECRET_NAME = r"(?i)(?:^|[\W_])(?:api_?key|key|token|secret|password|passwd|pwd|pass|pat|authorization|cookie)$"
_PASSWORD_IN_AN_ADDRESS = r"(://[^/?#:@\s]*:)[^/?#\s]+(?=@)"  # never matches the host, which must stay visible
_NAMED_VALUE = r"""(?<![\w.-])([\w.-]+)(=|: *|": *")((?:Bearer |Basic )?[^\s&;"]+)"""


def one_line(server: Server) -> str:
    """Return the entry as it is written, so that no variable's value is ever shown."""
    entry = server.written
    if entry.url:
        headers = "".join(f"   {name}: {_value(name, value)}" for name, value in entry.headers)
        return escape(_masked_within(entry.url) + headers)
    env = [f"{name}={_quoted(_value(name, value))}" for name, value in entry.env.items()]
    flags = ["", *(word if word.startswith("-") and "=" not in word else "" for word in entry.command)]
    words = [
        _masked_within(word) if word.startswith("-") else _value(flag, word)
        for flag, word in zip(flags, entry.command, strict=False)
    ]
    return escape(f"{' '.join([*env, *map(_quoted, words)])}   (in {entry.cwd if '$' in entry.cwd else server.folder})")


def _masked_within(text: str) -> str:
    """Mask a password in an address, and values after secret names, as in `--token=...` and `Password=...;`."""

    def named(found: re.Match[str]) -> str:
        return f"{found[1]}{found[2]}{_value(found[1], found[3])}"

    return re.sub(_NAMED_VALUE, named, without_passwords(text))


def without_passwords(text: str) -> str:
    return re.sub(_PASSWORD_IN_AN_ADDRESS, lambda found: found[1] + _masked(found[0][len(found[1]) :]), text)


def _value(name: str, value: str) -> str:
    is_secret = re.search(_SECRET_NAME, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))
    return _masked(value) if is_secret else _masked_within(value)


def _masked(value: str) -> str:
    """Return the mask, unless the value is only a reference to a variable."""
    return value if re.fullmatch(r"(?:Bearer |Basic )?\$(?:\{[\w:]+\}|[A-Z_][A-Z0-9_]*)", value) else MASK


def _quoted(word: str) -> str:
    return word if word == MASK else shlex.quote(word)
