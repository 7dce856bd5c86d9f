"""The pending candidate as a card on the page, with a button for each of its two verbs."""

import os
import re
from contextlib import suppress

from . import candidate
from mirrorbot import Json
from mirrorbot.lib.errors import Failed
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin.commands import ACTS, CHANGES, READS, Preview
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.controls import Control


def to_write(s: Context) -> list[Control]:
    return _button(s, "Write the file", is_approval=True)


def to_discard(s: Context) -> list[Control]:
    return _button(s, "Discard", is_approval=False)


def _button(s: Context, label: str, is_approval: bool) -> list[Control]:
    with suppress(Failed):  # `status` reports a damaged home
        history = candidate.history_of(s.settings)
        item = candidate.pending_in(history) if s.agent.name == MAIN else None
        if item and not ((is_spent := bool(history.why_spent(item))) and is_approval):
            card = _card(item.record, has_expired=is_spent and "expires" in item.record)
            return [Control(label, {"id": item.id}, about=item.id, card=card, is_main=is_approval)]
    return []


def _card(item: Json, has_expired: bool) -> tuple[Preview, ...]:
    diff, table, pairs, judgement, _ = item["report"].split("\n\n")
    heading = f"{os.path.basename(item['file'])}: {item['text']}"
    replacing = ", replacing the file that is there" if item["replaces_output"] else ""
    return (
        Preview(heading, "It has expired (MIRROR_TTL), and can only be discarded." if has_expired else ""),
        Preview(f"write {', '.join(candidate.targets(item))}{replacing}", diff, "diff", ACTS if replacing else CHANGES),
        Preview(f"{table.partition('  ')[0]}, before and after", _transposed(table), effect=READS),
        Preview("some answers", pairs, effect=READS),
        Preview("the evidence", judgement, effect=READS),
    )


def _transposed(table: str) -> str:
    """Return the table with one line for each column, since a phone is too narrow for it."""
    columns = zip(*(re.split(" {2,}", row)[1:] for row in table.split("\n")), strict=False)
    return "\n".join(f"{name}: {before} \u2192 {after}" for name, before, after in columns)
