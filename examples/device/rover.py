"""MicroPython firmware for a two-motor robot on USB serial. Copy it to the board as main.py.

It drives by time, so set the pins and the two durations for your own robot.
"""

import json
import select
import sys

from machine import Pin
from utime import ticks_add, ticks_diff, ticks_ms

CELL_MS = 400
TURN_MS = 250
LEFT_MOTOR = (Pin(2, Pin.OUT), Pin(3, Pin.OUT))  # ahead, back
RIGHT_MOTOR = (Pin(4, Pin.OUT), Pin(5, Pin.OUT))
BUMPER = Pin(6, Pin.IN, Pin.PULL_UP)  # low when pressed
MOVES = {"forward": (1, 1, CELL_MS), "left": (-1, 1, TURN_MS), "right": (1, -1, TURN_MS)}
MAX_LINE = 200


def set_motors(left: int, right: int) -> None:
    for (ahead, back), direction in ((LEFT_MOTOR, left), (RIGHT_MOTOR, right)):
        ahead.value(direction > 0)
        back.value(direction < 0)


def reply(id: str, **fields: object) -> None:
    fields.update(
        id=id, ok="error" not in fields, see="clear ahead" if BUMPER.value() else "something touches the bumper"
    )
    print(json.dumps(fields))


class Rover:
    """Never blocks, so that `stop` is read during a move."""

    def __init__(self) -> None:
        self.move_id = ""
        self.ends_at = 0

    def handle(self, id: str, command: str) -> None:
        if command == "hello":
            reply(id, name="rover")
        elif command == "stop":
            self.end_move(error="stopped part-way")
            reply(id)
        elif command not in MOVES or self.move_id:
            reply(id, error="busy" if self.move_id else "unknown command")
        elif command == "forward" and not BUMPER.value():
            reply(id, moved=False)
        else:
            left, right, duration = MOVES[command]
            self.move_id, self.ends_at = id, ticks_add(ticks_ms(), duration)
            set_motors(left, right)

    def end_move(self, **fields: object) -> None:
        set_motors(0, 0)
        if self.move_id:
            reply(self.move_id, **fields)
        self.move_id = ""

    def tick(self) -> None:
        if self.move_id and ticks_diff(ticks_ms(), self.ends_at) >= 0:
            self.end_move()


def main() -> None:
    rover, line = Rover(), ""
    incoming = select.poll()
    incoming.register(sys.stdin, select.POLLIN)
    while True:
        rover.tick()
        if not incoming.poll(2):
            continue
        character = sys.stdin.read(1)
        if not character:
            return
        if character != "\n":
            line = (line + character)[-MAX_LINE:]
            continue
        try:
            request = json.loads(line)
            rover.handle(request["id"], request["cmd"])
        except (ValueError, KeyError, TypeError):
            print("ignored a line")
        line = ""


try:
    set_motors(0, 0)
    print("rover is up")
    main()
finally:
    set_motors(0, 0)
