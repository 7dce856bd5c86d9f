"""The verb `doctor`: check what a job needs, and say how to fix what is missing. Only `--call` costs anything."""

from collections.abc import Iterator
from typing import Any

from mirrorbot.data.text import clip, counted, did_you_mean, escape, first_few
from mirrorbot.lib.errors import Failed, MirrorError, Refused
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json
from mirrorbot.model import budget, listing, prices, spending
from mirrorbot.model.api_errors import ApiError
from mirrorbot.model.client import Client
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.model.model_calls import ModelCalls
from mirrorbot.model.replies import Reply
from mirrorbot.model.wire.codec import Conversation
from mirrorbot.plugin import command_schemas, hooks
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.verbs import Finding

TAG = "doctor"
MOST_NAMED = 8  # of the server's models


def doctor(bot: Any, call: bool) -> Json:
    findings = [*_of_the_settings(bot), *_of_the_server(bot.settings, call)]
    if call and not any(each.is_a_problem for each in findings):
        findings.append(_of_a_call(bot))
    findings += bot.read(lambda s: list(_of_the_layers(s)))
    width = max(len(each.name) for each in findings)
    lines = []
    for each in findings:
        lines.append(f"{_label_of(each):7}  {each.name:{width}}  {escape(each.text)}")
        lines += [f"{'':{width + 11}}{escape(line)}" for line in each.remedy.splitlines()]
    checks = [{**each._asdict(), "is_a_problem": each.is_a_problem} for each in findings]
    if count := sum(each.is_a_problem for each in findings):
        error = Failed(f"{counted(count, 'problem')} found")
        error.report, error.keys = "\n".join(lines), {"checks": checks}
        raise error
    return {"checks": checks, "result": "\n".join(lines), "next_step": "" if call else "doctor --call   (a paid call)"}


def _label_of(finding: Finding) -> str:
    if finding.is_a_problem:
        return "PROBLEM"
    return "note" if finding.remedy else "ok"


def _problem(name: str, error: MirrorError) -> Finding:
    cause, remedy = error.cause, error.remedy.words
    if not remedy:  # some errors have their advice at the end of the cause
        cause, _, remedy = str(error).rpartition("; ")
    if not cause:
        cause, remedy = remedy, "correct that"
    return Finding(name, cause, "\n".join([remedy, *error.other_ways]))


def _of_the_layers(s: Context) -> Iterator[Finding]:
    for layer in hooks.having(s.layers, "checkup"):
        try:
            yield from layer.ask("checkup", s) or ()
        except MirrorError as error:
            yield _problem(layer.name, error)


def _of_the_settings(bot: Any) -> Iterator[Finding]:
    for warning in bot.unread_settings().values():
        yield Finding("settings", warning, "correct it, or unset it", is_needed=False)


def _of_the_server(settings: Settings, will_call: bool) -> Iterator[Finding]:
    step = "settings" if settings.problem else "provider"
    try:
        if settings.problem:
            raise settings.problem
        endpoint = Endpoint(settings)
        form = (
            f"native tool calls over {endpoint.api(True)}" if endpoint.wants_tools else f"JSON ({endpoint.json_format})"
        )
        yield Finding(step, f"{endpoint.url}, with {form}")
        step = "key"
        has_a_key = endpoint.key() is not None
        step = "settings"
        client = Client(settings)
        if limit := budget.Budget.of(settings):
            spending.require_a_price(limit, client, settings.model)
        step = "server"
        names = _models(client)
    except MirrorError as error:
        yield _problem("key" if isinstance(error, ApiError) and error.kind in ("key", "credit") else step, error)
        return
    yield Finding("key", f"{endpoint.key_variable} is set" if has_a_key else "none is set, and none was asked for")
    # An alias or a deployment may work without being listed, so a call has the last word.
    finding = _of_the_model(settings.model, names)
    yield finding._replace(is_needed=False) if will_call else finding


def _models(client: Client) -> list[str]:
    """Return the names of the server's models.

    This tests the key for free, since most servers need one for the list.
    """
    try:
        client.get("/models")
    except ApiError as error:
        if error.kind not in ("path", "model"):  # not every server has a list
            raise
    return list(listing.by_name(listing.entries(client)))


def _of_the_model(model: str, listed: list[str]) -> Finding:
    if not listed:
        return Finding("model", f"{model}; the server lists none", "`doctor --call` tries it", is_needed=False)
    if prices.plain_name(model) in listed:
        return Finding("model", f"{model}, which the server lists")
    some = ", ".join(first_few(listed, MOST_NAMED))
    text = f"the server does not list {model}{did_you_mean(model, listed)}"
    return Finding("model", text, f"`doctor --call` tries it; `config set model NAME` chooses one of {clip(some, 400)}")


def _of_a_call(bot: Any) -> Finding:
    try:
        calls: ModelCalls = bot.plain_calls()
        calls.check_limits(TAG)
        reply = _try_a_tool(calls) if calls.client.endpoint.wants_tools else _try_words(calls)
    except MirrorError as error:
        return _problem("call", error)
    totals = budget.together([{**reply.usage, "incomplete": []}])
    text = f"the model answered: {budget.in_words(totals, 'total')} tokens, cost {budget.in_words(totals, 'usd')}"
    advice = "set MIRROR_PRICES to see costs in money" if totals["usd"] is None else ""
    return Finding("call", text, advice, is_needed=False)


def _try_words(calls: ModelCalls) -> Reply:
    request = calls.request([{"role": "user", "content": "Reply with the word ready."}], calls.context.settings.model)
    reply = calls.send(request, TAG)
    reply.text()
    return reply


def _try_a_tool(calls: ModelCalls) -> Reply:
    """Ask the model for a tool call, and check that it makes one. The call is not run."""
    function = {
        "name": "ready",
        "description": "says that you are ready",
        "parameters": command_schemas.closed_object({}),
    }
    request = calls.request([{"role": "user", "content": "Call the tool ready."}], calls.context.settings.model)
    request["tools"] = [{"type": "function", "function": function}]
    reply = calls.send(request, TAG, conversation=Conversation(calls.client.conversation_id))
    reply.require_a_good_end()
    if not reply.calls:
        raise Refused("the model answered, but made no tool call", "choose another, or set MIRROR_FORMAT=schema")
    return reply
