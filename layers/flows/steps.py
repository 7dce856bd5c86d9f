"""What both kinds of recording become: browser calls, with each typed value a parameter."""

import re
import unicodedata
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from . import flow, secret_fields, template
from .flow import Flow
from .secret_fields import FIELD
from mirrorbot import Json
from mirrorbot.data.text import brief, did_you_mean
from mirrorbot.lib.errors import BadInput, Refused
from mirrorbot.lib.tables import key_of
from mirrorbot.lib.web_address import WebAddress, origin_of

SHORTEST_IN_A_TITLE = 2  # characters of a typed value, for it to be looked for in a page's title
APOSTROPHES = "'’"


class Locator(NamedTuple):
    """An element, as the recording describes it."""

    role: str
    name: str
    selectors: list[list[str]]
    field: str = ""
    """What to call a value that is typed into it, if it has no name."""
    origin: str = ""
    """Empty if it is the page's origin."""
    in_frame: bool = False
    is_password: bool = False


class ImportOptions(NamedTuple):
    """The flags of `flow import`."""

    parameters: list[str]
    """Boxes that are to differ by row, and fields that are not secret though they seem so."""
    secrets: list[str]
    accepts_dialogs: bool


class Steps:
    def __init__(self) -> None:
        self.calls: list[Json] = []
        self.left_out: list[str] = []
        self.viewport: list[int] = []
        self._opened = self._origin = ""

    @property
    def last(self) -> Json:
        return self.calls[-1] if self.calls else {"cmd": ""}

    def open(self, url: str, step: str) -> None:
        try:
            self._opened = self._origin = WebAddress.of(url).origin
        except Refused:
            shown = re.sub(r"//[^/]*@", "//...@", url).partition("?")[0]  # a login or a query may hold a password
            self.leave_out(step, f"{brief(shown)} is not a plain http or https address")
            return
        if self.last.get("url") == url:
            self.calls.pop()
        call: Json = {"cmd": "browser.open", "url": url}
        if self.viewport:
            call["viewport"] = self.viewport
        self.calls.append(call)

    def add(self, verb: str, locator: Locator | None = None, **arguments: object) -> None:
        if not self._opened:
            raise BadInput("the recording acts before it opens an http or https address; record it from the start")
        call: Json = {"cmd": f"browser.{verb}"}
        if locator:
            call["target"] = {"role": locator.role, "name": locator.name}
        call.update(arguments)
        if (origin := (locator and locator.origin) or self._origin) != self._opened:
            call["origin"] = origin
        if locator:
            call["selectors"] = locator.selectors
            if locator.in_frame:
                call["in_frame"] = True
        self.calls.append(call)

    def fill(self, locator: Locator, value: str, is_a_list: bool = False) -> None:
        """Add a call that fills a field. It replaces the click, keys and partial values that led up to it."""
        self._pop_editing_keys()
        while self.is_on(locator):
            self.calls.pop()
            keys = self._pop_editing_keys()
            # Keys that follow typing may spell a password. Any others before the click went to another element.
            if not self.is_on(locator) and self.last["cmd"] != "browser.type":
                self.calls += keys
                break
        about = {FIELD: {"name": locator.name or locator.field, "is_password": locator.is_password}}
        self.add("select" if is_a_list else "type", locator, **{"option" if is_a_list else "text": value}, **about)

    def _pop_editing_keys(self) -> list[Json]:
        keys: list[Json] = []
        while _is_editing(self.last):
            keys.insert(0, self.calls.pop())
        return keys

    def upload(self, locator: Locator, value: str) -> None:
        """Add an upload. A browser records only the file's name, which becomes the default path."""
        while self.is_on(locator):
            self.calls.pop()
        about = {FIELD: {"name": locator.name or locator.field or "file"}}
        self.add("upload", locator, path=value.rpartition("\\")[2], **about)

    def is_on(self, locator: Locator) -> bool:
        """Return whether the last call targets this element and stays on the page."""
        theirs, name = self.last.get("selectors"), self.last.get("target", {}).get("name")
        is_same = (
            theirs is not None
            and name == locator.name
            and (theirs == locator.selectors or any(each in theirs for each in locator.selectors))
        )
        return is_same and "leads_to" not in self.last

    def leads_to(self, url: str, title: str) -> None:
        """Note where the last call led. The query is left out: it differs with the values, and may hold a password."""
        if origin := origin_of(url):
            self.last["leads_to"], self._origin = {"url": origin + urlsplit(url).path, "title": title}, origin

    def leave_out(self, step: str, why: str) -> None:
        self.left_out.append(f"{step}: {why}")

    def as_flow(self, name: str, about: str, options: ImportOptions) -> Flow:
        if not self.calls:
            raise BadInput("; ".join(["nothing in it can be replayed", *self.left_out[:3]]))
        calls = [_as_yes_or_no(call, options.parameters) for call in self.calls]
        fields = {key_of(call[FIELD]["name"]) for call in calls if FIELD in call}
        if unknown := [name for name in options.parameters if key_of(name) not in fields]:
            names = fields | {key_of(call["target"]["name"]) for call in calls if "target" in call}
            raise BadInput(f"--param: no field or box {brief(unknown[0])} is in it{did_you_mean(unknown[0], names)}")
        calls, secrets = secret_fields.taken_out(calls, options.secrets, but_not=options.parameters)
        parameters: dict[str, str] = {}
        for call in calls:
            field, key = call.pop(FIELD, None), next((each for each in ("text", "path") if each in call), "option")
            if field and "secret" not in call:
                default = "" if secret_fields.is_masked(call[key]) else call[key]
                call[key] = f"{{{{{_parameter(parameters, field['name'], default)}}}}}"
            _parameterise_echoes(call, parameters, secrets)
            if options.accepts_dialogs and call["cmd"] in ("browser.click", "browser.press"):
                call["accept"] = True
        return Flow(name, about, parameters, calls, self.left_out)


def _as_yes_or_no(call: Json, boxes: list[str]) -> Json:
    """Turn a click on one of `boxes` into typing yes or no. Chrome's Recorder does not say what is a checkbox."""
    if "mouse" in call or not any(flow.clicks(call, name) for name in boxes):
        return call
    kept = {key: value for key, value in call.items() if key != "checked"}
    text, name = "yes" if call.get("checked", True) else "no", call["target"]["name"]
    target = {"role": call["target"]["role"] or "checkbox", "name": name}
    return {**kept, "cmd": "browser.type", "target": target, "text": text, FIELD: {"name": name}}


def _is_editing(call: Json) -> bool:
    key = call.get("key", "")
    last = key.rpartition("+")[2] or key
    return bool(key) and (len(last) == 1 or last in ("Backspace", "Delete", "Home", "End") or last.startswith("Arrow"))


def _parameter(parameters: dict[str, str], label: str, value: str) -> str:
    """Add a parameter that is named after the label, and return its name. An equal label and value share one."""
    stem = flow.name_from(label) or "field"
    names = (stem, *(f"{stem}_{number}" for number in range(2, len(parameters) + 4)))
    name = next(each for each in names if flow.is_a_parameter(each) and parameters.get(each, value) == value)
    parameters[name] = value
    return name


def _parameterise_echoes(call: Json, parameters: dict[str, str], secrets: list[str]) -> None:
    """Put parameters where typed values reappear: in a clicked suggestion, or in the next page's title and address.

    A part of the address that respells a value becomes `*`, since each site has its own rules for that. An expected
    page that holds a secret is dropped.
    """
    typed = {name: value for name, value in parameters.items() if len(value) >= SHORTEST_IN_A_TITLE}
    target = call.get("target", {})
    if (
        call["cmd"] in ("browser.click", "browser.read")
        and target["role"] != "button"
        and target["name"] in typed.values()
    ):
        target["name"] = template.with_parameters(target, typed)["name"]
    if "leads_to" in call:
        expected = call["leads_to"] = template.with_parameters(call["leads_to"], typed)
        path = urlsplit(expected["url"]).path
        if any(value in text for value in secrets for text in (expected["title"], path)):
            del call["leads_to"]
            return
        slugs = [_slug(value) for value in typed.values() if key_of(value)]
        parts = ["*" if any(slug in _slug(unquote(part)) for slug in slugs) else part for part in path.split("/")]
        expected["url"] = expected["url"].removesuffix(path) + "/".join(parts)


def _slug(text: str) -> str:
    """Return the words as an address would spell them, each between underscores: `Zoë's Bar` gives `_zoes_bar_`."""
    letters = (char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    return f"_{key_of(''.join(char for char in letters if char not in APOSTROPHES))}_"
