"""A stock list on loopback whose form has two pages, a recording of it, and rows to put in."""

import csv
import html
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from mirrorbot import Json

ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
FIRST = """<title>New part</title><h1>New part</h1><form method=post action=/details>
<p><label for=part>Part number</label> <input id=part name=part required>
<p><label for=name>Name</label> <input id=name name=name>
<p><button id=next>Next</button></form>"""
SECOND = """<title>Details</title><h1>Details</h1><form method=post action=/save>
<input type=hidden name=part value="{part}"><input type=hidden name=name value="{name}">
<p><label for=count>Count</label> <input id=count name=count>
<p><label for=shelf>Shelf</label> <select id=shelf name=shelf><option>A<option>B<option>C</select>
<p><button id=save>Save</button></form>"""


class Stock(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.first, self.second = f"http://127.0.0.1:{self.server_port}", FIRST, SECOND
        self.saved: list[dict[str, str]] = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def recording(self) -> Json:
        """In the form that Chrome's Recorder exports."""

        def step(kind: str, name: str, id: str, **more: object) -> Json:
            selectors = [[f"aria/{name}"], [f"#{id}"], [f'xpath///*[@id="{id}"]'], [f"pierce/#{id}"]]
            return {"type": kind, "target": "main", "selectors": selectors, **more}

        def arrival(path: str, title: str) -> Json:
            return {"assertedEvents": [{"type": "navigation", "url": self.url + path, "title": title}]}

        spot = {"offsetX": 9, "offsetY": 9}
        steps = [
            {"type": "navigate", "url": f"{self.url}/", **arrival("/", "New part")},
            step("change", "Part number", "part", value="001"),
            step("change", "Name", "name", value="Bolt"),
            step("click", "Next", "next", **spot, **arrival("/details", "Details")),
            step("change", "Count", "count", value="5"),
            step("change", "Shelf", "shelf", value="B"),
            step("click", "Save", "save", **spot, **arrival("/parts/1", "Saved Bolt")),
        ]
        return {"title": "Add a part", "steps": steps}


class _Handler(BaseHTTPRequestHandler):
    server: Stock
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.path.startswith("/parts/"):
            name = html.escape(self.server.saved[int(self.path.removeprefix("/parts/")) - 1]["name"])
            self._send(200, f"<title>Saved {name}</title><h1>Saved</h1>")
        else:
            self._send(200, self.server.first)

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode(), keep_blank_values=True))
        if self.path == "/details":
            self._send(200, self.server.second.format(**{key: html.escape(value) for key, value in form.items()}))
        elif not form["count"].isdigit():
            self._send(422, "<title>Details</title><p role=alert>The count must be a whole number.")
        else:
            self.server.saved.append(form)
            self._send(303, "", Location=f"/parts/{len(self.server.saved)}")

    def _send(self, status: int, page: str, **headers: str) -> None:
        data = f"<!doctype html><link rel=icon href=data:,>{page}".encode()
        self.send_response(status)
        for name, value in {"Content-Type": "text/html; charset=utf-8", "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: object) -> None:
        pass


def parts(count: int) -> list[dict[str, str]]:
    """As the site saves them."""
    return [
        {"part": f"{number:03}", "name": f"Washer {number}", "count": str(number * 3), "shelf": "ABC"[number % 3]}
        for number in range(1, count + 1)
    ]


def write_files(folder: Path, site: Stock, rows: list[dict[str, str]]) -> None:
    """stock.json, parts.csv, and a `chromium` that can reach loopback only."""
    (folder / "stock.json").write_text(json.dumps(site.recording()))
    with (folder / "parts.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["Part number", "Name", "Count", "Shelf"], *(row.values() for row in rows)])
    (folder / "chromium").write_text(f'#!/bin/sh\nexec {shutil.which("chromium")} "{ONLY_LOOPBACK}" "$@"\n')
    (folder / "chromium").chmod(0o755)
