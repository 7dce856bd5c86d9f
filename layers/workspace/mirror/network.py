"""The loopback that a mirror's programs share, and the two ways across its edge: a proxy out, and a forwarded port in.

The supervisor uses this file, so it imports only the standard library.
"""

import binascii
import os
import re
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

MAX_CONNECTIONS, LONGEST_HEAD, PATIENCE_SECONDS, MOST_NOTED = 256, 65536, 30, 20
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# This script runs inside the namespaces and passes sockets out. A socket stays in the network where it was made.
_HOLDER = """
import _socket as s, os, sys
line = s.socket(fileno=0)
line.send(b"%d" % os.getpid())
while family := line.recv(1):
    try:
        made = s.socket(family[0])
        line.sendmsg([b"."], [(s.SOL_SOCKET, s.SCM_RIGHTS, made.fileno().to_bytes(4, sys.byteorder))])
        made.close()
    except OSError:
        line.send(b"!")
"""
_FOR_THE_PROXY = (b"proxy-authorization", b"proxy-connection", b"connection", b"host")

Route = dict[str, Any]
"""How a listed host is reached: at its `addresses`, or `via` the host, port and credentials of another proxy."""


class Namespace:
    def __init__(self, bubblewrap: list[str]) -> None:
        self._line, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        with theirs:
            command = [*bubblewrap, "--", sys.executable, "-I", "-S", "-c", _HOLDER]
            self._holder = subprocess.Popen(command, stdin=theirs.fileno(), stderr=subprocess.PIPE, env={})
        if not (pid := self._line.recv(32)):
            raise OSError(os.fsdecode(self._holder.communicate()[1]).strip())
        self.pid = int(pid)

    def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        with self._lock:
            self._line.send(bytes([family]))
            _, descriptors, _, _ = socket.recv_fds(self._line, 1, 1)
        if not descriptors:
            raise ConnectionRefusedError("the sandbox has no such network")
        return socket.socket(fileno=descriptors[0])

    def connect(self, port: int) -> socket.socket:
        """Connect to a port in the sandbox, over IPv4 or IPv6, since a server on `localhost` may listen on either."""
        for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            with suppress(OSError), self.new_socket(family) as attempt:
                attempt.settimeout(PATIENCE_SECONDS)
                attempt.connect((address, port))
                return attempt.dup()
        raise ConnectionRefusedError(f"nothing listens on port {port} in the sandbox")


class Server:
    """A server on a free loopback port, which serves each connection in a thread."""

    def __init__(self, listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
        self._listener, self._serve, self._room = listener, serve, threading.Semaphore(MAX_CONNECTIONS)
        listener.bind(("127.0.0.1", 0))
        listener.listen(MAX_CONNECTIONS)
        self.port: int = listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError), self._listener:
            while self._room.acquire():
                threading.Thread(target=self._handle, args=(self._listener.accept()[0],), daemon=True).start()

    def _handle(self, connection: socket.socket) -> None:
        try:
            with suppress(OSError, ValueError), connection:
                self._serve(connection)
        finally:
            self._room.release()


def forward(namespace: Namespace, port: int, on_use: Callable[[], None]) -> Server:
    def serve(outer: socket.socket) -> None:
        on_use()
        with namespace.connect(port) as inner:
            _relay(outer, inner)

    return Server(socket.socket(), serve)


class Proxy:
    """One program's HTTP proxy to its hosts. It has a password, since other programs share the loopback."""

    def __init__(self, namespace: Namespace, routes: dict[str, Route]) -> None:
        self._namespace, self._routes, self._refused = namespace, routes, dict[str, None]()
        password = os.urandom(12).hex()
        self._credentials = b"Basic " + binascii.b2a_base64(f"mirror:{password}".encode(), newline=False)
        self._server = Server(namespace.new_socket(), self._serve)
        self.url = f"http://mirror:{password}@127.0.0.1:{self._server.port}"

    def close(self) -> None:
        self._server.close()

    def take_refused(self) -> list[str]:
        refused, self._refused = self._refused, {}
        return list(refused)

    def _serve(self, client: socket.socket) -> None:
        client.settimeout(PATIENCE_SECONDS)
        request, *lines = _read_head(client).split(b"\r\n")
        method, target, version = request.decode("ascii").split(" ")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(b":") for line in lines)}
        if headers.get(b"proxy-authorization") != self._credentials:
            return _answer(client, '407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm="mirror"')
        address = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host, port = (address.hostname or "").rstrip("."), address.port or 80
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        route = self._routes.get(authority)
        if route is None and host not in LOOPBACK:
            if len(self._refused) < MOST_NOTED:
                self._refused[authority[:300]] = None
            return _answer(client, "403 This host is not listed")
        if b"transfer-encoding" in headers or any(re.search(b"[\r\n]", line) for line in (request, *lines)):
            return _answer(client, "411 Length Required")
        try:
            server = self._connect(route, port)
        except OSError:
            return _answer(client, "502 The host cannot be reached")
        with server:
            via = route and route.get("via")
            to_the_proxy = [f"Proxy-Authorization: {via['credentials']}".encode()] if via and via["credentials"] else []
            if method == "CONNECT":
                head = [f"CONNECT {authority} HTTP/1.1".encode(), f"Host: {authority}".encode(), *to_the_proxy]
                if via:
                    server.sendall(b"\r\n".join([*head, b"", b""]))
                else:
                    client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
                return _relay(client, server) if not via or _is_accepted(server, client) else None
            # One request only, since a second on this connection could name another host.
            name = authority.removesuffix(":80")
            path = (f"http://{name}" if via else "") + (address.path or "/") + (address.query and f"?{address.query}")
            kept = [line for line in lines if line.partition(b":")[0].strip().lower() not in _FOR_THE_PROXY]
            head = [f"{method} {path} {version}".encode(), f"Host: {name}".encode(), b"Connection: close"]
            server.sendall(b"\r\n".join([*head, *to_the_proxy, *kept, b"", b""]))
            return _relay(client, server, int(headers.get(b"content-length", 0)))

    def _connect(self, route: Route | None, port: int) -> socket.socket:
        if route is None:
            return self._namespace.connect(port)
        via = route.get("via")
        for address in [(via["host"], via["port"])] if via else [(each, port) for each in route["addresses"]]:
            with suppress(OSError):
                return socket.create_connection(address, PATIENCE_SECONDS)
        raise ConnectionRefusedError


def _read_head(connection: socket.socket) -> bytes:
    """Read an HTTP head one byte at a time, so that nothing after it is consumed."""
    head = bytearray()
    while not head.endswith(b"\r\n\r\n"):
        if len(head) > LONGEST_HEAD or not (byte := connection.recv(1)):
            raise ValueError("not a request")
        head += byte
    return bytes(head[:-4])


def _is_accepted(proxy: socket.socket, client: socket.socket) -> bool:
    """Pass on the other proxy's answer to CONNECT, and return whether it accepted.

    After a refusal we must not relay, since the connection would be open for requests to any host.
    """
    if re.match(rb"HTTP/\S+ 2", _read_head(proxy)):
        client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
        return True
    _answer(client, "502 Your own proxy has refused it")
    return False


def _answer(client: socket.socket, status: str) -> None:
    client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())


def _relay(client: socket.socket, server: socket.socket, most_from_the_client: int | None = None) -> None:
    for connection in (client, server):
        connection.settimeout(None)
    sending = threading.Thread(target=_pass_on, args=(client, server, most_from_the_client), daemon=True)
    sending.start()
    _pass_on(server, client, None)
    with suppress(OSError):
        client.shutdown(socket.SHUT_RD)
    sending.join()


def _pass_on(source: socket.socket, target: socket.socket, most: int | None) -> None:
    left = sys.maxsize if most is None else most
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data[: max(left, 0)])
            left -= len(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
