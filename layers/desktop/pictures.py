"""A part of the screen as pixels: cutting, marking, comparing, and PNG."""

import struct
import zlib
from typing import NamedTuple

CARET_WIDTH, RING = 3, 36  # pixels
_RED, _WHITE = b"\xff\x00\x00", b"\xff\xff\xff"


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    def around(self, x: int, y: int, width: int, height: int) -> "Box":
        """Return a box of that size inside this one, centred on the point as nearly as possible."""
        left = max(self.left, min(x - width // 2, self.left + self.width - width))
        return Box(left, max(self.top, min(y - height // 2, self.top + self.height - height)), width, height)


SCREEN = Box(0, 0, 1280, 800)


class Picture(NamedTuple):
    box: Box
    rgb: bytes

    @classmethod
    def of_the_screen(cls, bgrx: bytes) -> "Picture":
        rgb = bytearray(len(bgrx) // 4 * 3)
        rgb[0::3], rgb[1::3], rgb[2::3] = bgrx[2::4], bgrx[1::4], bgrx[0::4]
        return cls(SCREEN, bytes(rgb))

    def cut(self, box: Box) -> "Picture":
        starts = (self._offset(box.left, y) for y in range(box.top, box.top + box.height))
        return Picture(box, b"".join(self.rgb[start : start + 3 * box.width] for start in starts))

    def ringed(self, x: int, y: int) -> "Picture":
        """Return a copy with a ring around the point.

        It is wide enough to leave a label readable, and has two colours so that it shows on any background.
        """
        rgb, (left, top, width, height) = bytearray(self.rgb), self.box
        for row in range(max(top, y - RING), min(top + height, y + RING + 1)):
            for column in range(max(left, x - RING), min(left + width, x + RING + 1)):
                if RING - 4 <= (distance := abs(complex(column - x, row - y))) <= RING or distance < 2.5:
                    start = self._offset(column, row)
                    rgb[start : start + 3] = _WHITE if distance > RING - 1 else _RED
        return Picture(self.box, bytes(rgb))

    def looks_like(self, other: "Picture") -> bool:
        """Return whether the pictures differ by at most a blinking caret, which is a few adjacent columns."""
        step = 3 * self.box.width
        columns = [at // 3 for at in range(step) if self.rgb[at::step] != other.rgb[at::step]]
        return not columns or columns[-1] - columns[0] < CARET_WIDTH

    def png(self) -> bytes:
        step = 3 * self.box.width
        rows = b"".join(b"\0" + self.rgb[start : start + step] for start in range(0, len(self.rgb), step))
        head = struct.pack(">IIBBBBB", self.box.width, self.box.height, 8, 2, 0, 0, 0)
        chunks = (b"IHDR" + head, b"IDAT" + zlib.compress(rows, 4), b"IEND")
        framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
        return b"\x89PNG\r\n\x1a\n" + b"".join(framed)

    def _offset(self, x: int, y: int) -> int:
        return 3 * ((y - self.box.top) * self.box.width + x - self.box.left)
