"""What both kinds of recording become: browser calls, with each typed value a parameter."""

from typing import NamedTuple
from urllib.parse import urlsplit

from . import flow, secret_fields, template
from .flow import Flow
from .secret_fields import FIELD
from mirrorbot import Json
from mirrorbot.data.text import brief, did_you_mean
from mirrorbot.lib.errors import BadInput, Refused
from mirrorbot.lib.tables import key_of
from mirrorbot.lib.web_address import WebAddress, origin_of

SHORTEST_IN_A_TITLE = 2  # characters of a typed value, for it to be looked for in a page's title


class Spot(NamedTuple):
    """An element, as the recording describes it."""

    role: str
    name: str
    selectors: list[list[str]]
    field: str = ""
    """What to call a value that is typed into it, if it has no name."""
    origin: str = ""
    """If it is not that of the page."""
    in_frame: bool = False
    is_password: bool = False


class Wishes(NamedTuple):
    """The flags of `flow import`."""

    parameters: list[str]
    """Boxes that are to differ by row, and fields that are no secret though they seem so."""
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
            return self.leave_out(step, f"{brief(url.partition('?')[0])} is no plain http or https address")
        if self.last.get("url") == url:
            self.calls.pop()
        return self.calls.append(
            {"cmd": "browser.open", "url": url, **({"viewport": self.viewport} if self.viewport else {})}
        )

    def add(self, verb: str, spot: Spot | None = None, **arguments: object) -> None:
        if not self._opened:
            raise BadInput("the recording acts before it opens an http or https address; record it from the start")
        call: Json = {"cmd": f"browser.{verb}", **({"target": {"role": spot.role, "name": spot.name}} if spot else {})}
        call.update(arguments)
        if (origin := (spot and spot.origin) or self._origin) != self._opened:
            call["origin"] = origin
        if spot:
            call.update(selectors=spot.selectors, **({"in_frame": True} if spot.in_frame else {}))
        self.calls.append(call)

    def fill(self, spot: Spot, value: str, is_a_list: bool = False) -> None:
        """It takes the place of what only led up to it: a click into the field, keys, and the value so far."""
        while self.is_on(spot) or _is_editing(self.last):
            self.calls.pop()
        about = {FIELD: {"name": spot.name or spot.field, "is_password": spot.is_password}}
        self.add("select" if is_a_list else "type", spot, **{"option" if is_a_list else "text": value}, **about)

    def upload(self, spot: Spot, value: str) -> None:
        """A browser gives away only the file's name, which becomes the default of a path."""
        while self.is_on(spot):
            self.calls.pop()
        self.add("upload", spot, path=value.rpartition("\\")[2], **{FIELD: {"name": spot.name or spot.field or "file"}})

    def is_on(self, spot: Spot) -> bool:
        """Whether the last call is, and stays on the page."""
        theirs, name = self.last.get("selectors"), self.last.get("target", {}).get("name")
        is_same = (
            theirs is not None
            and name == spot.name
            and (theirs == spot.selectors or any(each in theirs for each in spot.selectors))
        )
        return is_same and "leads_to" not in self.last

    def leads_to(self, url: str, title: str) -> None:
        """The query is left out: it differs with the values, and may hold a password."""
        if origin := origin_of(url):
            self.last["leads_to"], self._origin = {"url": origin + urlsplit(url).path, "title": title}, origin

    def leave_out(self, step: str, why: str) -> None:
        self.left_out.append(f"{step}: {why}")

    def as_flow(self, name: str, about: str, wishes: Wishes) -> Flow:
        if not self.calls:
            raise BadInput("; ".join(["nothing in it can be replayed", *self.left_out[:3]]))
        calls = [_as_yes_or_no(call, wishes.parameters) for call in self.calls]
        fields = {key_of(call[FIELD]["name"]) for call in calls if FIELD in call}
        if unknown := [name for name in wishes.parameters if key_of(name) not in fields]:
            guess = did_you_mean(
                unknown[0], fields | {key_of(call["target"]["name"]) for call in calls if "target" in call}
            )
            raise BadInput(f"--param: no field or box {brief(unknown[0])} is in it{guess}")
        calls, secrets = secret_fields.taken_out(calls, wishes.secrets, but_not=wishes.parameters)
        parameters: dict[str, str] = {}
        for call in calls:
            field, key = call.pop(FIELD, None), next((each for each in ("text", "path") if each in call), "option")
            if field and "secret" not in call:
                default = "" if secret_fields.is_masked(call[key]) else call[key]
                call[key] = f"{{{{{_parameter(parameters, field['name'], default)}}}}}"
            _follow_the_values(call, parameters, secrets)
            if wishes.accepts_dialogs and call["cmd"] in ("browser.click", "browser.press"):
                call["accept"] = True
        return Flow(name, about, parameters, calls, self.left_out)


def _as_yes_or_no(call: Json, boxes: list[str]) -> Json:
    """`browser.type` sets a box by those words. Chrome's Recorder does not say which clicks were on boxes."""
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
    stem = flow.name_from(label) or "field"
    names = (stem, *(f"{stem}_{number}" for number in range(2, len(parameters) + 4)))
    name = next(each for each in names if flow.is_a_parameter(each) and parameters.get(each, value) == value)
    parameters[name] = value
    return name


def _follow_the_values(call: Json, parameters: dict[str, str], secrets: list[str]) -> None:
    """What was typed comes back: as the suggestion that is then clicked, or in the next page's title and address."""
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
        if any(value in text for value in secrets for text in (expected["title"], urlsplit(expected["url"]).path)):
            del call["leads_to"]
