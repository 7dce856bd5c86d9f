"""The parts of the verb `tasks` that need no team: listing the home's tasks, and resuming one."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mirrorbot.data.text import clip, counted, escape
from mirrorbot.lib.errors import GateClosed
from mirrorbot.lib.types import Json
from mirrorbot.lib.user_files import MIB
from mirrorbot.model import budget
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.verbs import Report
from mirrorbot.store.log_file import timestamp
from mirrorbot.store.records import Task
from mirrorbot.ui import key_loop


def outcome_of(task: Task) -> str:
    return task.status.replace("give_up", "given up")


def listing(s: Context, states: Mapping[str, str]) -> Report:
    """List the tasks, oldest first, each followed by those that it delegated. `states` describes the running ones."""
    tasks, current = s.history.tasks(), {agent.task for agent in s.history.agents().values()}
    known, beneath = {task.id for task in tasks}, dict[str | None, list[Task]]()
    for task in tasks:
        beneath.setdefault(task.parent if task.parent in known else None, []).append(task)

    def family(parent: str | None, depth: int) -> Iterator[tuple[Task, int]]:
        for task in beneath.get(parent, ()):
            yield task, depth
            yield from family(task.id, depth + 1)

    lines, rows = [], []
    for task, depth in family(None, 0):
        row = row_for(s, task, [each for each, _ in family(task.id, 0)])
        row.update(state=states.get(task.id) or row["state"], is_in_hand=task.id in current, depth=depth)
        rows.append(row)
        lines.append("  " * depth + _line_for(task, row, with_agent=s.has_team))
    if s.has_team and any(task.is_open for task in tasks):
        next_step = "drive"
    elif rows:
        next_step = "tasks resume ID"
    else:
        next_step = ""
    keys = {"tasks": rows, "next_step": next_step}
    return Report("\n".join(lines) or "there is no task; give one with `task TEXT`", keys)


def row_for(s: Context, task: Task, workers: Iterable[Task]) -> Json:
    """Return a task's row. Its cost includes that of the `workers`, which are the tasks beneath it."""
    usage = budget.together(each.usage for each in (task, *workers) if each.usage)
    row: Json = {"id": task.id, "agent": task.agent, "text": task.text, "time": timestamp(task.at)}
    row.update(state=outcome_of(task), is_open=task.is_open, parent=task.parent, files=None, tokens=usage)
    row.update(fact for facts in s.call("about_task", task) for fact in facts.items())
    return row


def facts_in_words(row: Json) -> list[str]:
    """Describe how many files a task has changed, its cost, and the size of its draft on disk."""
    usage, facts = row["tokens"], []
    if row["files"]:
        facts.append(counted(row["files"], "file"))
    elif row.get("is_undone"):
        facts.append("undone")
    facts.append(budget.in_words(usage, "usd") if usage["usd"] else f"{budget.in_words(usage, 'total')} tokens")
    if "draft_bytes" in row:
        facts.append(f"a draft of {max(row['draft_bytes'] / MIB, 0.1):,.1f} MiB")
    return facts


def _line_for(task: Task, row: Json, with_agent: bool) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(task.at))
    facts = [task.agent if with_agent else "", row["state"], *facts_in_words(row)]
    words = clip(escape(" ".join((task.text or "")[:400].split())), 100)
    return f"{task.id} {when} {', '.join(filter(None, facts))}: {words}"


def resume(bot: Any, id: str) -> Report:
    """Go back to an earlier task. On a terminal, its conversation continues at once."""
    task: Task = bot.read(lambda s: s.history.find_task(id))
    if task.parent:
        raise GateClosed(f"{task.id} was delegated, and is over", "resume the task that it was for")

    def change(s: Context) -> list[str]:
        s.take_up(s.history.task(task.id) or task)
        s.add_to_conversation("Back to the task", task.text or "")
        s.log("task", by="person", resume=task.id)
        return s.told_with_remedies()

    bot = bot.as_agent(task.agent)
    told = bot.update(change)
    if key_loop.is_interactive(bot) and (steer := bot.layer("steer")):
        return Report(steer.converse(bot, with_recap=True, told=told), {"next_step": ""})
    return Report("\n".join([f"resumed {task.id}: {clip(escape(task.text or ''), 100)}", *told]), {}, bot.status())
