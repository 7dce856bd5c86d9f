"""An MCP server over Streamable HTTP on loopback. A tool call's `text` argument can make it misbehave."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WITH_A_HEADER = {"properties": {"text": {"type": "string", "x-mcp-header": "Text"}}}
WITH_A_BAD_HEADER = {"properties": {"text": {"x-mcp-header": "no good"}}}
TOOLS = [{"name": "write", "inputSchema": WITH_A_HEADER}, {"name": "odd", "inputSchema": WITH_A_BAD_HEADER}]


class FakeHttpMcp(ThreadingHTTPServer):
    """`protocol` is "modern", "legacy" or "sse".

    `seen` has the method and the headers of each request. A test may set `refusal`, the status for every POST, and
    `resumptions`, a status and a body for each attempt to resume a stream.
    """

    def __init__(self, case, protocol):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.protocol, self.refusal, self.session, self.seen = protocol, None, "first", []
        self.resumptions, self.answer = [], b""
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        threading.Thread(target=self.serve_forever, args=(0.002,), daemon=True).start()
        case.addCleanup(self.server_close)
        case.addCleanup(self.shutdown)

    @property
    def calls(self):
        return [headers for method, headers in self.seen if method == "tools/call"]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(("GET", self.headers))
        if self.headers["Last-Event-ID"]:
            status, events = self.server.resumptions.pop(0) if self.server.resumptions else (404, b"")
            return self._send(
                status, events.replace(b"ANSWER", self.server.answer), {"Content-Type": "text/event-stream"}
            )
        return self._send(200, b"event: endpoint\n", {"Content-Type": "text/event-stream"})

    def do_DELETE(self):
        self.server.seen.append(("DELETE", self.headers))
        self._send(405)

    def do_POST(self):
        server, message = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method, text = message.get("method"), message.get("params", {}).get("arguments", {}).get("text")
        server.seen.append((method, self.headers))
        if self.path.endswith("/") or server.refusal or server.protocol == "sse":
            return self._send(
                server.refusal or (405 if server.protocol == "sse" else 307), headers={"Location": "/mcp"}
            )
        if server.protocol == "legacy" and method != "initialize" and self.headers["Mcp-Session-Id"] != server.session:
            return self._send(
                400, b'{"id":null,"error":{"code":-32000,"message":"no session"}}', {"Mcp-Session-Id": "x"}
            )
        if "id" not in message or not method or text in ("500", "429"):
            return self._send(int(text or 202))
        result = {
            "server/discover": {"supportedVersions": ["2026-07-28"]},
            "initialize": {"protocolVersion": "2025-06-18"},
            "tools/list": {"tools": TOOLS},
            "tools/call": {"content": [{"type": "text", "text": f"wrote {text}"}]},
        }[method]
        if text == "huge":  # with the id last, as the TypeScript SDK writes it
            result = {"content": [{"type": "text", "text": "x" * 34_000_000}], "structuredContent": {"id": 99}}
        answer = json.dumps({"result": result, "jsonrpc": "2.0", "id": message["id"]}, indent=0).encode()
        if text == "paused":
            server.answer = answer.replace(b"\n", b"")
            return self._send(200, b"id: 1\nretry: 10\ndata:\n\n", {"Content-Type": "text/event-stream"})
        if server.protocol == "modern":
            return self._send(200, b"" if text == "cut" else answer, {"Content-Type": "application/json"})
        events = b': hello\r\ndata:\r\n\r\ndata: {"id":0,"method":"ping"}\n\n' if text else b""
        events += b"" if text == "cut" else b"".join(b"data: %s\r\n" % line for line in answer.split(b"\n")) + b"\r\n"
        return self._send(200, events, {"Content-Type": "text/event-stream", "Mcp-Session-Id": server.session})

    def _send(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
