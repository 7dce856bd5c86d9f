"""The browser layer in real Chromium, which can reach nothing but a loopback site of the test's own."""

import os
import shutil
import subprocess
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import live_support  # noqa: F401
from support import Case, batch

from mirrorbot.lib.errors import Failed

ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


@cache
def from_npm(package, file):
    folders = subprocess.check_output(["node", "-p", f"require.resolve.paths('{package}').join('\\n')"], text=True)
    return next(filter(Path.exists, (Path(each, package, file) for each in folders.splitlines()))).read_text()


def visit(url):
    return {"cmd": "browser.open", "url": url}


def on(name, role="button", **more):
    return {"role": role, "name": name, **more}


def click(name, role="button", **more):
    return {"cmd": "browser.click", "target": on(name, role), **more}


def fill(name, text, role="textbox", **more):
    return {"cmd": "browser.type", "target": on(name, role), "text": text, **more}


def press(key, **more):
    return {"cmd": "browser.press", "key": key, **more}


READ, BACK = {"cmd": "browser.read"}, {"cmd": "browser.back"}


class Site(ThreadingHTTPServer):
    """A page is HTML, or a function of the request that gives HTML or (status, headers, HTML)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.posts, self.gets = {}, [], []
        self.url, self.other_url = (f"http://{host}:{self.server_port}" for host in ("127.0.0.1", "localhost"))
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A browser hangs up whenever it likes."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.gets.append(self.path)
        self._answer(None)

    def do_POST(self):
        self.form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode(), True))
        self.server.posts.append((self.path, self.form))
        self._answer("<title>Thanks</title><h1>Received</h1>")

    def _answer(self, default):
        page = self.server.pages.get(self.path.partition("?")[0], default)
        page = page(self) if callable(page) else page
        status, headers, text = page if isinstance(page, tuple) else (200 if page else 404, {}, page or "No such page")
        self.send_response(status)
        for name, value in {"Content-Type": "text/html; charset=utf-8", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode() if "Content-Type" in headers else f"<!doctype html>{text}".encode())

    def log_message(self, *_):
        pass


class BrowserCase(Case):
    layers = "all"

    def setUp(self):
        super().setUp()
        program = self.write("bin/chromium", f'#!/bin/sh\nexec {shutil.which("chromium")} "{ONLY_LOOPBACK}" "$@"\n')
        program.chmod(0o755)
        os.environ.update(MIRROR_BROWSER=str(program), MIRROR_BROWSER_TIMEOUT="3")
        self.site = Site()
        self.addCleanup(self.site.server_close)
        self.addCleanup(self.site.shutdown)
        self._driver = None

    @property
    def driver(self):
        self._driver = self._driver or self.bot()
        return self._driver

    def page(self, html, path="/"):
        self.site.pages[path] = html
        return visit(self.site.url + path)

    def outputs(self, *calls):
        """Approve them as one item."""
        id = self.driver.offer(batch(*calls))["pending"]["id"]
        self.driver.approve(id)
        return [call["output"] for call in self.driver.log(id)[0]["calls"]]

    def failure(self, *calls):
        """The output of the last of them, which must fail as the first to."""
        with self.assertRaises(Failed):
            self.outputs(*calls)
        results = self.driver.status()["last"]["calls"]
        self.assertEqual([call["outcome"] for call in results], ["done"] * (len(calls) - 1) + ["failed"], results)
        return results[-1]["output"]

    def browsers(self):
        """The processes that this test's browsers consist of: they have its temporary HOME or profile."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                line = (process / "cmdline").read_bytes()
            except OSError:
                continue
            if b"chrom" in line.partition(b"\0")[0] and os.fsencode(self.folder) in line:
                found.append((int(process.name), line))
        return found
