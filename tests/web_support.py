"""The page's server in this process, and a plain client for it."""

import http.client
import json
import os
import threading
from typing import NamedTuple
from unittest import mock

from support import Case

from layers.web.server import Server

TOKEN = "a-token-for-tests"


class Answer(NamedTuple):
    status: int
    headers: object
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)


class WebCase(Case):
    layers = "all"

    def serve(self, *other_names, port=0, token=TOKEN):
        """Start the server on loopback. `other_names` are further host names that it accepts."""
        os.environ["MIRROR_WEB_TOKEN"] = token
        # The scripted model counts every prompt as 100 tokens, which draws a warning that it was cut.
        self.patch(mock.patch("mirrorbot.model.usage.cut_prompt", return_value=None))
        self.server = Server(self.bot(via="page", warn=lambda text: None), "127.0.0.1", port, list(other_names))
        threading.Thread(target=self.server.serve_forever, args=(0.002,), daemon=True).start()
        self.addCleanup(self.server.server_close)
        self.addCleanup(self.server.shutdown)
        self.port = self.server.port

    def stop_serving(self):
        self.server.shutdown()
        self.server.server_close()

    def use_a_workspace(self, files):
        self.work = self.folder / "work"
        self.work.mkdir()
        for name, text in files.items():
            self.write(f"work/{name}", text)
        os.environ.update(MIRROR_WORKSPACE=str(self.work))

    def request(self, path, body=None, token=TOKEN, **headers):
        """Send a GET, or with a body a POST. An underscore in a header's name stands for a hyphen."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        self.addCleanup(connection.close)
        sent = {"Content-Type": "application/json", **({"Authorization": f"Bearer {token}"} if token else {})}
        sent.update({name.replace("_", "-"): value for name, value in headers.items()})
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, data, sent)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())
