"""The page's HTTP server. Each connection has its own thread, so that a slow request holds up no other."""

import json
import socket
import socketserver
import sys
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from . import remedies
from .access import Access
from .api import Api
from .connections import Connections
from .page import Page
from mirrorbot import Bot, Driver, Json
from mirrorbot.lib import images, strictjson, user_files
from mirrorbot.lib.errors import BadInput, Failed
from mirrorbot.model.endpoint import is_loopback
from mirrorbot.ui import terminal

MAX_BODY = user_files.MIB
MAX_BODY_WITH_FILES = 28 * user_files.MIB  # 20 MiB of files, in base64
STATIC = Path(__file__).parent / "static"
PAGE_ROUTES = "/api/ui/"
PUBLIC = ("/base.css", "/sign-in.js")  # the sign-in page needs these, so they take no token
WRONG_TOKEN = "That token is not this server's. Unless you have set your own, each start makes a new one."
LAPSED = "Your sign-in has lapsed. It lasts 12 hours, or until the server starts again with another token."
CONTENT_TYPES = (
    (".html", "text/html; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".js", "text/javascript; charset=utf-8"),
    (".svg", "image/svg+xml"),
    (".webmanifest", "application/manifest+json"),
)
SAFETY_HEADERS = (
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "manifest-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("X-Frame-Options", "DENY"),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "same-origin"),
    ("Cache-Control", "no-store"),
)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # there, it would let a second server share the port
    request_queue_size = 256

    def __init__(self, bot: Bot, host: str, port: int, other_names: list[str]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError, TypeError) as error:
            kind = Failed if isinstance(error, OSError) and not isinstance(error, socket.gaierror) else BadInput
            raise kind(f"cannot listen on {host} port {port}: {error}; choose another --host or --port") from error
        self.port: int = self.server_address[1]
        self.access = Access(bot.settings.get("MIRROR_WEB_TOKEN"), host, self.port, other_names)
        bot.stay(word_remedy=remedies.words_for)
        self.driver, self.connections = Driver(), Connections()
        self.asking = self.driver.of(bot)
        self.api, self.page = Api(bot, self.asking), Page(bot, self.driver)
        # Read now, since another version may be checked out while we serve.
        self.files = {path.name: path.read_bytes() for path in STATIC.iterdir() if path.is_file()}

    def server_close(self) -> None:
        super().server_close()
        if hasattr(self, "page"):  # the base class also calls this if binding the port fails
            self.driver.cancel()

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections.opened(request)
        super().process_request(request, client_address)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self.connections.closed(request)


def serve(bot: Bot, host: str, port: int, other_names: list[str]) -> str:
    bot.via = "page"
    with Server(bot, host, port, other_names) as server, suppress(KeyboardInterrupt):
        if not is_loopback(host):
            terminal.warn("the page is open to the network over plain HTTP, token included; see docs/web.md for TLS")
        link = f"http://{_name_in_a_link(host)}:{server.port}/"
        if bot.settings.get("MIRROR_WEB_TOKEN"):
            terminal.write(sys.stdout, f"open {link} and give it your MIRROR_WEB_TOKEN")
        else:
            terminal.write(sys.stdout, f"open {link}?token={server.access.token}")
        server.serve_forever()
    return "the page is no longer served"


def _name_in_a_link(host: str) -> str:
    if host in ("", "0.0.0.0", "::"):
        return socket.gethostname()
    return f"[{host}]" if ":" in host else host


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 15
    disable_nagle_algorithm = True
    server_version, sys_version = "mirror-bot", ""

    def do_GET(self) -> None:
        address, access = urlsplit(self.path), self.server.access
        query = parse_qs(address.query)
        signs_in = address.path == "/" and access.is_token(query.get("token", [""])[0].strip())
        if not self._admit(signs_in or address.path in PUBLIC):
            return
        if address.path not in PUBLIC:
            self.server.connections.mark_busy(self.connection)
        name = address.path.removeprefix("/") or "index.html"
        if address.path == "/api/status":
            self._send_json(*self.server.api.status())
        elif address.path == "/api/page":
            self._send_json(*self.server.api.page())
        elif self.server.page.can_get(route := address.path.removeprefix(PAGE_ROUTES)):
            self._send_json(*self.server.page.get(route, query))
        elif picture := self.server.page.picture(route, query):
            self._send_picture(picture, query.get("since", [""])[0])
        elif name in self.server.files:
            cookie = access.new_cookie(secure=self.headers.get("X-Forwarded-Proto") == "https") if signs_in else None
            self._send_file(name, cookie)
        else:
            self._send_json(404, {"error": "nothing to GET here; actions take POST"})

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not length.isdecimal() or len(length) > 20:
            return self._send_json(411, {"error": "the body needs a Content-Length"})
        self._unread = int(length)
        if not self._admit():
            return None
        address = urlsplit(self.path)
        name, route = address.path.removeprefix("/api/"), address.path.removeprefix(PAGE_ROUTES)
        is_page_route = self.server.page.can_post(route)
        if not (is_page_route or self.server.api.has(name)):
            return self._send_json(404, {"error": "no active layer has that action"})
        if self._unread > (limit := MAX_BODY_WITH_FILES if is_page_route and route == "press" else MAX_BODY):
            return self._send_json(413, {"error": f"the body is over {limit // user_files.MIB} MiB"})
        # A form on another site cannot send this type, even from a browser that omits Origin.
        if self.headers.get_content_type() != "application/json" and not self.server.access.has_bearer(self.headers):
            return self._send_json(415, {"error": "send the body as application/json"})
        data, self._unread = self.rfile.read(self._unread), 0
        self.server.connections.mark_busy(self.connection)
        try:
            if len(data) < int(length):
                raise ValueError("it is cut short")
            body = strictjson.parse(user_files.decode(data) or "{}")
        except ValueError as error:
            return self._send_json(400, {"error": f"the body is not JSON: {error}"})
        if is_page_route:
            return self._send_json(*self.server.page.post(route, parse_qs(address.query), body))
        return self._send_json(*self.server.api.act(name, body))

    def _admit(self, needs_no_cookie: bool = False) -> bool:
        """Return whether the request may go on. If it may not, the refusal has been sent."""
        access = self.server.access
        if not access.is_addressed_to_us(self.headers, self.connection.getsockname()[0]):
            self._send_json(403, {"error": "foreign Host or Origin; if the name is yours, serve with --allow-host"})
        elif needs_no_cookie or access.has_bearer(self.headers) or access.has_valid_cookie(self.headers):
            return True
        elif self.command == "GET" and urlsplit(self.path).path == "/":
            self._send_sign_in()
        else:
            self._send_json(401, {"error": "open the printed link, or send Authorization: Bearer TOKEN"})
        return False

    def _send_sign_in(self) -> None:
        query = parse_qs(urlsplit(self.path).query, keep_blank_values=True)
        has_lapsed = "lapsed" in query or self.server.access.has_any_cookie(self.headers)
        why = WRONG_TOKEN if "token" in query else LAPSED if has_lapsed else ""
        page = self.server.files["sign-in.html"].replace(b"<!--why-->", why.encode())
        self._send(401, dict(CONTENT_TYPES)[".html"], page)

    def _send_json(self, status: int, report: Json) -> None:
        self._send(status, "application/json", json.dumps(report, default=str).encode())

    def _send_file(self, name: str, cookie: str | None) -> None:
        content_type = dict(CONTENT_TYPES).get(Path(name).suffix, "application/octet-stream")
        self._send(200, content_type, self.server.files[name], {"Set-Cookie": cookie} if cookie else None)

    def _send_picture(self, picture: bytes, since: str) -> None:
        """Send the picture, or an empty 204 if the tab has that version already."""
        version = f'"{zlib.crc32(picture):08x}"'
        status, data = (204, b"") if version == since else (200, picture)
        self._send(status, f"image/{images.kind_of(picture) or 'png'}", data, {"ETag": version})

    def _send(self, status: int, content_type: str, data: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        if status == 401:
            self.send_header("WWW-Authenticate", "Bearer")
        self.end_headers()
        self.wfile.write(data)

    def end_headers(self) -> None:
        for name, value in SAFETY_HEADERS:
            self.send_header(name, value)
        super().end_headers()

    def handle(self) -> None:
        self._unread = 0
        with suppress(OSError, ValueError):  # a client that leaves, stalls or sends a malformed address
            super().handle()
            # Closing on an unread body would reset the connection before the client sees our answer.
            left = min(self._unread, 16 * MAX_BODY)
            while left and (chunk := self.rfile.read(min(left, 65536))):
                left -= len(chunk)

    def log_message(self, *_: object) -> None:
        """Log nothing, since a request line may hold the token."""
