"""The context of `approve`: carry out one item, at most once."""

from mirrorbot import Json, commands, strictjson
from mirrorbot.context import Context, Parts
from mirrorbot.errors import Broken, Failed, MirrorError, OutcomeUnknown
from mirrorbot.robot import Pose, walk
from mirrorbot.store import Overtaken

RESOLVE_ADVICE = "look at what happened, then say `resolve ran` or `resolve not-ran`"


class Running(Context):
    def __init__(self, parts: Parts, saved: Json) -> None:
        super().__init__(parts, saved)
        self._as_saved = strictjson.copy(saved)
        self._before = self.pose
        self._unit: Json | None = None

    def carry_out(self) -> str:
        """Run `self.item` and save its outcome. Returns the text for the person."""
        with self.until_item_ends:
            try:
                result, failure = self._run_and_save()
            except MirrorError as error:
                if not self.went_outside:
                    raise
                raise OutcomeUnknown(
                    f"the outcome of {self.item['id']} is unknown: {error}; {RESOLVE_ADVICE}"
                ) from error
        if failure:
            raise failure
        return result

    def outside(self) -> None:
        if self._unit is None:
            super().outside()
        if not self.went_outside:
            self.until_item_ends.enter_context(self._store.running())
        mark = {
            "item": self._as_saved["pending"],
            "unit": self._unit,
            "units_done": self.units_done,
            "before": self._before.as_json(),
            "cells": self.trail.cells,
        }
        try:
            self.commit({**self._as_saved, **self.pose.as_json(), "pending": None, "started": mark})
        except Overtaken as error:
            if self.went_outside:  # this unit has not started, so the outcome is known
                raise Failed(f"{error}; the rest of {self.item['id']} did not run") from error
            raise
        self.went_outside = True

    def _run_and_save(self) -> tuple[str, Failed | None]:
        command, result, failure = self.item["command"], "", None
        approval = self.log(command["cmd"], **loggable_arguments(command), event="approved", id=self.item["id"])
        try:
            result = self._run(command)
            if self._ending:
                raise self._ending
        except Failed as error:
            if isinstance(error, Broken) or not self.went_outside:
                raise
            failure = error
        self._unit, self.outcome = None, "failed" if failure else "done"
        # An approval that went outside was logged before its effect, so its end needs a line of its own.
        ending = self.log(command["cmd"], id=self.item["id"], outcome=self.outcome) if self.went_outside else approval
        ending.update(pose_fields(self.pose))
        if failure:
            ending["error"] = str(failure)
        try:
            self.call("after_run", command, self._before)
            return conclude(self, result), failure
        except Failed as error:
            if isinstance(error, Broken) or not self.went_outside:
                raise
            self.commit({**self._as_saved, **self.pose.as_json(), "pending": None})
            return "", error

    def _run(self, command: Json) -> str:
        self._unit = command
        answer = [command] if command["cmd"] in commands.PRIMITIVES else self.call("run", command)
        if answer is None or answer is False:
            raise Broken(f"no active layer runs {commands.describe(command)}; deny it")
        headline = f"approved {self.item['id']}: {command['cmd']}"
        if not isinstance(answer, list):
            return headline if answer is True else f"{headline}: {answer}"
        if not commands.are_primitives(answer) or self.item["steps"] not in ([], answer):
            raise Broken(f"a layer's run hook gave steps for {command['cmd']} that are not the primitives shown")
        if not self.item["steps"]:  # `hold` has not seen these, and a limit written there must cover them
            self.call("hold", strictjson.copy({**self.item, "steps": answer}))
        self.state.update(walk(self.pose, answer, self.trail, self.inside, self._take_unit).as_json())
        return f"approved {self.item['id']}: {commands.describe(command)}, now at {self.pose}"

    def _take_unit(self, pose: Pose, unit: Json) -> bool:
        self.state.update(pose.as_json())
        if self._ending:
            raise self._ending
        self._unit = unit
        moved = self.call("step", unit) is not False
        self.units_done += 1
        return moved


def in_doubt(item: Json) -> OutcomeUnknown:
    return OutcomeUnknown(f"the outcome of {item['id']} is unknown; {RESOLVE_ADVICE}")


def conclude(s: Context, result: str) -> str:
    """The end of every approval: the last hooks, then one save."""
    result = s.call("result", result, s.item["command"])
    s.call("after_approve")
    s.commit()
    return "\n".join([result, *s.told])


def settle(s: Context, outcome: str, at: Pose | None) -> str:
    """Apply the unit in doubt to the sandbox, or not, and drop the rest of its item."""
    started, s.state["started"] = s.state["started"], None
    s.item, s.outcome, s.went_outside = started["item"], outcome, True
    s.trail.cells = [(x, y) for x, y in started["cells"]]
    pose = at or (s.pose.after(started["unit"]) if outcome == "ran" else s.pose)
    if pose.cell != s.pose.cell:
        s.trail.cells.append(pose.cell)
    s.state.update(pose.as_json())
    command = s.item["command"]
    s.log(command["cmd"], event="resolved", id=s.item["id"], outcome=outcome, **pose_fields(pose))
    result, settled = f"resolved {s.item['id']} as {outcome}, now at {pose}", strictjson.copy(s.state)
    try:
        s.call("after_run", command, Pose.of(started["before"]))
        return conclude(s, result)
    except MirrorError as error:  # the layer that caused the doubt must not be able to keep it
        s.state = settled
        s.commit()
        s.warn(str(error))
        return result


def loggable_arguments(command: Json) -> Json:
    """A primitive's `n` stands alone; other arguments could collide with the log's own keys."""
    arguments = {key: value for key, value in command.items() if key != "cmd"}
    return arguments if command["cmd"] in commands.PRIMITIVES or not arguments else {"args": arguments}


def pose_fields(pose: Pose) -> Json:
    return {"position": f"{pose.x},{pose.y}", "heading": pose.heading}
