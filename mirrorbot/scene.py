"""A bounded window on the world, for anything that draws it."""

from mirrorbot import Json
from mirrorbot.context import Context

RADIUS = 6


def build(s: Context, visited: list[list[int]]) -> Json:
    pose, pending = s.pose, s.state["pending"]
    columns = range(pose.x - RADIUS, pose.x + RADIUS + 1)
    rows = range(pose.y - RADIUS, pose.y + RADIUS + 1)
    # Approving a new function saves it and moves nothing.
    steps = pending["steps"] if pending and not pending.get("new") else []
    end, trail = s.preview(steps)
    return {
        **pose.as_json(),
        "window": {"x": [columns[0], columns[-1]], "y": [rows[0], rows[-1]]},
        "open": [[x, y] for y in rows for x in columns if s.inside(x, y)],
        "visited": [[x, y] for x, y in visited if x in columns and y in rows],
        "path": [list(cell) for cell in trail.cells],
        "end": end.as_json() if steps else None,
    }
