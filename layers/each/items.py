"""What `--each` means: files, words, or a table's rows."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from . import globs, variables
from .globs import Finder
from .options import Options
from .variables import BUILT_IN, Item
from mirrorbot.data.text import brief
from mirrorbot.lib import strictjson, table_files, table_warnings, text_tables, user_files
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.globs import has_wildcards
from mirrorbot.lib.tables import Table, key_of
from mirrorbot.plugin.commands import MAX_CALLS

# A word with one of these endings is a file that is missing, not a word to ask about.
_FILES = (*table_files.ENDINGS, ".md", ".txt", ".rst", ".html", ".xml", ".py", ".pdf", ".png", ".jpg", ".jpeg", ".webp")
_OFFICE_FILES = (".doc", ".docx", ".odt", ".ods", ".pptx")


class Items(NamedTuple):
    all: list[Item]
    table: Table | None = None
    warnings: Sequence[str] = ()


def of(options: Options, finder: Finder, used: list[str]) -> Items:
    found = _read(options, finder, [name for name in dict.fromkeys(used) if name not in BUILT_IN])
    if options.sheet and not found.table:
        raise BadInput("--sheet needs a workbook; give one with --each FILE")
    if options.into and options.each is None:
        raise BadInput("--into needs --each, with a table to fill or with files that each get a row")
    if not 0 < len(found.all) <= MAX_CALLS:
        raise BadInput(f"--each gives {len(found.all):,} items; it takes from 1 to {MAX_CALLS:,}")
    return found._replace(all=[item._replace(number=number) for number, item in enumerate(found.all, 1)])


def _read(options: Options, finder: Finder, columns: list[str]) -> Items:
    if options.each is None:
        return Items([Item("")])
    given, root = options.each.strip(), finder.root
    path = os.path.join(root, os.path.expanduser(given))
    if os.path.isfile(path) and given.lower().endswith(table_files.ENDINGS):
        with table_files.blamed_on(path):
            may_be_words = given.lower().endswith(".json") and not columns  # as a table, they are the column `value`
            if words := may_be_words and _words_in(user_files.read_input(path, table_files.MAX_MIB)):
                listed = [_word(word, root, is_typed=False) for word in words]
                return Items([item for item in listed if not item.file or finder.without_secrets([item.file])])
            return _rows(table_files.read(path, columns, options.sheet), columns, options)
    if given.startswith("[") and given.endswith("]") and not os.path.isfile(path):
        with table_files.blamed_on("--each"):
            if words := _words_in(given):
                return Items([_word(word, root, is_typed=True) for word in words])
            return _rows(text_tables.of_json(given, columns), columns, options)
    parts = [given] if os.path.exists(path) else map(str.strip, re.split(r"[,\n](?![^{}]*\})", given))
    listed = [item for part in parts if part for item in _part(part, finder)]
    each_file_once = {item.file or place: item for place, item in enumerate(listed)}  # a word may come twice
    return Items(list(each_file_once.values()))


def _words_in(text: str) -> list[str]:
    """Return the members of a JSON list of strings and numbers, or [] if the text is anything else."""
    with suppress(ValueError):
        listed = strictjson.parse(text, numbers_as_text=True)
        if isinstance(listed, list) and all(isinstance(each, str) for each in listed):
            return [each for each in listed if each.strip()]
    return []


def _word(word: str, root: str, is_typed: bool) -> Item:
    if not os.path.isfile(os.path.join(root, word)):
        return Item(word, is_typed=is_typed)
    path = os.path.relpath(os.path.join(root, word), root)
    if not is_typed:
        globs.require_within([path], [root], root)
    return Item(path, file=path, is_typed=False)


def _part(part: str, finder: Finder) -> list[Item]:
    """Return the items for one part of a comma list: the files that it matches, or else the word itself."""
    if found := finder.files(part):
        return [Item(path, file=path, is_typed=False) for path in found]
    if "://" in part:
        return [Item(part)]
    if os.path.isdir(os.path.join(finder.root, os.path.expanduser(part))):
        advice = f'for its files, say "{part.rstrip("/")}/*"'
        raise BadInput(f"{brief(part, 200)} is a folder; {advice}. As a word, give it in a JSON array")
    if part == "-":
        raise BadInput("""--each reads no piped input; for its lines as items, say --each "$(cat)\"""")
    is_a_path = "/" in part and (has_wildcards(part) or re.search(r"(/|\.[a-z]{1,4})$", part))
    if "*" in part or is_a_path or part.lower().endswith((*_FILES, *_OFFICE_FILES)):
        raise BadInput(f"--each: no file matches {brief(part, 200)}; if it is a word, give the items as a JSON array")
    return [Item(part)]


def _rows(table: Table, columns: list[str], options: Options) -> Items:
    """Make an item of each row. If the prompt names no column, the model gets the whole row, so all are read."""
    if missing := [name for name in columns if not table.has(name)]:
        raise ValueError(f"${{{brief(missing[0])[1:-1]}}} is not a variable: {table.lacks(missing[0])}")
    if not (table.rows and table.columns):
        raise ValueError("it has no row below its header")
    first = "item" if table.has("item") else table.columns[0]
    used = list(columns if variables.of_the_content(options.text, *options.include) else table.columns)
    if "ITEM" in variables.of_the_content(options.text, *options.include, options.dst or ""):
        used.append(first)
    if options.into and table.has(options.into):
        used.append(options.into)
    rows = table.values([key for key in dict.fromkeys(map(key_of, used)) if key])
    place, headings = [key_of(name) for name in table.names].index(key_of(first)), table.columns
    found = [
        Item(line.text_at(place), cells=cells, headings=headings, is_typed=False)
        for line, cells in zip(table.rows, rows, strict=True)
    ]
    return Items(found, table, table_warnings.of(table, columns))
