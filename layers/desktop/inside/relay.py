"""Run a program that may reach hosts, behind a relay that adds the proxy's password. A browser would prompt for it.

The mirror's other programs share this loopback, but not this /proc. The relay therefore accepts only connections from a
process that it can see there.
"""

import base64
import glob
import os
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress
from urllib.parse import urlsplit

PROXY = urlsplit(os.environ.get("http_proxy", ""))


class Request(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self) -> None:
        """Relay one connection. The proxy takes one request on each, so only the first needs the password."""
        if not _is_ours(self.client_address[1], self.connection.getsockname()[1]):
            return
        credentials = base64.b64encode(f"{PROXY.username}:{PROXY.password}".encode())
        with suppress(OSError), socket.create_connection((PROXY.hostname, PROXY.port or 0)) as proxy:
            proxy.sendall(b"%sProxy-Authorization: Basic %s\r\n" % (self.rfile.readline(65536), credentials))
            threading.Thread(target=_pump, args=(self.connection, proxy), daemon=True).start()
            _pump(proxy, self.connection)


def _is_ours(their_port: int, our_port: int) -> bool:
    with open("/proc/net/tcp") as table:
        ends = [f"0100007F:{port:04X}" for port in (their_port, our_port)]
        sockets = {f"socket:[{row[9]}]" for row in map(str.split, table) if row[1:3] == ends}
    for descriptor in glob.glob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if os.readlink(descriptor) in sockets:
                return True
    return False


def _pump(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def main() -> None:
    variables = dict(os.environ)
    if PROXY.port:  # there is none if no host could be found
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Request)
        server.daemon_threads = True
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            variables[name] = f"http://127.0.0.1:{server.server_address[1]}"
        variables["no_proxy"] = variables["no_proxy"] or "<-loopback>"  # otherwise Chromium bypasses it for loopback
    sys.exit(subprocess.call(sys.argv[1:], env=variables))


if __name__ == "__main__":
    main()
