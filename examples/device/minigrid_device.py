"""A MiniGrid or BabyAI level as a TCP device. It needs `pip install minigrid`.

Mirror Bot's (0, 0) facing N is wherever the level starts the agent. Moves are relative, so MiniGrid's own
axes (+y down, heading 0 east) never cross the wire.
"""

import argparse
import json
import socketserver
import sys
import threading
from contextlib import redirect_stdout, suppress
from typing import Any

import gymnasium
from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT

MOVES = ("left", "right", "forward")
EXTRA_COMMANDS = ("pickup", "drop", "toggle")
DOOR_STATES = ("open", "closed", "locked")


class Level:
    def __init__(self, name: str, seed: int) -> None:
        self.name = name
        self.world: Any = gymnasium.make(name).unwrapped
        with redirect_stdout(sys.stderr):  # BabyAI prints as it samples
            self.world.reset(seed=seed)
        self.over = self.solved = False
        self.lock = threading.Lock()

    def answer(self, command: str) -> dict[str, Any]:
        if command == "hello":
            return {
                "ok": True,
                "name": self.name,
                "commands": EXTRA_COMMANDS,
                "goal": self.world.mission,
                "see": self.see(),
            }
        if command == "stop":
            return {"ok": True}
        if command not in (*MOVES, *EXTRA_COMMANDS):
            return {"ok": False, "error": "unknown command"}
        if self.over:
            return {"ok": False, "error": "the level is over; start the device again"}
        before = tuple(self.world.agent_pos)
        # The level's step limit is ignored: a person sets the pace here.
        _, reward, self.over, _, _ = self.world.step(self.world.actions[command])
        self.solved = self.over and reward != 0
        moved = command != "forward" or tuple(self.world.agent_pos) != before
        return {"ok": True, "moved": moved, "see": self.see(), "done": bool(self.solved)}

    def see(self) -> str:
        view = self.world.gen_obs()["image"]
        middle, bottom = len(view) // 2, len(view) - 1
        things = [f"just ahead: {_thing(view[middle][bottom - 1])}"]
        for column, cells in enumerate(view):
            for row, cell in enumerate(cells):
                is_scenery = IDX_TO_OBJECT[cell[0]] in ("unseen", "empty", "wall")
                if not is_scenery and (column, row) != (middle, bottom):
                    side = f"{abs(column - middle)} {'left' if column < middle else 'right'}"
                    things.append(f"{_thing(cell)} {bottom - row} ahead, {side}")
        if held := self.world.carrying:
            things.append(f"carrying: {held.color} {held.type}")
        return "; ".join(things)


def _thing(cell: Any) -> str:
    kind = str(IDX_TO_OBJECT[cell[0]])
    if kind in ("empty", "wall"):
        return kind
    return f"{DOOR_STATES[cell[2]] + ' ' if kind == 'door' else ''}{IDX_TO_COLOR[cell[1]]} {kind}"


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, level: Level, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.level = level


class Handler(socketserver.StreamRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        for line in self.rfile:
            with suppress(ValueError, KeyError, TypeError, OSError), self.server.level.lock:
                request = json.loads(line)
                reply = {"id": request["id"], **self.server.level.answer(request["cmd"])}
                self.wfile.write(json.dumps(reply).encode() + b"\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("level", nargs="?", default="BabyAI-GoToRedBall-v0")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--port", type=int, default=7654)
    options = parser.parse_args()
    with Server(Level(options.level, options.seed), options.port) as server, suppress(KeyboardInterrupt):
        print(f"export MIRROR_DEVICE=tcp://127.0.0.1:{server.server_address[1]}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
