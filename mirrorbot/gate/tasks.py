"""The part of the context that begins, leaves and ends the agent's task. An owned item belongs to no task."""

import time
from dataclasses import replace
from functools import partial

from mirrorbot.data.text import escape
from mirrorbot.gate.operation import Operation
from mirrorbot.store import ids
from mirrorbot.store.records import BY_A_PROGRAM, DROPPED, OPEN, STOPPED, UNKNOWN, Task, subject_of
from mirrorbot.store.transaction import Transaction


class TaskMethods(Operation):
    @property
    def task(self) -> str | None:
        task = None if self.caller else self.current_task
        return task.text if task and task.is_open else None

    @property
    def task_id(self) -> str:
        return self.current_task.id if self.current_task and not self.caller else ""

    def subject_for(self, text: str | None) -> int:
        return subject_of(*self.settings.keys.scrub((self.settings.get("MIRROR_GOAL"), text)))

    def begin_task(self, text: str | None, follows_on: bool = False) -> None:
        task = Task(ids.new(), self.agent.name, text, time.time(), subject=self.subject_for(text))
        if follows_on and (earlier := self.current_task):
            task = replace(task, budget=earlier.budget, model_flags=earlier.model_flags)
        else:
            task = replace(task, budget=self.settings.task_budget, model_flags=self.settings.model_flags)
        self.switch_task(task if text else None)

    def require_room_for_a_task(self) -> None:
        if self.in_flight and self.in_flight.status == UNKNOWN:
            raise self.in_flight.in_doubt()
        item = self.pending
        if item and (item.origin.by == BY_A_PROGRAM or not item.goes_with(self.task_id)):
            raise item.already_pending()  # withdrawing a review would lose a program's work

    def take_up(self, task: Task) -> None:
        if task.id != self.task_id:
            self.require_room_for_a_task()
            self.switch_task(task)
        if task.status in (DROPPED, STOPPED):
            self.reopen_task()

    def keep_flags(self) -> bool:
        task, budget, flags = self.current_task, self.settings.task_budget, self.settings.model_flags
        if not task or not (budget or (flags and task.model_flags)):
            return False
        if flags and task.model_flags:
            kept = flags if "MIRROR_PROVIDER" in flags else {**task.model_flags, **flags}
            for id in self.history.family(task.id):
                self.on_commit(partial(Transaction.update_task, id=id, model_flags=kept))
        if budget:
            self.on_commit(lambda tx: tx.update_task(tx.root_of(task).id, budget=budget))
        return True

    def switch_task(self, task: Task | None) -> None:
        """Leave the current task for `task`, or for none. The old task's pending item is withdrawn."""
        earlier, self.current_task, item = self.current_task, task, self.pending
        if task:
            self.on_commit(lambda tx: tx.begin_task(task))
        else:
            self.on_commit(lambda tx: tx.leave_task(self.agent.name, "its task was dropped"))
        if earlier and item and item.goes_with(earlier.id) and item.id != earlier.closed_by:
            self.tell(f"withdrew {item.id}, which waited for the task before: {escape(item.headline)}")
            vars(self)["pending"] = None  # overwrite the cached property
        if earlier and earlier.status in (OPEN, STOPPED):  # stopping it has called no hook
            self.call("task_ended", replace(earlier, status=DROPPED))

    def end_task(self, status: str, closing: str) -> None:
        if task := self.current_task:
            closed_by = self.item.get("id")
            self.current_task = replace(task, status=status, closing=closing, closed_by=closed_by)
            self.on_commit(lambda tx: tx.end_task(task.id, status, closing, closed_by))
            self.call("task_ended", self.current_task)

    def reopen_task(self) -> None:
        if task := self.current_task:
            self.current_task = replace(task, status=OPEN, closing=None)
            self.on_commit(lambda tx: tx.reopen_task(task.id))

    def forget_transcript(self) -> None:
        if task := self.current_task:
            fresh = Task(ids.new(), task.agent, task.text, time.time(), task.status, task.closing)
            self.switch_task(replace(fresh, budget=task.budget, model_flags=task.model_flags))
