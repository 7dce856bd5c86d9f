"""One client's conversation with the proxy, over the modern protocol or a legacy one."""

import itertools
import threading
from collections.abc import Callable
from typing import Any

from . import answers
from .catalogue import Catalogue
from .holding import Holding, Request
from mirrorbot import Json, Owner
from mirrorbot.data.text import brief, clip
from mirrorbot.lib.errors import MirrorError, Refused, as_mirror_error
from mirrorbot.lib.mcp import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    LEGACY,
    META,
    METHOD_NOT_FOUND,
    MODERN,
    UNSUPPORTED_VERSION,
    about_us,
)

ABOUT_THE_GATE = "A person approves each call before it runs. If a call is still waiting, repeat it unchanged."


def error(code: int, message: str, **more: Any) -> Json:
    return {"error": {"code": code, "message": message, **more}}


class Session:
    def __init__(
        self, owner: Owner, holding: Holding, send: Callable[[Json], None], warn: Callable[[str], None]
    ) -> None:
        self._owner, self._holding, self._send, self._warn = owner, holding, send, warn
        self._client, self._catalogue = "", Catalogue({})
        self._is_legacy = False
        self._refreshing = threading.Lock()

    def answer(self, method: str, params: Json, request: Request) -> Json | None:
        """Return the `result` or `error` for a request, or None if it was cancelled. Each runs in its own thread."""
        meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
        version = meta.get(f"{META}protocolVersion")
        if version not in (None, MODERN):
            data = {"supported": [MODERN, *LEGACY], "requested": version}
            return error(UNSUPPORTED_VERSION, "that protocol version is not supported", data=data)
        self._note_client_name(meta.get(f"{META}clientInfo") or params.get("clientInfo"))
        try:
            answer = self._answer(method, params, meta.get("progressToken"), request)
        except Exception as failure:
            self._warn(cause := str(as_mirror_error(failure)))
            return error(INTERNAL_ERROR, cause)
        if answer is None or "result" not in answer:
            return answer
        result = {key: value for key, value in answer["result"].items() if key != "resultType"}
        if version or method == "server/discover":
            caching = {} if method == "tools/call" else {"ttlMs": 0, "cacheScope": "private"}
            result.update(resultType="complete", **caching)
        return {"result": result}

    def notify_if_tools_changed(self) -> None:
        """Run after a call, which is when servers change their tools. Only legacy clients need the notification."""
        before = self._catalogue.tools()
        try:
            if self._is_legacy and self._refresh_catalogue(use_cache=True).tools() != before:
                self._send({"method": "notifications/tools/list_changed"})
        except MirrorError as failure:
            self._warn(str(failure))

    def _answer(self, method: str, params: Json, token: object, request: Request) -> Json | None:
        if method == "initialize":
            asked, self._is_legacy = params.get("protocolVersion"), True
            agreed = asked if asked in LEGACY else LEGACY[0]
            return {"result": {"protocolVersion": agreed, "serverInfo": about_us(), **self._greeting(notifies=True)}}
        if method == "server/discover":
            about = {"_meta": {f"{META}serverInfo": about_us()}}
            return {"result": {"supportedVersions": [MODERN], **about, **self._greeting(notifies=False)}}
        if method == "tools/list":  # on one page, since some clients read no more
            return {"result": {"tools": self._refresh_catalogue().tools()}}
        if method == "tools/call":
            return self._call(params, token, request)
        if method == "ping":
            return {"result": {}}
        return error(METHOD_NOT_FOUND, "the proxy offers tools and nothing else")

    def _greeting(self, notifies: bool) -> Json:
        said = []
        try:
            said = self._refresh_catalogue().instructions()
        except MirrorError as failure:  # the client gets this error when it lists the tools
            self._warn(str(failure))
        return {
            "capabilities": {"tools": {"listChanged": notifies}},
            "instructions": "\n\n".join([*said, ABOUT_THE_GATE]),
        }

    def _call(self, params: Json, token: object, request: Request) -> Json | None:
        tool, count = params.get("name"), itertools.count(1)
        if not isinstance(tool, str) or not (tool in self._catalogue or tool in self._refresh_catalogue()):
            return error(INVALID_PARAMS, f"there is no tool {brief(tool)}")
        try:
            command = self._catalogue.command_for(tool, {} if params.get("arguments") is None else params["arguments"])
        except Refused as failure:
            return answers.not_offered(str(failure))

        def send_progress(message: str) -> None:
            progress = {"progressToken": token, "progress": next(count), "message": message}
            self._send({"method": "notifications/progress", "params": progress})

        request.on_progress = None if token is None else send_progress
        return self._holding.call(command, self._caller, request)

    def _refresh_catalogue(self, use_cache: bool = False) -> Catalogue:
        with self._refreshing:
            self._catalogue = Catalogue(self._owner.table(self._caller if use_cache else ""))
            return self._catalogue

    def _note_client_name(self, about: object) -> None:
        if isinstance(about, dict) and isinstance(about.get("name"), str):
            self._client = clip(about["name"], 40)

    @property
    def _caller(self) -> str:
        """The name that the person sees. It always says "proxy", because a client can claim any name."""
        return f"proxy for {self._client or 'a client'}"
