"""The browser layer in real Chromium, which can reach nothing but a loopback site of the test's own."""

import os
import shutil
import subprocess
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import live_support  # noqa: F401  # it puts the other helpers on the path
from support import Case, batch

from mirrorbot.lib.errors import Failed

ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


def write_loopback_chromium(case):
    """Write bin/chromium, which starts Chromium so that it can reach only loopback, and return its path."""
    program = case.write("bin/chromium", f'#!/bin/sh\nexec {shutil.which("chromium")} "{ONLY_LOOPBACK}" "$@"\n')
    program.chmod(0o755)
    return program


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


def click_nth(name, nth):
    return {"cmd": "browser.click", "target": on(name, nth=nth)}


def select(name, option, role="combobox"):
    return {"cmd": "browser.select", "target": on(name, role), "option": option}


def fill(name, text, role="textbox", **more):
    return {"cmd": "browser.type", "target": on(name, role), "text": text, **more}


def press(key, **more):
    return {"cmd": "browser.press", "key": key, **more}


READ, BACK, SCREENSHOT = {"cmd": "browser.read"}, {"cmd": "browser.back"}, {"cmd": "browser.screenshot"}


class Site(ThreadingHTTPServer):
    """Serves `pages` by path. A page is HTML, or (status, headers, text), or a function that returns either."""

    def __init__(self, case):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.posts, self.gets = {}, [], []
        self.url, self.other_url = (f"http://{host}:{self.server_port}" for host in ("127.0.0.1", "localhost"))
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        case.addCleanup(self.server_close)
        case.addCleanup(self.shutdown)

    def handle_error(self, *_):
        """Stay silent, since a browser may drop a connection at any time."""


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
        os.environ.update(MIRROR_BROWSER=str(write_loopback_chromium(self)), MIRROR_BROWSER_TIMEOUT="3")
        self.site = Site(self)
        self._driver = None

    @property
    def driver(self):
        self._driver = self._driver or self.bot()
        return self._driver

    def never_answer(self, path):
        """Leave requests for the path unanswered until the test ends. Return an event that the first one sets."""
        arrived, test_ended = threading.Event(), threading.Event()
        self.addCleanup(test_ended.set)

        def hang(request):
            arrived.set()
            test_ended.wait(30)
            return "late"

        self.site.pages[path] = hang
        return arrived

    def page(self, html, path="/"):
        """Serve the page at the path, and return the command that opens it."""
        self.site.pages[path] = html
        return visit(self.site.url + path)

    def outputs(self, *calls):
        """Approve the calls as one item, and return their outputs. It raises if a call fails."""
        id = self.driver.offer(batch(*calls))["pending"]["id"]
        self.driver.approve(id)
        return [call["output"] for call in self.driver.log(id)[0]["calls"]]

    def failure(self, *calls):
        """Approve the calls as one item, check that only the last one fails, and return its output."""
        with self.assertRaises(Failed):
            self.outputs(*calls)
        results = self.driver.status()["last"]["calls"]
        self.assertEqual([call["outcome"] for call in results], ["done"] * (len(calls) - 1) + ["failed"], results)
        return results[-1]["output"]

    def browsers(self):
        """Return the ID and command line of each Chromium process that names this test's temporary folder."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                line = (process / "cmdline").read_bytes()
            except OSError:
                continue
            if b"chrom" in line.partition(b"\0")[0] and os.fsencode(self.folder) in line:
                found.append((int(process.name), line))
        return found
