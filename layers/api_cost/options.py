"""The flags of `cost.py propose`."""

from typing import NamedTuple

from .reading import packs
from mirrorbot.lib.errors import BadInput


class Options(NamedTuple):
    file: str
    inputs: str | None = None
    model: str | None = None
    pick: int | None = None
    samples: int | None = None
    """None leaves the number to the sequential test."""
    min_agreement: float = 0.95
    search: bool = False
    max_calls: int | None = None
    jobs: int | None = None
    column: str | None = None
    temperature: float | None = None
    unordered: bool = False
    pack: int | None = None
    sheet: str | None = None

    def check(self) -> None:
        for flag, value, lowest, highest in (
            ("--samples", self.samples, 2, 10_000),
            ("--min-agreement", self.min_agreement, 0, 1),
            ("--max-calls", self.max_calls, 0, 1_000_000),
            ("--jobs", self.jobs, 1, 64),
            ("--temperature", self.temperature, 0, 2),
            ("--pack", self.pack, 2, packs.LARGEST),
        ):
            if value is not None and not lowest <= value <= highest:
                raise BadInput(f"{flag} must be from {lowest} to {highest}, not {value}")
        for part, name in (("column", self.column), ("sheet", self.sheet)):
            if name is not None and not self.inputs:
                raise BadInput(f"--{part} picks a {part} of --inputs; give that table too")

    @property
    def pack_sizes(self) -> list[int]:
        """The pack sizes to try, largest first. With --search, each is half of the one before."""
        sizes = [self.pack] if self.pack else []
        while self.search and sizes and sizes[-1] > 2:
            sizes.append(max(sizes[-1] // 2, 2))
        return sizes
