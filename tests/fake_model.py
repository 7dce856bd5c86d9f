"""A scripted OpenAI-compatible server on loopback, so that the real client and parsing run."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


class Http(NamedTuple):
    """A whole HTTP response. The body is bytes, or a value to send as JSON."""

    status: int
    body: object
    headers: tuple = ()


class Raw(NamedTuple):
    """Takes over the socket: `act(handler)` writes whatever it likes."""

    act: object


class Request(NamedTuple):
    path: str
    headers: object
    data: bytes

    @property
    def body(self):
        """Without the keys that only say how the reply is to be delivered."""
        return {key: value for key, value in json.loads(self.data).items() if key not in ("stream", "stream_options")}


def is_a_state(message):
    return message["role"] == "user" and str(message["content"]).startswith("{")


def state_in(body):
    return json.loads(body["messages"][-1]["content"])


def completion(content, usage=USAGE, finish="stop", model="grok-4.3", **message):
    text = json.dumps(content) if isinstance(content, dict) else content
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text, **message}}
    return Http(200, {"model": model, "choices": [choice], **({"usage": usage} if usage else {})})


class FakeModel(ThreadingHTTPServer):
    """Serves `queue`, then `default`. A reply is a command, text, Http, Raw or a function of the body."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.queue, self.requests, self.gets, self.listings = [], [], [], {}
        self.default = Http(400, {"error": "the test scripted no reply"})
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.002,), daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # HTTPServer's own would look up the host's name
        self.server_port = self.socket.getsockname()[1]

    def will_say(self, *replies):
        self.queue.extend(replies)

    def stop(self):
        self.shutdown()
        self.server_close()

    @property
    def last(self):
        return self.requests[-1].body

    @property
    def last_view(self):
        return state_in(self.last)

    @property
    def last_prompt(self):
        return self.last["messages"][0]["content"]


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.gets.append(Request(self.path, self.headers, b""))
        self._send(self.server.listings.get(self.path, Http(404, {"error": "no such route"})))

    def do_POST(self):
        server = self.server
        request = Request(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(request)
            reply = server.queue.pop(0) if server.queue else server.default
        if callable(reply):
            reply = reply(request.body)
        self._send(reply if isinstance(reply, Http | Raw) else completion(reply))

    def _send(self, reply):
        if isinstance(reply, Raw):
            reply.act(self)
            return
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in (("Content-Length", len(data)), *reply.headers):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def handle(self):
        with suppress(OSError, TypeError):  # tests kill clients in mid-request
            super().handle()

    def log_message(self, *_):
        pass
