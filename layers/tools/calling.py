"""Make one approved call, and keep its result for the person and the model."""

import base64
import os
from contextlib import suppress
from typing import Any

from .connection import Connection
from .rpc import Lost, NotRun, Rejected
from mirrorbot import Json
from mirrorbot.data.text import brief, clip, escape
from mirrorbot.lib import images, strictjson
from mirrorbot.lib.errors import Broken, OutcomeUnknown
from mirrorbot.lib.keys import Keys
from mirrorbot.lib.mcp import INTERNAL_ERROR, failed_result
from mirrorbot.plugin.commands import Result
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.store import files

FOLDER = "tool-results"
_EXTENSIONS = ("png", "jpeg", "gif", "webp", "wav", "mpeg", "pdf")


def call(s: Approving, connection: Connection, command: Json) -> Result:
    def report_progress(progress: Json) -> None:
        s.say_how_far(connection.without_secrets(_progress_text(progress)))

    server, reply = escape(s.item["tool"]["server"]), None
    s.outside()
    try:
        result = connection.call(s.item["tool"]["name"], command["args"], report_progress)
    except NotRun as error:
        text = connection.without_secrets(f"the call was not made: server {server} {error}")
        return Result("failed", text, was_made=False)
    except Lost as error:
        raise OutcomeUnknown(escape(connection.without_secrets(f"server {server} {error}"))) from error
    except Rejected as error:
        result, reply = failed_result(str(error)), {"error": {"code": INTERNAL_ERROR, **error.details}}
    kind = result.get("resultType", "complete")
    if kind == "input_required":
        result = failed_result("the tool wants more input, which Mirror Bot cannot give")
    elif kind != "complete":
        raise OutcomeUnknown(f"server {server} answered with the result type {brief(kind)}")
    has_failed, text = bool(result.get("isError")), s.settings.keys.scrub(_text_of(s, result))
    reply = reply or {"result": result}
    if has_failed:  # a proxy passes the reply on to its client, so that needs masking as well as the text
        text, reply = connection.without_secrets(text), Keys(connection.server.secrets).scrub(reply)
    outcome = Result("failed" if has_failed else "done", text, reply=reply)
    return s.with_images(outcome, s.scratch.pop("images", []))


def _progress_text(progress: Json) -> str:
    count = " of ".join(str(progress[key]) for key in ("progress", "total") if isinstance(progress[key], int | float))
    return clip(escape(": ".join(filter(None, [count, str(progress["message"] or "")]))), 200)


def _text_of(s: Context, result: Json) -> str:
    content = result["content"] if isinstance(result.get("content"), list) else []
    blocks = [each for each in content if isinstance(each, dict)]
    texts, structured = [_text_of_block(s, block) for block in blocks], result.get("structuredContent")
    if structured is not None and not _repeats(structured, texts, blocks):
        texts.append(strictjson.compact(structured))
    return "\n".join(texts).replace("\r\n", "\n") or "(no output)"


def _repeats(structured: Any, texts: list[str], blocks: list[Json]) -> bool:
    """Return whether the structured content only repeats the text, as most servers' does, perhaps under one key."""
    values = list(map(_parsed, texts))
    inner = [*structured.values()] if isinstance(structured, dict) and len(structured) == 1 else []
    forms: list[Any] = [texts, values, blocks]
    if len(texts) == 1:
        forms += [texts[0], values[0]]
    return bool(texts) and any(each in forms for each in (structured, *inner))


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return strictjson.parse(text)
    return text


def _text_of_block(s: Context, block: Json) -> str:
    inner = block["resource"] if isinstance(block.get("resource"), dict) else block
    if isinstance(inner.get("text"), str):
        return str(inner["text"])
    encoded: Any = inner.get("data") or inner.get("blob")
    with suppress(TypeError, ValueError):  # base64 belongs in neither a prompt nor a terminal
        data, subtype = base64.b64decode(encoded), str(inner.get("mimeType")).rpartition("/")[2]
        if images.kind_of(data) and not s.caller:
            s.scratch.setdefault("images", []).append(data)
        where = "passed on" if s.caller else _save(s, subtype if subtype in _EXTENSIONS else "bin", data)
        return f"[{brief(block.get('type'))} of {len(data)} bytes, {where}]"
    return f"[{brief(block.get('type'))}: {brief(inner.get('uri'), 200)}]"


def _save(s: Context, extension: str, data: bytes) -> str:
    """Save a binary result and say where. The call has run, so a full disk only causes a warning."""
    s.scratch["files"] = s.scratch.get("files", 0) + 1  # counted over all the calls of an item
    path = os.path.join(s.settings.home, FOLDER, f"{s.item['id']}-{s.scratch['files']}.{extension}")
    try:
        files.make_folder(os.path.dirname(path))
        files.replace(path, [s.settings.keys.scrub(data)])
    except (OSError, Broken) as error:
        s.warn(str(error))
        return "not saved"
    return f"saved as {os.path.relpath(path, s.settings.team_home)} in the home"
