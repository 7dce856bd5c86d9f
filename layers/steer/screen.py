"""What `drive` and `do` print besides the cards: the model's words as they arrive, and the task, each once."""

import re
import sys
from collections.abc import Sequence

from mirrorbot import BadInput, Bot, Json, MirrorError
from mirrorbot.data.text import clip, escape
from mirrorbot.plugin import wording
from mirrorbot.plugin.context import Context
from mirrorbot.robot import drawing
from mirrorbot.store.records import PENDING, Item
from mirrorbot.ui import terminal
from mirrorbot.ui.markdown import Line, Renderer

STEPS_IN_A_RECAP, LONGEST_TASK, LONGEST_REFUSAL = 6, 1000, 300


class Screen:
    def __init__(self) -> None:
        self._renderer: Renderer | None = None
        self._words = ""
        self.running: list[str] = []
        """The progress lines of the call that a draft is running."""
        self._shown: dict[str, str | None] = {}
        """The task, plan and question that were last shown."""

    # The model's words

    @property
    def unfinished(self) -> list[str]:
        return self._renderer.unfinished if self._renderer else self.running

    def add_words(self, piece: str) -> None:
        if not self._renderer and (piece := piece.lstrip()):
            columns, _ = terminal.size_of(sys.stdout) or terminal.USUAL_SIZE
            self._renderer, self._words = Renderer(columns, terminal.has_colour(sys.stdout)), ""
            _write([[]])
        if self._renderer:
            self._words += piece
            _write(self._renderer.add(piece))

    def end_the_words(self) -> None:
        if self._renderer:
            _write(self._renderer.finish())
        self._renderer, self.running = None, []

    def has_shown(self, text: str) -> bool:
        """Return whether this is the text of the latest reply."""
        return self._words.split() == text.split()

    def _say(self, text: str) -> None:
        """Print the model's text, unless it has just been streamed."""
        if not (self._renderer and self.has_shown(text)):
            self.end_the_words()
            self.add_words(text)
        self.end_the_words()

    def show_talk(self, report: Json) -> None:
        command = report["last"]["calls"][0]["command"]
        self._say(str(command.get("text", "")))
        self._shown["question"] = report["question"]
        told = [line for line in report["result"].split("\n")[1:] if not re.match(r"\| |\[\d+ more", line)]
        if command["cmd"] == "give_up":
            told.append("the model has given up")
        if report.get("task_tokens"):
            told.append(f"this task: tokens {report['task_tokens']['summary']}")
        terminal.write(sys.stdout, "\n".join(["", *told]), terminal.DIM, wraps=True)

    def show_step(self, step: str, prefix: str) -> None:
        """Print a draft's step. One that starts with a newline is only progress, and is drawn in passing."""
        self.end_the_words()
        self.running = step.split("\n")[1:] if step.startswith("\n") else []
        if not self.running:
            terminal.write(sys.stdout, prefix + step, terminal.DIM, wraps=True)

    def show_the_end_of_a_draft(self, report: Json) -> None:
        """Print how a draft has ended that left nothing to review."""
        words = report["question"] or (report["task"] or {}).get("closing")
        self._shown["question"] = report["question"]
        if words and not self.has_shown(words):
            self._say(words)
        self.end_the_words()
        ending = report["result"].partition("\nthe model ")[0]
        terminal.write(sys.stdout, f"\n{ending}", terminal.DIM, wraps=True)

    def show_the_question(self, info: Json) -> None:
        if info["question"] and self._shown.get("question") != info["question"]:
            self._shown["question"] = info["question"]
            self._say(info["question"])

    def show_refusal(self, error: MirrorError, prefix: str) -> None:
        self.end_the_words()
        line = f"{prefix}the reply was refused, so it is asked again: {error.cause}"
        terminal.write(sys.stdout, clip(escape(line), LONGEST_REFUSAL), terminal.DIM, wraps=True)

    # The task

    def changed_task_lines(self, info: Json) -> str:
        """Return lines for the task and the plan if they have changed, and count them as shown."""
        now = {"task": info["task"] and info["task"]["text"], "plan": info["plan"]}
        news = {label: text for label, text in now.items() if text and self._shown.get(label) != text}
        self._shown.update(now)
        return "".join(
            f"{label}: {clip(escape(' '.join(text.split())), LONGEST_TASK)}\n" for label, text in news.items()
        )

    def recap(self, bot: Bot) -> None:
        """Summarize a task that the person has come back to."""
        info, self._shown = bot.status(), {}
        terminal.write(sys.stdout, self.changed_task_lines(info).rstrip("\n"), terminal.BOLD, wraps=True)
        if steps := bot.read(_latest_steps):
            terminal.write(sys.stdout, "\n".join(steps), terminal.DIM, wraps=True)
        if closing := (info["task"] or {}).get("closing"):
            self._say(closing)
            _write([[]])
        self.show_the_question(info)


def is_drafting(info: Json) -> bool:
    return bool((info.get("draft") or {}).get("is_at_work"))


def _write(lines: list[Line]) -> None:
    if lines:
        terminal.write_spans(sys.stdout, lines)


def _latest_steps(s: Context) -> list[str]:
    """Return a line for each of the task's latest items, after the messages that led to it."""
    lines, said = [], []
    for event in s.history.conversation(s.agent.name, 100):
        if event.data["label"] == "You":
            said.append(f"> {clip(escape(' '.join(event.data['text'].split())), 200)}")
        elif event.item and (item := s.history.item(event.item)):
            if item.task == s.task_id:
                lines += [*said, *([] if item.only_talks or item.status == PENDING else [_in_a_line(item)])]
            said = []
    return lines[-STEPS_IN_A_RECAP:]


def _in_a_line(item: Item) -> str:
    outcomes = [result.outcome for result in item.results]
    fate = wording.tally(outcomes) if len(set(outcomes)) > 1 else item.status
    return f"{fate}: {escape(re.sub(r', (can be undone|changes nothing)$', '', item.headline))}"


def map_of(bot: Bot, info: Json, struck: Sequence[int] = ()) -> str:
    try:
        return f"{drawing.draw(bot.scene(struck))}\n" if info.get("robot", True) else ""
    except BadInput as error:  # the person must still be able to deny an item when the map is bad
        return f"{escape(str(error))}\n"


def cost_of(info: Json) -> str:
    if "tokens" not in info or "tokens" not in info["pending"]:
        return ""
    limit = f", budget {info['budget']['summary']}" if info["budget"] else ""
    whole, totals = ("task", info["task_tokens"]) if info.get("task_tokens") else ("run", info["tokens"])
    if info["pending"].get("by"):  # no model was asked for it
        return f"this {whole}: tokens {totals['summary']}{limit}\n" if totals["total"] else ""
    return f"tokens {info['pending']['tokens']['summary']}; this {whole} {totals['summary']}{limit}\n"


def only_what_is_new(result: str, item: Json) -> str:
    """Shorten a result: drop the calls that succeeded with no output, and the text of files that were read.

    `log ID` still shows all of it.
    """
    reads = {at for at, call in enumerate(item["calls"], 1) if call.get("command", {}).get("cmd") == "file.read"}
    if item["command"]["cmd"] == "file.read" and not result.startswith("failed"):
        return re.sub(r"\n\| .*|\n\[\d+ more char.*", "", result)
    a_done_call = r"\n +(\d+) done .*((?:\n +(?:\| |\[\d+ more char).*)*)"
    return re.sub(a_done_call, lambda found: found[0] if found[2] and int(found[1]) not in reads else "", result)
