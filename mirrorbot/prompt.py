"""Build the request. Fixed text comes first and the changing state last, so that servers can cache."""

from mirrorbot import Json, commands, narrow_schema, strictjson
from mirrorbot.context import Context
from mirrorbot.endpoint import Endpoint
from mirrorbot.settings import Settings

EXPLORE = "Explore the world."


def messages(s: Context) -> list[Json]:
    offered = [entry for entry in s.table.values() if entry.offered]
    compact = bool(s.call("compact"))
    lines = [
        _introduction(s.robot, compact),
        *((compact and entry.short) or entry.signature for entry in offered),
        *s.collect("sys", compact),
    ]
    lines.append(task_line(s, compact))
    if own_goal := s.settings.get("MIRROR_GOAL"):
        s.call("person_wrote", own_goal)
    view = s.call("view", s.pose.as_json() if s.robot else {})
    return [
        {"role": "system", "content": "\n".join(filter(None, lines))},
        {"role": "user", "content": strictjson.compact(view)},
    ]


def task_line(s: Context, compact: bool = True) -> str:
    goal = s.settings.get("MIRROR_GOAL") or s.call("goal", EXPLORE if s.robot else "", compact)
    return f"Task: {goal}" if goal else ""


def _introduction(robot: bool, compact: bool) -> str:
    if compact:
        return ("You drive a robot. " if robot else "") + "Reply with one JSON command:"
    role = (
        "You drive a robot on a grid, where x grows to the east and y to the north."
        if robot
        else "You carry out a task, one command at a time."
    )
    return (
        f"{role} Each message gives the current state, and a person approves each command before it runs.\n"
        "Reply with exactly one JSON object and nothing else: no prose and no Markdown. The commands are:"
    )


def is_ours(conversation: list[Json]) -> bool:
    """Whether messages are ones that `messages` wrote, under any layers."""
    openings = tuple(_introduction(robot, compact) for robot in (True, False) for compact in (True, False))
    return str(conversation[0].get("content")).startswith(openings)


def plain_body(
    settings: Settings, conversation: list[Json], tag: str, schema: Json | None, strict: bool = True
) -> Json:
    """A request for one JSON object, with no hook involved."""
    return _fitted(settings, _draft(settings, conversation, tag, schema, strict))


def body(s: Context, conversation: list[Json], tag: str, schema: Json | None) -> Json:
    # A copy, so that a hook which edits the schema cannot edit the command table.
    return _fitted(s.settings, s.call("body", strictjson.copy(_draft(s.settings, conversation, tag, schema))))


def _draft(settings: Settings, conversation: list[Json], tag: str, schema: Json | None, strict: bool = True) -> Json:
    request: Json = {"model": settings.model, "messages": conversation}
    endpoint = Endpoint(settings)
    if endpoint.reply_format == "schema" and schema:
        named = {"name": tag, "strict": strict, "schema": schema}
        request["response_format"] = {"type": "json_schema", "json_schema": named}
    else:
        request.update(endpoint.schemaless_format)
    if effort := settings.get("MIRROR_REASONING"):
        request["reasoning_effort"] = effort.lower()
    if (temperature := settings.number("MIRROR_TEMPERATURE", 0, 2)) is not None:
        request["temperature"] = temperature
    return request


def _fitted(settings: Settings, request: Json) -> Json:
    """The request as this server takes it. Hooks come first, so that they see one form of schema everywhere."""
    endpoint, named = Endpoint(settings), (request.get("response_format") or {}).get("json_schema")
    if named and endpoint.provider.narrow_schemas:
        if narrowed := narrow_schema.of(named["schema"]):
            named.update(schema=narrowed, strict=True)
        else:
            del request["response_format"]
            request.update(endpoint.schemaless_format)
    return settings.keys.scrub(request)


def proposal_body(s: Context) -> Json:
    return body(s, messages(s), "propose", commands.response_schema(s.table))


def schema_in(request: Json, tag: str) -> Json | None:
    """The response schema of a request made for `tag`, for a `body` hook to edit."""
    named = request.get("response_format", {}).get("json_schema", {})
    return named["schema"] if named.get("name") == tag else None
