"""Draw a scene as a text map."""

from mirrorbot.data.text import escape
from mirrorbot.lib.types import Json
from mirrorbot.robot.pose import HEADINGS, Cell, Pose

LEGEND = "^>v< robot   o visited   . not visited   * pending path   # no floor"


def draw(scene: Json) -> str:
    pose = Pose.of(scene)
    marks: dict[Cell, str] = {}
    for key, mark in (("open", "."), ("visited", "o"), ("path", "*")):
        marks |= dict.fromkeys([(x, y) for x, y in scene[key]], mark)
    marks |= {(x, y): place["letter"] for place in scene.get("places", ()) for x, y in place["cells"]}
    if scene["end"]:
        marks[Pose.of(scene["end"]).cell] = "*"
    marks[pose.cell] = "^>v<"[HEADINGS.index(pose.heading)]
    columns = _span([x for x, _ in marks], *scene["window"]["x"])
    rows = _span([y for _, y in marks], *scene["window"]["y"])
    width = max(len(str(number)) for number in (*columns, *rows))
    table = [[str(y), *(marks.get((x, y), "#") for x in columns)] for y in reversed(rows)]
    table.append(["", *map(str, columns)])
    lines = [" ".join(entry.rjust(width) for entry in row) for row in table]
    ending = f", and would end at {_where(Pose.of(scene['end']), scene)}" if scene["end"] else ""
    places = "".join(f"   {place['letter']} {escape(place['name'])}" for place in scene.get("places", ()))
    return "\n".join([*lines, LEGEND + places, f"at {_where(pose, scene)}{ending}"])


def _where(pose: Pose, scene: Json) -> str:
    names = [escape(place["name"]) for place in scene.get("places", ()) if list(pose.cell) in place["cells"]]
    return f"{pose} ({names[0]})" if names else str(pose)


def _span(used: list[int], lowest: int, highest: int) -> range:
    """Return the range that covers `used` with a margin of one cell, clipped to the window."""
    return range(max(min(used) - 1, lowest), min(max(used) + 1, highest) + 1)
