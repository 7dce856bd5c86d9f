"""A scripted device on a loopback port or a pseudo-terminal. It keeps every request that it gets."""

import json
import os
import socket
import threading
from contextlib import suppress

SILENCE, CUT, ANSWER_THEN_CUT = "silence", "cut", "answer, then cut"


class FakeDevice:
    """A unit is one step or turn of an approved move. Its request has an ID of the form ITEM.NUMBER.

    `script` maps the position of a unit in `units` to what the device does with it: a dict of fields to reply with, one
    of the faults above, or an Event to wait for before replying. `hello` and `stop` say the same for those requests.
    The device ignores its next `deaf_for` lines, as a board does while it restarts.
    """

    def __init__(self, case):
        self.case, self.requests, self.script = case, [], {}
        self.hello = {"name": "rover"}
        self.deaf_for, self.stop = 0, {}

    @property
    def units(self):
        return [request for request in self.requests if "." in request["id"]]

    @property
    def stops(self):
        return [request for request in self.requests if request["cmd"] == "stop" and "." not in request["id"]]

    def on_tcp(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.case.addCleanup(self._stop_listening)
        _in_background(self._accept, self.listener)
        return f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"

    def on_serial(self):
        import pty

        ours, theirs = pty.openpty()
        self.case.addCleanup(os.close, theirs)

        def serve():
            with open(ours, "rb", buffering=0) as lines:
                self._serve(lines, lambda data: os.write(ours, data))

        _in_background(serve)
        return f"serial:{os.ttyname(theirs)}?baud=9600"

    def unplug(self):
        """Refuse new connections. The port stays bound, so that no other test's server can take it."""
        address = self.listener.getsockname()
        self._stop_listening()
        self.listener = socket.socket()
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.listener.bind(address)

    def _stop_listening(self):
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self, listener):
        while True:
            _in_background(self._talk, listener.accept()[0])

    def _talk(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection, connection.makefile("rb") as lines:
            self._serve(lines, connection.sendall)

    def _serve(self, lines, write):
        def reply(request, **fields):
            # Before each reply come a boot message, a reply to another request, and an echo, all to be ignored.
            noise = b'\xff boot\r\n{"id":"late","ok":true}\n' + json.dumps(request).encode() + b"\n"
            write(noise + json.dumps({"id": request["id"], "ok": True, **fields}).encode() + b"\r\n")

        for line in lines:
            if self.deaf_for:
                self.deaf_for -= 1
                continue
            request, number = json.loads(line), len(self.units)
            self.requests.append(request)
            if "." in request["id"]:
                plan = self.script.get(number, {})
            else:
                plan = self.hello if request["cmd"] == "hello" else self.stop
            if isinstance(plan, threading.Event):
                _in_background(lambda plan=plan, request=request: plan.wait(20) and reply(request))
            elif plan not in (SILENCE, CUT):
                reply(request, **({} if plan == ANSWER_THEN_CUT else plan))
            if plan in (CUT, ANSWER_THEN_CUT):
                return


def _in_background(work, *arguments):
    def quietly():
        with suppress(OSError):
            work(*arguments)

    threading.Thread(target=quietly, daemon=True).start()
