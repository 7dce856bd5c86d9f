"""The robot during one operation: it takes a call's steps one unit at a time, and knows how far it has got."""

from contextlib import suppress
from functools import cached_property

from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import BadInput, Broken, GateClosed
from mirrorbot.lib.types import Json
from mirrorbot.plugin import hooks
from mirrorbot.plugin.commands import ACTS, CHANGES, FUNCTION, MOVE, PROGRAM, Result, Table, describe
from mirrorbot.plugin.context import Approving, Context
from mirrorbot.robot.moves import MOVES, are_moves, count_units
from mirrorbot.robot.pose import HEADINGS, START, Pose, Route, Trail, is_cell, walk
from mirrorbot.store.records import UNKNOWN, Call, Item


def is_wanted(s: Context) -> bool:
    """Return whether the robot is on. Unless MIRROR_ROBOT is set, it is off if the model has other work, like tools."""
    with suppress(BadInput):  # `propose` reports a bad setting, which must not block `deny`
        if (chosen := s.settings.switch("MIRROR_ROBOT")) is not None:
            return chosen
        if opinions := s.call("robot_wanted", s.settings):
            return any(opinions)
    return not any(layer.name == PROGRAM and layer.commands for layer in s.layers)


class Robot:
    """The gate knows it only as a `mirrorbot.plugin.context.World`, which says what each method is for."""

    def __init__(self, s: Approving) -> None:
        self._s = s
        self.trail, self._earlier_trail = Trail(), Trail()
        self.has_moved = False
        self._start: Pose | None = None
        self._unit: Json | None = None
        self._units_made = self._units_planned = 0

    @property
    def pose(self) -> Pose:
        return Pose.of(self._s.state) if "position" in self._s.state else START

    def is_on(self, table: Table | None) -> bool:
        return self._is_wanted if table is None else any(name in table for name in MOVES)

    @cached_property
    def _is_wanted(self) -> bool:
        return is_wanted(self._s)

    def steps_of(self, command: Json) -> list[Json]:
        return [dict(command)] if command["cmd"] in MOVES else []

    def are_steps(self, steps: object) -> bool:
        return are_moves(steps)

    def effect_of(self, record: Json) -> str | None:
        """Return the effect of a record's steps. A `step` hook counts as a motor, unless `has_motor` says no."""
        if not record["steps"]:
            return None
        drivers = hooks.having(self._s.layers, "step")
        is_real = any("has_motor" not in each.handlers or each.ask("has_motor", self._s) for each in drivers)
        return ACTS if is_real and not record.get("new") else CHANGES

    def may_move(self, item: Item) -> bool:
        moves = any(call.steps or call.kind in (MOVE, FUNCTION) for call in item.calls)
        return moves and not item.record.get("new")

    def preview(self, steps: list[Json]) -> tuple[Pose, Trail]:
        trail = Trail()
        return walk(self.pose, steps, trail, self._s.inside), trail

    def pretend(self, steps: list[Json]) -> None:
        self._s.state.update(self.preview(steps)[0].as_json())

    def place(self) -> Json:
        return self.pose.as_json()

    def require_valid(self, state: Json) -> None:
        validity = {"position": is_cell(state.get("position")), "heading": state.get("heading") in HEADINGS}
        for key, is_valid in validity.items():
            if not is_valid:
                raise Broken(f'nothing was saved: a layer gave "{key}" an impossible value')

    def reserve(self) -> None:
        """Take the team's turn at the robot, or raise. It never waits, since a halt could not reach a waiting move."""
        s = self._s
        if not s.has_team:
            return
        s.take_turn("robot", if_taken="another agent is moving the robot; try again once that has ended")
        for item in s.history.open_items():
            if item.status == UNKNOWN and item.agent != s.agent.name and self.may_move(s.history.complete(item)):
                raise GateClosed(f"where the robot is depends on {item.id} of {item.agent}", "resolve that first")

    def begin_call(self) -> None:
        self._earlier_trail.extend(self.trail)
        self.trail, self._start, self._unit = Trail(), self.pose, None
        self._units_made = self._units_planned = 0

    def forget_call(self) -> None:
        self.trail = Trail()

    def walk(self, call: Call, steps: list[Json]) -> Result:
        s = self._s
        if not are_moves(steps) or call.steps not in ([], steps):
            raise Broken(f"a layer gave steps for {call.name} that are not the primitives shown")
        if not call.steps:  # `hold` has not seen these steps yet, and its limits must cover them
            self.reserve()
            s.call("hold", strictjson.copy({**s.item, "steps": steps}))
        self.has_moved, self._units_planned = True, count_units(steps)
        route = Route(self.pose, self.trail, s.inside)
        for unit in route.units(steps):
            if s.ending:
                raise s.ending
            self._unit = unit
            route.record(unit, moved := s.call("step", dict(unit)) is not False)
            if moved:
                self._units_made += 1
            s.state.update(route.pose.as_json())
            s.units_done += 1
        was_blocked = s.went_outside and self.trail.cut_short and not self.trail.fenced
        return Result(output=_moved(self._units_made, self._units_planned, self.pose) if was_blocked else "")

    def progress(self) -> Json:
        mark = {"before": (self._start or self.pose).as_json(), "cells": self.trail.cells}
        if not self._unit:
            return mark
        made, planned = self._units_made, self._units_planned
        where = {"where": f"{describe(self._unit)} (unit {made + 1} of {planned})"} if planned > 1 else {}
        return {**mark, "unit": self._unit, "units_made": made, "units": planned, **where}

    def how_far(self) -> str:
        has_units_left = self._units_planned > 1 and self._units_made < self._units_planned
        return _moved(self._units_made, self._units_planned, self.pose) if has_units_left else ""

    def settle(self, call: Call, mark: Json, has_run: bool, at: tuple[int, int, str] | None) -> tuple[Result, Pose]:
        saved, cells = self.pose, mark.get("cells", [])
        pose = saved
        if at:
            pose = Pose(*at)
        elif has_run:
            pose = saved.after(mark.get("unit", call.command))
        self.trail.cells = [(x, y) for x, y in cells] + ([pose.cell] if pose.cell != saved.cell else [])
        self._s.state.update(pose.as_json())
        before = Pose.of(mark["before"]) if "before" in mark else saved
        planned = mark.get("units", count_units(call.steps))
        made = mark.get("units_made", len(cells)) + (1 if has_run else 0)
        if 0 < made < planned:
            return Result("failed", _moved(made, planned, pose)), before
        return Result("done" if made else "not-run"), before

    def end_item(self) -> None:
        self._earlier_trail.extend(self.trail)
        self.trail = self._earlier_trail

    def log_fields(self) -> Json:
        return {"position": f"{self.pose.x},{self.pose.y}", "heading": self.pose.heading}


def _moved(made: int, planned: int, pose: Pose) -> str:
    return f"moved {made} of {planned}, now at {pose}"
