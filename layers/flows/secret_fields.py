"""Keep what was typed into a password field out of a flow. The call gets the name of a variable in its place."""

import re
import unicodedata
from collections.abc import Sequence
from urllib.parse import unquote_plus

from .flow import is_for_the_browser
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.tables import key_of

FIELD = "field"  # a key of an imported call while it is being made: the field's name, and whether it is masked
SHORTEST_SOUGHT = 4  # characters, for looking for a secret inside other text
# Chrome's Recorder keeps a password in plain text, and does not say that it is one.
_WORDS = (
    r"pass(word|wd|code|phrase|wort)|(?<![a-z])(pass|pwd?|pin|otp|cv[cv]|secret|token|senha)(?![a-z])"
    r"|api.?key|kennwort|contraseña|mot.de.passe|wachtwoord|пароль|密码|パスワード"
)


def is_masked(value: str) -> bool:
    return bool(re.fullmatch(r"[*•]+", value))


def taken_out(
    calls: list[Json], also: Sequence[str], but_not: Sequence[str] = (), known: Sequence[str] = ()
) -> tuple[list[Json], list[str]]:
    """Replace typed secrets with variables. Returns the calls, and the values that were taken out.

    `also` names further fields that are secret, and `but_not` names fields that only seem so. `known` has
    the values that the browser has typed into password fields.
    """
    typed = [call for call in calls if call["cmd"] == "browser.type" and is_for_the_browser(call)]
    typed = [call for call in typed if "secret" not in call and _name_of(call) not in map(key_of, but_not)]
    if unknown := set(map(key_of, also)) - {_name_of(call) for call in typed}:
        raise BadInput(f"--secret: nothing is typed into a field {brief(min(unknown))}")
    variables: dict[str, str] = {}
    made = []
    hidden = {call["text"] for call in typed if _is_secret(call) or _name_of(call) in map(key_of, also)}
    hidden = {*hidden, *known} - {""}
    for call in calls:
        if call in typed and call["text"] in hidden:
            # One password that is typed twice is one variable. Stars do not say whether it is the same.
            identity = _name_of(call) if is_masked(call["text"]) else call["text"]
            variable = variables.setdefault(identity, _variable_for(_name_of(call), list(variables.values())))
            call = {**call, "text": "", "secret": variable}
        elif _is_named_by_a_secret(call, [field for field in typed if field["text"] in hidden]):
            call = {**call, "target": {**call["target"], "name": ""}}
        made.append(call)
    plain = [value for value in hidden if not is_masked(value) and len(value) >= SHORTEST_SOUGHT]
    for call in made:
        if any(value in unquote_plus(str(call.get("url", ""))).partition("?")[2] for value in plain):
            raise BadInput("an address that is opened holds a password, which is never saved; take that step out")
    return made, plain


def _is_named_by_a_secret(call: Json, fields: list[Json]) -> bool:
    """Return whether the target's name gives away a secret.

    The Recorder names a click on a field that has no label by the start of the field's value.
    """
    if not is_for_the_browser(call):  # another command's `target` can be anything
        return False
    name, selectors = call.get("target", {}).get("name", ""), call.get("selectors", [])
    start = name.removesuffix("…")
    return bool(start and selectors) and any(
        field["text"].startswith(start)
        and (name != start or name == field["text"] or any(each in selectors for each in field.get("selectors", ())))
        for field in fields
    )


def _name_of(call: Json) -> str:
    return key_of(call.get(FIELD, {}).get("name") or call["target"]["name"])


def _is_secret(call: Json) -> bool:
    clues = [call["target"]["name"], *(chain[-1].split()[-1] for chain in call.get("selectors", ()))]
    is_known = call.get(FIELD, {}).get("is_password") or is_masked(call["text"])
    words = " ".join(clues)
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", words)  # as in `loginPass`
    return bool(is_known or re.search(_WORDS, f"{words} {parted}".lower()))


def _variable_for(name: str, taken: list[str]) -> str:
    """Return an unused name for the secret, which a shell can set as a variable."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().strip("_").upper() or "PASSWORD"
    return next(each for each in (plain, *(f"{plain}_{n}" for n in range(2, len(taken) + 3))) if each not in taken)
