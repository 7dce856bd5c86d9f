"""An item's message: what all calls share comes first, so that a provider can cache it, and the prompt last."""

import glob
import os
import re
from urllib.parse import quote

from . import globs, inputs, variables
from .inputs import MAX_MIB, Input
from .options import TOOLS, Options
from .variables import Item
from mirrorbot import Json
from mirrorbot.data.text import brief, sendable, show
from mirrorbot.lib.errors import BadInput, Refused
from mirrorbot.lib.globs import has_wildcards
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.tables import key_of
from mirrorbot.lib.user_files import MIB
from mirrorbot.lib.web_address import WebAddress


def is_an_address(include: str) -> bool:
    return bool(re.match(r"(?i)https?://", include))


class Composer:
    def __init__(self, settings: Settings, finder: globs.Finder, options: Options, has_a_pipe: bool) -> None:
        self._settings, self._finder, self._root, self._options = settings, finder, finder.root, options
        self._reader = inputs.Reader(settings, finder.root, options.mode)
        self._varying = [each for each in options.include if variables.names_in(each)]
        fixed = [each for each in dict.fromkeys(options.include) if each not in self._varying]
        shared = [found for each in fixed for found in self._included(each, Item(""), options.dry_run)]
        self.warnings: list[str] = []
        if has_a_pipe and "-" not in fixed:
            # Scripts are often given a pipe that carries nothing, so that is not an error.
            if not (piped := self._reader.piped()).is_empty:
                shared.append(piped)
            elif not (options.each or options.include):
                self.warnings.append("the piped input is empty, so the prompt is sent alone")
        self.shared = _bounded(shared)

    def model_of(self, item: Item) -> str:
        return item.text if item.picks_a_model else self._settings.model

    def filled(self, template: str, item: Item) -> str:
        return variables.filled(template, item, self.model_of(item))

    def own_inputs(self, item: Item, offline: bool = False) -> list[Input]:
        """Read the inputs that only this item has. With `--mode tools` its file is left for the model to read."""
        found = [each for include in self._varying for each in self._included(include, item, offline)]
        if item.file and self._options.mode != TOOLS:
            found.append(self._reader.file(item.file, is_an_item=True))
        return _bounded([*self.shared, *found])[len(self.shared) :]

    def text(self, item: Item, own: list[Input]) -> str:
        parts = [each.labelled for each in (*self.shared, *own)]
        words = "\n\n".join(filter(None, [*parts, self.filled(self._options.text, item), self._unmentioned(item)]))
        return sendable(words)

    def messages(self, item: Item) -> list[Json]:
        text = self.text(item, own := self.own_inputs(item))
        attached = [each.attachment for each in (*self.shared, *own) if each.attachment]
        return [{"role": "user", "content": [*attached, {"type": "text", "text": text}] if attached else text}]

    def _unmentioned(self, item: Item) -> str:
        """Return the item as text if neither the prompt nor `--include` uses it, so that it still reaches the model."""
        if variables.of_the_content(self._options.text, *self._varying) or item.picks_a_model:
            return ""
        if item.file:
            return f"The file is {show(item.file)}." if self._options.mode == TOOLS else ""
        names = [name for name in item.headings if key_of(name) != key_of(self._options.into or "")]
        return "\n".join(f"{name}: {(item.cells or {})[key_of(name)]}" for name in names) or item.text

    def _included(self, include: str, item: Item, offline: bool) -> list[Input]:
        if include == "-":
            if (piped := self._reader.piped()).is_empty:
                raise BadInput("the piped input is empty")
            return [piped]
        if is_an_address(plain := self.filled(include, item)):
            url, allowed = self._address(include, item)
            return [] if offline else [inputs.page(url, allowed, self._settings)]
        is_literal = not has_wildcards(variables.filled(include, item, "", lambda _: ""))
        whole = os.path.join(self._root, os.path.expanduser(plain))
        if os.path.isdir(whole):
            raise BadInput(f'--include: {brief(plain, 200)} is a folder; for its files, end it in "/*"')
        if is_literal:  # it may be a pipe, as a shell's <(...) is, though not one that a cell has named
            is_there = os.path.isfile(whole) or (include == plain and os.path.exists(whole))
            paths = [os.path.relpath(whole, self._root)] if is_there else self._finder.files(glob.escape(plain))
        else:
            paths = self._finder.files(variables.filled(include, item, self.model_of(item), glob.escape))
        if not paths:
            raise BadInput(f"--include: no file matches {brief(plain, 200)}")
        if not item.is_typed:
            named = globs.folder_named_by(variables.before_the_first(include), self._root)
            globs.require_within(
                paths, [self._root, named, os.path.join(self._root, os.path.dirname(item.file))], self._root
            )
        is_typed_in_full = include == plain or (item.is_typed and is_literal)
        if not is_typed_in_full and len(self._finder.without_secrets(paths)) < len(paths):
            raise BadInput(f"--include: {brief(plain, 200)} looks secret; to send it, type its name in full")
        return [self._reader.file(path) for path in paths]

    def _address(self, include: str, item: Item) -> tuple[str, str]:
        """Return the URL, and the hosts that it may reach. A private host is allowed only if the person typed it."""
        is_host_typed = bool(re.match(r"(?i)https?://[^/]+/", variables.before_the_first(include)))
        spell = (lambda value: quote(value, errors="replace")) if is_host_typed else str
        url = variables.filled(include, item, self.model_of(item), spell)
        try:
            typed = [WebAddress.of(url).authority] if is_host_typed or item.is_typed else []
        except Refused as error:
            raise BadInput(f"--include: {error}") from None
        return url, ",".join([*typed, "public", *filter(None, [self._settings.get("MIRROR_FETCH")])])


def _bounded(found: list[Input]) -> list[Input]:
    if sum(each.size for each in found) > MAX_MIB * MIB:
        largest = max(found, key=lambda each: each.size)
        raise BadInput(f"one call's inputs are over the limit of {MAX_MIB} MiB; the largest is {brief(largest.name)}")
    return found
