"""The outside world, in a process of its own: a model and a device, both steered through files."""

import json
import multiprocessing
import select
import socket
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.harness import ScriptedModel, completion
from mirrorbot import Json


class World:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.set_fault("")
        ours, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=self._run, args=(theirs,), daemon=True)
        self._process.start()
        self.model_url, self.device_port = ours.recv()

    def will_propose(self, *commands: Json) -> None:
        """One for each request. The last is repeated."""
        (self.folder / "commands").write_text("\n".join(map(json.dumps, commands)))
        (self.folder / "requests").write_text("")

    def requests(self) -> list[str]:
        """The last two messages of each, since `will_propose`."""
        return (self.folder / "requests").read_text().splitlines()

    def set_fault(self, fault: str) -> None:
        (self.folder / "fault").write_text(fault)

    def forget(self) -> None:
        (self.folder / "receipts").write_text("")

    def receipts(self) -> list[list[str]]:
        """Each effect's id and command. The device has one thread, so it answers this after all earlier lines."""
        with socket.create_connection(("127.0.0.1", self.device_port)) as link:
            link.sendall(b'{"id":"h","cmd":"hello"}\n')
            link.recv(100)
        return [line.split() for line in (self.folder / "receipts").read_text().splitlines()]

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _run(self, report: Connection) -> None:
        listener = socket.create_server(("127.0.0.1", 0))
        report.send((ScriptedModel(self._answer).url, listener.getsockname()[1]))
        links = [listener]
        while True:
            for link in select.select(links, [], [])[0]:
                if link is listener:
                    links.append(listener.accept()[0])
                elif not self._serve(link):
                    links.remove(link)
                    link.close()

    def _answer(self, body: Json) -> Json | int:
        fault, view = (self.folder / "fault").read_text(), json.loads(body["messages"][-1]["content"])
        if fault.isdigit():
            return int(fault)
        if "define" in view:
            steps = [{"cmd": "forward", "n": 2}, {"cmd": "right"}]
            return completion(json.dumps({"name": view["define"], "steps": steps, "repeat": 2}))
        commands = (self.folder / "commands").read_text().split("\n")
        command = commands[min(len(self.requests()), len(commands) - 1)]
        with (self.folder / "requests").open("a") as requests:
            requests.write(json.dumps(body["messages"][-2:]) + "\n")
        return {"no": "completion"} if fault == "nonsense" else completion(command[:9] if fault == "cut" else command)

    def _serve(self, link: socket.socket) -> bool:
        with suppress(OSError):
            data = link.recv(65536)
            for request in map(json.loads, data.splitlines()):
                fault = (self.folder / "fault").read_text() if "." in request["id"] else ""
                if "." in request["id"] and fault != "die before":
                    with (self.folder / "receipts").open("a") as receipts:
                        receipts.write(f"{request['id']} {request['cmd']}\n")
                if fault.startswith("die"):
                    return False
                link.sendall(json.dumps({"id": request["id"], "ok": True}).encode() + b"\n")
            return bool(data)
        return False
