"""MicroPython firmware for a two-motor robot on USB serial. Copy it to the board as main.py.

It drives by time, so set the pins and the two durations for your own robot. The pins below suit a Raspberry Pi
Pico (GP2 to GP6). Do not keep them on an ESP32, where 3 is the serial input and 6 belongs to the flash memory.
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
MAX_WAITING = 8


def set_motors(left: int, right: int) -> None:
    for (ahead, back), direction in ((LEFT_MOTOR, left), (RIGHT_MOTOR, right)):
        ahead.value(direction > 0)
        back.value(direction < 0)


class Rover:
    """Never blocks while a motor runs. Even printing can block, so replies wait until the motors are off."""

    def __init__(self) -> None:
        self.move_id = ""
        self.ends_at = 0
        self.waiting: list[dict[str, object]] = []

    def reply(self, id: str, **fields: object) -> None:
        see = "clear ahead" if BUMPER.value() else "something touches the bumper"
        fields.update(id=id, ok="error" not in fields, see=see)
        self.waiting = self.waiting[1 - MAX_WAITING :] + [fields]

    def handle(self, id: str, command: str) -> None:
        if command == "hello":
            self.reply(id, name="rover")
        elif command == "stop":
            self.end_move(error="stopped part-way")
            self.reply(id)
        elif command not in MOVES or self.move_id:
            self.reply(id, error="busy" if self.move_id else "unknown command")
        elif command == "forward" and not BUMPER.value():
            self.reply(id, moved=False)
        elif id:  # it is what says that a move is under way
            left, right, duration = MOVES[command]
            self.move_id, self.ends_at = id, ticks_add(ticks_ms(), duration)
            set_motors(left, right)

    def end_move(self, **fields: object) -> None:
        set_motors(0, 0)
        if self.move_id:
            self.reply(self.move_id, **fields)
        self.move_id = ""

    def tick(self) -> None:
        if self.move_id and ticks_diff(ticks_ms(), self.ends_at) >= 0:
            self.end_move()
        while self.waiting and not self.move_id:
            print(json.dumps(self.waiting.pop(0)))


def main() -> None:
    rover, line = Rover(), ""
    incoming = select.poll()
    incoming.register(sys.stdin, select.POLLIN)
    while True:
        rover.tick()
        if not incoming.poll(2):
            continue
        byte = sys.stdin.buffer.read(1)  # read as text, a stray byte would wait for the rest of its character
        if not byte:
            return
        if byte == b"\n":
            try:
                request = json.loads(line[line.rindex("{") :])
                rover.handle(request["id"], request["cmd"])
            except Exception:  # noise on the line
                pass
            line = ""
        elif 32 <= byte[0] < 127:
            line = (line + chr(byte[0]))[-MAX_LINE:]


try:
    set_motors(0, 0)
    print("rover is up")
    main()
finally:
    set_motors(0, 0)
