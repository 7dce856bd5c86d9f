"""`flow save`: the calls that items carried out become a flow."""

import re
from collections.abc import Mapping
from typing import Any

from . import secret_fields, template
from .flow import Flow, is_a_parameter, is_for_the_browser
from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput, GateClosed
from mirrorbot.lib.web_address import origin_of
from mirrorbot.plugin import commands
from mirrorbot.plugin.context import Context
from mirrorbot.store.records import Item

# These commands refer to one past moment, so repeating them would mean nothing.
_NOT_REPEATABLE = r"more|file\.restore|browser\.tabs|review\.\w+"
ITEMS_SEARCHED = 20


def from_items(s: Context, name: str, ids: list[str], parameters: dict[str, str], secret: list[str]) -> Flow:
    items = [_approved(s, id) for id in ids] or [_latest(s)]
    done = [pair for item in items for pair in _done(item)]
    calls = _with_origins(done)
    if not calls:
        raise BadInput("no call was carried out there that a flow could repeat; `log` lists the items")
    passwords = [command["text"] for command, facts in done if facts.get("is_password")]
    calls, secrets = secret_fields.taken_out(calls, secret, known=passwords)
    for parameter, value in parameters.items():
        if not is_a_parameter(parameter) or not value:
            raise BadInput(f"--param needs a value, and a name other than cmd and why, not {brief(parameter)}")
        if (twin := next(other for other in parameters if parameters[other] == value)) != parameter:
            raise BadInput(
                f"--param {twin} and {parameter} have the same value, so they cannot be told apart; "
                "do the job with different values, or save one and add the other in the flow's file"
            )
        if any(parameter in template.names_in(call) for call in calls):
            raise BadInput(f"a call holds the text {{{{{parameter}}}}} already; give the parameter another name")
    calls = [template.with_parameters(call, parameters) for call in calls]
    if unused := [name for name in parameters if not any(name in template.names_in(call) for call in calls)]:
        raise BadInput(f"--param {unused[0]}: its value appears in none of the calls, or only as a secret, role or nth")
    about = str(items[0].command.get("why") or "") if items[0].is_batch else ""
    return Flow(name, "" if any(value in about for value in secrets) else about, parameters, calls, [])


def _approved(s: Context, id: str) -> Item:
    found = s.history.find(id)
    if not (found and found.agent == s.agent.name and (item := s.history.complete(found)).results):
        raise GateClosed(f"{brief(id)} is not an item that was approved here", "`log` lists them")
    return item


def _latest(s: Context) -> Item:
    """Return the latest item that did more than talk, since a task's last item is often a lone `done`."""
    ids = [s.agent.last_ran, *(item.id for item in reversed(s.history.latest_items(s.agent.name, ITEMS_SEARCHED)))]
    for item in filter(None, map(s.history.item, ids)):
        if _done(item):
            return item
    raise GateClosed("nothing has been approved here that a flow could repeat")


def _done(item: Item) -> list[tuple[Json, Mapping[str, Any]]]:
    """Return each repeatable call that succeeded, with the facts of its result."""
    return [
        (call.command, result.facts)
        for call, result in zip(item.calls, item.results, strict=False)
        if result.outcome == "done"
        and call.kind not in commands.TALK
        and (call.layer == "tools" or not re.fullmatch(_NOT_REPEATABLE, call.name))
        and not call.record.get("new")
    ]


def _with_origins(done: list[tuple[Json, Mapping[str, Any]]]) -> list[Json]:
    """Add an `origin` to each browser call that ran on another origin than the opened one, as after a redirect."""
    calls, opened, current = [], "", ""
    for command, facts in done:
        if not is_for_the_browser(command):
            calls.append(command)
            continue
        if command["cmd"] == "browser.open":
            opened = origin_of(command["url"])
        elif not opened:
            raise BadInput(f"{command['cmd']} would have no page; also give the ID of the item that opened it, first")
        elif current not in ("", opened):
            command = {**command, "origin": command.get("origin", current)}
        calls.append(command)
        current = origin_of(facts.get("url", "")) or current
    return calls
