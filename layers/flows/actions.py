"""What `flow save`, `import`, `list`, `show`, `forget` and `run` do. The `_` avoids Python's `import` and `list`."""

import os
from contextlib import suppress

from . import dry_run, expanding, flow, listing, recordings, rows, runs, saving
from .flow import Flow
from .steps import ImportOptions
from mirrorbot import Bot, Json
from mirrorbot.plugin.verbs import Report
from mirrorbot.store import files

Words = list[str] | None


def save_(bot: Bot, subject: str, ids: Words, param: Words, secret: Words) -> Report:
    parameters = rows.pairs("--param", param)
    return _saved(bot, bot.read(lambda s: saving.from_items(s, subject, ids or [], parameters, secret or [])))


def import_(bot: Bot, subject: str, name: str | None, param: Words, secret: Words, accept_dialogs: bool) -> Report:
    options = ImportOptions(param or [], secret or [], accept_dialogs)
    made = recordings.imported(bot.settings.locate(subject), name, options)
    hint = f"\nif one is not secret: `flow forget {made.name}`, and import it with --param and the field's name"
    return _saved(bot, made, hint if made.secrets else "")


def list_(bot: Bot) -> Report:
    flows, errors = flow.load_all(bot.settings)
    lines = [*map(listing.in_one_line, flows), *errors] or ["no flows yet"]
    next_step = "" if flows else "flow import FILE   (or: flow save NAME)"
    return Report("\n".join(lines), {"flows": [each._asdict() for each in flows], "next_step": next_step})


def show_(bot: Bot, subject: str) -> Report:
    saved = flow.load(bot.settings, subject)
    return _shown(saved, listing.in_full(saved))


def forget_(bot: Bot, subject: str) -> Report:
    path = flow.path_of(bot.settings, subject)
    with suppress(files.Damaged):  # a damaged flow may be removed, but not one that a newer version wrote
        flow.load(bot.settings, subject)
    try:
        os.unlink(path)
    except OSError as error:
        raise files.cannot_write(path, error) from error
    return Report(f"forgot {subject}", {"next_step": ""})


def run_(bot: Bot, subject: str, from_row: int | None, execute: bool, **arguments: object) -> Report:
    saved = flow.load(bot.settings, subject)
    if execute and (pending := bot.read(lambda s: s.pending)):
        raise pending.already_pending()
    command = bot.read(lambda s: rows.command_for(s, saved, arguments, from_row, is_dry=not execute))
    with expanding.naming_the_row(saved, command):
        if execute:
            return Report(str(bot.offer(command)["result"]), {})
        text, report = dry_run.perform(bot.dry_run(), bot.settings, saved, command)
    again = runs.command_line({**arguments, "subject": subject}, from_row)
    return Report(text, {"flow": report, "next_step": f"{again} --execute" if report["ok"] else ""})


def _saved(bot: Bot, made: Flow, hint: str = "") -> Report:
    return _shown(made, f"saved {flow.save(bot.settings, made)}\n{listing.in_full(made)}{hint}")


def _shown(saved: Flow, text: str) -> Report:
    keys: Json = {"flows": [saved._asdict()], "next_step": f"flow run {saved.name}   (a dry run)"}
    return Report(text, keys)
