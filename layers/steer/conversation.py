"""`do`'s screen: `drive`, with a prompt between the steps, and no end until the person leaves."""

import sys
from collections.abc import Sequence

from . import screen
from .drive import Activity, Drive
from mirrorbot import Bot, Json
from mirrorbot.data.text import clip, escape, first_line
from mirrorbot.ui import terminal
from mirrorbot.ui.keyboard import CtrlC, Keyboard


class Conversation(Drive):
    LEAVING = "left off here; `do --continue` resumes it"

    def __init__(
        self, bot: Bot, keyboard: Keyboard, is_new: bool = False, with_recap: bool = False, told: Sequence[str] = ()
    ) -> None:
        """With `is_new`, the first message starts a task, unless an item of the previous task is still pending."""
        super().__init__(bot, keyboard)
        self._is_new, self._with_recap, self._told = is_new, with_recap, told

    def begin(self) -> None:
        info = self.bot.status()
        where = escape(self.bot.settings.workspace or self.bot.home)
        self._starts_anew = self._is_new and not self._look().waiting
        model = self.bot.settings.model if self._starts_anew else self.bot.model  # a task's flags end with it
        terminal.write(sys.stdout, f"{escape(model)} in {where}; /help lists the commands", terminal.DIM, True)
        for line in self._told:
            terminal.warn(line)
        if self._starts_anew and (task := self.bot.read(lambda s: s.current_task)) and task.text:
            last = f"/tasks {task.id} takes up the last task: {clip(escape(first_line(task.text)), 60)}"
            terminal.write(sys.stdout, last, terminal.DIM, wraps=True)
        elif (self._with_recap or self._is_new) and info["task"]:
            self._screen.recap(self.bot)
        else:
            self._screen.changed_task_lines(info)  # the person has just typed it
        if not self._starts_anew and (info["pending"] or info["unsent"] or not self._with_recap):
            super().begin()

    def between_steps(self, info: Json, now: Activity, was_interrupted: bool) -> None:
        has_open_task = info["task"] and not info["task"]["outcome"]
        can_go_on = (has_open_task and not info.get("resting")) or screen.is_drafting(info)
        names = [] if self._starts_anew else [*([self.bot.agent] if can_go_on else []), *now.paused]
        if not self._starts_anew:
            self._screen.show_the_question(info)
        lines = self._remarks(info, now)
        if was_interrupted:
            lines.append("what should it do instead? Enter alone goes on")
        elif names and not info["question"]:
            lines.append(f"Enter alone lets {', '.join(names) if now.has_team else 'the model'} go on")
        if lines:
            terminal.write(sys.stdout, "\n".join(lines), terminal.DIM, wraps=True)
        self.keyboard.catch_up()
        if self._send_what_was_typed():
            return
        try:
            text = self.keyboard.line(
                "new task> " if self._starts_anew else "> ", self.keyboard.ahead.take_unfinished()
            )
        except CtrlC:
            text = None
        if text is None:
            self._exit_message = self.leave()
        elif text:
            self._starts_anew = self._starts_anew or not info["task"]
            self._send(text, self.bot)
        else:
            self._ask(names)
        if self._exit_message is not None:
            self._require_no_giving_up()
