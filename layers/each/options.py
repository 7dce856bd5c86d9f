"""The options of `prompt`, and the checks that need nothing but them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput

COMPLETION, ASSISTANT, TOOLS = MODES = ("completion", "assistant", "tools")
DEFAULT_JOBS, MAX_JOBS = 4, 64


class Options(NamedTuple):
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


def validate(options: Options) -> None:
    texts = {"the prompt": options.text, "--each": options.each, "--dst": options.dst, "--into": options.into}
    for name, value in texts.items():
        if value is not None and not value.strip():
            raise BadInput(f"{name} is empty; if it has a ${{VARIABLE}}, put it in single quotes")
    for template in (options.text, options.dst or "", *options.include):
        if unclosed := re.search(r"(?<!\$)\$\{[^}]*(?=\$\{|$)", template):
            raise BadInput(f"{brief(unclosed[0], 40)} has no closing brace; for that text, write $${{")
    if options.mode not in MODES:
        raise BadInput(f"--mode is one of {', '.join(MODES)}, not {brief(options.mode)}")
    if not 1 <= options.jobs <= MAX_JOBS:
        raise BadInput(f"--jobs must be from 1 to {MAX_JOBS}, not {options.jobs}")
    if options.mode == TOOLS and (options.filters or options.into):
        raise BadInput("--mode tools makes tasks, not answers, so it takes neither --filters nor --into")
    if options.into and not (options.dst or "").lower().endswith((".csv", ".tsv")):
        raise BadInput("--into needs a --dst that ends in .csv or .tsv, for the filled table")
