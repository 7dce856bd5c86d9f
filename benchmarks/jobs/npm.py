"""An npm registry on loopback, with the one package `greet`."""

import base64
import hashlib
import io
import json
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def registry(data_files: int = 0) -> Iterator[str]:
    """Yield its host. The package has that many files besides its code."""
    files = {"package.json": '{"name":"greet","version":"1.0.0"}', "index.js": "module.exports = (n) => `Hello, ${n}`;"}
    files.update({f"data/{number}.json": "{}" for number in range(data_files)})
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
            dist = {"tarball": f"http://{self.headers['Host']}/greet.tgz", "integrity": f"sha512-{digest}"}
            versions = {"1.0.0": {"name": "greet", "version": "1.0.0", "dist": dist}}
            about = json.dumps({"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": versions})
            self.send_response(200)
            self.end_headers()
            self.wfile.write(packed.getvalue() if self.path.endswith(".tgz") else about.encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
