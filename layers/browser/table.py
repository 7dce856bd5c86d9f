"""The browser's commands: their lines in the prompt and their arguments."""

from dataclasses import replace

from . import previews, probing, running, setup
from mirrorbot import Json
from mirrorbot.lib.settings import Settings
from mirrorbot.plugin.command_schemas import closed_object
from mirrorbot.plugin.commands import Command, Table, Usage


def rows() -> dict[str, Usage]:
    text, text_or_empty = {"type": "string", "minLength": 1}, {"type": "string"}
    target = closed_object({"role": text_or_empty, "name": text_or_empty, "nth": {"type": "integer", "minimum": 1}})
    target["required"].remove("nth")
    where, number = {"origin": text}, {"type": "integer", "minimum": 1}
    direction = {"type": "string", "enum": ["down", "up", "top", "bottom"]}
    asking = {**where, "accept": {"type": "boolean"}, "reply": text_or_empty}
    return {
        "browser.open": Usage(
            "page", {"url": text}, {"new_tab": {"type": "boolean"}},
            '"url":"https://..."', 'opens a page, and gives you its outline; "new_tab":true keeps the last one open',
        ),
        "browser.read": Usage(
            "read", {}, {"target": target, **where},
            "", 'gives you the whole outline; with a "target", it first waits for that to appear',
        ),
        "browser.click": Usage(
            "click", {"target": target}, {**asking, "mouse": {"type": "string", "enum": ["double", "hover"]}},
            '"target":{"role":"button","name":"Send"}', 'clicks it; with "mouse":"double" twice, and with '
            '"mouse":"hover" it only points at it',
        ),
        "browser.type": Usage(
            "field", {"target": target, "text": text_or_empty}, where,
            '"target":{"role":"textbox","name":"Email"},"text":"..."', 'replaces what the field holds',
        ),
        "browser.select": Usage(
            "choice", {"target": target, "option": text_or_empty}, asking,
            '"target":{"role":"combobox","name":"Size"},"option":"Large"', 'picks one of its listed options; '
            "in a list that takes several, each further call adds one",
        ),
        "browser.press": Usage(
            "key", {"key": text}, asking,
            '"key":"Enter"', 'presses a key, such as Tab, Escape, ArrowDown or Control+a',
        ),
        "browser.back": Usage("", {}, {}, "", "goes back a page, or closes a popup"),
        "browser.scroll": Usage(
            "", {}, {"direction": direction, "target": target, **where},
            '"direction":"down"', 'scrolls the page, or the part that a "target" is in, as for a list that loads more',
        ),
        "browser.tabs": Usage("", {}, {}, "", "lists the open tabs"),
        "browser.tab": Usage("", {"number": number}, where, '"number":1', "goes to that tab"),
        "browser.screenshot": Usage("screenshot", {}, {}, "", "shows you what is in the window"),
        "browser.upload": Usage(
            "upload", {"target": target, "path": text}, where,
            '"target":{"role":"button","name":"Photo"},"path":"a.png"', 'gives a file of the folder to that file field '
            "or button; where it takes several, each further call adds one",
        ),
        "browser.download": Usage(
            "download", {"target": target, "path": text}, asking,
            '"target":{"role":"link","name":"Invoice"},"path":"a.pdf"', 'clicks it, and saves what comes as a new file',
        ),
        "browser.handoff": Usage(
            "", {"text": text}, {},
            '"text":"Please log in."', 'gives the person the browser until they are done',
        ),
    }  # fmt: skip


def _for_flows(name: str) -> Json:
    """Return the arguments that only flows use. The model is not offered them, as it has no selectors or secrets."""
    text = {"type": "string"}
    finding = {
        "selectors": {"type": "array", "items": {"type": "array", "items": text, "minItems": 1}},
        "in_frame": {"type": "boolean"},
    }
    arriving = {"leads_to": closed_object({"url": text, "title": text})}
    sending = {"ignore_alerts": {"type": "boolean"}}
    pixels = {"type": "integer", "minimum": 1, "maximum": 10_000}
    size = {"type": "array", "items": pixels, "minItems": 2, "maxItems": 2}
    arguments: dict[str, Json] = {
        "browser.open": {"viewport": size, "afresh": {"type": "boolean"}},
        "browser.read": {**finding, **arriving},
        "browser.click": {**finding, **arriving, **sending, "checked": {"type": "boolean"}},
        "browser.type": {**finding, **arriving, "secret": {"type": "string", "minLength": 1}},
        "browser.select": {**finding, **arriving},
        "browser.upload": {**finding, **arriving},
        "browser.press": {**arriving, **sending},
    }
    return arguments.get(name, {} if "origin" in rows()[name].optional else {"origin": text})


def offered(settings: Settings, has_files: bool) -> Table:
    setup.read(settings)  # report a missing browser before a model call is paid for
    return {
        name: row.as_command(name, replace(ANY_COMMAND, unlisted=_for_flows(name)))
        for name, row in rows().items()
        if has_files or "path" not in row.required
    }


def instructions(is_lasting: bool) -> str:
    closing = "" if is_lasting else " The browser closes after each approval, so begin every batch with browser.open."
    return (
        'A target is a role and a name exactly as the outline gives them, with "nth" where it gives one. '
        "Each call counts again, so remove things from the last to the first. "
        'For one in a frame or on a page of another site, add that site as "origin". '
        'If a page asks a question, it is told no, unless the call has "accept":true, or a "reply" to type. '
        f"Never ask for a password: use browser.handoff.{closing}"
    )


ANY_COMMAND = Command("", preview=previews.preview, recheck=previews.recheck, run=running.run, probe=probing.probe)
