"""The verb `prompt`, and what it was asked for."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from mirrorbot import Json
from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput
from mirrorbot.plugin.verbs import Report, Verb
from mirrorbot.ui import terminal

if TYPE_CHECKING:
    from mirrorbot import Bot

COMPLETION, ASSISTANT, TOOLS = MODES = ("completion", "assistant", "tools")
DEFAULT_JOBS, MAX_JOBS = 4, 64


class Order(NamedTuple):
    text: str
    each: str | None = None
    include: Sequence[str] = ()
    dst: str | None = None
    into: str | None = None
    sheet: str | None = None
    filters: str = ""
    mode: str = COMPLETION
    jobs: int = DEFAULT_JOBS
    overwrite: bool = False
    fresh: bool = False
    dry_run: bool = False


def declared() -> Verb:
    switch = {"action": "store_true"}
    arguments: dict[str, Json] = {
        "text": {"metavar": "TEXT", "help": "the prompt"},
        "--each": {"metavar": "ITEMS", "help": "a glob, a comma list, a JSON array or a table; a model call each"},
        "--include": {"action": "append", "metavar": "GLOB|URL", "help": "context for every call; - is stdin"},
        "--dst": {"metavar": "TEMPLATE", "help": "where each answer goes, as in 'out/${SRC_NAME}.txt'; else stdout"},
        "--into": {"metavar": "COLUMN", "help": "put the answers in this column, and write the table to --dst"},
        "--sheet": {"help": "which sheet of a workbook"},
        "--filters": {"metavar": "LIST", "help": "trim, code, markdown, JSON, JSONPretty, JSONParse, ..., in order"},
        "--mode": {"choices": MODES, "help": "assistant also takes DOCX, PDF and images; tools makes tasks"},
        "--jobs": {"type": int, "metavar": "N", "help": f"calls at once ({DEFAULT_JOBS})"},
        "--overwrite": {**switch, "help": "do not skip an item whose output exists"},
        "--fresh": {**switch, "help": "ask again, rather than use the answers of an earlier run"},
        "--dry-run": {**switch, "help": "list the items, destinations and tokens, and ask nothing"},
    }
    return Verb("prompt", "ask the model for text, once or for each of many items", arguments, handle)


def handle(bot: "Bot", text: str, **options: Any) -> Report:
    from . import job

    if isinstance(options.get("include"), str):
        options["include"] = [options["include"]]
    order = Order(text, **{name: value for name, value in options.items() if value is not None})
    _require_sense(order)
    if bot.via == "cli" and "-" not in order.include and _has_piped_input():
        terminal.warn("the piped input is not sent; to send it, add --include -")
    return job.carry_out(bot, order)


def _has_piped_input() -> bool:
    """Bytes must be waiting, since a script's stdin is often a pipe that carries nothing."""
    with suppress(OSError, ValueError, ImportError, AttributeError):
        import fcntl
        import termios

        return not sys.stdin.isatty() and any(fcntl.ioctl(sys.stdin.fileno(), termios.FIONREAD, bytes(4)))
    return False


def _require_sense(order: Order) -> None:
    for name, value in (
        ("the prompt", order.text),
        ("--each", order.each),
        ("--dst", order.dst),
        ("--into", order.into),
    ):
        if value is not None and not value.strip():
            raise BadInput(f"{name} is empty; if it has a ${{VARIABLE}}, put it in single quotes")
    for template in (order.text, order.dst or "", *order.include):
        if unclosed := re.search(r"(?<!\$)\$\{[^}]*(?=\$\{|$)", template):
            raise BadInput(f"{brief(unclosed[0], 40)} has no closing brace; for that text, write $${{")
    if order.mode not in MODES:
        raise BadInput(f"--mode is one of {', '.join(MODES)}, not {brief(order.mode)}")
    if not 1 <= order.jobs <= MAX_JOBS:
        raise BadInput(f"--jobs must be from 1 to {MAX_JOBS}, not {order.jobs}")
    if order.mode == TOOLS and (order.filters or order.into):
        raise BadInput("--mode tools makes tasks, not answers, so it takes neither --filters nor --into")
    if order.into and not (order.dst or "").lower().endswith((".csv", ".tsv")):
        raise BadInput("--into needs a --dst that ends in .csv or .tsv, for the filled table")
