"""What `prompt` was asked for."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput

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


def require_sense(order: Order) -> None:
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
