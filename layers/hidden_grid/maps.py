"""Read a floor plan, and draw it again for the model. Errors are ValueErrors that name the line."""

import re
import zlib
from typing import NamedTuple

from mirrorbot.data.text import brief
from mirrorbot.robot.pose import Cell

MAX_SIDE, MAX_SIDE_OF_MOVINGAI = 200, 512
_NAMING = r"\s*([^\W\d_])\s*[=:]\s*(\S.*?)\s*"
Rows = list[tuple[int, str]]
"""Lines with their numbers."""


class Place(NamedTuple):
    letter: str
    name: str
    cells: tuple[Cell, ...]


class World(NamedTuple):
    """The cells that the robot can reach, and the named places."""

    name: str
    cells: frozenset[Cell]
    places: tuple[Place, ...] = ()


THREE_BY_THREE = World("3x3", frozenset((x, y) for x in range(3) for y in range(3)))


class _Picture(NamedTuple):
    """A floor plan as it is drawn. Its cells count from the top left."""

    floor: set[Cell]
    start: Cell | None
    lettered: dict[str, list[Cell]]


def parse(text: str, given_start: str | None) -> World:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    rows, names = _split_off_names(lines)
    is_movingai = bool(rows) and rows[0][1].lower().split()[0] == "type"
    picture = _movingai(rows, names) if is_movingai else _drawn(rows, names)
    left, top = picture.start or _start_from(given_start, picture.floor)
    cells = _reachable({(across - left, top - down) for across, down in picture.floor})
    places = []
    for letter, name in names.items():
        if letter not in picture.lettered:
            raise ValueError(f"{letter} is named {brief(name)}, but appears nowhere in the picture")
        places.append(
            Place(letter, name, tuple((across - left, top - down) for across, down in picture.lettered[letter]))
        )
    # Named by its cells, so that saving the same plan another way changes nothing.
    return World(f"plan-{zlib.crc32(repr(sorted(cells)).encode()):08x}", cells, tuple(places))


def for_the_model(world: World) -> str:
    columns, rows = (range(min(values), max(values) + 1) for values in zip(*world.cells, strict=True))
    if max(len(columns), len(rows)) > MAX_SIDE:
        raise ValueError(f"a map of over {MAX_SIDE} by {MAX_SIDE} is too large to show; unset MIRROR_MAP_SHOWN")
    marks = dict.fromkeys(world.cells, ".")
    marks |= {cell: place.letter for place in world.places for cell in place.cells if cell in world.cells}
    width = max(len(str(y)) for y in rows)
    return "\n".join(
        [
            f"The floor plan, with north up. Each row starts at x={columns[0]}; # cannot be entered.",
            *(f"y={y:<{width}} " + "".join(marks.get((x, y), "#") for x in columns) for y in reversed(rows)),
            *(_where(place, world) for place in world.places),
        ]
    )


def _where(place: Place, world: World) -> str:
    cells = [f"[{x},{y}]" for x, y in place.cells if (x, y) in world.cells]
    more = " and beside" if len(cells) > 4 else ""
    where = f"at {' '.join(cells[:4])}{more}" if cells else "which cannot be reached"
    return f"{place.letter} = {place.name}, {where}"


def _split_off_names(lines: Rows) -> tuple[Rows, dict[str, str]]:
    rows, names = [], dict[str, str]()
    for number, line in lines:
        if naming := re.fullmatch(_NAMING, line[:200]):
            if naming[1] in names:
                raise ValueError(f"line {number}: {naming[1]} is named twice")
            names[naming[1]] = naming[2]
        elif names:
            raise ValueError(f"line {number}: after the picture, each line names a letter, as in k = kitchen")
        else:
            rows.append((number, line))
    return rows, names


def _drawn(rows: Rows, names: dict[str, str]) -> _Picture:
    """Read our own format (`.` for floor, `S` for the start), or a maze (spaces, the start `A` and the goal `B`)."""
    indent = min((len(row) - len(row.lstrip()) for _, row in rows), default=0)
    rows = [(number, row.rstrip()[indent:]) for number, row in rows]
    _require_size(rows, MAX_SIDE)
    marks = {mark for _, row in rows for mark in row}
    is_maze = "." not in marks and "#" in marks and not marks.isdisjoint(" A")
    if is_maze:  # editors strip the spaces that end a line
        width = max(len(row) for _, row in rows)
        rows = [(number, row.ljust(width)) for number, row in rows]
        if "B" in marks:
            names.setdefault("B", "B")
    start_mark = "A" if is_maze and "S" not in marks else "S"
    picture = _picture(rows, " " if is_maze else ".", "#", start_mark, names, indent)
    starts = [
        (number, down, found.start())
        for down, (number, row) in enumerate(rows)
        for found in re.finditer(start_mark, row)
    ]
    if len(starts) > 1:
        raise ValueError(f"line {starts[1][0]}: a second {start_mark}; mark one start only")
    return picture._replace(start=(starts[0][2], starts[0][1]) if starts else None)


def _movingai(rows: Rows, names: dict[str, str]) -> _Picture:
    """Read a benchmark map of movingai.com: a header, then terrain. Ground and swamp are floor."""
    header = [row.lower().split() for _, row in rows[:4]]
    sizes = {words[0]: words[-1] for words in header}
    if header[-1] != ["map"] or not all(sizes.get(side, "").isdecimal() for side in ("height", "width")):
        raise ValueError(f"line {rows[0][0]}: a MovingAI map starts with the lines type, height, width and map")
    terrain = [(number, row.strip()) for number, row in rows[4:]]
    _require_size(terrain, MAX_SIDE_OF_MOVINGAI)
    if len(terrain) != int(sizes["height"]):
        raise ValueError(f"its header says height {sizes['height']}, but it has {len(terrain)} rows")
    return _picture(terrain, ".GS", "@OTW", "", names, 0)


def _picture(rows: Rows, floors: str, walls: str, start: str, names: dict[str, str], indent: int) -> _Picture:
    picture = _Picture(set(), None, {})
    for down, (number, row) in enumerate(rows):
        for across, mark in enumerate(row):
            if mark in names:
                picture.lettered.setdefault(mark, []).append((across, down))
            if mark in floors or mark in names or mark == start:
                picture.floor.add((across, down))
            elif mark not in walls:
                advice = f"; to make it a place, add a line such as {mark} = kitchen" if mark.isalpha() else ""
                known = f"floor ({brief(floors)}), wall ({brief(walls)}){f' or the start ({start})' if start else ''}"
                raise ValueError(f"line {number}, column {indent + across + 1}: {brief(mark)} is not {known}{advice}")
    return picture


def _require_size(rows: Rows, limit: int) -> None:
    for down, (number, row) in enumerate(rows):
        if down >= limit or len(row) > limit:
            raise ValueError(f"line {number}: a map is at most {limit} by {limit}")


def _start_from(setting: str | None, floor: set[Cell]) -> Cell:
    example = "{},{}".format(*min(floor, key=lambda cell: cell[::-1], default=(0, 0)))
    how = f"the column and row of a floor cell, from the top left and counting from 0, as in MIRROR_START={example}"
    if setting is None:
        raise ValueError(f"there is no S or other start; mark one, or give {how}")
    numbers = re.fullmatch(r"\(?\s*(\d{1,9})\s*[,; ]\s*(\d{1,9})\s*\)?", setting)
    if not numbers or (start := (int(numbers[1]), int(numbers[2]))) not in floor:
        raise ValueError(f"MIRROR_START is {brief(setting)}, but must be {how}")
    return start


def _reachable(floor: set[Cell]) -> frozenset[Cell]:
    found, frontier = {(0, 0)}, [(0, 0)]
    while frontier:
        x, y = frontier.pop()
        for cell in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)):
            if cell in floor and cell not in found:
                found.add(cell)
                frontier.append(cell)
    return frozenset(found)
