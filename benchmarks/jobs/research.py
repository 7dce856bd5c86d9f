"""A question that takes a search and five pages to answer. One loopback server is the search service and the sites."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.jobs.job import Job, job
from mirrorbot import Json

DEPTHS = (41, 17, 96, 8, 63)


class _Web(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path.startswith("/search"):
            results = [{"title": f"Lake {n}", "url": f"http://{self.headers['Host']}/{n}"} for n in range(len(DEPTHS))]
            kind, body = "application/json", json.dumps({"results": results})
        else:
            kind, body = "text/html", f"<h1>A lake</h1><p>It is {DEPTHS[int(self.path[1:])]} m deep."
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: Any) -> None:
        pass


def _think(messages: list[Json]) -> Json:
    told = json.dumps(messages[1:])
    if depths := re.findall(r"(\d+) m deep", told):
        return {"cmd": "done", "text": f"{max(map(int, depths))} m"}
    if addresses := re.findall(r"http://[\d.:]+/\d", told):
        return {"cmd": "batch", "why": "Read them.", "calls": [{"cmd": "web.fetch", "url": url} for url in addresses]}
    return {"cmd": "web.search", "query": "lakes depth"}


def run() -> Job:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Web) as web, job(_think) as done:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        with done.bot(MIRROR_SEARCH=f"http://127.0.0.1:{web.server_port}", MIRROR_FETCH="127.0.0.1") as bot:
            done.see_through(bot, "How deep is the deepest lake?")
            if f"{max(DEPTHS)} m" not in json.dumps(bot.log()[-1]):
                raise SystemExit("the question was not answered")
        web.shutdown()
        return done
