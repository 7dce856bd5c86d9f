"""One client's conversation with the proxy, in either era of the protocol."""

import itertools
import threading
from collections.abc import Callable
from typing import Any

from . import answers
from .catalogue import Catalogue
from .holding import Holding, Request
from mirrorbot import Json, Owner, __version__
from mirrorbot.data.text import brief, clip
from mirrorbot.lib.errors import MirrorError, Refused, as_mirror_error
from mirrorbot.lib.mcp import LEGACY, META, METHOD_NOT_FOUND, MODERN, UNSUPPORTED_VERSION

INVALID_PARAMS, INTERNAL_ERROR = -32602, -32603
ABOUT_THE_GATE = "A person approves each call before it runs. If a call is still waiting, repeat it unchanged."


def error(code: int, message: str, **more: Any) -> Json:
    return {"error": {"code": code, "message": message, **more}}


class Session:
    def __init__(
        self, owner: Owner, holding: Holding, send: Callable[[Json], None], warn: Callable[[str], None]
    ) -> None:
        self._owner, self._holding, self._send, self._warn = owner, holding, send, warn
        self._client, self._listed = "", Catalogue({})
        self._is_legacy = False
        self._looking = threading.Lock()

    def answer(self, method: str, params: Json, request: Request) -> Json | None:
        """The `result` or `error` for one request; None if it was cancelled. Each is asked for in its own thread."""
        meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
        version = meta.get(f"{META}protocolVersion")
        if version not in (None, MODERN):
            data = {"supported": [MODERN, *LEGACY], "requested": version}
            return error(UNSUPPORTED_VERSION, "that protocol version is not supported", data=data)
        self._meet(meta.get(f"{META}clientInfo") or params.get("clientInfo"))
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

    def tell_of_changes(self) -> None:
        """After a call, since that is when servers change their tools. Modern clients ask each time anyway."""
        before = self._listed.tools()
        try:
            if self._is_legacy and self._look(may_be_known=True).tools() != before:
                self._send({"method": "notifications/tools/list_changed"})
        except MirrorError as failure:
            self._warn(str(failure))

    def _answer(self, method: str, params: Json, token: object, request: Request) -> Json | None:
        if method == "initialize":
            asked, self._is_legacy = params.get("protocolVersion"), True
            agreed = asked if asked in LEGACY else LEGACY[0]
            return {"result": {"protocolVersion": agreed, "serverInfo": _about_us(), **self._greeting(True)}}
        if method == "server/discover":
            about = {"_meta": {f"{META}serverInfo": _about_us()}}
            return {"result": {"supportedVersions": [MODERN], **about, **self._greeting(False)}}
        if method == "tools/list":  # on one page, since some clients read no more
            return {"result": {"tools": self._look().tools()}}
        if method == "tools/call":
            return self._call(params, token, request)
        return (
            {"result": {}} if method == "ping" else error(METHOD_NOT_FOUND, "the proxy offers tools and nothing else")
        )

    def _greeting(self, tells_of_changes: bool) -> Json:
        said = []
        try:
            said = self._look().instructions()
        except MirrorError as failure:  # the client hears of it when it asks for the tools
            self._warn(str(failure))
        return {
            "capabilities": {"tools": {"listChanged": tells_of_changes}},
            "instructions": "\n\n".join([*said, ABOUT_THE_GATE]),
        }

    def _call(self, params: Json, token: object, request: Request) -> Json | None:
        tool, count = params.get("name"), itertools.count(1)
        if not isinstance(tool, str) or not (tool in self._listed or tool in self._look()):
            return error(INVALID_PARAMS, f"there is no tool {brief(tool)}")
        try:
            command = self._listed.command_for(tool, {} if params.get("arguments") is None else params["arguments"])
        except Refused as failure:
            return answers.not_offered(str(failure))

        def send_progress(message: str) -> None:
            news = {"progressToken": token, "progress": next(count), "message": message}
            self._send({"method": "notifications/progress", "params": news})

        request.on_progress = None if token is None else send_progress
        return self._holding.call(command, self._caller, request)

    def _look(self, may_be_known: bool = False) -> Catalogue:
        with self._looking:
            self._listed = Catalogue(self._owner.table(self._caller if may_be_known else ""))
            return self._listed

    def _meet(self, about: object) -> None:
        if isinstance(about, dict) and isinstance(about.get("name"), str):
            self._client = clip(about["name"], 40)

    @property
    def _caller(self) -> str:
        """A client names itself, so its name is never all that the person sees."""
        return f"proxy for {self._client or 'a client'}"


def _about_us() -> Json:
    return {"name": "mirror-bot", "version": __version__}
